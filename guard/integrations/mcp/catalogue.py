"""The server's tools, resources and prompts, as one client is shown them and may call them."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from guard.common.errors import Problem, StoreError
from guard.common.lanes import Lane, lane_of
from guard.common.render import safe
from guard.common.wording import brief
from guard.evidence.steps import in_thread
from guard.integrations.mcp import frames, pins
from guard.integrations.mcp.caller import Caller
from guard.integrations.mcp.endpoint import LOG, NotSentError, UpstreamError
from guard.integrations.mcp.frames import Frame, Json, ProtocolError, object_in
from guard.integrations.mcp.mirroring import mirrored_arguments
from guard.integrations.mcp.readings import GET_PROMPT, READ, Call, reading
from guard.integrations.mcp.schemas import MisfitError, Schema
from guard.policy.tools import MCP_METHODS, check_tools

LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
_CONTENT = ("text", "blob", "content", "contents", "messages")
_SECONDS_BETWEEN_LOOKS = 0.25
# A model takes longer to make its next call, so only the calls of one burst share a list.
_SECONDS_FRESH, _SECONDS_TO_LIST = 1, 30
_MOST_PAGES = 1000
_CHANGED = "its definition has changed, and a person must accept that with `guard mcp pin`"


class _Tool(NamedTuple):
    definition: Json
    schema: Schema | str
    """Or why the tool is withheld."""
    seen: float


class Catalogue:
    def __init__(self, caller: Caller, server: pins.Server) -> None:
        self._caller, self._core, self._server = caller, caller.core, server
        self._tools: dict[str, _Tool] = {}
        self._outdated = 0.0
        """When the server last said that its list had changed."""
        self._listing = asyncio.Lock()
        self._listed_under: str | None = None
        self._logged: set[Problem | str] = set()

    def greeting(self, answer: Frame) -> Frame:
        """The list changes with the policy and the pins, even if the server's own can't."""
        offered = object_in(answer.result, "capabilities")
        if "tools" not in offered:
            return answer
        offered = {**offered, "tools": {**object_in(offered, "tools"), "listChanged": True}}
        return answer.changed(result={**answer.result, "capabilities": offered})

    async def usable_part(self, request: Frame, answer: Frame, asked: float) -> Frame:
        """Of one page of a list, which was `asked` for at that time."""
        kind = LISTS[str(request.method)]
        items = _items(answer.result, kind)
        if kind == "tools":
            self._tools |= (page := await in_thread(self._checked, items, asked))
            self._listed_under = self._listed_under or self._core.policy.digest
            if answer.result.get("nextCursor") is None:
                await self._log_problems()
            items = [each for each in items if isinstance(page[each["name"]].schema, Schema)]
        calls = (_call_for(kind, each, request) for each in items)
        usable = await in_thread(self._caller.usable, calls)
        shown = [
            {key: value for key, value in item.items() if key not in _CONTENT}
            for item, is_usable in zip(items, usable, strict=True)
            if is_usable
        ]
        if items and not shown and kind != "tools":
            name = GET_PROMPT if kind == "prompts" else READ
            self._log_once(f"the server's {kind} are hidden until the policy grants {name}")
        result = {**answer.result, kind: shown}
        if request.is_modern:
            # The list is now this caller's, so no shared cache may hand it to another.
            result = {"resultType": "complete", "ttlMs": 0, **result, "cacheScope": "private"}
            if self._caller.follows_policy or self._changed():
                result["ttlMs"] = 0
        return answer.changed(result=result)

    def outdate(self) -> None:
        self._outdated = time.monotonic()

    async def news(self) -> AsyncIterator[None]:
        """Each time that the policy or a pin is no longer what the client's list was made under."""
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS if self._caller.follows_policy else 1)
            if self._listed_under not in (None, digest := self._core.policy.digest):
                self._listed_under = digest
                yield
            if changed := self._changed():
                store = self._core.runtime.store
                accepted = await in_thread(pins.accepted, store, self._server, changed)
                for name in accepted:
                    self._tools.pop(name, None)
                if accepted:
                    yield

    async def as_call(self, request: Frame, exchange: Callable[[Frame], Awaitable[Frame]]) -> Call:
        """A call of a tool, read by its schema. The server is asked for that if need be."""
        name, given = request.params["name"], object_in(request.params, "arguments")
        try:
            since = time.monotonic() - _SECONDS_FRESH
            schema = (
                self._fresh(name, since) or await self._look_up(request, exchange, since)
            ).schema
            if isinstance(schema, str):
                raise MisfitError(f"the tool is withheld: {schema}")
            if (lane := lane_of(given)) is Lane.LOOP:
                decided, sent, parsed = schema.read(given)
            else:
                decided, sent, parsed = await in_thread(schema.read, given, lane=lane)
        except (MisfitError, StoreError) as error:
            return Call(request, name, given, flaw=str(error))
        if request.is_modern and request.mirrored is not None:
            mirrored_arguments(request, schema.root)
        if request.mirrored is not None:
            request = replace(request, mirrored=None)
        if sent != given:
            request = request.changed(params={**request.params, "arguments": sent})
        if request.is_modern and (mirrored := mirrored_arguments(request, schema.root)):
            request = replace(request, mirrored=mirrored)
        return Call(request, name, decided, perhaps=(parsed,) if parsed else ())

    def _fresh(self, name: str, since: float) -> _Tool | None:
        """Many servers don't announce a change, and one that has been redeployed can't."""
        tool, since = self._tools.get(name), max(self._outdated, since)
        return tool if tool and tool.seen > since and tool.schema != _CHANGED else None

    async def _look_up(
        self, call: Frame, exchange: Callable[[Frame], Awaitable[Frame]], since: float
    ) -> _Tool:
        name = call.params["name"]
        async with self._listing:
            if tool := self._fresh(name, since):
                return tool
            asked = time.monotonic()
            try:
                async with asyncio.timeout(_SECONDS_TO_LIST):
                    tools = await _whole_list(call, exchange)
            except NotSentError:
                raise
            except (UpstreamError, TimeoutError) as error:
                problem = str(error) or "it is silent"
                raise MisfitError(f"the server's tools can't be listed: {problem}") from None
            if tools == [each.definition for each in self._tools.values()] and not self._changed():
                found = {k: it._replace(seen=asked) for k, it in self._tools.items()}
            else:
                found = await in_thread(self._checked, tools, asked)
            self._tools = found
        if name not in found:
            raise MisfitError("the server lists no such tool")
        return found[name]

    def _checked(self, tools: list[Json], seen: float) -> dict[str, _Tool]:
        comparing = partial(pins.changed_among, server=self._server, tools=tools)
        changed, found = self._core.runtime.store.run(comparing), {}
        for tool in tools:
            name, schema = tool["name"], _CHANGED if tool["name"] in changed else self._schema(tool)
            found[name] = _Tool(tool, schema, seen)
            if isinstance(schema, str):
                self._log_once(f"{brief(name)} is withheld: {schema}")
        return found

    def _schema(self, tool: Json) -> Schema | str:
        if tool["name"] in MCP_METHODS:
            return "it has the name of one of the protocol's methods"
        known = self._tools.get(tool["name"])
        if known and isinstance(known.schema, Schema) and known.definition == tool:
            return known.schema
        try:
            return Schema(tool.get("inputSchema"))
        except MisfitError as error:
            return str(error)

    def _changed(self) -> list[Json]:
        return [each.definition for each in self._tools.values() if each.schema == _CHANGED]

    async def _log_problems(self) -> None:
        """What `validate --tools` finds. It stops nothing: a policy may cover many servers."""
        tools = {k: object_in(it.definition, "inputSchema") for k, it in self._tools.items()}
        errors, warnings, _ = await in_thread(check_tools, self._core.policy, tools)
        for problem in sorted({*errors, *warnings}):
            self._log_once(problem)

    def _log_once(self, problem: Problem | str) -> None:
        if problem not in self._logged:
            self._logged.add(problem)
            LOG.warning("%s", " ".join(safe(line.strip()) for line in str(problem).split("\n")))


