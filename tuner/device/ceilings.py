"""Measuring what the GPU can do, with the kernels of ceilings.cu and ceilings_tensor.cu. It runs in the worker."""

import struct
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tuner.compile.program import Binary, Program
from tuner.device.interface import Device, Launch, Timed
from tuner.device.replies import Failure
from tuner.model.ceiling import Ceiling
from tuner.model.plan import HOPPER, Dim3
from tuner.model.status import Status
from tuner.process import time_limit

_ENTRIES = (
    *("write_words", "read_words", "copy_words<1>", "copy_words<4>", "read_shared", "mix_bits"),
    *("multiply_add<float>", "multiply_add<double>", "leave_mark"),
)
# As in the kernels.
_THREADS = 256
_TILE_BYTES = _THREADS * 4 * 16
_CHAINS = 8
_ROUNDS = 64
_SPREAD = 0x9E3779B1
_TENSOR_SUMS = 64
_TENSOR_PRODUCTS = 16
_TENSOR_DEPTH = {
    Ceiling.TENSOR_FP16: 16,
    Ceiling.TENSOR_BF16: 16,
    Ceiling.TENSOR_TF32: 8,
    Ceiling.TENSOR_FP8: 32,
    Ceiling.TENSOR_INT8: 32,
}

_STEPS = 64  # A launch then takes a few milliseconds, of which its start is under 1%. Sums stay exact in every type.
_WAVES = 4
_L2_PASSES = 255  # Odd, so that it takes no bits off a sum.
_MOST_L2_SIZES = 64  # Of the array in device memory, so that what the L2 keeps is under 2% of it.
_LEAST_L2_SIZES = 16
_READ_WAVES = (1, 8, 32)  # Which grid is fastest differs between GPUs.
_GRAPH_LAUNCHES = 50  # As many as a short call is timed with.
_BURST = 3


def ceiling_programs(capability: int) -> dict[Ceiling, Program]:
    """The ceilings that this architecture has, each with the program that measures it."""

    def program(name: str, entries: Sequence[str], macro: str = "", suffix: str = "") -> Program:
        files = ((name, Path(__file__).with_name(name).read_text()),)
        macros = ((macro, "1"),) if macro else ()
        return Program(name, files, macros, tuple(entries), f"sm_{capability}", arch_suffix=suffix)

    plain = program("ceilings.cu", _ENTRIES)
    programs: dict[Ceiling, Program] = {one: plain for one in Ceiling if not one.is_tensor and one is not Ceiling.CLOCK}
    if capability // 10 in (8, 9, 12):  # Turing has other shapes, and the large Blackwells need tcgen05 for their peak.
        for one in _TENSOR_DEPTH:
            if one is not Ceiling.TENSOR_FP8 or capability >= 89:
                suffix = "a" if capability == HOPPER else ""
                programs[one] = program("ceilings_tensor.cu", ["multiply_matrices"], one.name, suffix)
    return programs


@dataclass(frozen=True)
class Rate:
    """A ceiling as it was measured."""

    tried: tuple[float, ...]  # A second, for each shape of launch.
    clock_mhz: int | None
    rival: str  # What another process was doing to the GPU.


def measure_ceiling(device: Device, ceiling: Ceiling, binary: Binary) -> tuple[float, ...]:
    """The rate of each shape of launch that it tries. A wrong result is a Failure."""
    with ExitStack() as stack:
        return tuple(_Meter(device, binary, stack).rates(ceiling))


