"""A kernel's source as the texts that a header holds."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from tuner.compile.cpp.device_part import device_part
from tuner.compile.cpp.host_code import is_program
from tuner.compile.cpp.pruning import names_used, pruned
from tuner.compile.cpp.sources import UNROLL_MACROS
from tuner.compile.cpp.tokens import WORD, tokenize
from tuner.compile.headers import STANDARD_HEADER
from tuner.export.flatten import Flattener, shared_includes
from tuner.export.for_nvcc import adapted
from tuner.export.guest import SavedMacros, with_own_function_names
from tuner.export.names import function_name
from tuner.model.flags import is_for_the_host, macros_of
from tuner.model.kernel import Kernel
from tuner.model.space import Variant

# Device code may use these of the standard library with no flag, as it may all that standard.h has.
_NEEDS_NO_FLAG = re.compile(
    r"(is|add|remove|make_(un)?signed|enable_if|conditional|decay|common_type|underlying_type)(_\w+)?|\w+_(t|v|type)"
    r"|\w+_constant|declval|move|forward|initializer_list|numeric_limits"
)


@dataclass(frozen=True)
class EmbeddedSource:
    """Each text stands inside the header's namespaces."""

    common: str  # What all variants share.
    host: str  # host.hpp.
    bodies: list[str]  # One for each variant.
    macros: SavedMacros
    has_limits: bool  # It uses std::numeric_limits, whose functions nvcc takes for host code.
    unroll_macros: str = UNROLL_MACROS

    @classmethod
    def of(cls, kernel: Kernel, variants: Sequence[Variant], namespace: str, flags: Sequence[str]) -> Self:
        files = _files(kernel, variants)
        scopes = (namespace, f"{function_name(kernel)}_detail", "")
        flattener = Flattener(files, scopes)
        roots = shared_includes(files, kernel.source, kernel.macros(variants[0]))
        common = "".join(map(flattener.inline, roots))
        bodies = [
            Flattener(files, (*scopes, f"variant_{index}"), flattener.done, kernel.macros(variant)).inline(
                kernel.source
            )
            for index, variant in enumerate(variants)
        ]
        host = flattener.inline(next(iter(kernel.host_sources))) if kernel.host_sources else ""
        like_macros = [*kernel.placed, *(one.name for one in kernel.arguments if one.name.isupper())]
        macros = SavedMacros.of([common, host, *bodies], like_macros, flags)
        has_limits = "numeric_limits" in _from_std([files[name] for name in kernel.sources], "numeric_limits")
        return cls(common, host, bodies, macros, has_limits)


def source_flags(kernel: Kernel, variant: Variant) -> list[str]:
    """Those that nvcc needs for the embedded source."""
    flags = [flag for flag in kernel.flags_of(variant) if not is_for_the_host(flag)]
    sources = kernel.sources_of(variant)
    if _is_program(kernel, variant):
        sources = device_part(sources, _names_used(kernel, [variant]), kernel.macros(variant))
    in_standard_h = WORD.findall(STANDARD_HEADER.read_text())
    if any(not _NEEDS_NO_FLAG.fullmatch(name) for name in _from_std(sources.values()).difference(in_standard_h)):
        flags.append("--expt-relaxed-constexpr")
    if any(re.search(r"\]\s*__(device|host)__", text) for text in sources.values()):
        flags.append("--extended-lambda")
    return list(dict.fromkeys(flags))


def _from_std(texts: Collection[str], *unqualified: str) -> set[str]:
    """The names that follow `std::`. The `unqualified` ones count anywhere after `using namespace std`."""
    code = " ".join(token.text for text in texts if "std" in text for token in tokenize(text))
    names = set(re.findall(r"(?<!cuda :: )\bstd :: (\w+)", code))
    return names.union(name for name in unqualified if "using namespace std" in code and name in code)


def _is_program(kernel: Kernel, variant: Variant) -> bool:
    return is_program(kernel.sources_of(variant), [*kernel.macros(variant), *macros_of(kernel.flags_of(variant))])


def _names_used(kernel: Kernel, variants: Sequence[Variant]) -> frozenset[str]:
    used = names_used(kernel).union(item.function for item in kernel.derived)
    used = used.union(argument.refuse for argument in kernel.given_on_host if argument.refuse)
    for variant in variants:  # A listed variant has an entry and macros of its own.
        own = [*kernel.entries_of(variant), *map(str, kernel.macros(variant).values())]
        used = used.union(WORD.findall(" ".join(own)))
    return used


def _files(kernel: Kernel, variants: Sequence[Variant]) -> Mapping[str, str]:
    """The code that the variants use, as nvcc must read it there."""
    used, of_a_program = _names_used(kernel, variants), _is_program(kernel, variants[0])
    if of_a_program:  # A file that host.hpp includes too keeps its host code.
        files = {**device_part(kernel.sources, used, kernel.macros(variants[0])), **kernel.host_sources}
    else:
        files = pruned({**kernel.host_sources, **kernel.sources}, used)
    host_text = "\n".join(files[name] for name in kernel.host_sources)
    files |= adapted({name: files[name] for name in kernel.sources}, kernel.host_sources, host_text, of_a_program)
    return with_own_function_names(files, used)
