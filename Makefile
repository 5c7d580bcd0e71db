PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST = $(BIN)/python -m pytest -q --maxprocesses 8 --dist loadgroup
# Many slow tests wait for a time limit or another process, so the cores keep one more worker busy.
BUSY_WORKERS = $$(($$(getconf _NPROCESSORS_ONLN) + 1))

.PHONY: tune test slow-test all-tests pytorch bytecode lint wheel-check recorded

tune: $(VENV)/.installed
	@$(BIN)/tuner tune $(ARGS)

# The tests start hundreds of Pythons, which would each compile the package again under PYTHONDONTWRITEBYTECODE.
bytecode: $(VENV)/.installed-dev
	@$(BIN)/python -m compileall -q tuner tests/emulator tests/support

test: bytecode
	$(PYTEST) -n auto -m 'not slow' $(ARGS)

# The rest of the tests: nvcc and CMake, every knob value of every kernel, clusters, killed runs, and long tuning jobs.
slow-test: bytecode
	$(PYTEST) -n $(BUSY_WORKERS) -m slow $(ARGS)

# Both in one run, which compiles each variant once.
all-tests: bytecode
	$(PYTEST) -n $(BUSY_WORKERS) $(ARGS)

# Adds PyTorch for the CPU, without which its tests skip. Needs micromamba.
pytorch: $(VENV)/.pytorch

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy tuner docs/examples
	for template in templates/*/template.toml; do $(BIN)/mypy $$(dirname $$template) || exit; done
	$(BIN)/lint-imports

# Installs the wheel into a new environment, tunes in an empty folder, and then compiles for Maxwell with cu12.
wheel-check:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv "$$scratch/builder"; \
	"$$scratch/builder/bin/pip" install -q --disable-pip-version-check build; \
	"$$scratch/builder/bin/python" -m build --outdir "$$scratch" . > "$$scratch/build.log" 2>&1 \
		|| { cat "$$scratch/build.log"; exit 1; }; \
	$(PYTHON) -m venv "$$scratch/venv"; \
	"$$scratch/venv/bin/pip" install -q --disable-pip-version-check --no-compile "$$scratch"/*.whl; \
	mkdir "$$scratch/empty"; cd "$$scratch/empty"; \
	unset PYTHONDONTWRITEBYTECODE; export TUNER_CACHE_DIR="$$scratch/cache"; ../venv/bin/tuner tune; \
	test -s kernels/aes128_ctr.cuh; test -s reports/aes128-ctr.html; \
	../venv/bin/python -c 'from tuner.doors.program.watcher_library import watcher_library; watcher_library()'; \
	../venv/bin/python -c 'from tuner.device.replayer import probe_program; probe_program("sm_90")'; \
	../venv/bin/pip install -q --disable-pip-version-check --no-compile "$$(echo ../*.whl)[cu12]"; \
	for kernel in aes128-ctr aes128-search sha3-256 transpose histogram; do ../venv/bin/tuner check $$kernel --arch sm_50; done

# Needs a GPU. Remakes the recorded/ folders.
recorded: $(VENV)/.installed
	$(BIN)/python tests/benchmarks/record.py $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --disable-pip-version-check -e .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --disable-pip-version-check -e '.[dev]'
	@touch $@ $(VENV)/.installed

# PyPI's PyTorch for Linux brings gigabytes of CUDA, with another NVRTC than ours. conda-forge has one for the CPU.
$(VENV)/conda/bin/python: | $(BIN)/python
	micromamba create -q -y -p $(abspath $(VENV))/conda -c conda-forge 'pytorch=*=cpu_generic*' \
		python=$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_python_version())')

# It loads only in conda-forge's Python, so the environment moves onto that one. Its own packages still come first.
$(VENV)/.pytorch: | $(VENV)/conda/bin/python $(VENV)/.installed-dev
	rm -f $(BIN)/python*
	$(VENV)/conda/bin/python -m venv --without-pip --system-site-packages $(VENV)
	@touch $@
