"""From what the user typed to a kernel and its problems."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import TypeVar

from tuner.compile.arch import parse_arch
from tuner.device.interface import current_backend
from tuner.doors.program.capture_folder import is_capture
from tuner.doors.program.settings import kernel_in_file
from tuner.doors.template.build import with_arch_suffix
from tuner.doors.template.catalog import NoSuchKernel, builtin_named, load_kernel
from tuner.errors import BadInput, TunerError
from tuner.model.flags import target_name
from tuner.model.kernel import Kernel
from tuner.model.problem import MAX_PROBLEMS, Problem, requested_problems
from tuner.model.problem_lists import ProblemList, listed_problems
from tuner.model.tags import CONSTANT_TIME
from tuner.model.tunable import Tunable
from tuner.select.known import KnownResults
from tuner.store.database import Database
from tuner.store.imported import imported_kernel, kernel_name
from tuner.store.kernels import stored_kernel
from tuner.workspace import PathLike, Workspace

Texts = str | Sequence[str]
Problems = Texts | Mapping[str, int | str | Sequence[int | str]]
Size = str | int | None
_Tunable = TypeVar("_Tunable", Tunable, Kernel)


def as_list(texts: Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def kernel(reference: PathLike, workspace: Workspace | None = None) -> Kernel:
    """A template's or a capture's, or else one that was tuned from Python in `workspace`."""
    if is_capture(os.fspath(reference)):
        from tuner.doors.program.captured_kernel import load_capture  # It needs NumPy, and a stored answer does not.

        return load_capture(os.fspath(reference))
    try:
        return load_kernel(os.fspath(reference))
    except NoSuchKernel:
        if workspace and (stored := _stored(os.fspath(reference), workspace)):
            return stored
        raise


def template_to_run(reference: PathLike, workspace: Workspace) -> Kernel:
    """No stored kernel runs on files. One of a program is refused as such, and not as unknown."""
    try:
        return kernel(reference)
    except NoSuchKernel:
        if stored := _stored(os.fspath(reference), workspace):
            refuse_a_program(stored, "run by itself")
        raise


def tunable(reference: PathLike, workspace: Workspace) -> Tunable:
    """A name that no template has may be that of a kernel that was tuned from Python, or of imported results."""
    if stored := _stored(os.fspath(reference), workspace):
        return stored
    try:
        return kernel(reference)
    except BadInput as error:
        text = os.fspath(reference)
        if not isinstance(error, NoSuchKernel) and not (_is_bare_name(text) and not _is_template(text)):
            raise
        with Database(workspace.database) as database:
            if (imported := _imported(database, text)) is None:
                names = ", ".join(sorted({setup.kernel for setup in database.setups().values() if setup.imported}))
                raise BadInput(f"{error} Imported here: {names}." if names else str(error)) from error
        return imported


def with_results(reference: PathLike, workspace: Workspace) -> Tunable:
    """For a command that only reads results: a template that has none here gives way to imported ones."""
    found, text = tunable(reference, workspace), os.fspath(reference)
    if isinstance(found, Kernel) and found.files and _is_bare_name(text):
        with Database(workspace.database) as database:
            imported = _imported(database, text)
        if imported:
            with KnownResults(found, workspace) as known:
                if all(results.recorded for results in known.results):
                    return imported
    return found


def admitting(kernel: _Tunable, require: Texts, constant_time: bool, allow_timing_leaks: bool) -> _Tunable:
    """With the user's say on which of its variants may win."""
    refuse_a_capture(kernel)
    tags = [*as_list(require), CONSTANT_TIME] if constant_time else as_list(require)
    return kernel.requiring(tags).allowing_timing_leaks(allow_timing_leaks)


def refuse_a_capture(kernel: Tunable) -> None:
    if isinstance(kernel, Kernel) and kernel.machine_code:
        raise BadInput(f"{kernel.reference} is a capture, with no knobs. Give it to bench, profile or report.")


def refuse_a_program(kernel: Tunable, wanted: str) -> None:
    """`wanted` completes "so it cannot be"."""
    if isinstance(kernel, Kernel) and kernel.program:
        raise BadInput(
            f"{kernel.name} was tuned inside its program, whose own code builds and launches it, so it cannot be "
            f"{wanted}. `tuner export {kernel.name}` writes its patch."
        )


def _stored(text: str, workspace: Workspace) -> Kernel | None:
    """NAME@FINGERPRINT asks for one version. No run from Python takes the name of a kernel that is built in by then."""
    name, _, fingerprint = text.partition("@")
    if in_a_program := kernel_in_file(name):
        if found := stored_kernel(workspace, name_from_python(in_a_program), fingerprint):
            return found
        raise BadInput(f"{in_a_program} has not been tuned in its program yet. Run: tuner tune {name}")
    if not _is_bare_name(name) or _is_template(name):
        return None
    found = stored_kernel(workspace, kernel_name(name), fingerprint)
    if found is None and name_from_python(name) != kernel_name(name):  # Its patch has the plain name.
        found = stored_kernel(workspace, name_from_python(name), fingerprint)
        return found if found and found.program else None
    return found


