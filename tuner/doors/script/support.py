"""Refusing, by name, what Kernel Tuner has and this tuner does not."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from numbers import Integral
from typing import Any

from tuner.errors import BadInput
from tuner.store.imported import kernel_name

_CUDA = ("CUDA", "NVCUDA", "CUPY", "PYCUDA")  # Kernel Tuner's back ends for one and the same language.
_OF_POWER = ("nvml_power", "nvml_energy")
_SET_THE_GPU = ("nvml_", "tegra_", "cuda_sm_percentage")


@dataclass(frozen=True)
class Power:
    """What the observers ask for."""

    observables: tuple[str, ...] = ()
    seconds: float = 0.0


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
        logging.basicConfig(filename=f"{kernel_name(str(name))}{datetime.now():%Y%m%d-%H:%M:%S}.log", level=level)


def wanted_power(observers: Sequence[Any] | None, device: int) -> Power:
    """An NVMLObserver is only read for what it asks. The engine takes the readings."""
    observables, seconds = list[str](), 0.0
    for observer in observers or ():
        if callable(observer):
            observer = observer({"device": device, "platform": 0, "compiler": None, "lang": "CUDA"})
        instead = f"Of observers, only NVMLObserver is, for {' and '.join(_OF_POWER)}"
        if type(observer).__name__ != "NVMLObserver":
            raise unsupported(f"The observer {type(observer).__name__}", instead)
        if observer.device not in (None, device):
            raise unsupported("An NVMLObserver of another device", "The GPU that runs the kernel is always read")
        continuous = getattr(observer, "continuous_observer", None)
        observables += [*observer.observables, *(continuous.observables if continuous else ())]
        seconds = max(seconds, continuous.continuous_duration if continuous else 0)
        if others := [name for name in observables if name not in _OF_POWER]:
            raise unsupported(f"Observing {others[0]}", instead)
    return Power(tuple(observables), seconds)
