"""Remedies change nothing, and are shown only where they should be."""

import json
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from guard import Guard
from guard.cli import main
from tests.remedies.support import Host, outline
from tests.sessions.support import policy

CARD = "4111-2222-3333"
MEMORY = "sqlite:///:memory:"
BUSY = policy(
    {
        "name": "pay",
        "preconditions": ["session.done.check(id=args.id)"],
        "spend": {"pot": "args.amount"},
    },
    {"name": "check", "spend": {"pot": "10"}, "returns": {"labels": ["checked"]}, "action": "ask"},
    {"name": "other", "spend": {"pot": "50"}},
    budgets={"pot": {"limit": 100, "window": "1h"}},
)


def test_a_search_leaves_the_store_as_it_was(tmp_path):
    def dump():
        with closing(sqlite3.connect(tmp_path / "guard.db")) as connection:
            return list(connection.iterdump())

    with Host(BUSY, store=f"sqlite:///{tmp_path}/guard.db", session="s") as host:
        host.gate.session(session="s")
        assert host.run("other")
        refused = host.ask("pay", {"id": 1, "amount": 80})
        before = dump()
        host.clock.move(seconds=1)
        first = [("approval", []), ("call", "check", {"id": 1})]
        assert outline(refused) == [
            [*first, ("lower", "amount", 40)],
            [*first, ("wait", "2030-03-01T13:00:00Z")],
        ]
        assert dump() == before


def test_only_a_full_answer_searches(monkeypatch):
    searches = []
    monkeypatch.setattr("guard.remedies.find_remedies", lambda *given: searches.append(given) or [])
    with Guard(policy({"name": "pay", "preconditions": ["a"]}, "read"), store=MEMORY) as gate:
        assert "remedies" not in gate.handle({"tool": "pay"})
        assert gate.handle({"tool": "read", "response_mode": "full"})["remedies"] == []
        assert not searches
        gate.handle({"tool": "pay", "response_mode": "full"})
        assert len(searches) == 1


def test_the_guidance_and_the_hashes_owe_nothing_to_remedies():
    gate = Guard(
        policy({"name": "pay", "spend": {"pot": "args.n"}}, budgets={"pot": {"limit": 73}}),
        store="memory",
    )
    request = {"tool": "pay", "arguments": {"n": 100}}
    compact, full = gate.handle(request), gate.handle({**request, "response_mode": "full"})
    assert full["remedies"][0][0]["amount"] == 73
    assert "73" not in full["human_readable_guidance"]
    for key in ("human_readable_guidance", "decision_hash", "input_digest"):
        assert full[key] == compact[key]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("card_ok(args.card)", [[("evidence", "card_ok(args.card)")]]),
        ("all(ok(each) for each in args.parts)", [[("evidence", "ok(each)")]]),
        ("may_use(args.card)", [[("evidence", "may_use(args.card)")]]),
        ("done.check(card=args.card)", []),
        ("args.amount + args.pin <= 8000", []),
        ("args.pin <= 10", []),
        ("now >= time(args.birthday)", []),
        ("args.amount <= 50", [[("lower", "amount", 50)]]),
    ],
)
def test_no_step_shows_a_redacted_value_or_one_worked_out_from_it(condition, expected):
    secrets = {"card": CARD, "parts": ["x9", "y8"], "pin": 7351, "birthday": "2030-06-06"}
    rules = policy(
        {"name": "pay", "preconditions": [condition], "redact": list(secrets)},
        "check",
        rules=[{"premises": ["issued(C)"], "conclusion": "may_use(C)"}],
    )
    with Host(rules) as host:
        refused = host.ask("pay", {"amount": 900, **secrets})
        assert outline(refused) == expected
        assert CARD not in repr(refused.remedies)


def test_a_requests_own_literal_does_not_spell_a_secret_out():
    action = {"tool": "pay", "arguments": {"card": CARD}, "preconditions": [f'ok("{CARD}")']}
    gate = Guard(policy({"name": "pay", "redact": ["card"]}))
    assert gate.verify_action(action).remedies == []
    assert outline(gate.verify_action({**action, "preconditions": ["a"]})) == [[("evidence", "a")]]


def test_a_plan_is_checked_against_the_redacted_arguments_too():
    conditions = ["args.amount <= 50", "args.amount >= args.floor"]
    with Host(policy({"name": "pay", "preconditions": conditions, "redact": ["floor"]})) as host:
        assert host.ask("pay", {"amount": 90, "floor": 60}).remedies == []


def test_explain_shows_the_plans(tmp_path):
    entry = {"name": "pay", "preconditions": ["owns(args.id)"], "ask_if": ["args.n > 5"]}
    (tmp_path / "policy.json").write_text(json.dumps(policy(entry)))
    request = json.dumps({"tool": "pay", "arguments": {"id": "\u202ex", "n": 9}})

    def explain(*options):
        command = ["explain", "--policy", str(tmp_path / "policy.json"), *options, "-"]
        return CliRunner().invoke(main, command, input=request).output

    assert (
        'remedy    Supply verified evidence of owns("\\u202ex").\n'
        "  then    Have a person approve the call to pay.\n"
        "or        Lower n to 5.\n"
        '  then    Supply verified evidence of owns("\\u202ex").\n'
    ) in explain()
    remedies = json.loads(explain("--format", "json"))["remedies"]
    assert [[step["kind"] for step in plan] for plan in remedies] == [
        ["evidence", "approval"],
        ["lower", "evidence"],
    ]
