"""Reads the event that a host writes to a hook's standard input."""

import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, BinaryIO

from guard.common.errors import InvalidInputError, LimitError
from worldstate_providers.exact import unique_keys

# Well past the gate's own limit, because a call whose result is an image must still be recorded.
MAX_EVENT_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Event:
    """Hosts add fields with each release, so those that aren't needed aren't checked."""

    fields: dict[str, Any]

    def text(self, name: str, *, may_be_empty: bool = False) -> str:
        value = self.fields.get(name)
        if not isinstance(value, str) or not (value or may_be_empty):
            raise InvalidInputError(f"the event needs {name}, as text")
        return value

    @property
    def call(self) -> dict[str, Any]:
        """The tool and its arguments, unchanged, so that the hash is that of any front end."""
        given = self.fields.get("tool_input")
        if not isinstance(given, (dict, str)):
            raise InvalidInputError("the event needs tool_input, as an object or text")
        arguments = given if isinstance(given, dict) else {"text": given}
        return {"tool": self.text("tool_name"), "arguments": arguments}

    def is_from_a_person(self, *, trust_sdk: bool) -> bool:
        if self.fields.get("agent_id"):
            return False  # A sub-agent's prompt is written by a model.
        if (source := self.fields.get("source")) is not None:
            return source == "user" or (source == "sdk" and trust_sdk)
        # Where they name no source, hosts wrap their own turns in a tag: <task-notification>.
        return not self.text("prompt", may_be_empty=True).lstrip().startswith("<")


def read_event(stream: BinaryIO) -> Event:
    content = stream.read(MAX_EVENT_BYTES + 1)
    if len(content) > MAX_EVENT_BYTES:
        raise LimitError(f"the event is larger than {MAX_EVENT_BYTES} bytes")
    try:
        text = content.decode("utf-8-sig")
        fields = json.loads(text, parse_float=Decimal, object_pairs_hook=unique_keys)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InvalidInputError(f"the event is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise InvalidInputError("the event is not a JSON object")
    return Event(fields)
