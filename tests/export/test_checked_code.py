"""A header compiles the code that was checked."""

from pathlib import Path

import numpy as np
import pytest
from conftest import copy_of, edit
from support.exported import Exported, nvcc

import tuner
from tuner.doors.template.catalog import load_kernel

pytestmark = pytest.mark.usefixtures("emulated")
BARE = {"history": False, "profile": False, "energy": False, "baselines": False}


def wrong_values(folder, header, *flags):
    given = np.arange(16384, dtype=np.uint32)
    out = np.zeros_like(given)
    function = Exported.emulated(load_kernel(str(folder)), header.absolute(), *flags)
    assert function(given.ctypes.data, out.ctypes.data, given.size) == 0
    return np.count_nonzero(out != given + 1)


def checked_header(folder):
    tuner.tune(folder, settings=["method=light"], **BARE)
    return tuner.export(folder)


@pytest.mark.slow
def test_a_selection_ships_no_unchecked_code():
    folder = copy_of("crossing")
    edit(folder / "crossing.cu", "TELL_WHO_RAN", "TUNER_SELECTION")
    tuner.tune(folder, size="256,16384", **BARE)
    header = tuner.export(folder)
    assert "The problem chooses the variant" in header.read_text()
    assert wrong_values(folder, header) == 0


def test_the_programs_macro_does_not_replace_the_sources_default_and_is_not_lost():
    folder = copy_of("crossing")
    edit(folder / "crossing.cu", "enum Method", "#ifndef STEP\n#define STEP 32\n#endif\nenum Method")
    edit(folder / "crossing.cu", "i += 32", "i += STEP")
    header = checked_header(folder)
    header.write_text(f"{header.read_text()}static_assert(STEP == 64);\n")
    assert wrong_values(folder, header, "-DSTEP=64") == 0


@pytest.mark.slow
def test_nvcc_takes_nvrtcs_branch_inside_a_kernel():
    folder = copy_of("crossing")
    unchecked = "#if defined(__CUDACC__) && (!defined(__CUDACC_RTC__) || defined(__NVCC__))\n#error unchecked"
    edit(folder / "crossing.cu", "#ifdef TELL_WHO_RAN", unchecked)
    Path("caller.cu").write_text(f'#include "{checked_header(folder).absolute()}"\nauto call = &tuned::crossing;\n')
    nvcc("-arch=sm_90", "-ptx", "caller.cu")
    assert "st.global" in Path("caller.ptx").read_text()
