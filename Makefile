PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo quick test lint format

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/yelp-ray demo

quick: setup
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not ray" --quiet

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 20

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: setup
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
