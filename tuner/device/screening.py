"""The cases that every variant meets in a sweep, and what identifies them."""

from dataclasses import replace

import numpy as np

from tuner.device.checks import Checker
from tuner.device.device_case import DeviceCase, footprint
from tuner.device.replies import PreparedCases
from tuner.digest import digest
from tuner.model.case import Bytes, Case
from tuner.model.data_files import contents_digests, files_read
from tuner.model.problem import Problem
from tuner.model.workload import Workload, halvings

_PROBE_HALVINGS = 5  # The probe is a 32nd of the problem, and foretells a full call's length.
_QUICK_TO_MAKE_BYTES = 2**20  # A case of this size is made twice, to see whether the seed settles it.


class Screening:
    """The workload's small awkward cases, a probe, and the full case, which is the one that is timed."""

    def __init__(self, checker: Checker, workload: Workload, problem: Problem, seed: int) -> None:
        self._checker, self._workload = checker, workload
        with files_read() as self._files, files_read(modules=True) as self._modules:
            self._work, self._unit = workload.work(problem), workload.unit(problem)
            probe = problem
            for _ in range(_PROBE_HALVINGS):
                probe = workload.shrunk(probe)
            same_unit = workload.unit(probe) == self._unit
            self.probe_share = workload.work(probe) / self._work if same_unit else 2 ** -probe.distance(problem)
            rng = np.random.default_rng(seed)
            self.small = [DeviceCase(checker, case) for case in workload.screening_cases(problem, rng)]
            smaller = DeviceCase(checker, workload.case(probe, rng)) if probe != problem else None
            self._inputs = self._inputs_at_seed_zero(problem) if seed else None
            self.full = DeviceCase(checker, workload.case(problem, np.random.default_rng(seed)))
        self.probe = smaller or self.full
        self.cases = [case for case in (*self.small, smaller, self.full) if case]

    def describe(self) -> PreparedCases:
        """An argument that differs from call to call, whatever the seed, is known only by the files that are read."""
        unseeded, inputs = self._unseeded(), self._inputs or self.full.inputs
        seeded = {name: value for name, value in inputs.items() if name not in unseeded}
        return PreparedCases(
            self._work,
            self._unit,
            inputs=digest([seeded, contents_digests(self._files) if unseeded else []]),
            files=self._workload.file_digests(self._files | self._modules),
            problems=tuple(case.problem for case in self.cases),
            cases=digest([case.identity() for case in self.cases]),
        )

    def _inputs_at_seed_zero(self, problem: Problem) -> dict[str, str]:
        """Another seed draws other values of the same sort, and so makes no other setup."""
        case = self._workload.case(problem, np.random.default_rng(0))
        on_device = DeviceCase(self._checker, replace(case, expected=lambda: iter(())))
        inputs = on_device.inputs
        on_device.release()
        return inputs

    def _unseeded(self) -> set[str]:
        workload, kernel = self._workload, self._workload.kernel
        if not workload.resizes:
            return set()
        *_, problem = halvings(workload, self.probe.problem, lambda one: footprint(kernel, one) <= _QUICK_TO_MAKE_BYTES)
        first, second = (_given(workload.case(problem, np.random.default_rng(0))) for _ in range(2))
        return {name for name in first if not np.array_equal(first[name], second[name])}


def _given(case: Case) -> dict[str, Bytes]:
    return {a.name: case.given(a) for a in case.kernel.arguments if a.kind.is_given}
