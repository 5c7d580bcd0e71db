"""What a __global__ function is passed at one problem, and how that becomes bytes once the buffers have addresses."""

import struct
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import assert_never

_ADDRESS = struct.Struct("Q")
POINTER_BYTES = _ADDRESS.size
TENSOR_MAP_BYTES = 128


@dataclass(frozen=True)
class Value:
    """Bytes that each call supplies under this name: a scalar, a dimension, or a derived or computed parameter."""

    name: str


@dataclass(frozen=True)
class Address:
    """A place in the array or the scratch of this name."""

    name: str
    offset: int = 0  # In bytes.


@dataclass(frozen=True)
class Tiling:
    """What cuTensorMapEncodeTiled takes besides an address: innermost first, and with the driver's enumerators."""

    data_type: int
    extents: tuple[int, ...]
    byte_strides: tuple[int, ...]  # Of all axes but the innermost.
    box: tuple[int, ...]
    element_strides: tuple[int, ...]
    swizzle: int
    l2_promotion: int
    oob_fill: int


@dataclass(frozen=True)
class Descriptor:
    """A tensor map, or with `in_memory` the address of one."""

    start: Address
    tiling: Tiling
    in_memory: bool


@dataclass(frozen=True)
class Fields:
    """Those of a struct. They lie back to back, so any padding is a field of bytes."""

    fields: tuple["Parameter", ...]


Parameter = bytes | Value | Address | Descriptor | Fields
Bound = list[bytes | str]  # Pieces to join. Each Value is still a name, so this holds no secret and can be kept.
Encode = Callable[[Descriptor, int], bytes]  # Gives the parameter for a tensor that starts at that address.


def bind(parameters: Iterable[Parameter], addresses: Mapping[str, int], encode: Encode) -> Bound:
    """The parameters back to back, with the buffers at these addresses."""
    bound: Bound = []
    for parameter in parameters:
        if isinstance(parameter, Address):
            bound.append(pointer_to(addresses[parameter.name] + parameter.offset))
        elif isinstance(parameter, Value):
            bound.append(parameter.name)
        elif isinstance(parameter, bytes):
            bound.append(parameter)
        elif isinstance(parameter, Descriptor):
            bound.append(encode(parameter, addresses[parameter.start.name] + parameter.start.offset))
        elif isinstance(parameter, Fields):
            bound += bind(parameter.fields, addresses, encode)
        else:
            assert_never(parameter)
    return bound


def pack(bound: Bound, values: Mapping[str, bytes]) -> bytes:
    return b"".join([values[piece] if isinstance(piece, str) else piece for piece in bound])


def pointer_to(address: int) -> bytes:
    return _ADDRESS.pack(address)
