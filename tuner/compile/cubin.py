"""Reading a cubin's ELF tables. A library's has tens of thousands of sections, so NumPy reads each table at once."""

import io
import mmap
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tuner.errors import BadInput, os_errors_as, shorten
from tuner.model.plan import HOPPER

CUBIN_START = rb"\x7fELF\x02\x01.{12}\xbe\x00"  # A pattern: 64 bits, little-endian, for a CUDA machine.

_HEADER = struct.Struct("<8xB31xQI8xHH")  # The ABI, the sections' offset, the flags, the sections' count and names.
_SECTION = np.dtype(
    [
        *(("name", "<u4"), ("type", "<u4"), ("flags", "<u8"), ("address", "<u8"), ("offset", "<u8")),
        *(("size", "<u8"), ("link", "<u4"), ("info", "<u4"), ("alignment", "<u8"), ("entry_size", "<u8")),
    ]
)
_SYMBOL = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("value", "<u8"), ("size", "<u8")]
)
_NO_BITS = 8
_FUNCTION = 2
_OBJECTS = (1, 13)  # The second is CUDA's own, in code that is not linked yet.
_ENTRY = 0x10
_EXTENDED_INDEX = 0xFFFF  # The real number is elsewhere, since it needs more than 16 bits.
_NEW_ABI = 8  # From CUDA 13 on, and for Blackwell before that.
_RESERVED_SHARED = 1024  # From Hopper on, a kernel's section of shared memory starts with the system's part.

# Attributes, in .nv.info and .nv.compat.
_SIZED = 4  # The format whose value follows its header.
_REGISTER_COUNT = 0x2F
_FRAME_SIZE = 0x11
_ARCH_SPECIFIC = 9


class Target(NamedTuple):
    """What a cubin was compiled for."""

    capability: int
    virtual: int  # That of the PTX that it was made from.
    is_specific: bool  # As sm_90a is, which runs on no later GPU.


@dataclass(frozen=True)
class Variable:
    """An object of the symbol table."""

    symbol: str
    section: str
    offset: int
    size: int


