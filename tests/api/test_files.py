"""No command destroys a file of the user's, weakens one, or makes one less private."""

import json
import os
import re
import shutil
import stat
from pathlib import Path

import pytest
from conftest import TESTS, copy_of, edit, query

import tuner
from tuner.atomic_file import atomic_write
from tuner.outputs.formats import HEADER
from tuner.outputs.writer import Output, Writer
from tuner.workspace import Workspace

QUICK = ("--no-profile", "--no-energy", "--no-baselines")
MINE = "#pragma once\n// Written by hand.\n"
RENAMED = ["--namespace", "other"]
# Each command with other contents for the same files, and one of those files.
OUTPUTS = {
    "header": (["export", "transpose"], RENAMED, "kernels/transpose.cuh"),
    "split": (["export", "transpose", "--split"], RENAMED, "kernels/transpose.cu"),
    "example": (["export", "transpose", "--example", "-o", "app", "--problem=rows=8"], RENAMED, "app/CMakeLists.txt"),
    "manifest": (
        ["export", "transpose", "--format", "cubin", "--arch", "sm_90", "-o", "t.cubin"],
        ["unpadded"],
        "t.json",
    ),
    "html": (["report", "-o", "out.html", "transpose"], ["histogram"], "out.html"),
    "md": (["report", "-o", "out.md", "transpose"], ["histogram"], "out.md"),
    "tex": (["report", "-o", "out.tex", "transpose"], ["histogram"], "out.tex"),
}
WITH_NO_CHECKSUM = {
    "csv": ["report", "--format", "csv"],
    "results": ["export", "--format", "results"],
    "t4": ["export", "--format", "t4"],
    "wisdom": ["export", "--format", "wisdom"],
}


@pytest.fixture(autouse=True)
def _usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


@pytest.fixture
def blur(emulated):
    return copy_of("blur")


def write(name, text, mode=0o644):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    Path(name).chmod(mode)
    return Path(name)


def append(path, text):
    Path(path).write_text(Path(path).read_text() + text)


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".pyc"}


def mode_of(name):
    return stat.S_IMODE(Path(name).stat().st_mode)


def refused(cli, *words):
    """Its message. Not one file has changed."""
    before = everything()
    message = cli(*words, status=2).err
    assert everything() == before
    return message


@pytest.fixture(autouse=True)
def _own_digests(monkeypatch, tmp_path_factory):
    """Tests that run side by side share compiled code, but must not forget each other's outputs."""
    binaries = Path(os.environ["TUNER_CACHE_DIR"], "binaries")
    binaries.mkdir(parents=True, exist_ok=True)
    cache = tmp_path_factory.mktemp("cache")
    (cache / "binaries").symlink_to(binaries)
    monkeypatch.setenv("TUNER_CACHE_DIR", str(cache))


def forget_digests():
    """As on another machine."""
    shutil.rmtree(Path(os.environ["TUNER_CACHE_DIR"], "outputs"), ignore_errors=True)


def drop_checksums():
    """Release 0.2 wrote none."""
    forget_digests()
    for path, content in everything().items():
        path.write_bytes(re.sub(rb',\n  "checksum": "\S+"|(?m:^\S+ tuner-checksum:.*\n)', b"", content))


@pytest.mark.parametrize("kind", OUTPUTS)
def test_an_output_is_replaced_silently_in_a_clone_until_it_is_edited(cli, monkeypatch, kind):
    command, change, name = OUTPUTS[kind]
    Path("first").mkdir()
    monkeypatch.chdir("first")
    cli(*command)
    monkeypatch.chdir(shutil.copytree(".", "../clone"))
    forget_digests()
    Path(name).write_bytes(Path(name).read_bytes().replace(b"\n", b"\r\n"))
    before = everything()
    assert cli(*command, *change).err == ""
    assert everything().keys() == before.keys()
    assert b"\r\n" not in Path(name).read_bytes()
    append(name, "\n// Mine.\n")
    assert f"{name} has been edited" in refused(cli, *command)


@pytest.mark.parametrize("kind", OUTPUTS)
def test_a_hand_written_file_stays_and_nothing_is_written_beside_it(cli, kind):
    command, _, name = OUTPUTS[kind]
    write(name, "# Notes\n\nThe only copy.\n")
    assert f"{name} is there already" in refused(cli, *command)


@pytest.mark.parametrize("kind", OUTPUTS)
def test_an_output_of_an_earlier_release_is_replaced_and_kept_if_it_differs(cli, kind):
    command, _, name = OUTPUTS[kind]
    cli(*command)
    current = Path(name).read_bytes()
    drop_checksums()
    if kind not in ("html", "md"):  # Their checksum follows an empty line.
        assert "Kept" not in cli(*command).out
        drop_checksums()
    append(name, "\n// Mine.\n")
    edited = Path(name).read_bytes()
    (copy,) = re.findall(r"Kept the earlier \S+ as (\S+),", cli(*command).out)
    assert (Path(copy).read_bytes(), Path(name).read_bytes()) == (edited, current)
    assert "Kept" not in cli(*command).out


