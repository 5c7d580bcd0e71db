"""One side's tree: the working tree, another folder, or the working tree with a revision's files in it."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from tuner.doors.program.file_kinds import is_build_file, is_source
from tuner.doors.program.judging.old_program import AS_IT_STANDS
from tuner.doors.program.knob_options import with_values
from tuner.doors.program.settings import ProgramSettings
from tuner.doors.program.source_tree import CPP_SUFFIXES, source_files
from tuner.doors.program.tree_copy import Tree
from tuner.errors import BadInput
from tuner.model.program_source import ENCODING
from tuner.model.space import Variant
from tuner.revision import Revision
from tuner.workspace import write_file


@dataclass(frozen=True)
class SideTree:
    """What a BuildFarm needs to copy it. All paths are absolute."""

    root: Path
    label: str
    stand_ins: Mapping[Path, Path] = field(default_factory=dict)  # Its own files, by their places under the root.
    gone: frozenset[Path] = frozenset()  # The files under the root that it lacks, or has otherwise.
    warnings: tuple[str, ...] = ()
    knobs: Variant = AS_IT_STANDS

    def warning(self, text: str) -> "SideTree":
        return replace(self, warnings=(*self.warnings, text))

    def with_knobs(self, knobs: Variant, edits: Mapping[str, bytes], folder: Path) -> "SideTree":
        """`edits` are the files that those knobs change, which are written to `folder`."""
        for name, content in edits.items():
            write_file(folder / name, content)
        edited = {self.root / name: folder / name for name in edits}
        return replace(self, stand_ins={**self.stand_ins, **edited}, gone=self.gone.union(edited), knobs=knobs)

    def moved(self, settings: ProgramSettings) -> ProgramSettings:
        """The commands have its knobs' values, and their paths into the working tree lead into this one."""

        def own(command: str) -> str:
            return with_values(command.replace(str(settings.root.resolve()), str(self.root)), self.knobs.values)

        return replace(settings, root=self.root, run=own(settings.run), build=settings.build and own(settings.build))

    def sources(self) -> dict[str, str]:
        """As `source_files` gives them."""
        files = {name: text for name, text in source_files(self.root).items() if self.root / name not in self.gone}
        for path, own in self.stand_ins.items():
            if path.name.endswith(CPP_SUFFIXES) and not own.is_symlink():
                files[path.relative_to(self.root).as_posix()] = own.read_bytes().decode(ENCODING)
        return files

    def revised(self, tree: Tree) -> Tree:
        """`tree` is what lies under the root."""
        own = self.stand_ins
        links = {path: target for path, target in tree.links.items() if path not in self.gone}
        links |= {
            path: Path(os.path.normpath(path.parent / one.readlink())) for path, one in own.items() if one.is_symlink()
        }
        stand_ins = {path: one for path, one in own.items() if path not in links}
        parents = {parent for path in own for parent in path.parents if tree.root in parent.parents}
        folders = sorted(path for path in {*tree.folders, *parents} if own.keys().isdisjoint((path, *path.parents)))
        files = [path for path in tree.files if path not in self.gone and own.keys().isdisjoint(path.parents)]
        return replace(tree, folders=folders, files=[*files, *stand_ins], links=links, stand_ins=stand_ins)


@contextmanager
def old_tree(root: Path, against: str) -> Iterator[SideTree]:
    """A revision keeps the working tree's place, so paths into that, ignored data and submodules all serve it too."""
    root = root.resolve()
    if os.path.isdir(against):  # noqa: PTH112  (it takes any name)
        yield SideTree(Path(against).resolve(), against)
        return
    revision = Revision.find(against, root)
    files = revision.files()
    if not any(root in path.parents for path in files):
        raise BadInput(f"{revision} has no file in {root}. Commit the old version, or give --against FOLDER.")
    changed = revision.changed()
    inside = {path for path in changed if root in path.parents}
    added = {path for path in revision.untracked() if is_source(path)}
    added_inside = {path for path in added if root in path.parents}
    unreached = {path for path in changed - inside if is_source(path) or is_build_file(path)}
    unreached |= {path for path in inside if path.is_dir() and path not in files and (path / ".git").exists()}
    warnings = [
        f"Both sides have today's {path}, which is outside the tree or a submodule." for path in sorted(unreached)
    ]
    if root / "template.toml" in inside:
        warnings.append("template.toml has changed, and both sides go by today's commands and tolerance.")
    with tempfile.TemporaryDirectory(prefix="tuner-") as name:
        revision.write(inside & files, Path(name))
        old = {path: name / path.relative_to(revision.top) for path in inside & files}
        yield SideTree(root, str(revision), old, frozenset(inside | added_inside), tuple(warnings))
