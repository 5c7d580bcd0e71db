"""The functions of workload.py that a call of the tuned kernel runs on the host."""

from collections.abc import Callable, Container, Sequence

from tuner.doors.template.python_file import Script
from tuner.errors import BadInput
from tuner.model.arguments import Argument
from tuner.model.case import Inputs
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem


class ScriptFunctions:
    """The HostFunctions of a template."""

    def __init__(self, kernel: Kernel, script: Script, job: Callable[[Problem], object]) -> None:
        self._kernel = kernel
        self._script = script
        self._job = job

    def derive(self, function: str, names: Sequence[str], operands: Sequence[object]) -> bytes:
        try:
            return memoryview(getattr(self._script.module, function)(*operands)).tobytes()
        except Exception:  # Blame is entered only now, since it takes longer than most such functions.
            with self._script.blame(f"{function}()", self._has_a_secret(names)):
                raise

    def warning(self, argument: Argument, value: object) -> str:
        try:
            return str(getattr(self._script.module, argument.warn)(value) or "")
        except Exception:
            with self._script.blame(f"{argument.warn}()", argument.secret):
                raise

    def refuse_if_bad(self, argument: Argument, *operands: object) -> None:
        try:
            reason = getattr(self._script.module, argument.refuse)(*operands)
        except Exception:
            names = (argument.name, *argument.refuse_with)
            with self._script.blame(f"{argument.refuse}()", self._has_a_secret(names)):
                raise
        if reason:
            raise BadInput(f"{self._kernel.name} refuses {argument.name}: {reason}")

    def advanced(self, problem: Problem, inputs: Inputs, data: memoryview) -> Inputs:
        moved = dict(inputs)
        for argument in self._kernel.arguments:
            if argument.advance:
                with self._script.blame(f"{argument.advance}()", argument.secret):
                    function = getattr(self._script.module, argument.advance)
                    moved[argument.name] = function(self._job(problem), inputs[argument.name], data)
        return moved

    def _has_a_secret(self, names: Container[str]) -> bool:
        return any(argument.secret for argument in self._kernel.arguments if argument.name in names)
