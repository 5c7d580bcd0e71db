"""Another tuner's results as our records, and as a kernel that has knobs and no source."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from tuner.compile.arch import ARCHITECTURES, UNKNOWN
from tuner.compile.gpu_models import arch_of_model
from tuner.errors import BadInput, shorten
from tuner.model.expr import Value
from tuner.model.problem import Dimension, Problem
from tuner.model.space import Knob, Space, knob_values
from tuner.model.status import Status
from tuner.model.tunable import ImportedKernel
from tuner.store.database import Database
from tuner.store.foreign.entries import Entry, Foreign
from tuner.store.foreign.objectives import TIME_NAMES, is_higher_better
from tuner.store.records import IMPORTED, Energy, Run, Score, Setup, Trial

_LONGEST_TEXT = 200  # Of a name or a value, which tables and messages repeat.
_LARGEST = 2**62  # Well within the 64 bits of an integer in SQLite.


def kernel_name(text: str) -> str:
    """As a template could have it, and so safe as a file's name."""
    name = re.sub(r"[^a-z0-9_-]+", "_", text.lower()).strip("_-")[:50]
    return name if name[:1].isalpha() else f"kernel_{name}".rstrip("_")


def store(
    database: Database, foreign: Foreign, kernel: str, gpu: str | None, arch: str | None, file: str, saved: datetime
) -> Setup:
    """`gpu` and `arch` replace what the file says. All files of one setup share a run, and each trial has its date.

    A trial that has none takes that of the one before it, or else `saved`, when the file was written.
    """
    working = [entry for entry in foreign.entries if entry.status is Status.OK]
    names = foreign.knobs
    model = _plain(gpu or foreign.gpu or f"{UNKNOWN} GPU")
    arch = arch or arch_of_model(model)
    if arch == UNKNOWN and str(foreign.arch) in ARCHITECTURES:
        arch = str(foreign.arch)
    fingerprint = IMPORTED + _digest([_word(name) for name in names])[:8]
    setup = Setup(kernel, _problem(foreign.problem), fingerprint, foreign.tool, "", model, arch, 0, "", *_work(working))
    key = database.add_setup(setup)
    moments = [_moment(entry.timestamp) for entry in foreign.entries]
    started = next(filter(None, moments), _moment(saved))
    dates = [started]
    for moment in moments:
        dates.append(moment or dates[-1])
    command = f"tuner import {_plain(file)}"
    run = database.add_run(key, Run(0, "import", command, started, "done", 0.0, "", False, _digest(setup)))
    trials = [_trial(entry, names, run, date) for entry, date in zip(foreign.entries, dates[1:], strict=True)]
    database.add_trials(key, trials)
    spent = [(trial, entry.joules) for trial, entry in zip(trials, foreign.entries, strict=True) if entry.joules]
    database.add(key, (Energy(t.variant, t.time_ns, 0.0, j * 1e9 / t.time_ns, j, run=run) for t, j in spent))
    database.add(key, _scores(foreign, trials))
    return setup


def _scores(foreign: Foreign, trials: Sequence[Trial]) -> Iterator[Score]:
    """By each objective but the least time. One that only comes second is left out if its direction is unknown."""
    for place, name in enumerate(foreign.objectives):
        scored = [
            (trial, one.scores[name]) for trial, one in zip(trials, foreign.entries, strict=True) if name in one.scores
        ]
        higher = is_higher_better(name, foreign.higher_is_better.get(name))
        if scored and higher is None and place == 0:
            raise BadInput(
                f"it was tuned for {shorten(name, 40)!r}, and does not say which way that goes. "
                "Give --higher-is-better or --lower-is-better."
            )
        if higher is not None and (higher or name.lower() not in TIME_NAMES):
            for trial, value in scored:
                yield Score(trial.variant, _plain(name), value, higher, place == 0, trial.time_ns, trial.run)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def _plain(value: object) -> str:
    return shorten("".join(c if c.isprintable() else "?" for c in str(value).strip()), _LONGEST_TEXT)


