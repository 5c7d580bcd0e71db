"""One self-contained CUDA header: the template's source, the chosen variants, and a function that launches them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from tuner.export.flatten import Flattener, defined_macros, shared_includes
from tuner.spec.expr import Expr
from tuner.spec.kernel import DEVICE_NAMES, Argument, Kernel
from tuner.spec.space import Variant

NAMESPACE = "tuned"


@dataclass(frozen=True)
class Choice:
    variant: Variant
    capability: int | None  # Preferred on this architecture. On any other GPU, the first choice that fits runs.
    shared_bytes: int  # Static and dynamic.
    provenance: str


def comment(text: str) -> str:
    """Any text as // lines that stay comments: a backslash at the end would swallow the next line."""
    lines = ("".join(c if c.isprintable() else " " for c in line) for line in text.splitlines())
    return "\n".join(re.sub(r"(\\|\?\?/|\s)+$", "", f"// {line}") for line in lines)


def _declaration(kernel: Kernel, argument: Argument) -> str:
    if argument.kind == "host":
        return f"const {argument.type} {argument.name}[{argument.count.number(kernel.space.constants)}]"
    pointer = {"input": "const {}*", "output": "{}*"}.get(argument.kind, "{}")
    return f"{pointer.format(argument.type)} {argument.name}"


def _explanation(argument: Argument) -> str:
    facts = [{"host": "host memory", "input": "device memory", "output": "device memory"}.get(argument.kind, "")]
    facts += [f"aligned to {argument.align} bytes"] if argument.align > 1 else []
    facts += [f"may be the same as {argument.in_place}"] if argument.in_place else []
    return "; ".join(filter(None, [*facts, argument.help]))


def render_header(kernel: Kernel, choices: Sequence[Choice], command: str) -> str:
    constants = kernel.space.constants
    sizes = {a.dimension: a for a in kernel.arguments if a.kind == "dimension"}
    spelling = {name: f"(long long){argument.name}" for name, argument in sizes.items()}
    spelling |= {name: f"(long long)tuner_{name}" for name in DEVICE_NAMES}

    def cpp(expression: Expr, variant: Variant | None = None) -> str:
        return expression.cpp(kernel.space.scope(variant) if variant else constants, spelling)

    def operand(name: str) -> str:
        value = constants.get(name, name)
        return f'"{value}"' if name in constants and isinstance(value, str) else str(value)

    files = {**kernel.sources, **kernel.host_sources}
    scopes = (NAMESPACE, f"{kernel.identifier}_detail", "")
    flattener = Flattener(files, scopes)
    roots = shared_includes(files, kernel.source, kernel.macros(choices[0].variant))
    common = "".join(map(flattener.inline, roots))
    bodies = [
        Flattener(files, (*scopes, f"variant_{index}"), flattener.done).inline(kernel.source)
        for index in range(len(choices))
    ]
    host = flattener.inline("host.hpp") if kernel.host_sources else ""
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"comment": comment, "operand": operand, "defined_macros": defined_macros}
    return (
        environment.from_string(Path(__file__).with_name("header.cuh.j2").read_text()).render(
            kernel=kernel,
            namespace=NAMESPACE,
            command=command,
            choices=list(zip(choices, bodies, strict=True)),
            common=common,
            host=host,
            sizes=sizes,
            cpp=cpp,
            explanations={argument.name: _explanation(argument) for argument in kernel.arguments},
            declarations=", ".join(_declaration(kernel, argument) for argument in kernel.arguments),
            names=", ".join(argument.name for argument in kernel.arguments),
        )
        + "\n"
    )
