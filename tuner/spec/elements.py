"""The types that an argument's elements can have."""

import struct
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any


class Comparison(Enum):
    """How an output is held against its right answer."""

    EXACT = auto()
    FLOATS = auto()
    DOUBLES = auto()


@dataclass(frozen=True)
class ElementType:
    """One C type, with all that the checker, the runtime and the exports need to know of it."""

    name: str  # In C.
    dtype: str  # In NumPy and PyTorch.
    code: str  # In the struct module.
    comparison: Comparison = Comparison.EXACT
    opaque: bool = False  # Plain bytes, which an array of any type can supply.

    def __str__(self) -> str:
        return self.name

    @cached_property
    def size(self) -> int:
        return struct.calcsize(self.code)

    @property
    def is_float(self) -> bool:
        return self.comparison is not Comparison.EXACT

    @property
    def poison(self) -> int | None:
        """The byte that an output holds before a check. None stands for the complement of each right byte."""
        return 0xFF if self.is_float else None  # All ones is a NaN, which no tolerance lets through.

    def pack(self, value: Any) -> bytes:
        return struct.pack(self.code, value)

    def unpack(self, data: bytes) -> Any:
        return struct.unpack(self.code, data)[0]

    def literal(self, value: float) -> str:
        """C++ for exactly this value."""
        return f"{self.name}({float(value).hex()})" if self.is_float else f"{self.name}({int(value) % 2**64}ull)"


ELEMENT_TYPES = {
    element.name: element
    for element in (
        ElementType("void", "uint8", "B", opaque=True),
        ElementType("uint8_t", "uint8", "B"),
        ElementType("uint16_t", "uint16", "H"),
        ElementType("int", "int32", "i"),
        ElementType("unsigned", "uint32", "I"),
        ElementType("int32_t", "int32", "i"),
        ElementType("uint32_t", "uint32", "I"),
        ElementType("int64_t", "int64", "q"),
        ElementType("uint64_t", "uint64", "Q"),
        ElementType("size_t", "uint64", "Q"),
        ElementType("float", "float32", "f", Comparison.FLOATS),
        ElementType("double", "float64", "d", Comparison.DOUBLES),
    )
}
