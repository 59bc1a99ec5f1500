"""A redacted argument is judged like any other, and then appears nowhere."""

import pytest

from guard import Guard
from tests.policy.support import NOW, denied, policy, verified

SECRETS = ("zq4111-xv77", "zq5500-wk88")
KEYS = {
    "claims": {"stolen": {}, "owner": {}},
    "define": {"card": "args.card", "everything": "args"},
    "rules": [{"premises": ["stolen(C)"], "conclusion": "blocked(C)"}],
}


def no_claims(_):
    return []


@pytest.mark.parametrize(
    ("entry", "claims"),
    [
        ({}, no_claims),
        ({"deny": "zq*"}, no_claims),
        ({"ask": "zq*", "argument": "card"}, no_claims),
        ({"action": None, "allow": "docs/*"}, no_claims),
        ({"forbid_if": ['args.card.startswith("zq")']}, no_claims),
        ({"forbid_if": ['card.upper() != "a"']}, no_claims),
        ({"forbid_if": ["everything.card > 5"]}, no_claims),
        ({"forbid_if": ['args.get("card") != args.other']}, no_claims),
        ({"forbid_if": ["args[args.other] != null"]}, no_claims),
        ({"forbid_if": ["args[args.card] != null"]}, no_claims),
        ({"forbid_if": ['any(v != "" for v in args.values())']}, no_claims),
        ({"forbid_if": ["args.cadr > 1"]}, no_claims),
        ({"preconditions": ["stolen(args.card)"]}, no_claims),
        ({"preconditions": ['stolen(args.card.split("-")[0])']}, no_claims),
        ({"preconditions": ["not stolen(card)"]}, lambda card: [denied("stolen", card)]),
        ({"forbid_if": ["blocked(card)"]}, lambda card: [verified("stolen", card)]),
        ({"forbid_if": ["stolen(card)"]}, lambda c: [verified("stolen", c), denied("stolen", c)]),
        (
            {"forbid_if": ['any(stolen(part) for part in card.split("-"))']},
            lambda card: [verified("stolen", card[:6]), denied("stolen", card[:6])],
        ),
        ({}, lambda card: [verified("stolen", card), denied("stolen", card)]),
        ({"forbid_if": ["owner(user) != null"]}, lambda c: [verified("owner", "ann", value=[c])]),
        (
            {"constraints": {"path": {"roots": ["/srv"], "deny": ["zq*"], "argument": "card"}}},
            no_claims,
        ),
        ({"constraints": {"sql": {"verbs": ["select"], "argument": "card"}}}, no_claims),
        ({"constraints": {"schema": {"properties": {"card": {"maxLength": 2}}}}}, no_claims),
    ],
)
def test_a_secret_is_judged_but_neither_shown_nor_hashed(entry, claims):
    def ask(redact, card):
        gate = Guard(policy({"action": "allow", **entry}, {"redact": redact}, **KEYS))
        arguments = {"card": card, "other": "card"}
        return gate.decide("t", arguments, claims=claims(card), user="ann", now=NOW)

    first, second = (ask(["card"], card) for card in SECRETS)
    assert first.reason == ask([], SECRETS[0]).reason != "gate_error"
    shown = str(first.to_dict(full=True)).lower()
    assert not any(part in shown for part in SECRETS[0].split("-"))
    assert (first.decision_hash, first.input_digest) == (second.decision_hash, second.input_digest)


def test_other_arguments_are_still_shown_and_hashed():
    gate = Guard(policy({"action": "allow", "redact": "card", "ask_if": ["args.amount > 5"]}))
    first, second = (gate.decide("t", {"card": SECRETS[0], "amount": n}) for n in (61, 62))
    assert "61" in first.findings[0].message
    assert first.decision_hash != second.decision_hash


def test_a_request_that_cannot_be_read_shows_no_argument():
    gate = Guard(policy({"action": "allow", "redact": "card"}))
    answer = gate.handle({"tool": "t", "arguments": {"card": SECRETS[0]}, "dry_run": 1})
    assert answer["reason"] == "invalid_input"
    assert SECRETS[0] not in str(answer)
