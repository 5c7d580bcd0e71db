"""An earlier version of a template, and an edited one that is held to that version's right answers."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from tuner.digest import digest
from tuner.doors.template.build import build_kernel
from tuner.doors.template.catalog import read_template
from tuner.doors.template.template import Template
from tuner.errors import BadInput
from tuner.model.data_files import contents_digests
from tuner.model.kernel import Kernel
from tuner.revision import Revision

_OWN_FILES = ("template.toml", "workload.py")
_INCLUDED = (".cu", ".cuh", ".h", ".hpp", ".inl", ".inc", ".toml", ".py")  # What it may have read from another folder.
_MOST_LINKS = 2000  # In one folder.
_OF_THE_ANSWER = ("rtol", "atol", "verify", "compared", "partial", "fill", "in_place")  # Fields of an Argument.


@dataclass(frozen=True)
class OldVersion:
    """A kernel as it was, with what to call that version."""

    kernel: Kernel
    label: str
    warnings: tuple[str, ...] = ()


@contextmanager
def old_version(new: Kernel, against: str) -> Iterator[OldVersion]:
    """`against` is a folder, or else a revision, whose files last until this ends."""
    if os.path.isdir(against):  # noqa: PTH112  (it takes any name)
        yield OldVersion(_kernel_in(Path(against), new, against), against)
        return
    folder = new.folder.resolve()
    revision = Revision.find(against, folder)
    files = revision.files()
    if missing := [name for name in _OWN_FILES if folder / name not in files]:
        raise BadInput(
            f"{revision} has no {new.folder / missing[0]}. Commit the old version, or give --against FOLDER."
        )
    with tempfile.TemporaryDirectory(prefix="tuner-") as name:
        mirror = Path(name).resolve()
        wanted = (path for path in files if path.suffix in _INCLUDED or folder in path.parents or path in new.files)
        revision.write(wanted, mirror / revision.top.relative_to("/"))
        _link_the_rest(folder, mirror)
        kernel = _kernel_in(mirror / folder.relative_to("/"), new, str(revision))
        shared = sorted(revision.changed().intersection(kernel.files))
        yield OldVersion(kernel, str(revision), tuple(f"Both sides have today's {path}." for path in shared))


def _link_the_rest(folder: Path, mirror: Path) -> None:
    """What git does not have, such as a workload's data, in the template's folder and those around it."""
    inner = [folder / path.relative_to(mirror / folder.relative_to("/")) for path in _folders_in(mirror, folder)]
    for real in (*inner, *folder.parents):
        with suppress(OSError):  # It is gone, or not the user's to read.
            for entry in islice(real.iterdir(), _MOST_LINKS):
                link = mirror / entry.relative_to("/")
                if entry.name not in (".git", "__pycache__") and not os.path.lexists(link):
                    link.symlink_to(entry)


def _folders_in(mirror: Path, folder: Path) -> list[Path]:
    return [Path(path) for path, _, _ in os.walk(mirror / folder.relative_to("/"))]


def _kernel_in(folder: Path, new: Kernel, label: str) -> Kernel:
    """The one with the new kernel's name, or else the only one."""
    try:
        file = read_template(folder)
        if new.name not in file.kernels and len(file.kernels) > 1:
            raise BadInput(f"it has no kernel {new.name}, but {', '.join(file.kernels)}.")
        return build_kernel(file, folder, new.name if new.name in file.kernels else min(file.kernels), new.reference)
    except BadInput as error:
        raise BadInput(f"The template in {label} cannot be read: {error}") from error


def held_to(old: OldVersion, new: Kernel) -> tuple[Kernel, list[str]]:
    """The new code with the old workload, tolerances and dimensions. The warnings say what of those was edited."""
    before = old.kernel
    _require_same_arguments(before, new, old.label)
    assert isinstance(before.cases, Template)
    theirs = {one.name: one for one in before.arguments}
    arguments = tuple(
        replace(one, **{field: getattr(theirs[one.name], field) for field in _OF_THE_ANSWER}) for one in new.arguments
    )
    cases = replace(before.cases, constants=before.space.constants)
    held = replace(new, cases=cases, arguments=arguments, dimensions=before.dimensions)
    edited = list(_edits_to_the_answer(before, new))
    warnings = [f"{what} has changed. The checks go by that of {old.label}." for what in edited]
    if _rules(before) != _rules(new):
        warnings.append("The rules on sizes have changed. Nothing is checked at a size that the new ones refuse.")
    warnings += [
        f"{one.name!r} must now be aligned to {one.least_alignment} bytes."
        for one in new.arguments
        if one.least_alignment > theirs[one.name].least_alignment
    ]
    if edited:  # What is found then says nothing of the template as it stands.
        held = replace(held, fingerprint=digest([new.fingerprint, before.fingerprint]))
    return held, [*old.warnings, *warnings]


def _require_same_arguments(old: Kernel, new: Kernel, label: str) -> None:
    def facts(kernel: Kernel) -> dict[str, object]:
        found: dict[str, object] = {f"the dimension {one.name}": None for one in kernel.dimensions}
        found |= {f"the derived {one.name}": (one.function, one.of) for one in kernel.derived}
        return found | {repr(one.name): (one.kind, one.type.name, one.dimension) for one in kernel.arguments}

    differing = {name for name, _ in facts(old).items() ^ facts(new).items()}
    if not differing:
        sizes = [{(one.name, side.bytes_of(one, old.problem())) for one in side.arguments} for side in (old, new)]
        differing = {f"the size of {name!r}" for name, _ in sizes[0] ^ sizes[1]}
    if differing:
        raise BadInput(
            f"{new.name} takes other arguments than in {label}, so the two cannot meet the same cases. They differ in "
            f"{', '.join(sorted(differing))}. `tuner bench` checks and times each alone."
        )


def _edits_to_the_answer(old: Kernel, new: Kernel) -> Iterator[str]:
    for path in sorted({old.folder / "workload.py", *old.folder.glob("*.py")} - {old.folder / "baselines.py"}):
        now = new.folder / path.name
        if not now.is_file() or path.read_bytes() != now.read_bytes():
            yield path.name
    old_data, new_data = old.data_files(), new.data_files()
    if contents_digests(old_data - new_data) != contents_digests(new_data - old_data):
        yield "The workload's data"
    theirs = {one.name: one for one in old.arguments}
    for one in new.arguments:
        for field in _OF_THE_ANSWER:
            if getattr(one, field) != getattr(theirs[one.name], field):
                yield f"`{field}` of {one.name!r}"
    for name, value in old.space.constants.items():
        if new.space.constants.get(name) != value:
            yield f"The workload's constant {name}"
    limits = [
        {d.name: (d.default, d.minimum, d.maximum, d.multiple_of, d.scales) for d in k.dimensions} for k in (old, new)
    ]
    yield from (f"The dimension {name}" for name in limits[0] if limits[0][name] != limits[1][name])


def _rules(kernel: Kernel) -> set[str]:
    return {rule.require.text for rule in (*kernel.problem_rules, *kernel.size_rules)}
