"""A tensor map as a kernel declares it, and the rules that cuTensorMapEncodeTiled has for one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from tuner.errors import BadInput, unknown
from tuner.model.arguments import Argument
from tuner.model.elements import ELEMENT_TYPES, ElementType
from tuner.model.expr import Expr, Scope, constant, product
from tuner.model.parameter import Address, Descriptor, Tiling
from tuner.model.space import Rule

ALIGNMENT = 16  # Of a tensor's start, of its strides, and of a row of its box.
MOST_AXES = 5
SWIZZLES = (0, 32, 64, 128)  # Bytes, in the order of CUtensorMapSwizzle.
L2_PROMOTIONS = (0, 64, 128, 256)  # Bytes, in the order of CUtensorMapL2promotion.
OOB_FILLS = ("zero", "nan")  # In the order of CUtensorMapFloatOOBfill.
_LARGEST_BOX = 256
_LARGEST_EXTENT = 2**31
_LARGEST_ELEMENT_STRIDE = 8
_STRIDE_LIMIT = 2**40  # Bytes.
_ZERO = constant(0)
_ONE = constant(1)


class DataType(NamedTuple):
    """One of CUtensorMapDataType."""

    code: int
    size: int
    is_float: bool = False


DATA_TYPES = {
    "uint8_t": DataType(0, 1),
    "uint16_t": DataType(1, 2),
    "uint32_t": DataType(2, 4),
    "int32_t": DataType(3, 4),
    "uint64_t": DataType(4, 8),
    "int64_t": DataType(5, 8),
    "half": DataType(6, 2, True),
    "float": DataType(7, 4, True),
    "double": DataType(8, 8, True),
    "bfloat16": DataType(9, 2, True),
    "float_ftz": DataType(10, 4, True),
    "tfloat32": DataType(11, 4, True),
    "tfloat32_ftz": DataType(12, 4, True),
}


@dataclass(frozen=True)
class TensorMap:
    """A kernel parameter that describes an array to the TMA unit. Axes are outermost first, and count elements."""

    name: str
    array: str
    box: tuple[Expr, ...]
    shape: tuple[Expr, ...] = ()  # This, the strides and the type have defaults, which `over` fills in.
    strides: tuple[Expr, ...] = ()
    element_strides: tuple[Expr, ...] = ()
    type: str = ""
    offset: Expr = _ZERO
    swizzle: Expr = _ZERO  # In bytes.
    l2_promotion: Expr = _ZERO  # In bytes.
    oob_fill: str = OOB_FILLS[0]
    in_memory: bool = False  # The kernel takes a pointer to it.

    @property
    def operands(self) -> tuple[str, ...]:
        return (self.array,)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        axes = *self.box, *self.shape, *self.strides, *self.element_strides
        return *axes, self.offset, self.swizzle, self.l2_promotion

    @property
    def data_type(self) -> DataType:
        return DATA_TYPES[self.type]

    def over(self, array: Argument) -> Self:
        """With the defaults that follow from its array."""
        name = self.type or _type_for(array.type)
        if name not in DATA_TYPES:
            raise unknown("type of a tensor map", name, DATA_TYPES)
        if not self.shape and DATA_TYPES[name].size != array.type.size:
            raise BadInput(f"{self.array} holds {array.type} and its tensor map {name}, so the map needs a `shape`.")
        shape = self.shape or _shape_of(array)
        steps = self.element_strides or (_ONE,) * len(shape)
        whole = replace(self, type=name, shape=shape, strides=self.strides or _row_major(shape), element_strides=steps)
        whole._check()
        return whole

    def _check(self) -> None:
        """Raises if no knob or size can make it right."""
        rank = len(self.shape)
        if not 1 <= rank <= MOST_AXES:
            raise BadInput(f"a tensor map has 1 to {MOST_AXES} axes, and {self.name} has {rank}.")
        for key, axes in (("box", self.box), ("strides", self.strides), ("element_strides", self.element_strides)):
            if len(axes) != rank:
                shape = ", ".join(extent.text for extent in self.shape)
                raise BadInput(f"{self.name} has the shape ({shape}), so its `{key}` needs {rank}, not {len(axes)}.")
        if self.oob_fill not in OOB_FILLS:
            raise unknown("oob_fill", self.oob_fill, OOB_FILLS)
        if self.oob_fill == "nan" and not self.data_type.is_float:
            raise BadInput(f"only a map of floats can fill with NaN, and {self.name} is of {self.type}.")

    def is_all_of(self, array: Argument) -> bool:
        """Whether its shape, strides and offset are the defaults, whatever the problem is."""
        if self.data_type.size != array.type.size:
            return False
        usual = replace(self, shape=_shape_of(array), strides=_row_major(_shape_of(array)), offset=_ZERO)
        return [one.text for one in usual.expressions] == [one.text for one in self.expressions]

    def rules(self, array_bytes: Expr | None) -> Iterator[Rule]:
        """What the driver demands, and with `array_bytes` that the tensor lies within its array."""
        size = self.data_type.size
        *outer, innermost = self.strides
        row = f"{self.box[-1].operand} * {size}"
        swizzle = self.swizzle.operand

        def rule(template: str, values: Iterable[Expr], demand: str) -> Rule:
            tests = dict.fromkeys(template.format(one.operand) for one in values)
            return Rule(Expr(" and ".join(tests) or "1"), f"the tensor map {self.name} needs {demand}")

        yield rule(f"1 <= {{}} <= {_LARGEST_BOX}", self.box, f"a box of 1 to {_LARGEST_BOX} elements each way")
        yield rule(f"{row} % {ALIGNMENT} == 0", [_ONE], f"a box whose rows are a multiple of {ALIGNMENT} bytes")
        yield rule(f"{{}} in {SWIZZLES}", [self.swizzle], f"a swizzle of {_either(SWIZZLES)} bytes")
        yield rule(f"{swizzle} == 0 or {row} <= {swizzle}", [_ONE], "a box whose rows are no wider than its swizzle")
        yield rule(
            f"{{}} in {L2_PROMOTIONS}", [self.l2_promotion], f"an l2_promotion of {_either(L2_PROMOTIONS)} bytes"
        )
        yield rule(f"1 <= {{}} <= {_LARGEST_EXTENT}", self.shape, "extents from 1 to 2^31")
        yield rule("{} == 1", [innermost, self.element_strides[-1]], "both strides of its last axis to be 1")
        yield rule(f"{{}} * {size} % {ALIGNMENT} == 0", outer, f"strides that are multiples of {ALIGNMENT} bytes")
        yield rule(f"0 <= {{}} < {_STRIDE_LIMIT // size}", outer, "strides from 0 to under 2^40 bytes")
        most = _LARGEST_ELEMENT_STRIDE
        yield rule(f"1 <= {{}} <= {most}", self.element_strides, f"element_strides from 1 to {most}")
        yield rule(
            f"{{0}} >= 0 and {{0}} * {size} % {ALIGNMENT} == 0",
            [self.offset],
            f"an offset that is a multiple of {ALIGNMENT} bytes, and not negative",
        )
        if array_bytes is not None:
            steps = (
                f"({one.operand} - 1) * {step.operand}" for one, step in zip(self.shape, self.strides, strict=True)
            )
            end = f"({self.offset.operand} + {' + '.join(steps)} + 1) * {size}"
            yield rule(f"{end} <= {{}}", [array_bytes], f"a shape, strides and an offset that stay within {self.array}")

    def at(self, scope: Scope) -> Descriptor:
        """Where its rules hold."""
        size = self.data_type.size

        def innermost_first(axes: Sequence[Expr]) -> tuple[int, ...]:
            return tuple(one.number(scope) for one in reversed(axes))

        tiling = Tiling(
            data_type=self.data_type.code,
            extents=innermost_first(self.shape),
            byte_strides=tuple(stride * size for stride in innermost_first(self.strides[:-1])),
            box=innermost_first(self.box),
            element_strides=innermost_first(self.element_strides),
            swizzle=SWIZZLES.index(self.swizzle.number(scope)),
            l2_promotion=L2_PROMOTIONS.index(self.l2_promotion.number(scope)),
            oob_fill=OOB_FILLS.index(self.oob_fill),
        )
        return Descriptor(Address(self.array, self.offset.number(scope) * size), tiling, self.in_memory)


def _shape_of(array: Argument) -> tuple[Expr, ...]:
    return array.extents or array.shape or (array.count,)


def _row_major(shape: Sequence[Expr]) -> tuple[Expr, ...]:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def _type_for(element: ElementType) -> str:
    """A number that the driver has no name for travels as an unsigned integer of its size."""
    if element.lanes > 1 or element.members:
        raise BadInput(f"a tensor map holds plain numbers, and not {element}. Give it a `type` and a `shape`.")
    same = (name for name in DATA_TYPES if name in ELEMENT_TYPES and ELEMENT_TYPES[name].number == element.number)
    return next(same, f"uint{8 * element.size}_t")


def _either(values: Sequence[int]) -> str:
    return f"{', '.join(map(str, values[:-1]))} or {values[-1]}"
