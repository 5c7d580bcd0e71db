"""Numbers as ncu prints them: with the separators of the user's locale, and in scaled units."""

import re
from collections.abc import Iterable
from decimal import Decimal

from tuner.errors import BadInput, shorten

MARKS = {"point": ".", "comma": ","}

_SPACERS = " \xa0\u2009\u202f'\u2019"
_NUMERAL = re.compile(rf"[-+]?[0-9][0-9.,{_SPACERS}]{{0,60}}(?:[eE][-+]?[0-9]{{1,2}})?")
# Groups of three digits, or India's groups of two before the last three.
_PATTERNS = {
    mark: re.compile(
        rf"[-+]?([0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+|[1-9][0-9]?({group}[0-9]{{2}})+{group}[0-9]{{3}})"
        rf"(\{mark}[0-9]+)?([eE][-+]?[0-9]+)?"
    )
    for mark, group in ((".", f"[,{_SPACERS}]"), (",", f"[.{_SPACERS}]"))
}
_NANOSECONDS = {
    f"{prefix}{word}": 1000**power
    for prefix, power in (("n", 0), ("u", 1), ("\xb5", 1), ("\u03bc", 1), ("m", 2), ("", 3))
    for word in ("s", "second")
}
_SCALED = re.compile(r"([KkMGTP])(i?)(byte|B|hz|Hz|cycle|inst|sector|thread|warp|request|block)")


def numeral(cell: str) -> str | None:
    """The cell's number, less any list of instances after it. None for `n/a` and for words."""
    text = re.split(r" [({]", cell.strip(), maxsplit=1)[0]
    return text if _NUMERAL.fullmatch(text) else None


def read(text: str, mark: str) -> Decimal | None:
    """None if it is no number where `mark` comes before the fraction."""
    if not _PATTERNS[mark].fullmatch(text):
        return None
    return Decimal(re.sub(rf"[^-+0-9eE{mark}]", "", text).replace(",", "."))


def decimal_marks(numerals: Iterable[str], counts: Iterable[str] = ()) -> list[str]:
    """The marks under which all `numerals` are numbers and all `counts` are whole. Both, if nothing tells."""
    against: dict[str, str] = {}
    for texts, whole in ((numerals, False), (counts, True)):
        for text in dict.fromkeys(texts):
            misfits = [mark for mark in _PATTERNS if read(text, mark) is None or (whole and _has_thousands(text, mark))]
            if len(misfits) == 1:
                against.setdefault(misfits[0], text)
    if len(against) == 2:
        raise BadInput(f"it mixes two ways of writing numbers, as in {against[',']!r} and {against['.']!r}.")
    return [mark for mark in _PATTERNS if mark not in against]


def _has_thousands(text: str, mark: str) -> bool:
    return len(text.partition(mark)[2]) == 3


def value(text: str, marks: Iterable[str], what: str) -> Decimal:
    readings = sorted({number for mark in marks if (number := read(text, mark)) is not None})
    if not readings:
        raise BadInput(f"{what} is {shorten(text)!r}, which is no number in this file's way of writing them.")
    if len(readings) > 1:
        raise BadInput(
            f"{what} is {text!r}, which may mean {readings[0]} or {readings[1]}, and no other number there tells "
            "which. Give --decimal point or --decimal comma, or export it again under LC_ALL=C."
        )
    return readings[0]


def is_time(unit: str) -> bool:
    return unit in _NANOSECONDS


def to_base(unit: str) -> Decimal:
    """The factor to ncu's base units: nanoseconds, bytes, and so much a second."""
    top, _, bottom = unit.partition("/")
    factor = Decimal(_NANOSECONDS.get(top, 1))
    if scaled := _SCALED.fullmatch(top):
        factor = Decimal(1024 if scaled[2] else 1000) ** ("KMGTP".index(scaled[1].upper()) + 1)
    return factor * 10**9 / _NANOSECONDS[bottom] if is_time(bottom) else factor
