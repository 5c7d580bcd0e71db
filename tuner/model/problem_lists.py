"""Lists of problems, from a CSV or JSON file or from Python."""

import csv
import io
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice, zip_longest
from pathlib import Path

from tuner.errors import BadInput, shorten, unknown
from tuner.model.problem import MAX_PROBLEMS, Dimension, parse_size
from tuner.model.tunable import Tunable
from tuner.text import read_text

ProblemList = str | os.PathLike[str] | Sequence[Mapping[str, int | str] | Sequence[int | str] | int | str]
_Entries = Iterator[tuple[str, object]]  # Each with its place, for an error.

_MOST_ROWS = 100_000  # A model's trace has each shape many times. A longer file is taken for a mistake.
# The header: the first line with a dimension's name as a whole cell. What stands beside that cell is the delimiter.
_HEADER = r'^(?!#)(.*?(?P<before>[,;\t|]))??[ "]*({names})[ "]*(?P<after>[,;\t|]|$)'
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # But not a spreadsheet's #N/A or #DIV/0!.
_TOTALS = re.compile(r"(grand |sub)?(totals?|sum|average|mean):?", re.IGNORECASE)
_SCIENTIFIC = re.compile(r"[0-9]+(?:[.,](?P<decimals>[0-9]+))?E\+?(?P<exponent>[0-9]{1,2})", re.IGNORECASE)
_GROUPED = re.compile(r"(?P<whole>[0-9]{1,3}([,.'\u2019\s])[0-9]{3}(\2[0-9]{3})*|[0-9]+)([.,]00?)?")


def listed_problems(kernel: Tunable, source: ProblemList, fixed: Collection[str] = ()) -> list[dict[str, int]]:
    """Without repeats, since a model has each shape many times. `fixed` dimensions are given elsewhere."""
    dimensions = [dimension for dimension in kernel.dimensions if dimension.name not in fixed]
    if not dimensions:
        raise BadInput(f"{kernel.name} has no dimension left for a list of problems to give.")
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "problems"
    entries = _from_file(name, dimensions) if isinstance(source, str | os.PathLike) else _numbered(source)
    rows = list(islice(entries, _MOST_ROWS + 1))
    if len(rows) > _MOST_ROWS:
        raise BadInput(f"{name} has over {_MOST_ROWS:,} rows. List each problem once, and at most {MAX_PROBLEMS}.")
    found = dict[tuple[tuple[str, int], ...], None]()
    for place, entry in rows:
        try:
            found[tuple(_values(entry, dimensions, fixed).items())] = None
        except BadInput as error:
            raise BadInput(f"{name}, {place}: {error}") from error
        if len(found) > MAX_PROBLEMS:
            raise BadInput(f"{name} has over {MAX_PROBLEMS} different problems. Give fewer at a time.")
    if not found:
        raise BadInput(f"{name} lists no problem.")
    return list(map(dict, found))


def _numbered(entries: Sequence[object]) -> _Entries:
    return ((f"entry {number}", entry) for number, entry in enumerate(entries, 1))


def _from_file(name: str, dimensions: Sequence[Dimension]) -> _Entries:
    text = read_text(Path(name))
    is_json = name.lower().endswith(".json") or text.lstrip().startswith(("[", "{"))
    names = [dimension.name for dimension in dimensions]
    try:
        yield from (_from_json(name, text) if is_json else _from_csv(name, text, names))
    except csv.Error as error:
        raise BadInput(f"{name} is not valid CSV: {error}.") from error


def _from_json(name: str, text: str) -> _Entries:
    def once_each(pairs: list[tuple[str, object]]) -> dict[str, object]:
        found = dict(pairs)
        if len(found) < len(pairs):
            raise ValueError("an object has one key twice")
        return found

    try:
        document = json.loads(text, object_pairs_hook=once_each)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{name} is not valid JSON: {error}.") from error
    if isinstance(document, dict):  # The list may stand under a key, as in {"model": "m", "shapes": [...]}.
        lists = [value for value in document.values() if isinstance(value, list)]
        if len(lists) == 1 and (len(document) == 1 or all(isinstance(entry, dict) for entry in lists[0])):
            document = lists[0]
    if not isinstance(document, list):
        raise BadInput(f"{name} must hold a list, with an object for each problem.")
    return _numbered(document)


