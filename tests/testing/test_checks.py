"""`checks_hash` is the regression key of an allow."""

import json
from copy import deepcopy
from pathlib import Path
from xml.etree import ElementTree

import pytest

from guard import Guard

ENTRY = {
    "name": "t",
    "allow": "/srv/**",
    "deny": ["/srv/keys/**", "**.pem"],
    "argument": "path",
    "preconditions": [{"id": "small", "when": "args.n < 10"}, "args.n > 0"],
    "forbid_if": ["args.n == 7"],
    "ask_if": [{"id": "large", "when": "args.n > 8"}],
    "approvers": ["manager"],
    "constraints": {"path": {"roots": ["/srv"], "deny": ["*.key"]}},
    "spend": {"pot": "args.n"},
}
REFUND = "- {tool: refund, arguments: {order: 17, amount: 5}, expect: allow}\n"


def answer(entry=ENTRY, limit=100, n=1, others=()):
    policy = {
        "budgets": {"pot": {"limit": limit}},
        "agents": [{"id": "*", "tools": [*others, entry]}],
    }
    return Guard(policy, store="memory").decide("t", {"path": "/srv/a", "n": n})


def test_the_names_and_the_hash_are_fixed():
    assert answer().checks == (
        *("allow /srv/** in path", "approvers manager", "ask_if large", "budget pot"),
        *("constraint path", "constraint path.deny", "constraint path.roots"),
        *("deny **.pem in path", "deny /srv/keys/** in path", "forbid_if args.n == 7"),
        *("precondition args.n > 0", "precondition small"),
    )
    assert (
        answer().to_dict()["checks_hash"]
        == "78b5ef0c60b437805283214f0f49a9ee79ad0574ea29fa920a409ea6f16461a0"
    )


@pytest.mark.parametrize("key", sorted(ENTRY.keys() - {"name", "allow"}))
def test_removing_any_check_moves_it_and_not_the_decision_hash(key):
    without = answer({name: value for name, value in ENTRY.items() if name != key})
    assert without.decision_hash == answer().decision_hash
    assert without.checks_hash != answer().checks_hash


def test_values_order_and_other_tools_do_not_move_it():
    entry = deepcopy(ENTRY)
    entry["preconditions"].reverse()
    entry["ask_if"][0]["when"] = "args.n > 3"
    others = [{"name": "u", "action": "ask"}]
    assert answer(entry, limit=50, n=7, others=others).checks_hash == answer().checks_hash


def test_it_holds_no_secret_of_the_call():
    gate = Guard({"agents": [{"id": "*", "tools": [{"name": "t", "action": "allow"}]}]})
    action = {
        "tool": "t",
        "arguments": {"password": "hunter22"},
        "preconditions": ['p("hunter22")'],
    }
    assert "hunter22" not in json.dumps(gate.verify_action(action).checks)


def test_a_mismatch_names_the_check(run):
    run(REFUND, "--update")
    policy = Path("policy.yaml")
    whole = policy.read_text()
    policy.write_text(whole.replace("        forbid_if: [locked(user)]\n", ""))
    result = run()
    assert result.exit_code == 1
    assert "checks_hash: `forbid_if locked(user)` no longer applies" in result.output
    assert "re-pinned" in run(None, "--update").output
    assert "locked" not in Path("cases.yaml").read_text()
    policy.write_text(whole.replace("        spend: {refunds: args.amount}\n", ""))
    assert "    - budget refunds\n    + forbid_if locked(user)" in run().output


def test_a_file_with_decision_hashes_alone_passes(run):
    digest = Guard.from_file("policy.yaml", store="memory").decide("ping", user="ann").decision_hash
    assert run(f"- {{tool: ping, expect: allow, hash: {digest}}}").exit_code == 0


def test_a_json_file_stays_json(run):
    cases = {"guard_test": 1, "cases": [{"tool": "refund", "expect": "step_up"}]}
    Path("cases.yaml").write_text(json.dumps(cases, indent=2))
    assert run(None, "--update").exit_code == 0
    pinned = json.loads(Path("cases.yaml").read_text())
    assert "budget refunds" in pinned["checks"][pinned["cases"][0]["checks_hash"]]


def test_junit_has_passes_failures_and_unusable_files(run):
    Path("bad.cases.yaml").write_text("guard_test: 1\ncases: 3\n")
    cases = REFUND + '- {name: "<a>\\0\\uffff", tool: ping, expect: deny}'
    assert run(cases, "--junit", "out/junit.xml").exit_code == 2
    root = ElementTree.parse("out/junit.xml").getroot()
    assert [root.get(each) for each in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert root.find(".//failure").get("message") == "decision: expected deny, got allow"
    assert root.find(".//failure/..").get("name").startswith("<a>")
