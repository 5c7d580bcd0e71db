"""A GPU's ceilings: measured when its first profile needs them, and then kept in the user's cache."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from tuner.compile.pool import CompilePool
from tuner.device.ceilings import Rate, ceiling_programs
from tuner.device.interface import Gpu
from tuner.device.session import GpuSession
from tuner.digest import digest
from tuner.errors import TunerError, shorten
from tuner.locate import user_cache
from tuner.measure.testbed import Testbed
from tuner.model.ceiling import Ceiling
from tuner.profile.share import Ceilings, is_complete
from tuner.workspace import write_file


def ceilings_of(testbed: Testbed) -> Ceilings:
    """Empty, with a note of why, if they cannot be had. It never raises for that."""
    path = ceilings_file(testbed.gpu)
    if (stored := _read(path)) or not testbed.backend.has_real_clock:
        return stored
    testbed.listener.step("Measuring the GPU's ceilings")
    try:
        ceilings = _measure(testbed.session, testbed.pool, testbed.gpu, testbed.listener.note)
    except (TunerError, OSError) as error:
        cause = shorten(str(error), 300)
        testbed.listener.note(f"Profiles have no share of the ceiling, since the ceilings were not measured: {cause}")
        return {}
    with suppress(TunerError):
        write_file(path, json.dumps(ceilings, indent=1))
    return ceilings


def compile_ceilings_ahead(testbed: Testbed) -> None:
    """Starts the compiles that `ceilings_of` will need, if any."""
    if testbed.backend.has_real_clock and not _read(ceilings_file(testbed.gpu)):
        for program in ceiling_programs(testbed.gpu.arch.capability).values():
            testbed.pool.submit(program)


def ceilings_file(gpu: Gpu) -> Path:
    """Another driver, or a change to the kernels that measure, gives another file."""
    programs = sorted({program.key for program in ceiling_programs(gpu.arch.capability).values()})
    return user_cache() / "ceilings" / f"{digest([gpu.uuid, gpu.name, gpu.sm_count, gpu.driver, programs])}.json"


def measure_each(session: GpuSession, pool: CompilePool, gpu: Gpu) -> Iterator[tuple[Ceiling, Rate | TunerError]]:
    """One that fails, even by a crash, leaves the others to be measured."""
    binaries = {ceiling: pool.submit(program) for ceiling, program in ceiling_programs(gpu.arch.capability).items()}
    for ceiling, binary in binaries.items():
        try:
            yield ceiling, session.measure_ceiling(ceiling, binary.result())
        except TunerError as error:
            yield ceiling, error


def _measure(session: GpuSession, pool: CompilePool, gpu: Gpu, note: Callable[[str], None]) -> Ceilings:
    """Only the tensor cores' may be missing, since most kernels do without those."""
    ceilings = dict[str, float]()
    for ceiling, rate in measure_each(session, pool, gpu):
        if isinstance(rate, TunerError):
            if not ceiling.is_tensor:
                raise rate
            note(f"The ceiling {ceiling} was not measured: {shorten(str(rate), 300)}")
        elif rate.rival:
            raise TunerError(rate.rival)
        else:
            ceilings[ceiling.value] = max(rate.tried)
            if ceiling is Ceiling.INTEGER and rate.clock_mhz:
                ceilings[Ceiling.CLOCK.value] = 1e6 * rate.clock_mhz
    return ceilings


def _read(path: Path) -> Ceilings:
    """A damaged file is as good as none."""
    try:
        stored = {Ceiling(name).value: float(rate) for name, rate in json.loads(path.read_text()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}
    return stored if is_complete(stored) and all(0 < rate < math.inf for rate in stored.values()) else {}
