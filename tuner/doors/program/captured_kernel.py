"""A capture as a Kernel and its one Case."""

import math
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tuner.digest import digest
from tuner.doors.program import names
from tuner.doors.program.capture_folder import CUBIN, MANIFEST, POINTERS, PTX
from tuner.doors.program.capture_format import (
    Capture,
    Memory,
    check_files,
    contents,
    damaged,
    parameter_name,
    read_capture,
)
from tuner.model.arguments import Argument, Kind
from tuner.model.baselines import BaselineFunction
from tuner.model.case import Case, Piece
from tuner.model.elements import element_type
from tuner.model.expr import constant
from tuner.model.fixed_size import fixed_dimensions
from tuner.model.kernel import Kernel, LaunchSpec
from tuner.model.machine_code import MachineCode
from tuner.model.parameter import POINTER_BYTES
from tuner.model.plan import SCRATCH_ALIGNMENT
from tuner.model.problem import Problem
from tuner.model.relocation import POINTER, Pointers, Relocation
from tuner.model.space import Space
from tuner.store.imported import kernel_name


def load_capture(reference: str) -> Kernel:
    """Its data is read, and held against the checksums, only when it is to run."""
    folder = Path(reference)
    return kernel_of(folder, read_capture(folder), reference)


def kernel_of(folder: Path, capture: Capture, reference: str = "") -> Kernel:
    """With no `reference`, the capture is still being made, and has no checksums."""
    problem = {"blocks": math.prod(capture.grid), "threads": math.prod(capture.block)}
    parameters = [
        Argument(parameter_name(index), Kind.SCALAR, element_type(f"bytes{len(text) // 2}"))
        for index, text in enumerate(capture.parameters)
    ]
    launches = tuple(
        LaunchSpec(
            launch.symbol,
            tuple(passed),
            block=tuple(map(constant, launch.block)),
            grid=tuple(map(constant, launch.grid)),
            shared_bytes=constant(launch.shared_bytes),
            cooperative=launch.cooperative,
            cluster=tuple(map(constant, launch.cluster)),
        )
        for launch, passed in capture.launches()
    )
    place = folder.absolute()
    code = MachineCode(
        cubin=place / CUBIN,
        digest=digest([capture.checksums.get(CUBIN) or str(place), capture.checksums.get(PTX)]),
        capability=capture.capability,
        ptx=place / PTX if capture.has_ptx else None,
        paths=tuple((one.path, one.name) for one in capture.sources),
        carveout=capture.carveout,
    )
    return Kernel(
        name=f"{kernel_name(folder.resolve().name)}-capture",
        reference=reference,
        fingerprint=f"capture-{capture.contents_digest}",
        description=f"{names.short_name(capture.symbol)}, launch {capture.launch}",
        space=Space((), (), {}),
        dimensions=fixed_dimensions(problem),
        only_at=Problem(tuple(problem.items())),
        source=next((one.name for one in capture.sources), ""),
        sources={one.name: one.text for one in capture.sources},
        machine_code=code,
        arguments=(*map(_array, capture.memory), *parameters),
        launches=launches,
        warm_cache=True,  # As in the program.
        cases=CapturedCases(folder, capture, is_sealed=bool(reference)),
        files=(place / MANIFEST,),
        folder=place,
    )


def _array(memory: Memory) -> Argument:
    element = element_type(memory.type)
    return Argument(
        memory.name,
        Kind(memory.kind),
        element,
        constant(memory.size // element.size),
        align=SCRATCH_ALIGNMENT,
        rtol=memory.rtol,
        atol=memory.atol,
        compared=memory.compared,
        variable=memory.symbol,
    )


@dataclass(frozen=True)
class CapturedCases:
    """The folder as the source of its kernel's case."""

    folder: Path
    capture: Capture
    is_sealed: bool

    def workload(self, kernel: Kernel) -> "CapturedWorkload":
        if self.is_sealed:
            check_files(self.folder, self.capture)
        return CapturedWorkload(kernel, self.capture, _pointers(self.folder, self.capture))

    def data_files(self) -> set[Path]:
        return {self.folder.absolute() / name for name in self.capture.files}


def _pointers(folder: Path, capture: Capture) -> dict[str, Pointers]:
    """A capture may come from anywhere, and its checksums with it."""
    sizes = {name: one.size for one in capture.memory for name in one.files}
    if any((folder / name).stat().st_size != size for name, size in sizes.items()):
        raise damaged(folder, "an array has another size than its manifest says")
    sizes |= {f"{parameter_name(index)}.before": len(text) // 2 for index, text in enumerate(capture.parameters)}
    try:
        with np.load(folder / POINTERS) as file:
            tables = {name: file[name] for name in file.files if name in sizes}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise damaged(folder, f"{POINTERS} cannot be read") from error
    for name, table in tables.items():
        is_sound = table.dtype == POINTER and table.ndim == 1 and all(table["target"] < len(capture.allocations))
        if not is_sound or any(table["offset"] // POINTER_BYTES >= sizes[name] // POINTER_BYTES):
            raise damaged(folder, f"{POINTERS} has a pointer that is out of range")
    return tables


@dataclass(frozen=True, eq=False)
class CapturedWorkload:
    """It holds no array, so that each process reads the files for itself."""

    kernel: Kernel
    capture: Capture
    pointers: Mapping[str, Pointers]  # By the name of a file. A parameter's is NAME.before too.
    resizes = False
    host_functions = None

    def case(self, problem: Problem, rng: np.random.Generator) -> Case:
        kernel, capture = self.kernel, self.capture

        def data(name: str) -> np.ndarray[tuple[int], np.dtype[np.uint8]]:
            return contents(kernel.folder / name)

        def tables(ending: str) -> dict[str, Pointers]:
            return {name.removesuffix(ending): one for name, one in self.pointers.items() if name.endswith(ending)}

        given = {one.name: data(f"{one.name}.before").view(one.type.numpy()) for one in kernel.given_arrays}
        parameters = {parameter_name(index): bytes.fromhex(text) for index, text in enumerate(capture.parameters)}
        right = [Piece(one, 0, data(f"{one.name}.after")) for one in kernel.outputs if one.compared]
        origins = {one.name: one.address for one in capture.allocations}
        relocation = Relocation(origins, tables(".before"), tables(".after"), kernel.fingerprint)
        return Case(kernel, problem, given, parameters, right.__iter__, relocation=relocation)

    def work(self, problem: Problem) -> float:
        return 1.0

    def unit(self, problem: Problem) -> str:
        return "launches/s"

    def shrunk(self, problem: Problem, keep: Iterable[str] = ()) -> Problem:
        return problem

    def edge_cases(self, problem: Problem, rng: np.random.Generator) -> Iterator[Case]:
        return iter(())

    def screening_cases(self, problem: Problem, rng: np.random.Generator) -> Iterator[Case]:
        return iter(())

    def baselines(self, problem: Problem) -> dict[str, BaselineFunction]:
        return {}

    def file_digests(self, read: set[Path]) -> dict[str, str]:
        return {}
