"""What a script's `cache` serves, and what becomes of the file when processes share it or are killed."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.kernel_tuner_scripts import ARGUMENTS, SOURCE, A, failures, tune

import tuner
from tuner.doors.script.cache_file import CacheFile
from tuner.doors.script.library import util

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FILE = Path("times.json")
STALE = 123.0


def entries():
    return json.loads(FILE.read_text())["cache"]


def mark_times_as_stale(dropping=()):
    document = {key: value for key, value in json.loads(FILE.read_text()).items() if key not in dropping}
    for key, entry in document["cache"].items():
        document["cache"][key] = {name: one for name, one in entry.items() if name not in dropping} | {"time": STALE}
    FILE.write_text(json.dumps(document))


def first_time(**options):
    return tune({"speed": [1], "block_size_x": [64]}, cache=FILE, **options)[0][0]["time"]


@pytest.mark.parametrize(
    "change", [{"defines": {"speed": 2}}, {"compiler_options": ["-w"]}, {"grid_div_x": [50]}], ids=str
)
def test_other_macros_options_or_launches_are_timed_again(emulated, change):
    first_time()
    mark_times_as_stale()
    with pytest.raises(tuner.BadInput, match="have changed since"):
        first_time(simulation_mode=True, **change)
    with pytest.warns(UserWarning, match="has changed since times.json"):
        assert first_time(**change) != STALE


def test_kernel_tuners_times_are_taken_until_an_included_file_changes(emulated):
    source, header = f'#include "parts.h"\n{SOURCE}', Path("parts.h")
    header.write_text("// One.\n")
    first_time(source=source)
    mark_times_as_stale(dropping=["source_digest", "recipe_digest"])
    assert first_time(source=source) == STALE
    header.write_text("// Another.\n")
    with pytest.warns(UserWarning, match="has changed"):
        assert first_time(source=source) != STALE
    assert first_time(source="", simulation_mode=True) != STALE


def test_failures_against_a_mistaken_answer_are_not_served(emulated):
    params = {"speed": [1], "flaw": [0, 1]}
    with pytest.raises(tuner.TunerError, match="wrong"):
        tune(params, cache=FILE, answer=[A, None, None, None])
    wrong = tuner.run_kernel("add", SOURCE, A.size, ARGUMENTS, {"speed": 1, "flaw": 1}, quiet=True)[0]
    with pytest.warns(UserWarning, match="flaw=1"):
        assert failures(tune(params, cache=FILE)[0]) == ["", "RuntimeFailedConfig"]
    with pytest.warns(UserWarning, match="flaw=0"):
        results, env = tune(params, cache=FILE, answer=[wrong, None, None, None])
    assert (failures(results), env["best_config"]["flaw"]) == (["RuntimeFailedConfig", ""], 1)
    assert not {"recipe_digest", "failure_cause"} & {name for one in results for name in one}


def opened():
    cache = CacheFile(FILE)
    cache.expect(kernel_name="add")
    return cache


@pytest.mark.parametrize("ending", [",", ',\n"3": {"ti', ',\n"3": {"times": [1,', "}"])
@pytest.mark.parametrize("more", [[], ["4"]])
def test_a_file_that_a_kill_left_open_is_mended(ending, more):
    with opened() as cache:
        cache.add("1", {"time": 1})
    FILE.write_text(FILE.read_text().removesuffix("}\n}") + ending)
    with opened() as cache:
        for key in more:
            cache.add(key, {"time": 1})
    assert list(entries()) == list(util.read_cache(FILE, open_cache=False)["cache"]) == ["1", *more]


def test_calls_that_share_a_file_lose_none_of_its_results():
    def fill(cache, numbers):
        with cache:
            for number in numbers:
                cache.add(str(number), {"time": number + 1})

    parts = [range(5), range(5, 30), range(30, 100), range(100, 200)]
    with ThreadPoolExecutor(len(parts)) as threads:
        list(threads.map(fill, [opened() for _ in parts], parts))
    assert sorted(map(int, entries())) == list(range(200))
