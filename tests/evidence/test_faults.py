"""No fault of a route lets a call run, whichever kind of condition reads it."""

import pytest

from guard import Guard
from tests.evidence.support import confirming, knowing, policy, route, routes
from tests.providers.servers import refusing_url, verified

RULES = [{"premises": ["fact(X)"], "conclusion": "derived(X)"}]
FOR_ANN = {"claims": [verified("fact", "ann")]}
NOTHING = {"claims": []}
ALLOWING_REPLY = {
    "preconditions": FOR_ANN,
    "forbid_if": NOTHING,
    "ask_if": NOTHING,
}
FAULTS = {
    "slow": lambda x, _: x.drip(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"a"),
    "oversized": lambda _, good: {**good, "claims": [verified("pad", value="x" * 2**22)]},
    "malformed": lambda *_: b'{"claims": [',
    "no claims": lambda *_: {},
    "one bad claim": lambda _, good: {"claims": [*good["claims"], {"predicate": "fact"}]},
    "error status": lambda x, good: x.send(good, 500),
    "hang-up": lambda x, _: x.send_raw(b""),
}


@pytest.fixture(params=ALLOWING_REPLY)
def kind(request):
    return request.param


@pytest.fixture(params=["fact(user)", "derived(user)"])
def gate_for(request, kind):
    def make(server, **keys):
        entry = {kind: [request.param]}
        return Guard(policy(entry, rules=RULES, **routes(server, "fact", **keys)))

    return make


def test_a_healthy_route_allows(serve, decide, gate_for, kind):
    assert decide(gate_for(serve(lambda _: ALLOWING_REPLY[kind]))).decision == "allow"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_route_steps_up(serve, decide, gate_for, kind, fault):
    server = serve(lambda exchange: FAULTS[fault](exchange, ALLOWING_REPLY[kind]))
    decision = decide(gate_for(server, **({"timeout_seconds": 0.1} if fault == "slow" else {})))
    assert (decision.decision, decision.reason) == ("step_up", "evidence_unavailable")


def test_a_route_that_is_down_steps_up(decide, gate_for):
    with refusing_url() as url:
        decision = decide(gate_for(url))
    assert (decision.decision, decision.reason) == ("step_up", "evidence_unavailable")
    assert "retry_later" in decision.next_actions


@pytest.mark.parametrize("other", [verified("fact", "bob"), verified("other", "ann")])
def test_a_route_that_answers_only_for_other_literals_steps_up(serve, decide, gate_for, other):
    assert decide(gate_for(serve(lambda _: {"claims": [other]}))).decision == "step_up"


def test_a_route_that_is_not_asked_steps_up(serve, decide, gate_for, kind):
    server = serve(lambda _: ALLOWING_REPLY[kind])
    assert decide(gate_for(server), auto_repair=False).decision == "step_up"
    assert not server.requests


def test_an_expired_answer_steps_up(serve, decide, gate_for):
    server = serve(knowing(verified("fact", "ann", expires_at="2001-01-01T00:00:00Z")))
    assert decide(gate_for(server)).decision == "step_up"


def test_a_route_cannot_add_other_claims_or_rules(serve, decide):
    reply = {
        "claims": [verified("fact", "ann"), verified("admin", "ann")],
        "rules": [{"premises": ["fact(X)"], "conclusion": "admin(X)"}],
    }
    entry = {"preconditions": ["fact(user)", "admin(user)"]}
    decision = decide(Guard(policy(entry, **routes(serve(lambda _: reply), "fact"))))
    assert (decision.decision, list(decision.missing)) == ("step_up", ['admin("ann")'])


def test_a_round_with_one_failed_route_is_not_used_or_kept(serve, decide):
    good, bad = serve(confirming), serve(lambda x: x.send(b"", 503))
    both = {"a": route(good, max_age="1h"), "b": route(bad)}
    gate = Guard(policy({"preconditions": ["a or b"]}, evidence_routes=both))
    assert decide(gate).reason == "evidence_unavailable"
    good.respond = bad.respond = knowing()
    assert decide(gate).reason == "precondition_not_verified"


def test_a_route_that_contradicts_itself_is_a_conflict(serve, decide):
    server = serve(knowing(verified("fact"), verified("fact", polarity="-")))
    decision = decide(Guard(policy({"preconditions": ["fact"]}, **routes(server, "fact"))))
    assert (decision.decision, decision.reason) == ("deny", "conflict")
