"""A reviewer skims what is marked low, so the mark must be earned."""

import json
from itertools import permutations

import pytest

from guard import Guard
from tests.governance.support import SHOP, ask

LOOSENESS = ("deny", "step_up", "allow")
GLOBS = [{key: globs} for key in ("allow", "ask", "deny") for globs in ([], "a", ["a", "b"])]
ENTRIES = [
    None,
    *({}, *GLOBS),
    *({"action": "allow"} | globs for globs in ({}, *GLOBS) if "allow" not in globs),
    *({"action": action} for action in ("ask", "deny")),
    {"forbid_if": ['like(args.p, "a*")']},
    {"ask_if": ['args.p == "b"']},
]


def text(entry, others, **top):
    tools = [*others, *([] if entry is None else [{"name": "x", **entry}])]
    return json.dumps({**top, "agents": [{"id": "*", "tools": tools}]})


def risk(before, after):
    return ask(Guard(before), "validate_draft", draft=after)["risk"]


@pytest.mark.parametrize(
    ("others", "top"),
    [([], {}), ([{"name": "*", "action": "allow"}], {}), ([], {"default": "ask"})],
    ids=["alone", "beside a grant", "with a default"],
)
def test_low_loosens_nothing_and_medium_allows_nothing(others, top):
    gates = [Guard(text(entry, others, **top)) for entry in ENTRIES]
    answers = {
        gate: [LOOSENESS.index(gate.decide("x", {"p": p}).decision) for p in "abc"]
        for gate in gates
    }
    loosened = 0
    for old, new in permutations(gates, 2):
        if opened := {
            now for was, now in zip(answers[old], answers[new], strict=True) if now > was
        }:
            loosened += 1
            found = ask(old, "validate_draft", draft=new._core.policy.text)["risk"]
            fitting = ["high"] if LOOSENESS.index("allow") in opened else ["high", "medium"]
            assert found in fitting, (old._core.policy.text, new._core.policy.text)
    assert loosened > 100


@pytest.mark.parametrize("name", ["like", "Like"])
def test_declaring_a_claim_can_switch_a_function_off(name):
    entry = {"action": "allow", "forbid_if": ['like(args.path, "*.env")']}
    before, after = text(entry, []), text(entry, [], claims={name: {}})
    assert [Guard(each).decide("x", {"path": ".env"}).decision for each in (before, after)] == [
        "deny",
        "allow",
    ]
    assert risk(before, after) == "high"


@pytest.mark.parametrize(
    ("addition", "expected"),
    [
        ("        redact: [amount]", "medium"),
        ("      - {name: '*', redact: [amount]}", "medium"),
        ("      - {name: fetch, action: ask, returns: {trusted: [$..*]}}", "high"),
    ],
)
def test_what_blinds_an_approver_or_adds_trust(addition, expected):
    assert risk(SHOP, f"{SHOP}{addition}\n") == expected
