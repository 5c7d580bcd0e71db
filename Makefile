PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: tune test slow-test bytecode lint wheel-check recorded

tune: $(VENV)/.installed
	@$(BIN)/tuner tune $(ARGS)

# The tests start thousands of workers, which would each compile the package again under PYTHONDONTWRITEBYTECODE.
bytecode: $(VENV)/.installed-dev
	@$(BIN)/python -m compileall -q tuner tests/emulator

test: bytecode
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist loadgroup -m 'not slow' $(ARGS)

# The rest of the tests: nvcc and CMake, every knob value of every kernel, clusters, killed runs, and long tuning jobs.
slow-test: bytecode
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist loadgroup -m slow $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy tuner docs/examples
	for template in templates/*/template.toml; do $(BIN)/mypy $$(dirname $$template) || exit; done
	$(BIN)/lint-imports

# Installs the wheel into a new environment, tunes in an empty folder, and then compiles for Maxwell with cu12.
wheel-check: $(VENV)/.installed-dev
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m build --outdir "$$scratch" . > "$$scratch/build.log" 2>&1 || { cat "$$scratch/build.log"; exit 1; }; \
	$(PYTHON) -m venv "$$scratch/venv"; \
	"$$scratch/venv/bin/pip" install -q --disable-pip-version-check --no-compile "$$scratch"/*.whl; \
	mkdir "$$scratch/empty"; cd "$$scratch/empty"; \
	export TUNER_CACHE_DIR="$$scratch/cache"; ../venv/bin/tuner tune; \
	test -s kernels/aes128_ctr.cuh; test -s reports/aes128-ctr.html; \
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
