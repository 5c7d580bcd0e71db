"""From what the user typed to a problem, a target and a variant."""

import os
import pkgutil
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tuner.compile.arch import ARCHITECTURES, Arch, parse_arch
from tuner.device.interface import current_backend
from tuner.doors.template.catalog import NoSuchKernel, builtin_named, is_reserved, load_kernel
from tuner.errors import BadInput, TunerError, unknown
from tuner.model.defined import ListedKernel
from tuner.model.flags import asks_for_features, target_name
from tuner.model.kernel import Kernel
from tuner.model.problem import MAX_PROBLEMS, Problem, requested_problems
from tuner.model.problem_lists import ProblemList, listed_problems
from tuner.model.requirements import nvrtc_version
from tuner.model.space import Variant
from tuner.model.tags import CONSTANT_TIME
from tuner.model.tunable import Tunable
from tuner.select.knowledge import Knowledge
from tuner.select.objective import TIME, AnyObjective
from tuner.store.database import Database
from tuner.store.defined import defined_kernel
from tuner.store.imported import imported_kernel, kernel_name
from tuner.store.results import Target
from tuner.workspace import PathLike, Workspace

if TYPE_CHECKING:
    from tuner.measure.testbed import Testbed

Texts = str | Sequence[str]
Problems = Texts | Mapping[str, int | str | Sequence[int | str]]
_Tunable = TypeVar("_Tunable", bound=Tunable)
Size = str | int | None


