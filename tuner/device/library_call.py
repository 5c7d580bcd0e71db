"""One of a workload's GPU baselines, called on the timed case's own buffers."""

import importlib

from tuner.device.device_case import DeviceCase
from tuner.errors import BadInput
from tuner.model.arrays import GPU_LIBRARIES
from tuner.model.case import Inputs
from tuner.model.workload import Workload


class LibraryCall:
    """Calling it queues the library's work on the default stream, where variants run too."""

    def __init__(self, workload: Workload, case: DeviceCase, name: str) -> None:
        baseline = workload.baselines(case.problem)[name]
        assert baseline.gpu is not None
        self._blame, self._function, self._name = baseline.blame, baseline.function, name
        self._arrays_library = GPU_LIBRARIES[baseline.gpu]
        self._case, self._outputs, self._job = case, workload.kernel.outputs, baseline.job(case.problem)
        with self._blame(f"giving arrays of {baseline.gpu} to the baseline {name!r}"):
            self.library = f"{baseline.gpu} {importlib.import_module(baseline.gpu).__version__}"
            self._arrays = case.library_arguments(baseline.gpu)
        self._inputs = dict(self._arrays)  # It may keep things there between calls.

    def __call__(self) -> Inputs:
        with self._blame(f"the baseline {self._name!r}"):
            return self._function(self._job, self._inputs)

    def queue_on(self, stream: int) -> None:
        with self._blame(f"capturing {self._name!r} in a CUDA graph"), self._arrays_library.working_on(stream):
            self._function(self._job, self._inputs)

    def check(self) -> None:
        """Raises Failure if its outputs are wrong."""
        self._case.poison()
        returned = self()
        with self._blame(f"reading the result of the baseline {self._name!r}"):
            for output in self._outputs:
                if output.name not in returned:
                    raise BadInput(f"The baseline {self._name!r} gives no {output.name!r}.")
                buffer = self._arrays[output.name]
                buffer[...] = returned[output.name].reshape(buffer.shape)
        self._case.compare()
