"""One self-contained CUDA header: the template's source, the chosen variants, and a function that launches them."""

import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Self

import jinja2

from tuner.compile.arch import PORTABLE_SHARED
from tuner.compile.cpp.tokens import defined_macros
from tuner.errors import BadInput, shorten
from tuner.export.embedding import EmbeddedSource, source_flags
from tuner.export.guards import Guard
from tuner.export.names import RESERVED, function_name, with_cpp_arguments
from tuner.model.arguments import Argument, Derived, Kind
from tuner.model.elements import ElementType
from tuner.model.expr import Expr
from tuner.model.flags import target_name
from tuner.model.kernel import DEVICE_NAMES, Kernel
from tuner.model.plan import HOPPER, PORTABLE_CLUSTER, CallPlan
from tuner.model.space import Variant
from tuner.model.structs import definitions, toolkit_headers
from tuner.model.tensor_map import L2_PROMOTIONS, OOB_FILLS, SWIZZLES

NAMESPACE = "tuned"

_OLDEST_SPECIFIC = 90  # For such a kernel with no results, and no GPU or --arch to go by.
_BEFORE_CPP17 = re.compile(r"--?std=c\+\+(03|11|14)")  # The header's own code cannot be compiled so.
_PLAIN = frozenset(string.ascii_letters + string.digits + " /=,._-")
_PLACES = {
    Kind.INPUT: "device memory",
    Kind.OUTPUT: "device memory",
    Kind.INOUT: "device memory; read and written",
    Kind.HOST: "host memory",
    Kind.CONSTANT: "host memory; copied to constant memory",
}


@dataclass(frozen=True)
class Choice:
    """One of the variants in a header, and when it runs."""

    variant: Variant
    capability: int | None  # Preferred on this architecture. On any other GPU, the first choice that fits runs.
    shared_bytes: int  # Static and dynamic.
    provenance: str
    alignment: Mapping[str, int] = field(default_factory=dict)  # What it needs beyond the template's `align`.
    cautions: tuple[str, ...] = ()  # For whoever exports it.
    fallback: int | None = None  # The place of the choice that runs where this one's requirements are not met.


@dataclass(frozen=True)
class Dispatch:
    """A selection: how the problem chooses among one architecture's variants."""

    capability: int | None
    # Each condition has the places of the choices to try in turn. There are none where one variant serves all.
    branches: Sequence[tuple[Expr, Sequence[int]]]
    table: Sequence[str]  # For the comment.

    @property
    def places(self) -> list[int]:
        return sorted({places[0] for _, places in self.branches})


@dataclass(frozen=True)
class Preparation:
    """Secrets that a caller may turn into their derived parameters once, for many calls. It may be empty."""

    secrets: tuple[Argument, ...] = ()
    derived: tuple[Derived, ...] = ()

    @classmethod
    def of(cls, kernel: Kernel) -> Self:
        """A secret must be needed for nothing else, and be mixed with no argument that changes from call to call."""
        secrets = {one.name: one for one in kernel.of_kind(Kind.HOST) if one.secret}
        derived = tuple(item for item in kernel.derived if secrets.keys() & set(item.of))
        operands = {name for item in derived for name in item.of}
        if derived and operands - kernel.space.constants.keys() == secrets.keys():
            return cls(tuple(secrets.values()), derived)
        return cls()


def nvcc_flags(kernel: Kernel, choices: Sequence[Choice]) -> list[str]:
    """What its user must compile a header of these with. They all have the same flags."""
    targets = [target_name(one.capability or _OLDEST_SPECIFIC, kernel.arch_suffix) for one in choices[:1]]
    targets += [target_name(one.capability, kernel.arch_suffix) for one in choices if one.capability]
    codes = [f"-gencode=arch={name.replace('sm_', 'compute_')},code={name}" for name in dict.fromkeys(targets)]
    flags = [flag for flag in source_flags(kernel, choices[0].variant) if not _BEFORE_CPP17.fullmatch(flag)]
    return [*flags, *(codes if any(name[-1].isalpha() for name in targets) else [])]


def comment(text: str) -> str:
    """Any text as // lines that stay comments: a backslash at the end would swallow the next line."""
    lines = ("".join(c if c.isprintable() else " " for c in line) for line in text.splitlines())
    return "\n".join(re.sub(r"(\\|\?\?/|\s)+$", "", f"// {line}") for line in lines)


def c_type(kernel: Kernel, element: ElementType, namespace: str) -> str:
    """As a caller writes it. Each kernel's structs have a namespace, so that two headers may have one of a name."""
    return f"{namespace}::{function_name(kernel)}_types::{element}" if element.members else element.c_name


def _declaration(kernel: Kernel, argument: Argument, namespace: str, inner: bool = False) -> str:
    """An `inner` one stands beside the source, which may have its own uint64_t, as code for NVRTC often does."""
    element = c_type(kernel, argument.type, namespace)
    if inner and element not in RESERVED:
        element = f"::{element}"
    if argument.kind.in_host_memory:
        return f"const {element} {argument.name}[{argument.count.number(kernel.space.constants)}]"
    if argument.kind.on_device:
        return f"{'' if argument.kind.is_written else 'const '}{element}* {argument.name}"
    return f"{element} {argument.name}"


def _explanation(argument: Argument) -> str:
    facts = [_PLACES.get(argument.kind)]
    if argument.shape:
        facts.append(" x ".join(extent.text for extent in argument.shape))
    if argument.align > 1:
        facts.append(f"aligned to {argument.align} bytes")
    if argument.variable:
        facts.append(f"the kernel has it as {argument.variable}")
    if argument.in_place:
        facts.append(f"may be the same as {argument.in_place}")
    zero = argument.error_if_zero and f"zero is an error, which only the caller can see: {argument.error_if_zero}"
    return "; ".join(filter(None, [*facts, argument.help, zero]))


