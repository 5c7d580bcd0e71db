"""The shape of template.toml. docs/templates.md describes every key."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator

from tuner.model.arguments import VARIABLE_PATTERN, Kind
from tuner.model.space import MOST_KNOBS, MOST_VALUES

ENTRY_PATTERN = r"^[A-Za-z_][A-Za-z0-9_:]*(<[A-Za-z0-9_:<>, ]*>)?$"

Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=64)]
Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]*$", max_length=64)]
Entry = Annotated[str, StringConstraints(pattern=ENTRY_PATTERN, max_length=256)]
VariableName = Annotated[str, StringConstraints(pattern=VARIABLE_PATTERN, max_length=256)]
Word = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.]+$", max_length=64)]
Value = int | Word
KnobValue = int | Annotated[float, Field(allow_inf_nan=False)] | Word
Expression = int | str
if TYPE_CHECKING:
    KindName = str
else:  # As a literal, so that a mistake's message lists the choices.
    KindName = Literal[*(kind.value for kind in Kind)]


class Table(BaseModel):
    """Any table of the file. It takes no unknown key, and converts no value."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Conditional(Table):
    """A table that may apply to some kernels or variants only."""

    when: str | None = None


class KernelTable(Table):
    """[kernels.NAME]: one function, with its constants."""

    description: str = ""
    source: str | None = None
    entry: Entry | None = None
    constants: dict[Identifier, Value] = {}


class DimensionTable(Conditional):
    """[problem.NAME]: one size of the problem."""

    default: Expression | None = None  # Without one, the workload reads it from its data.
    min: Expression = 0
    max: Expression = 2**40
    multiple_of: Expression = 1
    bytes: bool = False
    scales: bool = True
    help: str = ""


class KnobTable(Conditional):
    """[knobs.NAME]: one choice that is tuned."""

    values: list[KnobValue] = Field(min_length=1, max_length=MOST_VALUES)
    default: KnobValue | None = None
    launch_only: bool = False
    family: bool = False
    scope: list[str] = Field([], max_length=64)
    help: str = ""

    @field_validator("scope", mode="before")
    @classmethod
    def _as_list(cls, scope: object) -> object:
        return [scope] if isinstance(scope, str) else scope


class RuleTable(Table):
    """[[rules]]: a condition on variants or on problems."""

    require: str
    because: str = "the template rules it out"


class TagTable(Conditional):
    """[tags.NAME]: a promise that some variants keep."""

    help: str = ""
    secrets: list[str] = []


class RequirementTable(Conditional):
    """[[requirements]]: the oldest architecture and compiler that some variants can have."""

    arch: str | None = None
    compiler: str | None = None
    because: str = "the template says so"


class PresetTable(Conditional):
    """[presets.NAME]: a variant with a name."""

    knobs: dict[str, KnobValue]
    description: str = ""


class ArgumentTable(Conditional):
    """[[arguments]]: one argument of the exported function."""

    name: Identifier
    kind: KindName
    type: str
    count: Expression = 1
    shape: list[Expression] | None = Field(None, min_length=1, max_length=8)
    dimension: Identifier | None = None
    align: int | None = Field(None, ge=1, le=256)
    in_place: Identifier | None = None
    fill: int | None = Field(None, ge=0, le=255)
    rtol: float | None = Field(None, ge=0, allow_inf_nan=False)
    atol: float | None = Field(None, ge=0, allow_inf_nan=False)
    verify: Identifier | None = None
    secret: bool = False
    advance: Identifier | None = None
    warn: Identifier | Literal[""] = ""
    refuse: Identifier | Literal[""] = ""
    refuse_with: list[Identifier] = []
    nonce: bool = False
    error_if_zero: str | None = None
    partial: bool = False
    variable: VariableName | None = None
    help: str = ""


class DerivedTable(Conditional):
    """[[derived]]: a kernel parameter that the host computes."""

    name: Identifier
    function: Identifier
    of: list[Identifier]


class ComputedTable(Table):
    """[computed.NAME]: a number with a name, for grids, scratch and the kernel's parameters."""

    value: Expression
    type: str = "int"


class PointerTable(Conditional):
    """[pointers.NAME]: a kernel parameter that points into the middle of an array."""

    array: Identifier
    offset: Expression


