"""The docs' commands and examples, run as a reader with no GPU would, and their links."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import TESTS, query
from support.ncu_pages import raw

import tuner
from tests.docs.pages import DOCS, blocks, section

README = TESTS.parent / "README.md"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
PYTHON = DOCS / "python.md"
NEEDS_A_GPU = r"tuner (bench|profile|run|survey|capture|judge) |--device|tuner tune (\./|\w+ --build)"
NEEDS_MORE = r"\.ncu-rep|--against"  # Nsight Compute, or earlier runs.


def commands(text):
    lines = "".join(blocks(text, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith("tuner ") and not re.search(NEEDS_MORE, line)]


def shown_outputs(text):
    """For the last command of a block, the lines of the text block that directly follows."""
    pairs = re.findall(r"^(tuner .*)\n```\n```text\n((?s:.*?))^```", text, re.MULTILINE)
    return {command: [line for line in shown.splitlines() if line != "..."] for command, shown in pairs}


def write_listings(text):
    for listing in blocks(text, r"\w+"):
        if name := re.match(r"(?://|#) ((?:\w+/)?\w+\.\w+)\n", listing):
            Path(name[1]).parent.mkdir(exist_ok=True)
            Path(name[1]).write_text(listing)


WITH_COMMANDS = [page for page in PAGES if commands(page.read_text()) and page != PYTHON]


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.name)
def test_each_command_prints_what_is_shown_or_lacks_only_a_gpu(page, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    text = page.read_text()
    write_listings(text)
    files = {"key.hex": "0123456789abcdef" * 4, "counter.hex": "22" * 16, "IN": "data", "mine.csv": raw("5")}
    for name, content in files.items():
        Path(name).write_text(content)
    for line in commands(text):
        done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if re.search(NEEDS_A_GPU, line):
            assert (done.returncode, "No NVIDIA driver" in done.stdout + done.stderr) == (1, True), line
        else:
            assert done.returncode == 0, f"{line}\n{done.stderr}"
            assert [shown for shown in shown_outputs(text).get(line, []) if shown not in done.stdout] == [], line


@pytest.mark.slow
def test_the_guides_kernel_gives_its_reference(emulated):
    write_listings((DOCS / "guide.md").read_text())
    tuned = tuner.tune("./blur", problem="width=70,height=9", settings=["block_size_x=32", "block_size_y=1"]).tuned[0]
    assert tuned.outcomes == {"ok": 3}


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def run_python(request):
    if request.param == "emulator":
        request.getfixturevalue("emulated")

    def run(text):
        names = {"tuner": tuner, "os": os}
        exec("".join(blocks(text, "python")), names)
        return names

    return run


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_guide_to_kernel_tuners_scripts_runs(run_python, cli):
    text = section(PYTHON, "Run a Kernel Tuner script")
    results = run_python(text)["results"]
    assert [one["GB/s"] > 0 for one in results] == [True] * 4
    for line in commands(text):
        command, _, written = line.partition("#")
        cli(*command.split()[1:])
        assert Path(written.strip()).exists()


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_guide_to_the_decorator_runs_and_so_does_the_readmes(run_python):
    text = section(PYTHON, "Tune a kernel where it is called")
    write_listings(text)
    guide = run_python(text)
    assert query("SELECT kind FROM runs ORDER BY id") == [("tune",), ("bench",)]
    assert (Path("kernels/rms.cuh").exists(), Path("reports/rms.html").exists()) == (True, True)
    readme = run_python(section(README, "From Python"))
    x, w = guide["x"], guide["w"]
    assert readme["tune_kernel"] is tuner.tune_kernel
    for y in (guide["y"], readme["rms"](x, w)):
        np.testing.assert_allclose(y, x * w / np.sqrt(np.mean(x * x, axis=1))[:, None], rtol=1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_guide_to_structs_and_variables_runs(run_python):
    guide = run_python(section(DOCS / "parameters.md", "In Python"))
    assert ["time" in one for one in guide["results"]] == [True, True]
    np.testing.assert_array_equal(guide["y"], guide["answer"][2])


@pytest.mark.slow
def test_the_guide_to_load_runs(run_python):
    guide = run_python(section(PYTHON, "Call a tuned kernel"))
    np.testing.assert_array_equal(guide["turned"].reshape(200, 300), guide["matrix"].T)


@pytest.mark.slow
def test_the_guide_to_gcm_runs(run_python):
    guide = run_python(section(DOCS / "cryptography.md", "AES-GCM"))
    assert guide["ok"].tolist() == [True, True]
    assert (guide["sealed"].any(), guide["plain"].any()) == (True, False)


def literal_nonces(text):
    """Where a nonce, counter or IV is set to a literal, or one follows the key in a call."""
    literal = (
        r"""(b?["']|bytes\(|bytes\.fromhex|bytearray\(|\(?\d|\{|\[|\w+\.(zeros|ones|full|arange)|[0-9a-fA-F]{8})"""
    )
    named = rf"""\b(nonces?|counter|iv)["']?(\[\d*\])? *[=:] *{literal}"""
    in_a_call = rf"\((keys?|prepared), *{literal}"
    in_a_file = r"(echo|printf) +[^$|>]*> *\S*(nonce|counter|iv)"
    return [match[0] for match in re.finditer(f"{named}|{in_a_call}|{in_a_file}", text)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_encrypts_with_a_literal_nonce(page):
    assert literal_nonces(page.read_text()) == []


def test_literal_nonces_are_found():
    for line in (
        "tuner run aes256-ctr IN OUT --arg counter=f00102030405060708090a0b0c0d0e0f",
        "echo 00 > counter.hex",
        "nonces = np.zeros((2, 12), np.uint8)",
        "aes(key, bytes(16), data)",
        'tuner.run(kernel, a, b, {"counter": b"0123"})',
        "const uint8_t counter[16] = {};",
    ):
        assert literal_nonces(line), line


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, TESTS.parent / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            assert anchors(target).count(anchor) == 1, f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/(\w+\.md)\) \|", section(README, "Documentation"))
    assert sorted(listed) == [page.name for page in PAGES[1:]]


def test_the_pages_that_the_code_names_exist():
    sources = [
        path
        for folder in ("tuner", "templates", "tests")
        for path in (TESTS.parent / folder).rglob("*")
        if path.suffix in (".py", ".toml", ".cu", ".cuh", ".hpp")
    ]
    named = {name for path in sources for name in re.findall(r"docs/([\w-]+\.md)", path.read_text(errors="replace"))}
    assert named
    assert named <= {page.name for page in PAGES}


@pytest.mark.slow
def test_the_guide_to_parallelhash_runs(run_python):
    guide = run_python(section(DOCS / "cryptography.md", "ParallelHash"))
    assert (len(guide["digest"]), len(guide["other"])) == (32, 64)
