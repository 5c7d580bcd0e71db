"""Fast variants that are wrong in ways that one replay does not show."""

import subprocess

import pytest
from support import emulated_programs
from support.emulated_programs import ONE, RUN, TWICE, X, tune

import tuner
from tuner.doors.program.tuning import run_checks

pytestmark = pytest.mark.slow

emulated_cubins = emulated_programs.emulated_cubins
program = emulated_programs.program


@pytest.fixture
def no_readbacks(monkeypatch):
    """As with a seed from the clock, which makes them differ at every run."""
    monkeypatch.setattr(run_checks, "first_difference", lambda *_: "")


def printed():
    """By the program as it is now, with no tuner."""
    return subprocess.run(RUN.replace("built/", ""), shell=True, check=True, capture_output=True, text=True).stdout


def assert_the_patch_keeps_the_output(knobs, name="twice", **options):
    before = printed()
    result = tune(knobs, name, **options)
    if result.patch:
        subprocess.run(["git", "apply", result.patch], check=True)
    assert printed() == before, f"the patch has {result.program.changes}"


def test_a_late_launch_of_a_plain_loop_is_checked(program, no_readbacks):
    source = TWICE.replace("= 2 * x[I * EACH + k]", "+= 1 + out[I * EACH + k] * x[I * EACH]")
    host = """x, out = gpu.allocate(np.arange(256, dtype=np.float32) / 256), gpu.allocate(np.zeros(256, np.float32))
for _ in range(5):
    gpu.launch('twice', 8 // EACH, x, out)
print(gpu.copy_back(out, np.float32, 256).sum())
"""
    program(source, host)
    assert_the_patch_keeps_the_output({"EACH": [1, 2]})


def test_state_that_the_next_call_reads_is_no_partial_sum(program, no_readbacks):
    source = """const int EACH = 1;
    __global__ void twice(const float* x, float* state) { emulator::spend(1000); state[I] += x[I]; }
    __global__ void probe(float* state, float* out) { if (I == 0) { *out = state[0]; state[0] = state[255]; } }"""
    host = (
        X
        + """state = gpu.allocate(X)
for step in range(4):
    gpu.launch('twice', 8 // EACH, x, state)
    gpu.launch('probe', 1, state, out)
    print(gpu.copy_back(out, np.float32, 1))
"""
    )
    program(source, host, "twice(float const*, float*)", "probe(float*, float*)")
    assert_the_patch_keeps_the_output({"EACH": [1, 2]})


def test_the_one_odd_size_among_many_with_one_grid_is_checked(program, no_readbacks):
    source = """const int EACH = 1;
    __global__ void twice(const float* x, float* out, int n) {
      emulator::spend(1000);
      if (I < n / EACH) for (int k = 0; k < EACH; ++k) out[I * EACH + k] += x[I * EACH + k];
    }"""
    host = """for n in 256, 254, 252, 251, 250, 248, 246, 244:
    gpu.launch('twice', 8 // EACH, x, out, np.int32(n))
print(gpu.copy_back(out, np.float32, 256).sum())
"""
    program(source, X + host, "twice(float const*, float*, int)")
    assert_the_patch_keeps_the_output({"EACH": [1, 2]})


def test_a_shape_at_which_the_original_changes_nothing_is_checked(program, no_readbacks):
    source = TWICE.replace(
        "out[I * EACH + k] = 2 * x[I * EACH + k]", "if (out[I * EACH + k] < 0) out[I * EACH + k] = 0"
    )
    host = """x, out = gpu.allocate(np.zeros(1, np.float32)), gpu.allocate(np.arange(-200, 56, dtype=np.float32))
pool = gpu.allocate(np.float32([1] * 32 + [-1] * 224))
gpu.launch('twice', -(-256 // (32 * EACH)), x, out)
gpu.launch('twice', -(-32 // (32 * EACH)), x, pool)
print(gpu.copy_back(pool, np.float32, 256).sum())
"""
    program(source, host)
    assert_the_patch_keeps_the_output({"EACH": [1, 2]})


@pytest.mark.parametrize(
    "host",
    [
        "out = gpu.allocate(X * EACH)\ngpu.launch('twice', 8 // EACH, x, out)",
        "gpu.launch('twice', 8 // EACH, x, out)\ngpu.launch('twice', 4 // EACH, gpu.allocate(X * EACH), out)",
    ],
    ids=["in place", "second shape"],
)
def test_a_knob_may_not_change_the_inputs(program, host):
    program(TWICE.replace("] = 2", "] += 2"), f"{X}{host}\nprint(gpu.copy_back(out, np.float32, 256).sum())")
    assert_the_patch_keeps_the_output({"EACH": [1, 2]})


def test_an_error_may_not_build_up(program):
    source = TWICE.replace("= 2 * x[I * EACH + k]", "*= EACH == 1 ? -1.f : -1.000008f")
    host = "out = gpu.allocate(X)\nfor _ in range(5000): gpu.launch('twice', 8 // EACH, x, out)\n"
    program(source, f"{X}{host}print(round(float(gpu.copy_back(out, np.float32, 1)[0]), 2))")
    assert_the_patch_keeps_the_output({"EACH": [1, 2]})


def test_comparing_only_an_input_is_refused(program):
    program(f"const int SHORT = 1;\n{TWICE}", X + "gpu.launch('twice', 8 // SHORT, x, out)")
    with pytest.raises(tuner.BadInput, match="--compare: the kernel does not write 1"):
        tune({"SHORT": [1, 2]}, compare="1")


REFUSING = """
tell = gpu._tell
def refuse(domain, event, call):
    if event == 307 and call.site:
        call.returned[0] = 1
    tell(domain, event, call)
if EACH > 1:  # As for more than 48 KiB of dynamic shared memory, with no cudaFuncSetAttribute.
    gpu._tell, gpu.device.launch = refuse, lambda launch: None
"""


def test_a_launch_that_the_driver_refuses_in_the_program_fails(program, no_readbacks):
    host = "gpu.launch('twice', 8 // EACH, x, out)\nprint(gpu.copy_back(out, np.float32, 256).sum())"
    program(TWICE, X + REFUSING + host)
    assert_the_patch_keeps_the_output({"EACH": [1, 2]})


def test_a_knob_that_changes_what_the_host_does_with_the_output(program):
    host = "open('result', 'wb').write(gpu.copy_back(out, np.float32, 256 // EACH))\nprint(os.path.getsize('result'))"
    program(TWICE, ONE + host)
    assert_the_patch_keeps_the_output({"EACH": [1, 2]})


def test_a_found_number_of_steps_does_not_win_in_a_plain_loop(program, no_readbacks):
    source = """const int TRIES = 8;
template <int Tries> __device__ float root(float of, float guess) {
  for (int k = 0; k < Tries; ++k) { emulator::spend(1000); guess = (guess + of / guess) / 2; }
  return guess;
}
__global__ void twice(float* state) { state[I] = 4 * root<TRIES>(state[I], 1) + 900; }
#ifdef __NVCC__
void launch(float* state) { twice<<<8, 32, TRIES>>>(state); }
#endif
"""
    host = """state = gpu.allocate(np.ones(256, np.float32))
for _ in range(5): gpu.launch('twice', 8, state)
print(gpu.copy_back(state, np.float32, 1))
"""
    program(source, host, "twice(float*)")
    assert_the_patch_keeps_the_output([])
