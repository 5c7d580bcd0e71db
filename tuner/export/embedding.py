"""A kernel's source as the texts that a header holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tuner.compile.cpp.pruning import names_used, pruned
from tuner.compile.cpp.tokens import WORD
from tuner.export.flatten import Flattener, macros_to_hide, shared_includes
from tuner.export.for_nvcc import adapted
from tuner.export.names import function_name
from tuner.model.kernel import Kernel
from tuner.model.space import Variant


@dataclass(frozen=True)
class EmbeddedSource:
    """Each text stands inside the header's namespaces."""

    common: str  # What all variants share.
    host: str  # host.hpp.
    bodies: list[str]  # One for each variant.
    hidden_macros: list[str]

    @classmethod
    def of(cls, kernel: Kernel, variants: Sequence[Variant], namespace: str, flags: Sequence[str]) -> Self:
        used = names_used(kernel).union(item.function for item in kernel.derived)
        used = used.union(argument.refuse for argument in kernel.given_on_host if argument.refuse)
        for variant in variants:  # A listed variant has an entry and macros of its own.
            own = [*kernel.entries_of(variant), *map(str, kernel.macros(variant).values())]
            used = used.union(WORD.findall(" ".join(own)))
        files = pruned({**kernel.host_sources, **kernel.sources}, used)
        host_text = "\n".join(files[name] for name in kernel.host_sources)
        files |= adapted({name: files[name] for name in kernel.sources}, kernel.host_sources, host_text)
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
        return cls(common, host, bodies, macros_to_hide(files, kernel.macros(variants[0]), flags))


def source_flags(kernel: Kernel, variant: Variant) -> list[str]:
    """Those that nvcc needs for the embedded source."""
    return list(kernel.flags_of(variant))