def _word(value: object) -> str:
    """Escaped as in a URL, so that a comma or an equals sign cannot split a variant."""
    text = str(value) if isinstance(value, str | int | float) else json.dumps(value, separators=(",", ":"))
    if len(text) > _LONGEST_TEXT:
        raise BadInput(f"{shorten(text)!r} is over {_LONGEST_TEXT} characters, the limit for a knob or a value.")
    return quote(text, safe="", errors="replace")


def _trial(entry: Entry, names: Sequence[str], run: int, measured: str) -> Trial:
    """It has the file's own time as its one sample, so that rankings are the same as the other tool's."""
    variant = ",".join(f"{_word(name)}={_word(entry.values[name])}" for name in names)
    samples = (min(max(round(entry.milliseconds * 1e6), 1), _LARGEST),) if entry.status is Status.OK else ()
    return Trial(variant, entry.status, reason=_plain(entry.reason), samples_ns=samples, run=run, measured=measured)


def _problem(size: Any) -> str:
    """Empty where it is not plain numbers: Kernel Tuner also allows expressions."""
    sizes = size if isinstance(size, list) else [size]
    pairs = list(size.items() if isinstance(size, dict) else zip("xyz" if sizes[1:] else ["size"], sizes, strict=False))
    plain = all(re.fullmatch(r"\w{1,64}", n, re.ASCII) and type(v) is int and 0 <= v < _LARGEST for n, v in pairs)
    return str(Problem(tuple(pairs[:16]))) if plain else ""


def _work(working: Sequence[Entry]) -> tuple[float, str]:
    """From a metric that is a fixed amount over the time, such as GFLOP/s, where the file has one."""
    for unit in working[0].metrics if len({entry.milliseconds for entry in working}) > 1 else ():
        rates = [entry.metrics.get(unit) for entry in working]
        amounts = [
            rate * entry.milliseconds / 1e3
            for rate, entry in zip(rates, working, strict=True)
            if isinstance(rate, float) and 0 < rate < _LARGEST
        ]
        if (
            len(amounts) == len(working)
            and 0 < min(amounts) < _LARGEST
            and math.isclose(min(amounts), max(amounts), rel_tol=1e-6)
        ):
            return float(f"{amounts[0]:.7g}"), shorten(_plain(unit), 30)
    return 1.0, "launches/s"


def _moment(timestamp: object) -> str:
    """Empty for what is no date. One in the future would stand for ever, so it counts as now."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(str(timestamp).replace(" UTC", "Z")).astimezone(UTC)
        return min(moment, datetime.now(UTC)).isoformat(timespec="seconds").replace("+00:00", "Z")
    return ""


def imported_kernel(database: Database, name: str) -> ImportedKernel | None:
    """With the knobs of the latest file of that name, and every value that such files have."""
    setups = {key: setup for key, setup in database.setups(name).items() if setup.imported}
    if not setups:
        return None
    latest, values = next(iter(setups.values())), dict[str, dict[str, None]]()
    for key in (key for key, setup in setups.items() if setup.fingerprint == latest.fingerprint):
        for variant in database.variants(key):
            for knob, text in knob_values(variant).items():
                values.setdefault(knob, {})[text] = None
    ordered = {
        knob: sorted(map(_value, texts), key=lambda v: (isinstance(v, str), v)) for knob, texts in values.items()
    }
    sizes = {n: size for setup in reversed(setups.values()) for n, size in Problem.parse(setup.problem).items}
    return ImportedKernel(
        name=name,
        reference=name,
        description=f"imported from {latest.compiler}",
        space=Space(tuple(Knob(knob, tuple(own), own[0]) for knob, own in ordered.items()), (), {}),
        dimensions=tuple(Dimension(n, size, 0, 2 * _LARGEST, 1, False, True) for n, size in sizes.items()),
        fingerprint=latest.fingerprint,
    )


def _value(text: str) -> Value:
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else text
