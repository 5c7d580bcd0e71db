"""What the caller of a kernel passes to it."""

from dataclasses import dataclass
from enum import StrEnum

from tuner.model.elements import ElementType
from tuner.model.expr import Expr, Scope

VARIABLE_PATTERN = r"^[A-Za-z_][A-Za-z0-9_]*(::[A-Za-z_][A-Za-z0-9_]*)*$"
_ONE = Expr("1")


class Kind(StrEnum):
    """Where an argument lives, and who writes it."""

    INPUT = "input"
    OUTPUT = "output"
    INOUT = "inout"
    SCRATCH = "scratch"  # Device memory for the launches of one call. It is in `Kernel.scratch`, not in its arguments.
    HOST = "host"  # Reaches the kernel only through derived parameters.
    CONSTANT = "constant"  # Copied from the host to the __constant__ variable of its name.
    SCALAR = "scalar"
    DIMENSION = "dimension"

    def __init__(self, name: str) -> None:
        self.on_device = name in ("input", "output", "inout")
        self.in_host_memory = name in ("host", "constant")
        self.is_array = self.on_device or self.in_host_memory
        self.is_written = name in ("output", "inout")
        self.is_given = name not in ("output", "scratch", "dimension")  # The caller supplies its contents or its value.


@dataclass(frozen=True)
class Argument:
    """One argument of the function that the user calls."""

    name: str
    kind: Kind
    type: ElementType
    count: Expr = _ONE
    shape: tuple[Expr, ...] = ()  # Where it declares one. `count` is then the product.
    extents: tuple[Expr, ...] = ()  # The same in terms of the dimensions, where `shape` is for one problem only.
    dimension: str = ""  # The one whose value it carries.
    align: int = 1
    in_place: str | None = None  # The input that this output may overwrite.
    fill: int | None = None  # The byte that this output is set to before each call.
    rtol: float = 0.0
    atol: float = 0.0
    help: str = ""
    secret: bool = False
    advance: str | None = None  # The workload's function that gives its value for the next chunk.
    warn: str = ""  # The workload's function that looks at a caller's value, and may return a warning.
    refuse: str = ""  # The function that looks at a caller's value in host memory, and may say why it is refused.
    refuse_with: tuple[str, ...] = ()  # The other arguments that this function gets.
    nonce: bool = False  # No two calls may have the same value, as the replays of a CUDA graph would.
    verify: str | None = None  # The workload's function that judges this output, in place of a comparison.
    error_if_zero: str = ""  # What a call from Python raises if this output, of one element, is zero.
    partial: bool = False  # A call may leave some of this output as it was.
    compared: bool = True  # False for an `inout` that has no right answer. The kernel may write to it, or not.
    variable: str = ""  # The C++ name of the module's variable that holds it during a call.
    known_as: str = ""  # Its name in the user's source, where `name` is one of ours.

    @property
    def label(self) -> str:
        return self.known_as or self.name

    @property
    def variable_name(self) -> str:
        """Empty if no variable holds it."""
        return self.variable or (self.name if self.kind is Kind.CONSTANT else "")

    @property
    def is_read_first(self) -> bool:
        """Whether what it holds before a call matters."""
        return self.kind is not Kind.OUTPUT or self.fill is not None or self.partial

    @property
    def least_alignment(self) -> int:
        return max(self.align, self.type.alignment)

    @property
    def poisons(self) -> tuple[int | None, ...]:
        """As its type's. An output with a fill always starts from that."""
        return self.type.poisons if self.fill is None else (self.fill,)

    def poison(self, turn: int) -> int | None:
        return self.poisons[turn % len(self.poisons)]

    def array_shape(self, scope: Scope) -> tuple[int, ...]:
        """As Python gets it back."""
        return self.type.array_shape([extent.number(scope) for extent in self.shape or [self.count]])

    def size(self, scope: Scope) -> int:
        """In bytes."""
        return self.count.number(scope) * self.type.size

    def overflow(self, scope: Scope, capacity: int) -> str:
        """Empty if it fits its variable, which has so many bytes."""
        size = self.size(scope)
        if size <= capacity:
            return ""
        return f"{self.name} has {size:,} bytes, and the variable {self.variable_name} only {capacity:,}"


@dataclass(frozen=True)
class Derived:
    """A kernel parameter that the host computes, by a function in both workload.py and host.hpp."""

    name: str
    function: str
    of: tuple[str, ...]


@dataclass(frozen=True)
class Computed:
    """A whole number that follows from the variant, the problem and `sm_count`, such as how many blocks there are."""

    name: str
    type: ElementType
    value: Expr


@dataclass(frozen=True)
class Stream:
    """How a long input is cut into chunks: along one dimension, at multiples of `step`."""

    input: Argument
    output: Argument
    dimension: str
    step: Expr
    whole: bool = False  # The chunks are only gathered, and one call takes them all.
    other_inputs: tuple[Argument, ...] = ()  # Of such a call. They are given as arguments.
