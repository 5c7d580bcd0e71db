"""What a script's recipes and arguments together say of each configuration, before anything is compiled."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Integral

from tuner.digest import digest
from tuner.doors.script.arguments import composite_rules
from tuner.doors.script.library import util
from tuner.doors.script.nesting import Nesting
from tuner.doors.script.passing import passing_facts
from tuner.doors.script.recipes import Params, Recipes
from tuner.model.space import Rule


class Configurations:
    """The arrays are read only when they are needed, since a simulation may be given none."""

    def __init__(self, recipes: Recipes, arguments: object, knobs: Mapping[str, Iterable[object]]) -> None:
        self.recipes = recipes
        self._arguments = arguments
        self._knobs = knobs
        self._facts = passing_facts(arguments)

    @cached_property
    def nesting(self) -> Nesting:
        return Nesting(self._arguments)

    @cached_property
    def _rules(self) -> list[Rule]:
        return composite_rules(self.nesting, self._knobs) if self._facts else []

    def refusal(self, params: Params) -> str:
        """Why no GPU can launch it, if none can."""
        if reason := self.recipes.refusal(params):
            return reason
        if not self._rules:
            return ""
        scope = {name: int(one) if isinstance(one, Integral) else one for name, one in params.items()}
        rule = next((one for one in self._rules if not one.require(scope)), None)
        return f"With {util.get_config_string(params)}, {rule.because} ({rule.require.text})." if rule else ""

    def digest(self, params: Params) -> str:
        """Of all that its time depends on, but for the GPU and the arguments' values."""
        of_the_recipe = self.recipes.digest(params)
        return digest([of_the_recipe, self._facts]) if self._facts else of_the_recipe
