import asyncio

import pytest

from tests.providers.servers import servers
from worldstate_providers import Query


@pytest.fixture
def serve():
    with servers() as start:
        yield start


@pytest.fixture(params=["fetch", "afetch", "fetch inside a loop"])
def fetch(request):
    """Each way of asking a provider."""

    async def on_a_loop(provider, query):
        return await provider.afetch(query) if request.param == "afetch" else provider.fetch(query)

    def ask(provider, query=None):
        if request.param == "fetch":
            return provider.fetch(query or Query())
        return asyncio.run(on_a_loop(provider, query or Query()))

    return ask
