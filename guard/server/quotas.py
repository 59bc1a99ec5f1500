"""How much of a worker one credential may take, so that its flood starves no other."""

import asyncio
import math
import time

from guard.common.cache import BoundedCache
from guard.common.errors import RefusedError
from guard.common.lanes import Lane
from guard.evidence.async_steps import turns
from guard.server.settings import Principal, Quota, Settings

_BURST_SECONDS = 5
_REFUSAL_SECONDS = 0.25
"""A refusal waits this long, which slows down a client that asks again at once."""
_HOSTS_WIDTH, _AGENTS_WIDTH = 32, 4
_CREDENTIALS_KEPT = 10_000


class Share:
    """One credential's requests. Enter it for each, after `require_room` if it may be refused."""

    def __init__(self, quota: Quota, width: int) -> None:
        """`width` is how many may start in one turn of the loop, and how many may have a thread."""
        self._quota, self._width, self._under_way = quota, width, 0
        self._left, self._counted_at = math.inf, time.monotonic()
        self._starting = asyncio.Semaphore(width)
        self._turns = {Lane.THREAD: asyncio.Semaphore(width), Lane.HEAVY: asyncio.Semaphore()}

    async def require_room(self) -> None:
        """Raises `RefusedError` past the quota."""
        (concurrent, rate), now = self._quota, time.monotonic()
        self._left = min(self._left + (now - self._counted_at) * rate, rate * _BURST_SECONDS)
        self._counted_at = now
        if self._under_way >= concurrent:
            problem = f"the credential has {concurrent} requests under way"
        elif self._left < 1:
            problem = f"the credential sends more than {rate} requests a second"
        else:
            self._left -= 1
            return
        await asyncio.sleep(_REFUSAL_SECONDS)
        raise RefusedError("too_many_requests", problem)

    async def __aenter__(self) -> None:
        turns.set(self._turns)
        self._under_way += 1
        if self._under_way > self._width:
            # Only a few start in each turn of the loop, so others' requests get in between.
            try:
                await self._starting.acquire()
            except BaseException:
                self._under_way -= 1
                raise
            asyncio.get_running_loop().call_soon(self._starting.release)

    async def __aexit__(self, *_: object) -> None:
        self._under_way -= 1


class Shares:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._agents = BoundedCache[str, Share](_CREDENTIALS_KEPT)
        self._named = {
            id(each): Share(settings.quota, _HOSTS_WIDTH) for each in settings.tokens.values()
        }

    def of(self, principal: Principal) -> Share:
        key = principal.session_uid or principal.name
        if not (share := self._named.get(id(principal)) or self._agents.get(key)):
            self._agents.put(key, share := Share(self._settings.agent_quota, _AGENTS_WIDTH), 1)
        return share
