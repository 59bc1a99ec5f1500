# Each target sets up what it needs, in a virtual environment of the checkout's own.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-integrations lint bench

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

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[all,$*]'
	@touch $@
