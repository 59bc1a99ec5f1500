"""A live policy under `guard mcp`."""

import asyncio

from mcp import Client

from tests.mcp_gate.support import PATIENCE, Place, over_stdio


def test_the_proxy_follows_the_file(tmp_path):
    def text(action):
        return f"agents: [{{id: '*', tools: [{{name: '*', action: {action}}}]}}]"

    async def talk():
        command = place.proxy("--watch-config", "--", *place.shop)
        async with asyncio.timeout(PATIENCE), Client(over_stdio(command)) as client:
            assert (await client.list_tools()).tools == []
            place.policy.write_text(text("allow"))
            while not (await client.list_tools()).tools:
                await asyncio.sleep(0.1)

    place = Place(tmp_path, text("deny"))
    asyncio.run(talk())
