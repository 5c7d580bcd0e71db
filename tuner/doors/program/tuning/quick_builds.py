"""Variants with no build and no run of their program: the kernel is compiled alone, and its launch is foretold.

That is several times as quick. It only guides the search, since the leaders get the real build.
"""

import hashlib
import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tuner.compile.pool import CompilePool
from tuner.compile.program import SOURCE_ROOT, Binary
from tuner.compile.program import Program as DeviceSource
from tuner.device.replies import Failure
from tuner.doors.program import cubins, names
from tuner.doors.program.tuning.device_source import device_sources, of_variant
from tuner.doors.program.tuning.launch_model import LaunchModel
from tuner.doors.program.tuning.program import Program
from tuner.doors.program.tuning.reference import RecordedCall
from tuner.measure.scheduler import binary_of
from tuner.model.machine_code import MachineCode
from tuner.model.own_call import OwnCall
from tuner.model.space import Space, Variant
from tuner.model.status import Status
from tuner.workspace import write_file

_MOST_SOURCES = 3  # Others only declare the kernel, or have one of the same name.


class QuickBuilds:
    """It gives nothing unless it can repeat the code of every variant that has had a real build."""

    def __init__(
        self,
        program: Program,
        pool: CompilePool,
        space: Space,
        timed: RecordedCall,
        real: Mapping[Variant, MachineCode],
    ) -> None:
        self._program, self._pool, self._timed = program, pool, timed
        original = space.complete({})
        self._usual = real[original]
        placed = {place.knob for place in program.source.places}
        commands = program.build + program.run.text
        whole = (knob for knob in space.knobs if all(isinstance(one, int) and one > 0 for one in knob.values))
        knobs = [knob.name for knob in whole if knob.name in placed and f"{{{knob.name}}}" not in commands]
        self._model = LaunchModel(original, _call(self._usual), knobs)
        self._lock = threading.Lock()
        self._real_digests = dict[str, str]()  # By that of the same code when it is compiled alone.
        for variant, code in real.items():
            self.learn(variant, code)
        known = {variant: code for variant, code in real.items() if self._model.foretold(variant)}
        self._source = self._repeating(known) if known else None

    @property
    def works(self) -> bool:
        return self._source is not None

    def learn(self, variant: Variant, code: MachineCode) -> None:
        with self._lock:
            self._model.learn(variant, _call(code))

    def _repeating(self, real: Mapping[Variant, MachineCode]) -> DeviceSource | None:
        program, (symbol,) = self._program, _call(self._usual).symbols
        variables = [names.variable_name(one.symbol) for one in self._timed.capture.memory if one.symbol]
        arch = f"sm_{self._usual.capability}"
        suffix = "a" if cubins.is_for_one_architecture(self._usual.cubin) else ""
        found = device_sources(program.farm.nvcc_calls(), program.source, names.function_name(symbol), variables, arch)
        for _, source in zip(range(_MOST_SOURCES), found, strict=False):
            # Another toolkit in the same place, or a header outside the tree, must not get cached code.
            source = replace(
                source, arch_suffix=suffix, macros=(*source.macros, ("TUNER_TREE", f'"{program.farm.digest}"'))
            )
            entries = {variant: names.full_name(_call(code).symbols[0]) for variant, code in real.items()}
            compiling = {v: self._pool.submit(of_variant(source, program.source, v, one)) for v, one in entries.items()}
            try:
                if all(self._is_the_same(binary_of(compiling[variant]), code) for variant, code in real.items()):
                    return source
            except Failure:
                continue
        return None

    def _is_the_same(self, binary: Binary, real: MachineCode) -> bool:
        """The addresses of the module's variables may differ."""
        cubin, symbol = self._file(binary), binary.functions[0].symbol
        self._real_digests[cubins.code_digest(cubin, [symbol])] = real.digest
        return cubins.code_size(cubin, symbol) == cubins.code_size(real.cubin, _call(real).symbols[0])

    def code_of(self, variant: Variant, like: OwnCall | None = None) -> MachineCode | None:
        """None if it needs its real build. `like` is the original's call at another shape than the timed one."""
        foretold = self._model.foretold(variant, like)
        if self._source is None or foretold is None:
            return None
        entry, call = foretold
        try:
            binary = binary_of(self._pool.submit(of_variant(self._source, self._program.source, variant, entry)))
        except Failure as failure:
            if "static assertion failed" in failure.reason:
                raise Failure(Status.UNFIT, failure.reason) from failure
            if failure.status is Status.TIMEOUT or "ptxas" in failure.reason:
                raise
            return None
        cubin, symbol = self._file(binary), binary.functions[0].symbol
        digest = cubins.code_digest(cubin, [symbol])
        own = [source.name for source in self._timed.capture.sources]
        paths = ((SOURCE_ROOT + file, name) for file, _ in self._source.files for name in own if _same_file(file, name))
        return replace(
            self._usual,
            cubin=cubin,
            digest=self._real_digests.get(digest, digest),
            paths=tuple(paths),
            call=OwnCall((call.launches[0]._replace(symbol=symbol),), call.scratch, binary.variables),
        )

    def _file(self, binary: Binary) -> Path:
        return write_file(self._program.folder / f"{hashlib.sha256(binary.image).hexdigest()}.cubin", binary.image)


def _call(code: MachineCode) -> OwnCall:
    assert code.call is not None
    return code.call


def _same_file(one: str, other: str) -> bool:
    """Either may have more of its folders."""
    return f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}")
