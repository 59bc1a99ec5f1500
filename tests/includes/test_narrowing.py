"""A file with `grants: false` can only narrow, by any key."""

import random
from contextlib import suppress

import pytest

from guard import Guard, PolicyError, RefusedError, SealError, SigningKey, issue_seal
from guard.policy.narrowing import NARROWING_KEYS
from tests.includes.support import errors, gate_of, narrowed, refund, tools

ALLOW = {"name": "refund", "action": "allow"}
LOOSENING_KEYS = {
    "PolicySpec": {"default", "aliases", "tool_aliases", "audience", "seal_keys", "sessions"}
    | {"programs"}
    | {"policy_provider", "approvals", "guidance"},
    "AgentSpec": {"spiffe_id"},
    "ToolSpec": {"redact", "reveal"},
    "ReturnsSpec": {"trusted", "secret"},
    "WorldState": {"version", "signed_claims"},
}


def said(predicate, *arguments):
    return {"predicate": predicate, "arguments": list(arguments), "status": "verified"}


def entry(**keys):
    return tools({"name": "refund", **keys})


def test_every_key_is_classified():
    for model, keys in NARROWING_KEYS.items():
        assert model.model_fields.keys() - keys == LOOSENING_KEYS.get(model.__name__, set())


@pytest.mark.parametrize(
    ("team", "key"),
    [
        ({"default": "ask"}, "default"),
        ({"tool_aliases": {"wire": "refund"}}, "tool_aliases"),
        ({"world_state": {"type": "file", "path": "w"}}, "type"),
        ({"agents": [{"id": "bot", "spiffe_id": "spiffe://a/b"}]}, "spiffe_id"),
        (entry(reveal="password"), "reveal"),
        (entry(returns={"trusted": "$"}), "trusted"),
    ],
)
def test_other_keys_are_refused_in_whatever_it_includes(tmp_path, team, key):
    tree = narrowed(tools(ALLOW), {"include": [{"path": "../in.yaml", "grants": True}]})
    assert f"can't set `{key}`" in errors(tmp_path, {**tree, "in.yaml": team})


NEEDS_OK = tools({**ALLOW, "preconditions": ["ok"]})
SPENDS = tools({**ALLOW, "spend": {"b": 1}}, budgets={"b": {"limit": 1, "was": "old"}})
LABELS = entry(returns={"labels": "Checked"})


@pytest.mark.parametrize(
    ("other", "team"),
    [
        (NEEDS_OK, {"define": {"ok": True}}),
        (NEEDS_OK, {"world_state": {"claims": [said("OK")]}}),
        (NEEDS_OK, {"evidence_routes": {"ok": {"type": "file", "path": "w"}}}),
        (NEEDS_OK, {"rules": [{"premises": ["x"], "conclusion": "ok"}]}),
        (NEEDS_OK, {"claims": {"ok": {"case_sensitive": False}}}),
        (
            NEEDS_OK,
            {**NEEDS_OK, "world_state": {"rules": [{"premises": ["x"], "conclusion": "ok"}]}},
        ),
        (entry(preconditions=["len(args.a) < 3"]), {"claims": {"len": {}}}),
        (entry(preconditions=['session.saw("checked")']), LABELS),
        (entry(preconditions=["session.saw(args.step)"]), LABELS),
        (SPENDS, {"budgets": {"mine": {"limit": 1, "was": "old"}}}),
        (SPENDS, entry(spend={"b": 1})),
        (
            entry(forbid_if=["done.refund()"]),
            tools({"name": "Refund", "ask_if": ["done.Refund()"]}),
        ),
    ],
)
@pytest.mark.parametrize("is_a_team", [False, True])
def test_it_supplies_nothing_that_another_file_reads(tmp_path, other, team, is_a_team):
    tree = narrowed(tools(ALLOW), team, other) if is_a_team else narrowed(other, team)
    assert "teams/a.yaml:1" in errors(tmp_path, tree)


@pytest.mark.parametrize(
    ("wanted", "more", "team"),
    [
        ("any_p", {"rules": [{"premises": ["p(_)"], "conclusion": "any_p"}]}, "preconditions"),
        ("p(user)", {"claims": {"p": {"case_sensitive": False}}}, "preconditions"),
        ("p(user)", {"aliases": {"q": "p"}}, "forbid_if"),
    ],
)
def test_it_fetches_nothing_that_grants_elsewhere(tmp_path, wanted, more, team):
    more = {**more, "evidence_routes": {"p": {"type": "file", "path": "w"}}}
    team = entry(**{team: ['p("ann")']})
    tree = narrowed(tools({**ALLOW, "preconditions": [wanted]}, **more), team)
    assert "could satisfy the condition at policy.yaml:1" in errors(tmp_path, tree)
    gate_of(tmp_path, narrowed(tools({**ALLOW, "forbid_if": ["p(user)"]}, **more), team))


