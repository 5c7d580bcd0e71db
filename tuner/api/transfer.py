"""Tuning the chunk size and the number of streams, for data that starts and ends in host memory."""

from contextlib import ExitStack
from dataclasses import dataclass

from tuner.api import choose
from tuner.api.load import start_opening
from tuner.doors.template.catalog import DEFAULT_KERNEL
from tuner.errors import BadInput, TunerError
from tuner.measure.baselines import time_cpu
from tuner.measure.listener import Listener
from tuner.measure.testbed import Testbed, open_testbed
from tuner.model.command_line import command_line, problem_option
from tuner.model.space import Variant
from tuner.runtime.chunks import Pace, stream_of
from tuner.runtime.loading import load_variant
from tuner.runtime.transfer import TransferBenchmark
from tuner.select.named import variants_on
from tuner.select.query import VariantQuery
from tuner.select.target import for_installed_nvrtc
from tuner.store.records import Baseline, Transfer
from tuner.verify.rechecks import bench_variants
from tuner.workspace import PathLike, Workspace

CHUNK_MIB = (1, 4, 8, 16, 32)  # Smaller ones cost too many calls, and larger ones overlap too little.
STREAMS = (1, 2, 3, 4)  # Three overlap upload, kernel and download. A fourth shows whether more would help.


@dataclass(frozen=True)
class Paced:
    """The throughput of one chunk size on one number of streams."""

    chunk_bytes: int
    streams: int
    throughput: float


@dataclass(frozen=True)
class TransferTuned:
    """Every throughput here is from host memory to host memory."""

    kernel: str
    problem: str
    gpu: str
    variant: str
    unit: str
    paces: tuple[Paced, ...]  # Fastest first.
    duplex: float  # Of copying the same bytes up and down at once.
    baselines: tuple[Baseline, ...]


def tune_transfer(
    kernel: PathLike = DEFAULT_KERNEL,
    *,
    workspace: PathLike = ".",
    device: int | None = None,
    size: choose.Size = None,
    problem: choose.Problems = (),
    require: choose.Texts = (),
    constant_time: bool = False,
    baselines: bool = True,
    seed: int = 0,
    listener: Listener | None = None,
    allow_timing_leaks: bool = False,
) -> TransferTuned:
    """With the best known variant. `run` then uses the fastest pace."""
    loaded = choose.admitting(choose.kernel(kernel), require, constant_time, allow_timing_leaks)
    loaded = for_installed_nvrtc(loaded)
    if stream_of(loaded).whole:
        raise BadInput(f"{loaded.name} takes its input in one call, so --transfer has no chunks or streams to tune.")
    given = choose.one_problem(loaded, size, problem)
    choose.require_driver("timing transfers needs a GPU")
    with open_testbed(loaded.workload(), given, Workspace.at(workspace), device, None, seed, listener) as testbed:
        variant = variants_on(testbed, "best")["best"]
        options = problem_option(loaded, testbed.problem) | {"transfer": True}
        scheduler = testbed.start_run([variant], "transfer", command_line("tune", loaded, options=options))
        with scheduler.log as log:
            if not bench_variants(scheduler, [variant]):
                raise TunerError(f"{variant} fails here: {scheduler.known[variant].reason}. Run `tuner tune` first.")
            transfers = _time_paces(testbed, variant, log.run)
            log.record_measurements(transfers)
            cpu = time_cpu(testbed, log) if baselines else []
    results, setup = log.results, log.results.setup
    paces = tuple(Paced(one.chunk_bytes, one.streams, setup.throughput(one.time_ns)) for one in transfers)
    duplex = setup.throughput(transfers[0].duplex_ns)
    return TransferTuned(loaded.name, results.label, setup.gpu, str(variant), setup.unit, paces, duplex, tuple(cpu))


def _time_paces(testbed: Testbed, variant: Variant, run: int) -> list[Transfer]:
    """Fastest first. The copy rate is the better of one taken before them and one after."""
    testbed.session.close()
    index, query = testbed.session.index, VariantQuery(str(variant) or "default", testbed.problem)
    tuned = load_variant(testbed.kernel, query, testbed.workspace, index, start_opening(index), testbed.listener.note)
    testbed.listener.step("Pinning host memory")
    with tuned.launcher.device.current(), ExitStack() as stack:
        benchmark, times = TransferBenchmark(tuned.launcher, testbed.problem, testbed.seed, stack), dict[Pace, float]()
        duplex_ns = benchmark.time_duplex()
        for mib in CHUNK_MIB:
            testbed.listener.step(f"Timing chunks of {mib} MiB")
            times |= {pace: benchmark.time(pace) for pace in (Pace(mib * 2**20, streams) for streams in STREAMS)}
        duplex_ns = min(duplex_ns, benchmark.time_duplex())
    ranked = sorted(times, key=times.__getitem__)
    return [Transfer(str(variant), pace.chunk_bytes, pace.streams, times[pace], duplex_ns, run) for pace in ranked]
