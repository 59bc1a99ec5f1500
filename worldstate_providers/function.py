"""Claims from a Python function of the host's."""

import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from worldstate_providers._checks import check_predicates, check_timeout, read_state
from worldstate_providers.claims import Claim
from worldstate_providers.protocol import ProviderError, Query
from worldstate_providers.state import WorldState

Answer: TypeAlias = WorldState | Mapping[str, Any] | Iterable[Claim | Mapping[str, Any]]
_Result = TypeVar("_Result")


class CallableProvider:
    """Asks a plain or async function, and gives up on it after `timeout_seconds`.

    A plain function runs in a thread of its own, with the caller's context variables. An async one
    runs on the caller's loop under `afetch`, and on a new loop under `fetch`.
    """

    predicates: Collection[str] | None = None

    def __init__(
        self,
        function: Callable[[Query], Answer | Awaitable[Answer]],
        predicates: Iterable[str] | None = None,
        *,
        timeout_seconds: float = 2,
    ) -> None:
        if not callable(function):
            raise ValueError(f"expected a function, not a {type(function).__name__}")
        self._function = function
        self._name = f"the function {getattr(function, '__name__', type(function).__name__)}"
        self.predicates = check_predicates(predicates)
        self._timeout = check_timeout(timeout_seconds)

    def fetch(self, query: Query) -> WorldState:
        try:
            return in_thread(lambda: self._call_to_the_end(query)).result(self._timeout)
        except TimeoutError:
            raise self._too_late() from None

    async def afetch(self, query: Query) -> WorldState:
        return await self._in_time(self._call_on_this_loop(query))

    def _call(self, query: Query) -> WorldState | Awaitable[Answer]:
        with self._reporting_failure():
            answer = self._function(query)
            return answer if inspect.isawaitable(answer) else self._read(answer)

    def _call_to_the_end(self, query: Query) -> WorldState:
        answer = self._call(query)
        if isinstance(answer, WorldState):
            return answer
        import asyncio

        return asyncio.run(self._in_time(self._finish(answer)))

    async def _call_on_this_loop(self, query: Query) -> WorldState:
        import asyncio

        if inspect.iscoroutinefunction(self._function):
            answer = self._call(query)
        else:
            answer = await asyncio.wrap_future(in_thread(lambda: self._call(query)))
        return answer if isinstance(answer, WorldState) else await self._finish(answer)

    async def _finish(self, answer: Awaitable[Answer]) -> WorldState:
        with self._reporting_failure():
            return self._read(await answer)

    async def _in_time(self, work: Awaitable[WorldState]) -> WorldState:
        import asyncio

        # Not wait_for, which waits on for a function that ignores its cancellation.
        task = asyncio.ensure_future(work)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait([task], timeout=self._timeout)
        finally:
            unfinished = task.cancel()
        if unfinished:
            raise self._too_late()
        if task.cancelled():
            raise ProviderError(f"{self._name} was cancelled")
        return task.result()

    def _read(self, answer: object) -> WorldState:
        if isinstance(answer, WorldState):
            return answer
        if isinstance(answer, (str, bytes, Claim)) or not isinstance(answer, Iterable):
            raise ProviderError(
                f"{self._name} returned a {type(answer).__name__}, "
                "not a world state or a list of claims"
            )
        data = answer if isinstance(answer, Mapping) else {"claims": list(answer)}
        return read_state(data, f"the answer of {self._name}")

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except ProviderError:
            raise
        except (Exception, SystemExit) as error:
            # The text of an exception may hold a secret, and findings are shown and logged.
            raise ProviderError(f"{self._name} raised {type(error).__name__}") from error

    def _too_late(self) -> ProviderError:
        return ProviderError(f"{self._name} did not answer within {self._timeout:g} s")


def in_thread(work: Callable[[], _Result]) -> Future[_Result]:
    """Run what may hang. It would use up a pool's threads, and Python waits for those at exit."""
    future: Future[_Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    context = contextvars.copy_context()
    try:
        threading.Thread(target=context.run, args=[run], daemon=True).start()
    except RuntimeError:
        raise ProviderError("no thread could be started for the function") from None
    return future
