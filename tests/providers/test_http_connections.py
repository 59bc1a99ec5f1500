import asyncio
import gc
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.providers.servers import PATIENCE
from worldstate_providers import HttpProvider, ProviderError, Query
from worldstate_providers.transport import MAX_CONNECTIONS


def echo(exchange):
    case_id = exchange.body["case_id"]
    return exchange.stall() if case_id == "stall" else {"version": case_id, "claims": []}


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def all_closed(server):
    return eventually(lambda: all(each.fileno() == -1 for each in server.connections))


def test_one_connection_serves_many_fetches_and_loops(serve, fetch):
    server = serve()
    provider = HttpProvider(server.url)
    for _ in range(5):
        fetch(provider)
    assert (len(server.requests), len(server.connections)) == (5, 1)


def test_a_server_may_close_idle_connections(serve, fetch):
    server = serve(echo)
    provider = HttpProvider(server.url)
    for name in "abc":
        assert fetch(provider, Query(case_id=name)).version == name
        server.hang_up()


def test_a_connection_closed_just_as_it_is_reused_is_replaced_once(serve):
    server = serve(lambda x: x.send_raw(b"") if len(server.requests) not in (1, 3) else echo(x))
    provider = HttpProvider(server.url)
    assert [provider.fetch(Query(case_id=name)).version for name in "ab"] == ["a", "b"]
    with pytest.raises(ProviderError, match="closed the connection"):
        provider.fetch(Query())
    assert len(server.requests) == 5


def test_threads_and_loops_each_get_their_own_answer(serve):
    server = serve(echo)
    provider = HttpProvider(server.url, timeout_seconds=PATIENCE)

    def ask(number):
        query = Query(case_id=number)
        return asyncio.run(provider.afetch(query)) if number % 2 else provider.fetch(query)

    with ThreadPoolExecutor(48) as pool:
        assert [int(state.version) for state in pool.map(ask, range(200))] == list(range(200))
    assert len(server.connections) <= MAX_CONNECTIONS


def test_the_deadline_covers_waiting_for_a_connection_and_the_pool_recovers(serve):
    server = serve(echo)
    provider = HttpProvider(server.url, timeout_seconds=1)

    async def flood():
        calls = [provider.afetch(Query(case_id="stall")) for _ in range(MAX_CONNECTIONS * 4)]
        return await asyncio.gather(*calls, return_exceptions=True)

    assert all("did not answer within" in str(error) for error in asyncio.run(flood()))
    assert len(server.requests) < MAX_CONNECTIONS * 4
    assert provider.fetch(Query(case_id="next")).version == "next"


def test_a_cancelled_fetchs_reply_never_reaches_the_next_caller(serve):
    release = threading.Event()
    server = serve(lambda x: release.wait(PATIENCE) and echo(x))
    provider = HttpProvider(server.url, timeout_seconds=PATIENCE)

    async def main():
        first = asyncio.create_task(provider.afetch(Query(case_id="ann")))
        assert await asyncio.to_thread(eventually, lambda: server.requests)
        first.cancel()
        with pytest.raises(asyncio.CancelledError):
            await first
        release.set()
        return await provider.afetch(Query(case_id="bob"))

    assert asyncio.run(main()).version == "bob"


def test_closing_or_dropping_a_provider_releases_its_connections(serve):
    server = serve()
    provider = HttpProvider(server.url)
    provider.fetch(Query())
    provider.close()
    provider.close()
    assert all_closed(server)
    provider.fetch(Query())
    del provider
    gc.collect()
    assert all_closed(server)
    assert len(server.connections) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_uses_its_own_connection_and_leaves_the_parents_alone(serve):
    server = serve(echo)
    code = """
import gc, os, sys
from worldstate_providers import HttpProvider, Query
provider = HttpProvider(sys.argv[1], timeout_seconds=10)
ask = lambda name: print(provider.fetch(Query(case_id=name)).version, flush=True)
ask("before")
if not os.fork():
    ask("child")
    provider.close()
    gc.collect()
    sys.exit()
os.wait()
ask("after")
"""
    command = [sys.executable, "-c", code, server.url]
    output = subprocess.check_output(command, text=True, timeout=PATIENCE)
    assert output.split() == ["before", "child", "after"]
    before, child, after = (request.peer for request in server.requests)
    assert before == after != child
