"""A launch as the watcher describes it. watcher/launch.c is the other side."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from tuner.errors import TunerError, shorten
from tuner.model.plan import Dim3

_COOPERATIVE, _CLUSTER, _CARVEOUT = 2, 4, 14  # Of CUlaunchAttributeID.


class Unreplayable(TunerError):
    """The message goes on from "NAME cannot be replayed, since"."""


@contextmanager
def explaining_unreplayable(kernel: str) -> Iterator[None]:
    try:
        yield
    except Unreplayable as error:
        raise TunerError(f"{shorten(kernel, 200)} cannot be replayed, since {error}.") from error


class PointerWord(NamedTuple):
    """A word of a parameter that lies in an allocation."""

    parameter: int
    offset: int
    start: int  # Of the allocation.
    size: int


class Description(NamedTuple):
    """What the driver knows of a launch."""

    symbol: str
    grid: Dim3
    block: Dim3
    shared_bytes: int
    in_graph: bool  # It is only added to one, and does not run now.
    parameters: tuple[bytes, ...]
    pointers: tuple[PointerWord, ...]
    registers: int
    cooperative: bool
    cluster: Dim3 | None
    carveout: int | None
    device: int
    capability: int
    module: int  # Handles, as in WatchedProcess.loaded.
    library: int

    @classmethod
    def of(cls, facts: dict[str, Any]) -> Self:
        if facts["status"]:
            raise Unreplayable(f"the driver does not tell its parameters (CUDA error {facts['status']}). Update it")
        attributes = {key: words for key, *words in facts["attributes"]}
        carveout = attributes.get(_CARVEOUT, [facts["carveout"]])[0]
        parameters = facts["parameters"]
        return cls(
            grid=Dim3(*facts["grid"]),
            block=Dim3(*facts["block"]),
            in_graph=bool(facts["in_graph"]),
            parameters=tuple(bytes.fromhex(text).ljust(size, b"\0") for size, text, _ in parameters),
            pointers=tuple(PointerWord(at, *word) for at, (*_, words) in enumerate(parameters) for word in words),
            cooperative=bool(facts["cooperative"] or attributes.get(_COOPERATIVE, [0])[0]),
            cluster=Dim3(*attributes[_CLUSTER]) if _CLUSTER in attributes and all(attributes[_CLUSTER]) else None,
            carveout=carveout if 0 <= carveout <= 100 else None,
            **{key: facts[key] for key in ("symbol", "shared_bytes", "registers", "device", "capability")},
            module=facts["module"],
            library=facts["library"],
        )
