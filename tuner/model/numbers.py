"""The formats of single numbers, of which every element is made."""

import importlib
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

_NOT_IN_NUMPY = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


@dataclass(frozen=True)
class Number:
    """One integer or floating-point format."""

    dtype: str  # In NumPy, ml_dtypes and PyTorch.
    c_name: str
    size: int
    # What an output's bytes hold before a check, in turn. None stands for the complement of each right byte. No
    # tolerance lets the first through, but `max(out, v)` may swallow it; the others make a very high and a low value.
    poisons: tuple[int | None, ...]
    exponent_bits: int = 0  # An integer has none.
    rtol: float = 0.0  # The default tolerance.
    atol: float = 0.0
    header: str = ""  # The toolkit's, which declares it.

    @property
    def is_float(self) -> bool:
        return self.exponent_bits > 0

    @property
    def in_numpy(self) -> bool:
        return self.dtype not in _NOT_IN_NUMPY

    @property
    def epsilon(self) -> float:
        """The step from 1 to the next float."""
        return math.ldexp(1, self.exponent_bits + 1 - 8 * self.size)

    @property
    def smallest(self) -> float:
        """The step between the floats nearest to zero. Below the normal ones, float and double may be flushed."""
        least_normal = math.ldexp(1, 2 - 2 ** (self.exponent_bits - 1))
        return least_normal if self.size >= 4 else least_normal * self.epsilon

    @property
    def whole_numbers(self) -> range:
        """Those that an integer format holds."""
        count = 2 if self.dtype == "bool" else 256**self.size
        return range(-count // 2, count // 2) if self.dtype.startswith("int") else range(count)

    def numpy(self) -> "np.dtype[Any]":
        """Its library is loaded only now, so that listing kernels stays quick."""
        import numpy as np

        return np.dtype(self.dtype if self.in_numpy else getattr(importlib.import_module("ml_dtypes"), self.dtype))


def integer(bits: int, signed: bool) -> Number:
    name = f"int{bits}" if signed else f"uint{bits}"
    return Number(name, f"{name}_t", bits // 8, (None, 0x7F, 0x80) if signed else (None, 0xFF, 0x00))


BOOL = Number("bool", "bool", 1, (None, 1, 0))
# All ones is a NaN in each. The narrow ones may be a unit in the last place off, and bfloat16 two, as in PyTorch.
FLOAT = Number("float32", "float", 4, (0xFF, 0x7F, 0xFE), 8)
DOUBLE = Number("float64", "double", 8, (0xFF, 0x7F, 0xFE), 11)
HALF = Number("float16", "__half", 2, (0xFF, 0x7B, 0xFB), 5, 1e-3, 1e-5, "cuda_fp16.h")
BFLOAT16 = Number("bfloat16", "__nv_bfloat16", 2, (0xFF, 0x7F, 0xFE), 8, 1.6e-2, 1e-5, "cuda_bf16.h")
FP8_E4M3 = Number("float8_e4m3fn", "__nv_fp8_e4m3", 1, (0xFF, 0x7E, 0xFE), 4, 2**-3, 2**-9, "cuda_fp8.h")
FP8_E5M2 = Number("float8_e5m2", "__nv_fp8_e5m2", 1, (0xFF, 0x7B, 0xFB), 5, 2**-2, 2**-16, "cuda_fp8.h")
