#!/usr/bin/env bash
# Installs the agent frameworks, with this checkout, under .tools/frameworks.
set -euo pipefail
cd "$(dirname "$0")/../.."

environment() {
  local folder=".tools/frameworks/$1" wanted
  shift
  wanted="$* $(cksum <pyproject.toml)"
  [[ "$(cat "$folder/.installed" 2>/dev/null)" == "$wanted" ]] && return
  if command -v uv >/dev/null; then
    uv venv --quiet --allow-existing --python "$(command -v python3)" "$folder"
    uv pip install --quiet --compile-bytecode --python "$folder/bin/python" --editable . "$@"
  else
    python3 -m venv "$folder"
    "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --editable . "$@"
  fi
  echo "$wanted" >"$folder/.installed"
}

environment shared pytest mypy langchain==1.7.1 langgraph==1.3.6 openai-agents==0.28.0 \
  pydantic-ai-slim==2.82.0 autogen-agentchat==0.7.5 autogen-ext==0.7.5
# CrewAI needs an older openai, mcp and pydantic than the others.
environment crewai pytest mypy crewai==1.15.44
