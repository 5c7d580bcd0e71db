"""Refusing, by name, what Kernel Tuner has and this tuner does not."""

import logging
from collections.abc import Iterable
from datetime import datetime
from numbers import Integral

from tuner.errors import BadInput

_CUDA = ("CUDA", "NVCUDA", "CUPY", "PYCUDA")  # Kernel Tuner's back ends for one and the same language.
_SET_THE_GPU = ("nvml_", "tegra_", "cuda_sm_percentage")


class _Unset(float):
    """A default that can be told from the same number as a caller gives it."""


USUAL_ATOL = _Unset(1e-6)


def unsupported(what: str, instead: str = "Use Kernel Tuner itself for that") -> BadInput:
    return BadInput(f"{what} is not supported. {instead}.")


def check_options(lang: str | None, platform: int, texmem_args: object, compiler: object, device: object) -> None:
    if not isinstance(device, Integral):
        raise BadInput(f"device must be a GPU's number, not {device!r}.")
    if lang is not None and str(lang).upper() not in _CUDA:
        raise unsupported(f"lang={lang!r}", "Only CUDA kernels are")
    if texmem_args:
        raise unsupported("texmem_args, for textures,")
    if platform != 0:
        raise unsupported("platform, which is for OpenCL,", "Choose the GPU with device")
    if compiler is not None:
        raise unsupported("compiler, which is for host code,", "NVRTC compiles the kernels")


def check_knobs(names: Iterable[str]) -> None:
    for name in names:
        if not isinstance(name, str) or not name:
            raise BadInput(f"A tunable parameter's name must be text, not {name!r}.")
        if name.startswith(_SET_THE_GPU):
            raise unsupported(f"The tunable parameter {name}", "This tuner never changes a GPU's settings")


def start_log(name: str, level: int | None) -> None:
    if level:
        from tuner.store.imported import kernel_name  # It is slow to load, and the GPU waits for this module.

        logging.basicConfig(filename=f"{kernel_name(str(name))}{datetime.now():%Y%m%d-%H:%M:%S}.log", level=level)
