#!/usr/bin/env bash
# Installs the copies of Claude Code (inside its agent SDK) and Codex that the hook tests drive.
set -euo pipefail

folder="$(cd "$(dirname "$0")/../.." && pwd)/.tools/coding-agents"
packages="@anthropic-ai/claude-agent-sdk@0.3.358 @openai/codex@0.177.3"

[ "$(cat "$folder/installed" 2>/dev/null)" = "$packages" ] && exit 0
mkdir -p "$folder"
# shellcheck disable=SC2086
npm install --prefix "$folder" --no-package-lock --no-audit --no-fund --ignore-scripts \
  --legacy-peer-deps --loglevel error $packages >/dev/null
echo "$packages" >"$folder/installed"
