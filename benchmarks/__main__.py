"""Prints a Markdown table, and exits with 1 if a target is missed. Name benchmarks to pick some."""

import sys
from importlib import import_module

BENCHMARKS = (
    "analysis",
    "cedar",
    "clayseal",
    "opa",
    "shapes",
    "recursion",
    "scaling",
    "history",
    "hook",
    "replay",
)

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"no benchmark is named {min(unknown)}; choose from {', '.join(BENCHMARKS)}")

print("| Work | Sealguard | Against | Ratio | Target |\n|---|---|---|---|---|")
is_missed = False
for name in sys.argv[1:] or BENCHMARKS:
    for row in import_module(f"benchmarks.{name}").run():
        print(row, flush=True)
        is_missed |= row.is_missed
sys.exit(is_missed)
