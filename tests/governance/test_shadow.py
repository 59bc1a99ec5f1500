"""Shadow runs: over the record, over cases files, and live."""

import json
import random
import sys
from pathlib import Path

import pytest

from guard import Guard
from tests.governance.support import SHOP, SIGNED_IN, activate, ask, refund, shop

SCENARIOS = sorted(Path(__file__).parents[2].glob("scenarios/*/cases.yaml"))
CASES = """\
guard_test: 1
given: {user_authenticated: true}
cases:
  - {name: small, tool: refund, arguments: {amount: 50}, expect: allow}
  - {name: large, tool: refund, arguments: {amount: 250}, expect: deny}
"""
AUTH_OK = [{"predicate": "auth_ok", "status": "verified"}]
WATCHED = []
sys.addaudithook(lambda event, given: WATCHED and event == "open" and WATCHED.append(str(given[0])))


def counts(report):
    return {kind: count for kind, count in report["counts"].items() if count}


def shadow(gate, draft, **body):
    return ask(gate, "shadow_draft", draft=draft, **body)


def lacks(report):
    return {lack["kind"] for item in report["unjudged"] for lack in item["lacks"]}


def test_flips_are_listed_newly_allowed_first(store):
    with Guard(SHOP, store=store) as gate:
        for amount in (50, 250, 900):
            refund(gate, amount)
        gate.decide("lookup")
        report = shadow(gate, shop("v2", 500).replace("allow", "deny", 1))
        assert [(f["direction"], f["tool"], f["arguments"]) for f in report["flips"]] == [
            ("newly_allowed", "refund", {"amount": 250}),
            ("newly_blocked", "lookup", {}),
        ]
        assert report["counts"]["unchanged"] == 2
        activate(gate, shop("v2", 500))
        assert counts(shadow(gate, shop("v3", 500))) == {"unchanged": 4}


@pytest.mark.parametrize(
    ("addition", "kind"),
    [
        ("          - account_locked\n", "evidence"),
        ("aliases: {auth_ok: user_authenticated}\n", "evidence"),
        (
            "rules: [{rule_id: r, premises: [account_locked], conclusion: user_authenticated}]",
            "evidence",
        ),
        ("          - started.lookup()\n", "state"),
        ("        spend: {b: 1}\nbudgets: {b: {limit: 5}}\n", "state"),
    ],
)
def test_what_was_not_recorded_is_never_unchanged(any_store, addition, kind):
    with Guard(SHOP, store=any_store) as gate:
        refund(gate, 50, AUTH_OK, path="/srv/a")
        refund(gate, 500, AUTH_OK, path="/srv/a")
        report = shadow(gate, SHOP + addition)
    assert (counts(report), lacks(report)) == ({"unjudged": 1, "unchanged": 1}, {kind})


def test_a_path_is_judged_by_its_text_and_a_recorded_link(any_store, tmp_path):
    (tmp_path / "out").symlink_to("/opt")
    base = SHOP + f"        constraints: {{path: {{roots: [{tmp_path}]}}}}\n"
    with Guard(base, store=any_store) as gate:
        refund(gate, 50, path="a.pem")
        refund(gate, 50, path="out/a")
        (tmp_path / "out").unlink()
        (tmp_path / "a.pem").symlink_to("/opt/a")
        assert counts(shadow(gate, base.replace("100", "500"))) == {"unchanged": 2}
        report = shadow(gate, base.replace("{roots:", "{deny: '*.pem', roots:"))
    assert (counts(report), lacks(report)) == ({"newly_blocked": 1, "unjudged": 1}, {"constraint"})


def test_redacted_arguments(any_store):
    base = SHOP + "          - args.card == '0000'\n        redact: [card]\n"
    with Guard(base, store=any_store) as gate:
        refund(gate, 250, card="4242-4242", note="private")
        raised = shadow(gate, base.replace("100", "500").replace("[card]", "[card, note]"))
        assert counts(raised) == {"newly_allowed": 1}
        assert raised["flips"][0]["arguments"] == {"amount": 250}
        other = shadow(gate, base.replace("100", "500").replace("0000", "1111"))
        assert lacks(other) == {"redacted_argument"}
        assert "4242-4242" not in json.dumps([raised, other])


def test_a_lost_tool_alias(any_store):
    with Guard(SHOP + "tool_aliases: {find: lookup}", store=any_store) as gate:
        gate.decide("find")
        assert lacks(shadow(gate, SHOP)) == {"request"}


