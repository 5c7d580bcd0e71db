"""The types that an argument's elements can have: numbers, CUDA's vectors of them, and a template's structs."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tuner.model.numbers import BFLOAT16, BOOL, DOUBLE, FLOAT, FP8_E4M3, FP8_E5M2, HALF, Number, integer

if TYPE_CHECKING:
    import numpy as np

_WIDEST_LOAD = 16


class Run(NamedTuple):
    """Numbers of one format, back to back inside an element."""

    path: str  # Such as ".position", in a struct.
    offset: int
    number: Number
    length: int


class Member(NamedTuple):
    """One field of a struct."""

    name: str
    type: "ElementType"
    length: int  # Of an array, and 0 for a plain field.
    offset: int


@dataclass(frozen=True)
class ElementType:
    """One C type, with all that the checker, the runtime and the exports need to know of it."""

    name: str  # In template.toml.
    c_name: str
    number: Number  # To other libraries, a struct is bytes.
    lanes: int = 1  # Of such numbers.
    alignment: int = 1
    code: str = ""  # In the struct module, which packs a plain number faster than NumPy does.
    opaque: bool = False  # Plain bytes, which an array of any type can supply.
    members: tuple[Member, ...] = ()

    def __str__(self) -> str:
        return self.name

    @classmethod
    def __get_pydantic_core_schema__(cls, _: object, handler: Any) -> Any:
        """It is stored as its name."""
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(element_type, handler(str))

    @cached_property
    def size(self) -> int:
        return self.lanes * self.number.size

    @cached_property
    def runs(self) -> tuple[Run, ...]:
        """All of an element but its padding."""
        return tuple(_runs(self.members)) if self.members else (Run("", 0, self.number, self.lanes),)

    @cached_property
    def is_float(self) -> bool:
        """Whether any part of it is."""
        return any(run.number.is_float for run in self.runs)

    @property
    def is_exact(self) -> bool:
        """Whether only the very same bytes are right."""
        return not self.is_float and sum(run.length * run.number.size for run in self.runs) == self.size

    @property
    def poisons(self) -> tuple[int | None, ...]:
        return max((run.number for run in self.runs), key=lambda number: number.exponent_bits).poisons

    def numpy(self) -> "np.dtype[Any]":
        """That of an array of these. A vector's lanes are the array's last axis."""
        import numpy as np

        if not self.members:
            return self.number.numpy()
        formats = [(one.type.numpy(), one.type.array_shape([one.length] if one.length else [])) for one in self.members]
        names, offsets = [one.name for one in self.members], [one.offset for one in self.members]
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": self.size})

    def array_shape(self, elements: Sequence[int]) -> tuple[int, ...]:
        return (*elements, self.lanes) if self.lanes > 1 and not self.members else tuple(elements)

    def pack(self, value: Any) -> bytes:
        """A vector is given as a sequence, and a struct as a dict or a tuple."""
        if self.code:
            return struct.pack(self.code, value)
        import numpy as np

        packed = np.zeros(self.array_shape(()), self.numpy())
        if self.members and isinstance(value, Mapping):
            if value.keys() != {member.name for member in self.members}:
                raise ValueError(f"its fields are {', '.join(member.name for member in self.members)}")
            value = tuple(value[member.name] for member in self.members)
        elif not self.members and np.size(value) != self.lanes:
            raise ValueError(f"it takes {self.lanes} numbers")
        packed[...] = value
        return packed.tobytes()

    def unpack(self, data: bytes) -> Any:
        if self.code:
            return struct.unpack(self.code, data)[0]
        import numpy as np

        return np.frombuffer(data, self.numpy()).reshape(self.array_shape(()))[()]


def _runs(members: Sequence[Member]) -> Iterator[Run]:
    for name, element, length, offset in members:
        if not element.members:
            yield Run(f".{name}", offset, element.number, max(length, 1) * element.lanes)
            continue
        for index in range(max(length, 1)):
            path, start = f".{name}[{index}]" if length else f".{name}", offset + index * element.size
            yield from (run._replace(path=path + run.path, offset=start + run.offset) for run in element.runs)


def _plain(name: str, number: Number, code: str = "", c_name: str = "") -> ElementType:
    return ElementType(name, c_name or name, number, 1, number.size, code, opaque=name == "void")


def _vectors() -> Iterator[ElementType]:
    widths = {"char": 8, "short": 16, "int": 32, "long": 64, "longlong": 64}
    numbers = {f"{u}{name}": integer(bits, not u) for name, bits in widths.items() for u in ("", "u")}
    for stem, number in (numbers | {"float": FLOAT, "double": DOUBLE}).items():
        for lanes in (1, 2, 3, 4):
            alignment = number.size if lanes == 3 else min(lanes * number.size, _WIDEST_LOAD)
            yield ElementType(f"{stem}{lanes}", f"{stem}{lanes}", number, lanes, alignment)
    yield ElementType("half2", "__half2", HALF, 2, 4)
    yield ElementType("bfloat162", "__nv_bfloat162", BFLOAT16, 2, 4)


ELEMENT_TYPES = {
    element.name: element
    for element in (
        _plain("void", integer(8, False), "B"),
        _plain("float", FLOAT, "f"),
        _plain("double", DOUBLE, "d"),
        _plain("half", HALF, "e", HALF.c_name),
        _plain("bfloat16", BFLOAT16, c_name=BFLOAT16.c_name),
        _plain("fp8_e4m3", FP8_E4M3, c_name=FP8_E4M3.c_name),
        _plain("fp8_e5m2", FP8_E5M2, c_name=FP8_E5M2.c_name),
        _plain("bool", BOOL, "?"),
        *(
            _plain(f"int{bits}_t", integer(bits, True), code)
            for bits, code in zip((8, 16, 32, 64), "bhiq", strict=True)
        ),
        *(
            _plain(f"uint{bits}_t", integer(bits, False), code)
            for bits, code in zip((8, 16, 32, 64), "BHIQ", strict=True)
        ),
        _plain("int", integer(32, True), "i"),
        _plain("unsigned", integer(32, False), "I"),
        _plain("size_t", integer(64, False), "Q"),
        *_vectors(),
    )
}


def element_type(name: str) -> ElementType:
    """One of ELEMENT_TYPES, or bytesN for a struct of that size whose fields are not known."""
    if name in ELEMENT_TYPES:
        return ELEMENT_TYPES[name]
    byte = ELEMENT_TYPES["uint8_t"]
    size = int(name.removeprefix("bytes"))
    return ElementType(name, name, byte.number, size, members=(Member("bytes", byte, size, 0),))


def number_of_dtype(dtype: str) -> Number:
    """For a dtype that `type_of_dtype` knows."""
    name = type_of_dtype(dtype)
    assert name is not None
    return ELEMENT_TYPES[name].number


def type_of_dtype(dtype: str) -> str | None:
    """The name of the element type for one of NumPy's."""
    plain = (one for one in ELEMENT_TYPES.values() if one.lanes == 1 and not one.opaque)
    return next((one.name for one in plain if one.number.dtype == dtype), None)
