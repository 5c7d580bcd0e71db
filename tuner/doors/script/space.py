"""Kernel Tuner's search space, from `tune_params` and `restrictions`."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from tuner.api.caller import blaming
from tuner.compile.signature import MOST_PROBED
from tuner.doors.script.library import Constraint, FunctionConstraint, Searchspace
from tuner.doors.script.recipes import Params
from tuner.errors import BadInput

MOST_UNRESTRICTED = 20_000_000  # Configurations. Kernel Tuner lists them all, at about 700 bytes each.
_MOST_CHOICES = 4  # A knob with more numbers than this is a size, and no switch between types.
_RESERVED = ("grid_size_x", "grid_size_y", "grid_size_z", "time")


def listed_values(tune_params: Any) -> dict[str, list[Any]]:
    if not isinstance(tune_params, Mapping) or not tune_params:
        raise BadInput('tune_params must be a dict with a list for each name, such as {"block_size_x": [64, 128]}.')
    for name, values in tune_params.items():
        if name in _RESERVED:
            raise BadInput(f"{name} cannot be a tunable parameter: Kernel Tuner reserves that name.")
        if isinstance(values, str) or not isinstance(values, Iterable) or not list(values):
            raise BadInput(f"tune_params[{name!r}] must be a list of at least one value.")
    with blaming("tune_params"):
        return {name: list(dict.fromkeys(values)) for name, values in tune_params.items()}


def search_space(values: dict[str, list[Any]], restrictions: Any, max_threads: int, options: Mapping[str, Any]) -> Any:
    given = restrictions if isinstance(restrictions, list | tuple) else [] if restrictions is None else [restrictions]
    if not given and (count := math.prod(map(len, values.values()))) > MOST_UNRESTRICTED:
        raise BadInput(f"tune_params makes {count:,} configurations, and the limit with no restrictions is 20 million.")
    texts = list({one.replace(" ", ""): one for one in given if isinstance(one, str)}.values())
    others = [_constraint(one, list(values)) for one in given if not isinstance(one, str)]
    with blaming("restrictions"):
        try:
            return Searchspace(values, [*texts, *others], max_threads, **options)
        except ValueError as error:
            if not str(error).startswith("max()"):  # That is how it fails on an empty space.
                raise
    raise BadInput(f"No configuration meets the restrictions and has at most {max_threads:,} threads a block.")


def _constraint(restriction: Any, names: Sequence[str]) -> Any:
    """Kernel Tuner would read a lambda's source, which fails in a notebook and loses what the lambda refers to."""
    if isinstance(restriction, Constraint):
        return restriction
    if not callable(restriction):
        raise BadInput(f"A restriction must be text or a function, not {type(restriction).__name__}.")
    function: Callable[..., Any] = restriction
    needed = [one for one in inspect.signature(function).parameters.values() if one.default is one.empty]
    if needed and all(one.name in names for one in needed):
        places = {one.name: names.index(one.name) for one in needed}
        return FunctionConstraint(lambda *config: function(**{name: config[at] for name, at in places.items()}))
    if len(needed) == 1 and needed[0].kind is not needed[0].VAR_POSITIONAL:
        return FunctionConstraint(lambda *config: function(dict(zip(names, config, strict=True))))
    return FunctionConstraint(lambda *config: function(*config))


def params_of(space: Any, config: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(space.tune_params, config, strict=True))


def samples(space: Any, refusal: Callable[[Params], str]) -> Sequence[Params]:
    """A few configurations from all over the space, from the last one back, for which there is no `refusal`."""
    spread = space.list[:: -math.ceil(len(space.list) / MOST_PROBED)]
    for configs in (spread, space.list):
        launchable = (params for params in (params_of(space, one) for one in configs) if not refusal(params))
        if found := list(islice(launchable, MOST_PROBED)):
            return found
    raise BadInput(f"No configuration can be launched. {refusal(params_of(space, space.list[0]))}")


def variations(space: Any, params: Params) -> Iterator[Params]:
    """For each other value of a knob that may be choosing a type, a configuration that has it."""
    own = tuple(params.values())
    for place, values in enumerate(space.tune_params.values()):
        if len(values) > _MOST_CHOICES and not any(isinstance(value, str) for value in values):
            continue
        for value in (value for value in values if value != own[place]):
            nearest = (*own[:place], value, *own[place + 1 :])
            configs = [nearest] if space.is_param_config_valid(nearest) else space.list
            yield from (params_of(space, one) for one in islice((one for one in configs if one[place] == value), 1))