class TensorMapTable(Conditional):
    """[tensor_maps.NAME]: a kernel parameter that describes an array to the TMA unit."""

    array: Identifier
    box: list[Expression]
    shape: list[Expression] = []
    strides: list[Expression] = []
    element_strides: list[Expression] = []
    type: str = ""
    offset: Expression = 0
    swizzle: Expression = 0
    l2_promotion: Expression = 0
    oob_fill: str = "zero"
    in_memory: bool = False


class StructParameterTable(Conditional):
    """[struct_parameters.NAME]: a kernel parameter whose fields are other parameters."""

    fields: list[Identifier] = Field(min_length=1)


class LaunchTable(Table):
    """[launch]: the kernel's parameters, block, grid and shared memory."""

    parameters: list[Identifier]
    block: list[Expression] = Field(min_length=1, max_length=3)
    grid: list[Expression] = Field(min_length=1, max_length=3)
    shared_bytes: Expression = 0
    cooperative: bool = False
    starts_early: bool = False
    cluster: list[Expression] | None = Field(None, min_length=1, max_length=3)


class LaunchesTable(LaunchTable, Conditional):
    """[[launches]]: one of several, which run in order."""

    entry: Entry | None = None


class FlagTable(Conditional):
    """One of [compiler]'s flags that only some variants have."""

    flag: str


class CompilerTable(Table):
    """[compiler]: what NVRTC and nvcc need beyond the sources."""

    flags: list[FlagTable] = Field(default=[], max_length=64)
    include_folders: list[str] = Field(default=[], max_length=64)
    arch_specific: bool | None = None

    @field_validator("flags", mode="before")
    @classmethod
    def _as_tables(cls, flags: object) -> object:
        return [{"flag": one} if isinstance(one, str) else one for one in flags] if isinstance(flags, list) else flags


class StreamTable(Conditional):
    """[stream]: how a long input is cut into chunks, or why it cannot be."""

    dimension: Identifier | None = None
    step: Expression = 1
    whole: bool = False
    refused: str | None = None


class TypicalTable(Conditional):
    """[[typical]]: problems for `tune --typical`, written as for --problem."""

    problem: str


class HeatMapTable(Conditional):
    """[[heat_maps]]: two knobs that the report shows against each other."""

    rows: Identifier
    columns: Identifier
    given: dict[Identifier, Value] = {}


class QuoteTable(Conditional):
    """[[quoted]]: a published figure."""

    source: str
    device: str
    throughput: float = Field(gt=0, allow_inf_nan=False)
    unit: str
    per_watt: float | None = Field(None, gt=0, allow_inf_nan=False)


class TemplateFile(Table):
    """The whole of template.toml, with the files that it includes."""

    format: Literal[1]
    source: str | None = None
    macro_prefix: Identifier | Literal[""] = ""
    notice: str = ""
    kernels: dict[Name, KernelTable] = Field(min_length=1)
    problem: dict[Identifier, DimensionTable] = Field({}, max_length=16)
    typical: list[TypicalTable] = []
    knobs: dict[Identifier, KnobTable] = Field(min_length=1, max_length=MOST_KNOBS)
    rules: list[RuleTable] = []
    requirements: list[RequirementTable] = Field([], max_length=64)
    tags: dict[Name, TagTable] = {}
    presets: dict[Name, PresetTable] = {}
    structs: dict[Identifier, dict[Identifier, str]] = {}
    arguments: list[ArgumentTable]
    derived: list[DerivedTable] = []
    computed: dict[Identifier, ComputedTable] = Field({}, max_length=64)
    pointers: dict[Identifier, PointerTable] = Field({}, max_length=64)
    tensor_maps: dict[Identifier, TensorMapTable] = Field({}, max_length=64)
    struct_parameters: dict[Identifier, StructParameterTable] = Field({}, max_length=64)
    launch: LaunchTable | None = None
    launches: list[LaunchesTable] = Field([], max_length=64)
    compiler: CompilerTable = CompilerTable()
    stream: StreamTable | None = None
    heat_maps: list[HeatMapTable] = []
    quoted: list[QuoteTable] = []
