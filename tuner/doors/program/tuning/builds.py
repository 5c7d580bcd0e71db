"""Each variant's machine code and launches: from the cache, from a quick build, or from a run of its program."""

import hashlib
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter

from tuner.compile.cache import BinaryCache
from tuner.compile.pool import CompilePool
from tuner.device.replies import Failure
from tuner.doors.program import cubins, names
from tuner.doors.program.tuning.calls import Call
from tuner.doors.program.tuning.matching import own_call
from tuner.doors.program.tuning.program import Program
from tuner.doors.program.tuning.quick_builds import QuickBuilds
from tuner.doors.program.tuning.reference import RecordedCall, Reference
from tuner.doors.program.tuning.traced_run import TracedRun
from tuner.model.machine_code import MachineCode
from tuner.model.own_call import OwnCall
from tuner.model.space import Space, Variant
from tuner.model.status import Status
from tuner.workspace import write_file

_Result = TypeVar("_Result")
_CACHE_FORMAT = 1


class _Facts(NamedTuple):
    """The fields of a MachineCode that its cubin's bytes do not give."""

    digest: str
    capability: int
    paths: tuple[tuple[str, str], ...]
    carveout: int | None
    call: OwnCall


_FACTS = TypeAdapter(_Facts)


def code_in(run: TracedRun, call: Call | None, recorded: RecordedCall) -> MachineCode:
    """Of a variant's call, for the memory of the original's. It lasts as long as the run's folder."""
    if call is None:
        raise Failure(Status.WRONG, f"its program ends without {recorded.call}")
    first = call.launches[0]
    cubin = run.cubin(call.process, first)
    own = own_call(call, recorded, cubin)
    sources = [source.name for source in recorded.capture.sources]
    paths = ((path, name) for path in cubins.source_paths(cubin) for name in sources if f"/{path}".endswith(f"/{name}"))
    longest = dict(sorted(paths, key=lambda pair: len(pair[1])))
    digest = cubins.code_digest(cubin, own.symbols)
    return MachineCode(cubin, digest, first.capability, None, tuple(longest.items()), first.carveout, own)


class ProgramBuilds:
    """The VariantBuilds of the reference's timed call."""

    def __init__(
        self, program: Program, reference: Reference, fingerprint: str, runs: Mapping[Variant, TracedRun | Failure]
    ) -> None:
        """`runs` are of the variants that have been built already."""
        self._program, self._reference, self._fingerprint, self._runs = program, reference, fingerprint, runs
        self._cache = BinaryCache()
        self.is_fresh = False  # It then takes no launch from the cache, since the program's input may have changed.
        self.quick: QuickBuilds | None = None
        self._lock = threading.Lock()
        self._codes = dict[Variant, Future[MachineCode]]()
        self._requests = dict[Variant, Future[Any]]()
        # While a program waits for its turn on the GPU, another variant is built.
        self._threads = ThreadPoolExecutor(program.farm.jobs + -(-program.farm.jobs // 3))
        functions = {names.function_name(launch.symbol) for launch in reference.timed.call.launches}
        self.symbols = "|".join(f"{len(name)}{re.escape(name)}|^{re.escape(name)}$" for name in sorted(functions))

    def try_quick_builds(self, pool: CompilePool, space: Space) -> None:
        """Before any other variant is built."""
        real = dict[Variant, MachineCode]()
        for variant in self._runs:
            with suppress(Failure):
                real[variant] = self.code_of(variant)
        quick = QuickBuilds(self._program, pool, space, self._reference.timed, real)
        self.quick = quick if quick.works else None

    def adopt(self, variant: Variant, code: MachineCode) -> None:
        """From its real build, in place of any other."""
        self._codes[variant] = Future()
        self._codes[variant].set_result(code)

    def when_built(self, variant: Variant, work: Callable[[], _Result]) -> Future[_Result]:
        request = self._requests.get(variant)
        if request is None or request.done():
            request = self._requests[variant] = self._threads.submit(work)
            request.add_done_callback(lambda _: self._requests.pop(variant, None))
        return request

    def cancel_waiting(self) -> None:
        """Builds that have begun go on, into the cache."""
        for request in list(self._requests.values()):
            request.cancel()

    def close(self) -> None:
        self._program.stop()
        self._threads.shutdown(cancel_futures=True)

    def code_of(self, variant: Variant) -> MachineCode:
        with self._lock:
            is_new = variant not in self._codes
            code = self._codes.setdefault(variant, Future())
        if is_new:
            try:
                code.set_result(self._code(variant))
            except BaseException as error:
                code.set_exception(error)  # Other threads may be waiting for it.
                raise
        return code.result()

    def _code(self, variant: Variant) -> MachineCode:
        key = hashlib.sha256(f"{_CACHE_FORMAT} {self._fingerprint} {variant}".encode()).hexdigest()
        entry = None if variant in self._runs or self.is_fresh else self._cache.read(key)
        if entry is None and variant not in self._runs and self.quick and (code := self.quick.code_of(variant)):
            return code
        if entry is None:
            entry = self._built(variant)
            self._cache.write(key, *entry)
        facts, image = entry
        code = MachineCode(
            write_file(self._program.folder / f"{key}.cubin", image), **_FACTS.validate_json(facts)._asdict()
        )
        if self.quick:
            self.quick.learn(variant, code)
        return code

    def _built(self, variant: Variant) -> tuple[bytes, bytes]:
        rule, timed = self._reference.rule, self._reference.timed
        run = self._runs.get(variant)
        if isinstance(run, Failure):
            raise run
        if run:
            return _entry(code_in(run, run.calls(rule).get(timed.call.place), timed))
        run, call = self._program.traced_until(variant, rule, timed.call.place)
        try:
            return _entry(code_in(run, call, timed))
        finally:
            run.discard()


def _entry(code: MachineCode) -> tuple[bytes, bytes]:
    return _FACTS.dump_json(_Facts(*(getattr(code, name) for name in _Facts._fields))), code.cubin.read_bytes()
