"""A CUDA program whose launches are known."""

import subprocess
from pathlib import Path

from tuner.compile.nvcc import find_nvcc

STREAMS = Path(__file__).parent / "callers" / "streams.cu"


def build_streams(folder, arch="native"):
    """With nvcc's static runtime."""
    nvcc, program = find_nvcc(), Path(folder, "streams")
    libraries = f"-L{Path(nvcc).parent.parent / 'lib'}"  # pip's nvcc looks only in lib64.
    subprocess.run([nvcc, f"-arch={arch}", libraries, "-Xcompiler", "-pthread", STREAMS, "-o", program], check=True)
    return program
