"""The built-in kernels under compute-sanitizer: every recorded winner, and the methods that won nothing."""

import shutil
import subprocess
import sys

import pytest
from conftest import TESTS

from tuner.doors.template.catalog import builtin_kernels, load_kernel
from tuner.process import child_environment
from tuner.select.named import misfit
from tuner.select.target import for_installed_nvrtc
from tuner.store.recording import recorded
from tuner.store.records import Stage

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.xdist_group("gpu"),
    pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="no compute-sanitizer"),
    pytest.mark.parametrize("tool", ["memcheck", "racecheck"]),
]


def group_of(name):
    """The kernels of a group share a process, since the sanitizer is slow to start. racecheck is slow on AES."""
    if name.startswith(("sha", "parallelhash")):
        return "sponges"
    if "gcm" in name:
        return name
    return name.partition("-")[2] or "memory-bound"


KERNELS = {}
for built_in in builtin_kernels():
    KERNELS.setdefault(group_of(built_in), []).append(built_in)
OTHER_METHODS = {
    "planes": [
        "aes128-ctr method=bitsliced,counter_cache=planes,unroll=none",
        "aes192-keystream lim2016,counter_cache=planes",
        "aes256-ecb lim2016,blocks_per_thread=8",
    ],
    "planes made in the kernel": [
        "aes128-cbc-decrypt method=bitsliced,unroll=none",
        "aes192-ecb-decrypt method=hybrid,tables=4",
        "aes256-xts method=bitsliced,unroll=none",
        "aes128-xts-decrypt method=hybrid,tables=2",
    ],
    "uneven batches": ["aes128-gcm-batch lanes=4", "sha3-256-mixed queue"],
    "hash tables": ["aes128-gcm hash=tables,table_bits=8", "aes128-gcm-batch hash=tables,lanes=32,round_keys=shared"],
    "sponges": [f"sha3-256 {variant}" for variant in ("staging=shared", "method=warp", "block-per-message")],
}


def winners(name):
    """At every problem and under every tag, where `best` is only the default problem's."""
    with recorded(name) as database:
        finals = [trial for setup in database.setups(name) for trial in database.trials(setup, stage=Stage.FINAL)]
    return sorted({trial.variant for trial in finals if trial.place == 1})


def sanitize(tool, jobs):
    # Counting a kernel's parameters means asking for one too many, which is an API error.
    options = ["--tool", tool, "--error-exitcode", "9", "--report-api-errors", "no", "--kernel-name", "kns=_kernel"]
    options += ["--kernel-name", "kns=sum_"]
    command = ["compute-sanitizer", *options, "--target-processes", "application-only", sys.executable]
    done = subprocess.run(
        [*command, TESTS / "support/sanitized.py", *jobs], env=child_environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert done.stdout.count("ran ") == len(jobs)


@pytest.fixture(scope="module")
def gpu():
    from tuner.device.cuda import CudaDevice

    return CudaDevice(0).gpu


@pytest.mark.parametrize("group", KERNELS)
def test_the_sanitizer_finds_nothing_in_the_winners(group, tool, gpu):
    jobs, left_out = [], []
    for name in KERNELS[group]:
        kernel, found = for_installed_nvrtc(load_kernel(name)), winners(name)
        assert found, f"{name} has no recorded winner"
        for variant in map(kernel.space.parse, found):
            if reason := misfit(kernel, variant, gpu.arch, kernel.problem()):
                left_out.append(f"{name} {reason}")
            else:
                jobs.append(f"{name} {variant}")
    if jobs:
        sanitize(tool, jobs)
    if left_out:
        pytest.skip(f"{len(jobs)} passed, but " + "; ".join(left_out))


@pytest.mark.parametrize("group", OTHER_METHODS)
def test_the_sanitizer_finds_nothing_in_the_other_methods(group, tool):
    sanitize(tool, OTHER_METHODS[group])