def name_from_python(text: str) -> str:
    """What a kernel of that C++ or Python name is stored as. It hides no built-in kernel, and no folder hides it."""
    name = kernel_name(text)
    return f"my-{name}" if builtin_named(name) or _is_template(name) else name


def nearest(kernel: Tunable, size: Size, problem: Problems) -> tuple[Tunable, Problem]:
    """The problem that is asked for. Where each problem has a kernel of its own, it is the nearest, with that."""
    wanted = kernel.problem(one_problem(kernel, size, problem))
    if not isinstance(kernel, Kernel) or kernel.only_at is None:
        return kernel, wanted
    found = kernel.as_run_near(wanted)
    return found, found.problem()


def runnable(kernel: Kernel, given: Mapping[str, int]) -> Kernel:
    """For a command that runs it at that problem. One that was stored runs only where it has run before."""
    if not kernel.stored_versions:
        return kernel
    for version in kernel.stored_versions:
        if given.items() <= version.problem().values.items():
            return kernel.as_run_near(version.problem())
    tuned = "; ".join(str(one.problem()) for one in kernel.stored_versions)
    raise BadInput(f"{kernel.name} has a caller's arrays, so it is only for a problem that was tuned: {tuned}.")


def _imported(database: Database, text: str) -> Tunable | None:
    """NAME-imported always gives them, whatever else has their name."""
    name = kernel_name(text)
    return imported_kernel(database, name) or imported_kernel(database, name.removesuffix("-imported"))


def _is_bare_name(text: str) -> bool:
    return bool(re.fullmatch(r"[\w-]{1,200}", text))


def _is_template(text: str) -> bool:
    """Or a capture."""
    return Path(text, "template.toml").is_file() or is_capture(text)


def kernel_with_source(reference: PathLike, workspace: Workspace) -> Kernel:
    if not isinstance(found := tunable(reference, workspace), Kernel):
        raise BadInput(f"{found.name} is imported results, with no source. Name a template's folder instead.")
    return found


def for_archs(kernel: _Tunable, archs: Sequence[str]) -> _Tunable:
    """To be compiled with the a or f that any of these names ends in."""
    suffixes = {text: text.strip()[-1:].lower() for text in archs if text.strip().lower().endswith(("a", "f"))}
    for text, suffix in suffixes.items():
        if not target_name(parse_arch(text).capability, suffix).endswith(suffix):
            raise BadInput(f"There is no {text.strip()}. The a begins with sm_90, and the f with sm_100.")
    if len(set(suffixes.values())) > 1:
        raise BadInput("One export cannot have architectures that end in a and in f. Make two.")
    if not suffixes or not isinstance(kernel, Kernel):
        return kernel
    return with_arch_suffix(kernel, min(suffixes.values()))


def require_driver(why: str) -> None:
    if not current_backend().driver_present():
        raise TunerError(f"No NVIDIA driver is installed, and {why}. `tuner check` and `tuner best` need no GPU.")


def problem_texts(problem: Problems) -> list[str]:
    if not isinstance(problem, Mapping):
        return as_list(problem)
    several = {name: one if isinstance(one, list | tuple | range) else [one] for name, one in problem.items()}
    return [f"{name}={','.join(map(str, values))}" for name, values in several.items()]


def problems(kernel: Tunable, size: Size, problem: Problems) -> list[dict[str, int]]:
    asked = requested_problems(kernel.dimensions, None if size is None else str(size), problem_texts(problem))
    for given in asked:
        kernel.problem(given)  # Refuses what the kernel's rules forbid.
    return asked


def all_problems(
    kernel: Tunable, size: Size, problem: Problems, listed: ProblemList | None, typical: bool
) -> list[dict[str, int]]:
    """Each of a list or of the typical ones, with the other dimensions from `size` and `problem`."""
    if listed is None and not typical:
        return problems(kernel, size, problem)
    if typical and listed is not None:
        raise BadInput("Give --typical or --problems, not both.")
    if typical and not kernel.typical:
        raise BadInput(f"The template of {kernel.name} names no [[typical]] problems. Give --problem or --problems.")
    fixed = requested_problems(kernel.dimensions, None if size is None else str(size), problem_texts(problem))
    if typical and (twice := {name for one in kernel.typical for name in one}.intersection(fixed[0])):
        raise BadInput(f"--typical gives {min(twice)}, so --size and --problem cannot.")
    rows = kernel.typical if listed is None else listed_problems(kernel, listed, fixed[0])
    if len(rows) * len(fixed) > MAX_PROBLEMS:
        raise BadInput(f"That is over {MAX_PROBLEMS} problems. Ask for fewer at a time.")
    return list({kernel.problem(given := {**row, **rest}): given for row, rest in product(rows, fixed)}.values())


def one_problem(kernel: Tunable, size: Size, problem: Problems) -> dict[str, int]:
    first, *others = problems(kernel, size, problem)
    if others:
        raise BadInput(f"This command takes one problem, not {1 + len(others)}. Give one value for each dimension.")
    return first
