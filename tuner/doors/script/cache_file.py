"""The file that `cache` names, in Kernel Tuner's format. Several processes may use one at once."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from filelock import lock_descriptor

from tuner.api.caller import warn
from tuner.doors.script.library import util
from tuner.errors import BadInput, TunerError, os_errors_as, shorten
from tuner.outputs.formats import OLD_CACHE
from tuner.outputs.writer import Output, Writer
from tuner.store.foreign.entries import is_amount
from tuner.store.foreign.reading import parse_document
from tuner.text import read_text
from tuner.workspace import PathLike, Workspace, write_file

Result = dict[str, Any]

# Our own keys, which Kernel Tuner passes over. The first is in the header, and the others in each entry.
_SOURCE = "source_digest"
RECIPE = "recipe_digest"  # Of all that was compiled and launched.
CAUSE = "failure_cause"

_MOST_BYTES = 2**30  # A million configurations with their times.
_ERRORS = ("ErrorConfig", "InvalidConfig", "CompilationFailedConfig", "RuntimeFailedConfig")
_OPEN = ","  # Kernel Tuner tells by the last characters whether a file is open, and can read it either way.
_CLOSED = "}\n}"


class CacheFile:
    """Results by their key. With no path they are only in memory. As a context manager, it leaves the file closed."""

    def __init__(self, path: PathLike | None) -> None:
        self.path = Path(f"{os.fspath(path).removesuffix('.json')}.json") if path else None
        self.header, self.results = self._read()  # The results are those that this call may use.
        self._facts = dict[str, Any]()  # What this call says of itself.
        self._has_written = False

    def _read(self) -> tuple[dict[str, Any], dict[str, Result]]:
        text = read_text(self.path, _MOST_BYTES) if self.path and self.path.exists() else ""
        if not text.strip():
            return {}, {}
        try:
            closing = "}}" if text.rstrip().endswith("{") else ""  # Kernel Tuner stopped before its first result.
            header = parse_document(text + closing)[0]
            return header, {key: _with_its_error(one) for key, one in header.pop("cache").items()}
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else shorten(str(error), 200)
            raise BadInput(f"{self.path} is no cache of Kernel Tuner's, or is damaged: {cause}.") from error

    def expect(self, **facts: Any) -> None:
        """Refuses a file that says otherwise. A new file will say these."""
        self._facts |= json.loads(json.dumps(facts, default=_plain))
        self.header = self._with_facts(self.header)

    def _with_facts(self, header: Mapping[str, Any]) -> dict[str, Any]:
        merged = dict(header)
        for key, ours in self._facts.items():
            if key.startswith("objective"):  # An import of the file goes by the latest call that wrote to it.
                merged[key] = ours
            theirs = merged.setdefault(key, ours)
            if key not in ("tune_params", _SOURCE) and _listed(theirs) != _listed(ours):
                raise BadInput(f"The cache {self.path} has the {key} {theirs!r}, and this call {ours!r}. Name another.")
        return merged

    @property
    def knows_its_code(self) -> bool:
        return any(RECIPE in one for one in self.results.values())

    def has_other_recipes(self, recipes: Mapping[str, str]) -> bool:
        """`recipes` has today's digest, by key, for the results that this call may ask for."""
        return any(self.results[key].get(RECIPE, today) != today for key, today in recipes.items())

    def drop_outdated(self, source: str, recipes: Mapping[str, str]) -> None:
        """They are kept in a file of their own. Results that name no code, as Kernel Tuner's, are taken for today's."""
        self._facts[_SOURCE] = source
        outdated = _outdated(self.header, self.results, source, recipes)
        unmarked = any(RECIPE not in self.results[key] for key in recipes)
        self.results = {key: one for key, one in self.results.items() if key not in outdated}
        if self.path is None or not (outdated or (unmarked and os.access(self.path, os.W_OK))):
            return
        with self._locked() as path:
            header, entries = self._read()
            if outdated := _outdated(header, entries, source, recipes):
                old = Output(path.with_suffix(".old.json"), path.read_bytes(), OLD_CACHE)
                kept = Writer(Workspace(path.parent), [path]).write_or_divert(old)
                warn(
                    f"The kernel has changed since {path} was begun, so it is timed again. The old times are in {kept}."
                )
            for key in entries.keys() & recipes.keys():
                entries[key].setdefault(RECIPE, recipes[key])
            current = {key: one for key, one in entries.items() if key not in outdated}
            self._write(header | {_SOURCE: source}, current, _OPEN if current else _CLOSED)

    def pass_over(self, is_unusable: Callable[[Result], bool]) -> None:
        """Those results are measured again if they are asked for, and until then stay in the file."""
        self.results = {key: one for key, one in self.results.items() if not is_unusable(one)}

    def add(self, key: str, result: Result) -> None:
        self.results[key] = dict(result)
        if self.path is None:
            return
        with self._locked() as path:
            if self._has_written and self._is_open():
                with path.open("a") as file:
                    file.write(_line(key, result) + _OPEN)
            else:  # Another process may have made the file or closed it, or been killed in the middle of a line.
                header, entries = self._read()
                self._write(header, entries | {key: result}, _OPEN)

    def _is_open(self) -> bool:
        assert self.path is not None
        with self.path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 2, 0))
            return file.read() == b"}" + _OPEN.encode()

    def _write(self, header: Mapping[str, Any], entries: Mapping[str, Result], ending: str) -> None:
        assert self.path is not None
        lines = ",".join(_line(key, result) for key, result in entries.items())
        write_file(self.path, f'{json.dumps(self._with_facts(header))[:-1]}, "cache": {{{lines}{ending}')
        self._has_written = True

    @contextmanager
    def _locked(self) -> Iterator[Path]:
        """The lock is on the file itself. Whoever held it before may have put a new file in its place."""
        assert self.path is not None
        with os_errors_as(TunerError, f"Cannot write {self.path}"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            while True:
                with self.path.open("ab") as file:
                    with suppress(OSError):  # Some file systems have no locks.
                        lock_descriptor(file.fileno())
                    if os.path.samestat(os.fstat(file.fileno()), self.path.stat()):
                        yield self.path
                        return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        """It also closes a file that a kill left open. A process that still uses it opens it again."""
        if self.path is None or not os.access(self.path, os.W_OK) or (raised and not self._has_written):
            return
        with self._locked() as path:
            if not _is_whole(read_text(path, _MOST_BYTES)):
                self._write(*self._read(), _CLOSED)


def key_of(config: Sequence[Any]) -> str:
    return ",".join(map(str, config))


def without_our_keys(result: Result) -> Result:
    return {name: value for name, value in result.items() if name not in (RECIPE, CAUSE)}


def _outdated(
    header: Mapping[str, Any], entries: Mapping[str, Result], source: str, recipes: Mapping[str, str]
) -> set[str]:
    """An entry's own digest decides where both sides have one, and otherwise that of the file."""
    source_changed = header.get(_SOURCE, source) != source
    return {
        key
        for key, one in entries.items()
        if (one[RECIPE] != recipes[key] if RECIPE in one and key in recipes else source_changed)
    }


def _is_whole(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _with_its_error(result: Result) -> Result:
    """Older releases put the failure in place of the time."""
    failure = next((value for value in result.values() if isinstance(value, str) and value in _ERRORS), None)
    if failure is None and ("__error__" in result or not is_amount(result.get("time", 1))):
        failure = "RuntimeFailedConfig"
    return result | {"__error__": getattr(util, failure)()} if failure else result


def _line(key: str, result: Result) -> str:
    named = {name: str(value) if isinstance(value, util.ErrorConfig) else value for name, value in result.items()}
    return f"\n{json.dumps(key)}: {json.dumps(named, default=_plain)}"


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]
