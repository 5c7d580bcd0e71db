"""Telling a program, which has host code, from a file that has only kernels.

In a program, what is not marked `__device__` is host code, as under nvcc. In a file of kernels it is device code.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from tuner.compile.cpp.conditions import KeptText
from tuner.compile.cpp.entities import Sort, entities
from tuner.compile.cpp.tokens import Token, directives, tokenize

_OF_CPP = """
    algorithm any array atomic bit bitset cctype cerrno cfenv charconv chrono cinttypes clocale complex concepts
    condition_variable csignal cstdarg ctime cwchar deque exception execution filesystem format forward_list fstream
    functional future iomanip ios iosfwd iostream istream iterator list locale map memory mutex new numbers numeric
    optional ostream queue random ranges ratio regex set shared_mutex source_location span sstream stack stdexcept
    streambuf string string_view system_error thread tuple typeinfo unordered_map unordered_set utility valarray
    variant vector
"""
_OF_THE_SYSTEM = """
    ctype dirent dlfcn errno fcntl getopt inttypes malloc memory mpi omp pthread signal stdarg stdbool strings time
    unistd
"""
_OF_NVIDIA = (
    r"cublas|cufft|cusparse|cusolver|curand\.h|cudnn|nccl|npp|nvml|nvrtc|nvtx3/|nvToolsExt|cuda_profiler_api"
    r"|cudaProfiler|cudaTypedefs|cuda_gl_interop|cub/device/|thrust/(device|host)_vector"
)
_HOST_HEADER = (
    rf"(?:{'|'.join(_OF_CPP.split())}|(?:{'|'.join(_OF_THE_SYSTEM.split())}|(?:sys|arpa|netinet)/\w+)\.h"
    rf"|(?:{_OF_NVIDIA})[\w/.]*)"
)
_API_FUNCTION = r"cuda(?:Malloc|Free|Memcpy|Memset|Launch|Func|Event|Stream|Device|[GS]etDevice|GetLastError)\w*"
_SIGN = re.compile(rf'<<<|\b{_API_FUNCTION}\s*\(|include\s*["<]{_HOST_HEADER}[">]')

DEVICE_MARKS = frozenset(("__device__", "__global__", "__constant__", "__shared__", "__managed__"))


def is_host_header(name: str) -> bool:
    """Whether it is a well-known header that NVRTC cannot read. None of them has a macro that configures a kernel."""
    return re.fullmatch(_HOST_HEADER, name) is not None


def is_program(files: Mapping[str, str], macros: Iterable[str]) -> bool:
    """Whether it certainly has a launch, a call of the CUDA runtime or a host header, with `macros` defined."""
    return _is_program(tuple(files.items()), frozenset(macros))


@lru_cache(16)  # Each variant asks.
def _is_program(named_texts: tuple[tuple[str, str], ...], macros: frozenset[str]) -> bool:
    files = dict(named_texts)
    suspects = [name for name, text in files.items() if _SIGN.search(text)]
    if not suspects:
        return False
    kept, marks = KeptText.of(files, macros), with_their_macros(DEVICE_MARKS, files)
    return any(kept.at(name, token.start) for name in suspects for token in _signs(files[name], files, marks))


def _signs(text: str, files: Mapping[str, str], marks: frozenset[str]) -> Iterable[Token]:
    """Device code may launch and allocate too, so those count only outside it."""
    functions = (one for one in entities(text) if one.sort is Sort.FUNCTION)
    on_device = [range(one.start, one.end) for one in functions if not marks.isdisjoint(one.head)]
    for token in tokenize(text):
        is_call = token.directive is None and _SIGN.match(text, token.start)
        if is_call and not any(token.start in span for span in on_device):
            yield token
        if token.included and token.included not in files and is_host_header(token.included):
            yield token


def with_their_macros(words: frozenset[str], files: Mapping[str, str]) -> frozenset[str]:
    """With the macros that stand for any of them."""
    defines = [token.operands for text in files.values() for token in directives(text, "define")]
    while more := {names[0] for names in defines if not words.isdisjoint(names[1:])} - words:
        words |= more
    return words