class _Meter:
    """One loaded program, and the memory that its launches need."""

    def __init__(self, device: Device, binary: Binary, stack: ExitStack) -> None:
        self._device = device
        self._stack = stack
        module = device.load(binary)
        stack.callback(device.unload, module)
        entries = _ENTRIES if binary.functions[1:] else ("multiply_matrices",)
        functions = (device.function(module, one.symbol, 0) for one in binary.functions)
        self._functions = dict(zip(entries, functions, strict=True))

    def rates(self, ceiling: Ceiling) -> list[float]:
        lanes = np.arange(32)
        match ceiling:
            case Ceiling.DRAM_READ:
                return self._reading(self._large_tiles(), 1, _READ_WAVES)
            case Ceiling.DRAM_WRITE:
                return self._writing(self._large_tiles())
            case Ceiling.DRAM_COPY:
                return self._copying(self._large_tiles() // 2)
            case Ceiling.L2:  # An L2 in two partitions may hold each line twice.
                sizes = (max(self._device.gpu.l2_bytes // part // _TILE_BYTES, 1) for part in (4, 8))
                return [rate for tiles in sizes for rate in self._reading(tiles, _L2_PASSES, [1])]
            case Ceiling.SHARED:
                loads = _STEPS * _ROUNDS
                return [self._computing("read_shared", 8 * loads, loads * (lanes + 1))]
            case Ceiling.INTEGER:
                return [self._computing("mix_bits", _STEPS * _ROUNDS * _CHAINS, _mixed_bits())]
            case Ceiling.FP32 | Ceiling.FP64:
                entry = "multiply_add<float>" if ceiling is Ceiling.FP32 else "multiply_add<double>"
                count = _STEPS * _ROUNDS * _CHAINS
                sums = count + _CHAINS * lanes + sum(range(_CHAINS))
                return [self._computing(entry, 2 * count, sums, struct.pack("f", 1))]
            case Ceiling.LAUNCH | Ceiling.GRAPH_LAUNCH:
                return [self._launching(ceiling is Ceiling.GRAPH_LAUNCH)]
            case _:
                count = _STEPS * _TENSOR_PRODUCTS * _TENSOR_SUMS
                sums = np.full(32, count + sum(range(_TENSOR_SUMS)))
                return [self._computing("multiply_matrices", 2 * _TENSOR_DEPTH[ceiling] * count, sums)]

    def _large_tiles(self) -> int:
        l2_bytes = max(self._device.gpu.l2_bytes, _TILE_BYTES)
        size = min(_MOST_L2_SIZES * l2_bytes, self._device.free_memory() * 3 // 4)
        if size < _LEAST_L2_SIZES * l2_bytes:
            raise Failure(Status.UNFIT, f"it needs {_LEAST_L2_SIZES} times the L2's size in free memory")
        return size // _TILE_BYTES

    def _reading(self, tiles: int, passes: int, waves: Sequence[int]) -> list[float]:
        data = self._written(tiles, seed=1)
        grids = (count * self._wave("read_words") for count in waves)
        size = passes * tiles * _TILE_BYTES
        return [size / self._read(data, tiles, 1, passes, blocks, self._least_s) for blocks in grids]

    def _writing(self, tiles: int) -> list[float]:
        data = self._allocate(tiles * _TILE_BYTES)
        rates = []
        for seed, blocks in enumerate((tiles, self._wave("write_words")), 1):
            launch = self._launch("write_words", blocks, "QII", data, tiles, seed)
            rates.append(tiles * _TILE_BYTES / self._least_s([launch]))
            self._check_words(data, tiles, seed)
        return rates

    def _copying(self, tiles: int) -> list[float]:
        to = self._written(tiles, seed=0)
        source = self._allocate(tiles * _TILE_BYTES)
        rates = []
        for seed, (entry, blocks) in enumerate({"copy_words<1>": 4 * tiles, "copy_words<4>": tiles}.items(), 1):
            self._device.launch(self._launch("write_words", tiles, "QII", source, tiles, seed))
            rates.append(2 * tiles * _TILE_BYTES / self._least_s([self._launch(entry, blocks, "QQ", to, source)]))
            self._check_words(to, tiles, seed)
        return rates

    def _computing(self, entry: str, work_a_thread: int, by_lane: np.ndarray, *more: bytes) -> float:
        blocks = _WAVES * self._wave(entry)
        results = self._zeros(8 * blocks * _THREADS)
        launch = self._launch(entry, blocks, "IQ", _STEPS, results)
        seconds = self._least_s([launch._replace(parameters=(*launch.parameters, *more))])
        found = np.frombuffer(self._device.download(results, 8 * blocks * _THREADS), np.int64).reshape(-1, 32)
        for warp, lane in np.argwhere(found != by_lane)[:1]:
            _require(entry, int(found[warp, lane]), int(by_lane[lane]))
        return blocks * _THREADS * work_a_thread / seconds

    def _launching(self, in_graph: bool) -> float:
        result = self._zeros(8)
        count = _GRAPH_LAUNCHES if in_graph else 1
        marks = [self._launch("leave_mark", 1, "QI", result, n + 1)._replace(block=Dim3(1)) for n in range(count)]
        timed = self._stack.enter_context(self._device.graph(marks)) if in_graph else marks
        head_start = self._launch("mix_bits", 1, "IQ", _STEPS, self._allocate(8 * _THREADS))  # For the host.
        seconds = self._least_s(timed, [head_start])
        _require("leave_mark", int.from_bytes(self._device.download(result, 8), "little"), count)
        return count / seconds

    def _written(self, tiles: int, seed: int) -> int:
        data = self._allocate(tiles * _TILE_BYTES)
        self._device.launch(self._launch("write_words", tiles, "QII", data, tiles, seed))
        return data

    def _check_words(self, data: int, tiles: int, seed: int) -> None:
        self._read(data, tiles, seed, 1, self._wave("read_words"), lambda call: self._device.time([call], [])[0])

    def _read(self, data: int, tiles: int, seed: int, passes: int, blocks: int, run: Callable[[Timed], float]) -> float:
        """What `run` gives for a launch that adds up the words. Their sum must be that of `write_words`."""
        size = 4 * blocks * _THREADS // 32
        sums = self._zeros(size)
        took = run([self._launch("read_words", blocks, "QIIQ", data, tiles, passes, sums)])
        words = tiles * _TILE_BYTES // 4
        right = passes * (_SPREAD * words * (words - 1) // 2 + seed * words)
        found = np.frombuffer(self._device.download(sums, size), np.uint32).sum(dtype=np.uint32)
        _require("read_words", int(found), right % 2**32)
        return took

    def _least_s(self, timed: Timed, before_each: Sequence[Launch] = ()) -> float:
        """Of as many calls as fit in a warm-up. The clocks may first have to rise, and may then be throttled."""
        end = time.monotonic() + time_limit("TUNER_WARM_UP", 0.1)
        samples = list[float]()
        while not samples or time.monotonic() < end:
            samples += self._device.time([timed] * _BURST, before_each)
        return max(min(samples), 1) / 1e9

    def _wave(self, entry: str) -> int:
        return self._device.gpu.sm_count * self._device.resident_blocks(self._functions[entry], _THREADS, 0)

    def _launch(self, entry: str, blocks: int, layout: str, *values: int) -> Launch:
        return Launch(self._functions[entry], Dim3(blocks), Dim3(_THREADS), 0, tuple(map(struct.pack, layout, values)))

    def _allocate(self, size: int) -> int:
        address = self._device.allocate(size)
        self._stack.callback(self._device.release, address)
        return address

    def _zeros(self, size: int) -> int:
        address = self._allocate(size)
        self._device.upload(address, np.zeros(size, np.uint8))
        return address


def _require(entry: str, found: int, right: int) -> None:
    if found != right:
        raise Failure(Status.WRONG, f"{entry} gave {found:,}, and not {right:,}")


def _mixed_bits() -> np.ndarray:
    """What `mix_bits` gives each lane. A chain's 32 lanes are one Python integer."""
    starts = (np.arange(1, 32 * _CHAINS + 1, dtype=np.uint32) * np.uint32(_SPREAD)).reshape(32, _CHAINS)
    x = [int.from_bytes(column.tobytes(), "little") for column in starts.T]
    for chain in list(range(_CHAINS)) * (_STEPS * _ROUNDS):
        x[chain] ^= x[(chain + 1) % _CHAINS] | x[(chain + 2) % _CHAINS]
    words = np.array([np.frombuffer(one.to_bytes(128, "little"), np.uint32) for one in x], np.int64)
    return np.asarray(words.sum(axis=0))
