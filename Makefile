PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench docs setup clean

demo: setup
	rm -rf .demo
	$(BIN)/ledger demo --ledger .demo

test: setup
	$(BIN)/pytest -n auto -q

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m benchmarks.record

docs: setup
	$(BIN)/python -c 'from queries.dictionary import as_markdown; print(as_markdown())' > docs/views.md

setup: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

clean:
	rm -rf $(VENV) .demo .bench-* .mypy_cache .pytest_cache .ruff_cache .import_linter_cache
