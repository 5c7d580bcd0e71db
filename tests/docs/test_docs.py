"""The docs' commands, run as a reader with no GPU would, and their links."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import TESTS, query

import tuner
from tests.profile.test_ncu_pages import raw

PAGES = [TESTS.parent / "README.md", *sorted((TESTS.parent / "docs").glob("*.md"))]
FROM_PYTHON = [TESTS.parent / "docs/kernel-tuner.md", TESTS.parent / "docs/decorator.md"]
NEEDS_A_GPU = r"tuner (bench|profile|run) |--device|tuner tune \./"
NEEDS_MORE = r"\.ncu-rep|--against"  # Nsight Compute, or earlier runs.


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if "tuner " in line and not re.search(NEEDS_MORE, line)]


def write_listings(page):
    for text in blocks(page, r"\w+"):
        if name := re.match(r"(?://|#) ((?:\w+/)?\w+\.\w+)\n", text):
            Path(name[1]).parent.mkdir(exist_ok=True)
            Path(name[1]).write_text(text)


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if commands(p) and p not in FROM_PYTHON], ids=lambda page: page.name)
def test_each_command_works_or_lacks_only_a_gpu(page, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    write_listings(page)
    files = {"key.hex": "11" * 16, "counter.hex": "22" * 16, "IN": "data", "photos": "", "mine.csv": raw("5")}
    for name, text in files.items():
        Path(name).write_text(text)
    for line in commands(page):
        Path("FILE").write_text("0123456789abcdef" * 4 + "fedcba9876543210" * 4 * ("xts" in line))
        done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if re.search(NEEDS_A_GPU, line):
            assert (done.returncode, bool(re.search("No NVIDIA driver", done.stdout + done.stderr))) == (1, True), line
        else:
            assert done.returncode == 0, f"{line}\n{done.stderr}"


@pytest.mark.slow
def test_the_guides_kernel_gives_its_reference(emulated):
    write_listings(TESTS.parent / "docs/own-kernel.md")
    tuned = tuner.tune("./blur", problem="width=70,height=9", settings=["block_size_x=32", "block_size_y=1"]).tuned[0]
    assert tuned.outcomes == {"ok": 3}


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def run_python(request):
    if request.param == "emulator":
        request.getfixturevalue("emulated")

    def run(text):
        exec(text, names := {"tuner": tuner})
        return names

    return run


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_guide_to_kernel_tuners_scripts_runs(run_python, cli):
    page = FROM_PYTHON[0]
    results = run_python("".join(blocks(page, "python")))["results"]
    assert [one["GB/s"] > 0 for one in results] == [True] * 4
    for line in commands(page):
        command, _, written = line.partition("#")
        cli(*command.split()[1:])
        assert Path(written.strip()).exists()


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_guide_to_the_decorator_runs_and_so_does_the_readmes(run_python):
    write_listings(page := FROM_PYTHON[1])
    guide = run_python("".join(blocks(page, "python")))
    assert query("SELECT kind FROM runs ORDER BY id") == [("tune",), ("bench",)]
    assert (Path("kernels/rms.cuh").exists(), Path("reports/rms.html").exists()) == (True, True)
    readme, x, w = run_python("".join(blocks(PAGES[0], "python")[:2])), guide["x"], guide["w"]
    assert readme["tune_kernel"] is tuner.tune_kernel
    for y in (guide["y"], readme["rms"](x, w)):
        np.testing.assert_allclose(y, x * w / np.sqrt(np.mean(x * x, axis=1))[:, None], rtol=1e-4)


@pytest.mark.slow
def test_the_guide_to_gcm_runs(run_python):
    guide = run_python("".join(blocks(TESTS.parent / "docs/gcm.md", "python")))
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
