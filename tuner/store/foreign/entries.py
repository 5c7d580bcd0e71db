"""What another tuner's file holds, whatever its format, and the units that such files use."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeGuard

from tuner.errors import BadInput, shorten
from tuner.model.space import MOST_KNOBS, MOST_VALUES
from tuner.model.status import Status

NO_TIME = "the file gives no time"
_LARGEST = 1e19  # Old caches give a failure 1e20.
_MILLISECONDS = {
    r"s|sec(ond)?s?": 1e3,
    r"ms|mill?isec(ond)?s?": 1.0,
    r"[uµμ]s|microsec(ond)?s?": 1e-3,
    r"ns|nanosec(ond)?s?": 1e-6,
}
_JOULES = {r"j|joules?": 1.0, r"kj": 1e3, r"mj|millijoules?": 1e-3, r"[uµμ]j|microjoules?": 1e-6, r"wh": 3600.0}
_ENERGY = re.compile(r"([a-z]+_)?energy", re.IGNORECASE)  # Kernel Tuner puts its observer first, as in nvml_energy.


@dataclass(frozen=True)
class Entry:
    """One variant in another tuner's file."""

    values: Mapping[str, object]
    status: Status
    milliseconds: float = math.inf
    reason: str = ""
    metrics: Mapping[str, object] = field(default_factory=dict)
    timestamp: object = None
    joules: float | None = None
    scores: Mapping[str, float] = field(default_factory=dict)  # Its values of the objectives.


@dataclass(frozen=True)
class Foreign:
    """Another tuner's results for one kernel, GPU and problem."""

    tool: str
    entries: list[Entry]
    kernel: object  # These four are None where the file does not say.
    gpu: object
    arch: object
    problem: object
    torn: bool = False  # Its last entry was cut short, and is left out.
    objectives: Sequence[str] = ()  # What it was tuned for. The first chose its winner.
    higher_is_better: Mapping[str, bool] = field(default_factory=dict)  # By objective, where the file says.

    def with_direction(self, higher_is_better: bool | None) -> "Foreign":
        """Of its first objective, as the user states it."""
        if higher_is_better is None or not self.objectives:
            return self
        return replace(self, higher_is_better={**self.higher_is_better, self.objectives[0]: higher_is_better})

    @property
    def untimed(self) -> int:
        """Entries with neither a failure nor a time."""
        return sum(entry.reason == NO_TIME for entry in self.entries)

    @cached_property
    def knobs(self) -> list[str]:
        """Their names. It refuses trials that make no space within the limits."""
        if not self.entries:
            raise BadInput("it has no trials.")
        if self.untimed and not any(entry.status is Status.OK for entry in self.entries):
            tuned_for = f" Its objective is {shorten(self.objectives[0], 40)!r}." if self.objectives else ""
            raise BadInput(f"it has no times, and every result here needs one.{tuned_for}")
        names = list(self.entries[0].values)
        if not (0 < len(names) <= MOST_KNOBS and all(names)):
            raise BadInput(f"it has {len(names)} knobs. It needs 1 to {MOST_KNOBS}, each with a name.")
        if any(entry.values.keys() != set(names) for entry in self.entries):
            raise BadInput("its trials do not all have the same knobs.")
        for name in names:
            if len({repr(entry.values[name]) for entry in self.entries}) > MOST_VALUES:
                raise BadInput(f"its knob {shorten(name)!r} has over {MOST_VALUES:,} values.")
        return names


def number_if_any(value: Any) -> Any:
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def is_amount(value: object) -> TypeGuard[float]:
    """Whether it can be a time or an energy."""
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < _LARGEST


def in_milliseconds(unit: str) -> float:
    return _factor(unit, _MILLISECONDS, "times")


def is_unit_of_time(unit: object) -> bool:
    return _factor_if_any(unit, _MILLISECONDS) is not None


def is_energy(name: object) -> bool:
    return bool(_ENERGY.fullmatch(str(name)))


def joules_of(measured: Mapping[str, tuple[object, str]], objectives: Sequence[str]) -> float | None:
    """`measured` has values and their units, by name. Of several energies, the objective counts."""
    energies = [name for name, (_, unit) in measured.items() if is_energy(name) or _factor_if_any(unit, _JOULES)]
    for name in sorted(energies, key=lambda name: name not in objectives):
        value, unit = measured[name]
        if is_amount(amount := number_if_any(value)):
            return amount * _factor(unit or "J", _JOULES, "energies")
    return None


def _factor(unit: str, factors: Mapping[str, float], what: str) -> float:
    factor = _factor_if_any(unit, factors)
    if factor is None:
        raise BadInput(f"its {what} are in {shorten(unit)!r}, which is no unit that this release knows.")
    return factor


def _factor_if_any(unit: object, factors: Mapping[str, float]) -> float | None:
    spelt = str(unit).strip().lower()
    return next((factor for spellings, factor in factors.items() if re.fullmatch(spellings, spelt)), None)
