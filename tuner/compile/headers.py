"""The headers that a source includes and its template does not have, as NVRTC gets them: ours, or the toolkit's."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path

from tuner.compile.cpp.host_code import is_host_header
from tuner.compile.cpp.sources import INCLUDE, hidden_from_libraries, words_read
from tuner.locate import toolkit_program

_OF_C = ("assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string")
_STOOD_IN_FOR = {*(f"{name}.h" for name in _OF_C), *(f"c{name}" for name in _OF_C)}
_STOOD_IN_FOR |= {"cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h"}
_FROM_CUDA_STD = ("type_traits", "limits")  # The toolkit has these for device code.
_DEFINES_INT64 = re.compile(r"cooperative_groups|cub/|cuda/|thrust/|cuda_pipeline|cuda_awbarrier|type_traits|limits$")
_ALL_OF_CUB = "cub/cub.cuh"  # It has host code too, and so refuses NVRTC.
_BASICS_OF_CUB = ("cub/util_type.cuh", "cub/util_ptx.cuh", "cub/thread/thread_operators.cuh")
_OF_CUB = re.compile(r"\b(?:Block|Warp|Thread)(?:[A-Z][a-z]+)+\b")
_STAND_IN = "tuner_standard.h"
_TENSOR_MAP = """#pragma once
typedef unsigned int cuuint32_t;
typedef unsigned long cuuint64_t;
typedef struct alignas(64) CUtensorMap_st { cuuint64_t opaque[16]; } CUtensorMap;
"""
_OWN_TENSOR_MAP = re.compile(r"\bCUtensorMap(_st)?\s*[{=;]|\bcuuint(32|64)_t\s*[=;]")
# These mark a folder as that of the C library, of the C++ library, of a CUDA toolkit, or of its C++ libraries.
_OF_A_SYSTEM = ("stdio.h", "cstdio", "cuda_runtime.h", "cuda/std/version")
STANDARD_HEADER = Path(__file__).with_name("standard.h")

# What a program's host headers would have brought with them, by the names that need it.
_IMPLIED = {
    "cuda.h": re.compile("CUtensorMap"),
    "cuda_fp16.h": re.compile("(__)?half2?"),
    "cuda_bf16.h": re.compile("(__)?nv_bfloat162?"),
    "type_traits": re.compile(r"is_same(_v)?|(conditional|enable_if)(_t)?|(true|false)_type|(bool|integral)_constant"),
    "limits": re.compile("numeric_limits"),
}
_OF_EVERY_PROGRAM = """#define CUDART_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
#define CUDA_VERSION CUDART_VERSION
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
"""
# Libraries that take long to compile, by their namespaces. A program may have them for its other kernels.
_LIBRARIES = {"cub/": "cub", "thrust/": "thrust", "cuda/": "cuda", "cooperative_groups": "cooperative_groups"}
_LIBRARIES |= {"mma.h": "nvcuda"}


def outside_headers(files: Mapping[str, str], macros: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Texts by name, which replace any of `files`, and folders to search."""
    wanted = _wanted(files)
    standard = _without_knobs([_STAND_IN], macros)
    texts = dict.fromkeys(sorted(wanted & _STOOD_IN_FOR), standard)
    if "cuda.h" in wanted and not any(map(_OWN_TENSOR_MAP.search, files.values())):
        texts |= {
            "cuda.h": _without_knobs([_STAND_IN, "tuner_tensor_map.h"], macros),
            "tuner_tensor_map.h": _TENSOR_MAP,
        }
    folders = toolkit_folders() if wanted - _STOOD_IN_FOR else []
    for name in sorted(wanted - _STOOD_IN_FOR):
        names = (
            _parts_of_cub(files) if name == _ALL_OF_CUB else [f"cuda/std/{name}" if name in _FROM_CUDA_STD else name]
        )
        if paths := list(filter(None, (_found(one, folders) for one in names))):
            texts[name] = _without_knobs(paths, macros)
            if name in _FROM_CUDA_STD:
                texts[name] += f"{standard}namespace std {{ using namespace ::cuda::std; }}\n"
    wide = "long" if "portable.cuh" in files else "long long"  # As whichever of it and the toolkit defines int64_t too.
    if "portable.cuh" in files and any(map(_DEFINES_INT64.match, wanted)):
        wide = "long long"
        texts["portable.cuh"] = re.sub(r"(int64_t = (unsigned )?long);", r"\1 long;", files["portable.cuh"])
    texts[_STAND_IN] = STANDARD_HEADER.read_text().replace("TUNER_64_BITS", wide)
    return texts, folders