@pytest.mark.parametrize("kind", WITH_NO_CHECKSUM)
def test_a_format_with_no_room_for_a_checksum_loses_nothing_either(cli, kind):
    command = [*WITH_NO_CHECKSUM[kind], "-o", "out"]
    cli(*command, "transpose")
    assert "Kept" not in cli(*command, "histogram").out
    append("out", "mine\n")
    edited = Path("out").read_bytes()
    (copy,) = re.findall(r"Kept the earlier out as (\S+),", cli(*command, "histogram").out)
    assert Path(copy).read_bytes() == edited
    write("out", "a,b\n1,2\n")
    assert "out is there already" in refused(cli, *command, "histogram")


def test_an_empty_file_a_link_and_the_standard_output_take_an_output(capfd):
    tuner.export("transpose", output=write("empty.cuh", ""))
    Path("link.cuh").symlink_to("empty.cuh")
    tuner.export("transpose", namespace="other", output="link.cuh")
    assert Path("link.cuh").is_symlink()
    assert "other::transpose(" in Path("empty.cuh").read_text()
    tuner.export("transpose", namespace="other", output="/dev/stdout")
    assert capfd.readouterr().out == Path("empty.cuh").read_text()


def test_a_split_export_keeps_the_templates_source(blur, cli):
    cli("tune", blur, *QUICK)
    assert "blur.cu is an input" in refused(cli, "export", blur, "--split", "-o", "blur/")


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_an_exported_header_stays_once_a_template_includes_it(blur, cli, link):
    included = Path("made.cuh").absolute()
    Writer(Workspace(Path())).write(Output(included, "// Generated by: tuner export\n", HEADER))
    append(blur / "blur.cu", '#include "../made.cuh"\n')
    cli("tune", blur, *QUICK)
    if link:
        link(included, "other.cuh")
    for command in ("export", "report"):
        assert "is an input" in refused(cli, command, blur, "-o", "other.cuh" if link else included)


def test_a_report_stays_once_a_workload_reads_it(blur, cli):
    cli("report", "transpose", "-o", "blur/times.csv")
    append(blur / "workload.py", 'TIMES = "times.csv"\n')
    cli("tune", blur, *QUICK)
    assert "is an input" in refused(cli, "report", blur, "-o", "blur/times.csv")


def test_an_import_replaces_neither_its_file_nor_the_database_and_then_stores_nothing(cli):
    page = TESTS / "support/pages/gui_export.csv"
    os.link(shutil.copy(page, "mine.csv"), "same.csv")
    assert "is an input" in refused(cli, "import", "mine.csv", "-o", "same.csv")
    assert "workspace's database" in refused(cli, "import", "mine.csv", "-o", "results/results.db")
    assert "no report of ours" in refused(cli, "import", "mine.csv", "-o", write("notes.md", "# Notes\n"))


def test_tune_writes_beside_what_the_user_wrote_or_edited(blur, cli):
    header = write("kernels/blur.cuh", MINE)
    first = cli("tune", blur, *QUICK).out
    assert "no header of ours. It stays as it is, and the new header is kernels/blur.new.cuh" in first
    append("reports/blur.html", "<p>Mine.")
    append("kernels/blur.new.cuh", "// Mine.\n")
    kept = {path: path.read_bytes() for path in (header, Path("kernels/blur.new.cuh"), Path("reports/blur.html"))}
    for _ in range(2):
        files = cli("tune", blur, *QUICK, "--json").json["tuned"][0]["files"]
        assert files[:2] == ["reports/blur.new.html", "kernels/blur.new2.cuh"]
    assert kept.items() <= everything().items()
    assert "cudaError_t tuned::blur(" in Path(files[1]).read_text()


def test_tune_names_the_copy_of_an_earlier_releases_header(blur, cli):
    header = write("kernels/blur.cuh", "// blur\n// Generated by: tuner tune ./blur\n// Mine.\n")
    edited = header.read_text()
    (copy,) = re.findall(r"Kept the earlier kernels/blur.cuh as (\S+),", cli("tune", blur, *QUICK).out)
    assert Path(copy).read_text() == edited
    assert "Kept" not in cli("tune", blur, *QUICK).out


def test_a_selection_goes_beside_the_users_header(blur):
    write("kernels/blur.cuh", MINE)
    (selection,) = tuner.tune(blur, problem="size=64,512", profile=False, energy=False).selections
    assert (selection.files[1], Path("kernels/blur.cuh").read_text()) == (Path("kernels/blur.new.cuh"), MINE)


