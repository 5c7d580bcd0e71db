"""How a long job tells its caller what it is doing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """How far a search has come."""

    variants: int
    spent: float  # Of the budget, from 0 to 1.
    seconds_left: float | None
    best: str  # The best throughput so far, with its unit; empty before there is one.


class Listener:
    """Hears nothing. Override what you want to hear."""

    def note(self, text: str) -> None:
        """Something to keep on the screen."""

    def step(self, text: str) -> None:
        """What is being done now."""

    def progress(self, progress: Progress) -> None:
        """After each variant of a search."""

    def streamed(self, done: int, total: int | None) -> None:
        """After each chunk of a file, in bytes. A pipe has no total."""
