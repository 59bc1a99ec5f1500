"""The proxy, for one client. A request goes through the gate unless it is known to be harmless."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Self

from guard.common.wording import brief
from guard.integrations.mcp import frames
from guard.integrations.mcp.caller import Caller
from guard.integrations.mcp.catalogue import LISTS, Catalogue
from guard.integrations.mcp.endpoint import (
    LOG,
    Endpoint,
    Flight,
    RenewedError,
    Upstream,
    WithdrawnError,
)
from guard.integrations.mcp.frames import Emit, Frame, Json, ProtocolError, object_in
from guard.integrations.mcp.gating import REFUSED, Gating
from guard.integrations.mcp.pins import Server
from guard.integrations.mcp.readings import SAMPLE, as_call, reading

_LIST_CHANGED = "notifications/tools/list_changed"
_SECONDS_TO_CANCEL = 2
_HARMLESS = ("initialize", "server/discover", "ping", "logging/setLevel", "resources/unsubscribe")
_ABOUT_A_TASK = ("tasks/get", "tasks/result", "tasks/update", "tasks/cancel")
_NOTIFICATIONS = ("initialized", "cancelled", "progress", "roots/list_changed", "tasks/status")


class Relay(Endpoint):
    def __init__(
        self, caller: Caller, upstream: Upstream, server: Server, *, elicits: bool
    ) -> None:
        super().__init__()
        self._caller, self._upstream = caller, upstream
        self._gating = Gating(self._caller, self._forward, elicits=elicits)
        self._catalogue, self._outcomes = Catalogue(self._caller, server), self._gating.outcomes
        self._is_greeted = False
        self._subscribed: set[str] = set()
        """The ids of the subscriptions that the server has promised news of its tools."""

    async def open(self, push: Emit) -> Self:
        await self._gating.open()
        await self._upstream.open(self._watching(push), self.ended.set)
        self._announcing = asyncio.create_task(self._announce_changes(push))
        return self

    async def _answer(self, flight: Flight) -> Frame:
        try:
            return await self._route(flight)
        except RenewedError:
            # It never ran. The server may be a new one, so it is checked and decided afresh.
            self._catalogue.outdate()
            return await self._route(flight)

    async def _route(self, flight: Flight) -> Frame:
        request, method = flight.request, str(flight.request.method)
        if method == "tools/call":
            call = await self._catalogue.as_call(request, partial(self._forward, flight))
            return await self._gating.call(flight, call)
        if method in LISTS:
            asked, answer = time.monotonic(), await self._forward(flight, request)
            is_error = "result" not in answer.data
            return answer if is_error else await self._catalogue.usable_part(request, answer, asked)
        if method in _HARMLESS:
            answer = await self._forward(flight, request)
            if method != "initialize" or not answer.result:
                return answer
            self._gating.legacy_capabilities = object_in(request.params, "capabilities")
            self._is_greeted = True
            return self._catalogue.greeting(answer)
        if method == "resources/subscribe" and not request.is_modern:
            watching = reading(request, {"uri": request.params.get("uri")})
            return await self._gating.refusal(watching) or await self._forward(flight, request)
        if method == "subscriptions/listen":
            return await self._forward(flight, await self._narrowed(request))
        if method == "tasks/list" or (
            method in _ABOUT_A_TASK and self._outcomes.is_own(request.params)
        ):
            return await self._outcomes.about_tasks(request, await self._forward(flight, request))
        # Without a slash, it would be taken for the tool of that name.
        if "/" not in method or method == "resources/subscribe":
            raise ProtocolError(frames.METHOD_NOT_FOUND, "Method not found")
        return await self._gating.call(flight, as_call(request))

    async def _narrowed(self, listen: Frame) -> Frame:
        """Without the resources that may not be read. The server tells the client what is left."""
        wanted = object_in(listen.params, "notifications")
        kept: Json = {key: value for key, value in wanted.items() if isinstance(value, bool)}
        if isinstance(uris := wanted.get("resourceSubscriptions"), list):
            kept["resourceSubscriptions"] = [
                uri for uri in uris if not await self._gating.refusal(reading(listen, {"uri": uri}))
            ]
        if isinstance(ids := wanted.get("taskIds"), list):
            kept["taskIds"] = [e for e in ids if self._outcomes.is_own({"taskId": e})]
        if kept == wanted:
            return listen
        return listen.changed(params={**listen.params, "notifications": kept})

    async def _take(self, frame: Frame) -> None:
        kind, _, name = (frame.method or "").partition("/")
        if frame.method is not None and not (kind == "notifications" and name in _NOTIFICATIONS):
            LOG.warning("the notification %s is not passed on", brief(frame.method))
        elif not self._gating.questions.take(frame):
            await self._upstream.send(frame)

    async def _close(self) -> None:
        self._announcing.cancel()
        try:
            await self._gating.close()
        finally:
            await self._upstream.close()

    async def _forward(self, flight: Flight, request: Frame) -> Frame:
        if flight.cancelled.is_set():
            raise WithdrawnError
        exchange = self._upstream.exchange(request, self._watching(flight.emit))
        try:
            answer = await flight.unless_cancelled(exchange)
        except WithdrawnError:
            notice = flight.notice if request.id == flight.request.id else None
            own = frames.notification("notifications/cancelled", {"requestId": request.id})
            with suppress(TimeoutError):
                await asyncio.wait_for(self._upstream.send(notice or own), _SECONDS_TO_CANCEL)
            raise
        if "inputRequests" in answer.result and (refusal := await self._refused(answer.result)):
            raise ProtocolError(REFUSED, refusal)
        return answer

    async def _refused(self, result: Json) -> str | None:
        """A modern server puts its requests in a result, or in the state of a task."""
        for each in object_in(result, "inputRequests").values():
            is_sampling = isinstance(each, dict) and each.get("method") == SAMPLE
            if is_sampling and (refusal := await self._gating.refused_sampling(Frame(each))):
                return refusal
        return None

    def _watching(self, emit: Emit) -> Emit:
        async def watch(frame: Frame) -> None:
            if frame.method == SAMPLE:
                if refusal := await self._gating.refused_sampling(frame):
                    await self._upstream.send(ProtocolError(REFUSED, refusal).response(frame.id))
                    return
            elif frame.method == "notifications/tasks":
                if not self._outcomes.is_own(frame.params) or await self._refused(frame.params):
                    return
                await self._outcomes.task_seen(frame.params)
            elif frame.method == _LIST_CHANGED:
                self._catalogue.outdate()
            elif frame.method == "notifications/subscriptions/acknowledged":
                self._subscribed &= self._flights.keys()
                if object_in(frame.params, "notifications").get("toolsListChanged") is True:
                    self._subscribed.add(str(frame.meta.get(frames.SUBSCRIPTION_KEY)))
            await emit(frame)

        return watch

    async def _announce_changes(self, push: Emit) -> None:
        async for _ in self._catalogue.news():
            if self._is_greeted:
                await push(frames.notification(_LIST_CHANGED, {}))
            for flight in [each for id, each in self._flights.items() if id in self._subscribed]:
                about = {"_meta": {frames.SUBSCRIPTION_KEY: flight.request.id}}
                await flight.emit(frames.notification(_LIST_CHANGED, about))
