"""nvcc, for the sources that NVRTC cannot compile. It gets them whole, host code and all."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from tuner.compile.cpp.sources import UNROLL_MACROS, expandable_unroll, hidden_from_libraries, while_hidden
from tuner.compile.cpp.tokens import Token, rewritten
from tuner.compile.output import Output, first_errors
from tuner.compile.program import SOURCE_ROOT, SYNTAX_ONLY, CompileError, Program
from tuner.errors import shorten
from tuner.locate import toolkit_program
from tuner.model.flags import is_for_the_host, parse_options, sets_the_standard

NO_NVCC = "nvcc was not found"
NVCC_REMEDY = "pip install 'kernel-variant-tuner[nvcc]', or in a checkout '.[nvcc]'. It needs g++."

# With these, it takes all that it would with or without them.
_FLAGS = ("--expt-relaxed-constexpr", "--extended-lambda")
_ONLY_FOR_NVRTC = (SYNTAX_ONLY, "-default-device", "--device-as-default-execution-space", "--device-int128")
# A flag may come from a stored kernel, and some of nvcc's start programs or write files. So these are all that it gets.
_ALLOWED = re.compile(
    r"--?(std|use_fast_math|fmad|ftz|prec-div|prec-sqrt|maxrregcount|Xptxas|ptxas-options|lineinfo|generate-line-info"
    r"|G|device-debug|dopt|extra-device-vectorization|restrict|w|disable-warnings|Werror|diag-\w+|expt-[\w-]+"
    r"|extended-lambda|O0|U\w+|Ofc|Ofast-compile)(=[\w=.,+-]*)?",
    re.ASCII,
)
_TABLE = re.compile(r"^.*\btuner_symbols\[\d+\] = \{(.*)\};$", re.MULTILINE)


def find_nvcc() -> str | None:
    return toolkit_program("nvcc", "CUDACXX")


@cache
def nvcc_identity(nvcc: str) -> str:
    """Its name, its version and our flags."""
    try:
        version = re.search(r"V(\d+(\.\d+)+)", _run(nvcc, ["--version"]))
    except CompileError:
        version = None
    return " ".join(["nvcc", version[1] if version else "of unknown version", *_FLAGS])


def nvcc_stamp() -> str:
    """Changes when nvcc does, and is quicker to tell than its version."""
    nvcc = find_nvcc()
    return f"{nvcc} {Path(nvcc).stat().st_mtime_ns}" if nvcc else ""


def would_compile_alike(compiler: str, failure: str) -> bool:
    """Whether today's nvcc leaves a stored trial standing. `compiler` is its Binary's, and `failure` its reason."""
    if not (compiler or NO_NVCC in failure):
        return True
    nvcc = find_nvcc()
    return compiler == (nvcc_identity(nvcc) if nvcc else "")


def build_with_nvcc(nvcc: str, program: Program, target: str) -> Output:
    """A table of addresses instantiates the entries and tells their symbols. It is cut from the PTX again."""
    options = [f"-arch={target}", *_options(program)]
    with tempfile.TemporaryDirectory(prefix="tuner-") as name:
        folder = Path(name)
        for file, text in _files(program).items():
            (folder / file).write_text(text, encoding="utf-8")
        _run(nvcc, [*options, "-ptx", "tuner_main.cu", "-o", "tuner.ptx"], folder)
        ptx = (folder / "tuner.ptx").read_text(errors="replace")
        table = _TABLE.search(ptx)
        if table is None:
            raise CompileError(f"nvcc gave no address for {', '.join((*program.entries, *program.variables))}.")
        symbols = re.findall(r"[\w$]+", table[1].replace("generic(", ""))
        ptx = ptx.replace(table[0], "")
        if SYNTAX_ONLY in program.flags:
            return Output(b"", b"", "", symbols)
        (folder / "tuner.ptx").write_text(ptx)
        only_these = (f"-Xptxas=--entry={symbol}" for symbol in symbols[: len(program.entries)] if "$" not in symbol)
        log = _run(nvcc, [*options, "-Xptxas=-v", *only_these, "-cubin", "tuner.ptx", "-o", "tuner.cubin"], folder)
        return Output(ptx.encode(), (folder / "tuner.cubin").read_bytes(), log, symbols)


def device_flags(flags: Iterable[str]) -> list[str]:
    """Those that nvcc may be given."""
    return list(filter(_ALLOWED.fullmatch, flags))


def _options(program: Program) -> list[str]:
    given = [
        flag for flag in parse_options(program.flags).flags if not (flag in _ONLY_FOR_NVRTC or is_for_the_host(flag))
    ]
    for flag in given:
        if not _ALLOWED.fullmatch(flag):
            raise CompileError(f"nvcc is given only flags for device code, and {shorten(flag)!r} is not known as one.")
    standard = [] if any(map(sets_the_standard, given)) else ["-std=c++17"]
    return [*standard, *_FLAGS, *given, *(["-lineinfo"] if program.line_info else [])]


def _files(program: Program) -> dict[str, str]:
    """Under names of our own, so that none hides a system's header. #line gives each its real name and lines."""
    sources = dict(program.files)
    names = {name: f"tuner_{number}.cuh" for number, name in enumerate(sources)}
    macros = {**parse_options(program.flags).macros, **dict(program.macros)}
    knobs = hidden_from_libraries(dict(program.macros))
    outside = dict[str, str]()

    def directive(token: Token) -> str | None:
        if token.included in names:
            return f'#include "{names[token.included]}"'
        if token.text.startswith(('#include "', "#include <")):
            name = f"tuner_outside_{len(outside)}.h"
            outside[name] = while_hidden(token.text, knobs)
            return f'#include "{name}"'
        return expandable_unroll(token)

    root = dict.fromkeys(program.own_files, SOURCE_ROOT) if program.line_info else {}
    own = {
        names[name]: f"#line 1 {json.dumps(root.get(name, '') + name)}\n{rewritten(text, directive)}\n"
        for name, text in sources.items()
    }
    addresses = ", ".join(f"(const void*)&{name}" for name in (*program.entries, *program.variables))
    main = [
        *(f"#define {name} {value}\n" for name, value in macros.items()),
        UNROLL_MACROS,
        f'#include "{names[program.main]}"',
        f"__device__ const void* tuner_symbols[] = {{{addresses}}};\n",
    ]
    return {**own, **outside, "tuner_main.cu": "\n".join(main)}


def _run(nvcc: str, arguments: Sequence[str], folder: Path | None = None) -> str:
    """It stays in our process group, so that it ends with a worker that is killed."""
    try:
        done = subprocess.run(
            [nvcc, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise CompileError(f"{nvcc} cannot be started: {error.strerror}.") from error
    if done.returncode:
        raise CompileError(first_errors(done.stdout) or f"nvcc ended with status {done.returncode}.")
    return done.stdout