def without_host_headers(files: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """For the device part of a program: what must come before it, and its files less the includes that it can spare."""
    words = words_read({name: INCLUDE.sub("", text).replace("##", " ") for name, text in files.items()}) or set()

    def needed(include: re.Match[str]) -> str:
        name = include[1]
        is_idle = any(name.startswith(start) and own not in words for start, own in _LIBRARIES.items())
        return "" if name not in files and (is_idle or is_host_header(name)) else include[0]

    implied = ["stdint.h", *(name for name, users in _IMPLIED.items() if any(map(users.fullmatch, words)))]
    first = _OF_EVERY_PROGRAM + "".join(f"#include <{name}>\n" for name in implied)
    return first, {name: INCLUDE.sub(needed, text) for name, text in files.items()}


def is_the_compilers(folder: Path, name: str) -> bool:
    """Whether `folder` is a system's, and that header is left to the compiler. The system's would not suit NVRTC."""
    if not any((folder / mark).is_file() for mark in _OF_A_SYSTEM):
        return False
    is_standard = name in _STOOD_IN_FOR or name in _FROM_CUDA_STD or is_host_header(name)
    return is_standard or _found(name, toolkit_folders()) is not None


@lru_cache(8)
def reads_toolkit(files: tuple[tuple[str, str], ...]) -> bool:
    return bool(_wanted(dict(files)) - _STOOD_IN_FOR)


def headers_stamp(toolkit: bool) -> str:
    """Changes when the stand-ins do, or with `toolkit` when any of its thousands of headers is rewritten."""
    ours = [STANDARD_HEADER, Path(__file__), *sorted(Path(__file__).with_name("cpp").glob("*.py"))]
    facts: list[object] = [path.read_bytes() for path in ours]
    for folder in toolkit_folders() if toolkit else ():
        statuses = ((path, path.stat()) for path in sorted(Path(folder).rglob("*")) if path.is_file())
        facts += [(str(path), status.st_size, status.st_mtime_ns) for path, status in statuses]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _found(name: str, folders: Sequence[str]) -> Path | None:
    return next((Path(folder, name) for folder in folders if Path(folder, name).is_file()), None)


def _parts_of_cub(files: Mapping[str, str]) -> list[str]:
    """The headers of the classes that the files name. All that kernels can use would take seconds more to compile."""
    classes = sorted({name for text in files.values() for name in _OF_CUB.findall(text)})
    stems = (re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower() for name in classes)
    return [*_BASICS_OF_CUB, *(f"cub/{stem.partition('_')[0]}/{stem}.cuh" for stem in stems)]


def _without_knobs(paths: Sequence[Path | str], macros: Mapping[str, str]) -> str:
    """NVRTC has no push_macro. A library's own includes may come back here, and must leave the knobs hidden."""
    names = hidden_from_libraries(macros)
    include = "\n".join(f'#include "{path}"' for path in paths)
    hide, show = (f"#undef {name}" for name in names), (f"#define {name} {macros[name]}" for name in names)
    outermost = ["#define TUNER_IN_LIBRARY", *hide, include, *show, "#undef TUNER_IN_LIBRARY"]
    return "\n".join(["#ifdef TUNER_IN_LIBRARY", include, "#else", *outermost, "#endif", ""])


def _wanted(files: Mapping[str, str]) -> set[str]:
    return {name for text in files.values() for name in INCLUDE.findall(text)} - files.keys()


@cache
def toolkit_folders() -> list[str]:
    from cuda.pathfinder import find_nvidia_header_directory

    from tuner.compile.cu12 import cu12_files

    older = cu12_files("cuda_runtime/include", "cuda_cccl/include")
    folders = older or list(filter(None, map(find_nvidia_header_directory, ("cudart", "cccl"))))
    if not any(Path(folder, "crt").is_dir() for folder in folders) and (nvcc := toolkit_program("nvcc", "CUDACXX")):
        folders.append(str(Path(nvcc).resolve().parents[1] / "include"))  # PyTorch's wheels lack what mma.h includes.
    return folders
