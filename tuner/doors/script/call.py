"""A call of `tune_kernel` or `run_kernel`, as a kernel and its workload."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any
from urllib.parse import quote

from tuner.api.choose import name_from_python
from tuner.digest import digest
from tuner.doors.script.arguments import read_arguments, read_constants, with_answers
from tuner.doors.script.configurations import Configurations
from tuner.doors.script.dtypes import hidden_floats
from tuner.doors.script.passing import Passing
from tuner.doors.script.recipes import Params
from tuner.doors.script.signature import Signature
from tuner.model.composing import with_composites
from tuner.model.composites import facts_of
from tuner.model.expr import Value
from tuner.model.fixed_size import by_listing, fixed_kernel
from tuner.model.flags import Flag
from tuner.model.kernel import FROM_PYTHON, UNCHECKED, Kernel
from tuner.model.listing import Listing
from tuner.model.numbers import Number
from tuner.model.space import Variant
from tuner.model.workload import FixedWorkload
from tuner.store.database import Database
from tuner.verify.parameters import require_fitting_composites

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
        knobs: Mapping[str, Iterable[Any]],
        signature: Signature,
        configurations: Configurations,
        cmem_args: Mapping[str, Any] | None,
        answer: Sequence[Any] | None = None,
        atol: float = 0.0,
        verify: Callable[..., Any] | None = None,
    ) -> None:
        self.configurations = configurations
        recipes = self.recipes = configurations.recipes
        nesting = configurations.nesting
        self._signature = signature
        first, declared = signature.first, signature.declared
        recipe, problem = recipes.of(first), recipes.problem(knobs)
        constants = read_constants(cmem_args)
        passing = Passing(nesting, declared, [one.argument.name for one in constants], recipes.sources[0].values())
        self._passing = passing
        judged = with_answers(nesting, read_arguments(passing, problem), answer, atol, verify)
        self.given, everything = judged.given, [*judged.given, *constants]
        described = [one.argument for one in everything]
        layout = [[one.name, one.kind, one.type.name, one.count.text, one.rtol, one.atol] for one in described]
        judging = [[one.compared, one.verify] for one in described]
        facts = [recipes.sources[0], recipe.entry, list(knobs), layout, judging, recipes.options.flags]
        if passing.composites or passing.variables:
            facts.append([passing.parameters, list(map(facts_of, passing.composites)), [*passing.variables.items()]])
        code = digest(facts)
        self._code = (FROM_PYTHON if judged.answers or judged.verify else UNCHECKED) + code
        self._listing = Listing({str(self.named(first)): recipe}, recipes.sources)
        values = {str(knob_value(name)): tuple(dict.fromkeys(map(knob_value, own))) for name, own in knobs.items()}
        kernel = fixed_kernel(
            name_from_python(recipes.kernel_name.partition("<")[0]),
            problem,
            arguments=described,
            fingerprint=f"{self._code}.0",
            flags=tuple(map(Flag, recipes.options.flags)),
            arch_suffix=recipes.arch_suffix,
            warm_cache=True,  # Kernel Tuner leaves the L2 as it is between launches.
            **by_listing(values, self._listing, passing.parameters),
        )
        kernel = with_composites(kernel, passing.composites)
        if declared is not None:
            require_fitting_composites(kernel, [one.type for one in declared], "arguments")
        inputs = {one.argument.name: one.input for one in everything}
        self.workload = FixedWorkload(kernel, inputs, judged.answers, judged.verify, (1.0, "launches/s"))

    @property
    def kernel(self) -> Kernel:
        return self.workload.kernel

    def leave_faults_behind(self, database: Database) -> None:
        """Makes it a new revision if an earlier call found faults.

        The script may have mended its answer, its `verify` or a grid since, and no digest of those would be complete.
        """
        setups = database.setups(self.kernel.name)
        faulty = {setup.fingerprint for key, setup in setups.items() if database.has_faults(key)}
        revisions = (f"{self._code}.{number}" for number in count())
        fingerprint = next(one for one in revisions if one not in faulty)
        self.workload = replace(self.workload, kernel=replace(self.kernel, fingerprint=fingerprint))

    @property
    def hidden_floats(self) -> dict[str, Number]:
        """By name, the arrays that hold floats in a dtype which is none."""
        types = {leaf: one.type for leaf, one in self._passing.declared.items()}
        formats = {one.argument.name: hidden_floats(one.value.dtype, types.get(i)) for i, one in enumerate(self.given)}
        return {name: number for name, number in formats.items() if number}

    @staticmethod
    def named(params: Params) -> Variant:
        return Variant(tuple((str(knob_value(name)), knob_value(value)) for name, value in params.items()))

    def refusal(self, params: Params) -> str:
        """Why it cannot be launched with these arguments, if it cannot. It then has no variant."""
        return self.configurations.refusal(params) or self._signature.refusal(params)

    def variant(self, params: Params) -> Variant:
        """It can then be compiled and launched."""
        variant = self.named(params)
        if str(variant) not in self._listing.variants:
            self._listing.variants[str(variant)] = self.recipes.of(params)
        return variant

    def kernel_with_only(self, tried: Iterable[Variant]) -> Kernel:
        """To be stored."""
        return replace(self.kernel, listing=self._listing.only(map(str, [self.kernel.default, *tried])))
