import asyncio
import threading

import pytest

from guard import Guard
from tests.evidence.support import all_asked, asked, confirming, knowing, policy, route, routes
from tests.providers.servers import PATIENCE, verified


def test_only_what_the_decision_lacks_is_fetched(serve, decide):
    server = serve(confirming)
    entry = {"preconditions": ["given", "standing", "needed(args.id)", "args.id > 0 or moot"]}
    gate = Guard(
        policy(
            entry,
            world_state={"claims": [verified("standing")]},
            **routes(server, "given", "standing", "needed", "moot", "unread"),
        )
    )
    assert decide(gate, {"id": 17}, claims=[verified("given")]).decision == "allow"
    assert asked(server) == [[("needed", 17)]]


def test_no_route_hears_of_a_call_that_is_out_of_bounds(serve, decide):
    server = serve(confirming)
    entry = {"preconditions": ["fact"], "action": None, "allow": "docs/**", "deny": "*.env"}
    gate = Guard(policy(entry, **routes(server, "fact")))
    assert decide(gate, {"path": "docs/.env"}).reason == "forbidden"
    assert decide(gate, {"path": "src/a"}).reason == "out_of_scope"
    assert decide(gate, tool="other").reason == "unknown_tool"
    assert not server.requests


def test_a_denial_by_one_condition_hashes_alike_wherever_the_others_claims_come_from(serve, decide):
    entry = {"preconditions": ["fact"], "forbid_if": ["args.amount > 5"]}
    routed = decide(Guard(policy(entry, **routes(serve(confirming), "fact"))), {"amount": 6})
    given = decide(Guard(policy(entry)), {"amount": 6}, claims=[verified("fact")])
    assert (routed.reason, routed.decision_hash) == ("forbidden", given.decision_hash)


def test_nested_lookups_take_one_round_a_level(serve, decide):
    server = serve(
        knowing(
            verified("booking", "B1", value={"legs": ["F1", "F2", "F1"]}),
            verified("flight", "F1", value={"status": "open"}),
            verified("flight", "F2", value={"status": "open"}),
        )
    )
    entry = {
        "preconditions": ['all(flight(leg).status == "open" for leg in booking(args.id).legs)']
    }
    gate = Guard(policy(entry, **routes(server, "booking", "flight")))
    assert decide(gate, {"id": "B1"}).decision == "allow"
    assert asked(server) == [[("booking", "B1")], [("flight", "F1"), ("flight", "F2")]]


def test_routed_premises_are_fetched_through_rules(serve, decide):
    server = serve(knowing(verified("paid", "Ann"), verified("banned", "Ann", polarity="-")))
    rules = [
        {"premises": ["paid(U)", "not banned(U)"], "conclusion": "member(U)"},
        {"premises": ["member(U)"], "conclusion": "eligible(U)"},
    ]
    entry = {"preconditions": ["eligible(user)"]}
    gate = Guard(policy(entry, rules=rules, **routes(server, "paid", "banned")))
    assert decide(gate, user="Ann").decision == "allow"
    assert all_asked(server) == [("banned", "Ann"), ("paid", "Ann")]
    assert decide(gate, user="bob").reason == "precondition_not_verified"


def test_a_routed_premise_is_asked_for_with_what_another_premise_binds(serve, decide):
    server = serve(knowing(verified("frozen", "Acct-1")))
    keys = {
        "rules": [{"premises": ["holds(U, A)", "frozen(A)"], "conclusion": "blocked(U)"}],
        "world_state": {"claims": [verified("holds", "ann", "Acct-1")]},
        **routes(server, "frozen"),
    }
    assert decide(Guard(policy({"forbid_if": ["blocked(user)"]}, **keys))).reason == "forbidden"
    assert all_asked(server) == [("frozen", "Acct-1"), ("frozen", "acct-1")]


def test_the_routes_of_a_round_are_asked_concurrently(serve, decide):
    everyone = threading.Barrier(3, timeout=PATIENCE / 3)

    def respond(exchange):
        everyone.wait()
        return confirming(exchange)

    three = {name: route(serve(respond)) for name in "abc"}
    gate = Guard(policy({"preconditions": list("abc")}, evidence_routes=three))
    assert decide(gate).decision == "allow"


@pytest.mark.parametrize("kind", ["preconditions", "forbid_if"])
def test_rounds_are_bounded(serve, decide, kind):
    server = serve(knowing(*[verified("after", step, value=step + 1) for step in range(40)]))
    condition = "after(" * 20 + "0" + ")" * 20 + (" == 20" if kind == "preconditions" else " == 0")
    decision = decide(Guard(policy({kind: [condition]}, **routes(server, "after"))))
    assert (decision.decision, decision.reason) == ("step_up", "limit_reached")
    assert 1 < len(server.requests) < 20


