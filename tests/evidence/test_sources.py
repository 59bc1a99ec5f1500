"""Standing worlds from a file or a service, and the host's Python providers."""

import asyncio
import json

import pytest

from guard import Guard, PolicyError
from tests.evidence.support import policy, route
from tests.providers.servers import verified
from worldstate_providers import CallableProvider, StaticProvider

UNLOCKED = {"forbid_if": ["locked(user)"]}
DECLARED = {"claims": {"locked": {}}}
OPEN = {"version": "w-1", "claims": []}
LOCKED = {"version": "w-2", "claims": [verified("locked", "ann")]}


def outcome(decision):
    return decision.reason, decision.world_version


def test_a_world_file_beside_the_policy_is_followed(tmp_path, decide):
    world, keys = tmp_path / "world.json", {"type": "file", "path": "world.json"}
    world.write_text(json.dumps(OPEN))
    text = json.dumps(policy(UNLOCKED, **DECLARED, world_state=keys))
    (tmp_path / "policy.json").write_text(text)
    gate = Guard.from_file(tmp_path / "policy.json")
    assert outcome(decide(gate)) == ("allowed", "w-1")
    world.write_text("")
    assert decide(gate).reason == "evidence_unavailable"
    world.write_text(json.dumps(LOCKED))
    assert outcome(decide(gate)) == ("forbidden", "w-2")


def test_a_file_route_matches_as_the_policy_does(tmp_path, decide):
    file = tmp_path / "locks.json"
    keys = {
        "aliases": {"frozen": "locked"},
        "evidence_routes": {"locked": {"type": "file", "path": str(file)}},
    }
    file.write_text(json.dumps({"claims": [verified("Frozen", "ANN"), verified("other")]}))
    gate = Guard(policy(UNLOCKED, **keys))
    assert [decide(gate, user=user).reason for user in ("ann", "bob")] == ["forbidden", "allowed"]
    file.write_text(json.dumps({"claims": [verified("locked", "ann", "today")]}))
    assert decide(gate).reason == "evidence_unavailable"


def test_one_service_may_be_both_the_world_and_a_route(serve, decide):
    server = serve(lambda exchange: LOCKED if exchange.body["literals"] else OPEN)
    keys = {"world_state": route(server), "evidence_routes": {"locked": route(server)}}
    assert decide(Guard(policy(UNLOCKED, **keys))).reason == "forbidden"


def test_a_world_service_is_asked_for_everything_and_told_nothing(serve, decide):
    server = serve(lambda _: OPEN)
    gate = Guard(policy(UNLOCKED, **DECLARED, world_state=route(server)))
    assert outcome(decide(gate)) == ("allowed", "w-1")
    server.respond = lambda x: x.send(OPEN, 503)
    assert decide(gate).reason == "evidence_unavailable"
    server.respond = lambda _: LOCKED
    assert outcome(decide(gate)) == ("forbidden", "w-2")
    assert decide(gate, auto_repair=False).decision != "allow"
    assert all(body == {"literals": [], "case_id": None, "context": {}} for body in server.bodies)


def test_a_standing_provider_may_bring_rules(decide):
    rule = {"premises": ["fraud(U)"], "conclusion": "locked(U)"}
    world = StaticProvider({"claims": [verified("fraud", "ann")], "rules": [rule]})
    gate = Guard(policy(UNLOCKED, claims={"locked": {}, "fraud": {}}), providers=[world])
    assert [decide(gate, user=user).reason for user in ("ann", "bob")] == ["forbidden", "allowed"]


def test_standing_worlds_add_up(decide):
    keys = {"world_state": {"claims": [verified("a")]}}
    providers = [StaticProvider({"claims": [verified(name)]}) for name in "bc"]
    gate = Guard(policy({"preconditions": list("abc")}, **keys), providers=providers)
    assert decide(gate).decision == "allow"


def test_a_provider_with_predicates_is_a_route(decide):
    queries = []

    def look_up(query):
        queries.append(query)
        return LOCKED

    entry = {**UNLOCKED, "redact": ["pin"]}
    gate = Guard(policy(entry, **DECLARED), providers=[CallableProvider(look_up, ["Locked"])])
    assert decide(gate, {"pin": "7391", "n": 1}).reason == "forbidden"
    [query] = queries
    assert [(each.predicate, each.arguments) for each in query.literals] == [("locked", ("ann",))]
    assert query.context == {"agent_id": "default", "user": "ann", "tool": "act"}


def test_a_provider_cannot_change_the_call_being_decided(decide):
    def meddle(query):
        query.context["arguments"]["to"].clear()
        return [verified("fact")]

    entry = {"preconditions": ["fact and len(args.to) == (0 if fact else 1)"]}
    gate = Guard(policy(entry), providers=[CallableProvider(meddle, ["fact"])])
    assert decide(gate, {"to": ["eve"]}).decision != "allow"


@pytest.mark.parametrize("predicates", [None, ["locked"]])
@pytest.mark.parametrize("answer", [lambda: {}["hunter2"], lambda: None])
def test_a_hosts_own_provider_that_misbehaves_steps_up(decide, predicates, answer):
    class Own:
        def fetch(self, query):
            return answer()

        async def afetch(self, query):
            return answer()

    Own.predicates = predicates
    decision = decide(Guard(policy(UNLOCKED, **DECLARED), providers=[Own()]))
    assert (decision.decision, decision.reason) == ("step_up", "evidence_unavailable")
    assert "hunter2" not in repr(decision.findings)


@pytest.mark.parametrize("predicates", [None, ["fact"]])
def test_adecide_runs_an_async_provider_on_the_callers_loop(predicates):
    async def main():
        loop = asyncio.get_running_loop()

        async def look_up(_):
            return [verified("fact")] if asyncio.get_running_loop() is loop else []

        providers = [CallableProvider(look_up, predicates)]
        gate = Guard(policy({"preconditions": ["fact"]}), providers=providers)
        return await gate.adecide(tool="act")

    assert asyncio.run(main()).decision == "allow"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"endpoint": "ftp://127.0.0.1/"}, "http"),
        ({"endpoint": "https://ann:hunter2@127.0.0.1/"}, "credentials"),
        ({"ca_bundle": "missing.pem"}, "missing.pem"),
        ({"context": ["users"]}, "user"),
    ],
)
def test_a_bad_route_is_a_policy_error(keys, cause):
    with pytest.raises(PolicyError, match=cause):
        Guard(policy({}, evidence_routes={"fact": route("https://127.0.0.1/", **keys)}))
