"""A model is never told what a secret is compared with."""

import pytest

from guard import Guard, PermissionDeniedError
from tests.policy.support import policy

DEFINE = {"pin": "args.pin", "is_right": 'args.pin == "4321"'}


def gate(**entry):
    rules = policy({"action": "allow", "redact": ["pin"], **entry}, define=DEFINE)
    return Guard(rules, store="memory")


@pytest.mark.parametrize("arguments", [{"pin": "0", "password": "x"}, {"password": ""}, {}])
@pytest.mark.parametrize(
    "condition",
    [
        'args.pin == "4321"',
        "4321 == args.PIN",
        'pin in ["4321", "8765"]',
        "is_right",
        'args.get("pin", "4321").startswith("4321x")',
        'any(each == pin for each in ["4321"])',
        'args.amount > 0 and not (args.password != "4321")',
        'matches(args.password, "^4321$")',
        'args.login == {"password": "4321"}',
        '"Authorization: 4321" in args.headers',
        'any(h.name == "Cookie" and h.value == "4321" for h in args.headers)',
        'pin_ok(args.pin, "4321")',
        'done.t(pin="4321")',
        {"when": "is_right", "message": "The PIN is not 4321."},
    ],
)
def test_a_condition(condition, arguments):
    decision = gate(preconditions=[condition]).decide("t", arguments)
    assert not decision.execution_allowed
    assert "4321" not in decision.human_readable_guidance


@pytest.mark.parametrize("pin", ["0", None, ""])
@pytest.mark.parametrize(
    "entry",
    [
        {"action": None, "allow": "4321*", "argument": "pin"},
        {"constraints": {"schema": {"properties": {"pin": {"const": "4321"}}}}},
        {"constraints": {"schema": {"properties": {"password": {"enum": ["4321"]}}}}},
        {"constraints": {"schema": {"argument": "pin", "type": "string", "pattern": "4321"}}},
        {"constraints": {"schema": {"const": {"password": "4321"}}}},
    ],
)
def test_a_glob_or_a_schema(entry, pin):
    decision = gate(**entry).decide("t", {"pin": pin, "password": pin})
    assert decision.decision == "deny"
    assert "4321" not in decision.human_readable_guidance


def test_the_rest_is_still_said_and_the_subject_stays():
    condition = 'args.amount <= 100 and len(args.pin) == 4 and args.pin in ["4321", "1"]'
    decision = gate(preconditions=[condition]).decide("t", {"amount": 1, "pin": "0000"})
    assert decision.human_readable_guidance.endswith(
        ": args.amount <= 100 and len(args.pin) == 4 and args.pin in [redacted]."
    )
    assert decision.findings[0].subject == condition


def test_a_complaint_about_another_argument_is_kept():
    schema = {"properties": {"amount": {"maximum": 100}}}
    decision = gate(constraints={"schema": schema}).decide("t", {"amount": 101, "api_key": "k"})
    assert "maximum of 100" in decision.human_readable_guidance


def test_an_exception():
    @gate(preconditions=['args.pin == "4321"']).session().protect()
    def t(pin: str):
        raise AssertionError

    with pytest.raises(PermissionDeniedError, match=r"args.pin == \[redacted\]\.$"):
        t("0000")
