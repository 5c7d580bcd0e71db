"""Timing two neighbouring variants of a selection between their tuned problems, to find where one overtakes."""

from collections.abc import Sequence
from dataclasses import replace

from tuner.device.session import GpuSession
from tuner.errors import BadInput
from tuner.measure.testbed import Testbed
from tuner.model.kernel import Kernel
from tuner.model.problem import Problem
from tuner.select.selection import Question
from tuner.store.database import Database
from tuner.store.records import Trial
from tuner.verify.rechecks import time_together


def problem_for(kernel: Kernel, question: Question) -> Problem | None:
    """The nearest that the dimensions allow. None if the kernel or either variant does not take it."""
    values = question.problem.values
    problem = Problem.of(kernel.dimensions, {one.name: one.nearest(values[one.name]) for one in kernel.dimensions})
    is_refused = kernel.broken_rule(problem) or any(kernel.refusal(one, problem) for one in question.variants)
    return None if is_refused else problem


def time_unstored(testbed: Testbed, question: Question) -> Sequence[Trial]:
    """In a database of their own, or the problem would pass for a tuned one. Empty if the workload cannot make it."""
    try:
        with Database(None) as database:
            trials = time_together(replace(testbed, database=database), question.variants, "")
    except BadInput:
        return ()
    finally:
        testbed.gpus.each(GpuSession.release_cases)
    return [trials[variant] for variant in question.variants if variant in trials]