def test_it_narrows_the_starter_and_no_more(tmp_path):
    team = tools({"name": "*", "action": "allow", "forbid_if": ["args.amount > 5"]}, id="*")
    gate = gate_of(tmp_path, narrowed({}, team))
    assert [refund(gate, n).reason for n in (1, 9)] == ["precondition_not_verified", "forbidden"]
    for team in (
        {"world_state": {"claims": [said("auth_ok")]}},
        {"claims": {"account_locked": {}}},
    ):
        assert "the starter" in errors(tmp_path, narrowed({}, team))


def test_one_false_from_a_file_that_grants_is_enough(tmp_path):
    root = {"agents": [], "include": ["*.yaml", {"path": "a.yaml", "grants": False}]}
    tree = {"policy.yaml": root, "a.yaml": tools(ALLOW)}
    assert refund(gate_of(tmp_path, tree), 1).reason == "unknown_agent"
    # A team can't take away the standing of a file that the policy includes in full.
    tree |= {"a.yaml": {"include": [{"path": "b.yaml", "grants": False}]}, "b.yaml": tools(ALLOW)}
    assert refund(gate_of(tmp_path, tree), 1).reason == "allowed"


def test_a_team_brings_its_own_names_budgets_and_evidence(tmp_path):
    team = tools(
        {"name": "refund", "forbid_if": ["big", "flagged(args.amount)"], "spend": {"day": 1}},
        include="../shared.yaml",
        budgets={"day": {"limit": 1}},
        claims={"listed": {"max_age": "1h"}},
        evidence_routes={"listed": {"type": "file", "path": "list.json"}},
        rules=[{"premises": ["listed(X)"], "conclusion": "flagged(X)"}],
    )
    other = tools({"name": "wire", "forbid_if": ["big"]}, include="../shared.yaml")
    tree = narrowed(tools(ALLOW, {"name": "*", "preconditions": ["not nope or true"]}), team, other)
    tree["shared.yaml"] = {"define": {"big": "args.amount > 100"}}
    tree["teams/list.json"] = {"claims": [said("listed", 13)]}
    gate = gate_of(tmp_path, tree)
    reasons = [refund(gate, amount).reason for amount in (500, 13, 1, 1)]
    assert reasons == ["forbidden", "forbidden", "allowed", "budget_exceeded"]


def test_it_sends_nobody_the_gates_own_secrets(tmp_path):
    route = {"type": "http", "endpoint": "http://127.0.0.1:1/"}
    team = {"evidence_routes": {"p": {**route, "headers_from_env": {"X": "SEALGUARD_TOKEN"}}}}
    assert "SEALGUARD_TOKEN is the gate's own" in errors(tmp_path, narrowed(tools(ALLOW), team))


def test_it_satisfies_no_request_and_no_seal(tmp_path):
    key = SigningKey.generate()
    base = tools(ALLOW, seal_keys=[key.public_key])
    gate = gate_of(tmp_path, narrowed(base, {"world_state": {"claims": [said("ok")]}}))
    action = {"tool": "refund", "preconditions": ["ok"]}
    assert gate.verify_action(action, agent_id="bot").reason == "invalid_input"
    seal = issue_seal(key, goal="go", tools=[{"name": "refund", "preconditions": ["ok"]}])
    with pytest.raises(SealError, match="grants: false"):
        gate.session(agent_id="bot", seal=seal)


def test_it_parts_no_renamed_tool_from_its_history(tmp_path):
    store = f"sqlite:///{tmp_path}/g.db"
    with Guard(tools({"name": "old", "action": "allow"}), store=store) as gate:
        assert gate.decide("old", agent_id="bot").reason == "allowed"
    once = tools({**ALLOW, "forbid_if": ["started.refund()"]})
    Guard({**once, "tool_aliases": {"old": "refund"}}, store=store).close()
    team = tools({"name": "old", "forbid_if": ["started.old()"]})
    with gate_of(tmp_path, narrowed(once, team), store=store) as gate:
        assert refund(gate, 1).reason == "forbidden"


def test_an_approval_of_its_question_answers_no_other(tmp_path):
    base = tools({"name": "read", "action": "allow", "ask": "hr/*", "approval_may_vary": "path"})
    team = tools({"name": "read", "action": "allow", "ask": "docs/*"})
    gate = gate_of(tmp_path, narrowed(base, team))
    session = gate.session(agent_id="bot")
    gate.approve(session.decide("read", {"path": "docs/a"}).approval_id, "max", scope="session")
    assert session.decide("read", {"path": "docs/a"}).reason == "allowed"
    assert session.decide("read", {"path": "hr/pay"}).reason == "approval_required"


