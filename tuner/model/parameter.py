"""What a __global__ function is passed, and how that becomes bytes once the buffers have addresses."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import assert_never

_ADDRESS = struct.Struct("Q")
POINTER_BYTES = _ADDRESS.size


@dataclass(frozen=True)
class Value:
    """Bytes that each call supplies under this name: a scalar, a dimension, or a derived or computed parameter."""

    name: str


@dataclass(frozen=True)
class Pointer:
    """An address in the array or the scratch of this name."""

    name: str
    offset: int = 0  # In bytes.


@dataclass(frozen=True)
class Struct:
    """Its fields lie back to back, so any padding is a field of bytes."""

    fields: tuple["Parameter", ...]


Parameter = bytes | Value | Pointer | Struct
Bound = list[bytes | str]  # Pieces to join. Each Value is still a name, so this holds no secret and can be kept.


def bind(parameters: Iterable[Parameter], addresses: Mapping[str, int]) -> Bound:
    """The parameters back to back, with the buffers at these addresses."""
    bound: Bound = []
    for parameter in parameters:
        if isinstance(parameter, Pointer):
            bound.append(_ADDRESS.pack(addresses[parameter.name] + parameter.offset))
        elif isinstance(parameter, Value):
            bound.append(parameter.name)
        elif isinstance(parameter, bytes):
            bound.append(parameter)
        elif isinstance(parameter, Struct):
            bound += bind(parameter.fields, addresses)
        else:
            assert_never(parameter)
    return bound


def pack(bound: Bound, values: Mapping[str, bytes]) -> bytes:
    return b"".join([values[piece] if isinstance(piece, str) else piece for piece in bound])


def names_in(parameters: Iterable[Parameter]) -> Iterator[str]:
    """Of the buffers and values that they need."""
    for parameter in parameters:
        if isinstance(parameter, Struct):
            yield from names_in(parameter.fields)
        elif not isinstance(parameter, bytes):
            yield parameter.name
