"""What can be learnt without a CUDA context. NVML is only ever read, and all of it is optional."""

import contextlib
import ctypes
import os
import time
from pathlib import Path

from tuner.device.interface import Conditions, NoEnergyCounter

_BUSY_PERCENT = 10  # A desktop on the same GPU takes a few.
_LOAD_LINGERS_S = 2.0  # NVML averages the load over periods of up to a second.
_POLL_S = 0.02  # Finer than NVML's own sampling of utilization.
_THROTTLE_BITS = {0x04: "power cap", 0x08: "hardware slowdown", 0x60: "temperature", 0x80: "power brake"}  # NVML's.


def driver_present() -> bool:
    if Path("/proc/driver/nvidia/version").exists():
        return True
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return not str(error).startswith("libcuda.so.1: cannot open shared object file")
    return True


def glance(index: int) -> tuple[str, int] | None:
    """The model and compute capability, when all GPUs are alike: NVML's numbering is not CUDA's."""
    import pynvml

    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    models = set()
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
        for handle in map(pynvml.nvmlDeviceGetHandleByIndex, range(count)):
            with contextlib.suppress(pynvml.NVMLError_NotSupported):
                if pynvml.nvmlDeviceGetMigMode(handle)[0]:
                    return None
            major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
            models.add((str(pynvml.nvmlDeviceGetName(handle)), 10 * major + minor))
    except pynvml.NVMLError:
        return None
    return models.pop() if len(models) == 1 and index < count else None


class Monitor:
    """One GPU's clock, throttling and energy, found by UUID."""

    def __init__(self, uuid: str) -> None:
        import pynvml

        self._nvml = pynvml
        self._handle = None
        self._is_slice = False
        self.driver_version = ""
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self.driver_version = pynvml.nvmlSystemGetDriverVersion()
            try:
                self._handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
            except pynvml.NVMLError_NotFound:
                self._is_slice = True
                mig_slice = pynvml.nvmlDeviceGetHandleByUUID(f"MIG-{uuid}")
                self._handle = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(mig_slice)

    def conditions(self) -> Conditions:
        if self._handle is None:
            return Conditions()
        try:
            clock = self._nvml.nvmlDeviceGetClockInfo(self._handle, self._nvml.NVML_CLOCK_SM)
            reasons = self._nvml.nvmlDeviceGetCurrentClocksEventReasons(self._handle)
        except self._nvml.NVMLError:
            return Conditions()
        return Conditions(clock, ", ".join(name for bits, name in _THROTTLE_BITS.items() if reasons & bits))

    def sensors(self) -> dict[str, float]:
        if self._handle is None:
            return {}
        nvml = self._nvml
        questions = {
            "temperature": (nvml.nvmlDeviceGetTemperature, nvml.NVML_TEMPERATURE_GPU),
            "core_freq": (nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_GRAPHICS),
            "mem_freq": (nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_MEM),
        }
        readings = {}
        for name, (ask, which) in questions.items():
            with contextlib.suppress(nvml.NVMLError):
                readings[name] = float(ask(self._handle, which))
        return readings

    def rival(self) -> str:
        """Process ids mean nothing in a container, so this waits for the load to fall instead."""
        if self._handle is None or self._is_slice or self._is_alone():
            return ""
        deadline = time.monotonic() + _LOAD_LINGERS_S
        with contextlib.suppress(self._nvml.NVMLError):
            while (busy := self._nvml.nvmlDeviceGetUtilizationRates(self._handle).gpu) >= _BUSY_PERCENT:
                if time.monotonic() > deadline:
                    return f"another process kept the GPU {busy}% busy"
                time.sleep(_POLL_S)
        return ""

    def _is_alone(self) -> bool:
        try:
            computing = self._nvml.nvmlDeviceGetComputeRunningProcesses(self._handle)
            return len(computing) == 1 and not self._nvml.nvmlDeviceGetGraphicsRunningProcesses(self._handle)
        except self._nvml.NVMLError:
            return False

    def joules(self) -> float:
        if self._handle is None:
            raise NoEnergyCounter("NVML cannot find this GPU")
        if self._is_slice:
            raise NoEnergyCounter("NVML cannot tell one MIG slice's energy from the others'")
        try:
            return float(self._nvml.nvmlDeviceGetTotalEnergyConsumption(self._handle)) / 1000
        except self._nvml.NVMLError as error:
            raise NoEnergyCounter(f"NVML has no energy counter for this GPU ({error})") from error

    def power_limit(self) -> float | None:
        with contextlib.suppress(self._nvml.NVMLError):
            return float(self._nvml.nvmlDeviceGetEnforcedPowerLimit(self._handle)) / 1000 if self._handle else None
        return None
