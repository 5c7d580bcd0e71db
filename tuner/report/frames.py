"""Results as pandas tables, and those as CSV."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

import pandas as pd

from tuner.model.space import knob_values
from tuner.profile.diagnosis import diagnose
from tuner.profile.metrics import Counters
from tuner.report.against import Comparison
from tuner.store.records import Energy, ImportedLaunch, Profile, Stage
from tuner.store.results import Results
from tuner.store.survey import Survey

_OF_A_SETUP = ("kernel", "problem", "warm_cache", "gpu", "arch", "driver", "compiler", "fingerprint", "unit")
_OF_A_TRIAL = ("run", "variant", "registers", "shared_bytes", "clock_mhz", "throttle", "disturbed", "place", "reason")
_OF_A_SURVEYED_KERNEL = ("name", "symbol", "library", "generator", "tunable")
_OF_A_PROFILE = ("shared_loads", "wavefronts", "bank_conflicts", "achieved_occupancy")


def trials_frame(all_results: Iterable[Results]) -> pd.DataFrame:
    """A row for each trial. Energy and counters stand beside a variant's last trial in the run that took them."""
    frame = pd.DataFrame([row for results in all_results for row in _trial_rows(results)])
    for name in frame.columns:
        if name in ("registers", "clock_mhz", "place"):
            frame[name] = frame[name].astype("Int64")
        elif name.startswith("knob_") and all(value.lstrip("-").isdecimal() for value in frame[name].dropna().unique()):
            frame[name] = pd.to_numeric(frame[name], dtype_backend="numpy_nullable")
    return frame


def _trial_rows(results: Results) -> Iterator[dict[str, object]]:
    setup, database = results.setup, results.database
    trials = database.trials(results.id)
    last = {(trial.run, trial.variant): trial for trial in trials}
    energies = {id(last.get((e.run, e.variant))): e for e in database.all(Energy, results.id)}
    counters = {id(last.get((p.run, p.variant))): Counters.of_profile("", p) for p in database.all(Profile, results.id)}
    shared = {name: getattr(setup, name) for name in _OF_A_SETUP} | {"recorded": results.recorded}
    scores = {name: results.scores.values(name) for name in results.scores.higher_is_better}
    for trial in trials:
        stands = results.scores.trials.get(trial.variant) == trial
        energy, profile = energies.get(id(trial)), counters.get(id(trial))
        yield {
            **shared,
            "stage": Stage(trial.stage).value,
            "status": trial.status.value,
            "throughput": setup.throughput(trial.time_ns) if trial.ok else None,
            "time_ns": trial.time_ns if trial.ok else None,
            "samples": len(trial.samples_ns),
            **{name: getattr(trial, name) for name in _OF_A_TRIAL},
            "sustained": setup.throughput(energy.time_ns) if energy else None,
            "watts": energy.watts if energy else None,
            "per_watt": setup.per_watt(energy),
            **{name: getattr(profile, name, None) for name in _OF_A_PROFILE},
            **{f"knob_{name}": value for name, value in knob_values(trial.variant).items()},
            "timing": setup.timing.value,
            "profile_origin": profile.origin.value if profile else None,
            "profile_exact": profile.exact if profile else None,
            **{f"score_{name}": values.get(trial.variant) if stands else None for name, values in scores.items()},
        }


def launches_frame(launches: Iterable[ImportedLaunch]) -> pd.DataFrame:
    return pd.DataFrame(map(_launch_row, launches))


def _launch_row(launch: ImportedLaunch) -> dict[str, object]:
    counters = Counters.of(launch.name, launch.metrics, launch.lines)
    return {
        "file": launch.file,
        "gpu": launch.gpu,
        **{name: value for name, value in vars(counters).items() if not isinstance(value, dict | tuple)},
        "diagnosis": diagnose(counters),
        **{f"pipe_{name}": percent for name, percent in counters.pipes.items()},
        **{f"stall_{name}": percent for name, percent in counters.stalls.items()},
        **counters.others,
    }


def survey_frame(survey: Survey) -> pd.DataFrame:
    """A row for each shape of each kernel."""
    return pd.DataFrame(
        {
            **{name: getattr(kernel, name) for name in _OF_A_SURVEYED_KERNEL},
            "source": "".join(kernel.sources[:1]),
            **vars(shape),
            "grid": "x".join(map(str, shape.grid)),
            "block": "x".join(map(str, shape.block)),
        }
        for kernel in survey.kernels
        for shape in kernel.shapes
    )


def changes_frame(comparison: Comparison) -> pd.DataFrame:
    return pd.DataFrame(map(asdict, comparison.changes))


def render_csv(frame: pd.DataFrame) -> str:
    def as_text(cell: object) -> object:  # A spreadsheet would run these as formulas.
        risky = isinstance(cell, str) and (
            cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
        )
        return f"'{cell}" if risky else cell

    texts = frame.select_dtypes(exclude=["number", "bool"])
    return frame.assign(**{str(name): texts[name].map(as_text) for name in texts}).to_csv(index=False)
