PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile
AVX2 := +avx,+avx2,+fma,+bmi,+bmi2,+popcnt
CYTHON_SOURCES := $(shell find src_cython -name '*.pyx' -o -name '*.pxd')

.PHONY: demo test test-all test-cpus test-upstream lint bench

demo: $(VENV)/.built
	$(BIN)/fastml demo

test: $(VENV)/.built $(VENV)/.extra-test
	$(PYTEST)

test-all: test test-upstream test-cpus
	$(BIN)/pytest -m slow

test-cpus: $(VENV)/.built $(VENV)/.extra-test
	if $(BIN)/python -c 'from fastml._core.cpu import FEATURES; exit("avx2" not in FEATURES)'; then \
		NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=$(AVX2) $(PYTEST); fi
	NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES= $(PYTEST)
	rm $(VENV)/.built  # The next target builds without bounds checks again.
	FASTML_BOUNDSCHECK=1 $(BIN)/python -m pip install --quiet --no-deps --editable .
	NUMBA_BOUNDSCHECK=1 $(PYTEST)

test-upstream: $(VENV)/.built $(VENV)/.extra-test
	$(BIN)/python tests/upstream/substitute.py

lint: $(VENV)/.built $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CYTHON_SOURCES)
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
