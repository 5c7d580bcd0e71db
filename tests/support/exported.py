"""Building an exported header into a library that Python can call, for the emulator or with nvcc."""

import ctypes
import subprocess
from pathlib import Path

from emulator.compiler import build, open_library, run_program, runtime

from tuner.compile.nvcc import find_nvcc
from tuner.device.device_case import DeviceCase

WARNINGS = ["-Wall", "-Wextra", "-Werror"]
UNOPTIMIZED = "--Ofast-compile=max"  # For nvcc, where the code is never run or read. It halves a cipher's build.

# Each set of arguments gets a thread and a stream. The first round warms up.
_TIMER = """
#include <chrono>
#include <thread>
#include <vector>
extern "C" double seconds_a_call(void*** values, int streams, int calls) {
  std::vector<double> seconds(streams, -1);
  std::vector<std::thread> threads;
  for (int i = 0; i < streams; ++i) threads.emplace_back([&, i] {
    cudaStream_t stream;
    int errors = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    for (int round = 0; round < 2; ++round) {
      const auto start = std::chrono::steady_clock::now();
      for (int n = 0; n < calls; ++n) errors |= call_on(values[i], stream);
      errors |= cudaStreamSynchronize(stream);
      seconds[i] = errors ? -1 : std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
  });
  double longest = 0;
  for (auto& thread : threads) thread.join();
  for (double one : seconds) longest = one < 0 || longest < 0 ? -1 : one > longest ? one : longest;
  return longest / calls / streams;
}
"""


def nvcc(*arguments):
    libraries = Path(find_nvcc()).parent.parent / "lib"
    warnings = ["-Werror", "all-warnings", "-Xcompiler", ",".join([*WARNINGS, "-fPIC"])]
    command = [find_nvcc(), "-std=c++17", *warnings, f"-L{libraries}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def run_example(folder):
    """On the emulator."""
    flags = ["-DTUNER_FORCE_VARIANT"] if "TUNER_FORCE_VARIANT" in Path(folder, "CMakeLists.txt").read_text() else []
    return run_program(Path(folder).glob("*.cu"), *flags, f'-DDATA_FOLDER="{folder}/data"')


def _caller(kernel, header):
    casts = {"output": "({}*)", "inout": "({}*)"} | dict.fromkeys(("host", "constant", "input"), "(const {}*)")
    values = [f"{casts.get(a.kind, '({})(size_t)').format(a.type)}values[{i}]" for i, a in enumerate(kernel.arguments)]
    call = f"tuned::{kernel.identifier}({', '.join(values)}, stream)"
    return f"""#include "{header}"
static int call_on(void** values, cudaStream_t stream) {{ return {call}; }}
extern "C" int call(void** values) {{ return call_on(values, 0); }}
"""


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

    def number(self, name):
        """One of the emulated runtime's variables."""
        return ctypes.c_int.in_dll(self.library, name)

    def use_gpu(self, *attributes):
        """Another device, whose first attributes are these."""
        (ctypes.c_int * len(attributes)).in_dll(self.library, "emulated_attributes")[:] = attributes
        self.number("emulated_device").value += 1

    def check(self, checker, given):
        """Raises unless the function succeeds and gives the reference."""
        case = DeviceCase(checker, given)
        case.poison()
        assert self(*arguments_of(given.kernel, case, given.inputs)) == 0
        case.compare()
        case.release()

    def seconds_a_call(self, each_streams_values, calls):
        packed = [(ctypes.c_char_p * len(values))(*values) for values in each_streams_values]
        self.library.seconds_a_call.restype = ctypes.c_double
        seconds = self.library.seconds_a_call(
            (ctypes.c_void_p * len(packed))(*map(ctypes.addressof, packed)), len(packed), calls
        )
        assert seconds > 0
        return seconds


def arguments_of(kernel, case, inputs):
    """The exported function's arguments for a DeviceCase."""
    sizes = {a.name: case.problem.values[a.dimension] for a in kernel.arguments if a.kind == "dimension"}
    values = {**inputs, **sizes, **case.addresses}
    return [values[argument.name] for argument in kernel.arguments]
