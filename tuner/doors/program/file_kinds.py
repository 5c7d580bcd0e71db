"""What part a file plays in a user's tree, told from its name or its first bytes."""

import os
import re
from pathlib import Path

CMAKE_CACHE = "CMakeCache.txt"

_UNITS = (".cu", ".cpp", ".cc", ".cxx", ".c++", ".c", ".C")
_HEADERS = (".cuh", ".h", ".hpp", ".hh", ".hxx", ".h++", ".inl", ".inc", ".ipp", ".tpp", ".tcc", ".def")
_BUILD_FILE = re.compile(
    r"(?i)(GNU)?makefile.*|CMake\w+\.(txt|json)|setup\.(py|cfg)|meson\.build|.*\.(mk|mak|make|ninja|cmake|sh|bash)"
)
_COMPILED_SUFFIXES = (".o", ".obj", ".a", ".so", ".cubin", ".fatbin", ".gch", ".pch")
_COMPILED_STARTS = (b"\x7fELF", b"!<ar")
_TUNER_OUTPUT = re.compile(
    r"results/(results\.db.*|.*\.jsonl)|reports/.*\.(html|md|tex|pdf|png|svg)|profiles/.*\.ncu-rep|kernels/.*\.patch"
)

_LARGEST_TEXT = 64 << 20  # A larger file is data.
_SNIFFED_BYTES = 8192  # A file with a zero among these is no text.


def is_unit(path: Path) -> bool:
    """Whether it is a source that a compiler is given, and not only one that others include."""
    return path.suffix in _UNITS


def is_source(path: Path) -> bool:
    return is_unit(path) or path.suffix in _HEADERS


def is_build_file(path: Path) -> bool:
    return bool(_BUILD_FILE.fullmatch(path.name))


def is_tuner_output(path: Path) -> bool:
    """The folders themselves may be the user's, with other files in them."""
    return bool(_TUNER_OUTPUT.fullmatch(f"{path.parent.name}/{path.name}"))


def is_compiled(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix in _COMPILED_SUFFIXES or file.read(4) in _COMPILED_STARTS


def text_of(path: Path) -> str | None:
    """os.fsencode gives its bytes back."""
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
        if b"\0" in start or path.stat().st_size > _LARGEST_TEXT:
            return None
        content = start + file.read()
    return None if b"\0" in content else os.fsdecode(content)
