"""Where there is no right answer: comparing each variant's outputs with those of the first that ran."""

from tuner.device.checks import Buffer
from tuner.device.device_case import DeviceCase
from tuner.model.space import Variant


class Agreement:
    """Keeps the first variant's outputs on the device."""

    def __init__(self, case: DeviceCase) -> None:
        self._case = case
        self._outputs: dict[str, Buffer] = {}
        self._first: Variant | None = None

    def disagreement(self, variant: Variant) -> str:
        """Directly after the variant's check. Empty if it agrees."""
        if self._first is None:
            self._first = variant
            self._outputs = self._case.copy_outputs()
        difference = self._case.difference_from(self._outputs)
        return f"against {self._first}, {difference}" if difference else ""
