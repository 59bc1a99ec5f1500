#!/usr/bin/env bash
# Real MCP servers and the conformance suite, for test_mcp.py.
set -euo pipefail
tools="$(cd "$(dirname "$0")/../.." && pwd)/.tools/mcp"
stamp="$tools/installed-$(cksum <"$0" | cut -d' ' -f1)"
[ -e "$stamp" ] && exit 0
mkdir -p "$tools"

# The conformance suite needs Node 22. Its legacy and modern scenarios are in different releases.
npm install --prefix "$tools" --silent --no-package-lock --no-audit --no-fund --save-exact \
  node@22 \
  @modelcontextprotocol/server-filesystem@2026.8.31 \
  @modelcontextprotocol/server-everything@2026.8.31 \
  conformance-legacy@npm:@modelcontextprotocol/conformance@0.1.16 \
  conformance-modern@npm:@modelcontextprotocol/conformance@0.2.0-alpha.12

python3 -m venv "$tools/git"
"$tools/git/bin/python" -m pip install --quiet --disable-pip-version-check mcp-server-git==2026.10.19
touch "$stamp"
