"""The old side's tree, and what is kept of it."""

import os
from pathlib import Path

import pytest
from support.repositories import commit_all, git, state

from tuner.doors.program.build_farm import BuildFarm
from tuner.doors.program.judging.kept import MOST_KEPT, kept_for
from tuner.doors.program.judging.side_tree import old_tree
from tuner.errors import BadInput, TunerError
from tuner.revision import Revision


def write_tree(root, files):
    for name, text in files.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_text(text)


def test_a_revision_has_its_own_files_and_todays_data():
    old = {"k.cu": "old", "gone/a.h": "a", "turned": "file", "same.h": "same", "run.sh": "true"}
    write_tree("app", old)
    write_tree(".", {"common/c.h": "old", ".gitignore": "*.bin\n"})
    Path("app/run.sh").chmod(0o755)
    Path("app/link.h").symlink_to("same.h")
    commit_all()
    git("rm", "-qr", "app/gone", "app/turned", "app/run.sh", "app/link.h")
    write_tree("app", {"k.cu": "new", "added.cu": "", "untracked.cu": "", "data.bin": "data", "turned/b.h": ""})
    write_tree(".", {"common/c.h": "new"})
    git("add", "app/added.cu")
    with (
        old_tree(Path("app"), "HEAD") as tree,
        BuildFarm(tree.root, "./run.sh", 1, 60, [], revise=tree.revised) as farm,
        farm.built({}, "./run.sh", exact=True) as copy,
    ):
        files = {str(path.relative_to(copy.root)): path.read_text() for path in copy.root.rglob("*") if path.is_file()}
        assert files == old | {"data.bin": "data", "link.h": "same"}
        assert ["common/c.h" in warning for warning in tree.warnings] == [True]


@pytest.mark.parametrize(
    "hiding",
    [
        ["update-index --assume-unchanged k.cu"],
        ["update-index --skip-worktree k.cu"],
        ["update-index --assume-unchanged k.cu", "update-index --skip-worktree k.cu"],
        ["config core.ignoreStat true", "rm -q --cached k.cu", "add k.cu"],
    ],
)
def test_an_edit_that_git_was_told_to_overlook_is_not_in_the_old_side(hiding):
    write_tree(".", {"k.cu": "old", "same.h": "same", "sparse.h": "not checked out"})
    commit_all()
    git("update-index", "--skip-worktree", "sparse.h", "same.h")
    Path("sparse.h").unlink()
    for command in hiding:
        git(*command.split())
    write_tree(".", {"k.cu": "edited"})
    assert git("status", "--short") == ""
    before = state()
    assert Revision.find("HEAD", Path()).changed() == {Path("k.cu").resolve()}
    assert state() == before


@pytest.mark.parametrize("name", ["^HEAD", "HEAD..HEAD", "HEAD^!", "HEAD:k.cu", "--all", "HEAD~1"])
def test_what_is_not_one_commit_is_bad_input(name):
    write_tree(".", {"k.cu": "old"})
    commit_all()
    with pytest.raises(BadInput, match="no commit of"):
        Revision.find(name, Path())


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TUNER_CACHE_DIR", str(tmp_path))


def keep(key, value):
    with kept_for(key) as kept:
        return kept.value("it", lambda: value), kept.folder


def test_only_the_latest_are_kept_and_those_in_use(cache):
    with kept_for("in use") as in_use:
        for key in range(MOST_KEPT + 1):
            keep(key, "first")
        assert in_use.folder.exists()
    assert keep(MOST_KEPT, "second")[0] == "first"
    value, folder = keep(0, "second")
    assert (value, len(list(folder.parent.iterdir()))) == ("second", MOST_KEPT)
    os.utime(folder, (0, 0))
    keep(MOST_KEPT, "third")
    assert not folder.exists()


def test_a_cut_file_is_made_again_and_a_shared_folder_is_refused(cache):
    _, folder = keep(0, "first")
    (folder / "it.pickle").write_bytes((folder / "it.pickle").read_bytes()[:-3])
    assert keep(0, "second")[0] == "second"
    folder.parent.chmod(0o777)
    with pytest.raises(TunerError, match="not yours alone"):
        keep(0, "third")
