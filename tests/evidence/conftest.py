import asyncio

import pytest

from tests.providers.servers import servers


@pytest.fixture
def serve():
    with servers() as start:
        yield start


@pytest.fixture(params=["decide", "adecide"])
def decide(request):
    """Calls the tool `act` as the user ann, through each of the gate's two doors."""

    def ask(gate, arguments=None, **fields):
        fields = {"tool": "act", "arguments": arguments, "user": "ann", **fields}
        if request.param == "adecide":
            return asyncio.run(gate.adecide(**fields))
        return gate.decide(**fields)

    return ask
