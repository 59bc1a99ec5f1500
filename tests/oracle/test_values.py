"""The functions on values, parameters and the later budgets, against the reference."""

import os
import re
from collections import Counter, defaultdict
from random import Random

from guard import Guard
from tests.oracle.compare import assert_agrees, assert_proved, may_hold_secret
from tests.oracle.compare_sessions import Story
from tests.oracle.generate_values import BudgetWriter, ValueWriter
from tests.oracle.reference_values import FUNCTIONS

SCALE = int(os.environ.get("ORACLE_SCALE", "1"))


def test_decisions_agree_and_their_proofs_follow_for_every_word():
    met = defaultdict(set)
    for seed in range(100 * SCALE):
        writer = ValueWriter(Random(seed))
        gate = Guard(policy := writer.policy())
        for request in writer.several(writer.request, 6):
            decision = gate.ask(request)
            try:
                assert_agrees(policy, request, decision)
                # A conflict in a redacted condition is only on record, and has no steps to check.
                if not (decision.reason == "conflict" and may_hold_secret(policy, request)):
                    assert_proved(policy, request, decision)
            except AssertionError as error:
                error.add_note(f"{policy['agents']}\n{request}")
                raise
            for word in re.findall(r"(\w+)\(", str(policy["agents"])):
                met[word].add(decision.reason)
    for word in (*FUNCTIONS, "has", "both", "known", "twice"):
        assert met[word] > {"allowed"}, word


def test_stories_with_the_later_budgets_agree():
    met = Counter()
    for seed in range(5 * SCALE):
        story = Story(seed, writer=BudgetWriter)
        list(story.play(200))
        met += story.met
    assert min(met["decide", "allowed"], met["decide", "budget_exceeded"]) > 10
