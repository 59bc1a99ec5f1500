"""Lets one piece of code serve plain and async callers: it yields when it has to wait.

| It yields                | And is sent                                                       |
|--------------------------|-------------------------------------------------------------------|
| A list of `Fetch`        | A world state or an exception for each                            |
| A `Commit`               | Its result. Its exception is raised at the `yield`.               |
| A callback of the host's | Its result                                                        |
| A `Lane`                 | Nothing. The rest of the steps run in that lane, or a slower one. |
| An `Undo`                | Nothing                                                           |

`run` takes the steps in plain code, and `guard.evidence.async_steps` on an event loop.
"""

import inspect
import logging
import sys
from collections.abc import Callable, Coroutine, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import (
    TYPE_CHECKING,
    Any,
    NamedTuple,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    get_args,
    get_origin,
)

from guard.common.errors import GuardError
from guard.common.forking import PerProcess
from guard.common.lanes import Lane, lane_of
from guard.common.tracing import Trace
from worldstate_providers import Provider, Query, WorldState
from worldstate_providers.workers import Workers

if TYPE_CHECKING:
    from concurrent.futures import Future

ResultT = TypeVar("ResultT")
CallT = TypeVar("CallT", bound=Callable[..., Any])
Params = ParamSpec("Params")

# Each provider keeps its own deadline, so no fetch may have to queue.
_THREADS = PerProcess(lambda: Workers(sys.maxsize))


class Fetch(NamedTuple):
    provider: Provider
    query: Query
    trace: Trace | None = None

    @contextmanager
    def traced(self) -> Iterator[Query]:
        """The query, as part of the decision's trace."""
        assert self.trace is not None
        names = ", ".join(sorted({each.predicate for each in self.query.literals}))
        with self.trace.asking(names) as traceparent:
            yield replace(self.query, traceparent=traceparent)


class Commit(Protocol):
    """Work for the store, which is seen through once it has begun. It is not callable."""

    def run(self) -> Any:
        """Do it now. Even if this is interrupted, the store's next transaction comes after it."""

    def start(self) -> "Future[Any]":
        """Begin it without waiting, from any thread."""


class Undo(partial[object]):
    """Plain code that takes an allow back. It is called if the steps' result reaches nobody.

    It is yielded before the allow is committed, so it must bear being called for nothing.
    """


Replies: TypeAlias = list[WorldState | Exception]
Wait: TypeAlias = list[Fetch] | Commit | Lane | Undo | Callable[[], Any]
Steps: TypeAlias = Generator[Wait, Any, ResultT]


def run(steps: Steps[ResultT], undos: list[Undo] | None = None) -> ResultT:
    """A caller that may yet fail to deliver the result passes `undos`, to call `undo` with."""
    undos = [] if undos is None else undos
    reply: Any = None
    resume: Callable[[Any], Wait] = steps.send
    try:
        while True:
            try:
                wait: Any = resume(reply)
            except StopIteration as finished:
                return finished.value  # type: ignore[no-any-return]
            # Outside the `try`: a callback's own StopIteration must not pass for the steps' end.
            resume, reply, kind = steps.send, None, type(wait)
            if kind is Undo:
                undos.append(wait)
            elif kind is list:
                reply = _fetch_all(wait)
            elif callable(wait):
                reply = wait()
            elif kind is not Lane:
                try:
                    reply = wait.run()
                except Exception as error:
                    resume, reply = steps.throw, error
    except BaseException:
        steps.close()
        undo(undos)
        raise


def undo(undos: list[Undo]) -> None:
    while undos:
        try:
            undos.pop()()
        except GuardError as error:
            logging.getLogger("guard").error("a call that never ran was not released: %s", error)


def plain(method: Callable[Params, Steps[ResultT]]) -> Callable[Params, ResultT]:
    def call(*args: Params.args, **kwargs: Params.kwargs) -> ResultT:
        return run(method(*args, **kwargs))

    return _named(call, method, "")


def awaited(
    method: Callable[Params, Steps[ResultT]],
) -> Callable[Params, Coroutine[Any, Any, ResultT]]:
    async def call(*args: Params.args, **kwargs: Params.kwargs) -> ResultT:
        return await run_async(method(*args, **kwargs), (args, kwargs))

    return _named(call, method, "a")


def run_async(steps: Steps[ResultT], data: object = None) -> Coroutine[Any, Any, ResultT]:
    """`data` is what the steps will work on. If it is large, they start in a thread."""
    from guard.evidence.async_steps import Run  # Plain callers are spared the import of asyncio.

    return Run(steps, lane_of(data)).result()


async def in_thread(work: Callable[..., ResultT], *args: Any, lane: Lane = Lane.THREAD) -> ResultT:
    """Like `asyncio.to_thread`, in the gate's own threads. It is done even if this is cancelled."""

    def steps() -> Steps[ResultT]:
        yield lane
        return work(*args)

    return await run_async(steps())


def _named(call: CallT, method: Callable[..., Any], prefix: str) -> CallT:
    """So that `help` shows the public name, the parameters and the result."""
    call.__name__ = call.__qualname__ = prefix + method.__name__.lstrip("_")
    call.__doc__, signature = method.__doc__, inspect.signature(method)
    if get_origin(signature.return_annotation) is Generator:
        signature = signature.replace(return_annotation=get_args(signature.return_annotation)[-1])
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _fetch_all(fetches: Sequence[Fetch]) -> Replies:
    if len(fetches) == 1:
        return [_fetch(fetches[0])]
    others = [_THREADS().submit(partial(_fetch, each)) for each in fetches[1:]]
    return [_fetch(fetches[0]), *(each.result() for each in others)]


def _fetch(fetch: Fetch) -> WorldState | Exception:
    try:
        with fetch.traced() if fetch.trace else nullcontext(fetch.query) as query:
            return WorldState.model_validate(fetch.provider.fetch(query))
    except Exception as error:  # Whatever a provider raises, it has given no evidence.
        return error
