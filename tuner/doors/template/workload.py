"""A template's workload.py: its inputs, its reference answer and its unit of work."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, get_args

import numpy as np

from tuner.doors.template.host_functions import ScriptFunctions
from tuner.doors.template.python_file import Script
from tuner.doors.template.template import Template
from tuner.doors.template.verifiers import Verifier
from tuner.errors import BadInput, unknown
from tuner.model.arguments import Argument, Kind
from tuner.model.arrays import Library, on_host
from tuner.model.baselines import BaselineFunction, LibraryMissing
from tuner.model.case import Case, Inputs, Piece, as_bytes, plain_values
from tuner.model.data_files import digests_by_name
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.model.workload import BANDWIDTH_UNIT, gigabytes_moved
from tuner.text import read_text

_AWKWARD = (1013, 1, 33, 257)  # Sizes that suit no block, warp or vector.
_ROUNDINGS = (1, 2, 4, 8, 16)  # A row of so many elements suits a tensor map of any type, at the last.
_ALWAYS_SMALL_BYTES = 2**16  # Such a case costs nothing, however tiny the tuned problem is.
# Of the problem's bytes and work: the most that a larger one may take. Every variant meets the first.
_SMALL_SHARE = 0.25


class _Edge(NamedTuple):
    """An edge case before its inputs are made, which may take long."""

    problem: Problem
    fixed: Inputs
    every_variant: bool


class TemplateWorkload:
    """The Workload that makes cases at any size. The file is run on first use, in the process that uses it."""

    resizes = True

    def __init__(self, kernel: Kernel, template: Template) -> None:
        self.kernel = kernel
        self._template = template

    def __reduce__(self) -> tuple[type, tuple[Kernel, Template]]:
        return TemplateWorkload, (self.kernel, self._template)

    @cached_property
    def host_functions(self) -> ScriptFunctions:
        return ScriptFunctions(self.kernel, self._script, self.job)

    @cached_property
    def _script(self) -> Script:
        functions = ["inputs", "reference", *(item.function for item in self.kernel.derived), *self.kernel.verifiers]
        functions += [name for one in self.kernel.arguments for name in (one.advance, one.warn, one.refuse) if name]
        script = Script(self._template.folder / "workload.py", self._template.script, functions)
        if script.defines("unit") != script.defines("work"):
            missing = "work" if script.defines("unit") else "unit"
            raise BadInput(f"{script.path} does not define the function {missing}. Define unit and work, or neither.")
        return script

    def job(self, problem: Problem) -> SimpleNamespace:
        structs = {struct.name: struct.numpy() for struct in self._template.structs}
        constants = self._template.constants or self.kernel.space.constants
        return SimpleNamespace(**constants, **problem.values, **structs)

    def unit(self, problem: Problem) -> str:
        script = self._script
        with script.blame("unit()"):
            return str(script.module.unit(self.job(problem))) if script.defines("unit") else BANDWIDTH_UNIT

    def work(self, problem: Problem) -> float:
        script = self._script
        with script.blame("work()"):
            own = script.defines("work")
            work = float(script.module.work(self.job(problem))) if own else gigabytes_moved(self.kernel, problem)
        if not 0 < work < math.inf:
            raise BadInput(f"{problem.label(self.kernel.dimensions)} is no work to time. Give a larger problem.")
        return work

    def shrunk(self, problem: Problem, keep: Iterable[str] = ()) -> Problem:
        last = problem
        while (smaller := last.halved(self.kernel.dimensions, keep)) != last:
            smaller = smaller.following(last, self.kernel.dimensions, self.kernel.space.constants, keep)
            if not self.kernel.broken_rule(smaller):
                return smaller
            last = smaller
        return problem

    def case(self, problem: Problem, rng: np.random.Generator, fixed: Mapping[str, Any] | None = None) -> Case:
        """`fixed` replaces some of the inputs that the file makes."""
        script = self._script
        with script.blame("inputs()"):
            made = {**script.module.inputs(self.job(problem), rng), **(fixed or {})}
            declared = {argument.name for argument in self.kernel.arguments}
            inputs = {name: on_host(value) if name in declared else value for name, value in made.items()}
            for argument in self.kernel.arguments:
                if argument.kind.is_given and argument.name not in inputs:
                    raise BadInput(f"{script.path}: inputs() gives no {argument.name!r}.")
                if argument.kind.is_given and argument.kind.is_array:
                    size = as_bytes(argument, inputs[argument.name], f"{script.path}: ").size
                    self._check_size("inputs", argument, problem, size)
        parameters, reference = self._parameters(problem, inputs), partial(self._expected, problem, made)
        if not self.kernel.verifiers:
            return Case(self.kernel, problem, inputs, parameters, reference)
        verifier = Verifier(self.kernel, script, self.job(problem), made, reference)
        return Case(self.kernel, problem, inputs, parameters, verifier.expected, verifier)

    def edge_cases(self, problem: Problem, rng: np.random.Generator) -> Iterator[Case]:
        """The file's own, and then awkward sizes."""
        return (self.case(edge.problem, rng, edge.fixed) for edge in self._edges(problem, rng))

    def screening_cases(self, problem: Problem, rng: np.random.Generator) -> Iterator[Case]:
        first, *rest = self._edges(problem, rng)
        marked = [edge for edge in rest if edge.every_variant]
        return (self.case(edge.problem, rng, edge.fixed) for edge in (first, *marked))

    def _edges(self, problem: Problem, rng: np.random.Generator) -> list[_Edge]:
        kernel, script, sizes = self.kernel, self._script, problem.values
        with script.blame("edge_cases()"):
            own = script.module.edge_cases(self.job(problem), rng) if script.defines("edge_cases") else ()
            wanted = [*map(dict, own), *self._awkward_sizes(problem)] or [{}]
            problems = [kernel.problem({name: int(one.get(name, sizes[name])) for name in sizes}) for one in wanted]
        edges = []
        for awkward, one in zip(problems, wanted, strict=True):
            if not isinstance(marked := one.pop("every_variant", False), bool | np.bool_):
                raise BadInput(f"{script.path}: edge_cases(): every_variant must be True or False.")
            fixed = {name: value for name, value in one.items() if name not in sizes}
            edges.append(_Edge(awkward, fixed, bool(marked)))
        return edges

    def baselines(self, problem: Problem) -> dict[str, BaselineFunction]:
        path = self._template.folder / "baselines.py"
        if not path.exists():
            return {}
        try:
            script = Script(path, read_text(path), ["baselines"])
        except BadInput as error:
            if isinstance(error.__cause__, ModuleNotFoundError):
                raise LibraryMissing(str(error.__cause__.name)) from error
            raise
        with script.blame("baselines()"):
            given = dict(script.module.baselines(self.job(problem)))
            options = {str(name): {"function": one} if callable(one) else one for name, one in given.items()}
            found = {name: BaselineFunction(self.job, script.blame, **own) for name, own in options.items()}
        for name, one in found.items():
            if one.gpu not in (None, *get_args(Library)):
                raise BadInput(f"{path}: {name!r}: {unknown('GPU library', str(one.gpu), get_args(Library))}")
        return found

    def file_digests(self, read: set[Path]) -> dict[str, str]:
        found = digests_by_name(read | self._template.data_files(), self._template.folder)
        found.pop("workload.py", None)
        return found

    def _awkward_sizes(self, problem: Problem) -> Iterator[dict[str, int]]:
        scaling = [dimension for dimension in self.kernel.dimensions if dimension.scales]
        is_small = gigabytes_moved(self.kernel, problem) * 1e9 <= _ALWAYS_SMALL_BYTES
        for turn in range(len(_AWKWARD) if scaling or is_small else 1):  # With no other size, only the inputs differ.
            picks = {d: _AWKWARD[(turn + 2 * index) % len(_AWKWARD)] for index, d in enumerate(scaling)}
            while True:
                sizes = {d.name: d.nearest(n * d.multiple_of) for d, n in picks.items()}
                awkward = Problem.of(self.kernel.dimensions, problem.values | sizes)
                shrinkable = {d: sizes[d.name] for d in scaling if sizes[d.name] > d.nearest(0)}
                if self.kernel.broken_rule(awkward) or not (shrinkable and self._is_too_large(awkward, problem)):
                    break
                largest = max(shrinkable, key=shrinkable.__getitem__)
                picks[largest] = max(sizes[largest.name] // largest.multiple_of // 2 - 1, 0) | 1
            if not self.kernel.broken_rule(awkward):
                yield self._for_tensor_maps(sizes, problem) if self.kernel.tensor_maps else sizes

    def _for_tensor_maps(self, sizes: dict[str, int], problem: Problem) -> dict[str, int]:
        """Strides must be multiples of 16 bytes. So each size is rounded up, and then kept as odd as it can be."""
        kernel = self.kernel
        dimensions = {d.name: d for d in kernel.dimensions}

        def rounded(name: str, step: int) -> int:
            return dimensions[name].nearest(sizes[name] + -sizes[name] % (step * dimensions[name].multiple_of))

        def is_taken(tried: dict[str, int]) -> bool:
            moved = Problem.of(kernel.dimensions, problem.values | tried)
            return not (kernel.broken_rule(moved) or kernel.refusal(kernel.default, moved))

        found = {name: rounded(name, _ROUNDINGS[-1]) for name in sizes}
        if not is_taken(found):
            return sizes
        for name in sizes:
            found = next(filter(is_taken, (found | {name: rounded(name, step)} for step in _ROUNDINGS)))
        return found

    def _is_too_large(self, awkward: Problem, problem: Problem) -> bool:
        """For a case that is meant to be small. Large multiples in several dimensions make a huge one."""
        size_of = self.kernel.bytes_of
        if any(size_of(one, awkward) > size_of(one, problem) for one in self.kernel.in_variables):
            return True  # A variable may have no more room.
        if gigabytes_moved(self.kernel, awkward) * 1e9 <= _ALWAYS_SMALL_BYTES:
            return False
        if gigabytes_moved(self.kernel, awkward) > _SMALL_SHARE * gigabytes_moved(self.kernel, problem):
            return True
        return self.unit(awkward) == self.unit(problem) and self.work(awkward) > _SMALL_SHARE * self.work(problem)

    def _parameters(self, problem: Problem, inputs: Inputs) -> dict[str, bytes]:
        operands, packed = {**self.kernel.space.constants, **inputs}, {}
        for argument, value in plain_values(self.kernel, problem, inputs).items():
            operands[argument.name] = value
            with self._script.blame(f"passing {argument.name} as {argument.type}"):
                packed[argument.name] = argument.type.pack(value)
        for item in self.kernel.derived:
            packed[item.name] = self.host_functions.derive(item.function, item.of, [operands[name] for name in item.of])
        return packed

    def _expected(self, problem: Problem, inputs: Inputs) -> Iterator[Piece]:
        script = self._script
        with script.blame("reference()"):
            copies = {a.name: copy.deepcopy(inputs[a.name]) for a in self.kernel.of_kind(Kind.INOUT)}
            answers = script.module.reference(self.job(problem), inputs | copies)  # It may update those in place.
            for output in self.kernel.outputs:
                if output.name not in answers:
                    raise BadInput(f"{script.path}: reference() gives no {output.name!r}.")
                answer, offset = answers[output.name], 0
                for part in answer if isinstance(answer, Iterator) else [answer]:
                    data = as_bytes(output, part, f"{script.path}: ")
                    if offset + data.size <= self.kernel.bytes_of(output, problem):
                        yield Piece(output, offset, data)
                    offset += data.size
                self._check_size("reference", output, problem, offset)

    def _check_size(self, function: str, argument: Argument, problem: Problem, size: int) -> None:
        declared = self.kernel.bytes_of(argument, problem)
        if size != declared:
            raise BadInput(
                f"{self._script.path}: {function}() gives {size:,} bytes for {argument.name!r} at "
                f"{problem.label(self.kernel.dimensions)}, but template.toml declares {declared:,}."
            )
