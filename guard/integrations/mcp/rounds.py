"""Calls that ended with `input_required`, and that the client may come back to, once."""

import hashlib
import secrets
import time
from dataclasses import dataclass
from datetime import timedelta

from guard.integrations.mcp.frames import INVALID_PARAMS, PROTOCOL_KEYS, Frame, Json, ProtocolError
from worldstate_providers.exact import encode_normalised

_MOST_WAITING = 1000


@dataclass(frozen=True)
class Progress:
    """How far one call has come."""

    call_id: str
    resumes: Json
    """The server's own `requestState` and `inputResponses`, to send it with the call."""
    approval_id: str | None = None
    """What the user is being asked about."""
    decision_id: str | None = None
    """The allow that the server is working under."""
    rounds: int = 0


class Rounds:
    """A `requestState` is only a random name for what is kept here.

    So it can't be forged or altered, means nothing to another client, and works once.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[Progress, bytes, float]] = {}

    def suspend(self, call: Frame, progress: Progress, lifetime: timedelta) -> str:
        state = secrets.token_urlsafe(32)
        expires = time.monotonic() + lifetime.total_seconds()
        self._waiting[state] = progress, _digest(call), expires
        if len(self._waiting) > _MOST_WAITING:
            del self._waiting[next(iter(self._waiting))]
        return state

    def resume(self, call: Frame) -> Progress:
        state = str(call.params["requestState"])
        progress, digest, expires = self._waiting.get(state, (None, b"", 0))
        if progress is None or digest != _digest(call) or expires <= time.monotonic():
            problem = "the requestState is unknown, used, expired or another call's"
            raise ProtocolError(INVALID_PARAMS, problem)
        del self._waiting[state]
        return progress

    def abandoned(self) -> list[str]:
        """The allowed calls that the client never came back to."""
        return [each.decision_id for each, _, _ in self._waiting.values() if each.decision_id]


def _digest(call: Frame) -> bytes:
    named = [call.method, {k: v for k, v in call.params.items() if v and k not in PROTOCOL_KEYS}]
    return hashlib.sha256(encode_normalised(named)).digest()
