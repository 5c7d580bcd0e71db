"""Finding compute-sanitizer, running it, and reading its verdict."""

import pickle
import re
import subprocess
import tempfile
from pathlib import Path

from tuner.errors import TunerError, shorten
from tuner.locate import toolkit_program
from tuner.process import RunningProgram, python_command, time_limit
from tuner.verify.sanitizer.target import Job

TOOLS = ("memcheck", "racecheck", "initcheck")
_FOUND_ERRORS = 86  # Its exit status then. Python has no use for this one.
_PREFIX = "========="
_MOST_LINES = 4  # They say what happened, in which line, in which thread, and at which address.
_OWN_TROUBLE = re.compile(r"not supported|unable to|failed to|before first instrumented", re.IGNORECASE)


def require_sanitizer() -> str:
    if (program := toolkit_program("compute-sanitizer", "TUNER_SANITIZER")) is None:
        raise TunerError(
            "--sanitize needs compute-sanitizer, which was not found. It comes with the CUDA toolkit. "
            "Put it on PATH or in TUNER_SANITIZER."
        )
    return program


def first_error(job: Job) -> str:
    """Empty if all tools pass the variant. Trouble that is not the variant's is a TunerError."""
    with tempfile.TemporaryDirectory(prefix="tuner-") as folder:
        (job_file := Path(folder, "job")).write_bytes(pickle.dumps(job))
        for tool in TOOLS:
            if error := verdict(tool, *_run(tool, job_file)):
                return error
    return ""


def _run(tool: str, job_file: Path) -> tuple[int, str]:
    program, seconds = require_sanitizer(), time_limit("TUNER_SANITIZER_TIMEOUT", 300)
    options = ["--tool", tool, "--error-exitcode", str(_FOUND_ERRORS), "--show-backtrace", "no", "--print-limit", "3"]
    options += ["--report-api-errors", "no"] if tool == "memcheck" else []
    command = [program, *options, *python_command("tuner.verify.sanitizer.target"), str(job_file)]
    try:
        return RunningProgram(command).finish(seconds)
    except subprocess.TimeoutExpired as error:
        raise TunerError(f"{tool} took over {seconds:g} s. TUNER_SANITIZER_TIMEOUT sets the limit.") from error
    except OSError as error:
        raise TunerError(f"{program} does not start: {error.strerror}.") from error


def verdict(tool: str, status: int, log: str) -> str:
    said = [line.removeprefix(_PREFIX).strip() for line in log.splitlines() if line.startswith(_PREFIX)]
    said = [line for line in said if line and line != "COMPUTE-SANITIZER"]
    counted = re.search(r"ERROR SUMMARY: [1-9]|RACECHECK SUMMARY: .*\([1-9]\d* error", log)
    if not (status or counted):
        return ""
    if (counted or status == _FOUND_ERRORS) and not any(map(_OWN_TROUBLE.search, said[:1])):
        return shorten(f"{tool}: {' '.join(said[:_MOST_LINES]) or 'it found an error'}", 500)
    others = [line for line in log.splitlines() if line.strip() and not line.startswith(_PREFIX)]
    cause = " ".join([*others[-1:], *said[:1]]) or f"exit status {status}"
    raise TunerError(f"compute-sanitizer cannot run {tool} here: {shorten(cause, 300)}. The trials are kept.")
