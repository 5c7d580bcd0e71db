"""A hash of all in a kernel that could change a variant's time, found with no compile.

Databases hold these values, so what is serialized here is frozen. Something new may be added only where a kernel
uses it, which leaves the fingerprints of all others as they are.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from tuner.compile.cpp.pruning import names_used, pruned
from tuner.compile.cpp.tokens import WORD, tokenize
from tuner.digest import digest
from tuner.doors.template.borrowing import borrowed
from tuner.doors.template.python_code import essence
from tuner.model.arguments import Argument
from tuner.model.composites import facts_of
from tuner.model.expr import Expr
from tuner.model.flags import asks_for_features
from tuner.model.kernel import Kernel

_WORKLOAD_FUNCTIONS = ("inputs", "reference", "work", "unit", "edge_cases")


def fingerprint_of(kernel: Kernel, script: str) -> str:
    """`script` is the text of workload.py."""
    code, words = _code(tuple(kernel.sources.items()), kernel.source, names_used(kernel))
    functions = (*_WORKLOAD_FUNCTIONS, *(item.function for item in kernel.derived), *kernel.verifiers)
    workload, workload_words = _workload(script, functions)
    others = [_workload(text, names) for text, names in borrowed(script)] if "workload_of" in workload_words else []
    workload_words = workload_words.union(*(own for _, own in others))
    newer = {
        "borrowed": [own for own, _ in others],
        "scratch": [_argument(argument) for argument in kernel.scratch],
        "conditional": [index for index, launch in enumerate(kernel.launches) if launch.when],
        "cooperative": [index for index, launch in enumerate(kernel.launches) if launch.cooperative],
        "early": [index for index, launch in enumerate(kernel.launches) if launch.starts_early],
        "clusters": [[index, len(launch.cluster)] for index, launch in enumerate(kernel.launches) if launch.cluster],
        "computed": [[one.name, one.type.name, _formula(one.value)] for one in kernel.computed],
        "verified": [[output.name, output.verify] for output in kernel.outputs if output.verify],
        "flags": [[flag.text, flag.when and _formula(flag.when)] for flag in kernel.flags],
        "variables": [[one.name, one.variable] for one in kernel.arguments if one.variable],
        "composites": [facts_of(one, _formula) for one in kernel.composites.values()],
        "target": kernel.arch_suffix if kernel.arch_suffix and asks_for_features(kernel.sources) else "",
    }
    return digest(
        {
            **{name: value for name, value in newer.items() if value},
            "code": code,
            "workload": workload,
            "settings": _settings(kernel, words, workload_words),
            "arguments": [_argument(argument) for argument in kernel.arguments],
            "derived": [[item.name, item.function, item.of] for item in kernel.derived],
            "launches": [
                [one.entry.replace(" ", ""), one.parameters, len(one.block), list(map(_formula, one.expressions))]
                for one in kernel.launches
            ],
        }
    )


@lru_cache(32)
def _code(files: tuple[tuple[str, str], ...], source: str, roots: frozenset[str]) -> tuple[str, frozenset[str] | None]:
    """Its digest, and the names in it: None if it may paste others together."""
    code = _without_empty_scopes(_flattened(pruned(dict(files), roots), source, set(), conditional=False, once=set()))
    words = frozenset(WORD.findall(" ".join(code))) | roots
    if "__LINE__" in words or "__COUNTER__" in words:
        code += [text for _, text in files]
    return digest(code), None if any(" ## " in text for text in code) else words


def _flattened(files: Mapping[str, str], name: str, seen: set[str], conditional: bool, once: set[str]) -> Iterator[str]:
    """The tokens, with each file's in place of its first #include. So how code is split into files does not count."""
    seen.add(name)
    open_conditions = 0
    for token in tokenize(files[name]):
        if token.directive in ("if", "ifdef", "ifndef", "endif"):
            open_conditions += -1 if token.directive == "endif" else 1
        included = token.included
        if token.text == "#pragma once":
            if not (conditional or open_conditions):
                once.add(name)
        elif included not in files:
            yield token.text
        elif included not in seen:
            yield from _flattened(files, included, seen, conditional or open_conditions > 0, once)
        elif included not in once:  # This one may count as well.
            yield token.text


def _without_empty_scopes(tokens: Iterable[str]) -> list[str]:
    code = list[str]()
    for token in tokens:
        code.append(token)
        if token == "}" and code[-2:-1] == ["{"]:
            if code[-3:-2] == ["namespace"]:
                del code[-3:]
            elif code[-4:-3] in (["namespace"], ["extern"]):
                del code[-4:]
    return code


@lru_cache(32)
def _workload(text: str, functions: tuple[str, ...]) -> tuple[str, frozenset[str]]:
    """Its digest, and the words in it."""
    plain = essence(text, functions)
    return digest(plain), frozenset(WORD.findall(json.dumps(plain)))


def _settings(kernel: Kernel, words: frozenset[str] | None, workload_words: frozenset[str]) -> dict[str, object]:
    """The constants and knobs that something reads. A knob's values do not count, since a variant names its own."""
    space, prefix = kernel.space, kernel.macro_prefix
    defined = {name for name in kernel.macros(kernel.default) if words is None or name in words}
    macros = {name for name in space.scope(kernel.default) if kernel.macro_of(name) in defined}
    read = {name for one in (*kernel.call_expressions, *(a.count for a in kernel.arguments)) for name in one.names}
    read |= {name for flag in kernel.flags for name in flag.names}
    read |= {name for item in kernel.derived for name in item.of} | macros
    read |= workload_words.intersection(space.constants)
    settings: dict[str, object] = {"prefix": prefix}
    for knob in reversed(space.knobs):  # A condition reads the knobs above it.
        if knob.name in read:
            where_idle = [_formula(knob.when), knob.default] if knob.when else None
            settings[f"knob {knob.name}"] = [knob.name in macros, where_idle]
            if knob.when:
                read |= knob.when.names
    return settings | {f"constant {name}": value for name, value in space.constants.items() if name in read}


def _argument(argument: Argument) -> list[object]:
    layout = [argument.name, argument.kind.value, argument.type.name, _formula(argument.count), argument.dimension]
    if argument.type.members:
        layout += [
            str([argument.type.size, *([run.offset, run.number.dtype, run.length] for run in argument.type.runs)])
        ]
    return [*layout, argument.align, argument.in_place, argument.fill, float(argument.rtol), float(argument.atol)]


def _formula(expression: Expr) -> object:
    return essence(f"_ = {expression.text}", ())
