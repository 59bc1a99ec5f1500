#!/usr/bin/env bash
# The TypeScript compiler and the generator of the client's types, for test_typescript.py.
set -euo pipefail
npm install --prefix "$(dirname "$0")/../../clients/typescript" --silent --no-package-lock \
  --no-audit --no-fund --ignore-scripts
