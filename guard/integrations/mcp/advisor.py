"""The gate as an MCP server. It says what would be decided, and enforces nothing."""

from importlib.metadata import version

from guard.api.core import core_of
from guard.api.protocol import handle
from guard.api.session import Session
from guard.evidence.steps import run_async
from guard.integrations.mcp import frames
from guard.integrations.mcp.endpoint import Endpoint, Flight
from guard.integrations.mcp.frames import Frame, Json, ProtocolError
from worldstate_providers.exact import dumps

# The rest of an answer may hold the values of claims, and the reader here is a model.
_SHOWN = (
    *("case_id", "decision", "reason", "execution_allowed", "next_actions"),
    *("human_readable_guidance", "decision_hash", "policy_version"),
)
_LITERALS = {"type": "array", "items": {"type": ["string", "object"]}}
_ACTION = {
    "type": "object",
    "properties": {
        "tool": {"type": "string"},
        "arguments": {"type": "object"},
        "preconditions": {**_LITERALS, "description": "Claims to require besides the policy's."},
        "policy": {"type": "object", "properties": {"forbid_if": _LITERALS}},
    },
    "required": ["tool"],
    "additionalProperties": False,
}
_TOOLS: dict[str, Json] = {
    "verify_action": {
        "description": (
            "Ask whether the policy would let a tool call run now: accept, ask, reject or "
            "conflict, with guidance. Nothing is run or reserved."
        ),
        "inputSchema": {
            "type": "object",
            "properties": {"action": _ACTION, "case_id": {"type": "string"}},
            "required": ["action"],
            "additionalProperties": False,
        },
        "annotations": {"readOnlyHint": True},
    },
    "status": {
        "description": "The versions of the gate and of the policy in force.",
        "inputSchema": {"type": "object", "properties": {}, "additionalProperties": False},
        "annotations": {"readOnlyHint": True},
    },
}


class Advisor(Endpoint):
    def __init__(self, session: Session, agent_id: str | None) -> None:
        super().__init__()
        self._core, self._session, self._agent_id = core_of(session), session, agent_id

    async def _answer(self, flight: Flight) -> Frame:
        request = flight.request
        _check_envelope(request)
        about = {"name": "sealguard", "version": version("sealguard")}
        offer: Json = {"capabilities": {"tools": {}}}
        caching = {"ttlMs": 0, "cacheScope": "private"} if request.is_modern else {}
        match request.method:
            case "initialize" if not request.is_modern:
                asked, known = request.params.get("protocolVersion"), frames.LEGACY_VERSIONS
                agreed = asked if asked in known else known[-1]
                result = {**offer, "protocolVersion": agreed, "serverInfo": about}
            case "server/discover" if request.is_modern:
                result = {**offer, **caching, "supportedVersions": [frames.MODERN_VERSION]}
                result["_meta"] = {"io.modelcontextprotocol/serverInfo": about}
            case "ping" if not request.is_modern:
                result = {}
            case "tools/list":
                result = {"tools": [{"name": k, **tool} for k, tool in _TOOLS.items()], **caching}
            case "tools/call":
                return await self._call(request)
            case _:
                raise ProtocolError(frames.METHOD_NOT_FOUND, "Method not found")
        return frames.response(request, result)

    async def _call(self, request: Frame) -> Frame:
        name, arguments = request.params["name"], frames.object_in(request.params, "arguments")
        if name not in _TOOLS:
            raise ProtocolError(frames.INVALID_PARAMS, f"there is no tool {name[:40]!r}")
        if unknown := arguments.keys() - _TOOLS[name]["inputSchema"]["properties"].keys():
            reason = "claims, the clock and the caller's identity come from the host alone"
            return frames.tool_error(request, f"{name} takes no {min(unknown)[:40]!r}: {reason}.")
        value = self._status() if name == "status" else await self._verify(arguments)
        content = [{"type": "text", "text": dumps(value)}]
        return frames.response(request, {"content": content, "structuredContent": value})

    async def _verify(self, arguments: Json) -> Json:
        fixed: Json = {"op": "verify_action", "session": self._session.id, "dry_run": True}
        fixed["agent_id"] = self._agent_id
        answer = await run_async(handle(self._core, arguments | fixed), arguments)
        return {key: answer[key] for key in _SHOWN}

    def _status(self) -> Json:
        policy = self._core.policy
        return {
            "version": version("sealguard"),
            "policy_version": policy.version,
            "policy_digest": policy.digest,
        }

    async def _take(self, frame: Frame) -> None:
        """No notification changes anything here."""

    async def _close(self) -> None:
        """Nothing is held."""


def _check_envelope(request: Frame) -> None:
    if not request.is_modern:
        return
    if frames.CAPABILITIES_KEY not in request.meta:
        raise ProtocolError(frames.INVALID_PARAMS, f"_meta needs {frames.CAPABILITIES_KEY}")
    if (asked := request.meta[frames.VERSION_KEY]) != frames.MODERN_VERSION:
        versions = {"supported": [frames.MODERN_VERSION], "requested": asked}
        problem = "Unsupported protocol version"
        raise ProtocolError(frames.UNSUPPORTED_VERSION, problem, data=versions)
