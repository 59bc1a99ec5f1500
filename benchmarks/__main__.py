"""Prints a Markdown table, and exits with 1 if a target is missed. Name benchmarks to pick some."""

import sys
from importlib import import_module

BESIDE_PEERS = ("cedar", "clayseal", "traffic", "loading", "opa", "store", "hook", "mcp")
ALONE = ("routes", "bystander", "recursion", "scaling", "history", "log_size", "replay", "analysis")
ONLY_BY_NAME = ("soak",)

known = (*BESIDE_PEERS, *ALONE, *ONLY_BY_NAME)
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"no benchmark is named {min(unknown)}; choose from {', '.join(known)}")

print("| Work | Sealguard | Against | Ratio | Target |\n|---|---|---|---|---|")
is_missed = False
for name in sys.argv[1:] or (*BESIDE_PEERS, *ALONE):
    for row in import_module(f"benchmarks.{name}").run():
        print(row, flush=True)
        is_missed |= row.is_missed
sys.exit(is_missed)
