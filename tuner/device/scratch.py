"""One case's scratch on the device. Variants share it, and each sees guards just around the part that it asked for."""

from collections.abc import Mapping

from tuner.device.checks import Buffer, Checker
from tuner.device.interface import Launch
from tuner.model.arguments import Argument

_UNLIKE_A_COUNT = 0xA5  # For integers. Scratch has no right answer whose complement could serve.


class Scratch:
    """It grows to the most that any variant has needed, which makes earlier addresses void."""

    def __init__(self, checker: Checker) -> None:
        self._checker, self._held, self._in_use = checker, dict[str, Buffer](), dict[Argument, Buffer]()

    def use(self, sizes: Mapping[Argument, int]) -> None:
        for argument, size in sizes.items():
            if argument.name in self._held and self._held[argument.name].size < size:
                self._checker.device.release(self._held.pop(argument.name).base)
            if argument.name not in self._held:
                self._held[argument.name] = self._checker.allocate(size)
        self._in_use = {argument: Buffer(self._held[argument.name].base, size) for argument, size in sizes.items()}

    @property
    def addresses(self) -> dict[str, int]:
        return {argument.name: buffer.data for argument, buffer in self._in_use.items()}

    @property
    def fills(self) -> list[Launch]:
        """They stand for a caller's memsets, and are timed."""
        filled = ((a.fill, buffer) for a, buffer in self._in_use.items() if a.fill is not None and buffer.size)
        return [self._checker.poisoning(byte, buffer, buffer) for byte, buffer in filled]

    def poison(self, turn: int) -> None:
        for argument, buffer in self._in_use.items():
            byte = argument.poison(turn)
            self._checker.guard(buffer, argument.name)
            self._checker.device.launch(
                self._checker.poisoning(_UNLIKE_A_COUNT if byte is None else byte, buffer, buffer)
            )

    def overrun(self) -> str | None:
        """The name of one whose guards have changed since it was poisoned."""
        return next(
            (a.name for a, buffer in self._in_use.items() if not self._checker.is_guarded(buffer, a.name)), None
        )

    def release(self) -> None:
        while self._held:
            self._checker.device.release(self._held.popitem()[1].base)