def test_a_profile_goes_beside_the_users_own(blur, fake_ncu):
    mine = write("profiles/blur-run1.ncu-rep", "mine")
    tuner.tune(blur, energy=False)
    assert mine.read_text() == "mine"
    assert query("SELECT DISTINCT report FROM profiles") == [("profiles/blur-run1.new.ncu-rep",)]


def test_only_an_unedited_header_is_removed():
    writer = Writer(Workspace(Path()))
    plain, edited = writer.write(*(Output(Path(name), "// A header.\n", HEADER) for name in "ab"))
    append(edited, "// Mine.\n")
    assert [writer.remove(path, HEADER) for path in (plain, edited)] == [True, False]
    assert list(everything()) == [edited]


@pytest.mark.parametrize(
    "options", [[], ["--split"], pytest.param(["--format", "cubin", "--arch", "sm_90"], marks=pytest.mark.slow)]
)
def test_an_export_of_tables_leaves_a_constant_time_one_as_it_is(cli, options):
    cli("export", "aes128-ctr", "--constant-time", "--size", "1GiB", *options)
    plain = ["export", "aes128-ctr", "tezcan2021", "--unchecked", *options]
    assert "was made with --require constant-time" in refused(cli, *plain)
    drop_checksums()
    assert "was made with --require constant-time" in refused(cli, *plain)


def test_a_required_tag_outlasts_an_export_that_has_it_by_chance_and_a_tune(blur, cli):
    cli("tune", blur, *QUICK, "--require", "narrow")
    cli("export", blur, "THREADS=32")
    header = Path("kernels/blur.cuh").read_text()
    assert "THREADS=32 --require narrow\n" in header
    assert "was made with --require narrow" in cli("tune", blur, *QUICK, "--set", "THREADS=64").out
    assert Path("kernels/blur.cuh").read_text() == header
    assert "narrow: no" in Path("kernels/blur.new.cuh").read_text()


@pytest.mark.parametrize(
    ("source", "replaced", "made"),
    [(0o600, None, 0o600), (0o640, None, 0o640), (0o444, None, 0o644), (0o600, 0o644, 0o600), (0o644, 0o600, 0o600)],
)
def test_a_draft_is_as_private_as_its_input_and_the_file_that_it_replaces(source, replaced, made):
    if replaced:
        write("out", "old", replaced)
    with atomic_write(Path("out"), [write("in", "data", source).stat()]) as atomic:
        assert stat.S_IMODE(os.fstat(atomic.descriptor).st_mode) == made


def test_what_another_group_may_read_is_closed_to_ours():
    mode, *place, group, size, accessed, changed, made = write("in", "data", 0o640).stat()
    of_another_group = os.stat_result((mode, *place, group + 1, size, accessed, changed, made))
    with atomic_write(Path("out"), [of_another_group]) as atomic:
        atomic.publish()
    assert mode_of("out") == 0o600


@pytest.mark.slow
def test_decrypting_a_private_file_gives_a_private_file(emulated, cli):
    write("key", "8e73b0f7da0e6452c810f32b809079e5\n", 0o600)
    write("sealed", "x" * 256, 0o600)
    cli("run", "aes128-ecb-decrypt", "sealed", "plain", "--arg", "key=@key", "--chunk", "4KiB", "--constant-time")
    assert mode_of("plain") == 0o600


def test_not_even_by_force_does_a_run_replace_the_database_or_its_template(cli):
    cli("import", tuner.export("transpose", format="results"))
    shutil.copytree(TESTS.parent / "templates/aes", "aes")
    write("key", "8e73b0f7da0e6452c810f32b809079e5\n", 0o600)
    command = ["run", "./aes:aes128-ecb-decrypt", "--arg", "key=@key", "--force", write("in", "x" * 256)]
    assert "workspace's database" in refused(cli, *command, "results/results.db")
    assert "is an input" in refused(cli, *command, "aes/workload.py")


def test_what_is_made_from_a_private_source_import_or_database_is_private(blur, cli):
    (blur / "blur.cu").chmod(0o600)
    cli("tune", blur, *QUICK)
    shutil.copy(TESTS / "support/pages/gui_export.csv", "mine.csv")
    Path("mine.csv").chmod(0o600)
    cli("import", "mine.csv", "-o", "imported.md")
    cli("report", "transpose", "-o", "open.md")
    Path("results/results.db").chmod(0o600)
    cli("report", "transpose", "-o", "closed.md")
    private = ["kernels/blur.cuh", "reports/blur.html", "imported.md", "closed.md"]
    assert list(map(mode_of, [*private, "open.md"])) == [0o600] * 4 + [0o644]


def test_a_manifest_stays_json_and_vouches_for_its_cubin(cli):
    command = ["export", "transpose", "--format", "cubin", "--arch", "sm_90", "-o", "t.cubin"]
    cli(*command)
    assert json.loads(Path("t.json").read_text())["cubin"] == "t.cubin"
    edit(Path("t.json"), '"format": 1', '"format": 2')
    assert "t.json has been edited" in refused(cli, *command)
