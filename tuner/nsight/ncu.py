"""Running ncu: all variants in one process, each result tied to its variant by name."""

import hashlib
import os
import pickle
import shutil
import subprocess
import tempfile
from pathlib import Path

from tuner.nsight.metrics import KEPT, METRICS, SECTIONS
from tuner.nsight.output import NsightError, explain_failure, read_raw_page
from tuner.nsight.target import Job
from tuner.process import child_environment, kill_group, python_command, time_limit
from tuner.spec.space import Variant
from tuner.workspace import write_file

INSTALL_REMEDY = "Install Nsight Compute (it comes with the CUDA toolkit), and put ncu on PATH or in TUNER_NCU."


def find_ncu() -> str | None:
    if chosen := os.environ.get("TUNER_NCU"):
        return shutil.which(chosen)
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    folders = [os.environ.get("PATH", ""), *(f"{toolkit}/bin" for toolkit in toolkits if toolkit)]
    folders += sorted(map(str, Path("/opt/nvidia/nsight-compute").glob("*")), reverse=True)
    return shutil.which("ncu", path=os.pathsep.join(folders))


def require_ncu() -> str:
    if (ncu := find_ncu()) is None:
        raise NsightError(f"No Nsight Compute counters: ncu was not found. {INSTALL_REMEDY}")
    return ncu


def label_of(variant: Variant) -> str:
    return "variant_" + hashlib.sha256(str(variant).encode()).hexdigest()[:10]


def run_ncu(ncu: str, *arguments: str) -> str:
    """Returns what it printed, in the C locale."""
    seconds = time_limit("TUNER_NCU_TIMEOUT", 300)
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                [ncu, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=child_environment() | {"LC_ALL": "C", "PYTHONUTF8": "1"},
                start_new_session=True,
            )
        except OSError as error:
            raise NsightError(f"No Nsight Compute counters: {ncu} does not start: {error.strerror}.") from error
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired as error:
            raise NsightError(
                f"No Nsight Compute counters: ncu took over {seconds:g} s. TUNER_NCU_TIMEOUT sets the limit."
            ) from error
        finally:
            kill_group(process)
        output.seek(0)
        log = output.read().decode(errors="replace")
    if process.returncode != 0:
        raise NsightError(f"No Nsight Compute counters: {explain_failure(log)}")
    return log


def profile(ncu: str, job: Job, destination: Path) -> dict[Variant, dict[str, float]]:
    """The job's binaries must carry `label_of` their variant. The report is kept at `destination`."""
    with tempfile.TemporaryDirectory(prefix="tuner-") as folder:
        job_file, report = Path(folder, "job"), Path(folder, "report.ncu-rep")
        job_file.write_bytes(pickle.dumps(job))
        log = run_ncu(
            ncu,
            *("--clock-control", "none"),
            *("--kernel-name", "regex:_variant_[0-9a-f]{10}"),
            *(word for section in SECTIONS for word in ("--section", section)),
            *("--metrics", ",".join(METRICS)),
            *("--export", str(report)),
            *python_command("tuner.nsight.target"),
            str(job_file),
        )
        if not report.is_file():
            raise NsightError(f"No Nsight Compute counters: {explain_failure(log)}")
        launches = read_raw_page(
            run_ncu(ncu, "--import", str(report), "--csv", "--page", "raw", "--print-units", "base")
        )
        write_file(destination, report.read_bytes())
    found = {}
    for variant, _ in job.entrants:
        numbers = next((numbers for name, numbers in launches if label_of(variant) in name), None)
        if numbers is None:
            raise NsightError(f"No Nsight Compute counters: {destination} has no launch of {variant}.")
        found[variant] = {name: numbers[name] for name in KEPT if name in numbers}
    return found
