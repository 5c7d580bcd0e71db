"""A template's names as C++ can take them."""

import re
from dataclasses import replace

from tuner.errors import BadInput, shorten
from tuner.model.composites import Struct
from tuner.model.kernel import Kernel

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const const_cast
    consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long main mutable namespace new noexcept not not_eq nullptr
    operator or or_eq private protected public register reinterpret_cast requires return short signed sizeof static
    static_assert static_cast std struct switch template this thread_local throw true try typedef typeid typename
    union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
RESERVED = frozenset(_KEYWORDS.split())
# These serve as a function's name in a namespace, in C++17, so callers may rely on them.
_FIT_FOR_A_FUNCTION = frozenset(("main", "std", "concept", "consteval", "constinit", "requires"))
# The host compiler's macros, and what the header's own code names.
_IN_USE = frozenset(("unix", "linux", "errno", "assert", "NULL", "EOF", "stdin", "stdout", "stderr", "dim3", "size_t"))


def check_namespace(namespace: str) -> None:
    parts = namespace.split("::")
    if len(namespace) > 200 or not all(re.fullmatch(r"[A-Za-z]\w*", part, re.ASCII) for part in parts):
        raise BadInput(f"{shorten(namespace)!r} is no C++ namespace. Write a name such as crypto or acme::crypto.")
    if reserved := RESERVED.intersection(parts):
        raise BadInput(f"C++ reserves the word {min(reserved)}. Give --namespace another.")


def function_name(kernel: Kernel) -> str:
    name = kernel.identifier
    return f"{name}_" if name in RESERVED - _FIT_FOR_A_FUNCTION else name


def with_cpp_arguments(kernel: Kernel) -> Kernel:
    """An argument or a derived parameter with a keyword's or a macro's name gets underscores after it."""
    taken = {
        item.name for items in (kernel.arguments, kernel.scratch, kernel.derived, kernel.computed) for item in items
    }
    taken.update(kernel.composites)
    clashing = (taken & (RESERVED | _IN_USE)) - {"main", "std"}  # Those two may be the source's own.

    def spelt(name: str) -> str:
        if name in clashing:
            while name in taken:
                name += "_"
        return name

    arguments = (replace(a, name=spelt(a.name), in_place=a.in_place and spelt(a.in_place)) for a in kernel.arguments)
    return replace(
        kernel,
        arguments=tuple(arguments),
        scratch=tuple(replace(one, name=spelt(one.name)) for one in kernel.scratch),
        computed=tuple(replace(one, name=spelt(one.name)) for one in kernel.computed),
        derived=tuple(replace(one, name=spelt(one.name), of=tuple(map(spelt, one.of))) for one in kernel.derived),
        pointers=tuple(replace(one, name=spelt(one.name), array=spelt(one.array)) for one in kernel.pointers),
        tensor_maps=tuple(replace(one, name=spelt(one.name), array=spelt(one.array)) for one in kernel.tensor_maps),
        structs=tuple(Struct(spelt(one.name), tuple(map(spelt, one.fields))) for one in kernel.structs),
        launches=tuple(replace(one, parameters=tuple(map(spelt, one.parameters))) for one in kernel.launches),
    )
