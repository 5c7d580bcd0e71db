"""Counting on a real GPU: what the machine code of a timing-safe winner does is the same whatever the secrets."""

import numpy as np
import pytest

import tuner
from tuner.compile.nvrtc import Nvrtc
from tuner.compile.program import instrumented_program
from tuner.device.checks import Checker
from tuner.device.device_case import DeviceCase
from tuner.device.instrumented_run import counts_by_launch
from tuner.device.loaded import LoadedVariant
from tuner.device.session import checks_program
from tuner.doors.template.catalog import load_kernel

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]

SIZE = 2**20
# One of each family, and the hash tables that GPUs without clmad get.
WINNERS = [(name, []) for name in ("aes128-ctr", "aes256-keystream", "aes128-ecb", "aes192-ecb-decrypt")]
WINNERS += [(name, []) for name in ("aes128-cbc-decrypt", "aes256-xts", "aes128-xts-decrypt")]
WINNERS += [(name, []) for name in ("aes128-gcm", "aes128-gcm-decrypt", "aes128-gcm-batch")]
WINNERS += [("aes128-gcm", ["portable"])]


@pytest.fixture(scope="module")
def checker():
    from tuner.device.cuda import CudaDevice

    device = CudaDevice(0)
    return Checker(device, Nvrtc().compile(checks_program(device.gpu.arch.name)))


def steady(site, counts):
    """After an atomic, the copy's warps may come in parts. That changes requests, but neither lanes nor conflicts."""
    requests, lanes, actual, ideal = counts[site.row].tolist()
    if site.may_split:
        return lanes, actual - ideal if site.space == "shared" else None
    return requests, lanes, actual, ideal


def distinct_counts(checker, kernel, variant):
    """Of the instructions run, and each access's lanes and wavefronts or sectors, over four sets of secrets."""
    binary = Nvrtc().compile(instrumented_program(kernel, variant, checker.device.gpu.arch.name))
    loaded = LoadedVariant(checker.device, kernel, variant, binary)
    workload = kernel.workload()
    problem = kernel.problem({"size": SIZE})
    rng = np.random.default_rng(0)
    secrets = kernel.tags["timing-safe"].secrets
    public = {name: value for name, value in workload.case(problem, rng).inputs.items() if name not in secrets}
    zeros = {"in": np.zeros(SIZE, np.uint8)} if "in" in secrets else {}  # In ECB, all lanes then look up the same.
    authenticates = any(output.type.name == "bool" for output in kernel.outputs)
    found = set()
    for fixed in (public | zeros, public, public, public):
        case = DeviceCase(checker, workload.case(problem, rng, {} if authenticates else fixed))  # Its tag must fit.
        launches = counts_by_launch(case, loaded)
        case.release()
        assert any(counts.any() for counts in launches)
        found.add(tuple(steady(site, counts) for counts in launches for site in binary.sites))
    loaded.unload()
    return len(found)


@pytest.mark.parametrize(("name", "tags"), WINNERS)
def test_the_winners_counts_are_the_same_for_all_secrets(checker, name, tags):
    kernel = load_kernel(name)
    best = tuner.best(name, require=tags)
    variants = {kernel.space.parse(one.variant) for one in (best, *best.selection)}
    assert {variant: distinct_counts(checker, kernel, variant) for variant in variants} == dict.fromkeys(variants, 1)


@pytest.mark.parametrize("knobs", ["tables=4,replicas=1", "replicas=16", "memory=global"])
def test_counting_catches_a_table_that_leaks(checker, knobs):
    kernel = load_kernel("aes128-ecb")
    assert distinct_counts(checker, kernel, kernel.space.parse(knobs)) > 1
