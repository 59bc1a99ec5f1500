"""What the tests of sessions share."""

from datetime import UTC, datetime, timedelta

from guard import SigningKey

KEY = SigningKey.generate()
START = datetime(2030, 3, 1, 12, tzinfo=UTC)


class Clock:
    def __init__(self):
        self.now = START

    def __call__(self):
        return self.now

    def move(self, **span):
        self.now += timedelta(**span)


def policy(*tools, **keys):
    """Any agent may call these tools. An entry without an `action` or a glob is allowed."""
    entries = [{"name": tool} if isinstance(tool, str) else tool for tool in tools]
    granted = [
        each if {"allow", "ask"} & {*each} else {"action": "allow", **each} for each in entries
    ]
    return {"agents": [{"id": "*", "tools": granted}], **keys}


def verified(predicate, *arguments, **fields):
    return {"predicate": predicate, "arguments": arguments, "status": "verified", **fields}


def statements(decision):
    return "\n".join(step.to_dict()["statement"] for step in decision.proof)
