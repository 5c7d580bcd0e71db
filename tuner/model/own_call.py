"""A variant's launches as its program's own host code makes them, in terms of the original's arrays and parameters."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tuner.model.parameter import POINTER_BYTES


class Change(NamedTuple):
    """Of some bytes of a parameter. It is a difference, so it holds none of the program's data."""

    offset: int
    size: int
    amount: int  # It is added to those bytes.
    array: str = ""  # With this, they become its address plus `amount`.


class OwnParameter(NamedTuple):
    """One of the original's, with what a variant changes in it."""

    like: str
    changes: tuple[Change, ...] = ()

    def value(self, values: Mapping[str, bytes], addresses: Mapping[str, int]) -> bytes:
        data = bytearray(values[self.like])
        for offset, size, amount, array in self.changes:
            start = addresses[array] if array else int.from_bytes(data[offset : offset + size], "little")
            data[offset : offset + size] = ((start + amount) % 256**size).to_bytes(POINTER_BYTES, "little")[:size]
        return bytes(data)


class OwnLaunch(NamedTuple):
    """One launch, with nothing left to work out."""

    symbol: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    cooperative: bool
    cluster: tuple[int, ...]
    parameters: tuple[OwnParameter, ...]


class OwnScratch(NamedTuple):
    """Memory that only the call reads, and whose size is the variant's."""

    name: str
    size: int
    is_zeroed: bool


class OwnCall(NamedTuple):
    """It takes the place of the kernel's launches."""

    launches: tuple[OwnLaunch, ...]
    scratch: tuple[OwnScratch, ...] = ()
    variables: tuple[str, ...] = ()  # Its symbols for the kernel's.

    @property
    def symbols(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(launch.symbol for launch in self.launches))

    def parameter_names(self, launch: int) -> tuple[str, ...]:
        return tuple(f"own_{launch}_{index}" for index in range(len(self.launches[launch].parameters)))

    def parameters(self) -> Iterator[tuple[str, OwnParameter]]:
        for index, launch in enumerate(self.launches):
            yield from zip(self.parameter_names(index), launch.parameters, strict=True)

    def without_names(self) -> "OwnCall":
        """A template argument is part of a symbol, even where it changes no code."""
        return OwnCall(tuple(launch._replace(symbol="") for launch in self.launches), self.scratch)
