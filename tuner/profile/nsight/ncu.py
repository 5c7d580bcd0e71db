"""Running ncu: all variants in one process, each result tied to its variant by name."""

import hashlib
import math
import pickle
import re
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import accumulate, pairwise, starmap
from pathlib import Path

from tuner.compile.cores import usable_cores
from tuner.compile.disassembly import Calls, calls_by_offset
from tuner.compile.program import Binary, program_for
from tuner.errors import BadInput, TunerError, shorten
from tuner.locate import toolkit_program
from tuner.model.kernel import Kernel
from tuner.model.plan import CallPlan
from tuner.model.space import Variant
from tuner.process import RunningProgram, python_command, time_limit
from tuner.profile.metrics import LINE_METRICS, METRICS, SECTIONS, ProfiledLaunch, by_metric
from tuner.profile.nsight.pages import read_launches
from tuner.profile.nsight.report_lines import own_lines
from tuner.profile.nsight.source_page import Sass, read_code
from tuner.profile.nsight.target import Job
from tuner.workspace import write_file

INSTALL_REMEDY = "Install Nsight Compute (it comes with the CUDA toolkit), and put ncu on PATH or in TUNER_NCU."
PERMISSION_REMEDY = (
    "Run as root (in a container, add --cap-add SYS_ADMIN), or have an administrator put "
    "`options nvidia NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d/ and reboot."
)
_VARIANTS_A_READER = 2  # ncu prints a source page on one core, and starts in the time that it takes for a few.
_DISASSEMBLERS = 2  # They keep ahead of ncu's replays. More would slow the reference that its program starts with.


class NsightError(TunerError):
    """No counters. The message says how to get them."""


def find_ncu() -> str | None:
    return toolkit_program("ncu", "TUNER_NCU", sorted(Path("/opt/nvidia/nsight-compute").glob("*"), reverse=True))


def require_ncu() -> str:
    if (ncu := find_ncu()) is None:
        raise NsightError(f"No Nsight Compute counters: ncu was not found. {INSTALL_REMEDY}")
    return ncu


def label_of(variant: Variant) -> str:
    return "variant_" + hashlib.sha256(str(variant).encode()).hexdigest()[:10]


def run_ncu(*arguments: str) -> str:
    """Returns what it printed, in the C locale."""
    return _finish(_start(*arguments))


def _start(*arguments: str) -> RunningProgram:
    ncu = require_ncu()
    try:
        return RunningProgram([ncu, *arguments])
    except OSError as error:
        raise NsightError(f"No Nsight Compute counters: {ncu} does not start: {error.strerror}.") from error


def _finish(ncu: RunningProgram) -> str:
    with closing(ncu):
        seconds = time_limit("TUNER_NCU_TIMEOUT", 300)
        try:
            status, log = ncu.finish(seconds)
        except subprocess.TimeoutExpired as error:
            raise NsightError(
                f"No Nsight Compute counters: ncu took over {seconds:g} s. TUNER_NCU_TIMEOUT sets the limit."
            ) from error
    if status != 0:
        raise NsightError(f"No Nsight Compute counters: {_explain_failure(log)}")
    return log


def _explain_failure(log: str) -> str:
    if "ERR_NVGPUCTRPERM" in log:
        return f"this user may not read the GPU's counters (ERR_NVGPUCTRPERM). {PERMISSION_REMEDY}"
    if "resource was unavailable" in log or "ResourceUnavailable" in log:
        return "another program holds the GPU's counters. If it is DCGM, run `dcgmi profile --pause` first."
    lines = [line.strip() for line in log.splitlines() if line.strip() and not line.startswith("==PROF==")]
    errors = [line.removeprefix("==ERROR==").strip() for line in lines if line.startswith("==ERROR==")]
    own = [line for line in lines if not line.startswith("==")]
    return "ncu failed: " + " ".join([*errors[:2], *own[-1:]] or lines[-1:] or ["it printed nothing."])[:500]


def metric_names(texts: Sequence[str]) -> list[str]:
    """What the user gave --metrics, checked before anything runs."""
    names = [name.strip() for text in texts for name in text.split(",") if name.strip()]
    for name in names:
        if name.startswith("derived_"):
            raise BadInput(
                f"ncu computes {shorten(name)} only inside a section. Ask for the metrics that it is made of."
            )
        if not re.fullmatch(r"[a-z][a-z0-9_.]{0,200}", name):
            raise BadInput(f"{shorten(name)!r} is no metric's name. `ncu --query-metrics` lists them.")
    return names


def raw_page(report: Path) -> str:
    return run_ncu("--import", str(report.absolute()), "--csv", "--page", "raw", "--print-units", "base")


def source_page(report: Path, view: str, *more: str) -> str:
    page = ("--page", "source", "--print-source", view, "--print-kernel-base", "mangled", "--print-units", "base")
    return run_ncu("--import", str(report.absolute()), "--csv", *page, *more)


Profiled = tuple[dict[Variant, list[ProfiledLaunch]], bytes]  # Each variant's launches in order, and the .ncu-rep.


def _selection(kernel: Kernel) -> tuple[str, ...]:
    """The launches that ncu profiles. Machine code cannot be given a label, so it goes by its whole symbol."""
    if kernel.machine_code:
        symbols = f"regex:{kernel.builds.symbols}" if kernel.builds else kernel.entries[0]
        return "--kernel-name-base", "mangled", "--kernel-name", symbols
    return "--kernel-name", "regex:_variant_[0-9a-f]{10}"


def _mark_of(kernel: Kernel, variant: Variant) -> str:
    """What the names of its launches have in them. Those of machine code are told apart by their order."""
    return "" if kernel.machine_code else label_of(variant)


