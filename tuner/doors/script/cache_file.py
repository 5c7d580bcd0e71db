"""The file that `cache` names, in Kernel Tuner's format."""

import json
import os
from pathlib import Path
from typing import Any, Self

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

_MOST_BYTES = 2**30  # A million configurations with their times.
_SOURCE = "source_digest"  # Our own key, which Kernel Tuner passes over.
_ERRORS = ("ErrorConfig", "InvalidConfig", "CompilationFailedConfig", "RuntimeFailedConfig")


class CacheFile:
    """Results by their key. With no path they are only in memory. A file that gets no new result is not touched."""

    def __init__(self, path: PathLike | None) -> None:
        self.path = Path(f"{os.fspath(path).removesuffix('.json')}.json") if path else None
        self.header, self.results = dict[str, Any](), dict[str, Result]()
        self._is_open = False
        if self.path and self.path.exists():
            self._read(self.path)

    def _read(self, path: Path) -> None:
        text = read_text(path, _MOST_BYTES)
        try:
            if text.strip():
                closing = "}}" if text.rstrip().endswith("{") else ""  # Kernel Tuner stopped before its first result.
                self.header = parse_document(text + closing)[0]
                self.results = {key: _with_its_error(one) for key, one in self.header.pop("cache").items()}
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else shorten(str(error), 200)
            raise BadInput(f"{path} is no cache of Kernel Tuner's, or is damaged: {cause}.") from error

    def expect(self, **facts: Any) -> None:
        """Refuses a file that says otherwise. A new file will say these."""
        for key, ours in json.loads(json.dumps(facts, default=_plain)).items():
            if key.startswith("objective"):  # An import of the file goes by the latest call that wrote to it.
                self.header[key] = ours
            theirs = self.header.setdefault(key, ours)
            if key == "tune_params" or _listed(theirs) == _listed(ours):
                continue
            if key != _SOURCE:
                raise BadInput(f"The cache {self.path} has the {key} {theirs!r}, and this call {ours!r}. Name another.")
            self._start_afresh(ours)

    def _start_afresh(self, source: str) -> None:
        """Its times and failures are those of other code. They are kept in a file of their own."""
        assert self.path is not None
        writer = Writer(Workspace(self.path.parent), [self.path])
        kept = writer.write_or_divert(Output(self.path.with_suffix(".old.json"), self.path.read_bytes(), OLD_CACHE))
        self.header[_SOURCE] = source
        self.results.clear()
        warn(f"The kernel has changed since {self.path} was begun, so it starts afresh. Its old times are in {kept}.")

    def add(self, key: str, result: Result) -> None:
        self.results[key] = dict(result)
        if self.path is None:
            return
        if not self._is_open:
            self._write(",")
            self._is_open = True
            return
        with os_errors_as(TunerError, f"Cannot write {self.path}"), self.path.open("a") as file:
            file.write(f"{_line(key, result)},")

    def _write(self, ending: str) -> None:
        """Kernel Tuner tells by the last characters whether a file is open, and can read it either way."""
        assert self.path is not None
        lines = ",".join(_line(key, result) for key, result in self.results.items())
        write_file(self.path, f'{json.dumps(self.header)[:-1]}, "cache": {{{lines}{ending}')

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_open:
            self._write("}\n}")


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
