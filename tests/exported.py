"""Building an exported header into a library that Python can call, for the emulator or with nvcc."""

import ctypes
import shutil
import subprocess
import sysconfig
from pathlib import Path

from emulator.compiler import build, open_library, runtime

from tuner.device.case import Case

WARNINGS = ["-Wall", "-Wextra", "-Werror"]

# The median of warm calls, host work included, by events on the stream.
_TIMER = """
#include <algorithm>
extern "C" float median_ms(void** values) {
  constexpr int warm = 100, timed = 41;
  cudaEvent_t events[timed + 1];
  for (auto& event : events) cudaEventCreate(&event);
  for (int i = 0; i < warm; ++i) call(values);
  cudaEventRecord(events[0]);
  for (int i = 1; i <= timed; ++i) call(values), cudaEventRecord(events[i]);
  if (cudaDeviceSynchronize() != cudaSuccess) return -1;
  float ms[timed];
  for (int i = 0; i < timed; ++i) cudaEventElapsedTime(&ms[i], events[i], events[i + 1]);
  std::sort(ms, ms + timed);
  return ms[timed / 2];
}
"""


def find_nvcc():
    from_pip = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin/nvcc")
    return str(from_pip) if from_pip.exists() else shutil.which("nvcc")


def nvcc(*arguments):
    libraries = Path(find_nvcc()).parent.parent / "lib"
    warnings = ["-Werror", "all-warnings", "-Xcompiler", ",".join([*WARNINGS, "-fPIC"])]
    command = [find_nvcc(), "-std=c++17", *warnings, f"-L{libraries}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def _caller(kernel, header):
    casts = {"host": "(const {}*)", "input": "(const {}*)", "output": "({}*)"}
    values = [f"{casts.get(a.kind, '({})(size_t)').format(a.type)}values[{i}]" for i, a in enumerate(kernel.arguments)]
    call = f"tuned::{kernel.identifier}({', '.join(values)})"
    return f'#include "{header}"\nextern "C" int call(void** values) {{ return {call}; }}\n'


class Exported:
    """Call it with bytes for host arguments, and integers for addresses and sizes. It returns the cudaError_t."""

    def __init__(self, library):
        self.library = library

    @classmethod
    def emulated(cls, kernel, header, *flags):
        runtime()
        files = {"caller.cpp": _caller(kernel, header)}
        return cls(open_library(build(files, *WARNINGS, "-Wno-unknown-pragmas", *flags)))

    @classmethod
    def on_gpu(cls, kernel, header, arch):
        source, library = header.with_suffix(".cu"), header.with_suffix(".so")
        source.write_text(_caller(kernel, header.name) + _TIMER)
        nvcc(f"-arch={arch}", "-shared", source, "-o", library)
        return cls(ctypes.CDLL(str(library)))

    def __call__(self, *values):
        return self.library.call((ctypes.c_char_p * len(values))(*values))

    def check(self, checker, workload, problem, inputs):
        """Raises unless the function succeeds and gives the reference."""
        case = Case(checker, workload, problem, inputs)
        case.poison()
        assert self(*arguments_of(workload.kernel, case, inputs)) == 0
        case.compare()
        case.release()

    def median_seconds(self, *values):
        self.library.median_ms.restype = ctypes.c_float
        return self.library.median_ms((ctypes.c_char_p * len(values))(*values)) / 1e3


def arguments_of(kernel, case, inputs):
    """The exported function's arguments for a Case."""
    sizes = {a.name: case.problem.values[a.dimension] for a in kernel.arguments if a.kind == "dimension"}
    values = {**inputs, **sizes, **case.addresses}
    return [values[argument.name] for argument in kernel.arguments]
