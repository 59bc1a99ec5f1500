from datetime import UTC, datetime, timedelta

import pytest

from guard import Guard
from tests.evidence.support import confirming, knowing, policy, routes
from tests.providers.servers import verified

NEEDS_FACT = {"preconditions": ["fact"]}
START = datetime(2030, 1, 1, tzinfo=UTC)


def at(minute):
    return START + timedelta(minutes=minute)


def test_by_default_an_answer_is_never_reused(serve, decide):
    server = serve(confirming)
    gate = Guard(policy(NEEDS_FACT, **routes(server, "fact")))
    assert decide(gate, now=START).decision == "allow"
    server.respond = knowing()
    assert decide(gate, now=START).decision == "step_up"


def test_an_answer_is_reused_within_max_age_only(serve, decide):
    server = serve(confirming)
    gate = Guard(policy(NEEDS_FACT, **routes(server, "fact", max_age="10m")))
    for minute, requests in [(0, 1), (9, 1), (11, 2), (12, 2), (5, 3)]:
        assert decide(gate, now=at(minute), case_id=minute).decision == "allow"
        assert len(server.requests) == requests


@pytest.mark.parametrize("kind", ["preconditions", "forbid_if"])
@pytest.mark.parametrize(
    "change", [{"user": "bob"}, {"user": "Ann"}, {"agent_id": "other"}, {"arguments": {"n": 2}}]
)
def test_an_answer_is_not_reused_in_another_context(serve, decide, kind, change):
    allowing, blocking = (confirming, knowing())[:: 1 if kind == "preconditions" else -1]
    server = serve(allowing)
    gate = Guard(policy({kind: ["fact"]}, **routes(server, "fact", max_age="1h")))
    assert decide(gate).decision == "allow"
    server.respond = blocking
    assert decide(gate, **change).decision != "allow"
    assert decide(gate).decision == "allow"


def test_an_answer_is_reused_for_its_literal_alone(serve, decide):
    server = serve(knowing(verified("fact", "ann")))
    keys = routes(server, "fact", max_age="1h", context=[])
    gate = Guard(policy({"preconditions": ["fact(user)"]}, **keys))
    users = ["ann", "bob", "ann"]
    assert [decide(gate, user=user).decision for user in users] == ["allow", "step_up", "allow"]
    assert len(server.requests) == 2


def test_a_kept_answer_that_expires_is_fetched_again(serve, decide):
    server = serve(knowing(verified("fact", expires_at=at(5))))
    gate = Guard(policy(NEEDS_FACT, **routes(server, "fact", max_age="1h")))
    assert decide(gate, now=at(4)).decision == "allow"
    assert decide(gate, now=at(6)).decision == "step_up"
    server.respond = confirming
    assert decide(gate, now=at(7)).decision == "allow"


def test_a_failure_is_not_kept(serve, decide):
    server = serve(lambda x: x.send(b"", 503))
    gate = Guard(policy(NEEDS_FACT, **routes(server, "fact", max_age="1h")))
    assert decide(gate).reason == "evidence_unavailable"
    server.respond = confirming
    assert decide(gate).decision == "allow"


def test_a_stale_claim_is_refreshed_by_its_route(serve, decide):
    keys = {"claims": {"fact": {"max_age": "15m"}}}
    server = serve(knowing(verified("fact", observed_at=at(20))))
    gate = Guard(policy(NEEDS_FACT, **keys, **routes(server, "fact")))
    stale = [verified("fact", observed_at=START)]
    assert decide(gate, now=at(20), claims=stale, auto_repair=False).decision == "step_up"
    assert decide(gate, now=at(20), claims=stale).decision == "allow"
    assert decide(gate, now=at(40)).decision == "step_up"


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"source": "identity"}, "allow"),
        ({"source": "chat"}, "step_up"),
        ({}, "step_up"),
        ({"source": "identity", "status": "observed"}, "step_up"),
        ({"source": "identity", "polarity": "-"}, "deny"),
    ],
)
def test_only_a_verified_claim_from_a_listed_source_counts(serve, decide, fields, outcome):
    keys = {"claims": {"fact": {"sources": ["identity"]}}}
    server = serve(knowing(verified("fact", **fields)))
    assert decide(Guard(policy(NEEDS_FACT, **keys, **routes(server, "fact")))).decision == outcome


@pytest.mark.parametrize(("keys", "requests"), [({}, 1), ({"max_age": "0s"}, 2)])
def test_a_routes_max_age_is_by_default_its_predicates(serve, decide, keys, requests):
    server = serve(confirming)
    declared = {"claims": {"fact": {"max_age": "1h"}}}
    gate = Guard(policy(NEEDS_FACT, **declared, **routes(server, "fact", **keys)))
    assert decide(gate).decision == decide(gate).decision == "allow"
    assert len(server.requests) == requests


def test_revalidation_reuses_no_answer(serve, decide):
    server = serve(knowing())
    gate = Guard(policy({"forbid_if": ["locked"]}, **routes(server, "locked", max_age="1h")))
    decision = decide(gate)
    assert decision.decision == "allow"
    server.respond = confirming
    result = gate.revalidate(decision.decision_id)
    assert (result.valid, result.changed) == (False, ["locked"])
