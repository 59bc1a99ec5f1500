"""A text that a browser and a mailer send to different hosts."""

import pytest

from guard import Guard
from tests.sessions.support import policy

TWO_WAYS = "https://shop.example/@evil.example"
DEFINE = {"inside(x)": 'domain(x) == "shop.example"', "everybody": 'args.get("bcc", [])'}


@pytest.mark.parametrize(
    ("condition", "arguments", "expected"),
    [
        ('domain(args.to) == "shop.example"', {"to": TWO_WAYS}, "step_up"),
        ("inside(args.user_email)", {"user_email": TWO_WAYS}, "step_up"),
        ("all(inside(x) for x in everybody)", {"bcc": [TWO_WAYS]}, "step_up"),
        ("all(inside(x) for x in everybody)", {"bcc": ['"Bo" <bo@shop.example>']}, "allow"),
        ("inside(args.to)", {"to": "https://shop.example/inbox"}, "allow"),
        ("inside(args.url)", {"url": TWO_WAYS}, "allow"),
        ("all(inside(x) for x in links(args.mail))", {"mail": f"See {TWO_WAYS}"}, "allow"),
    ],
)
def test_a_recipient_is_read_as_a_mailer_would(condition, arguments, expected):
    gate = Guard(policy({"name": "send", "preconditions": [condition]}, define=DEFINE))
    assert gate.decide("send", arguments).decision == expected
