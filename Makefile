# Each target sets up what it needs, in a virtual environment of the checkout's own.
PYTHON ?= python3
VENV ?= .venv
FUZZ_SECONDS ?= 300
BIN := $(VENV)/bin

.PHONY: demo test test-integrations lint bench fuzz mutants

demo: $(VENV)/.base
	@$(BIN)/guard demo

test: $(VENV)/.dev
	$(BIN)/pytest -n auto

# Real MCP servers, coding agents, frameworks and a browser, installed under .tools.
test-integrations: $(VENV)/.dev
	@set -e; for script in tests/integration/setup_*.sh; do PATH="$(abspath $(BIN)):$$PATH" bash $$script; done
	$(BIN)/pytest -n auto -m integration

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks

fuzz: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check atheris
	set -e; for target in loader conditions constraints mcp; do \
	  $(BIN)/python -m tests.fuzz.run $$target -max_total_time=$(FUZZ_SECONDS); done

mutants: $(VENV)/.dev
	$(BIN)/python -m tests.solver.mutants

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[all,$*]'
	@touch $@
