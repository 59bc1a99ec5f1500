"""Reviewing and approving a draft."""

import pytest

from guard import Guard
from guard.api.protocol import GOVERNING
from guard.governance.operations import BODIES
from tests.governance.support import SHOP, activate, approval, ask, refund, refusal, shop

LOOKUP = "      - name: lookup\n        action: allow\n"


def changes(draft, base=SHOP):
    return ask(Guard(base), "validate_draft", draft=draft)["changes"]


@pytest.mark.parametrize(
    ("draft", "expected"),
    [
        (shop("v2"), ("changed", "low")),
        (shop("v1", 500), ("changed", "high")),
        (SHOP + "          - account_locked\n", ("added", "low")),
        (SHOP.replace("[user_authenticated]", "[]"), ("removed", "high")),
        (SHOP.replace("allow", "deny", 1), ("changed", "low")),
        (SHOP.replace(LOOKUP, ""), ("removed", "low")),
        (SHOP + "      - {name: '*', action: allow}\n", ("added", "high")),
        (SHOP + "      - {name: wire, action: ask}\n", ("added", "medium")),
        (SHOP + "      - {name: wire, action: deny}\n", ("added", "low")),
        (SHOP + "default: {action: allow}\n", ("added", "high")),
        (SHOP + "aliases: {a: user_authenticated}\n", ("added", "high")),
        (SHOP + "world_state: {claims: [{predicate: p, status: verified}]}\n", ("added", "high")),
    ],
)
def test_each_change_has_its_risk(draft, expected):
    assert [(each["kind"], each["risk"]) for each in changes(draft)] == [expected]


def test_an_id_follows_the_change_and_not_the_layout():
    (plain,) = changes(shop("v1", 500))
    moved = changes("# new\n" + shop("v2", 500).replace(LOOKUP, "") + LOOKUP)
    assert [each["where"] for each in moved] == [plain["where"], "version"]
    assert moved[0]["id"] == plain["id"] != changes(shop("v1", 5000))[0]["id"]


def test_falling_back_to_the_starter_is_a_change():
    assert ("the starter's entries", "high") in [
        (c["where"], c["risk"]) for c in changes("version: 2")
    ]


def test_errors_are_located():
    answer = ask(Guard(SHOP), "validate_draft", draft=SHOP.replace("forbid_if", "forbidif"))
    assert not answer["valid"]
    assert [(each["line"], each["column"]) for each in answer["errors"]] == [(14, 9)]


def test_every_change_is_accepted_or_edited(policy):
    with Guard.from_file(policy) as gate:
        body = approval(gate, shop("v2", 500))
        limit, version = body["accepted"]
        for review, code in [
            ({"accepted": [version]}, "unreviewed_changes"),
            ({"accepted": [limit, version, "nope"]}, "unknown_change"),
            ({"draft": shop("v2", 9000)}, "unknown_change"),
            ({"edited": {limit: "args.amount >"}}, "invalid_policy"),
            ({"base": "0" * 16}, "base_moved"),
        ]:
            assert refusal(gate, "approve_draft", **body | review) == code
            assert policy.read_text() == SHOP
        review = {"accepted": [version], "edited": {limit: "args.amount > 200"}, "approver": "ann"}
        ask(gate, "approve_draft", **body | review)
        assert [refund(gate, each).decision for each in (200, 201)] == ["allow", "deny"]
        assert '"args.amount > 200"   # agreed with finance' in policy.read_text()
        event = ask(gate, "config_history")["history"][0]
        assert (event["by"], event["edited"]) == ("ann", [limit])
        assert refusal(gate, "approve_draft", **body) == "base_moved"


def test_a_policy_with_no_file_changes_in_memory_only(policy, monkeypatch):
    monkeypatch.chdir(policy.parent)
    with Guard(SHOP) as gate:
        assert not activate(gate, shop("v2"))["saved"]
        assert ask(gate, "config_text")["text"] == shop("v2")
    assert policy.read_text() == SHOP


@pytest.mark.parametrize("op", GOVERNING)
def test_a_bad_body_is_named_as_such(op):
    assert BODIES.keys() == set(GOVERNING)
    assert refusal(Guard(SHOP), op, surprise=1) == "invalid_input"