def _from_csv(name: str, text: str, names: Sequence[str]) -> _Entries:
    line = re.search(_HEADER.format(names="|".join(names)), text, re.IGNORECASE | re.MULTILINE)
    if not line:
        raise BadInput(f"{name} needs a header that names its columns: {','.join(names)}.")
    delimiter = line["after"] or line["before"] or ","
    reader = csv.reader(io.StringIO(text[line.start() :]), delimiter=delimiter, skipinitialspace=True)
    lines_above = text.count("\n", 0, line.start())
    header = [cell.strip() for cell in next(reader)]
    if any([cell.lower() for cell in header].count(one.lower()) > 1 for one in names):
        raise BadInput(f"{name} has two columns for one dimension.")
    for cells in reader:
        row = [cell.strip() for cell in cells]
        if not any(row) or _COMMENT.match(row[0]) or row == header:
            continue
        place = f"line {lines_above + reader.line_num}"
        if _TOTALS.fullmatch(next(filter(None, row))):
            raise BadInput(f"{name}, {place}: it looks like a row of totals. Remove it, or rename it.")
        if any(row[len(header) :]):
            raise BadInput(f"{name}, {place}: it has more cells than the header. Write numbers with no commas.")
        yield place, dict(zip_longest(header, row[: len(header)], fillvalue=""))


def _values(entry: object, dimensions: Sequence[Dimension], fixed: Collection[str]) -> dict[str, int]:
    """Other keys, such as a layer's name, are passed over only where none can be a misspelt dimension."""
    names = [dimension.name for dimension in dimensions]
    if not isinstance(entry, Mapping):
        extents = list(entry) if isinstance(entry, list | tuple) else [entry]
        if len(extents) != len(names):
            raise BadInput(f"it needs a value for each of {', '.join(names)}, or their names.")
        entry = dict(zip(names, extents, strict=True))
    spelt = {name.lower(): name for name in (*names, *fixed)} | {name: name for name in (*names, *fixed)}
    cells = {str(key).strip(): value for key, value in entry.items()}
    given = {spelt.get(key) or spelt.get(key.lower(), key): value for key, value in cells.items() if key}
    if twice := given.keys() & set(fixed):
        raise BadInput(f"{min(twice)} is given by --size or --problem too.")
    others = given.keys() - set(names)
    if others and not given.keys() >= set(names):
        raise BadInput(f"{unknown('dimension', min(others), names)} Beside other columns, give every dimension.")
    if not given:
        raise BadInput("it gives no dimension.")
    return {one.name: one.check(_number(one.name, given[one.name])) for one in dimensions if one.name in given}


def _number(name: str, value: object) -> int:
    text = str(value).strip()
    if value is None or not text:
        raise BadInput(f"{name} has no value.")
    if re.fullmatch(r"[0-9]{1,3}\.[0-9]{3}", text):
        raise BadInput(f"{name} is {shorten(text)}, where the point may group thousands. Write a plain number.")
    if match := _SCIENTIFIC.fullmatch(text):
        plain = f"{Decimal(text.replace(',', '.')):f}"
        decimals = match["decimals"] or ""
        if 2 <= len(decimals) < int(match["exponent"]) and int(decimals):  # A spreadsheet saves 1048576 as 1.05E+06.
            raise BadInput(f"{name} is {shorten(text)}, which may be rounded. Write all its digits, as in {plain}.")
        return parse_size(plain)
    match = _GROUPED.fullmatch(text)
    return parse_size(re.sub(r"\D", "", match["whole"]) if match else text)
