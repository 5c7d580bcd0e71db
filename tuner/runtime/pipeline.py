"""A file through the GPU. This thread reads and queues, the streams copy and compute, and another thread writes."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from queue import SimpleQueue

from tuner.errors import BadInput, TunerError
from tuner.model.case import Inputs
from tuner.runtime.chunks import MOST_PINNED_BYTES, Chunks, Lane, same_bytes, view
from tuner.runtime.memory import pin

_WRITER_GRACE_S = 1.0  # After an error. The writer may be stuck on a pipe that nobody reads.


@dataclass(frozen=True)
class _Slot:
    """The buffers for one chunk that is under way."""

    source: int  # Pinned.
    copies: list[tuple[Lane, int]]  # Each computes the chunk into its own pinned buffer.


def pump(
    chunks: Chunks,
    values: Inputs,
    streams: int,
    verify: bool,
    read: Callable[[memoryview], int],
    write: Callable[[memoryview], None],
    report: Callable[[int], None],
) -> tuple[int, int]:
    """`read` fills its buffer unless the input ends. Returns the bytes read and written."""
    device, copies = chunks.launcher.device, 1 + verify
    each = chunks.in_bytes + copies * chunks.out_bytes
    if each > MOST_PINNED_BYTES:
        raise BadInput(
            f"A chunk needs {each:,} pinned bytes, and the limit is {MOST_PINNED_BYTES:,}. Give a smaller --chunk."
        )
    with device.current(), ExitStack() as stack:
        writer, done, written = _Writer(chunks, write, report), 0, 0
        spare_slots = min(streams, MOST_PINNED_BYTES // each)
        writer.start()
        try:
            while writer.error is None:
                if spare_slots and writer.free.empty():  # Made as needed: pinning is slow, and many files are short.
                    spare_slots -= 1
                    # Pinned first, so that the lanes have been waited for when these are freed.
                    source = pin(device, chunks.in_bytes, stack)
                    buffers = [pin(device, chunks.out_bytes, stack) for _ in range(copies)]
                    writer.free.put(_Slot(source, [(Lane(device, chunks.full.sizes, stack), at) for at in buffers]))
                if (slot := writer.free.get()) is None or not (size := read(view(slot.source, chunks.in_bytes))):
                    break
                plan = chunks.plan(size)
                for lane, to in slot.copies:
                    chunks.send(lane, plan, values, slot.source, to)
                values = chunks.following(plan, values, slot.source)
                done, written = done + size, written + chunks.sizes(plan)[1]
                writer.queued.put((slot, chunks.sizes(plan)[1], done))
                if size < chunks.in_bytes:
                    break
            writer.queued.put(None)
            writer.join()
        finally:
            writer.abandoned = True
            writer.queued.put(None)
            writer.join(_WRITER_GRACE_S)
            if writer.is_alive():  # Stuck on a pipe, with a buffer that must not be freed under it.
                stack.pop_all()
    if writer.error is not None:
        raise writer.error
    return done, written


class _Writer(threading.Thread):
    """Writes the finished chunks, in order."""

    def __init__(self, chunks: Chunks, write: Callable[[memoryview], None], report: Callable[[int], None]) -> None:
        super().__init__(daemon=True)
        self.queued = SimpleQueue[tuple[_Slot, int, int] | None]()  # With its output's size, and the input so far.
        self.free = SimpleQueue[_Slot | None]()
        self.error: Exception | None = None
        self.abandoned = False
        self._device, self._write, self._report = chunks.launcher.device, write, report

    def run(self) -> None:
        try:
            with self._device.current():
                while (item := self.queued.get()) and not self.abandoned:
                    self._finish(*item)
        except Exception as error:  # noqa: BLE001  (the reading thread raises it)
            self.error = error
            self.free.put(None)

    def _finish(self, slot: _Slot, size: int, done: int) -> None:
        for lane, _ in slot.copies:
            self._device.wait(lane.stream)
        first, *others = (view(address, size) for _, address in slot.copies)
        if not all(same_bytes(first, other) for other in others):
            raise TunerError(
                f"The chunk that ends at byte {done:,} came out in two ways: the GPU or its memory made an error. "
                "Run it again, and have the card checked if it happens again."
            )
        self._write(first)
        self._report(done)
        self.free.put(slot)