def as_list(texts: Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def kernel(
    reference: PathLike, require: Texts = (), constant_time: bool = False, workspace: Workspace | None = None
) -> Kernel:
    """A template's, or else one that was tuned from Python in `workspace`."""
    try:
        return load_kernel(os.fspath(reference)).requiring(_tags(require, constant_time))
    except NoSuchKernel:
        if workspace and (from_python := _defined(os.fspath(reference), workspace)):
            return from_python
        raise


def tunable(reference: PathLike, workspace: Workspace, require: Texts = (), constant_time: bool = False) -> Tunable:
    """A name that no template has may be that of a kernel that was tuned from Python, or of imported results."""
    if from_python := _defined(os.fspath(reference), workspace):
        return from_python.requiring(_tags(require, constant_time))
    try:
        return kernel(reference, require, constant_time)
    except BadInput as error:
        text = os.fspath(reference)
        if not isinstance(error, NoSuchKernel) and not (_is_bare_name(text) and not _is_template(text)):
            raise
        with Database(workspace.database) as database:
            if (imported := _imported(database, text)) is None:
                names = ", ".join(sorted({setup.kernel for setup in database.setups().values() if setup.imported}))
                raise BadInput(f"{error} Imported here: {names}." if names else str(error)) from error
        return imported.requiring(_tags(require, constant_time))


def with_results(
    reference: PathLike, workspace: Workspace, require: Texts = (), constant_time: bool = False
) -> Tunable:
    """For a command that only reads results: a template that has none here gives way to imported ones."""
    found, text = tunable(reference, workspace, require, constant_time), os.fspath(reference)
    if isinstance(found, Kernel) and found.template and _is_bare_name(text):
        with Knowledge(found, workspace) as knowledge, Database(workspace.database) as database:
            if all(results.recorded for results in knowledge.results) and (imported := _imported(database, text)):
                return imported.requiring(_tags(require, constant_time))
    return found


def _defined(text: str, workspace: Workspace) -> Kernel | None:
    """NAME@FINGERPRINT asks for one version. No run from Python takes the name of a kernel that is built in by then."""
    name, _, fingerprint = text.partition("@")
    if not _is_bare_name(name) or _is_template(name):
        return None
    with Database(workspace.database) as database:
        return defined_kernel(database, kernel_name(name), fingerprint)


def name_from_python(text: str) -> str:
    """What a kernel of that C++ or Python name is stored as. It hides no built-in kernel, and no folder hides it."""
    name = kernel_name(text)
    return f"my-{name}" if builtin_named(name) or _is_template(name) else name


def nearest(kernel: Tunable, size: Size, problem: Problems) -> tuple[Tunable, Problem]:
    """The problem that is asked for. A kernel of tune_kernel's is for one problem, so the nearest one comes too."""
    wanted = kernel.problem(one_problem(kernel, size, problem))
    if not isinstance(kernel, ListedKernel):
        return kernel, wanted
    found = min(kernel.at_each_problem(), key=lambda one: wanted.distance(one.problem()))
    return found, found.problem()


def _imported(database: Database, text: str) -> Tunable | None:
    """NAME-imported always gives them, whatever else has their name."""
    name = kernel_name(text)
    return imported_kernel(database, name) or imported_kernel(database, name.removesuffix("-imported"))


def _is_bare_name(text: str) -> bool:
    return bool(re.fullmatch(r"[\w-]{1,200}", text)) and not is_reserved(text)


def _is_template(text: str) -> bool:
    return Path(text, "template.toml").is_file()


def _tags(require: Texts, constant_time: bool) -> list[str]:
    return [*as_list(require), CONSTANT_TIME] if constant_time else as_list(require)


def kernel_with_source(reference: PathLike, workspace: Workspace) -> Kernel:
    if not isinstance(found := tunable(reference, workspace), Kernel):
        raise BadInput(f"{found.name} is imported results, with no source. Name a template's folder instead.")
    return found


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


def local_target(device: int = 0) -> Target | None:
    """The GPU at hand, or None on a machine with no driver."""
    backend = current_backend()
    if not backend.driver_present():
        return None
    seen = pkgutil.resolve_name(backend.glance)(device)
    if seen and (arch := ARCHITECTURES.get(f"sm_{seen[1]}")):  # Only the driver knows a newer one's limits.
        return Target(arch, seen[0])
    from tuner.device.session import GpuSession

    try:
        with GpuSession(backend, device) as session:
            gpu = session.gpu()
    except TunerError as error:
        raise TunerError(f"{error} With --arch, this command needs no GPU.") from error
    return Target(gpu.arch, gpu.name)


def target(knowledge: Knowledge, arch: str | None, gpu: str | None, or_newer: bool = False) -> Target | None:
    if arch is not None and gpu is not None:
        raise BadInput("Give --arch or --gpu, not both.")
    if arch is not None:
        seen = next((results for results in knowledge.results if results.setup.arch == arch), None)
        return Target(seen.target.arch if seen else parse_arch(arch, or_newer))
    return local_target() if gpu is None else knowledge.target_named(gpu)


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
    template = kernel.template  # Its older results are of other code, if the source asks which it is compiled for.
    if template and asks_for_features(kernel.sources):
        template = replace(template, released_fingerprint=None)
    return replace(kernel, arch_suffix=min(suffixes.values()), template=template)


def for_installed_nvrtc(kernel: _Tunable) -> _Tunable:
    """So that only variants which that can compile are chosen. It is loaded only if some requirement asks."""
    if not any(requirement.needs.compiler for requirement in kernel.requirements):
        return kernel
    return replace(kernel, nvrtc=nvrtc_version(pkgutil.resolve_name(current_backend().compiler)().identity()))


def variant(kernel: Tunable, text: str, best: Callable[[], Variant]) -> Variant:
    """Reads `best`, `default` or a preset, with or without changes, or changes alone."""
    first, _, rest = text.strip().partition(",")
    if "=" in first:
        return kernel.space.parse(text)
    name = first.strip().lower()
    if name in kernel.presets:
        base = kernel.presets[name].variant
    elif name in ("best", "default"):
        base = best() if name == "best" else kernel.default
    else:
        raise BadInput(f"{unknown('variant', first, ['best', 'default', *kernel.presets])} Or write knob=value,...")
    return kernel.space.parse(rest, base.values) if rest.strip() else base


def validate(kernel: Tunable, texts: Sequence[str]) -> None:
    """Refuses what is wrong whatever the GPU and its best variant turn out to be."""
    for text in texts:
        first, _, rest = text.partition(",")
        if first.strip().lower() != "best":
            variant(kernel, text, lambda: kernel.default)
        elif rest.strip():
            kernel.space.read(rest)


def variants(
    knowledge: Knowledge, texts: Texts, target: Target | None, problem: Problem, objective: AnyObjective = TIME
) -> dict[str, Variant]:
    """By the names they were given. With none, the best and the presets that fit."""
    kernel = knowledge.kernel

    def best() -> Variant:
        return kernel.space.parse(knowledge.best(target, problem, objective).variant)

    fitting = [
        name for name, p in kernel.presets.items() if not (target and misfit(kernel, p.variant, target.arch, problem))
    ]
    chosen = {text: variant(kernel, text, best) for text in as_list(texts) or ["best", *fitting]}
    for (text, one), tag in product(chosen.items(), kernel.required):
        if not tag.holds(kernel.space, one):
            raise BadInput(f"{text} is not {tag.name}. That tag needs {tag.when.text}.")
    return chosen


def variants_on(testbed: "Testbed", texts: Texts) -> dict[str, Variant]:
    """The variants that the user named, all of which must fit the testbed's GPU."""
    with Knowledge(testbed.kernel, testbed.workspace, testbed.warm_cache) as knowledge:
        chosen = variants(knowledge, texts, testbed.target, testbed.problem)
    for one in chosen.values():
        if reason := misfit(testbed.kernel, one, testbed.gpu.arch, testbed.problem):
            raise BadInput(reason)
    return chosen


def misfit(kernel: Tunable, chosen: Variant, arch: Arch, problem: Problem, compiled_shared: int = 0) -> str | None:
    """Why it cannot run that problem on `arch`, and the smallest change that would let it.

    `compiled_shared` is what it needs with its static shared memory, which only a compile tells.
    """
    static_shared = max(compiled_shared - kernel.shared_bytes(chosen, problem), 0)

    def reason(candidate: Variant) -> str | None:
        shared = kernel.shared_bytes(candidate, problem) + static_shared
        unmet = kernel.unmet(candidate, kernel.platform(arch.capability))
        return unmet or kernel.refusal(candidate, problem) or arch.misfit(kernel.threads(candidate), shared)

    if reason(chosen) is None:
        return None
    fitting = [neighbour for neighbour in kernel.space.neighbours(chosen) if reason(neighbour) is None]
    nearest = max(fitting, key=kernel.shared_bytes, default=None)
    changes = (
        [f"{name}={value}" for name, value in nearest.items if (name, value) not in chosen.items] if nearest else []
    )
    return f"{chosen} {reason(chosen)}." + (f" Try {changes[0]}." if changes else "")


def command_line(
    name: str, kernel: Tunable, words: Sequence[str] = (), options: Mapping[str, object] | None = None
) -> str:
    """The command that repeats a job. Options that are None or False are left out."""
    line = ["tuner", name, kernel.reference, *words]
    admission = {"require": [tag.name for tag in kernel.required], "allow-timing-leaks": kernel.allow_timing_leaks}
    for option, value in {**admission, **(options or {})}.items():
        for item in value if isinstance(value, list) else [value]:
            if item is not None and item is not False:
                line += [f"--{option}"] if item is True else [f"--{option}", str(item)]
    return shlex.join(line)


def problem_option(kernel: Tunable, problem: Problem) -> dict[str, object]:
    return {"problem": None if problem == kernel.problem() else problem.label(kernel.dimensions)}
