PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
JS_INSTALLED := node_modules/.installed

.PHONY: demo test install

demo: $(INSTALLED)
	$(BIN)/wcp demo

test: $(INSTALLED) $(JS_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	npm run --silent lint
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist worksteal

install: $(INSTALLED)

# Development uses one torch; the package itself accepts newer ones.
$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet torch==2.16.0 --editable ".[dev]"
	touch $@

# Node.js is needed only to lint the pages' scripts.
$(JS_INSTALLED): package.json
	npm install --no-package-lock --no-audit --no-fund
	touch $@