def test_a_judged_call_comes_out_as_under_the_draft_itself(any_store):
    """Stateless policies and calls, drawn at random."""
    chance, judged = random.Random(6), 0
    conditions = [
        "p",
        "q(user)",
        "not p",
        "r",
        "args.n > 5",
        "args.key == 'abcd'",
        "p or args.n < 2",
    ]
    extras = {
        "aliases": {"other": "p"},
        "tool_aliases": {"u": "t"},
        "rules": [{"rule_id": "r", "premises": ["p", "q(_)"], "conclusion": "r"}],
        "world_state": {"claims": [{"predicate": "p", "status": "verified"}]},
        "default": "ask",
    }
    claims = [{"predicate": name, "status": "verified"} for name in ("p", "r", "other")]
    claims += [{"predicate": "q", "arguments": ["ann"], "status": "verified"}]
    claims += [{"predicate": "other", "polarity": "-", "status": "verified"}]

    def some(items, odds):
        return [each for each in items if chance.random() < odds]

    def drawn():
        entry = {kind: some(conditions, 0.15) for kind in ("preconditions", "forbid_if", "ask_if")}
        entry |= {"name": "t", "action": "allow", "redact": some(["key"], 0.3)}
        entry |= dict(some([("deny", "ab*")], 0.2))
        fixed = {"claims": {"p": {}, "q": {}, "r": {}}, "agents": [{"id": "*", "tools": [entry]}]}
        return fixed | dict(some(extras.items(), 0.25))

    for _ in range(25):
        calls = [
            {
                "tool": chance.choice("tttu"),
                "user": "ann",
                "arguments": {"n": chance.randrange(9), "key": chance.choice(["abcd", "wxyz"])},
                "claims": some(claims, 0.4),
            }
            for _ in range(8)
        ]
        with Guard(drawn(), store=any_store) as gate:
            before = [gate.decide(**call) for call in calls]
            for draft in (drawn(), drawn()):
                report, real = shadow(gate, json.dumps(draft), limit=8), Guard(draft)
                listed = {
                    each["decision_id"]: each for each in report["flips"] + report["unjudged"]
                }
                for call, was in zip(calls, before, strict=True):
                    item = listed.get(was.decision_id, {"after": was.to_dict()})
                    if "after" in item:
                        judged += 1
                        assert item["after"]["decision"] == real.decide(**call).decision, draft
    assert judged > 100


def test_cases_beside_the_policy(policy):
    policy.with_name("cases.yaml").write_text(CASES)
    with Guard.from_file(policy) as gate:
        report = shadow(gate, shop("v2", 500))
    assert counts(report) == {"newly_allowed": 1, "unchanged": 1}
    assert (report["flips"][0]["case"], report["flips"][0]["at"]) == ("large", "cases.yaml:5")


@pytest.mark.parametrize("cases", SCENARIOS, ids=lambda path: path.parent.name)
def test_a_policy_flips_none_of_its_own_cases(cases):
    with Guard.from_file(policy := cases.with_name("policy.yaml"), store="memory") as gate:
        report = shadow(gate, policy.read_text("utf-8"))
    assert report["flips"] == []
    assert report["total"] > 0


def test_a_draft_opens_no_file_and_calls_no_service(policy, service):
    (secret := policy.with_name("secret.yaml")).write_text("claims: []")
    policy.with_name("cases.yaml").write_text(CASES)
    draft = f"""{SHOP}          - a or b or c
evidence_routes:
  a: {{type: http, endpoint: "{service.url}"}}
  b: {{type: file, path: "{secret}"}}
  c: {{type: http, endpoint: "{service.url.replace("http", "https")}", ca_bundle: "{secret}"}}
"""
    with_world = f"{draft}world_state: {{type: file, path: '{secret}'}}"
    provider = f"policy_provider: {{type: http, endpoint: '{service.url}'}}"
    with Guard.from_file(policy) as gate:
        WATCHED.append("on")
        try:
            for text in (draft, with_world):
                assert ask(gate, "validate_draft", draft=text)["valid"]
                ask(gate, "start_shadow", draft=text)
                refund(gate, 50)
                assert counts(ask(gate, "stop_shadow")) == {"unjudged": 1}
                assert counts(shadow(gate, text, limit=1)) == {"unjudged": 3}
            assert not ask(gate, "validate_draft", draft=provider)["valid"]
            assert str(policy.with_name("cases.yaml")) in WATCHED
            assert str(secret) not in WATCHED
        finally:
            WATCHED.clear()
    assert service.seen == []


def test_a_live_shadow_reserves_nothing_asks_nothing_and_changes_no_answer(service, any_store):
    service.body = json.dumps({"claims": SIGNED_IN})
    base = f"""{SHOP}        spend: {{refunds: args.amount}}
budgets: {{refunds: {{limit: 300}}}}
evidence_routes:
  user_authenticated: {{type: http, endpoint: "{service.url}", timeout_seconds: 60}}
"""
    locked = [{"predicate": "account_locked", "status": "verified"}]
    with Guard(base, store=any_store) as gate:
        ask(gate, "start_shadow", draft=base.replace("> 100", "> 500 or account_locked"))
        answers = [refund(gate, 250, []), refund(gate, 100, locked), refund(gate, 100, [])]
        answers += [refund(gate, 100, []), refund(gate, 1, [])]
        assert [each.reason for each in answers] == [
            "forbidden",
            *["allowed"] * 3,
            "budget_exceeded",
        ]
        report = ask(gate, "stop_shadow")
        assert counts(report) == {"newly_allowed": 1, "newly_blocked": 1, "unchanged": 3}
        assert ask(gate, "shadow_status") == {"running": False}
        assert ask(gate, "metrics")["total"] == 5
    with_shadow, service.seen = len(service.seen), []
    with Guard(base, store="memory") as gate:
        for amount in (250, 100, 100, 100, 1):
            refund(gate, amount, [])
    assert with_shadow == len(service.seen)