def _items(page: Json, kind: str) -> list[Json]:
    items = page[kind] if isinstance(page.get(kind), list) else []
    key = "uri" if kind == "resources" else "name"
    return [each for each in items if isinstance(each, dict) and isinstance(each.get(key), str)]


def _call_for(kind: str, item: Json, request: Frame) -> tuple[str, Json | None]:
    """The call that would use an item of a list."""
    match kind:
        case "tools":
            return item["name"], None
        case "prompts":
            return GET_PROMPT, None if item.get("arguments") else {"name": item["name"]}
        case "resources":
            return READ, reading(request, {"uri": item["uri"]}).arguments
    return READ, None


async def _whole_list(call: Frame, exchange: Callable[[Frame], Awaitable[Frame]]) -> list[Json]:
    meta = {k: it for k, it in call.meta.items() if k.startswith("io.modelcontextprotocol/")}
    params: Json = {"_meta": meta} if call.is_modern else {}
    tools: list[Json] = []
    for _ in range(_MOST_PAGES):
        page = await exchange(frames.request(frames.own_id(), "tools/list", params))
        if error := object_in(page.data, "error"):
            if error.get("code") == frames.UNSUPPORTED_VERSION:
                raise ProtocolError(
                    error["code"], str(error.get("message")), data=error.get("data")
                )
            raise UpstreamError(brief(str(error.get("message"))))
        tools += _items(page.result, "tools")
        if page.result.get("nextCursor") is None:
            return tools
        params = {**params, "cursor": page.result["nextCursor"]}
    raise UpstreamError(f"it has more than {_MOST_PAGES} pages")
