"""Cases on which the gate and the reference once differed."""

import pytest

from guard import Guard
from tests.oracle import reference
from tests.oracle.compare import outcome
from tests.oracle.generate import ARITIES, LONG_AGO, NOW


def claim(predicate, *arguments, **more):
    return {"predicate": predicate, "arguments": list(arguments), "status": "verified", **more}


def findings(preconditions, claims=(), standing=(), rules=()):
    entry = {"name": "pay", "action": "allow", "preconditions": preconditions}
    policy = {
        "claims": {name: {} for name in ARITIES},
        "world_state": {"claims": list(standing)},
        "rules": list(rules),
        "agents": [{"id": "clerk", "tools": [entry]}],
    }
    request = {"agent_id": "clerk", "tool": "pay", "arguments": {}, "claims": claims, "now": NOW}
    found = outcome(Guard(policy).ask(request))
    assert found == reference.decide(policy, request, ARITIES)
    return found.findings


@pytest.mark.parametrize(
    "condition",
    [
        "score(1) > order(1).total",
        "score(1) > args.amount",
        "score(1).total > 1",
        "all(vip(x) for x in [1, 2] if score(x) > 1)",
    ],
)
def test_a_node_that_read_a_conflict_gives_no_other_finding(condition):
    standing = [claim("score", 1, value=5), claim("score", 1, polarity="-")]
    assert findings([condition], standing=standing) == {("conflict", 'score("1")')}


def test_a_stale_claim_in_a_request_does_not_make_a_standing_conflict_its_own():
    rules = [{"rule_id": "lock", "premises": ["locked"], "conclusion": "not signed_in"}]
    claims = [claim("signed_in"), claim("locked", expires_at=LONG_AGO)]
    assert findings([], claims, [claim("locked")], rules) == set()


def test_a_fresh_claim_in_a_request_does():
    rules = [{"rule_id": "lock", "premises": ["locked"], "conclusion": "not signed_in"}]
    claims = [claim("signed_in"), claim("locked")]
    assert findings([], claims, [], rules) == {("conflict", "signed_in")}
