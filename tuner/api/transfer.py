"""Tuning the chunk size and the number of streams, for data that starts and ends in host memory."""

from contextlib import ExitStack
from dataclasses import dataclass

from tuner.api import choose
from tuner.api.lab import Lab, open_lab, require_driver
from tuner.api.load import load_variant, start_opening
from tuner.errors import TunerError
from tuner.runtime.chunks import Pace, stream_of
from tuner.runtime.transfer import TransferRig
from tuner.spec.catalog import DEFAULT_KERNEL
from tuner.spec.space import Variant
from tuner.store.records import Baseline, Stage, Transfer
from tuner.sweep.finals import compare
from tuner.sweep.listener import Listener
from tuner.workspace import PathLike, Workspace

CHUNK_MIB = (1, 4, 8, 16, 32)
STREAMS = (1, 2, 3, 4)


@dataclass(frozen=True)
class Paced:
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
    problem: choose.Texts = (),
    require: choose.Texts = (),
    constant_time: bool = False,
    baselines: bool = True,
    seed: int = 0,
    listener: Listener | None = None,
) -> TransferTuned:
    """With the best known variant. `run` then uses the fastest pace."""
    loaded = choose.kernel(kernel, require, constant_time)
    stream_of(loaded)
    given = choose.one_problem(loaded, size, problem)
    require_driver("timing transfers needs a GPU")
    with open_lab(loaded, given, Workspace.at(workspace), device, None, seed, listener or Listener()) as lab:
        variant = lab.choose("best")["best"]
        results = lab.prepare([variant])
        options = choose.problem_option(loaded, lab.problem) | {"transfer": True}
        with lab.run(results, "transfer", choose.command_line("tune", loaded, options=options)) as meter:
            meter.record(compare(meter, lambda: [variant] * (variant not in meter.known), Stage.BENCH))
            if not meter.known[variant].ok:
                raise TunerError(f"{variant} fails here: {meter.known[variant].reason}. Run `tuner tune` first.")
            transfers = _time_paces(lab, variant, meter.run)
            lab.database.add(results.id, transfers)
            cpu = lab.time_baselines(results, meter.run) if baselines else []
    setup = results.setup
    paces = tuple(Paced(one.chunk_bytes, one.streams, setup.throughput(one.time_ns)) for one in transfers)
    duplex = setup.throughput(transfers[0].duplex_ns)
    return TransferTuned(loaded.name, results.label, setup.gpu, str(variant), setup.unit, paces, duplex, tuple(cpu))


def _time_paces(lab: Lab, variant: Variant, run: int) -> list[Transfer]:
    """Fastest first. The copy rate is the better of one taken before them and one after."""
    lab.session.close()
    index = lab.session.index
    tuned = load_variant(lab.kernel, str(variant) or "default", lab.problem, lab.workspace, index, start_opening(index))
    lab.listener.step("Pinning host memory")
    with tuned.launcher.device.current(), ExitStack() as stack:
        rig, times = TransferRig(tuned.launcher, lab.problem, lab.seed, stack), dict[Pace, float]()
        duplex_ns = rig.time_duplex()
        for mib in CHUNK_MIB:
            lab.listener.step(f"Timing chunks of {mib} MiB")
            times |= {pace: rig.time(pace) for pace in (Pace(mib * 2**20, streams) for streams in STREAMS)}
        duplex_ns = min(duplex_ns, rig.time_duplex())
    ranked = sorted(times, key=times.__getitem__)
    return [Transfer(str(variant), pace.chunk_bytes, pace.streams, times[pace], duplex_ns, run) for pace in ranked]
