"""Reading a program's PTX: the part that its entries use, what they wait for, and whether a cubin was made from it.

A cubin is no good for telling whether two programs run the same instructions. It also holds every other kernel in the
file, and every `static constexpr` member as a variable, so that each knob of a policy changes it, read or not.
"""

import re
import string
from collections.abc import Iterable
from itertools import zip_longest

from tuner.compile.cubin import Cubin
from tuner.compile.instrument.ptx_statements import without_comments

_TARGET = re.compile(r"^[ \t]*\.target\s+sm_(\d+)([af]?)", re.MULTILINE)
_COMMENT = re.compile(r"//.*")
_NUMBERED_BY_FUNCTION = re.compile(r"(\$L__BB|__local_depot)\d+")
_NUMBERED_IN_THE_FILE = re.compile(r"(?<=\w)\$\d+\b")  # A constant that the compiler made, such as `$str$2`.
_SEPARATORS = str.maketrans(dict.fromkeys(set(string.punctuation) - set("_$"), " "))
_DEFINITION = re.compile(
    r"""
    ^(?:\.visible[ ]|\.weak[ ])?
    (?: \.entry[ ](?P<entry>[\w$]+)\( (?:.*+\n)*? \}$
      | \.(?:global|const)(?:[ ]\.?\w+)*?[ ](?P<variable>[\w$]+) (?:\[\d*\])* (?:[ ]=.*)? ;$ )
    """,
    re.MULTILINE | re.VERBOSE,
)


def target_of(ptx: str) -> tuple[int, str]:
    """90 and "a" for sm_90a. 0 if it is no PTX."""
    match = _TARGET.search(ptx)
    return (int(match[1]), match[2]) if match else (0, "")


def is_made_from(cubin: Cubin, ptx: str) -> bool:
    """Whether the cubin's PTX line table is of this very text. False for one with no such table."""
    if not (embedded := cubin.embedded_ptx()):
        return False
    own, given = (without_comments(text).split("\n") for text in (embedded, ptx))
    pairs = zip_longest(own, given, fillvalue="")
    return all("".join(one.split()) in ("", "".join(other.split())) for one, other in pairs)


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
    text = "\n".join(filter(str.strip, "\n".join(kept).splitlines()))
    numbers = dict[str, int]()  # In the order of use, since code that is not used shifts the compiler's.
    return _NUMBERED_IN_THE_FILE.sub(lambda match: f"${numbers.setdefault(match[0], len(numbers))}", text)
