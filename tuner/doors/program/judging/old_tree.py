"""The old side's tree: another folder, or the working tree with a revision's files in place of the edited ones."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tuner.doors.program.file_kinds import is_build_file, is_source
from tuner.doors.program.tree_copy import Tree
from tuner.errors import BadInput
from tuner.revision import Revision


@dataclass(frozen=True)
class OldTree:
    """What a BuildFarm needs to copy it."""

    root: Path
    label: str
    revise: Callable[[Tree], Tree] | None = None
    warnings: tuple[str, ...] = ()


@contextmanager
def old_tree(root: Path, against: str) -> Iterator[OldTree]:
    """A revision keeps the working tree's place, so paths into that, ignored data and submodules all serve it too."""
    root = root.resolve()
    if os.path.isdir(against):  # noqa: PTH112  (it takes any name)
        yield OldTree(Path(against).resolve(), against)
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
        yield OldTree(root, str(revision), partial(_revised, old, inside | added_inside), tuple(warnings))


def _revised(old: dict[Path, Path], gone: set[Path], tree: Tree) -> Tree:
    """`old` has the revision's files by their places, and `gone` today's that it lacks or has otherwise."""
    links = {path: target for path, target in tree.links.items() if path not in gone}
    links |= {
        path: Path(os.path.normpath(path.parent / own.readlink())) for path, own in old.items() if own.is_symlink()
    }
    stand_ins = {path: own for path, own in old.items() if path not in links}
    parents = {parent for path in old for parent in path.parents if tree.root in parent.parents}
    folders = sorted(path for path in {*tree.folders, *parents} if old.keys().isdisjoint((path, *path.parents)))
    files = [path for path in tree.files if path not in gone and old.keys().isdisjoint(path.parents)]
    return replace(tree, folders=folders, files=[*files, *stand_ins], links=links, stand_ins=stand_ins)
