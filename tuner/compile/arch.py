"""What each architecture offers a kernel, and whether a variant fits. Figures: CUDA's guide and CCCL."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from tuner.errors import unknown

UNKNOWN = "unknown"
KIB = 1024
MAX_THREADS = 1024  # In a block, on every architecture.
PORTABLE_SHARED = 48 * KIB  # Every GPU gives a block this much.
_REGISTERS_PER_PARTITION = 16384  # An SM has four partitions, and a warp lives in one.
_GENERATIONS_AHEAD = 8  # A number further past the table is taken for a typing mistake.
OLDEST_IN_CUDA_13 = 75
CU12_REMEDY = "Install CUDA 12's compiler: pip install 'kernel-variant-tuner[cu12]', or in a checkout '.[cu12]'."


class BlockLimits(NamedTuple):
    """How many blocks each of an SM's resources has room for."""

    blocks: int
    warps: int
    registers: int
    shared: int


@dataclass(frozen=True)
class Arch:
    """The limits of one architecture's SM."""

    capability: int  # 90 for sm_90, and 0 for the GPU of imported results that do not say.
    shared_per_block: int
    shared_per_sm: int
    threads_per_sm: int
    blocks_per_sm: int

    @property
    def name(self) -> str:
        return f"sm_{self.capability}" if self.capability else UNKNOWN

    def misfit(self, threads: int, shared_bytes: int) -> str | None:
        """Why a block cannot run here, if it cannot."""
        if not 0 < threads <= MAX_THREADS:
            return f"needs {threads:,} threads a block; {self.name} allows 1 to {MAX_THREADS:,}"
        if not 0 <= shared_bytes <= self.shared_per_block:
            return (
                f"needs {shared_bytes:,} bytes of shared memory a block; {self.name} allows {self.shared_per_block:,}"
            )
        return None

    def resident_blocks(self, threads: int, registers: int, shared_bytes: int) -> int:
        return min(self.block_limits(threads, registers, shared_bytes))

    def block_limits(self, threads: int, registers: int, shared_bytes: int) -> BlockLimits:
        warps = -(-threads // 32)
        by_registers = _REGISTERS_PER_PARTITION // _round_up(max(registers, 1) * 32, 256) * 4 // warps
        reserved, step = (KIB, 128) if self.capability >= 80 else (0, 256)
        by_shared = self.shared_per_sm // _round_up(max(shared_bytes + reserved, 1), step)
        return BlockLimits(self.blocks_per_sm, self.threads_per_sm // 32 // warps, by_registers, by_shared)

    def occupancy(self, threads: int, registers: int, shared_bytes: int) -> float:
        """Theoretical occupancy, in percent."""
        resident = self.resident_blocks(threads, registers, shared_bytes)
        return 100 * resident * _round_up(threads, 32) / self.threads_per_sm


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step


ARCHITECTURES = {
    arch.name: arch
    for arch in (
        Arch(50, 48 * KIB, 64 * KIB, 2048, 32),
        Arch(52, 48 * KIB, 96 * KIB, 2048, 32),
        Arch(53, 48 * KIB, 64 * KIB, 2048, 32),
        Arch(60, 48 * KIB, 64 * KIB, 2048, 32),
        Arch(61, 48 * KIB, 96 * KIB, 2048, 32),
        Arch(62, 48 * KIB, 64 * KIB, 2048, 32),
        Arch(70, 96 * KIB, 96 * KIB, 2048, 32),
        Arch(72, 96 * KIB, 96 * KIB, 2048, 32),
        Arch(75, 64 * KIB, 64 * KIB, 1024, 16),
        Arch(80, 163 * KIB, 164 * KIB, 2048, 32),
        Arch(86, 99 * KIB, 100 * KIB, 1536, 16),
        Arch(87, 163 * KIB, 164 * KIB, 1536, 16),
        Arch(88, 99 * KIB, 100 * KIB, 1536, 16),
        Arch(89, 99 * KIB, 100 * KIB, 1536, 24),
        Arch(90, 227 * KIB, 228 * KIB, 2048, 32),
        Arch(100, 227 * KIB, 228 * KIB, 2048, 32),
        Arch(103, 227 * KIB, 228 * KIB, 2048, 32),
        Arch(107, 227 * KIB, 228 * KIB, 1024, 16),
        Arch(110, 227 * KIB, 228 * KIB, 1536, 24),
        Arch(120, 99 * KIB, 100 * KIB, 1536, 24),
        Arch(121, 99 * KIB, 100 * KIB, 1536, 24),
    )
}


def portable(capability: int) -> Arch:
    """The limits that every GPU meets, under the name of one."""
    return Arch(capability, PORTABLE_SHARED, PORTABLE_SHARED, 1024, 16)


def parse_arch(text: str, or_newer: bool = False) -> Arch:
    """Reads sm_90, sm90, sm_90a, 90 or 9.0. One that only NVRTC knows gets portable limits.

    So do the next few generations, with `or_newer`.
    """
    match = re.fullmatch(r"(?:sm|compute)?[_-]?([0-9]{1,2})\.?([0-9])[af]?", text.strip().lower())
    name = f"sm_{match[1]}{match[2]}" if match else text
    newest = max(arch.capability for arch in ARCHITECTURES.values())
    if or_newer and match and newest < capability_of(name) < newest + _GENERATIONS_AHEAD * 10:
        return portable(capability_of(name))
    if name not in ARCHITECTURES:
        from tuner.compile.nvrtc import Nvrtc  # It takes a while to load.

        if match and capability_of(name) in Nvrtc().capabilities():
            return portable(capability_of(name))
        raise unknown("architecture", name, ARCHITECTURES)
    return ARCHITECTURES[name]


def capability_of(name: str) -> int:
    return 0 if name == UNKNOWN else int(name.removeprefix("sm_"))


def distance(a: int, b: int) -> tuple[bool, int]:
    """Orders compute capabilities by how alike they are: the same generation first."""
    return a // 10 != b // 10, abs(a - b)
