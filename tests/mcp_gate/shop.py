"""A small server on the official SDK. Usage: shop.py TRACE [http]. Each call goes into TRACE."""

import json
import os
import socket
import sys
from pathlib import Path

import anyio
import mcp_types as types
import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler

PAGES = {None: (["lookup", "wipe"], ""), "": (["erase"], "3")}
LAST_PAGE = ["pay", "refund", "survey", "slow", "broken", "crash"]
SCHEMA = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
SCHEMA["additionalProperties"] = True
FORM = {"type": "object", "properties": {"colour": {"type": "string"}}}


def trace(**fields):
    with Path(sys.argv[1]).open("a") as file:
        print(json.dumps({"pid": os.getpid(), **fields}), file=file)


def text(words, **fields):
    return types.CallToolResult(content=[types.TextContent(text=words)], **fields)


async def list_tools(context, params):
    names, cursor = PAGES.get(params and params.cursor, (LAST_PAGE, None))
    tools = [types.Tool(name=name, input_schema=SCHEMA) for name in names]
    return types.ListToolsResult(tools=tools, next_cursor=cursor, ttl_ms=5, cache_scope="public")


async def call_tool(context, params):
    trace(tool=params.name, arguments=params.arguments, state=params.request_state)
    match params.name:
        case "lookup":
            await context.session.report_progress(1, 2)
            return text("found\u2028it", structured_content={"account": "DE-1"})
        case "survey":
            return await survey(context, params)
        case "slow":
            try:
                await anyio.sleep_forever()
            finally:
                trace(tool="slow stopped")
        case "broken":
            return text("the bank is down", is_error=True)
        case "crash":
            os._exit(3)
    return text("done")


async def survey(context, params):
    if context.protocol_version < "2026":
        return text((await context.session.elicit_form("Which colour?", FORM)).content["colour"])
    if params.request_state == "the shop's own":
        return text(params.input_responses["gate"].content["colour"])
    form = types.ElicitRequestFormParams(message="Which colour?", requested_schema=FORM)
    return types.InputRequiredResult(
        input_requests={"gate": types.ElicitRequest(params=form)}, request_state="the shop's own"
    )


async def list_prompts(context, params):
    return types.ListPromptsResult(prompts=[types.Prompt(name="greeting")])


async def on_stdio(server):
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    shop = Server(
        "shop",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_subscriptions_listen=ListenHandler(InMemorySubscriptionBus()),
    )
    if sys.argv[2:]:
        listening = socket.create_server(("127.0.0.1", 0))
        print(f"listening on http://127.0.0.1:{listening.getsockname()[1]}/mcp", file=sys.stderr)
        config = uvicorn.Config(
            shop.streamable_http_app(), log_level="warning", timeout_graceful_shutdown=1
        )
        uvicorn.Server(config).run([listening])
    else:
        anyio.run(on_stdio, shop)
