PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench field quality clean

demo: .venv/demo
	@$(BIN)/rbmwatch demo $(ARGS)

test: .venv/dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 -rs $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/dev .venv/bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m tests.benchmarks.model_speed
	$(BIN)/python -m tests.benchmarks.daemon_speed
	$(BIN)/python -m tests.benchmarks.files_speed

field: .venv/bench
	$(BIN)/python tests/benchmarks/field.py --data $(DATA) $(ARGS)

quality: .venv/bench
	$(BIN)/python tests/benchmarks/quality.py --data $(DATA) $(ARGS)

clean:
	rm -rf .venv

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One marker for each extra that has been installed.
.venv/demo .venv/dev .venv/bench: .venv/%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
