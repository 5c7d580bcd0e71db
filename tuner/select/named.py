"""Variants by the names that a user gives them: best, default, a preset, or knob values."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import TYPE_CHECKING

from tuner.compile.arch import Arch
from tuner.errors import BadInput, unknown
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.tunable import Tunable
from tuner.select.known import KnownResults
from tuner.store.results import Target

if TYPE_CHECKING:
    from tuner.measure.testbed import Testbed


def named_variant(kernel: Tunable, text: str, best: Callable[[], Variant]) -> Variant:
    """Reads `best`, `default` or a preset, with or without changes, or changes alone."""
    first, _, rest = text.strip().partition(",")
    if "=" in first:
        return kernel.space.parse(text)
    name = first.strip().lower()
    if name in kernel.presets:
        base = kernel.presets[name].variant
    elif name in ("best", "default"):
        base = best() if name == "best" else kernel.default
    else:
        raise BadInput(f"{unknown('variant', first, ['best', 'default', *kernel.presets])} Or write knob=value,...")
    return kernel.space.parse(rest, base.values) if rest.strip() else base


def check_variant_names(kernel: Tunable, texts: Sequence[str]) -> None:
    """Refuses what is wrong whatever the GPU and its best variant turn out to be."""
    for text in texts:
        first, _, rest = text.partition(",")
        if first.strip().lower() != "best":
            named_variant(kernel, text, lambda: kernel.default)
        elif rest.strip():
            kernel.space.read(rest)


def named_variants(
    known: KnownResults,
    texts: str | Sequence[str],
    target: Target | None,
    problem: Problem,
    objective: str | None = None,
) -> dict[str, Variant]:
    """By the names they were given. With none, the best and the presets that fit."""
    kernel = known.kernel

    def best() -> Variant:
        return kernel.space.parse(known.best(target, problem, objective).variant)

    fitting = [
        name for name, p in kernel.presets.items() if not (target and misfit(kernel, p.variant, target.arch, problem))
    ]
    given = [texts] if isinstance(texts, str) else texts
    chosen = {text: named_variant(kernel, text, best) for text in given or ["best", *fitting]}
    for (text, one), tag in product(chosen.items(), kernel.required):
        if not tag.holds(kernel.space, one):
            raise BadInput(f"{text} is not {tag.name}. That tag needs {tag.when.text}.")
    return chosen


def variants_on(testbed: "Testbed", texts: str | Sequence[str]) -> dict[str, Variant]:
    """The variants that the user named, all of which must fit the testbed's GPU."""
    with KnownResults(testbed.kernel, testbed.workspace, testbed.warm_cache) as known:
        chosen = named_variants(known, texts, testbed.target, testbed.problem)
    for one in chosen.values():
        if reason := misfit(testbed.kernel, one, testbed.gpu.arch, testbed.problem):
            raise BadInput(reason)
    return chosen


def misfit(kernel: Tunable, chosen: Variant, arch: Arch, problem: Problem, compiled_shared: int = 0) -> str | None:
    """Why it cannot run that problem on `arch`, and the smallest change that would let it.

    `compiled_shared` is what it needs with its static shared memory, which only a compile tells.
    """
    static_shared = max(compiled_shared - kernel.shared_bytes(chosen, problem), 0)

    def reason(candidate: Variant) -> str | None:
        shared = kernel.shared_bytes(candidate, problem) + static_shared
        unmet = kernel.unmet(candidate, kernel.platform(arch.capability))
        return unmet or kernel.refusal(candidate, problem) or arch.misfit(kernel.threads(candidate), shared)

    if reason(chosen) is None:
        return None
    fitting = [neighbour for neighbour in kernel.space.neighbours(chosen) if reason(neighbour) is None]
    nearest = max(fitting, key=kernel.shared_bytes, default=None)
    changes = (
        [f"{name}={value}" for name, value in nearest.items if (name, value) not in chosen.items] if nearest else []
    )
    return f"{chosen} {reason(chosen)}." + (f" Try {changes[0]}." if changes else "")
