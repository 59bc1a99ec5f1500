"""Compares the gate with the reference on as many decisions as you ask for.

python -m tests.oracle.run --cases 100000 [--seed S] [--store URL] [--hashes FILE]
"""

import argparse
import json
import sys
from collections import Counter
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from random import Random

from guard import Guard
from tests.oracle.compare import assert_agrees
from tests.oracle.compare_sessions import Story
from tests.oracle.generate import Writer
from tests.oracle.generate_order import OrderWriter
from tests.oracle.generate_spellings import SpellingWriter
from tests.oracle.generate_values import BudgetWriter, ValueWriter
from tests.oracle.generate_watching import ModeWriter, SecretWriter

CALLS_TO_A_POLICY = 100


def compare_calls(policy, requests, store):
    """Yields the hash and the reason of each decision."""
    with Guard(policy, store=store) as gate:
        for request in requests:
            decision = gate.ask(request)
            try:
                assert_agrees(policy, request, decision)
            except AssertionError as error:
                error.add_note(json.dumps({"policy": policy, "request": request}))
                raise
            yield decision.decision_hash, decision.reason


def plain_calls(seed, store, kind=Writer, calls=CALLS_TO_A_POLICY):
    writer = kind(Random(seed))
    return compare_calls(writer.policy(), writer.several(writer.request, calls), store)


def respelt_calls(seed, store, calls=CALLS_TO_A_POLICY):
    return plain_calls(seed, store, SpellingWriter, calls)


def deep_rules(seed, store):
    policy, requests, _ = Writer(Random(seed)).world(calls=15)
    return compare_calls(policy, requests, store)


def story(seed, store):
    return Story(seed, store).play(500)


def values(seed, store):
    return plain_calls(seed, store, ValueWriter)


def budget_story(seed, store):
    return Story(f"b{seed}", store, BudgetWriter).play(200)


def order_story(seed, store):
    return Story(f"o{seed}", store, OrderWriter).play(300)


def secret_story(seed, store):
    return Story(f"s{seed}", store, SecretWriter).play(200)


def mode_story(seed, store):
    return Story(f"m{seed}", store, ModeWriter).play(200)


def decisions(first_seed, store):
    stories = story, budget_story, order_story, secret_story, mode_story
    for seed in count(first_seed):
        for generator in (plain_calls, respelt_calls, deep_rules, values, *stories):
            try:
                yield from generator(seed, store)
            except Exception as error:
                error.add_note(f"In {generator.__name__}; to see it again, use --seed {seed}")
                raise


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.oracle.run")
    parser.add_argument("--cases", type=int, required=True, help="how many decisions to compare")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--store", default="memory", help="a store that has not seen these seeds")
    parser.add_argument("--hashes", type=Path, help="write each decision's hash and reason here")
    options = parser.parse_args(arguments)
    if not __debug__:
        parser.error("the comparisons are assertions, which -O turns off")
    compared, status = [], 0
    try:
        with closing(decisions(options.seed, options.store)) as each:
            for pair in islice(each, options.cases):
                compared.append(pair)
    except AssertionError as error:
        print(error, *error.__notes__, sep="\n", file=sys.stderr)
        status = 1
    if options.hashes:
        options.hashes.write_text("".join(f"{hash} {reason}\n" for hash, reason in compared))
    for reason, number in Counter(reason for _, reason in compared).most_common():
        print(f"{number:8} {reason}")
    print(f"{len(compared):8} agree{', and then one does not' if status else ''}")
    return status


if __name__ == "__main__":
    sys.exit(main())
