# Every target does its own set-up. To use a site's MPI instead of the bundled one, add MPI= to the command.
PYTHON ?= python3
MPI ?= mpich
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.installed
	$(BIN)/wadmm example fokker-planck --ranks 3 -o fokker-planck.png

test: .venv/.tools
	$(BIN)/pytest -q

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.tools
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(SUITES)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$(MPI)]'
	touch $@

.venv/.tools: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	touch $@
