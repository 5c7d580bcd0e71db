"""A template's sources, changed so that nvcc, inside the header's namespaces, reads them as NVRTC did.

NVRTC takes all that is not marked for device code, and nvcc for host code. And in a namespace, a function hides
CUDA's own of that name, where in the global scope it was one more overload.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from tuner.compile.cpp.conditions import DEFINED_BY_NVRTC
from tuner.compile.cpp.entities import Entity, Sort, entities
from tuner.compile.cpp.grammar import holds
from tuner.compile.cpp.host_code import DEVICE_MARKS, with_their_macros
from tuner.compile.cpp.tokens import CONDITIONS, Token, defined_macros, directives, rewritten, tokenize

_MARKS = DEVICE_MARKS | {"__host__"}
_AS_UNDER_NVRTC = {"__CUDACC_RTC__": "__CUDACC__", "__NVCC__": "__TUNER_NOT_NVCC__"}
_COMPILERS = re.compile(rf"\b({'|'.join(_AS_UNDER_NVRTC)})\b")
_MATHS = (
    "acos|acosh|asin|asinh|atan|atan2|atanh|cbrt|ceil|copysign|cos|cosh|erf|erfc|exp|exp10|exp2|expm1|fabs|floor|fma|"
    "fmax|fmin|fmod|hypot|log|log10|log1p|log2|nearbyint|pow|rint|round|rsqrt|sin|sincos|sinh|sqrt|tan|tanh|trunc"
)
_OF_CUDA = re.compile(
    rf"({_MATHS})f?|abs|min|max|isnan|isinf|isfinite|signbit|atomic(Add|Sub|Exch|Min|Max|Inc|Dec|CAS|And|Or|Xor)"
    r"|make_(u?(char|short|int|long|longlong)|float|double)[1-4]|__ldg|__shfl(_up|_down|_xor)?_sync"
)
_OF_A_LIBRARY = re.compile(rf"__|make_|cu[A-Zr]|tex\d|surf\d|atomic|h2?({_MATHS}|rcp)$")


class _Branch(NamedTuple):
    """The text between an #if, #elif or #else and the next."""

    span: range
    unseen_by_nvrtc: bool
    by_architecture: bool


def adapted(
    sources: Mapping[str, str], host_sources: Collection[str], host_text: str, of_a_program: bool = False
) -> dict[str, str]:
    """`host_sources` names those that host.hpp includes too, and `host_text` is all that it leads to.

    A program was written for nvcc, so there only what is constexpr gets a mark.
    """
    hidden = {name: [one.span for one in _branches(text) if one.unseen_by_nvrtc] for name, text in sources.items()}
    for_host = [host_text, *(sources[name][one.start : one.stop] for name in sources for one in hidden[name])]
    host_words = {token.text for text in for_host for token in tokenize(text)}
    marks = with_their_macros(_MARKS, sources)
    macros = {name for text in sources.values() for name in defined_macros(text)}
    changed = {}
    for name, text in sources.items():
        # There, such a function stands in for CUDA's on old GPUs, and would clash with it in nvcc's host pass.
        by_architecture = [one.span for one in _branches(text) if one.by_architecture]
        for entity in sorted(entities(text), key=lambda one: -one.start):
            if any(entity.start in part for part in hidden[name]) or entity.name in macros:
                continue
            if marks.isdisjoint(entity.head) and (not of_a_program or _is_constexpr_function(entity)):
                mark = _mark(entity, name in host_sources or entity.name in host_words)
                text = text[: entity.specifiers_at] + mark + text[entity.specifiers_at :]
            overloads = entity.sort is Sort.FUNCTION and entity.top_level and _OF_CUDA.fullmatch(entity.name)
            if overloads and not any(entity.start in part for part in by_architecture):
                text = f"{text[: entity.start]}using ::{entity.name};\n{text[entity.start :]}"
        changed[name] = _with_nvrtcs_branches(text)
    return changed


def may_overload_cudas(function: str) -> bool:
    return _OF_CUDA.fullmatch(function) is not None or _OF_A_LIBRARY.match(function) is not None


def _with_nvrtcs_branches(text: str) -> str:
    """Inside a device function, code for nvcc alone was never checked. Outside, it is includes and host code."""
    if not _COMPILERS.search(text):
        return text
    functions = [one for one in entities(text) if one.sort is Sort.FUNCTION and "__host__" not in one.head]
    spans = [range(one.start, one.end) for one in functions if not _MARKS.isdisjoint(one.head)]

    def condition(token: Token) -> str | None:
        if token.directive not in CONDITIONS or not any(token.start in span for span in spans):
            return None
        return _COMPILERS.sub(lambda match: _AS_UNDER_NVRTC[match[0]], text[token.start : token.end])

    return rewritten(text, condition)


def _is_constexpr_function(entity: Entity) -> bool:
    return entity.sort is Sort.FUNCTION and "constexpr" in entity.head


def _mark(entity: Entity, host_may_use_it: bool) -> str:
    head = entity.head
    if entity.sort is Sort.FUNCTION and entity.name != "main" and head[-2] not in ("default", "delete"):
        return "__host__ __device__ " if host_may_use_it or "constexpr" in head else "__device__ "
    if entity.sort is Sort.VARIABLE and not host_may_use_it and "extern" not in head:
        # nvcc lets device code read a constant that is one number, and evaluate the members of a constexpr object.
        is_readable = "[" not in head and ("constexpr" in head or ("const" in head and "{" not in head))
        return "" if is_readable else "__device__ "
    return ""


def _branches(text: str) -> Iterator[_Branch]:
    opened = list[tuple[tuple[str, ...], Token]]()  # The directives of the branches that were passed, and its own.
    for token in directives(text, *CONDITIONS, "else", "endif"):
        if token.directive in ("if", "ifdef", "ifndef"):
            opened.append(((), token))
        elif opened:
            passed, start = opened.pop()
            *earlier, own = (holds(one, DEFINED_BY_NVRTC) for one in (*passed, start.text))
            by_architecture = any("__CUDA_ARCH__" in one for one in (*passed, start.text))
            yield _Branch(range(start.end, token.start), any(earlier) or own is False, by_architecture)
            if token.directive != "endif":
                opened.append(((*passed, start.text), token))