class NcuRun:
    """ncu and the program that it watches. They take a second to start, and leave the GPU alone until `profile`."""

    def __init__(self, kernel: Kernel, extra: Sequence[str], line_metrics: bool) -> None:
        self._line_metrics = line_metrics
        self._extra = extra
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tuner-")))
            self._job_file, self._report = folder / "job", folder / "report.ncu-rep"
            (folder / "sources").mkdir()
            for name, text in kernel.sources.items():  # The report takes them in, for the GUI to show.
                write_file(folder / "sources" / Path(name).name, text)
            self._program = _start(
                *("--clock-control", "none"),
                *_selection(kernel),
                *(word for section in SECTIONS for word in ("--section", section)),
                *("--metrics", ",".join(dict.fromkeys([*METRICS, *(LINE_METRICS if line_metrics else ()), *extra]))),
                *("--import-source", "yes", "--source-folders", str(folder / "sources")),
                *("--export", str(self._report)),
                *python_command("tuner.profile.nsight.target"),
                str(self._job_file),
            )
            stack.callback(self._program.close)
            self.close = stack.pop_all().close

    def can_profile(self, line_metrics: bool) -> bool:
        """It has not waited if TUNER_NCU is a wrapper that keeps its standard input to itself."""
        return line_metrics == self._line_metrics and not self._program.has_ended

    def profile(self, job: Job) -> Profiled:
        """Once only. The job's binaries are from `labelled_program`, with `label_of` their variant."""
        report = self._report
        kernel = job.workload.kernel
        readers = 1 if kernel.machine_code else min(math.ceil(len(job.entrants) / _VARIANTS_A_READER), usable_cores())
        with closing(self), ThreadPoolExecutor(readers) as pool, ExitStack() as stack:
            disassemblers = ThreadPoolExecutor(_DISASSEMBLERS)
            stack.callback(disassemblers.shutdown, cancel_futures=True)
            calls = [disassemblers.submit(_calls, kernel, binary) for _, binary in job.entrants]
            self._job_file.write_bytes(pickle.dumps(job))
            log = _finish(self._program)
            if not report.is_file():
                raise NsightError(f"No Nsight Compute counters: {_explain_failure(log)}")
            labels = [_mark_of(kernel, variant) for variant, _ in job.entrants]
            pages = [pool.submit(_code, report, labels[first::readers]) for first in range(readers)]
            launches = read_launches(raw_page(report), self._extra)
            code = [one for page in pages for one in page.result()]
            parts = _parts(job, len(launches))
            found = {
                variant: _launches_of(job, variant, binary, launches[part], code[part], own.result())
                for (variant, binary), part, own in zip(job.entrants, parts, calls, strict=True)
            }
            return found, report.read_bytes()


def profile(job: Job, extra: Sequence[str], line_metrics: bool) -> Profiled:
    return NcuRun(job.workload.kernel, extra, line_metrics).profile(job)


def _parts(job: Job, profiled: int) -> list[slice]:
    """Where in the report each entrant's launches lie."""
    calls = [binary.call for _, binary in job.entrants if binary.call]
    ends = list(accumulate((len(call.launches) for call in calls), initial=0))
    if calls and ends[-1] != profiled:
        raise NsightError(f"No Nsight Compute counters: its report has {profiled} launches, and not {ends[-1]}.")
    return list(starmap(slice, pairwise(ends))) or [slice(None)] * len(job.entrants)


def _calls(kernel: Kernel, binary: Binary) -> dict[str, dict[int, Calls]]:
    """Lines are worth less than the counters, so neither this nor the next may fail a profile."""
    try:
        is_one_of_many = kernel.machine_code and len(binary.functions) == 1
        return calls_by_offset(binary.image, binary.functions[0].symbol if is_one_of_many else "")
    except TunerError:
        return {}


def _code(report: Path, labels: Sequence[str]) -> list[Sass]:
    only_these = ("--kernel-name", f"regex:{'|'.join(labels)}") if all(labels) else ()
    try:
        return read_code(source_page(report, "sass", *only_these))
    except NsightError:
        return []


def _launches_of(
    job: Job,
    variant: Variant,
    binary: Binary,
    launches: Sequence[ProfiledLaunch],
    code: Sequence[Sass],
    calls: dict[str, dict[int, Calls]],
) -> list[ProfiledLaunch]:
    kernel = job.workload.kernel
    launches = [launch for launch in launches if _mark_of(kernel, variant) in launch.name]
    if not launches:
        raise NsightError(f"No Nsight Compute counters: its report has no launch of {str(variant) or kernel.name}.")
    names = dict(binary.paths) if kernel.machine_code else program_for(kernel, variant, "").line_names
    found = []
    entries = [launch.entry.partition("<")[0] for launch in CallPlan.of(kernel, variant).launches]
    spills = {function.symbol: function.spill_bytes for function in binary.functions}
    code = [one for one in code if one.symbol in spills]
    for index, launch in enumerate(launches):
        metrics, lines = launch.metrics, []
        if len(code) == len(launches):
            symbol = code[index].symbol
            metrics = metrics | by_metric(spill_bytes=spills[symbol])
            if symbol in calls:
                lines = own_lines(code[index], calls[symbol], names, kernel.sources_of(variant), index)
        found.append(replace(launch, name=_entry_of(launch.name, variant, entries), metrics=metrics, lines=lines))
    return found


def _entry_of(name: str, variant: Variant, entries: Sequence[str]) -> str:
    """By name, since a launch with an empty grid is left out."""
    words = re.findall(r"\w+", name)
    return next((one for one in entries if f"{one.rpartition('::')[2]}_{label_of(variant)}" in words), name)
