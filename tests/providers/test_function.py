import asyncio
import contextvars
import subprocess
import sys
import threading

import pytest

from tests.providers.servers import PATIENCE, verified
from worldstate_providers import CallableProvider, Claim, ProviderError, Query, WorldState

CLAIM = Claim(**verified("p"))


@pytest.fixture(params=["plain", "async", "returns an awaitable"])
def provide(request):
    def make(function, **settings):
        async def asynchronous(query):
            await asyncio.sleep(0)
            return function(query)

        kinds = {"plain": function, "async": asynchronous}
        return CallableProvider(kinds.get(request.param, lambda q: asynchronous(q)), **settings)

    return make


@pytest.mark.parametrize(
    "function",
    [
        lambda _: WorldState(claims=[CLAIM]),
        lambda _: {"claims": [verified("p")]},
        lambda _: [CLAIM],
        lambda _: (verified(name) for name in "p"),
    ],
)
def test_each_form_of_answer(provide, fetch, function):
    assert fetch(provide(function)).claims == (CLAIM,)


def test_the_function_gets_the_query_and_the_callers_context_variables(provide, fetch):
    tenant = contextvars.ContextVar("tenant")
    tenant.set("shop")
    provider = provide(lambda query: {"version": f"{tenant.get()}/{query.case_id}"})
    assert fetch(provider, Query(case_id="c1")).version == "shop/c1"


@pytest.mark.parametrize("answer", [None, True, "", CLAIM, verified("p"), [{"predicate": "p"}]])
def test_anything_else_is_an_error_and_not_an_empty_answer(provide, fetch, answer):
    with pytest.raises(ProviderError, match="not a world state"):
        fetch(provide(lambda _: answer))


@pytest.mark.parametrize("kind", [KeyError, TimeoutError, SystemExit, ProviderError])
def test_only_a_provider_errors_text_is_passed_on(provide, fetch, kind):
    def failing(_):
        raise kind("words")

    with pytest.raises(ProviderError) as raised:
        fetch(provide(failing))
    message = str(raised.value)
    assert message == "words" if kind is ProviderError else message.endswith(kind.__name__)


def test_hung_calls_do_not_hold_up_a_later_one(fetch):
    release = threading.Event()
    provider = CallableProvider(
        lambda query: [CLAIM] if query.case_id else release.wait(PATIENCE), timeout_seconds=0.2
    )

    async def hang_many():
        calls = [provider.afetch(Query()) for _ in range(50)]
        return await asyncio.gather(*calls, return_exceptions=True)

    assert all("within 0.2 s" in str(error) for error in asyncio.run(hang_many()))
    with pytest.raises(ProviderError, match=r"within 0\.2 s"):
        fetch(provider)
    assert fetch(provider, Query(case_id="later")).claims
    release.set()


def test_a_late_async_function_is_cancelled_and_not_waited_for(fetch):
    cancelled = threading.Event()

    async def stubborn(_):
        try:
            await asyncio.sleep(PATIENCE)
        except asyncio.CancelledError:
            cancelled.set()
            await asyncio.sleep(0.1)
        return [CLAIM]

    with pytest.raises(ProviderError, match="did not answer"):
        fetch(CallableProvider(stubborn, timeout_seconds=0.1))
    assert cancelled.wait(PATIENCE)


def test_afetch_runs_an_async_function_on_the_callers_loop_and_a_plain_one_off_it():
    async def main():
        loop, ticked = asyncio.get_running_loop(), threading.Event()

        async def which_loop(_):
            return [CLAIM] if asyncio.get_running_loop() is loop else []

        def needs_the_loop(_):
            loop.call_soon_threadsafe(ticked.set)
            return [CLAIM] if ticked.wait(PATIENCE) else []

        for function in (which_loop, needs_the_loop):
            assert (await CallableProvider(function).afetch(Query())).claims

    asyncio.run(main())


def test_a_hung_function_does_not_block_exit():
    code = """
import asyncio, threading
from worldstate_providers import *
provider = CallableProvider(lambda _: threading.Event().wait(), timeout_seconds=0.05)
for ask in (provider.fetch, lambda query: asyncio.run(provider.afetch(query))):
    try:
        ask(Query())
    except ProviderError:
        print("gave up")
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=PATIENCE)
    assert output == "gave up\n" * 2
