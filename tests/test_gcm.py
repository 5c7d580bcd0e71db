"""The GCM template's real source on the emulator, against NIST's vectors and OpenSSL."""

import pytest
from covering import depths, variants_at
from emulated_variants import check_edge_cases, check_published, load
from vectors import gcm_vectors

from tuner.spec.catalog import builtin_kernels, load_kernel

pytestmark = pytest.mark.usefixtures("thin_guards")

KERNELS = [name for name in builtin_kernels() if "gcm" in name]
GLANCED_AT = ("aes128-gcm", "aes256-gcm-decrypt", "aes192-gcm-batch", "aes128-gcm-batch-decrypt")


@pytest.mark.parametrize(("name", "depth"), depths(KERNELS, (), GLANCED_AT))
def test_every_knob_value_gives_the_right_answer(checker, name, depth):
    kernel = load_kernel(name)
    loaded = list(load(checker, kernel, variants_at(kernel, depth)))
    published = list(gcm_vectors(**kernel.space.constants))
    assert sum(problem.get("count", 1) for problem, _, _ in published) == 375
    check_published(checker, kernel, loaded, published)
    check_edge_cases(checker, kernel, loaded, {"size": 60_000})
