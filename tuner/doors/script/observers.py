"""Kernel Tuner's observers. None runs beside a kernel: the engine takes the readings that they ask for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from tuner.api.caller import blaming
from tuner.device.replies import Sustained
from tuner.doors.script.cache_file import Result
from tuner.doors.script.library import observers as kinds
from tuner.doors.script.recipes import Params
from tuner.doors.script.support import unsupported
from tuner.errors import TunerError
from tuner.measure.scheduler import TrialScheduler
from tuner.model.space import Variant
from tuner.search.energy import measure_energy

_SENSORS = ("temperature", "core_freq", "mem_freq")  # As `Device.sensors` names them.
_OF_POWER = ("nvml_power", "nvml_energy", "power_readings")
_AROUND_A_LAUNCH = ("before_start", "after_start", "during", "after_finish")
_INSTEAD = "Of observers, NVMLObserver and RegisterObserver are, and one of your own that only reads `dev.num_regs`"
# Of `continuous_duration`. The lead-in and the wait for the energy counter's ticks take the rest.
_MEASURED_SHARE = 0.7


@dataclass
class Observers:
    """What a call's observers ask for."""

    sensors: list[str] = field(default_factory=list)
    saves_all: bool = False  # Each sensor also gives a list of its readings.
    power: list[str] = field(default_factory=list)
    seconds: float = 0.0  # Of launches back to back, for the power.
    of_the_code: list[Any] = field(default_factory=list)  # Observers that only ask about the compiled function.

    @classmethod
    def read(cls, given: Sequence[Any] | None, device: int) -> "Observers":
        wanted = cls()
        for observer in given or ():
            if callable(observer):
                observer = observer({"device": device, "platform": 0, "compiler": None, "lang": "CUDA"})
            if type(observer).__name__ == "NVMLObserver":
                wanted._add_nvml(observer, device)
            elif _only_gives_results(observer):
                wanted.of_the_code.append(observer)
            else:
                raise unsupported(f"The observer {type(observer).__name__}", _INSTEAD)
        return wanted

    def _add_nvml(self, observer: Any, device: int) -> None:
        """It is never given the device, since with `use_locked_clocks` it would then set the clocks."""
        if observer.device not in (None, device):
            raise unsupported("An NVMLObserver of another device", "The GPU that runs the kernel is always read")
        if others := [name for name in observer.observables if name not in _SENSORS]:
            raise unsupported(f"Observing {others[0]}", f"These are: {', '.join([*_SENSORS, *_OF_POWER])}")
        self.sensors += observer.observables
        self.saves_all |= bool(observer.save_all)
        if continuous := getattr(observer, "continuous_observer", None):
            self.power += continuous.observables
            self.seconds = max(self.seconds, continuous.continuous_duration)

    @property
    def names(self) -> list[str]:
        """Of what they add to a result. Only running an observer of the caller's own tells its names."""
        counts_registers = any(type(one).__name__ == "RegisterObserver" for one in self.of_the_code)
        return [*self.sensors, *self.power, *["num_regs"] * counts_registers]

    def observe(self, scheduler: TrialScheduler, variant: Variant, params: Params) -> Result:
        """After its trial. It may fail while its power is measured, and then there is nothing."""
        trial = scheduler.known[variant]
        if not trial.ok:
            return {}
        result = self._of_the_function(trial.registers, params)
        if self.sensors:
            timings = scheduler.log.timings
            twins = (one for twin, one in timings.items() if scheduler.known[twin].digest == trial.digest)
            result |= self._of_sensors((timings.get(variant) or next(twins)).sensors)
        if self.power:
            if not measure_energy(scheduler, {variant: _MEASURED_SHARE * self.seconds}):
                return {}
            result |= self._of_power(variant, scheduler.log.sustained.pop(variant))
        return result

    def _of_the_function(self, registers: int | None, params: Params) -> Result:
        """Each of Kernel Tuner's back ends has the count in another place."""
        function = SimpleNamespace(num_regs=registers)
        module = SimpleNamespace(func=function, get_function=lambda name: function)
        result = Result()
        for observer in self.of_the_code:
            with blaming(f"the observer {type(observer).__name__}"):
                observer.register_device(SimpleNamespace(num_regs=registers, func=function, current_module=module))
                observer.register_configuration(dict(params))
                result |= observer.get_results()
        return result

    def _of_sensors(self, readings: dict[str, float]) -> Result:
        if missing := [name for name in self.sensors if name not in readings]:
            raise TunerError(f"The observer cannot read {missing[0]}: NVML does not give it for this GPU.")
        lists = {f"{name}s": [readings[name]] for name in self.sensors if self.saves_all}
        return lists | {name: readings[name] for name in self.sensors}

    def _of_power(self, variant: Variant, held: Sustained) -> Result:
        if held.watts is None:
            raise TunerError(f"The observer has no reading for {variant}: {held.reason}.")
        values = dict(zip(_OF_POWER, (held.watts, held.joules, list(map(list, held.watts_over_time))), strict=True))
        under_load = {f"pwr_{name}": value for name, value in self._of_sensors(held.sensors).items()}
        return under_load | {name: values[name] for name in self.power}


def _only_gives_results(observer: object) -> bool:
    plain = kinds.BenchmarkObserver
    if not isinstance(observer, plain) or hasattr(observer, "process_output"):
        return False
    return all(getattr(type(observer), hook) is getattr(plain, hook) for hook in _AROUND_A_LAUNCH)
