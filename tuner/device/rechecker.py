"""The worker's checks that need no timed case, and how whatever goes wrong in a variant becomes its Failure."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from tuner.compile.program import Binary
from tuner.device.checks import Checker
from tuner.device.device_case import DeviceCase, check_untouched, footprint
from tuner.device.interface import Device, DeviceError, LaunchRefused, OutOfMemory
from tuner.device.loaded import LoadedVariant
from tuner.device.replies import Failure
from tuner.errors import BadInput
from tuner.model.case import Case
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.status import Status
from tuner.model.workload import Workload

_LARGEST_IN_PLACE_BYTES = 2**24  # An in-place case keeps its input on the host, and uploads it for each check.
_SHARE_FOR_SHIFTED = 0.05  # Of free memory. The timed case may still have to fit beside them.


class Rechecker:
    """The part of a GpuWorker that checks edge cases, awkward sizes and less aligned arrays, under every poison."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def begin(self, workload: Workload, checks: Binary) -> None:
        self._kernel, self._workload = workload.kernel, workload
        self._checker = Checker(self._device, checks)
        self._edges, self._sized = list[DeviceCase](), list[DeviceCase]()
        self._edges_seed: int | None = None
        self._samples = list[Case]()
        self._shifts, self._shifted = list[Mapping[str, int]](), list[DeviceCase]()

    def release_cases(self) -> None:
        """To make room for another workload's, which starts with `begin`."""
        for cases in (self._edges, self._sized, self._shifted):
            _release(cases)

    def check_edge_cases(self, variant: Variant, binary: Binary, problem: Problem, seed: int) -> None:
        """On fresh inputs, and in place where the template allows that."""
        if seed != self._edges_seed:
            _release(self._edges)
            may_overwrite = any(argument.in_place for argument in self._kernel.arguments)
            with self._blaming():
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

    def check_sizes(self, variant: Variant, binary: Binary, must_launch: bool) -> None:
        """A grid that is too large gives a template's caller an error. A program may never look at that."""
        with self._loaded(variant, binary, self._sized) as loaded:
            for case in self._sized:
                with nullcontext() if must_launch else suppress(LaunchRefused):
                    case.check(loaded, every_poison=True)

    def make_samples(self, problem: Problem, smaller: Problem) -> None:
        """For `check_shifted`: an awkward case, and a round one, since wide loads often serve only whole tiles."""
        workload, rng = self._workload, np.random.default_rng(0)
        cases = list(islice(workload.screening_cases(problem, rng), 1))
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
            if size > _SHARE_FOR_SHIFTED * self._device.free_memory():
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
        with self._blaming():
            self._shifted += [DeviceCase(self._checker, case, shifts=shifts) for case, shifts in wanted]

    def _check(self, variant: Variant, binary: Binary, cases: Sequence[DeviceCase]) -> None:
        with self._loaded(variant, binary, cases) as loaded:
            for case in cases:
                case.check(loaded, every_poison=True)

    @contextmanager
    def _loaded(self, variant: Variant, binary: Binary, cases: Sequence[DeviceCase]) -> Iterator[LoadedVariant]:
        with self._blaming(cases):
            loaded = LoadedVariant(self._device, self._kernel, variant, binary)
            try:
                if 0 in loaded.resident_blocks:
                    raise Failure(Status.UNFIT, f"with {binary.registers} registers a thread, no block fits an SM")
                yield loaded
            except (Failure, LaunchRefused):  # After any other error the context is lost, and the module with it.
                loaded.unload()
                raise
            loaded.unload()

    @contextmanager
    def _blaming(self, cases: Sequence[DeviceCase] = ()) -> Iterator[None]:
        """Blames the variant for driver errors, and for any change to what `cases` only let it read."""
        try:
            try:
                yield
            except Failure:
                check_untouched(self._checker, cases)
                raise
            check_untouched(self._checker, cases)
        except LaunchRefused as error:
            raise Failure(Status.UNFIT, f"the driver refused the launch: {error}") from error
        except OutOfMemory as error:
            raise Failure(Status.OUT_OF_MEMORY, str(error)) from error
        except DeviceError as error:
            raise Failure(Status.TIMEOUT if "TIMEOUT" in str(error) else Status.CRASH, str(error)) from error


def _release(cases: list[DeviceCase]) -> None:
    while cases:
        cases.pop().release()
