"""Trees as users have them, to be copied and built."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tuner.compile.nvcc import find_nvcc

SETUP = """import os, shutil
from setuptools import Extension, setup
from torch.utils import cpp_extension

# A PyTorch for CPUs looks for no toolkit.
cpp_extension.CUDA_HOME = os.path.dirname(os.path.dirname(shutil.which("nvcc")))
cpp_extension._check_cuda_version = lambda *_: None
app = Extension("app", ["src/app.cu"], include_dirs=[os.path.abspath("include")])
setup(name="app", ext_modules=[app], py_modules=[], cmdclass={"build_ext": cpp_extension.BuildExtension})
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """It must be empty again after each test."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.iterdir())


@pytest.fixture
def toolkit(monkeypatch):
    nvcc = Path(find_nvcc())
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(nvcc.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    )
    monkeypatch.setenv("LIBRARY_PATH", str(nvcc.parents[1] / "lib"))


def filled(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def state(root):
    """It changes with any write."""
    paths = [root, *(Path(folder, name) for folder, folders, files in os.walk(root) for name in folders + files)]
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_ctime_ns, path.lstat().st_size) for path in paths}


def shell(command, folder, variables=None):
    environment = {**os.environ, **(variables or {})}
    done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
