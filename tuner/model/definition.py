"""A kernel that was given from Python, as plain data. The database keeps this in place of a template.

It is stored as JSON, so these classes only gain fields, each with a default. It holds none of the caller's data.
"""

from dataclasses import dataclass, field

from tuner.model.arguments import Kind
from tuner.model.expr import Value

# A fingerprint of such a kernel starts with one of these.
FROM_PYTHON = "python-"
UNCHECKED = "python-unchecked-"


@dataclass(frozen=True)
class Parameter:
    """One argument of the exported function."""

    name: str
    kind: Kind
    type: str  # A name in ELEMENT_TYPES, or bytesN for a struct of that size.
    shape: tuple[int, ...] = ()  # As it was tuned.
    extents: tuple[str, ...] = ()  # The same in terms of the dimensions, where that was declared.
    dimension: str = ""
    align: int = 1
    fill: int | None = None
    rtol: float = 0.0
    atol: float = 0.0
    compared: bool = True
    verified: bool = False  # It goes to a function of the caller's.


@dataclass(frozen=True)
class Recipe:
    """How a variant is compiled and launched. Its extents are expressions."""

    entry: str
    block: tuple[str, ...]
    grid: tuple[str, ...]
    shared_bytes: str = "0"
    macros: dict[str, str] = field(default_factory=dict)
    sources: int = 0  # Its place in `Definition.sources`.


@dataclass(frozen=True)
class Returned:
    """What a decorated function returns."""

    names: tuple[str, ...]
    container: str  # "tuple", "list", or empty for one array or none.


@dataclass(frozen=True)
class Definition:
    """The kernel of one run, at the problem of that run."""

    name: str
    fingerprint: str
    problem: dict[str, int]
    knobs: dict[str, tuple[Value, ...]]
    sources: list[dict[str, str]]  # Each has the entry file first. Generated code has one for each text.
    arguments: tuple[Parameter, ...]
    parameters: tuple[str, ...]  # The kernel's, in order.
    recipe: Recipe  # For every variant, unless they are `listed`.
    listed: dict[str, Recipe] = field(default_factory=dict)  # By variant, where Python functions decide.
    rules: tuple[str, ...] = ()
    launch_only: tuple[str, ...] = ()  # Knobs.
    flags: tuple[str, ...] = ()
    arch_suffix: str = ""
    returned: Returned | None = None
    settings: dict[str, int] = field(default_factory=dict)  # Scalars that decide the outputs' shapes.
