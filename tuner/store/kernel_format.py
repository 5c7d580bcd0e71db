"""A kernel as JSON, for the database and for results files. It holds none of the caller's data.

The keys are the fields of Kernel and of its parts, less those at their defaults. So a new field needs only a default,
and a field that is renamed, or given another default, needs a migration.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass, replace
from typing import Any

from tuner.errors import BadInput, TunerError
from tuner.model.arguments import VARIABLE_PATTERN
from tuner.model.composing import with_composites
from tuner.model.elements import ElementType
from tuner.model.expr import Expr
from tuner.model.kernel import DEVICE_NAMES, Kernel
from tuner.store.program_vetting import vet_program

# Where a kernel is used, and what is asked of it there.
_LOCAL = {"reference", "cases", "files", "folder", "stored_versions", "peers"}
_LOCAL |= {"required", "allow_timing_leaks", "nvrtc", "builds"}
_NO_FORMAT = {"machine_code", "derived", "host_sources", "stream"}  # No kernel without files has these.
_TYPES = {one.name: one.type for one in fields(Kernel) if one.name not in _LOCAL | _NO_FORMAT}
_FILE_NAME = re.compile(r'[^"\\\n\r\0]{1,4096}')


def kernel_as_json(kernel: Kernel) -> dict[str, Any]:
    if kernel.listing:  # Its one rule is to be listed, and its sources are among the listing's.
        kernel = replace(kernel, space=replace(kernel.space, rules=()), sources={})
    if kernel.program:  # It is never run again, and a variable's symbol may be no name of C++.
        kernel = replace(kernel, machine_code=None, arguments=tuple(replace(a, variable="") for a in kernel.arguments))
    stated = {name: value for name, value in _stated(kernel) if name not in _LOCAL}
    if unstorable := stated.keys() & _NO_FORMAT:
        raise TunerError(f"{kernel.name} cannot be stored, since it has {min(unstorable)}.")
    return {name: _plain(value) for name, value in stated.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, Expr):
        return value.text
    if isinstance(value, ElementType):
        return value.name
    if is_dataclass(value):
        return {name: _plain(part) for name, part in _stated(value)}
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _stated(record: Any) -> Iterator[tuple[str, Any]]:
    return ((one.name, getattr(record, one.name)) for one in fields(record) if getattr(record, one.name) != _usual(one))


def _usual(field: Field[Any]) -> object:
    return field.default if field.default_factory is MISSING else field.default_factory()


def kernel_from_json(values: Mapping[str, Any]) -> Kernel:
    """Raises ValueError if they are no kernel that could be compiled and launched."""
    from tuner.store.vetting import validated  # Workers import this module too, and pydantic takes a while to load.

    if unknown := values.keys() - _TYPES.keys():
        raise ValueError(f"this release knows no {min(unknown)[:40]!r} of a kernel")
    try:
        read = {name: validated(_TYPES[name], value, name) for name, value in values.items()}
        kernel = Kernel(reference=read["name"], **read)
        if kernel.listing:
            kernel = replace(kernel, space=kernel.listing.space(kernel.space.knobs))
            kernel = replace(kernel, sources=kernel.sources_of(kernel.default))
        _try_out(kernel)
    except (BadInput, LookupError, TypeError) as error:
        raise ValueError(f"its kernel is incomplete or malformed ({type(error).__name__}: {error})") from error
    return kernel


def _try_out(kernel: Kernel) -> None:
    """A file may come from anywhere, and what it names goes into a header's code."""
    listed = list(kernel.listing.variants.values()) if kernel.listing else []
    all_sources = kernel.listing.sources if kernel.listing else [kernel.sources]
    arguments = [argument.name for argument in kernel.arguments] + [one.name for one in kernel.computed]
    arguments += _composites(kernel)
    words = [*arguments, *(one.name for one in kernel.dimensions), *(name for one in listed for name in one.macros)]
    lines = [*kernel.entries, *(flag.text for flag in kernel.flags), kernel.notice, *(a.help for a in kernel.arguments)]
    lines += [*map(str, kernel.space.constants.values()), *(one.entry for one in listed)]
    if not all(map(str.isidentifier, words)) or not all(map(str.isprintable, lines)):
        raise BadInput("a name is no identifier, or a line has control characters")
    if not all(_FILE_NAME.fullmatch(name) for sources in all_sources for name in sources):
        raise BadInput("a source's name is no file's")
    if kernel.program:
        vet_program(kernel.program, kernel.space)
    has_its_source = kernel.program is not None or kernel.source in kernel.sources
    if not has_its_source or any(not 0 <= one.sources < len(all_sources) for one in listed):
        raise BadInput("a source is missing")
    if not kernel.launches or not {name for one in kernel.launches for name in one.parameters} <= set(arguments):
        raise BadInput("a launch or one of its arguments is missing")
    names = {*kernel.scope(kernel.default, None), *DEVICE_NAMES}
    rules = [rule.require for rule in (*kernel.space.rules, *kernel.size_rules)]
    sizes = [extent for one in kernel.arguments for extent in (one.count, *one.shape, *one.extents)]
    if unknown := {name for one in (*kernel.call_expressions, *rules, *sizes) for name in one.names} - names:
        raise BadInput(f"a formula has the unknown name {min(unknown)[:40]!r}")
    if not all(re.fullmatch(VARIABLE_PATTERN, one.variable) for one in kernel.arguments if one.variable):
        raise BadInput("a variable's name is none of C++")


def _composites(kernel: Kernel) -> list[str]:
    """Their names. They must be what a door would have made of them, with the rules that keep them in their arrays."""
    if not kernel.composites:
        return []
    names = [one.name for items in (kernel.pointers, kernel.tensor_maps, kernel.structs) for one in items]
    others = {one.name for items in (kernel.arguments, kernel.scratch, kernel.computed) for one in items}
    if len(set(names) - others) < len(names):
        raise BadInput("two parameters have one name")
    bare = replace(kernel, pointers=(), tensor_maps=(), structs=(), size_rules=())
    remade = with_composites(bare, kernel.composites.values())
    stored = {rule.require.text for rule in kernel.size_rules}
    lacks_a_rule = any(rule.require.text not in stored for rule in remade.size_rules)
    if lacks_a_rule or (remade.tensor_maps, remade.arguments) != (kernel.tensor_maps, kernel.arguments):
        raise BadInput("a pointer or a tensor map lacks one of its parts or rules")
    return names
