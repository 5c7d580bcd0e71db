"""How near a surveyed program's top kernels are to their ceilings."""

import tempfile
from collections.abc import Callable
from dataclasses import replace

from tuner.api.profile import profile
from tuner.doors.program.picking import ONLY_IN_GRAPHS
from tuner.doors.program.running import Command
from tuner.errors import TunerError
from tuner.store.survey import Survey, SurveyedKernel


def with_shares(survey: Survey, command: Command, count: int, say: Callable[[str], None]) -> Survey:
    """Each of the first `count` kernels costs a further run of the program. One that fails costs only its share."""
    kernels = list(survey.kernels)
    warnings = list(survey.warnings)
    for index, kernel in enumerate(survey.kernels[:count]):
        say(f"Capturing and profiling {kernel.name}")
        try:
            kernels[index] = _with_share(kernel, command)
        except TunerError as error:
            warnings.append(f"{kernel.name} has no share of the ceiling: {error}")
    return replace(survey, kernels=tuple(kernels), warnings=tuple(warnings))


def _with_share(kernel: SurveyedKernel, command: Command) -> SurveyedKernel:
    """By its heaviest shape that can be captured. The capture holds the program's data, and is not kept."""
    shape = next((one for one in kernel.shapes if one.in_graphs < one.launches), None)
    if shape is None:
        raise TunerError(f"{ONLY_IN_GRAPHS}.")
    grid = "x".join(map(str, shape.grid))
    with tempfile.TemporaryDirectory(prefix="tuner-") as folder:
        (counters,) = profile(
            kernel.symbol, run=command.text, grid=grid, stop=True, timeout=command.timeout_s, workspace=folder
        ).profiles
    share = counters.share_of_ceiling
    if share is None:
        raise TunerError("its work or the GPU's ceilings are not known. `tuner profile NAME --run CMD` says more.")
    return replace(kernel, share_of_ceiling=share, limit=counters.limit, savable_ns=round(shape.time_ns * (1 - share)))
