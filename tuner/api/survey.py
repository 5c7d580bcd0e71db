"""Which of a program's kernels take the time."""

from dataclasses import dataclass
from pathlib import Path

from tuner.api import choose
from tuner.api.caller import CallerListener
from tuner.doors.program.running import Command
from tuner.doors.program.settings import USUAL_TIMEOUT_S
from tuner.doors.program.survey import survey_program
from tuner.errors import BadInput
from tuner.measure.listener import Listener
from tuner.report.report import SURVEY, Report
from tuner.store.database import Database
from tuner.store.survey import Survey
from tuner.workspace import PathLike, Workspace


@dataclass(frozen=True, kw_only=True)
class Surveyed(Survey):
    """A survey, and its page."""

    report: Path


def survey(
    run: str,
    *,
    seconds: float | None = None,
    timeout: float | None = None,
    ceilings: int = 0,
    workspace: PathLike = ".",
    listener: Listener | None = None,
) -> Surveyed:
    """Runs a shell command from the current folder, and times all that it gives the GPU.

    After `seconds` it is stopped, and surveyed so far. Without those, it must end within `timeout` seconds. The
    first `ceilings` kernels are also captured and profiled, for their shares of the ceiling.
    """
    if not isinstance(ceilings, int) or ceilings < 0:
        raise BadInput(f"--ceilings is a number of kernels, not {ceilings}.")
    place = Workspace.at(workspace)
    command = Command(run, USUAL_TIMEOUT_S if timeout is None else timeout)
    say = (listener or CallerListener()).note
    choose.require_driver("a survey needs a GPU")
    with Database(place.database):
        pass  # One that cannot be used is refused before a long run, and not after it.
    found = survey_program(command, seconds)
    if ceilings:
        from tuner.api.survey_shares import with_shares  # Profiling takes a while to import.

        found = with_shares(found, command, ceilings, say)
    for warning in found.warnings:
        say(f"Warning: {warning}")
    with Database(place.database, write=True) as database:
        database.add_survey(found)
    path = Report(survey=found).write(place, place.report(SURVEY, "html"), "html", say)
    return Surveyed(**vars(found), report=path)
