"""A call of `tune_kernel` or `run_kernel`, as a kernel and its workload."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any
from urllib.parse import quote

from tuner.api.choose import name_from_python
from tuner.digest import digest
from tuner.doors.script.arguments import read_arguments, read_constants, with_answers
from tuner.doors.script.recipes import Params, Recipes
from tuner.doors.script.signature import declared_parameters
from tuner.errors import BadInput
from tuner.model.defined import kernel_of
from tuner.model.definition import FROM_PYTHON, UNCHECKED, Definition
from tuner.model.expr import Value
from tuner.model.space import Variant
from tuner.model.workload import FixedWorkload

_LONGEST_VALUE = 64  # Characters. A value may be a whole piece of code, and tables repeat it.


def knob_value(value: object) -> Value:
    """Escaped as in a URL, so that a comma or an equals sign cannot split a variant."""
    if hasattr(value, "__index__") and not isinstance(value, bool) and abs(int(value.__index__())) < 2**63:
        return int(value.__index__())
    text = quote(str(value), safe="", errors="replace")
    return text if len(text) <= _LONGEST_VALUE else f"{text[:16]}-{digest(text)}"


class Call:
    """Its kernel starts with one configuration, and `variant` adds others."""

    def __init__(
        self,
        recipes: Recipes,
        knobs: Mapping[str, Iterable[Any]],
        first: Params,
        arguments: Sequence[Any],
        cmem_args: Mapping[str, Any] | None,
        answer: Sequence[Any] | None = None,
        atol: tuple[float, bool] = (0.0, False),
        verify: Callable[..., Any] | None = None,
    ) -> None:
        """`atol` comes with whether the caller gave it."""
        if not isinstance(arguments, list | tuple):
            raise BadInput(f"arguments must be a list, not {type(arguments).__name__}.")
        self._recipes, recipe, problem = recipes, recipes.of(first), recipes.problem()
        declared = declared_parameters(recipes.sources[0].values(), recipe.entry, len(arguments))
        if declared and recipes.is_generated:  # Another configuration's code may write where this one's does not.
            declared = [replace(one, read_only=False) for one in declared]
        constants = read_constants(cmem_args)
        given = read_arguments(arguments, declared, problem, [one.parameter.name for one in constants])
        judged = with_answers(given, answer, *atol, verify)
        self.given, everything = judged.given, [*judged.given, *constants]
        parameters = tuple(one.parameter for one in everything)
        # Runs on other GPUs share this part. Each run has its own answer, which is not kept, so the rest is unique.
        family = digest([recipes.sources[0], list(knobs), list(map(asdict, parameters)), recipes.options.flags])
        prefix = FROM_PYTHON if judged.answers or judged.verify else UNCHECKED
        definition = Definition(
            name=name_from_python(recipes.kernel_name.partition("<")[0]),
            fingerprint=f"{prefix}{family}.{secrets.token_hex(4)}",
            problem=problem,
            knobs={str(knob_value(name)): tuple(dict.fromkeys(map(knob_value, own))) for name, own in knobs.items()},
            sources=recipes.sources,
            arguments=parameters,
            parameters=tuple(one.name for one in parameters[: len(declared or arguments)]),
            recipe=recipe,
            listed={str(self.named(first)): recipe},
            flags=recipes.options.flags,
            arch_suffix=recipes.arch_suffix,
        )
        self.kernel = kernel_of(definition)
        inputs = {one.parameter.name: one.input for one in everything}
        self.workload = FixedWorkload(self.kernel, inputs, judged.answers, judged.verify, (1.0, "launches/s"))

    @staticmethod
    def named(params: Params) -> Variant:
        return Variant(tuple((str(knob_value(name)), knob_value(value)) for name, value in params.items()))

    def variant(self, params: Params) -> Variant:
        """It can then be compiled and launched."""
        listed, variant = self.kernel.definition.listed, self.named(params)
        if str(variant) not in listed:
            listed[str(variant)] = self._recipes.of(params)
        return variant

    def definition_of(self, tried: Iterable[Variant]) -> Definition:
        """To be stored: with only those variants, and only their sources."""
        whole = self.kernel.definition
        listed = {text: whole.listed[text] for text in map(str, [self.kernel.default, *tried])}
        places = {old: new for new, old in enumerate(dict.fromkeys(one.sources for one in listed.values()))}
        listed = {text: replace(one, sources=places[one.sources]) for text, one in listed.items()}
        return replace(whole, listed=listed, sources=[whole.sources[old] for old in places])
