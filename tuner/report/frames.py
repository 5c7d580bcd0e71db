"""Trials as pandas tables."""

from collections.abc import Sequence

import pandas as pd

from tuner.report.summary import Summary


def trials_frame(summary: Summary) -> pd.DataFrame:
    """A row for each variant, fastest first."""
    setup = summary.results.setup
    rows = [
        {
            "kernel": setup.kernel,
            "problem": setup.problem,
            "warm_cache": setup.warm_cache,
            "gpu": setup.gpu,
            "variant": trial.variant,
            "status": str(trial.status),
            "throughput": setup.throughput(trial.time_ns) if trial.ok else None,
            "unit": setup.unit,
            "time_ns": trial.time_ns if trial.ok else None,
            "samples": len(trial.samples_ns),
            "registers": trial.registers,
            "shared_bytes": trial.shared_bytes,
            "clock_mhz": trial.clock_mhz,
            "throttle": trial.throttle,
            "disturbed": trial.disturbed,
            "reason": trial.reason,
        }
        for trial in summary.trials
    ]
    frame = pd.DataFrame(rows).astype({"registers": "Int64", "clock_mhz": "Int64"})
    return frame.sort_values("throughput", ascending=False, kind="stable")


def best_by_knob(summary: Summary) -> dict[str, dict[str, float]]:
    """For each knob, the best throughput seen with each of its values."""
    working = trials_frame(summary).query("status == 'ok'")
    values = pd.DataFrame([dict(part.split("=") for part in text.split(",") if part) for text in working["variant"]])
    throughput = working["throughput"].reset_index(drop=True)
    table = {}
    for knob in summary.results.kernel.space.knobs:
        if knob.name in values:
            best = throughput.groupby(values[knob.name]).max()
            table[knob.name] = {str(value): float(best[str(value)]) for value in knob.values if str(value) in best}
    return table


def render_csv(summaries: Sequence[Summary]) -> str:
    def as_text(cell: object) -> object:  # A spreadsheet would run these as formulas.
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    frame = pd.concat(map(trials_frame, summaries))
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        frame[column] = frame[column].map(as_text)
    return frame.to_csv(index=False)
