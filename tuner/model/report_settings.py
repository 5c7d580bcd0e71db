"""What a template asks its reports to show."""

from dataclasses import dataclass
from itertools import product

from tuner.model.expr import Value
from tuner.model.space import Space, Variant


@dataclass(frozen=True)
class Quote:
    """A figure that someone else published."""

    source: str
    device: str
    throughput: float
    unit: str
    per_watt: float | None


@dataclass(frozen=True)
class HeatMap:
    """Two knobs that the report shows against each other."""

    rows: str
    columns: str
    given: tuple[tuple[str, Value], ...]  # Knob values under which those two apply.

    def plane(self, space: Space, through: Variant) -> list[Variant]:
        """The variants that differ from `through` in the two knobs and in `given` alone. Empty if either is idle."""
        base = through.values | dict(self.given)
        if not (own := space.complete(base).values).keys() >= {self.rows, self.columns}:
            return []
        pairs = product(*(space.knob(name).around(own[name]) for name in (self.rows, self.columns)))
        variants = (space.complete(base | {self.rows: row, self.columns: column}) for row, column in pairs)
        return [variant for variant in dict.fromkeys(variants) if variant in space]
