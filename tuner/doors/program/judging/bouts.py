"""Replaying both sides at each recorded call, in one worker."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.compile.program import instrumented_program
from tuner.device.interface import Gpu
from tuner.device.replies import Failure
from tuner.doors.program import code_files
from tuner.doors.program.judging.old_program import AS_IT_STANDS
from tuner.doors.program.tuning.builds import code_in
from tuner.doors.program.tuning.calls import Call
from tuner.doors.program.tuning.reference import RecordedCall
from tuner.doors.program.tuning.traced_run import TracedRun
from tuner.measure.listener import Listener
from tuner.measure.testbed import Testbed
from tuner.measure.workers import Workers
from tuner.model.kernel import Kernel
from tuner.model.speedup import LIMIT_S
from tuner.search.judging import Bout, Side, hold_bout
from tuner.store.database import Database
from tuner.workspace import Workspace

Pair = tuple[RecordedCall, Call | None]  # The old side's, and the new side's at the same place.


@dataclass(frozen=True)
class Bouts:
    """Nothing is stored, since a recorded call is no kernel that another command could name."""

    workers: Workers
    gpu: Gpu
    workspace: Workspace
    root: Path  # The copy of the tree that the new side was built in.
    profile: bool
    listener: Listener

    def hold(self, run: TracedRun, pairs: Sequence[Pair], profiled: RecordedCall) -> list[Bout]:
        """The quickest calls come first, since a failure spares the others. Each gets its share of the time limit."""
        total_ns = sum(recorded.calls * recorded.time_ns for recorded, _ in pairs)
        ahead = next((self._compiling_ahead(run, *one) for one in pairs if self.profile and one[0] is profiled), None)
        bouts = list[Bout]()
        for recorded, call in sorted(pairs, key=lambda pair: pair[0].time_ns):
            limit_s = LIMIT_S * (recorded.calls * recorded.time_ns / total_ns if total_ns else 1)
            profile = self.profile and recorded is profiled
            new = ahead if ahead and profile else self._new_kernel(run, call, recorded, False)
            with Database(None) as database:
                old_side = self._side(recorded.kernel(), database)
                new_side = self._side(new, database)
                try:
                    bouts.append(
                        hold_bout(old_side, new_side, Bout(str(recorded.call), recorded.calls), "", profile, limit_s)
                    )
                except Failure as failure:
                    raise Failure(failure.status, f"at {recorded.call}: {failure.reason}") from failure
            self.workers.gpus.lead.release_cases()
        return bouts

    def _compiling_ahead(self, run: TracedRun, recorded: RecordedCall, call: Call | None) -> Kernel | None:
        """The new side at the profiled call. Its counting copy takes about as long to compile as all the bouts do."""
        with suppress(Failure):  # Its own bout says so.
            new = self._new_kernel(run, call, recorded, True)
            self.workers.pool.submit(instrumented_program(new, AS_IT_STANDS, self.gpu.arch.name))
            return new
        return None

    def _side(self, kernel: Kernel, database: Database) -> Side:
        workers = self.workers
        testbed = Testbed(
            kernel.workload(), kernel.problem(), self.workspace, workers.backend, self.gpu, seed=0, warm_cache=True,
            gpus=workers.gpus, pool=workers.pool, database=database, listener=self.listener,
        )  # fmt: skip
        return Side(testbed, AS_IT_STANDS)

    def _new_kernel(self, run: TracedRun, call: Call | None, old: RecordedCall, with_sources: bool) -> Kernel:
        """Only a profile needs its sources, which are slow to find."""
        code = code_in(run, call, old)
        sources = dict[str, tuple[str, str]]()
        for symbol in code.call.symbols if code.call and with_sources else ():
            sources |= code_files.sources_of(code.cubin, symbol, self.root, self.listener.note)
        code = replace(code, paths=tuple((path, name) for path, (name, _) in sources.items()))
        texts = dict(sources.values())
        return replace(old.kernel(), machine_code=code, sources=texts, source=next(iter(texts), ""))
