"""The parameters of a script's kernel: their names for the header, which arrays are const, and the dtypes they take."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tuner.compile.cpp.parameters import has_built_in_types, parameter_names
from tuner.compile.pool import CompilePool
from tuner.compile.program import CompileError, Program
from tuner.compile.signature import ParameterType, read_signature
from tuner.doors.script.dtypes import mismatch
from tuner.doors.script.recipes import Params, Recipes
from tuner.errors import BadInput
from tuner.process import WorkerDied, WorkerTimedOut

Types = list[ParameterType]


class Declared(NamedTuple):
    """One parameter."""

    name: str
    type: ParameterType


class Signature:
    """As the compiler sees it. It may differ between configurations, where a knob chooses a type."""

    def __init__(
        self,
        recipes: Recipes,
        pool: CompilePool,
        arch: str,
        arguments: Sequence[Any],
        samples: Sequence[Params],
        variations: Callable[[Params], Iterable[Params]] = lambda params: (),
    ) -> None:
        """The `arguments` are in host memory, and must suit some configuration. The first of the `samples` that
        compiles is asked, and if its types could be a knob's, so are its `variations`, which can all be launched.
        """
        self._recipes, self._pool, self._arch = recipes, pool, arch
        self.arguments = arguments
        self.first = samples[0]  # A configuration that takes the arguments,
        self.declared: list[Declared] | None = None  # and its parameters. If none compiles, the trials will say why.
        self._names = list[str]()
        self._choosing = list[str]()  # The knobs that may choose a type.
        self._by_choice = dict[tuple[Any, ...], Types]()
        for params in samples:
            if (types := self._probe(self._program(params))) is not None:
                self._read(params, types, variations)
                break

    def _read(self, first: Params, types: Types, variations: Callable[[Params], Iterable[Params]]) -> None:
        sources, entry = self._recipes.sources[0].values(), self._recipes.of(first).entry
        is_generated = self._recipes.is_generated
        names = parameter_names(sources, entry, len(types))
        self._names = list(names or (f"argument_{index}" for index in range(len(types))))
        found = [(first, types)]
        if is_generated or names is None or not has_built_in_types(sources, entry, names):
            found += self._others(first, types, list(variations(first)))
        self._by_choice = {self._choice(params): own for params, own in found}
        suiting = [(params, own) for params, own in found if not self._mismatch(own)]
        if not suiting:
            raise BadInput(f"{self._mismatch(types)} Convert it with .astype, or pass its bits with .view.")
        self.first, types = suiting[0]
        self.declared = []
        for index, (name, parameter) in enumerate(zip(self._names, types, strict=True)):
            # Another configuration's code may write where this one's does not.
            to_const = not is_generated and all(own[index].to_const for _, own in found)
            self.declared.append(Declared(name, replace(parameter, to_const=to_const)))

    def _others(self, first: Params, types: Types, configs: list[Params]) -> list[tuple[Params, Types]]:
        """Those of `configs` whose types are not the first's."""
        programs = list(map(self._program, configs))
        with ThreadPoolExecutor(self._pool.jobs) as threads:
            probed = list(zip(configs, threads.map(self._probe, programs), strict=True))
        others = [(params, own) for params, own in probed if own and len(own) == len(types) and own != types]
        self._choosing = [name for name in first if any(params[name] != first[name] for params, _ in others)]
        return others

    def refusal(self, params: Params) -> str:
        """Why this configuration cannot take the arrays, if it cannot."""
        if not self._choosing:
            return ""
        choice = self._choice(params)
        if choice not in self._by_choice:
            types = self._probe(self._program(params))
            if types is None:
                return ""
            self._by_choice[choice] = types
        return self._mismatch(self._by_choice[choice])

    def _choice(self, params: Params) -> tuple[Any, ...]:
        return tuple(params[name] for name in self._choosing)

    def _mismatch(self, types: Types) -> str:
        for index, (name, parameter, value) in enumerate(zip(self._names, types, self.arguments, strict=False)):
            if isinstance(value, np.ndarray) and (declared := mismatch(value.dtype, parameter)):
                return f"The kernel's {name} is {declared}, and arguments[{index}] is an array of {value.dtype}."
        return ""

    def _probe(self, program: Program) -> Types | None:
        try:
            return read_signature(lambda probe: self._pool.submit(probe).result(), [program])
        except (CompileError, WorkerDied, WorkerTimedOut):
            return None

    def _program(self, params: Params) -> Program:
        variant = self._recipes.of(params)
        files = self._recipes.sources[variant.sources]
        return Program(
            next(iter(files)),
            tuple(files.items()),
            tuple(variant.macros.items()),
            (variant.entry,),
            self._arch,
            flags=self._recipes.options.flags,
            arch_suffix=self._recipes.arch_suffix,
        )
