"""The worker's side of the checks that only finalists get. None of them needs the timed case."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from tuner.compile.program import Binary
from tuner.device.blame import blaming, loading
from tuner.device.checks import Checker
from tuner.device.device_case import DeviceCase, footprint
from tuner.device.interface import LaunchRefused, OutOfMemory
from tuner.errors import BadInput
from tuner.model.case import Case
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.workload import Workload

_LARGEST_IN_PLACE_BYTES = 2**24  # An in-place case keeps its input on the host, and uploads it for each check.
_SHARE_FOR_SHIFTED = 0.05  # Of free memory. The timed case may still have to fit beside them.


class Rechecker:
    """Edge cases, awkward sizes, and arrays that are less aligned. Each is checked under every poison."""

    def __init__(self, checker: Checker, workload: Workload) -> None:
        self._checker, self._workload, self._kernel = checker, workload, workload.kernel
        self._edges, self._sized = list[DeviceCase](), list[DeviceCase]()
        self._edges_seed: int | None = None
        self._samples = list[Case]()
        self._shifts, self._shifted = list[Mapping[str, int]](), list[DeviceCase]()

    def check_edge_cases(self, variant: Variant, binary: Binary, problem: Problem, seed: int) -> None:
        """On fresh inputs, and in place where the template allows that."""
        if seed != self._edges_seed:
            _release(self._edges)
            may_overwrite = any(argument.in_place for argument in self._kernel.arguments)
            with blaming(self._checker, []):
                for case in self._workload.edge_cases(problem, np.random.default_rng(seed)):
                    small = footprint(self._kernel, case.problem) <= _LARGEST_IN_PLACE_BYTES
                    for in_place in (False, True) if may_overwrite and small else (False,):
                        self._edges.append(DeviceCase(self._checker, case, in_place))
            self._edges_seed = seed
        self._check(variant, binary, self._edges)

    def make_sizes(self, problems: Sequence[Problem], seed: int) -> dict[Problem, str]:
        """Returns those that cannot be made, each with the reason."""
        _release(self._sized)
        rng, skipped = np.random.default_rng(seed), {}
        for problem in problems:
            try:
                self._sized.append(DeviceCase(self._checker, self._workload.case(problem, rng)))
            except (BadInput, OutOfMemory) as error:
                skipped[problem] = str(error)
        return skipped

    def check_sizes(self, variant: Variant, binary: Binary) -> None:
        with blaming(self._checker, self._sized), loading(self._checker.device, self._kernel, variant, binary) as one:
            for case in self._sized:
                with suppress(LaunchRefused):  # A grid that is too large gives a caller an error, not a wrong answer.
                    case.check(one, every_poison=True)

    def make_samples(self, problem: Problem, smaller: Problem) -> None:
        """For `check_shifted`: an awkward case, and a round one, since wide loads often serve only whole tiles."""
        workload, rng = self._workload, np.random.default_rng(0)
        cases = list(islice(workload.edge_cases(problem, rng), 1))
        try:
            cases.append(workload.case(smaller, rng))
        except BadInput:  # The workload cannot make every size.
            cases.append(workload.case(problem, rng))
        self._shifts = []
        self._samples = [replace(case, expected=case.kept_pieces().__iter__) for case in cases]

    def check_shifted(self, variant: Variant, binary: Binary, shifts: Sequence[Mapping[str, int]]) -> None:
        """With the arrays moved as each of `shifts` says. Where memory is short, no case stays on the GPU."""
        wanted = [(case, one) for one in shifts for case in self._samples]
        if list(shifts) != self._shifts:
            _release(self._shifted)
            self._shifts, size = [], sum(footprint(self._kernel, case.problem) for case, _ in wanted)
            if size > _SHARE_FOR_SHIFTED * self._checker.device.free_memory():
                for one in wanted:
                    self._make_shifted([one])
                    self._check(variant, binary, self._shifted)
                _release(self._shifted)
                return
            self._make_shifted(wanted)
            self._shifts = list(shifts)
        self._check(variant, binary, self._shifted)

    def _make_shifted(self, wanted: Sequence[tuple[Case, Mapping[str, int]]]) -> None:
        _release(self._shifted)
        with blaming(self._checker, []):
            self._shifted += [DeviceCase(self._checker, case, shifts=shifts) for case, shifts in wanted]

    def _check(self, variant: Variant, binary: Binary, cases: Sequence[DeviceCase]) -> None:
        with blaming(self._checker, cases), loading(self._checker.device, self._kernel, variant, binary) as loaded:
            for case in cases:
                case.check(loaded, every_poison=True)


def _release(cases: list[DeviceCase]) -> None:
    while cases:
        cases.pop().release()
