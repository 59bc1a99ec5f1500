"""The gate, with its memo and without, against the reference evaluator and the proof checker."""

from collections import Counter
from itertools import product
from random import Random

from hypothesis import given

from guard import Guard, Limits
from tests.oracle.compare import assert_agrees, assert_proved
from tests.oracle.generate import NOW, PATHS, Writer, examples, scenarios, worlds
from tests.oracle.reference import PRECEDENCE

VERDICT_KEYS = ("action", "allow", "ask", "deny")


def compare(scenario):
    """Counts the reasons and the proof rules that it met."""
    policy, requests, _ = scenario
    remembering, forgetful = Guard(policy), Guard(policy, limits=Limits(memo_facts=0))
    for request in requests:
        remembering.ask(request)
    met = Counter()
    for request in requests:
        remembered, fresh = remembering.ask(request), forgetful.ask(request)
        assert (remembered.reason, remembered.decision_hash) == (fresh.reason, fresh.decision_hash)
        is_exact = assert_agrees(policy, request, remembered)
        assert_proved(policy, request, remembered)
        met.update(["calls", "exact" if is_exact else "inexact", remembered.reason])
        met.update({(step.rule or "").partition("-")[0] for step in remembered.proof})
    return met


@examples(40)
@given(scenarios())
def test_decisions_agree_with_the_reference_and_their_proofs_follow(scenario):
    compare(scenario)


@examples(20)
@given(worlds())
def test_so_do_those_that_rest_on_many_rules(scenario):
    compare(scenario)


def test_every_mix_of_an_action_and_globs_agrees():
    globs = [None, ["docs/*"], ["docs/private/**"]]
    mixes = product([None, "allow", "ask", "deny"], [*globs, ["**"]], globs, globs)
    tools = [
        {"name": f"tool-{number}"}
        | {key: each for key, each in zip(VERDICT_KEYS, mix, strict=True) if each}
        for number, mix in enumerate(mixes)
        if not (mix[0] == "allow" and mix[1])
    ]
    policy = {"default": "ask", "agents": [{"id": "clerk", "tools": tools}]}
    gate = Guard(policy)
    for tool, path in product(tools, [*dict.fromkeys(PATHS), 17]):
        call = {"agent_id": "clerk", "tool": tool["name"], "arguments": {"path": path}}
        request = call | {"claims": [], "now": NOW, "dry_run": True}
        assert assert_agrees(policy, request, gate.ask(request))


def test_the_generated_cases_reach_every_outcome():
    # Plain seeds, because the cases that Hypothesis picks vary with its version and with our code.
    cases = [Writer(Random(seed)).scenario() for seed in range(60, 100)]
    cases += [Writer(Random(seed)).world() for seed in range(15)]
    met = sum(map(compare, cases), Counter())
    assert met.keys() >= {*PRECEDENCE, "first_glob", "fence", "deny_by_default", "constraint"}
    assert met.keys() >= {"absence", "choice", "one_settles", "all_agree", "negation"}
    assert met.keys() >= {"rule", "waiting", "contradiction", "verified"}
    assert met["allowed"] >= met["calls"] * 0.1
    assert met["exact"] >= met["calls"] * 0.98