CONDITIONS = (
    *("args.n > 1", "args.n < 3", "p", "not q", "r(args.path)", "big", "trusted(args.path)"),
    *('session.saw("x")', 'not session.saw("y")', "session.started.a()", "len(started.b()) > 1"),
)
ENTRY_KEYS = {
    "action": ["allow", "allow", "ask", "deny"],
    "allow": ["docs/*", "**"],
    "ask": ["hr/*", "docs/*"],
    "deny": ["hr/*"],
    "preconditions": [[each] for each in CONDITIONS],
    "forbid_if": [[each] for each in CONDITIONS] + [[{"when": "args.n > 2", "mode": "observe"}]],
    "ask_if": [[each] for each in CONDITIONS] + [[{"when": "args.n > 1", "approvers": "lead"}]],
    "approvers": ["boss", ["boss", "lead"], "lead"],
    "confirm": ["user"],
    "approval_may_vary": ["path", ["path", "n"]],
    "spend": [{"pot": 1}, {"own": "args.n"}],
    "returns": [{"labels": "x"}, {"labels": "y"}, {"trusted": "$"}],
    "mode": ["observe", "enforce"],
}
TEAM_KEYS = {
    "mode": ["observe", "enforce"],
    "default": [{"action": "allow"}],
    "tool_aliases": [{"c": "a"}],
    "define": [{"p": True}, {"mine": 1}],
    "claims": [{"mine": {}}, {"r": {"sources": "nobody"}}],
    "budgets": [{"own": {"limit": 4, "over": "ask"}}] * 5 + [{"own": {"limit": 9, "was": "pot"}}],
    "world_state": [{"claims": [said("p")]}, {"claims": [said("mine")]}],
    "rules": [[{"premises": ["q"], "conclusion": name}] for name in ("p", "mine")],
}


def some(rng, choices, chance):
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < chance}


def random_base(rng):
    entries = []
    for name in rng.sample(["a", "b", "[ab]"], 2):
        keys = some(rng, ENTRY_KEYS | {"spend": [{"pot": 1}]}, 0.2)
        entries.append({"name": name, **({} if "allow" in keys else {"action": "allow"}), **keys})
    return tools(
        *entries,
        {"name": "never", "returns": {"labels": "x"}},
        claims={"p": {}, "q": {}, "r": {}},
        define={"big": "args.n > 2"},
        budgets={"pot": {"limit": 3, "over": rng.choice(["ask", "deny"])}},
        default=rng.choice(["ask", {"action": "allow", "deny": "hr/*"}]),
    )


def random_team(rng):
    entries = [{"name": rng.choice("abcA*"), **some(rng, ENTRY_KEYS, 0.15)} for _ in range(2)]
    agent = {"id": rng.choice(["bot", "*", "Bot"]), "tools": entries}
    return {"agents": [agent | some(rng, {"mode": ["observe"]}, 0.2)], **some(rng, TEAM_KEYS, 0.08)}


def allowed_calls(rng, loose, strict):
    """What the strict gate allows is put to the loose one too, so both have the same past.

    Each answer that a person gives to the strict gate is also given to the loose one, if it asks.
    """
    caller = {"agent_id": rng.choice(["bot"] * 5 + ["Bot", "other"]), "user": "ann"}
    there, here, allowed = loose.session(**caller), strict.session(**caller), 0
    for _ in range(12):
        arguments = {"path": rng.choice(["docs/a", "hr/a"]), "n": rng.randint(1, 3)}
        claims = rng.sample([said("p"), said("q"), said("r", "docs/a")], rng.randint(0, 3))
        call = {"tool": rng.choice("aabbcA"), "arguments": arguments, "claims": claims}
        decision = here.decide(**call)
        if decision.approval_id and decision.reason == "approval_required":
            asked = there.decide(**call, dry_run=True).reason == "approval_required"
            waiting = [(strict, decision)] + ([(loose, there.decide(**call))] if asked else [])
            scope = rng.choice(["once", "session"])
            people = [("max", ["boss"]), ("lea", ["lead"]), ("ann", [])]
            for person in rng.sample(people, rng.randint(1, 3)):
                for gate, each in waiting:
                    with suppress(RefusedError):
                        gate.approve(each.approval_id, *person, scope=scope)
            decision = here.decide(**call)
        if decision.execution_allowed:
            twin = there.decide(**call)
            assert twin.execution_allowed, (call, twin.reason)
            strict.record_result(decision.decision_id, "succeeded", "hr/a")
            loose.record_result(twin.decision_id, "succeeded", "hr/a")
            allowed += 1
    return allowed


@pytest.mark.parametrize("seed", range(4))
def test_it_never_allows_more(tmp_path, seed):
    rng, tried, allowed = random.Random(seed), 0, 0
    while tried < 15:
        base, teams = random_base(rng), [random_team(rng) for _ in range(rng.randint(1, 2))]
        folder = tmp_path / f"{rng.random()}"
        try:
            without = narrowed(base, *teams[1:]) if teams[1:] else {"policy.yaml": base}
            loose = gate_of(folder / "loose", without)
            strict = gate_of(folder / "strict", narrowed(base, *teams[::-1]))
        except PolicyError:
            continue
        tried += 1
        allowed += allowed_calls(rng, loose, strict)
    assert allowed > 15
