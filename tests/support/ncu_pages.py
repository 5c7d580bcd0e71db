"""Pages of ncu's CSV, made up or real."""

import csv
import io
from pathlib import Path

import pytest

import tuner

SAMPLES = Path(__file__).parents[3] / "shared/samples/ncu"
with_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="the samples are not here")
TIME, OCCUPANCY = "gpu__time_duration.sum", "sm__warps_active.avg.pct_of_peak_sustained_active"


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"quoting": csv.QUOTE_ALL, "lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def raw(duration, unit="ns", occupancy="n/a", name="k", gpu="G", **dialect):
    header = ["ID", "Kernel Name", "CC", "device__attribute_display_name", TIME, OCCUPANCY]
    return as_csv([header, ["", "", "", "", unit, "%"], ["0", name, "9.0", gpu, duration, occupancy]], **dialect)


def imported(text, **options):
    Path("page.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return tuner.import_files("page.csv", **options).profiles