class Cubin:
    """The tables of one cubin. Whatever is wrong with it is a BadInput."""

    def __init__(self, image: bytes | mmap.mmap, name: str = "The kernel's code") -> None:
        self._image = image
        self._name = name
        if len(image) < _HEADER.size or image[:6] != b"\x7fELF\x02\x01" or image[18:20] != b"\xbe\x00":
            raise BadInput(f"{name} is no cubin.")
        self._abi, start, self._flags, count, names = _HEADER.unpack_from(image)
        first = np.frombuffer(self._read(start, _SECTION.itemsize), _SECTION)[0]
        self._sections = np.frombuffer(self._read(start, (count or int(first["size"])) * _SECTION.itemsize), _SECTION)
        strings = self._content(int(first["link"]) if names == _EXTENDED_INDEX else names)
        self.section_names = [_string(strings, at) for at in self._sections["name"].tolist()]
        self._indices = {name: index for index, name in enumerate(self.section_names)}

    @classmethod
    def at(cls, path: Path) -> "Cubin":
        """Only the parts that are asked for are read."""
        with os_errors_as(BadInput, f"Cannot read {path}"), path.open("rb") as file:
            is_empty = not path.stat().st_size
            return cls(b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), str(path))

    def section(self, name: str) -> bytes:
        """Empty if there is none."""
        return self._content(self._indices[name]) if name in self._indices else b""

    @property
    def has_lines(self) -> bool:
        return ".debug_line" in self._indices

    @property
    def target(self) -> Target:
        if self._abi < _NEW_ABI:
            return Target(self._flags & 0xFF, self._flags >> 16 & 0xFF, bool(self._flags & 0x800))
        capability = self._flags >> 8 & 0xFF
        note = self.section(".note.nv.cuinfo") or self.section(".note.nv.cuver")
        virtual = int.from_bytes(note[26:28], "little")  # After the note's header, its owner and its version.
        is_specific = bool(self._flags & 0x8) or any(map(any, self._attributes(".nv.compat", _ARCH_SPECIFIC)))
        return Target(capability, virtual or capability, is_specific)

    def has_kernel(self, symbol: str) -> bool:
        return symbol in self._functions and bool(self._symbols[self._functions[symbol]]["other"] & _ENTRY)

    def index_of(self, symbol: str) -> int:
        """A kernel's, in the symbol table."""
        if not self.has_kernel(symbol):
            raise BadInput(f"{self._name} has no kernel {shorten(symbol)}.")
        return self._functions[symbol]

    def registers(self, symbol: str) -> int:
        """Older compilers put the count in the header of the kernel's section."""
        return self._figure(symbol, _REGISTER_COUNT) or self._field(f".text.{symbol}", "info") >> 24

    def static_shared(self, symbol: str) -> int:
        reserved = _RESERVED_SHARED if self.target.capability >= HOPPER else 0
        return max(self._field(f".nv.shared.{symbol}", "size") - reserved, 0)

    def stack_frame(self, symbol: str) -> int:
        """Its bytes, which hold spills and local arrays."""
        return self._figure(symbol, _FRAME_SIZE)

    def reached_from(self, symbol: str) -> dict[str, int | None]:
        """A kernel and all that it calls. Each has its index, unless the driver supplies it."""
        callees = defaultdict[int, list[int]](list)
        for caller, callee in _table(
            self.section(".nv.callgraph"), np.dtype([("from", "<i4"), ("to", "<i4")])
        ).tolist():
            callees[caller].append(callee)
        reached = [self.index_of(symbol)]
        for caller in reached:  # It grows as callees are found.
            reached += {one for one in callees[caller] if 0 < one < len(self._symbols)} - set(reached)
        return {self._symbol_name(one): one if self._symbols[one]["section"] else None for one in reached}

    def variables(self) -> Iterator[Variable]:
        extended = _table(self.section(".symtab_shndx"), np.dtype("<u4"))
        for index in np.flatnonzero(np.isin(self._symbols["info"] & 0xF, _OBJECTS)).tolist():
            _, _, _, section, offset, size = self._symbols[index].tolist()
            if section == _EXTENDED_INDEX and index < len(extended):
                section = int(extended[index])
            if 0 < section < len(self.section_names):
                yield Variable(self._symbol_name(index), self.section_names[section], offset, size)

    def initial_value(self, variable: Variable) -> bytes:
        if self._field(variable.section, "type") == _NO_BITS:
            return bytes(variable.size)
        return self._read(self._field(variable.section, "offset") + variable.offset, variable.size)

    def relocations(self, section: str) -> list[int]:
        """The offsets in it at which the loader writes an address."""
        word = np.dtype("<u8")
        plain = _table(self.section(f".rel{section}"), word)[::2]
        with_addends = _table(self.section(f".rela{section}"), word)[::3]
        return [*plain.tolist(), *with_addends.tolist()]

    def embedded_ptx(self) -> str:
        """The PTX that a cubin with line information keeps, with blank lines for comments, .loc and .file."""
        return self.section(".nv_debug_ptx_txt").decode(errors="replace").replace("\0", "\n")

    def source_stamps(self) -> dict[str, tuple[int, int]]:
        """Each source's time and size when it was compiled, by its path. Some compilers leave both at 0."""
        from elftools.common.exceptions import ELFError  # These take a while to load.
        from elftools.common.utils import struct_parse
        from elftools.dwarf.structs import DWARFStructs

        layout = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8).Dwarf_lineprog_header
        tables = self.section(".debug_line")
        stamps = {}
        start = 0
        while start < len(tables):  # Linked code has a table for each file that was compiled.
            try:
                header = struct_parse(layout, io.BytesIO(tables), start)
            except ELFError:
                break
            folders = dict(enumerate(header.include_directory, 1))
            for file in header.file_entry:
                path = folders[file.dir_index] + b"/" + file.name if file.dir_index in folders else file.name
                stamps[path.decode(errors="replace")] = file.mtime, file.length
            start += 4 + header.unit_length
        return stamps

    @cached_property
    def _symbols(self) -> np.ndarray:
        return _table(self.section(".symtab"), _SYMBOL)

    @cached_property
    def _symbol_strings(self) -> bytes:
        return self._content(self._field(".symtab", "link"))

    @cached_property
    def _functions(self) -> dict[str, int]:
        is_defined = (self._symbols["info"] & 0xF == _FUNCTION) & (self._symbols["section"] != 0)
        return {self._symbol_name(index): index for index in np.flatnonzero(is_defined).tolist()}

    def _symbol_name(self, index: int) -> str:
        return _string(self._symbol_strings, int(self._symbols["name"][index]))

    def _figure(self, symbol: str, attribute: int) -> int:
        """Of a kernel, or 0."""
        index = struct.pack("<I", self.index_of(symbol))
        values = (value[4:8] for value in self._attributes(".nv.info", attribute) if value.startswith(index))
        return int.from_bytes(next(values, b""), "little")

    def _attributes(self, section: str, wanted: int) -> Iterator[bytes]:
        """The values of that one."""
        data = self.section(section)
        at = 0
        while at + 4 <= len(data):
            form, attribute, size = struct.unpack_from("<BBH", data, at)
            start, stop = (at + 4, at + 4 + size) if form == _SIZED else (at + 2, at + 4)
            if attribute == wanted:
                yield data[start:stop]
            at = stop

    def _field(self, section: str, name: str) -> int:
        """Of its header, or 0 if there is no such section."""
        return int(self._sections[name][self._indices[section]]) if section in self._indices else 0

    def _content(self, index: int) -> bytes:
        if index >= len(self._sections):
            raise BadInput(f"{self._name} is damaged: it lacks a section that it refers to.")
        return self._read(int(self._sections["offset"][index]), int(self._sections["size"][index]))

    def _read(self, start: int, size: int) -> bytes:
        if start + size > len(self._image):
            raise BadInput(f"{self._name} is damaged: it ends before its tables say.")
        return self._image[start : start + size]


def _table(data: bytes, row: np.dtype) -> np.ndarray:
    return np.frombuffer(data, row, len(data) // row.itemsize)


def _string(strings: bytes, start: int) -> str:
    return strings[start : strings.find(b"\0", start)].decode(errors="replace")
