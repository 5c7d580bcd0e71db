"""Guarded device buffers, and the launches of checks.cu that poison, compare and digest them."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from tuner.compile.program import Binary
from tuner.device.interface import Device, Launch
from tuner.device.mismatch import Mismatch
from tuner.device.sketch import BUCKET, MOST_BUCKETS, Sketch
from tuner.model.arguments import Argument
from tuner.model.elements import Run
from tuner.model.numbers import DOUBLE, FLOAT, Number
from tuner.model.plan import Dim3

GUARD_BYTES = 16384  # What the largest block writes with 16 bytes a thread.
_CHUNK = 16  # The widest load of one thread.
_WORD = 8
_THREADS = 256  # Divides the threads of every architecture's SM.
WAIT_S = 50e-6  # About as long as so many steps take.
_WAIT_STEPS = 6000
_VERDICT = struct.Struct("QQQ")
_MISMATCH = struct.Struct("QQdd")
_INDEX_BITS = 40  # Of Mismatch::worst.
_SHARED_POISON_WAVES = 2  # On some GPUs an SM holds two of the largest blocks.
_MOST_SKETCH_THREADS = 128  # As in checks.cu.
_SKETCHED_BY_A_THREAD = 32  # Numbers, before a block gets another thread. One thread adds up the others' sums.
_VERDICTS = 64  # Launches that can be waited for at once. A sweep has a handful of buffers.


class _Operation(IntEnum):
    """As in checks.cu."""

    POISON = 0
    COMPARE_EXACTLY = 1
    COMPARE_FLOATS = 2
    COMPARE_DOUBLES = 3
    CHECKSUM = 4
    WAIT = 5
    RESTORE = 6
    DIGEST = 7


# For all else, `check` only finds whether any bytes differ.
_COMPARISONS = {FLOAT: _Operation.COMPARE_FLOATS, DOUBLE: _Operation.COMPARE_DOUBLES}


@dataclass(frozen=True)
class Buffer:
    """Device memory with a guard on either side."""

    base: int
    size: int  # Of the data, between the guards.
    shift: int = 0  # Makes the first guard longer, and so the data less aligned.

    @property
    def data(self) -> int:
        return self.base + GUARD_BYTES + self.shift

    @property
    def extent(self) -> int:
        return 2 * GUARD_BYTES + -(-(self.shift + self.size) // _CHUNK) * _CHUNK


@dataclass(frozen=True)
class Difference:
    """How an output differs from its right answer."""

    wrong_bytes: int
    first_wrong: int
    guard_bytes: int


class Checker:
    """Checks outputs where they lie, so that none is downloaded."""

    def __init__(self, device: Device, binary: Binary) -> None:
        self.device = device
        module = device.load(binary)
        check, mismatches, poison_shared, sketch, copy_bytes = binary.functions
        self._function = device.function(module, check.symbol, 0)
        self._mismatch_function = device.function(module, mismatches.symbol, 0)
        self._shared_function = device.function(module, poison_shared.symbol, device.gpu.arch.shared_per_block)
        self._sketch_function = device.function(module, sketch.symbol, 0)
        self._copy_function = device.function(module, copy_bytes.symbol, 0)
        self._verdicts = device.allocate(_VERDICTS * _VERDICT.size)

    def allocate(self, size: int, name: str = "", shift: int = 0) -> Buffer:
        buffer = Buffer(self.device.allocate(Buffer(0, size, shift).extent), size, shift)
        self.guard(buffer, name)
        return buffer

    def guard(self, buffer: Buffer, name: str) -> None:
        for start, noise in _guards(buffer, name):
            self.device.upload(start, np.frombuffer(noise, np.uint8))

    def is_guarded(self, buffer: Buffer, name: str) -> bool:
        """For a buffer with no right answer to compare its guards with."""
        return all(self.device.download(start, len(noise)) == noise for start, noise in _guards(buffer, name))

    def poisoning(self, byte: int | None, actual: Buffer, expected: Buffer) -> Launch:
        """A launch that sets `actual` to `byte`, or else to the complement of `expected`, between that one's guards."""
        return self._launch(_Operation.POISON, actual, expected, fill=-1 if byte is None else byte)

    def poison_head(self, byte: int | None, actual: Buffer, expected: Buffer) -> None:
        """After that launch, which works in whole words and leaves out the one where a shifted buffer's data begins."""
        if size := min(-actual.shift % _WORD, actual.size):
            right = np.frombuffer(self.device.download(expected.data, size), np.uint8)
            self.device.upload(actual.data, ~right if byte is None else np.full(size, byte, np.uint8))

    def poisoning_shared(self, byte: int) -> Launch:
        """A launch that leaves `byte` in every SM's shared memory. It must come directly before the variant's."""
        gpu = self.device.gpu
        size = gpu.arch.shared_per_block
        parameters = struct.pack("I", size // _WORD), struct.pack("I", byte)
        grid = Dim3(_SHARED_POISON_WAVES * gpu.sm_count)
        return Launch(self._shared_function, grid, Dim3(_THREADS), size, parameters)

    def restoring(self, actual: Buffer, original: Buffer) -> Launch:
        """A launch that copies `original`, guards and all."""
        return self._launch(_Operation.RESTORE, actual, original)

    def copying(self, to: int, source: int, size: int) -> Launch:
        """A launch that copies at least one byte, between any addresses."""
        parameters = tuple(map(struct.pack, "QQQ", (to, source, size)))
        return Launch(self._copy_function, self._grid(size), Dim3(_THREADS), 0, parameters)

    def compare(self, argument: Argument, actual: Buffer, expected: Buffer) -> Difference:
        operation = _COMPARISONS.get(argument.type.number, _Operation.COMPARE_EXACTLY)
        return Difference(*self._run([self._launch(operation, actual, expected, argument.rtol, argument.atol)])[0])

    def changes(self, actual: Buffer, original: Buffer) -> Difference:
        return Difference(*self._run([self._launch(_Operation.COMPARE_EXACTLY, actual, original)])[0])

    def mismatches(self, argument: Argument, actual: Buffer, expected: Buffer) -> list[Mismatch]:
        """Empty if every number is right, by the rule of model/tolerance.py."""
        found = (self._mismatch(argument, run, actual, expected) for run in argument.type.runs)
        return [one for one in found if one]

    def _mismatch(self, argument: Argument, run: Run, actual: Buffer, expected: Buffer) -> Mismatch | None:
        stride = argument.type.size
        size = run.number.size
        numbers = expected.size // stride * run.length
        starts = actual.data + run.offset, expected.data + run.offset
        layout = numbers, stride, run.length, size, run.number.exponent_bits
        values = (*starts, *layout, argument.rtol, argument.atol, self._verdicts)
        parameters = tuple(map(struct.pack, "QQQIIIIddQ", values))
        self.device.upload(self._verdicts, np.zeros(_MISMATCH.size, np.uint8))
        self.device.launch(Launch(self._mismatch_function, self._grid(numbers), Dim3(_THREADS), 0, parameters))
        wrong, worst, atol, rtol = _MISMATCH.unpack(self.device.download(self._verdicts, _MISMATCH.size))
        if not wrong:
            return None
        index = worst % 2**_INDEX_BITS
        element, lane = divmod(index, run.length)
        got, right = (self.device.download(start + element * stride + lane * size, size) for start in starts)
        return Mismatch(run, wrong, index, got, right, atol, rtol)

    def sketch(self, number: Number, actual: Buffer, original: Buffer) -> Sketch:
        """Of an array of such numbers that differs from its `original`."""
        numbers = actual.size // number.size
        buckets = min(numbers, MOST_BUCKETS)
        threads = min(-(-numbers // (buckets * _SKETCHED_BY_A_THREAD)), _MOST_SKETCH_THREADS)
        layout = numbers, number.size, number.exponent_bits, number.dtype.startswith("int")
        parameters = tuple(map(struct.pack, "QQQIIIQ", (actual.data, original.data, *layout, self._buckets)))
        self.device.launch(Launch(self._sketch_function, Dim3(buckets), Dim3(threads), 0, parameters))
        data = self.device.download(self._buckets, buckets * BUCKET.itemsize)
        return Sketch.of(np.frombuffer(data, BUCKET), number, numbers)

    @cached_property
    def _buckets(self) -> int:
        return self.device.allocate(MOST_BUCKETS * BUCKET.itemsize)

    def checksums(self, buffers: Sequence[Buffer]) -> list[int]:
        """They show stray writes. This runs between timings, so it does as little arithmetic as it can."""
        return [verdict[0] for verdict in self._run([self.reading(buffer) for buffer in buffers])]

    def digest(self, buffer: Buffer) -> str:
        """Tells one set of data from another."""
        return hex(self._run([self._launch(_Operation.DIGEST, buffer, buffer)])[0][0])

    def reading(self, buffer: Buffer) -> Launch:
        """A launch that reads all of `buffer`."""
        return self._launch(_Operation.CHECKSUM, buffer, buffer)

    def waiting(self, seconds: float = WAIT_S) -> Launch:
        """A launch that only takes time."""
        idle = Buffer(0, round(_WAIT_STEPS * seconds / WAIT_S) * _CHUNK)
        return self._launch(_Operation.WAIT, idle, idle)._replace(grid=Dim3(1), block=Dim3(1))

    def _run(self, launches: Sequence[Launch]) -> list[tuple[int, ...]]:
        """Each gets a verdict of its own, as its last parameter. Waiting takes longer than most of them do."""
        verdicts = list[tuple[int, ...]]()
        for first in range(0, len(launches), _VERDICTS):
            batch = launches[first : first + _VERDICTS]
            self.device.upload(self._verdicts, np.frombuffer(_VERDICT.pack(0, 2**64 - 1, 0) * len(batch), np.uint8))
            for index, launch in enumerate(batch):
                own = struct.pack("Q", self._verdicts + index * _VERDICT.size)
                self.device.launch(launch._replace(parameters=(*launch.parameters[:-1], own)))
            verdicts += _VERDICT.iter_unpack(self.device.download(self._verdicts, len(batch) * _VERDICT.size))
        return verdicts

    def shape_for(self, items: int) -> tuple[Dim3, Dim3]:
        """A grid and a block for a kernel that strides over so many."""
        return self._grid(items), Dim3(_THREADS)

    def _grid(self, items: int) -> Dim3:
        gpu = self.device.gpu
        return Dim3(min(-(-items // _THREADS), gpu.sm_count * gpu.arch.threads_per_sm // _THREADS))

    def _launch(
        self,
        operation: _Operation,
        actual: Buffer,
        expected: Buffer,
        rtol: float = 0.0,
        atol: float = 0.0,
        fill: int = 0,
    ) -> Launch:
        chunks = expected.extent // _CHUNK
        begin = expected.data - expected.base
        values = (operation, actual.base, expected.base, chunks, begin, begin + expected.size, fill, rtol, atol)
        parameters = map(struct.pack, "IQQQQQiddQ", (*values, self._verdicts))
        return Launch(self._function, self._grid(chunks), Dim3(_THREADS), 0, tuple(parameters))


def _guards(buffer: Buffer, name: str) -> list[tuple[int, bytes]]:
    """Each name has its own noise, so that copying past the end of one buffer into another shows too."""
    noise = np.random.default_rng(list(name.encode()))
    spans = (buffer.base, buffer.data), (buffer.data + buffer.size, buffer.base + buffer.extent)
    return [(start, noise.bytes(stop - start)) for start, stop in spans]
