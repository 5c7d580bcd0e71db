import errno
import os
import subprocess
from pathlib import Path

import pytest
from conftest import edit
from support.tuned_programs import APPLIERS, apply_patch, program_kernel, write_tree

from tuner.atomic_file import AtomicFile
from tuner.errors import BadInput, TunerError
from tuner.export.patch import apply_to, command_changes, patch_of, patch_output
from tuner.outputs.writer import Writer
from tuner.workspace import Workspace

AWKWARD = {
    "crlf.cu": b"// a\r\n#define A 16 // why\r\nint x;\r\n",
    "no newline.cu": b"int y;\n#define B 16",
    "after.cu": b"#define C 16\nint z;",
    "caf\xe9 dir/\u4e2d.h": b"\xef\xbb\xbf#define D 16u\n// \xc3\xa9\n",
    os.fsdecode(b"latin\xe9.h"): b"// \xe9 \x85 \x0c \r mixed\r\n\n#define E 16\n-- a\n",
    'quote"tab\t\\.h': b"#define F 16\n" + b"\n" * 300 + b"#define G 16\n",
}
TWO = {"a.cu": "#define A 16\n", "b.cu": "#define B 16\n"}


def contents(root=Path()):
    return {path.name: path.read_text() for path in root.iterdir()}


@pytest.mark.parametrize("tool", APPLIERS)
@pytest.mark.parametrize("repository", [None, "top", "top/tree"])
def test_both_tools_change_only_the_numbers(tool, repository):
    root = Path("top/tree")
    write_tree(root, AWKWARD)
    if repository:
        subprocess.run(["git", "init", "-q", repository], check=True)
    kernel = program_kernel(*(f"{name}=8" for name in "ABCDEFG"), root=root)
    workspace = Workspace(Path())
    variant = kernel.space.complete(dict.fromkeys("ABCDEFG", 8))
    output = patch_output(kernel, variant, workspace.patch("scale"), "tuner tune scale --run 'a\n--- b\n+++ b\n@@'")
    (path,) = Writer(workspace).write(output)
    assert path == Path("kernels/scale.patch")
    apply_patch(path, root, tool)
    assert {name: (root / name).read_bytes() for name in AWKWARD} == {
        name: content.replace(b"16", b"8") for name, content in AWKWARD.items()
    }


def test_a_patch_has_only_the_files_that_change():
    write_tree(".", TWO)
    patch = patch_of(program_kernel("A=8", "B=8").program, {"A": 16, "B": 8}, "Why.")
    assert patch == b"# Why.\n--- a/b.cu\n+++ b/b.cu\n@@ -1 +1 @@\n-#define B 16\n+#define B 8\n"


def test_a_knob_in_a_command_is_named_and_needs_no_patch():
    write_tree(".", TWO)
    kernel = program_kernel("A=8", "N=1,2", commands=["./app {N}"])
    assert patch_output(kernel, kernel.space.parse("N=2"), Path("p"), "tuner tune") is None
    both = kernel.space.parse("A=8,N=2")
    assert command_changes(kernel, both) == {"N": 2}
    assert b"A: 16 -> 8\n#   N: 1 -> 2 (set it in" in patch_output(kernel, both, Path("p"), "tuner tune").content


def test_only_an_unedited_patch_is_replaced():
    write_tree(".", TWO)
    kernel = program_kernel("A=4,8")
    path = Path("scale.patch")

    def write(variant):
        Writer(Workspace(Path())).write(patch_output(kernel, kernel.space.parse(variant), path, "tuner tune"))

    write("A=4")
    write("A=8")
    edit(path, "+#define A 8", "+#define A 9")
    with pytest.raises(BadInput, match="has been edited"):
        write("A=4")
    path.write_text("--- a/mine\n")
    with pytest.raises(BadInput, match="no patch of ours"):
        write("A=4")


def test_applying_keeps_modes_and_leaves_other_files_alone():
    write_tree(".", TWO)
    Path("a.cu").chmod(0o577)
    untouched = Path("b.cu").stat()
    assert apply_to(Path(), program_kernel("A=8", "B=8").program, {"A": 8, "B": 16}) == [Path("a.cu")]
    assert contents() == TWO | {"a.cu": "#define A 8\n"}
    assert Path("a.cu").stat().st_mode & 0o777 == 0o577
    assert Path("b.cu").stat().st_ino == untouched.st_ino


@pytest.mark.parametrize("change", ["edited", "deleted", "linked"])
def test_nothing_is_applied_once_a_file_has_changed(change):
    write_tree(".", TWO)
    source = program_kernel("A=8", "B=8").program
    Path("b.cu").rename("moved")
    if change == "edited":
        Path("b.cu").write_text("#define B 16\r\n")
    if change == "linked":
        Path("b.cu").symlink_to("moved")
    before = contents()
    with pytest.raises(TunerError, match=r"No file was changed, since b\.cu"):
        apply_to(Path(), source, {"A": 8, "B": 8})
    assert contents() == before


def test_a_failure_halfway_is_undone(monkeypatch):
    write_tree(".", TWO)
    publish = AtomicFile.publish

    def failing(file):
        if file._path.name == "b.cu":
            raise OSError(errno.EPERM, "Operation not permitted")
        publish(file)

    monkeypatch.setattr(AtomicFile, "publish", failing)
    with pytest.raises(TunerError, match="cannot be replaced"):
        apply_to(Path(), program_kernel("A=8", "B=8").program, {"A": 8, "B": 8})
    assert contents() == TWO
