PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test bench

example: .venv/installed
	$(BIN)/python examples/wine_table.py | $(BIN)/emstep cluster -

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist loadfile

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(AREAS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
