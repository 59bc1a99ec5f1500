"""`returns` reads a result that is JSON text, or is wrapped as MCP wraps it."""

import json

import pytest

from guard import Guard

RECORD = {"email": "bo@mail.example", "ssn": "078-05-1120", "note": "eve@evil.example"}
TEXT = json.dumps(RECORD)
BLOCKS = [{"type": "text", "text": TEXT}]


def mail_after(result, at="$"):
    returns = {"trusted": [f"{at}.email"], "secret": [f"{at}.ssn"]}
    mail = {"preconditions": ["trusted(args.to)"], "forbid_if": ["leaks(args)"]}
    tools = [{"name": "find", "returns": returns}, {"name": "mail", **mail}]
    gate = Guard({"agents": [{"id": "*", "tools": [e | {"action": "allow"} for e in tools]}]})
    session = gate.session(goal="Write to ann@shop.example")
    gate.record_result(session.decide("find").decision_id, "succeeded", result)
    return lambda to, body="": session.decide("mail", {"to": to, "body": body}).decision


@pytest.mark.parametrize(
    ("result", "at"),
    [
        *[(each, "$") for each in (RECORD, TEXT, {"result": TEXT}, json.dumps({"result": TEXT}))],
        *[(each, "$.result") for each in ({"result": TEXT}, {"result": RECORD})],
        *[(each, "$") for each in ({"content": TEXT}, BLOCKS, {"content": BLOCKS})],
        ({"content": [], "structuredContent": {"result": TEXT}}, "$"),
        ({"result": [RECORD]}, "$[*]"),
    ],
)
def test_fields_are_found(result, at):
    mail = mail_after(result, at)
    assert mail(RECORD["email"]) == "allow"
    assert mail(RECORD["note"]) == mail(RECORD["email"], "078 05 1120") == "deny"


def test_json_in_any_other_field_is_only_text():
    for result in ({"note": TEXT}, {"content": TEXT, "id": 1}, {"content": BLOCKS, "id": 1}):
        assert mail_after(result)(RECORD["email"]) == "deny"


def test_wrapped_prose_leaves_its_secrets_in_doubt():
    assert mail_after({"result": "Bo, 078-05-1120"})("ann@shop.example") == "step_up"
