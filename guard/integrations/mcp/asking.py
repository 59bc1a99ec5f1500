"""Asks the client's user to confirm a call, by elicitation."""

import asyncio
import secrets
from datetime import timedelta

from guard.common.render import safe
from guard.integrations.mcp.endpoint import Flight
from guard.integrations.mcp.frames import Frame, Json, notification, object_in, own_id, request
from guard.session.approvals import Approval
from worldstate_providers.exact import dumps

_FORM = {
    "type": "object",
    "properties": {"ok": {"type": "boolean", "title": "Run this call"}},
    "required": ["ok"],
}


def shows_forms(capabilities: Json) -> bool:
    """An empty `elicitation` means forms; one that names only `url` doesn't."""
    modes = capabilities.get("elicitation")
    return isinstance(modes, dict) and (not modes or "form" in modes)


def question(approval: Approval, guidance: str) -> Json:
    """Every argument is shown whole and on a line of its own, so none can pose as another."""
    lines = [
        f"Let {dumps(approval['agent_id'])} call {dumps(approval['tool'])}?",
        *(f"  {dumps(name)}: {dumps(value)}" for name, value in approval["arguments"].items()),
        *(f"  {dumps(name)} is redacted" for name in approval["redacted"]),
        guidance,
    ]
    return {"message": "\n".join(map(safe, lines)), "requestedSchema": _FORM}


def verdict(answer: Json) -> bool | None:
    """None unless the form was filled in. A client with no person behind it declines by itself."""
    said = object_in(answer, "content").get("ok") if answer.get("action") == "accept" else None
    return said if isinstance(said, bool) else None


class Questions:
    """In the legacy protocol the call is held, and the client gets a request."""

    def __init__(self) -> None:
        self._open: dict[str, asyncio.Future[Frame]] = {}
        # The server never sees it, so it can't have its own question taken for the gate's.
        self._prefix = f"{own_id()}-"

    async def ask(self, flight: Flight, params: Json, patience: timedelta) -> Json:
        id = self._prefix + secrets.token_hex(8)
        answer = self._open[id] = asyncio.Future[Frame]()
        try:
            await flight.emit(request(id, "elicitation/create", params))
            waiting = asyncio.wait_for(answer, patience.total_seconds())
            return (await flight.unless_cancelled(waiting)).result
        except TimeoutError:
            return {}
        finally:
            del self._open[id]
            if answer.cancelled():
                await flight.emit(notification("notifications/cancelled", {"requestId": id}))

    def take(self, frame: Frame) -> bool:
        """Whether this answers a question of the gate's, be it too late."""
        if frame.method is not None or not str(frame.id).startswith(self._prefix):
            return False
        if (answer := self._open.get(frame.id)) and not answer.done():
            answer.set_result(frame)
        return True