def c_string(text: str) -> str:
    escaped = (chr(byte) if chr(byte) in _PLAIN else f"\\{byte:03o}" for byte in text.encode(errors="replace"))
    return f'"{"".join(escaped)}"'


@cache  # Compiling the Jinja templates takes longer than rendering them.
def environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    made = jinja2.Environment(loader=loader, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
    made.filters |= {"comment": comment, "c_string": c_string, "defined_macros": defined_macros}
    return made


def render_header(
    kernel: Kernel,
    choices: Sequence[Choice],
    command: str,
    namespace: str = NAMESPACE,
    dispatches: Sequence[Dispatch] = (),
) -> str:
    return _render("header.cuh.j2", _facts(kernel, choices, command, namespace, dispatches), "")


def render_split(
    kernel: Kernel, choices: Sequence[Choice], command: str, namespace: str, dispatches: Sequence[Dispatch], stem: str
) -> dict[str, str]:
    """A .h for any C++ compiler, and a .cu for nvcc."""
    if not re.fullmatch(r"[\w .+-]+", stem):
        raise BadInput(f"{shorten(stem)!r} cannot stand in an #include. Give -o a plainer name.")
    facts = _facts(kernel, choices, command, namespace, dispatches)
    return {f"{stem}.h": _render("declaration.h.j2", facts, stem), f"{stem}.cu": _render("header.cuh.j2", facts, stem)}


def _render(template: str, facts: dict[str, object], stem: str) -> str:
    return environment().get_template(template).render(facts, stem=stem).rstrip() + "\n"


def _facts(
    kernel: Kernel, choices: Sequence[Choice], command: str, namespace: str, dispatches: Sequence[Dispatch]
) -> dict[str, object]:
    for choice in choices:
        kernel = kernel.demanding(choice.alignment)
    kernel = replace(kernel, sources=kernel.sources_of(choices[0].variant))
    kernel, constants = with_cpp_arguments(kernel), kernel.space.constants
    sizes = {a.dimension: a for a in kernel.of_kind(Kind.DIMENSION)}
    spelling = {name: f"(long long){argument.name}" for name, argument in sizes.items()}
    spelling |= {name: f"(long long)tuner_{name}" for name in DEVICE_NAMES}
    least = {d.name: d.nearest(0) for d in kernel.implicit_dimensions}  # Arrays are checked as if they were that short.

    def operand(name: str) -> str:
        value = constants.get(name, name)
        return f'"{value}"' if name in constants and isinstance(value, str) else str(value)

    def outer(arguments: Sequence[Argument]) -> str:
        return ", ".join(_declaration(kernel, argument, namespace) for argument in arguments)

    def inner(arguments: Sequence[Argument]) -> str:
        return ", ".join(_declaration(kernel, argument, namespace, inner=True) for argument in arguments)

    prepared = Preparation.of(kernel)
    plain = [argument for argument in kernel.arguments if argument not in prepared.secrets]
    source = EmbeddedSource.of(kernel, [choice.variant for choice in choices], namespace, nvcc_flags(kernel, choices))
    plans = [CallPlan.of(kernel, choice.variant) for choice in choices]
    return {
        "kernel": kernel,
        "function": function_name(kernel),
        "namespace": namespace,
        "guard": f"{namespace.replace('::', '_0')}_{kernel.identifier}_included",
        "command": command,
        "choices": list(zip(choices, plans, source.bodies, strict=True)),
        "dispatches": dispatches,
        "guards": [Guard.of(kernel, choice.variant, choice.fallback) for choice in choices],
        "fallbacks": sorted({choice.fallback for choice in choices if choice.fallback is not None}),
        "toolkit_headers": toolkit_headers(argument.type for argument in kernel.arguments),
        "structs": definitions(argument.type for argument in kernel.arguments),
        "flags": nvcc_flags(kernel, choices),
        "size_declarations": "".join(f"{_declaration(kernel, argument, namespace)}, " for argument in sizes.values()),
        "size_names": "".join(f"{argument.name}, " for argument in sizes.values()),
        "portable_cluster": PORTABLE_CLUSTER,
        "portable_shared": PORTABLE_SHARED,
        "hopper": HOPPER,
        "swizzles": SWIZZLES,
        "l2_promotions": L2_PROMOTIONS,
        "oob_fills": OOB_FILLS,
        "source": source,
        "nonces": [argument.name for argument in kernel.arguments if argument.nonce],
        "sizes": sizes,
        "dimensions": [dimension for dimension in kernel.dimensions if dimension.name in sizes],
        "problem_rules": [rule for rule in kernel.problem_rules if rule.require.names.isdisjoint(least)],
        "least": least,
        "spelling": spelling,
        "operand": operand,
        "explanations": {argument.name: _explanation(argument) for argument in kernel.arguments},
        "declarations": outer(kernel.arguments),
        "outer": outer,
        "inner": inner,
        "has_secrets": any(argument.secret for argument in kernel.given_on_host),
        "prepared": prepared,
        "secret_names": ", ".join(argument.name for argument in prepared.secrets),
        "plain_arguments": plain,
        "prepared_declarations": f"const {function_name(kernel)}_prepared& tuner_prepared, {outer(plain)}",
        # Inside, what is derived from prepared secrets takes their place.
        "call_declarations": ("TunerDerived& tuner_derived, " if prepared.secrets else "") + inner(plain),
        "call_names": ("tuner_derived, " if prepared.secrets else "") + ", ".join(argument.name for argument in plain),
        "names": ", ".join(argument.name for argument in kernel.arguments),
    }
