"""Lets one piece of code serve plain and async callers: it yields when it has to wait.

It yields fetches, and is sent their replies; or a callback of the host's, and is sent its result.
"""

import inspect
from collections.abc import Callable, Coroutine, Generator, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar, get_args, get_origin

from worldstate_providers import Provider, Query, WorldState

ResultT = TypeVar("ResultT")
CallT = TypeVar("CallT", bound=Callable[..., Any])
Params = ParamSpec("Params")


class Fetch(NamedTuple):
    provider: Provider
    query: Query


Replies: TypeAlias = list[WorldState | Exception]
Wait: TypeAlias = Sequence[Fetch] | Callable[[], Any]
Steps: TypeAlias = Generator[Wait, Any, ResultT]


def run(steps: Steps[ResultT]) -> ResultT:
    reply = None
    while True:
        try:
            wait = steps.send(reply)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        # Outside the `try`: a callback's own StopIteration must not pass for the steps' end.
        reply = wait() if callable(wait) else _fetch_all(wait)


async def run_async(steps: Steps[ResultT]) -> ResultT:
    """The solver and the store work in a thread. Waiting for a route or a callback takes none."""
    import asyncio

    reply = None
    while True:
        wait, results = await in_thread(_resume, steps, reply)
        if results:
            return results[0]
        reply = wait() if callable(wait) else asyncio.gather(*map(_fetch_async, wait))
        reply = await reply if inspect.isawaitable(reply) else reply


async def in_thread(
    function: Callable[Params, ResultT], /, *args: Params.args, **kwargs: Params.kwargs
) -> ResultT:
    """`asyncio.to_thread`, which spares plain callers the import of asyncio."""
    import asyncio

    return await asyncio.to_thread(function, *args, **kwargs)


def plain(method: Callable[Params, Steps[ResultT]]) -> Callable[Params, ResultT]:
    def call(*args: Params.args, **kwargs: Params.kwargs) -> ResultT:
        return run(method(*args, **kwargs))

    return _named(call, method, "")


def awaited(
    method: Callable[Params, Steps[ResultT]],
) -> Callable[Params, Coroutine[Any, Any, ResultT]]:
    async def call(*args: Params.args, **kwargs: Params.kwargs) -> ResultT:
        return await run_async(method(*args, **kwargs))

    return _named(call, method, "a")


def threaded(method: Callable[Params, ResultT]) -> Callable[Params, Coroutine[Any, Any, ResultT]]:
    async def call(*args: Params.args, **kwargs: Params.kwargs) -> ResultT:
        return await in_thread(method, *args, **kwargs)

    return _named(call, method, "a")


def _named(call: CallT, method: Callable[..., Any], prefix: str) -> CallT:
    """So that `help` shows the public name, the parameters and the result."""
    call.__name__ = call.__qualname__ = prefix + method.__name__.lstrip("_")
    call.__doc__, signature = method.__doc__, inspect.signature(method)
    if get_origin(signature.return_annotation) is Generator:
        signature = signature.replace(return_annotation=get_args(signature.return_annotation)[-1])
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _resume(steps: Steps[ResultT], reply: Any) -> tuple[Wait, tuple[ResultT, ...]]:
    try:
        return steps.send(reply), ()
    except StopIteration as finished:
        return (), (finished.value,)


def _fetch_all(fetches: Sequence[Fetch]) -> Replies:
    if len(fetches) == 1:
        return [_fetch(fetches[0])]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(len(fetches), "guard-evidence") as threads:
        return list(threads.map(_fetch, fetches))


def _fetch(fetch: Fetch) -> WorldState | Exception:
    try:
        return WorldState.model_validate(fetch.provider.fetch(fetch.query))
    except Exception as error:  # Whatever a provider raises, it has given no evidence.
        return error


async def _fetch_async(fetch: Fetch) -> WorldState | Exception:
    try:
        return WorldState.model_validate(await fetch.provider.afetch(fetch.query))
    except Exception as error:
        return error
