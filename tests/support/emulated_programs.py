"""Programs to tune on the emulator, with the real watcher in them.

A program here is kernels.cu, which Make copies, and host.py, which launches the copy's kernels.
"""

import hashlib
import sys
from pathlib import Path

import pytest

import tuner
from tuner.doors.program import code_files, cubins, names
from tuner.process import child_environment
from tuner.store.database import Database

RUN = f'{sys.executable} -m support.watched_program built/kernels.cu "$(cat host.py)"'
MAKEFILE = "built/kernels.cu: kernels.cu\n\tmkdir -p built && cp kernels.cu built/\n"
PROLOGUE = "#define I (blockIdx.x * blockDim.x + threadIdx.x)\n"
X = """
X = np.arange(1, 257, dtype=np.float32) * np.float32(1.2345)
x, out = gpu.allocate(X), gpu.allocate(np.zeros(256, np.float32))
"""
# A thread costs the same whatever it does, so more elements to each are faster.
TWICE = """
const int EACH = 1;  // Elements a thread.
__global__ void twice(const float* x, float* out) {
  emulator::spend(1000);
  for (int k = 0; k < EACH; ++k) out[I * EACH + k] = 2 * x[I * EACH + k];
}
"""
TWO_SIZES = """
for n in 64, 256, 256, 256:
    gpu.launch('twice', -(-n // (32 * EACH)), x, out)
"""
ONE = X + "gpu.launch('twice', 8 // EACH, x, out)\n"


@pytest.fixture
def emulated_cubins(emulated, monkeypatch):
    """The emulator's images are not cubins, and its symbols do not have the kernels' names or types."""
    monkeypatch.setenv("PYTHONPATH", child_environment()["PYTHONPATH"])
    monkeypatch.setattr(cubins, "has_kernel", lambda path, symbol: symbol.encode() in path.read_bytes())
    monkeypatch.setattr(cubins, "registers_of", lambda *_: 32)
    monkeypatch.setattr(cubins, "variables_of", lambda _: [])
    monkeypatch.setattr(cubins, "cannot_replay", lambda *_: "")
    monkeypatch.setattr(cubins, "source_paths", lambda _: [])
    monkeypatch.setattr(cubins, "is_for_one_architecture", lambda _: False)
    monkeypatch.setattr(cubins, "code_digest", lambda path, _: hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setattr(code_files, "ptx_of", lambda *_: None)
    monkeypatch.setattr(code_files, "sources_of", lambda *_: {})


def write(source, host, monkeypatch, *signatures):
    """`signatures` are those of the source's kernels, in order."""
    Path("kernels.cu").write_text(PROLOGUE + source)
    Path("host.py").write_text(host)
    Path("Makefile").write_text(MAKEFILE)
    demangled = {f"kernel_0_{at}": signature for at, signature in enumerate(signatures)}
    monkeypatch.setattr(names, "demangled", lambda symbol: demangled.get(symbol, symbol))
    monkeypatch.setattr(names, "full_name", lambda symbol: demangled.get(symbol, symbol).partition("(")[0])


@pytest.fixture
def program(emulated_cubins, monkeypatch):
    def make(source=TWICE, host=X + TWO_SIZES, *signatures):
        write(source, host, monkeypatch, *signatures or ["twice(float const*, float*)"])

    return make


def tune(knobs, name="twice", **options):
    return tuner.tune(name, **{"build": "make", "run": RUN, "profile": False, "energy": False} | options, knobs=knobs)


def reasons(name="twice"):
    """Of each variant that failed."""
    with Database(Path("results/results.db")) as database:
        trials = [trial for key, setup in database.setups(name).items() for trial in database.trials(key)]
    return {trial.variant: trial.reason for trial in trials if not trial.ok}
