"""What a time belongs to: machine code, its launches, its inputs and the GPU."""

import hashlib

from tuner.compile.program import Binary
from tuner.device.interface import Gpu
from tuner.device.replies import PreparedCases
from tuner.digest import digest
from tuner.model.kernel import Kernel
from tuner.model.plan import PLAIN, CallPlan
from tuner.model.space import Variant
from tuner.model.timing import TimingMethod
from tuner.store.records import Setup


class TrialIdentity:
    """Gives two trials the same digest only if the GPU would do the very same in both, whatever their knobs are."""

    def __init__(self, kernel: Kernel, gpu: Gpu, setup: Setup, prepared: PreparedCases) -> None:
        self.kernel, self._gpu, self._problems = kernel, gpu, prepared.problems
        self._shared = [prepared.cases, setup.gpu, setup.driver, setup.sm_count, setup.mig, setup.warm_cache]
        if setup.timing is not TimingMethod.EVENTS:  # Stored digests of that method stay as they are.
            self._shared.append(setup.timing.value)
        self._in_grids = sorted({name for one in kernel.launches for extent in one.grid for name in extent.names})
        self._grids = dict[tuple[object, ...], str]()  # Most knobs leave the grids alone, and many share each entry.

    def digest(self, variant: Variant, binary: Binary) -> str:
        if binary.call:
            return digest([self._shared, binary.code, binary.call.without_names(), binary.carveout])
        plan = CallPlan.of(self.kernel, variant)
        symbols = dict(zip(plan.entries, (function.symbol for function in binary.functions), strict=True))
        launches = [[symbols[one.entry], one.parameters, one.block] for one in plan.launches]
        launches += [[one.name, one.variable] for one in self.kernel.in_variables if one.variable]
        shared = [list(map(plan.at(problem).shared, plan.launches)) for problem in self._problems]
        taken = [self.kernel.refusal(variant, problem) is None for problem in self._problems]
        if plan.composites:
            at_each = [plan.at(problem) for problem, is_taken in zip(self._problems, taken, strict=True) if is_taken]
            launches += [[repr(at.parameters(one))] for at in at_each for one in plan.launches]
        if (key := (*(one.grid for one in plan.launches), *map(plan.known.get, self._in_grids))) not in self._grids:
            self._grids[key] = self._digest_grids(plan)
        code = binary.code or hashlib.sha256(binary.image).hexdigest()
        sizes = (plan.at(problem).scratch_sizes(self._gpu.sm_count) for problem in self._problems if plan.scratch)
        scratch = [[one.name, one.type.name, one.fill, size] for own in sizes for one, size in own.items()]
        numbers = (
            plan.at(problem).computed_parameters(self._gpu.sm_count) for problem in self._problems if plan.computed
        )
        computed = [value.hex() for own in numbers for value in own.values()]
        special = [[index, one.attributes] for index, one in enumerate(plan.launches) if one.attributes != PLAIN]
        return digest([self._shared, code, launches, shared, taken, self._grids[key], *scratch, *computed, *special])

    def _digest_grids(self, plan: CallPlan) -> str:
        """Only the driver knows how many blocks are resident, so every number that it could give counts."""
        counts = range(1, self._gpu.arch.blocks_per_sm + 1)
        sized = [plan.at(problem) for problem in self._problems]
        return digest([at.grid(one, self._gpu.sm_count, n) for at in sized for one in plan.launches for n in counts])
