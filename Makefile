# Needs only make and Python 3.12 or newer. Everything is installed in .venv.

NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 12))
PYTHON ?= $(shell for p in python3 python3.12 python3.13 python3.14 python; do \
	$$p -c '$(NEW_ENOUGH)' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -q

.PHONY: demo test test-slow test-lowest lint wheel notebooks benchmarks

demo: .venv/.package
	$(BIN)/bayesgp demo --out demo

test: .venv/.test
	$(PYTEST) -m 'not slow'

# The long statistical tests, and the notebooks.
test-slow: .venv/.test
	$(PYTEST) -m slow

test-lowest: | $(BIN)/uv
	.ci/lowest $(BIN)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The wheel is built from the source archive, so this checks both.
wheel: | $(BIN)/uv
	$(BIN)/uv build --quiet --clear --python $(BIN)/python
	.ci/wheel $(BIN) dist/*.whl

notebooks: .venv/.test
	$(BIN)/jupyter execute --inplace notebooks/*.ipynb

benchmarks: .venv/.benchmarks

$(BIN)/uv:
	@test -n "$(PYTHON)" || { echo "bayesgp needs Python 3.12 or newer: make PYTHON=/path/to/it"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.package: pyproject.toml | $(BIN)/uv
	$(INSTALL) .
	@touch $@

.venv/.test .venv/.benchmarks: .venv/.%: pyproject.toml | $(BIN)/uv
	$(INSTALL) '.[$*]'
	@touch $@
