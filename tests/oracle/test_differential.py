"""The gate, with its memo and without, against the reference evaluator."""

from collections import Counter

from hypothesis import given

from guard import Guard, Limits
from tests.oracle.compare import assert_agrees
from tests.oracle.generate import examples, scenarios
from tests.oracle.reference import PRECEDENCE


def test_the_gate_agrees_with_the_reference():
    reasons, rules, in_full = Counter(), Counter(), Counter()

    @examples(130)
    @given(scenarios())
    def agrees(scenario):
        policy = scenario.policy
        remembering, forgetful = Guard(policy), Guard(policy, limits=Limits(memo_facts=0))
        for request in scenario.requests:
            decision = remembering.ask(request)
            in_full[assert_agrees(policy, request, decision)] += 1
            reasons[decision.reason] += 1
            rules.update({(step.rule or "").partition("-")[0] for step in decision.proof})
        # Asked again, each is answered from a memo that by now holds the other calls too.
        for request in scenario.requests:
            again, fresh = remembering.ask(request), forgetful.ask(request)
            assert (again.reason, again.decision_hash) == (fresh.reason, fresh.decision_hash)
            assert_agrees(policy, request, again)

    agrees()
    # Agreement means little unless the cases reach every outcome and every part of the logic.
    assert set(reasons) == {"allowed", *PRECEDENCE}
    assert reasons["allowed"] >= reasons.total() / 20
    assert in_full[True] >= in_full.total() * 0.98
    assert set(rules) >= {"rule", "absence", "choice", "one_settles", "all_agree", "contradiction"}
