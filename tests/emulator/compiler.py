"""Building kernels for the emulator."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from tuner.compile.cache import BinaryCache
from tuner.compile.instrument.source import counting_files
from tuner.compile.program import COUNTS, Binary, CompileError, Function, Site

HERE = Path(__file__).parent
# A misaligned access traps, as it does on a GPU.
FLAGS = ["-std=c++17", "-O1", "-fPIC", "-shared", "-fno-strict-aliasing", "-fno-gnu-unique", f"-I{HERE}"]
FLAGS += ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
VERSION = hashlib.sha256(b"".join((HERE / name).read_bytes() for name in ("device.hpp", "runtime.cpp"))).hexdigest()
# So that runtime.cpp can find a module's __shared__ variables, and leave in them what a GPU would.
STATIC_SHARED = [
    "#undef __shared__",
    "#define __shared__ static thread_local",
    'extern "C" void* emulator_shared_anchor() { __shared__ char anchor; return &anchor; }',
]
DYNAMIC_SHARED = re.compile(r"(?m)^( +)extern __shared__ (\w+) (\w+)\[\];")  # Within a function.
DYNAMIC_POINTER = r"\1\2* \3 = reinterpret_cast<\2*>(emulator::dynamic_shared());"


def precompile(folder):
    """device.hpp, which is half of a small kernel's compile. Builds use it if EMULATOR_PRECOMPILED names the folder."""
    flags = [flag for flag in FLAGS if flag != "-shared"]
    header = [HERE / "device.hpp", "-o", folder / "device.hpp.gch"]
    subprocess.run(["g++", *flags, "-w", "-x", "c++-header", *header], check=True)
    return folder


def build(files, *flags):
    """Compiles every .cpp among `files` into one shared library, and returns its bytes."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text, encoding="utf-8")
        sources = [name for name in files if name.endswith(".cpp")]
        precompiled = [f"-I{os.environ['EMULATOR_PRECOMPILED']}"] if "EMULATOR_PRECOMPILED" in os.environ else []
        command = ["g++", "-pipe", *precompiled, *FLAGS, "-I.", *flags, *sources, "-o", "built.so"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise CompileError(done.stderr[:3000])
        return Path(folder, "built.so").read_bytes()


@functools.cache
def open_library(image, mode=ctypes.DEFAULT_MODE):
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(image)
        file.flush()
        return ctypes.CDLL(file.name, mode)


@functools.cache
def runtime():
    cache = BinaryCache()
    if (binary := cache.get(f"runtime-{VERSION}")) is None:
        binary = Binary(build({"runtime.cpp": (HERE / "runtime.cpp").read_text()}, "-O2"), ())
        cache.put(f"runtime-{VERSION}", binary)
    library = open_library(binary.image, ctypes.RTLD_GLOBAL)
    library.emulator_launch.restype = ctypes.c_uint64
    return library


def compile_together(programs, headers=()):
    """One compile for many variants of a template. `headers` are those that they share."""
    lines = ['#include "device.hpp"', *STATIC_SHARED, *(f'#include "{name}"' for name in headers)]
    for index, program in enumerate(programs):
        lines += [f"#define {name} {value}" for name, value in program.macros]
        lines += [f"namespace variant_{index} {{", f'#include "{program.main}"']
        for name in program.variables:
            lines += [f'extern "C" const size_t {name}_{index}[2] = {{size_t(&{name}), sizeof {name}}};']
        for number, entry in enumerate(program.entries):
            lines += [f'extern "C" const emulator::Kernel kernel_{index}_{number} = emulator::kernel_of(&{entry});']
        lines += ["}"]
        lines += [f"#undef {name}" for name, _ in program.macros]
    # System headers go first, so that including them again inside a namespace does nothing.
    lines[1:1] = {found: None for _, text in programs[0].files for found in re.findall(r"#include <.*>", text)}
    files = {name: DYNAMIC_SHARED.sub(DYNAMIC_POINTER, text) for name, text in programs[0].files}
    image = build({**files, "together.cpp": "\n".join(lines)})
    # The size is not known here. One byte says that there is some.
    static_shared = int(any(re.search(r"(?<!extern )__shared__", text) for text in files.values()))
    return [
        Binary(
            image,
            tuple(Function(f"kernel_{index}_{number}", 32, static_shared, 0) for number in range(len(program.entries))),
            tuple(f"{name}_{index}" for name in program.variables),
        )
        for index, program in enumerate(programs)
    ]


class HostCompiler:
    def identity(self):
        """With EMULATOR_NVRTC it meets only the requirements that this version of NVRTC does."""
        posing = f" as NVRTC {os.environ['EMULATOR_NVRTC']}" if "EMULATOR_NVRTC" in os.environ else ""
        return f"g++ for emulator {VERSION[:12]}{posing}"

    def stamp(self, toolkit):
        return ""

    def compile(self, program):
        return instrumented(program) if program.instrumented else compile_together([program])[0]


def instrumented(program):
    """With what the main file marks, as counting.hpp says. INSTRUMENTED is defined."""
    lines = dict(program.files)[program.main].split("\n")
    sites = [
        Site(3 * number + 2, program.main, number, instructions=int(match[3]))
        if match[3]
        else Site(3 * number + (match[1] == "GLOBAL"), program.main, number, match[1].lower(), match[2])
        for number, text in enumerate(lines, 1)
        for match in re.finditer(r"(SHARED|GLOBAL)\((load|store),|WORK\(.*, (\d+)\)", text)
    ]
    table = f'extern "C" const size_t {COUNTS}[2] = {{size_t(table), sizeof table}};'
    header = f'#define {COUNTS} table\n#include "counting.hpp"\n#undef {COUNTS}\n{table}\n#define INSTRUMENTED\n'
    files = (*program.files, *counting_files(3 * len(lines) + 3).items(), ("instrumented.h", header))
    return replace(compile_together([replace(program, files=files)], ["instrumented.h"])[0], sites=tuple(sites))
