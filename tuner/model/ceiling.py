"""The things that a GPU can do only so fast."""

from enum import StrEnum


class Ceiling(StrEnum):
    """Each is a rate a second: of bytes, of a thread's operations, or of launches. A multiply-add is two operations."""

    DRAM_READ = "dram_read"
    DRAM_WRITE = "dram_write"
    DRAM_COPY = "dram_copy"  # Of the bytes read and the bytes written together.
    L2 = "l2"
    SHARED = "shared"
    INTEGER = "integer"
    FP32 = "fp32"
    FP64 = "fp64"
    LAUNCH = "launch"  # Of an empty kernel, alone between two events.
    GRAPH_LAUNCH = "graph_launch"
    TENSOR_FP16 = "tensor_fp16"
    TENSOR_BF16 = "tensor_bf16"
    TENSOR_TF32 = "tensor_tf32"
    TENSOR_FP8 = "tensor_fp8"
    TENSOR_INT8 = "tensor_int8"
    CLOCK = "clock"  # The SMs' cycles, while the others were measured.

    @property
    def is_tensor(self) -> bool:
        return self.startswith("tensor_")


UNKNOWN_WORK = "unknown"  # In place of a ceiling, for instructions that none of them covers.
