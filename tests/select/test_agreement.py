"""`best`, an export, `load` and the report name the same variant."""

import re

import pytest

import tuner
from tuner.doors.template.catalog import load_kernel
from tuner.locate import shipped
from tuner.select.checked import STORED_ONLY, CheckedResults
from tuner.select.query import VariantQuery
from tuner.workspace import Workspace

RECORDED = sorted({path.name.partition(".")[0] for path in shipped("results/recorded").glob("*.jsonl")})


@pytest.mark.slow
@pytest.mark.parametrize("name", RECORDED)
def test_best_leads_with_what_runs_at_the_default_problem(name):
    kernel = load_kernel(name)
    with CheckedResults(kernel, Workspace.at("."), checking=STORED_ONLY) as known:
        for target in {results.target for results in known.results}:
            loaded = VariantQuery("best", kernel.problem(), any_size=True).choose(known, target)  # As `load` asks.
            runs = loaded.selected.variant_at(kernel.problem()) if loaded.selected else loaded.members[0].variant
            assert tuner.best(name, gpu=target.gpu).variant == str(runs)


def test_under_a_cap_best_leads_with_a_variant_that_is_left():
    alone = tuner.best("rmsnorm", max_variants=1)
    assert {row.variant for row in alone.selection} == {alone.variant} != {tuner.best("rmsnorm").variant}
    assert alone.variant in tuner.export("rmsnorm", max_variants=1).read_text()


@pytest.mark.parametrize(
    "name", [name if name == "rmsnorm" else pytest.param(name, marks=pytest.mark.slow) for name in RECORDED]
)
def test_the_header_holds_it_and_the_report_leads_with_it(name):
    best = tuner.best(name)
    held = re.findall(r"(?m)^// Variant \d+[^:]*: (.*)", tuner.export(name).read_text())
    assert best.variant in held
    assert {row.variant for row in best.selection} <= set(held)
    assert re.search(r"`(\w+=[^`]*)`", tuner.report(name, format="md").read_text())[1] == best.variant
