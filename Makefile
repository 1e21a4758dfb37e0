PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
CYTHON_SOURCES := $(shell find src_cython -name '*.pyx' -o -name '*.pxd')

.PHONY: demo test test-all test-upstream lint bench

demo: $(VENV)/.built
	$(BIN)/fastml demo

test: $(VENV)/.built $(VENV)/.extra-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

test-all: test test-upstream
	$(BIN)/pytest -m slow

test-upstream: $(VENV)/.built $(VENV)/.extra-test
	$(BIN)/python tests/upstream/substitute.py

lint: $(VENV)/.built $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(CYTHON_SOURCES)
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.built
	$(BIN)/python benchmarks/fair.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: pyproject.toml setup.py $(CYTHON_SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	touch $@

# A dependency group installs without building the package again.
$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
