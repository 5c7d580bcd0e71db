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
    def poisons(self) -> tuple[int | None, ...]:
        """The bytes that an output holds before a check, in turn. None stands for the complement of each right byte.

        No tolerance lets the first through, but `max(out, v)` or `min(out, v)` may swallow it. The others make a very
        high and a very low value, which those keep.
        """
        if self.is_float:
            return 0xFF, 0x7F, 0xFE  # All ones is a NaN.
        return (None, 0x7F, 0x80) if self.dtype.startswith("int") else (None, 0xFF, 0x00)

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
