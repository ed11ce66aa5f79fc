PYTHON ?= python3
BIN := .venv/bin
EXAMPLE := examples/counters

.PHONY: demo test lint

demo: .venv/.installed
	$(BIN)/ci-gen -C $(EXAMPLE)
	$(BIN)/ci-select -C $(EXAMPLE) --files src/components/net/net.c
	$(BIN)/ci-select -C $(EXAMPLE) --files src/counter_analysis_toolkit/cat.c
	$(BIN)/ci-select -C $(EXAMPLE) --files src/counters.c
	$(BIN)/ci-select -C $(EXAMPLE) --files README.md
	$(BIN)/ci-run -C $(EXAMPLE) net

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[report,dev]'
	touch $@ .venv/.installed
