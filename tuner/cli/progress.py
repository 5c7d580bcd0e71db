"""A progress bar on a terminal, and plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn
from rich.progress import Progress as Display

from tuner.cli.output import Printer, printable
from tuner.measure.listener import Listener, Progress

_SECONDS_BETWEEN_LINES = 5.0  # Shows life, and keeps a log short.


def describe(progress: Progress) -> str:
    parts = [f"{progress.variants:,} tried"]
    parts += [f"best {progress.best}"] if progress.best else []
    parts += [] if progress.seconds_left is None else [f"about {progress.seconds_left:.0f} s left"]
    return ", ".join(parts)


def _describe_bytes(done: int, total: int | None, seconds: float) -> str:
    return (
        f"{done / 1e6:,.0f}{f' of {total / 1e6:,.0f}' if total else ''} MB, {done / 1e9 / max(seconds, 1e-3):.2f} GB/s"
    )


class _Lines(Listener):
    """Progress as plain lines, for a log or a pipe."""

    def __init__(self, printer: Printer) -> None:
        self._printer = printer
        self._last_line = self._started = time.monotonic()

    def note(self, text: str) -> None:
        self._printer.line(text)

    def step(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)
        self._last_line = time.monotonic()

    def progress(self, progress: Progress) -> None:
        if time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self.step(f"  {describe(progress)}")

    def streamed(self, done: int, total: int | None) -> None:
        if not done:
            self._started = time.monotonic()
        elif time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self.step(f"  {_describe_bytes(done, total, time.monotonic() - self._started)}")


class _Bar(Listener):
    """Progress as a bar, for a terminal."""

    def __init__(self, printer: Printer, display: Display) -> None:
        self._printer, self._display = printer, display
        self._task = display.add_task("", total=None, detail="", visible=False)

    def note(self, text: str) -> None:
        self._display.stop()
        self._printer.line(text)
        self._display.start()

    def step(self, text: str) -> None:
        self._display.remove_task(self._task)
        self._task = self._display.add_task(printable(text), total=None, detail="")

    def progress(self, progress: Progress) -> None:
        self._display.update(self._task, total=1.0, completed=progress.spent, detail=printable(describe(progress)))

    def streamed(self, done: int, total: int | None) -> None:
        detail = _describe_bytes(done, total, self._display.tasks[-1].elapsed or 0)
        self._display.update(self._task, total=total, completed=done, detail=detail)


@contextmanager
def showing_progress(printer: Printer, beside_a_program: bool = False) -> Iterator[Listener]:
    """A bar would garble what a user's program prints."""
    console = Console(stderr=True)
    if beside_a_program or not (sys.stderr.isatty() and console.is_interactive):
        yield _Lines(printer)
        return
    label, detail = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[detail]}", markup=False)
    with Display(
        SpinnerColumn(), label, BarColumn(20), detail, console=console, transient=True, redirect_stdout=False
    ) as display:
        yield _Bar(printer, display)
