"""What says how to tune a kernel in its program: options, or the [program] table of a template.toml."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.errors import BadInput, unknown
from tuner.model.expr import Value
from tuner.text import read_text
from tuner.workspace import PathLike

Knobs = Sequence[str] | Mapping[str, Sequence[Value]]

USUAL_TIMEOUT_S = 600.0
NO_BUILD = "true"
_FIELDS = {"knob": "knobs", "rule": "rules"}  # Of the options whose names differ.
_TEXTS = ("kernel", "run", "build")
_LISTS = ("rules", "compare")
_NUMBERS = ("tolerance", "timeout")


@dataclass(frozen=True)
class ProgramSettings:
    """The commands run in a copy of `root`."""

    kernel: str
    run: str
    build: str | None = None
    knobs: Knobs = ()
    rules: Sequence[str] = ()
    tolerance: float | None = None
    compare: Sequence[str] = ()
    timeout: float | None = None
    root: Path = Path()

    @property
    def build_command(self) -> str:
        return NO_BUILD if self.build is None else self.build

    @property
    def timeout_s(self) -> float:
        return USUAL_TIMEOUT_S if self.timeout is None else self.timeout


def program_settings(
    names: Sequence[PathLike], run: str | None, options: Mapping[str, Any], apply: bool
) -> ProgramSettings | None:
    """None if the job is no program's. `options` are by their names on the command line, and win over a file's."""
    stated = {option: value for option, value in options.items() if value is not None and value not in ((), [], {})}
    given = {_FIELDS.get(option, option): value for option, value in stated.items()}
    given |= {} if run is None else {"run": run}
    files = list(map(_file_of, names))
    table = next(filter(None, map(_program_table, files)), None)
    if table is None and run is None:
        if stated or apply:
            raise BadInput(f"--{next(iter(stated), 'apply')} goes with --run, which gives the program to tune in.")
        return None
    if len(names) != 1:
        raise BadInput("Name one kernel of the program. `tuner survey --run CMD` lists them.")
    if table is None:
        return _checked({"kernel": os.fspath(names[0]), **given}, Path(), "")
    return _checked({**table, **given}, files[0].parent, f"{files[0]}: [program]: ")


def plain_name(kernel: str) -> str:
    """With no namespace and no template arguments."""
    return kernel.partition("<")[0].rpartition("::")[2].strip()


def kernel_in_file(name: PathLike) -> str | None:
    """If that is a template.toml with a [program], or its folder."""
    kernel = (_program_table(_file_of(name)) or {}).get("kernel")
    return plain_name(kernel) if isinstance(kernel, str) else None


def _file_of(name: PathLike) -> Path:
    return Path(name) if Path(name).name == "template.toml" else Path(name, "template.toml")


def _program_table(path: Path) -> dict[str, Any] | None:
    """A file that is no TOML is left to the templates' reader, which says where the mistake is."""
    if not os.path.isfile(path):  # noqa: PTH113  (it takes any name)
        return None
    try:
        values = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError):
        return None
    if "program" not in values:
        return None
    if not (isinstance(values["program"], dict) and values["program"]) or values.keys() - {"format", "program"}:
        raise BadInput(f"{path}: a [program] table has `kernel` and `run`, and nothing but `format` stands beside it.")
    if values.get("format", 1) != 1:
        raise BadInput(f"{path}: this release reads `format = 1`, and no other.")
    return values["program"]


def _checked(values: dict[str, Any], root: Path, origin: str) -> ProgramSettings:
    known = (*_TEXTS, "knobs", *_LISTS, *_NUMBERS)
    for key, value in values.items():
        if key not in known:
            raise BadInput(f"{origin}{unknown('key', key, known)}")
        if key in (*_LISTS, "knobs") and isinstance(value, str):
            value = values[key] = [value]
        if key in _TEXTS and not (isinstance(value, str) and value.strip()):
            raise BadInput(f"{origin}{key} must be some text.")
        if key in _LISTS and not (isinstance(value, list | tuple) and all(isinstance(one, str) for one in value)):
            raise BadInput(f"{origin}{key} must be a list of texts.")
        if key in _NUMBERS and (isinstance(value, bool) or not isinstance(value, int | float)):
            raise BadInput(f"{origin}{key} must be a number.")
    if missing := {"kernel", "run"} - values.keys():
        raise BadInput(f"{origin}{min(missing)} is missing.")
    return ProgramSettings(**values, root=root)
