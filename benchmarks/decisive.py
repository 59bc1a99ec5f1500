"""How often `diff` settles a mechanical edit of the scenarios' and the cookbook's policies.

`python -m benchmarks.decisive` tries every edit, which takes a while, and lists the unsettled.
"""

import argparse
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from benchmarks.edits import loosen_conditions, loosen_keys
from benchmarks.edits.places import Edit
from benchmarks.edits.rewrite import rewrites
from guard import Limits, PolicyError
from guard.analysis.diff import diff
from guard.common.errors import LimitError
from guard.policy.load import load_policy
from guard.policy.model import Policy
from worldstate_providers.exact import dumps

ROOT = Path(__file__).parents[1]
SECONDS = 5


class Trial(NamedTuple):
    policy: str
    edit: Edit
    verdict: str
    seconds: float
    """Of processor time."""


def policies() -> dict[str, Policy]:
    files = sorted([*ROOT.glob("scenarios/*/policy.yaml"), *ROOT.glob("scenarios/*/fixed.yaml")])
    texts = {f"{each.parent.name}/{each.stem}": (each.read_text("utf-8"), each) for each in files}
    for page in ROOT.glob("docs/cookbook.md"):
        blocks = re.findall(r"^```ya?ml[^\n]*\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        whole = (each for each in blocks if re.search("^agents:", each, re.M))
        texts |= {f"cookbook/{number}": (each, page) for number, each in enumerate(whole, 1)}
    loaded = {}
    for name, (text, file) in texts.items():
        try:
            loaded[name] = load_policy(text, str(file), Limits())
        except PolicyError:
            print(f"{name} is left out, since it doesn't load by itself")
    return loaded


def loosenings(data: Any) -> Iterator[Edit]:
    yield from loosen_keys.loosenings(data)
    yield from loosen_conditions.loosenings(data)


def trials(
    editor: Callable[[Any], Iterable[Edit]], most: int | None, seed: int = 0, only: str = ""
) -> Iterator[Trial]:
    """Up to `most` edits, drawn evenly from all. One that doesn't load is skipped."""
    edits = [
        (name, policy, edit)
        for name, policy in policies().items()
        for edit in {str(each): each for each in editor(policy.source.data)}.values()
        if re.search(only, f"{name} {edit}")
    ]
    edits.sort(key=lambda each: Random(f"{seed}{each[0]}{each[2]}").random())
    for name, policy, edit in edits[:most]:
        try:
            edited = _loaded(policy, edit)
        except PolicyError:
            continue
        start = time.process_time()
        try:
            verdict: str = diff(policy, edited).verdict
        except LimitError:
            verdict = "limit"
        yield Trial(name, edit, verdict, time.process_time() - start)


def _loaded(policy: Policy, edit: Edit) -> Policy:
    root = policy.files.root
    data = {root: edit.applied(policy.source.data), **edit.files}
    texts = {name: dumps(each) for name, each in data.items()}
    found = {root: {name: [name] for name in edit.files}}
    return load_policy(replace(policy.files, texts=texts, found=found), root, Limits())


def report(work: str, done: Iterable[Trial], wanted: str) -> None:
    counts, slowest = Counter[str](), 0.0
    for each in done:
        counts[each.verdict] += 1
        counts["slow"] += each.seconds > SECONDS
        slowest = max(slowest, each.seconds)
        if each.verdict != wanted or each.seconds > SECONDS:
            said = f"{each.verdict} in {each.seconds:.1f} s: {each.policy}: {each.edit}"
            print(said[:300], flush=True)
    print(f"{work}: {dict(counts)}; the slowest took {slowest:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, help="Try only so many edits of each kind.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="A pattern for the policy's name and the edit.")
    parser.add_argument("--kind", choices=("loosenings", "rewrites"))
    given = parser.parse_args()
    for editor, wanted in ((loosenings, "confirmed"), (rewrites, "none")):
        if given.kind in (None, editor.__name__):
            report(editor.__name__, trials(editor, given.sample, given.seed, given.only), wanted)
