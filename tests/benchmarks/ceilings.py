"""The measured ceilings beside the best known figures, and the shares of recorded winners by counting and by counters.

python tests/benchmarks/ceilings.py [KERNEL...]

It starts with an empty cache and workspace, and goes on after any failure. Lines that start with "raw" have the figures
that a share was made from. The known figures are for an H200.
"""

import json
import os
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager

from tuner.device.group import GpuAddress
from tuner.doors.template.catalog import load_kernel
from tuner.measure.listener import Listener
from tuner.measure.testbed import open_testbed
from tuner.measure.workers import open_workers
from tuner.profile import ceilings, collecting, without_counters
from tuner.profile.diagnosis import verdict
from tuner.profile.metrics import Counters
from tuner.profile.work import share_metrics
from tuner.select.named import variants_on
from tuner.workspace import Workspace, write_file

SM_CYCLES = 132 * 1.98e9
KNOWN = {  # A second, and where that is from.
    "dram_read": (4575e9, "the tuned reduce"),
    "dram_write": (4800e9, "the datasheet's bandwidth"),
    "dram_copy": (4232e9, "a device-to-device copy"),
    "l2": (None, ""),
    "shared": (128 * SM_CYCLES, "128 bytes a clock"),
    "integer": (64 * SM_CYCLES, "64 a clock"),
    "fp32": (256 * SM_CYCLES, "128 multiply-adds a clock"),
    "fp64": (128 * SM_CYCLES, "64 multiply-adds a clock"),
    "launch": (None, ""),
    "graph_launch": (None, ""),
    "tensor_fp16": (990e12, "the datasheet"),
    "tensor_bf16": (990e12, "the datasheet; cuBLAS reaches 790,000"),
    "tensor_tf32": (495e12, "the datasheet"),
    "tensor_fp8": (1980e12, "the datasheet"),
    "tensor_int8": (1980e12, "the datasheet"),
}
STAND_INS = {"l2": 6000e9, "launch": 1 / 4e-6, "graph_launch": 1 / 1e-6}  # Only so that shares follow a failure.
RAW = "duration_ns elapsed_cycles sm_hz dram_bytes_per_second ideal_sectors ideal_shared_cycles data_path_percent pipes"
START = time.monotonic()


def say(text):
    print(f"[{time.monotonic() - START:4.1f} s] {text}", flush=True)


class Notes(Listener):
    def note(self, text):
        say(f"note: {text}")


@contextmanager
def going_on(what):
    try:
        yield
    except Exception:  # noqa: BLE001
        say(f"FAILED: {what}\n{traceback.format_exc(limit=-4)[-1200:]}")


def show_ceiling(name, rate):
    known, source = KNOWN[name]
    if isinstance(rate, Exception):
        say(f"{name:13} FAILED: {str(rate)[:400]}")
        return
    best = max(rate.tried)
    figure = f"{1e6 / best:11.2f} us " if "launch" in name else f"{best / 1e9:11,.0f} G/s"
    beside = f" = {best / known:.3f} of {known / 1e9:,.0f} ({source})" if known else ""
    shapes = f"; shapes {[round(one / 1e9) for one in rate.tried]}" if rate.tried[1:] else ""
    say(f"{name:13}{figure}{beside}{shapes}; {rate.clock_mhz} MHz {rate.rival}")


def measure(testbed):
    """As a first profile does, except that it shows each ceiling, and tries them all."""
    measure_each, rates = ceilings.measure_each, {}

    def showing(*arguments):
        for name, rate in measure_each(*arguments):
            rates[name] = rate
            show_ceiling(name, rate)
        return rates.items()

    ceilings.measure_each = showing
    start = time.monotonic()
    with going_on("the ceilings"):
        stored = ceilings.ceilings_of(testbed)
        say(f"{len(stored)} ceilings in {time.monotonic() - start:.1f} s, with their compiles. {testbed.gpu}")
    if not (path := ceilings.ceilings_file(testbed.gpu)).exists():
        say("NO CEILINGS WERE STORED. Known figures stand in for those that failed.")
        measured = {name: max(rate.tried) for name, rate in rates.items() if not isinstance(rate, Exception)}
        write_file(path, json.dumps({name: known for name, (known, _) in KNOWN.items()} | STAND_INS | measured))


def showing_work(work, rates, gpu, setup, time_ns):
    say(f"raw {work}; {time_ns} ns by {setup.timing}; warm {setup.warm_cache}")
    return share_metrics(work, rates, gpu, setup, time_ns)


def show_profile(name, profiles):
    (counters,) = (Counters.of_profile(name, profile) for profile in profiles.values())
    for launch in counters.by_launch():
        say("raw " + " ".join(f"{key}={getattr(launch, key)}" for key in RAW.split() if getattr(launch, key)))
    say(f"raw least_ns { ({limit: round(time_ns) for limit, time_ns in counters.least_ns.items()}) }")
    say(f"SHARE {name} by {counters.origin}: {counters.share_of_ceiling}. {verdict(counters)}")


def profile_both_ways(name, workspace, workers):
    with open_testbed(load_kernel(name).workload(), {}, workspace, listener=Notes(), started=workers) as testbed:
        if not ceilings.ceilings_file(testbed.gpu).exists():
            measure(testbed)
        variants = list(variants_on(testbed, ["best"]).values())
        for counters in (False, True):
            collecting.compile_ahead(testbed, variants, counters)
        scheduler = testbed.start_run(variants, "profile", "ceilings.py")
        with scheduler.log as log:
            trials = scheduler.measure_all(variants)
            started = collecting.start_ncu(testbed, log, variants)
            with going_on(f"{name} by counting"):
                show_profile(name, without_counters.count_variants(testbed, log, trials))
            with going_on(f"{name} by counters"):
                show_profile(name, collecting.try_counters(testbed, log, variants, started=started))
            if started:
                started.close()


def main(folder, names):
    os.environ["TUNER_CACHE_DIR"] = f"{folder}/cache"
    os.environ.setdefault("TUNER_NCU_TIMEOUT", "20")
    os.environ.setdefault("TUNER_TRIAL_TIMEOUT", "10")
    collecting.share_metrics = without_counters.share_metrics = showing_work
    for name in names or ["reduce", "aes128-ctr"]:
        with going_on(name), open_workers([GpuAddress(0)], None, say) as workers:
            workers.start()
            profile_both_ways(name, Workspace.at(folder), workers)
    say("done")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary, sys.argv[1:])
