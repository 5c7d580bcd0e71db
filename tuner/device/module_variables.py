"""One case's arrays that live in a module's variables. Its guarded buffers stand in for them in every comparison."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tuner.device.checks import Buffer, Checker
from tuner.device.interface import Launch
from tuner.device.loaded import LoadedVariant
from tuner.model.arguments import Kind
from tuner.model.case import Case


class ModuleVariables:
    """Each variant has variables of its own, so this holds for the variants whose calls were last asked for."""

    def __init__(self, checker: Checker, case: Case, buffers: Mapping[str, Buffer]) -> None:
        self._checker = checker
        own = case.kernel.in_variables
        # A kernel cannot write to constant memory, so all that a variant only reads comes from the host.
        self._read = {one.name: case.given(one) for one in own if not one.kind.is_written}
        self._inputs = [one.name for one in own if one.kind is Kind.INPUT]
        self._written = {one.name: buffers[one.name] for one in own if one.kind.is_written}
        self._variants: Sequence[LoadedVariant] = ()

    def upload(self, loaded: LoadedVariant) -> None:
        """What it only reads."""
        for name, data in self._read.items():
            self._checker.device.upload(loaded.variables[name], data)

    def use(self, variants: Sequence[LoadedVariant]) -> None:
        """The variables that they write start as the buffers now are."""
        self._variants = variants
        for name in self._written:
            for launch in self.resets(name):
                self._checker.device.launch(launch)

    def resets(self, name: str) -> list[Launch]:
        """They copy that argument's buffer to its variables, if it has any."""
        buffer = self._written.get(name)
        if buffer is None or not buffer.size:
            return []
        return [self._checker.copying(one.variables[name], buffer.data, buffer.size) for one in self._loaded()]

    def fetch(self) -> None:
        """Copies what the variant has written to the buffers."""
        for loaded in self._loaded():
            for name, buffer in self._written.items():
                if buffer.size:
                    self._checker.device.launch(self._checker.copying(buffer.data, loaded.variables[name], buffer.size))

    def changed_input(self) -> str | None:
        for loaded in self._loaded():
            for name in self._inputs:
                given = self._read[name]
                found = self._checker.device.download(loaded.variables[name], given.size) if given.size else b""
                if not np.array_equal(np.frombuffer(found, np.uint8), given):
                    return name
        return None

    def _loaded(self) -> Iterator[LoadedVariant]:
        return (one for one in self._variants if one.is_loaded)
