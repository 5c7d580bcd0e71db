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

from tuner.compile.instrument.inline_ptx import counting_files
from tuner.compile.precompiled import check_gpu, read_image, read_ptx
from tuner.compile.program import COUNTS, Binary, CompileError, Function, Site, as_launched
from tuner.compile.signature import SYNTAX_ONLY
from tuner.locate import user_cache

HERE = Path(__file__).parent
# A misaligned access traps, as it does on a GPU. -Og compiles in half the time of -O1, and most code runs briefly.
FLAGS = ["-std=c++17", "-Og", "-fPIC", "-fno-strict-aliasing", "-fno-gnu-unique", f"-I{HERE}"]
FLAGS += ["-fno-plt", "-fno-semantic-interposition", "-Wno-psabi"]
FLAGS += ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(HERE.glob("*.[ch]*")))).hexdigest()
# The process that loads a kernel has the C library already, and linking takes a third of a small kernel's build.
KERNEL_FLAGS = ["-fno-exceptions", "-fno-threadsafe-statics", "-nodefaultlibs", "-lgcc"]
MOST_OPTIMIZED = 8  # Variants in one build. With more, -O1 costs more time than it saves in running them.
# So that runtime.cpp can find a module's __shared__ variables, and leave in them what a GPU would.
STATIC_SHARED = [
    "#undef __shared__",
    "#define __shared__ static thread_local",
    'extern "C" void* emulator_shared_anchor() { __shared__ char anchor; return &anchor; }',
]
DYNAMIC_SHARED = re.compile(r"(?m)^( +)extern __shared__ (\w+) (\w+)\[\];")  # Within a function.
DYNAMIC_POINTER = r"\1\2* \3 = reinterpret_cast<\2*>(emulator::dynamic_shared());"


def _gxx(folder, *arguments):
    done = subprocess.run(["g++", "-pipe", *arguments, "-o", "built"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise CompileError(done.stderr[:3000])
    return Path(folder, "built")


def _built_once(name, *flags):
    """What g++ makes of one of the emulator's own files. All processes share it, in the folder EMULATOR_BUILDS."""
    builds = Path(os.environ.get("EMULATOR_BUILDS") or user_cache() / "emulator")
    path = builds / hashlib.sha256(f"{VERSION} {name} {flags}".encode()).hexdigest()
    if not path.exists():
        builds.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=builds) as folder:
            _gxx(folder, *flags, HERE / name).replace(path)
    return path


def _runtime_library():
    return _built_once("runtime.cpp", *FLAGS, "-shared", "-O2", "-fno-sanitize=alignment")


def _first_include(folder, header, flags):
    """The flags that include `header` precompiled, since parsing it takes longer than compiling a small kernel."""
    shaping = [flag for flag in flags if flag.startswith(("-std", "-O", "-f", "--param"))]
    Path(folder, f"{header}.gch").symlink_to(_built_once(header, *shaping, "-w", "-xc++-header"))
    return ["-include", header]


def build(files, *flags, header="cuda_runtime.h"):
    """Compiles every .cpp among `files` into one shared library, and returns its bytes.

    Each begins with `header`, as it would with cuda_runtime.h under nvcc.
    """
    flags = [*FLAGS, *flags]
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text, encoding="utf-8")
        sources = [name for name in files if name.endswith(".cpp")]
        return _gxx(folder, "-shared", "-I.", *_first_include(folder, header, flags), *sources, *flags).read_bytes()


def run_program(sources, *flags):
    """Builds a whole CUDA program, and runs it."""
    with tempfile.TemporaryDirectory() as folder:
        options = [*FLAGS, *flags, *_first_include(folder, "cuda_runtime.h", FLAGS)]
        program = _gxx(folder, *options, "-xc++", *map(os.path.abspath, sources), "-xnone", _runtime_library())
        return subprocess.run([program], capture_output=True, text=True)


@functools.cache
def open_library(image, mode=ctypes.DEFAULT_MODE):
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(image)
        file.flush()
        return ctypes.CDLL(file.name, mode)


@functools.cache
def runtime():
    library = ctypes.CDLL(_runtime_library(), ctypes.RTLD_GLOBAL)
    library.emulator_launch.restype = ctypes.c_uint64
    return library


def compile_together(programs, headers=()):
    """One compile for many variants of a template. `headers` are those that they share."""
    lines = [*STATIC_SHARED, *(f'#include "{name}"' for name in headers)]
    for index, program in enumerate(programs):
        lines += [f"#define {name} {value}" for name, value in program.macros]
        lines += [f"namespace variant_{index} {{", f'#include "{program.main}"']
        for number, name in enumerate(program.variables):
            lines += [f'extern "C" const size_t variable_{index}_{number}[2] = {{size_t(&{name}), sizeof {name}}};']
        for number, entry in enumerate(program.entries):
            lines += [f'extern "C" const emulator::Kernel kernel_{index}_{number} = emulator::kernel_of(&{entry});']
        lines += ["}"]
        lines += [f"#undef {name}" for name, _ in program.macros]
    # System headers go first, so that including them again inside a namespace does nothing.
    lines[:0] = {found: None for _, text in programs[0].files for found in re.findall(r"#include <.*>", text)}
    files = {name: DYNAMIC_SHARED.sub(DYNAMIC_POINTER, text) for name, text in programs[0].files}
    optimization = "-O1" if len(programs) <= MOST_OPTIMIZED else "-Og"
    image = build({**files, "together.cpp": "\n".join(lines)}, *KERNEL_FLAGS, optimization, header="device.hpp")
    # The size is not known here. One byte says that there is some.
    static_shared = int(any(re.search(r"(?<!extern )__shared__", text) for text in files.values()))
    return [
        Binary(
            image,
            tuple(Function(f"kernel_{index}_{number}", 32, static_shared, 0) for number in range(len(program.entries))),
            tuple(f"variable_{index}_{number}" for number in range(len(program.variables))),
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
        if program.machine_code:
            return precompiled(program, program.machine_code)
        if SYNTAX_ONLY in program.flags:  # As NVRTC, it gives the function's mangled name and no code.
            name = program.entries[0].partition("<")[0].encode()
            symbol = re.search(rb"_Z\w*%b\w*" % name, compile_together([program])[0].image)[0]
            return Binary(b"", (Function(symbol.decode(), 0, 0, 0),))
        return instrumented(program) if program.instrumented else compile_together([program])[0]


def precompiled(program, code):
    """Its cubin is an image from `compile_together`, with symbols such as kernel_0_0 and variable_0_0."""
    check_gpu(code.capability, False, program.arch)
    if program.instrumented:
        read_ptx(code)
        raise CompileError("the emulator runs no PTX")
    functions = tuple(Function(symbol, 32, 0, 0) for symbol in program.entries)
    return as_launched(Binary(read_image(code), functions, program.variables, code.digest), code)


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
