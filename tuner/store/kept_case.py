"""A caller's inputs and right answer in a private file, so that commands can run the kernel without its program."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from tuner.atomic_file import atomic_write
from tuner.digest import digest
from tuner.errors import BadInput, TunerError
from tuner.model.arguments import Argument
from tuner.model.case import Bytes
from tuner.model.kernel import Kernel
from tuner.model.tolerance import Tolerance
from tuner.model.workload import FixedWorkload
from tuner.workspace import Workspace

_FORMAT = 1


@dataclass(frozen=True)
class KeptCase:
    """An .npz file with the bytes of each argument and of each answer, and `about`, which says whose they are."""

    path: Path

    @classmethod
    def of(cls, kernel: Kernel, workspace: Workspace) -> Self:
        """Calls with the same types and shapes share a file, so that edits of the kernel leave no data behind."""
        layout = [[one.name, one.type.name, one.count.text, *(e.text for e in one.shape)] for one in kernel.arguments]
        return cls(workspace.case(f"{kernel.name}-{digest([str(kernel.only_at), layout])}"))

    def is_for(self, kernel: Kernel) -> bool:
        """Whether the file is there, and is of this version of the kernel. One that is damaged is of none."""
        try:
            with self._opened() as (about, _):
                return bool(about["fingerprint"] == kernel.fingerprint)
        except BadInput:
            return False

    def write(self, workload: FixedWorkload) -> None:
        kernel = workload.kernel
        all_cases = (workload, *workload.others)
        about = {"format": _FORMAT, "fingerprint": kernel.fingerprint, "measure": workload.measure}
        about["cases"] = [{"label": one.label, "tolerances": one.tolerances} for one in all_cases]
        arrays: dict[str, Any] = {"about": json.dumps(about)}
        for number, one in enumerate(all_cases):
            arrays |= _arrays(one, _ending(number))
        try:
            self.path.parent.parent.mkdir(parents=True, exist_ok=True)
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            self.path.with_name(".gitignore").write_text("*\n")
            with atomic_write(self.path) as atomic, os.fdopen(atomic.descriptor, "wb", closefd=False) as file:
                os.fchmod(atomic.descriptor, 0o600)
                np.savez(file, **arrays)
                file.flush()
                atomic.publish()
        except OSError as error:
            raise TunerError(f"Cannot keep the data of {kernel.name} in {self.path}: {error.strerror}.") from error

    def workload(self, kernel: Kernel) -> FixedWorkload:
        with self._opened() as (about, arrays):
            first, *others = (_case(kernel, arrays, _ending(at), facts) for at, facts in enumerate(about["cases"]))
            return replace(first, measure=about["measure"] and tuple(about["measure"]), others=tuple(others))

    def data_files(self) -> set[Path]:
        return {self.path.resolve()}

    @contextmanager
    def _opened(self) -> Iterator[tuple[dict[str, Any], Any]]:
        try:
            with np.load(self.path) as arrays:
                about = json.loads(arrays["about"].item())
                if about["format"] != _FORMAT:
                    raise ValueError(f"it is format {about['format']!r}, and this release reads format {_FORMAT}")
                yield about, arrays
        except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
            raise BadInput(f"Cannot read {self.path}: {error}. Call the kernel again with keep_data=True.") from error


def _ending(number: int) -> str:
    """Of the names of a case's arrays. The timed case is the first."""
    return f".{number}" if number else ""


def _arrays(workload: FixedWorkload, ending: str) -> dict[str, Bytes]:
    kernel = workload.kernel
    case = workload.case(kernel.problem(), np.random.default_rng(0))
    given = {f"given.{one.name}{ending}": case.given(one) for one in kernel.arguments if one.kind.is_given}
    return given | {f"right.{piece.output.name}{ending}": piece.data for piece in case.expected()}


def _case(kernel: Kernel, arrays: Any, ending: str, facts: dict[str, Any]) -> FixedWorkload:
    given = {a.name: _value(a, arrays[f"given.{a.name}{ending}"]) for a in kernel.arguments if a.kind.is_given}
    right = {a.name: _value(a, arrays[f"right.{a.name}{ending}"]) for a in kernel.outputs if a.compared}
    tolerances = {name: Tolerance(*pair) for name, pair in facts["tolerances"].items()}
    return FixedWorkload(kernel, given, right, tolerances=tolerances, label=facts["label"])


def _value(argument: Argument, data: Bytes) -> Any:
    return data.view(argument.type.numpy()) if argument.kind.is_array else argument.type.unpack(data.tobytes())
