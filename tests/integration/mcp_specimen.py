"""A server on the official SDK, with the tools that the conformance suite asks for by name.

The published servers lack them, and so leave most scenarios with nothing to compare.
Usage: mcp_specimen.py [http].
"""

import socket
import sys

import anyio
import mcp_types as types
import uvicorn
from mcp import MCPError
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ToolsListChanged,
)

BUS = InMemorySubscriptionBus()
TEXT = {"type": "text", "text": "state-ok"}
IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
NOTE = {"uri": "test://embedded-resource", "mimeType": "text/plain", "text": "A note."}
RESOURCE = {"type": "resource", "resource": NOTE}
CONTENT = {
    "test_simple_text": [TEXT],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}],
    "test_embedded_resource": [RESOURCE],
    "test_multiple_content_types": [TEXT, IMAGE, RESOURCE],
}
FORM = {"type": "object", "properties": {"name": {"type": "string"}}}
PROMPT = {"messages": [{"role": "user", "content": TEXT}], "maxTokens": 100}
ELICIT = {"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": FORM}}
SAMPLE = {"method": "sampling/createMessage", "params": PROMPT}
ROOTS = {"method": "roots/list", "params": {}}
STATELESS = {
    "test_input_required_result_elicitation": {"user_name": ELICIT},
    "test_input_required_result_sampling": {"capital_question": SAMPLE},
    "test_input_required_result_list_roots": {"client_roots": ROOTS},
    "test_input_required_result_capabilities": {"greeting": SAMPLE},
    "test_streaming_elicitation": {"user_name": ELICIT},
}
ROUNDS = {
    "test_input_required_result_request_state": [{"confirm": ELICIT}],
    "test_input_required_result_tampered_state": [{"confirm": ELICIT}],
    "test_input_required_result_multi_round": [{"step1": ELICIT}, {"step2": ELICIT}],
    "test_input_required_result_multiple_inputs": [
        {"user_name": ELICIT, "greeting": SAMPLE, "client_roots": ROOTS}
    ],
}
OTHERS = [
    *("test_error_handling", "test_tool_with_logging", "test_tool_with_progress"),
    *("test_sampling", "test_elicitation", "test_missing_capability", "test_logging_tool"),
    *("test_trigger_tool_change", "test_trigger_prompt_change"),
]
MIRRORED = {"region": {"type": "string", "x-mcp-header": "Region"}}


async def list_tools(context, params):
    properties = {name: {} for name in [*CONTENT, *STATELESS, *ROUNDS, *OTHERS]}
    return types.ListToolsResult(
        tools=[
            types.Tool(name=name, description=name, input_schema={"type": "object", **fields})
            for name, fields in {**properties, "test_headers": {"properties": MIRRORED}}.items()
        ]
    )


async def call_tool(context, params):
    name, session = params.name, context.session
    if name in STATELESS and not STATELESS[name].keys() <= (params.input_responses or {}).keys():
        return types.InputRequiredResult.model_validate({"inputRequests": STATELESS[name]})
    if name in ROUNDS:
        if (state := params.request_state or "0") not in ("0", "1", "2"):
            raise MCPError(types.INVALID_PARAMS, "the state was altered")
        if (done := int(state)) < len(ROUNDS[name]):
            asked = {"inputRequests": ROUNDS[name][done], "requestState": str(done + 1)}
            return types.InputRequiredResult.model_validate(asked)
    match name:
        case "test_tool_with_logging" | "test_tool_with_progress":
            for step in (0, 50, 100):
                if "logging" in name:
                    await session.send_log_message("info", step, None, context.request_id)
                await session.report_progress(step, 100)
                await anyio.sleep(0.05)
        case "test_sampling":
            messages = [types.SamplingMessage.model_validate(PROMPT["messages"][0])]
            await session.create_message(
                messages, max_tokens=100, related_request_id=context.request_id
            )
        case "test_elicitation":
            await session.elicit_form("Who?", FORM, context.request_id)
        case "test_missing_capability":
            raise MCPError(-32021, "needs sampling", {"requiredCapabilities": {"sampling": {}}})
        case "test_trigger_tool_change":
            await BUS.publish(ToolsListChanged())
        case "test_trigger_prompt_change":
            await BUS.publish(PromptsListChanged())
    result = {"content": CONTENT.get(name, [TEXT]), "isError": name == "test_error_handling"}
    return types.CallToolResult.model_validate(result)


async def list_prompts(context, params):
    return types.ListPromptsResult(prompts=[types.Prompt(name="greeting", description="Hello.")])


async def get_prompt(context, params):
    if params.name == "test_input_required_result_prompt" and not params.input_responses:
        return types.InputRequiredResult.model_validate({"inputRequests": {"user_context": ELICIT}})
    echo = {"type": "text", "text": str(params.arguments)}
    messages = [{"role": "user", "content": each} for each in (echo, IMAGE, RESOURCE)]
    return types.GetPromptResult.model_validate({"messages": messages})


async def set_level(context, params):
    return types.EmptyResult()


async def on_stdio(server):
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    specimen = Server(
        "specimen",
        version="1",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_set_logging_level=set_level,
        on_subscriptions_listen=ListenHandler(BUS),
    )
    if sys.argv[1:]:
        listening = socket.create_server(("127.0.0.1", 0))
        print(f"listening on http://127.0.0.1:{listening.getsockname()[1]}/mcp", file=sys.stderr)
        config = uvicorn.Config(
            specimen.streamable_http_app(), log_level="warning", timeout_graceful_shutdown=1
        )
        uvicorn.Server(config).run([listening])
    else:
        anyio.run(on_stdio, specimen)
