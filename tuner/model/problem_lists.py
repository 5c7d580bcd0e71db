"""Lists of problems, from a CSV or JSON file or from Python."""

import csv
import io
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from tuner.errors import BadInput, shorten, unknown
from tuner.model.problem import MAX_PROBLEMS, Dimension, parse_size
from tuner.model.tunable import Tunable
from tuner.text import read_text

ProblemList = str | os.PathLike[str] | Sequence[Mapping[str, int | str] | Sequence[int | str] | int | str]
_Entries = Iterator[tuple[str, object]]  # Each with its place, for an error.


def listed_problems(kernel: Tunable, source: ProblemList, fixed: Collection[str] = ()) -> list[dict[str, int]]:
    """Without repeats, since a model has each shape many times. `fixed` dimensions are given elsewhere."""
    dimensions = [dimension for dimension in kernel.dimensions if dimension.name not in fixed]
    name, found = "problems", dict[tuple[tuple[str, int], ...], None]()
    if not dimensions:
        raise BadInput(f"{kernel.name} has no dimension left for a list of problems to give.")
    if isinstance(source, str | os.PathLike):
        name, text = os.fspath(source), read_text(Path(source))
        is_json = text.lstrip().startswith(("[", "{")) or name.lower().endswith(".json")
        entries = _from_json(name, text) if is_json else _from_csv(name, text, dimensions)
    else:
        entries = _numbered(source)
    for place, entry in entries:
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


def _from_json(name: str, text: str) -> _Entries:
    def once_each(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("an object has one key twice")
        return found

    try:
        document = json.loads(text, object_pairs_hook=once_each)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{name} is not valid JSON: {error}.") from error
    if isinstance(document, dict) and len(lists := [one for one in document.values() if isinstance(one, list)]) == 1:
        document = lists[0] if len(document) == 1 or all(isinstance(one, dict) for one in lists[0]) else document
    if not isinstance(document, list):
        raise BadInput(f"{name} must hold a list, with an object for each problem.")
    return _numbered(document)


def _from_csv(name: str, text: str, dimensions: Sequence[Dimension]) -> _Entries:
    """The header is the first row that names a dimension. The delimiter is the one that lets it name the most."""
    names = {dimension.name.lower() for dimension in dimensions}

    def table(delimiter: str) -> list[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        rows = [(number, row) for number, row in rows if any(row) and not row[0].startswith("#")]
        return next((rows[at:] for at, (_, row) in enumerate(rows) if named(row)), [])

    def named(row: Sequence[str]) -> int:
        return len(names.intersection(map(str.lower, row)))

    try:
        rows = max(map(table, ",;\t|"), key=lambda rows: named(rows[0][1]) if rows else 0)
    except csv.Error as error:
        raise BadInput(f"{name} is not valid CSV: {error}.") from error
    if not rows:
        raise BadInput(f"{name} needs a header that names its columns: {','.join(one.name for one in dimensions)}.")
    (_, header), *rows = rows
    if named(header) < sum(cell.lower() in names for cell in header):
        raise BadInput(f"{name} has two columns for one dimension.")
    for number, row in (one for one in rows if one[1] != header):
        if re.fullmatch(r"(grand |sub)?(totals?|sum|average|mean):?", next(filter(None, row)), re.IGNORECASE):
            raise BadInput(f"{name}, line {number}: it looks like a row of totals. Remove it, or rename it.")
        if any(row[len(header) :]):
            raise BadInput(f"{name}, line {number}: it has more cells than the header. Write numbers with no commas.")
        yield f"line {number}", dict(zip(header, [*row, *[""] * len(header)], strict=False))


def _values(entry: object, dimensions: Sequence[Dimension], fixed: Collection[str]) -> dict[str, int]:
    """Other keys, such as a layer's name, are passed over only where none can be a misspelt dimension."""
    names = [dimension.name for dimension in dimensions]
    if not isinstance(entry, Mapping):
        extents = list(entry) if isinstance(entry, list | tuple) else [entry]
        if len(extents) != len(names):
            raise BadInput(f"it needs a value for each of {', '.join(names)}, or their names.")
        entry = dict(zip(names, extents, strict=True))
    spelt = {name.lower(): name for name in (*names, *fixed)} | {name: name for name in (*names, *fixed)}
    given = {spelt.get(key) or spelt.get(key.lower(), key): entry[k] for k in entry if (key := str(k).strip())}
    if twice := given.keys() & set(fixed):
        raise BadInput(f"{min(twice)} is given by --size or --problem too.")
    if (others := given.keys() - set(names)) and not given.keys() >= set(names):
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
    is_grouped = re.fullmatch(r"[0-9]{1,3}([,'\s][0-9]{3})+", text)
    return parse_size(re.sub(r"\D", "", text) if is_grouped else text)
