"""Reading a program's PTX: the part that its entries use, and what they wait for.

A cubin is no good for telling whether two programs run the same instructions. It also holds every other kernel in the
file, and every `static constexpr` member as a variable, so that each knob of a policy changes it, read or not.
"""

import re
import string
from collections.abc import Iterable

_COMMENT = re.compile(r"//.*")
_NUMBERED_BY_FUNCTION = re.compile(r"(\$L__BB|__local_depot)\d+")
_SEPARATORS = str.maketrans(dict.fromkeys(set(string.punctuation) - set("_$"), " "))
_DEFINITION = re.compile(
    r"""
    ^(?:\.visible[ ]|\.weak[ ])?
    (?: \.entry[ ](?P<entry>[\w$]+)\( (?:.*+\n)*? \}$
      | \.(?:global|const)(?:[ ]\.?\w+)*?[ ](?P<variable>[\w$]+) (?:\[\d*\])* (?:[ ]=.*)? ;$ )
    """,
    re.MULTILINE | re.VERBOSE,
)


def waits_for_the_grid(ptx: str, symbol: str) -> bool:
    """Cooperative groups find the grid's barrier in %envreg, and trap without one unless the kernel asks first."""
    if "%envreg" not in ptx:
        return False
    body = next((match[0] for match in _DEFINITION.finditer(_COMMENT.sub("", ptx)) if match["entry"] == symbol), "")
    return "%envreg" in body and "trap;" in body


def waits_for_earlier_launch(ptx: str, symbol: str) -> bool:
    return "griddepcontrol.wait" in used_part(ptx, [symbol])


def used_part(ptx: str, symbols: Iterable[str]) -> str:
    """Its text, less the kernels and variables that `symbols` do not lead to."""
    ptx = _NUMBERED_BY_FUNCTION.sub(r"\1", _COMMENT.sub("", ptx))
    optional = {match["entry"] or match["variable"]: match[0] for match in _DEFINITION.finditer(ptx)}
    kept = [_DEFINITION.sub("", ptx), " ".join(symbols)]
    for text in kept:  # It grows as definitions are found to be used.
        kept += [optional.pop(name) for name in sorted(optional.keys() & text.translate(_SEPARATORS).split())]
    return "\n".join(filter(str.strip, "\n".join(kept).splitlines()))
