PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-lowest lint docs lock

demo: .venv/.runtime
	$(BIN)/quanvo train ItalyPowerDemand --backend aer --circuits 6,4,2,256,8,256 --out runs/demo --overwrite

# Threads that spin while they wait would starve the tests' other processes.
test: .venv/.development
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The oldest release of each dependency that pyproject.toml allows, on tests that touch them all.
LOWEST := .venv/lowest
LOWEST_TESTS := tests/test_jit.py tests/*/test_*_internals.py tests/conformance/test_reference_values.py tests/nn/test_values.py \
	tests/data/test_tables.py tests/data/test_sources.py tests/api/test_rest.py tests/stand_in tests/training/test_commands.py
test-lowest: .venv/.development
	$(PYTHON) -m venv --clear $(LOWEST)
	$(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --extra machine-learning pyproject.toml -o $(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install --constraint $(LOWEST)/pins.txt --editable ".[machine-learning]" hypothesis pytest pytest-timeout
	$(LOWEST)/bin/pytest $(LOWEST_TESTS) -k "not torchvision"

lint: .venv/.development
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the manual into site/. A broken link or a docstring that contradicts its signature fails it.
docs: .venv/.development
	$(BIN)/python -m mkdocs build

# Keeps the locked versions where it can; pass UPGRADE=--upgrade to move them.
lock: .venv/.development
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command "make lock" \
		$(UPGRADE) pyproject.toml --all-extras --group development -o requirements/development.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command "make lock" \
		--upgrade --group service -c requirements/development.txt -o requirements/service.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Quanvo needs Python 3.11 or newer: make PYTHON=…")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml requirements/development.txt | $(BIN)/python
	$(BIN)/pip install --constraint requirements/development.txt --editable .
	@touch $@

.venv/.development: pyproject.toml requirements/development.txt | $(BIN)/python
	$(BIN)/pip install --requirement requirements/development.txt --editable .
	@touch $@ .venv/.runtime
