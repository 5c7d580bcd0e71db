"""A launch as one of ncu's pages has it, before its numbers are read."""

import re
from dataclasses import dataclass, field

from tuner.profile.metrics import metric_labelled

GPU_NAME = "device__attribute_display_name"
METRIC_NAME = re.compile(r"\w+__\w+\S*|memory_\w+")

_LABEL_AND_NAME = re.compile(rf".* \(({METRIC_NAME.pattern})\)")


@dataclass
class PrintedLaunch:
    """A kernel's name, its compute capability if the page has that, and its cells as text."""

    kernel: str
    capability: str = ""
    cells: dict[str, tuple[str, str]] = field(default_factory=dict)  # Text and unit, by metric or label.

    def add(self, label: str, text: str, unit: str) -> None:
        """`label` is a metric's name, its label on the details page, or both, as in `Label (name)`."""
        label, unit = label.strip(), unit.strip()
        both = _LABEL_AND_NAME.fullmatch(label)
        name = (both[1] if both else label).lower()
        self.cells[name if METRIC_NAME.fullmatch(name) else metric_labelled(label, unit) or label] = text, unit
