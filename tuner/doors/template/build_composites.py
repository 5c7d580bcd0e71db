"""A kernel's pointers, tensor maps and struct parameters, from their tables."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from tuner.doors.template import schema
from tuner.doors.template.mistakes import applies, known, under
from tuner.model.composites import Composite, Pointer, Struct
from tuner.model.expr import Expr, Scope
from tuner.model.tensor_map import TensorMap

_KEYS = {Pointer: "pointers", TensorMap: "tensor_maps", Struct: "struct_parameters"}

Reader = Callable[[schema.Expression], Expr]


def declared_composites(file: schema.TemplateFile) -> Iterator[tuple[str, str]]:
    """Each one's table and name, for all of the template's kernels."""
    return ((key, name) for key in _KEYS.values() for name in getattr(file, key))


def blaming(composite: Composite) -> AbstractContextManager[None]:
    return under(_KEYS[type(composite)], composite.name)


def build_composites(
    file: schema.TemplateFile, constants: Scope, read: Reader, present: Sequence[str], declared: Sequence[str]
) -> dict[str, Composite]:
    """`present` are the names of this kernel's other parameters, and `declared` those of all kernels'."""
    found = dict[str, Composite]()
    for name, pointer in file.pointers.items():
        with under("pointers", name):
            if applies(pointer, constants):
                with under("offset"):
                    found[name] = Pointer(name, pointer.array, read(pointer.offset))
    for name, tensor_map in file.tensor_maps.items():
        with under("tensor_maps", name):
            if applies(tensor_map, constants):
                found[name] = _tensor_map(name, tensor_map, read)
    for name, struct in file.struct_parameters.items():
        with under("struct_parameters", name):
            if applies(struct, constants):
                with under("fields"):
                    fields = [known(field, declared, "parameter") for field in struct.fields]
                kept = {*present, *found, *file.struct_parameters}  # As of a launch, less what other kernels have.
                found[name] = Struct(name, tuple(field for field in fields if field in kept))
    return found


def _tensor_map(name: str, table: schema.TensorMapTable, read: Reader) -> TensorMap:
    def one(key: str) -> Expr:
        with under(key):
            return read(getattr(table, key))

    def axes(key: str) -> tuple[Expr, ...]:
        with under(key):
            return tuple(map(read, getattr(table, key)))

    return TensorMap(
        name,
        table.array,
        box=axes("box"),
        shape=axes("shape"),
        strides=axes("strides"),
        element_strides=axes("element_strides"),
        type=table.type,
        offset=one("offset"),
        swizzle=one("swizzle"),
        l2_promotion=one("l2_promotion"),
        oob_fill=table.oob_fill,
        in_memory=table.in_memory,
    )
