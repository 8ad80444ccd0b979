PYTHON ?= python3
NEWEST_PYTHON ?= python3.13
VENV := .venv
BIN := $(VENV)/bin
GUEST := build/guest

# The tests start hundreds of interpreters, each of which would otherwise parse the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test kernels test-oldest test-newest test-systemd lint bench field quality clean

demo: $(VENV)/demo
	@$(BIN)/rbmwatch demo $(ARGS)

test: $(VENV)/dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 -rs $(ARGS)

kernels: $(VENV)/dev
	$(BIN)/python -m tests.harness.kernels

# With each dependency at the lower bound that pyproject.toml declares.
test-oldest:
	$(MAKE) test VENV=.venv-oldest PINS="$$($(PYTHON) tests/lower_bounds.py)"

# From 3.13 an error in a file's finaliser is printed, so it would reach the daemon's log.
test-newest: export PYTEST_ADDOPTS += -W error::pytest.PytestUnraisableExceptionWarning
test-newest:
	$(MAKE) test VENV=.venv-newest PYTHON=$(NEWEST_PYTHON)

# Follows docs/deploy.md in an emulated Debian machine. Needs root, debootstrap and qemu-system-x86.
test-systemd: $(VENV)/dev $(GUEST)/debian.img
	tests/guest/run.sh $(GUEST)

$(GUEST)/debian.img:
	tests/guest/build.sh $(GUEST)

lint: $(VENV)/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/dev $(VENV)/bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m tests.benchmarks.model_speed
	$(BIN)/python -m tests.benchmarks.daemon_speed
	$(BIN)/python -m tests.benchmarks.files_speed

field: $(VENV)/bench
	$(BIN)/python tests/benchmarks/field.py --data $(DATA) $(ARGS)

quality: $(VENV)/bench
	$(BIN)/python tests/benchmarks/quality.py --data $(DATA) $(ARGS)

clean:
	rm -rf .venv .venv-* build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One marker for each extra that has been installed.
$(VENV)/demo $(VENV)/dev $(VENV)/bench: $(VENV)/%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]" $(PINS)
	@touch $@
