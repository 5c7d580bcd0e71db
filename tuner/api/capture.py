"""Recording launches of an unchanged program, so that they replay without it."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.api import choose
from tuner.doors.program import names
from tuner.doors.program.capture_folder import publish, staging_for
from tuner.doors.program.description import Unreplayable, explaining_unreplayable
from tuner.doors.program.paused_launch import PausedLaunch
from tuner.doors.program.picking import ONLY_IN_GRAPHS, Pick, Picker
from tuner.doors.program.private_copy import rebuilt
from tuner.doors.program.proof import Proved, Prover
from tuner.doors.program.recording import Build, Recording, record
from tuner.doors.program.running import Command
from tuner.doors.program.settings import USUAL_TIMEOUT_S
from tuner.doors.program.survey import tally_launches
from tuner.errors import BadInput, shorten
from tuner.measure.listener import Listener
from tuner.model.plan import Dim3
from tuner.workspace import PathLike, Workspace

MOST_PICKS = 64
_COMPARABLE_NS = 50e3  # Below this, the events around a replay add too much to its time.
_CLOSE = 1.15  # A replay that is further off than this factor gets a warning.

Launches = int | Sequence[int]
Grids = choose.Texts


@dataclass(frozen=True)
class Captured:
    """One launch, in a folder that `bench`, `profile` and `report` take as a kernel."""

    path: Path
    name: str
    launch: int  # Which of the kernel's it was, from 1.
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    memory_bytes: int  # That it can reach.
    exact: bool  # Its replay gave the recorded outputs to the bit, and not only within rounding.
    time_ns: float  # Of a replay.
    program_time_ns: float | None  # Of such a launch in the program. Only a survey tells.
    has_ptx: bool
    has_lines: bool


def capture(
    name: str,
    *,
    run: str,
    output: PathLike | None = None,
    build: str | None = None,
    launch: Launches = (),
    grid: Grids = (),
    stop: bool = False,
    timeout: float = USUAL_TIMEOUT_S,
    workspace: PathLike = ".",
    device: int | None = None,
    listener: Listener | None = None,
) -> list[Captured]:
    """Records the kernel that has `name` in its name, while the shell command `run` runs, and proves it by a replay.

    With no `launch` and no `grid`, a first run finds the shape that takes the most time.
    """
    if not isinstance(name, str) or not name.strip():
        raise BadInput("Give a part of the kernel's name. `tuner survey --run CMD` lists them.")
    command = Command(run, timeout)
    picks = _picks(launch, grid)
    place = Workspace.at(workspace)
    path = place.capture(name) if output is None else Path(output)
    listener = listener or Listener()
    choose.require_driver("a capture needs a GPU")
    with staging_for(path) as staging, Prover(listener.note) as prover, explaining_unreplayable(name):
        with _built(command, build, [staging, path, *place.folders], listener) as (command, origin):
            if not picks:
                listener.step(f"Running {command} to find the shape that takes the most time")
                name, picks = _heaviest(name, command, listener)
            taken = list[Path]()

            def record_one(paused: PausedLaunch, number: int) -> Recording:
                listener.step(f"Recording launch {number:,} of {names.short_name(paused.symbol)}")
                prover.start(device or 0)
                taken.append(staging / str(len(taken)))
                return record(paused, number, taken[-1], origin, listener.note)

            listener.step(f"Running {command} to record it")
            recordings = Picker(name, picks, record_one).run(command, stop)
        listener.step("Replaying it")
        by_launch = {one.capture.launch: (pick, one) for pick, one in recordings.items()}
        made, found = staging / "made", []
        for number, (pick, recording) in sorted(by_launch.items()):
            proved = prover.prove(recording, recording.device if device is None else device)
            inner = Path(f"launch-{number}" if picks[1:] else "")
            (made / inner).parent.mkdir(exist_ok=True)
            recording.folder.rename(made / inner)
            found.append(_captured(path / inner, proved, pick))
        publish(made, path)
    for one in found:
        _warn_if_unlike(one, listener)
    return found


@contextlib.contextmanager
def _built(
    command: Command, build: str | None, leave_out: Sequence[Path], listener: Listener
) -> Iterator[tuple[Command, Build]]:
    if build is None:
        yield command, Build(Path.cwd())
        return
    listener.step("Building a private copy, with line information")
    with rebuilt(Path.cwd(), build, command.timeout_s, leave_out) as copy:
        in_the_copy = replace(command, text=copy.command(command.text), folder=copy.root, environment=copy.environment)
        yield in_the_copy, Build(copy.root, copy.kept)


def _picks(launch: Launches, grid: Grids) -> list[Pick]:
    numbers = [launch] if isinstance(launch, int) else list(launch)
    if not all(isinstance(number, int) and number >= 1 for number in numbers):
        raise BadInput("--launch counts the kernel's launches from 1.")
    picks = [Pick(number=number) for number in numbers]
    for text in choose.as_list(grid):
        if not isinstance(text, str) or not re.fullmatch(r"\s*[1-9]\d{0,9}(\s*[,x]\s*[1-9]\d{0,9}){0,2}\s*", text):
            raise BadInput(f"--grid takes one to three numbers of blocks, as in 32,32, not {shorten(repr(text))}.")
        picks.append(Pick(grid=Dim3(*map(int, re.findall(r"\d+", text)))))
    if len(picks) > MOST_PICKS:
        raise BadInput(f"One capture takes up to {MOST_PICKS} launches, not {len(picks):,}.")
    return list(dict.fromkeys(picks))


def _heaviest(name: str, command: Command, listener: Listener) -> tuple[str, list[Pick]]:
    """The kernel's symbol, and its shape that takes the most time outside graphs."""
    kernels = {kernel.symbol: kernel for kernel in tally_launches(command).kernels}
    symbol = names.the_one(name, kernels)
    shapes = kernels[symbol].shapes
    shape = next((one for one in shapes if one.in_graphs < one.launches), None)
    if shape is None:
        raise Unreplayable(ONLY_IN_GRAPHS)
    if shape is not shapes[0]:
        listener.note("Warning: the shape that takes the most time runs only inside CUDA graphs, so this is another.")
    return symbol, [Pick(None, Dim3(*shape.grid), Dim3(*shape.block), shape.shared_bytes, shape.typical_ns)]


def _captured(path: Path, proved: Proved, pick: Pick) -> Captured:
    one = proved.capture
    return Captured(
        path=path,
        name=names.full_name(one.symbol),
        launch=one.launch,
        grid=one.grid,
        block=one.block,
        shared_bytes=one.shared_bytes,
        memory_bytes=sum(memory.size for memory in one.memory),
        exact=not any(memory.rtol for memory in one.memory),
        time_ns=proved.time_ns,
        program_time_ns=pick.program_ns,
        has_ptx=one.has_ptx,
        has_lines=bool(one.sources),
    )


def _warn_if_unlike(one: Captured, listener: Listener) -> None:
    usual = one.program_time_ns
    if usual and max(usual, one.time_ns) > _COMPARABLE_NS and not 1 / _CLOSE <= one.time_ns / usual <= _CLOSE:
        listener.note(
            f"Warning: the replay takes {one.time_ns / usual:.2f} times as long as a typical launch of this shape in "
            "the program. Its launches may differ in their data, or share the GPU. --launch picks another."
        )
