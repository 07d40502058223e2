PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
OLDEST ?= .venv-oldest

.PHONY: demo test test-oldest install

demo: $(INSTALLED)
	$(BIN)/wcp demo

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -q

# The tests, with every package at the least version that pyproject.toml states.
test-oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/pytest -q

install: $(INSTALLED)

# Development uses one torch; the package itself accepts 2.11 and newer.
$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet torch==2.13.0 --editable ".[dev]"
	touch $@

$(OLDEST)/.installed: pyproject.toml
	test -x $(OLDEST)/bin/python || $(PYTHON) -m venv $(OLDEST)
	grep -oE '[A-Za-z0-9_-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > $(OLDEST)/versions.txt
	$(OLDEST)/bin/python -m pip install --quiet --constraint $(OLDEST)/versions.txt --editable ".[dev]"
	touch $@
