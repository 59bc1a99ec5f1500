#!/usr/bin/env bash
# schemathesis, for test_schemathesis.py. Beside the product, it would hold jsonschema-rs back.
set -euo pipefail
tools="$(cd "$(dirname "$0")/../.." && pwd)/.tools/schemathesis"
stamp="$tools/installed-$(cksum <"$0" | cut -d' ' -f1)"
[ -e "$stamp" ] && exit 0

python3 -m venv --clear "$tools"
"$tools/bin/python" -m pip install --quiet --disable-pip-version-check schemathesis==4.32.5
touch "$stamp"