def test_an_unanswered_literal_is_asked_for_once(serve, decide):
    server = serve()
    decision = decide(Guard(policy({"preconditions": ["fact"]}, **routes(server, "fact"))))
    assert (decision.reason, list(decision.missing)) == ("precondition_not_verified", ["fact"])
    assert len(server.requests) == 1


def test_a_route_is_sent_the_original_spelling_and_no_redacted_argument(serve, decide):
    server = serve(knowing(verified("OWNS", "Ann", "Card-A", "17")))
    entry = {"preconditions": ["Owns(user, args.card, args.n)"], "redact": ["pin"]}
    told = ["agent_id", "user", "tool", "arguments"]
    gate = Guard(policy(entry, **routes(server, "Owns", context=told)))
    arguments = {"card": "Card-A", "n": 17}
    decision = decide(gate, {**arguments, "pin": "7391"}, user="Ann", agent_id="bot", case_id="c1")
    assert decision.decision == "allow"
    assert server.bodies == [
        {
            "literals": [{"predicate": "Owns", "arguments": ["Ann", "Card-A", 17]}],
            "case_id": "c1",
            "context": {"agent_id": "bot", "user": "Ann", "tool": "act", "arguments": arguments},
        }
    ]


def test_a_redacted_argument_is_not_sent_as_a_literal_either(serve, decide):
    server = serve(confirming)
    entry = {"forbid_if": ["stolen(args.card)"], "redact": ["card"]}
    decision = decide(Guard(policy(entry, **routes(server, "stolen"))), {"card": "4111-1111"})
    assert (decision.decision, decision.reason) == ("step_up", "evidence_unavailable")
    assert not any(b"4111" in request.raw for request in server.requests)


def test_a_case_sensitive_predicate_is_not_answered_by_another_case(serve, decide):
    keys = {"claims": {"wallet": {"case_sensitive": True}}}
    server = serve(knowing(verified("wallet", "0xAB")))
    gate = Guard(policy({"preconditions": ["wallet(args.to)"]}, **keys, **routes(server, "wallet")))
    assert [decide(gate, {"to": to}).decision for to in ("0xAB", "0xab")] == ["allow", "step_up"]


def test_a_routes_context_may_name_single_arguments(serve, decide):
    server = serve(confirming)
    keys = routes(server, "fact", context=["tool", "arguments.id", "arguments.pin"])
    gate = Guard(policy({"preconditions": ["fact"], "redact": ["pin"]}, **keys))
    assert decide(gate, {"id": 17, "note": "private", "pin": "7391"}).decision == "allow"
    assert server.bodies[0]["context"] == {"tool": "act", "arguments": {"id": 17}}


def test_each_route_gets_only_its_own_context(serve, decide):
    server = serve(confirming)
    narrowed = {"a": route(server, context=["user"]), "b": route(server, context=[])}
    gate = Guard(policy({"preconditions": ["a", "b"]}, evidence_routes=narrowed))
    assert decide(gate, {"note": "private"}).decision == "allow"
    sent = {body["literals"][0]["predicate"]: body["context"] for body in server.bodies}
    assert sent == {"a": {"user": "ann"}, "b": {}}


def test_a_routes_headers_come_from_the_environment(serve, decide, monkeypatch):
    monkeypatch.delenv("FACTS_TOKEN", raising=False)
    server = serve(confirming)
    keys = routes(server, "fact", headers_from_env={"Authorization": "FACTS_TOKEN"})
    gate = Guard(policy({"preconditions": ["fact"]}, **keys))
    assert any("FACTS_TOKEN" in finding.message for finding in decide(gate).findings)
    monkeypatch.setenv("FACTS_TOKEN", "Bearer 1")
    assert decide(gate).decision == "allow"
    assert server.requests[0].headers["Authorization"] == "Bearer 1"


@pytest.mark.parametrize("source", ["route", "world_state"])
def test_adecide_leaves_the_loop_free_while_it_waits(serve, source):
    async def main():
        loop, ticked = asyncio.get_running_loop(), threading.Event()

        def respond(_):
            loop.call_soon_threadsafe(ticked.set)
            return {"claims": [verified("fact")] if ticked.wait(PATIENCE / 3) else []}

        server = serve(respond)
        keys = routes(server, "fact") if source == "route" else {"world_state": route(server)}
        gate = await asyncio.to_thread(Guard, policy({"preconditions": ["fact"]}, **keys))
        ticked.clear()
        return await gate.adecide(tool="act")

    assert asyncio.run(main()).decision == "allow"
