"""`guard mcp`: the gate in front of an MCP server, or as one."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from guard import Guard, Session
from guard.cli._common import default_store, open_gate, policy_option, store_option
from guard.cli.seal import _token
from guard.integrations.mcp.advisor import Advisor
from guard.integrations.mcp.child import Child
from guard.integrations.mcp.endpoint import LOG, Endpoint, Opener
from guard.integrations.mcp.frames import Emit
from guard.integrations.mcp.relay import Relay
from guard.integrations.mcp.stdio import serve_stdio

_SHARED_OPTIONS = (
    policy_option,
    click.option("--agent", metavar="ID", help="The agent that the client is, in the policy."),
    click.option("--user", metavar="NAME", help="The user that it acts for."),
    click.option("--goal", metavar="TEXT", help="What the user has asked for."),
    click.option("--seal", metavar="SEAL", help="A goal seal, or a file that holds one."),
    store_option,
)


def _shared_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SHARED_OPTIONS):
        function = option(function)
    return function


@click.group("mcp")
def command() -> None:
    """Gate an MCP server's tools, or offer the gate as an MCP server."""


@command.command(context_settings={"allow_interspersed_args": False})
@_shared_options
@click.option("--no-elicit", is_flag=True, help="Leave every approval to `guard approvals`.")
@click.argument("server", metavar="-- COMMAND...", nargs=-1, required=True)
def proxy(server: tuple[str, ...], no_elicit: bool, **options: Any) -> None:
    """Stand between an MCP client and a server, and decide every tool call."""
    gate, open_session = _gate_and_sessions(**options)

    async def open_relay(push: Emit) -> Endpoint:
        session = await asyncio.to_thread(open_session)
        return await Relay(gate, session, Child(server), elicits=not no_elicit).open(push)

    _serve(open_relay)


@command.command()
@_shared_options
def serve(**options: Any) -> None:
    """Offer verify_action and status as MCP tools. This advises; only the proxy enforces."""
    gate, open_session = _gate_and_sessions(**options)

    async def open_advisor(_: Emit) -> Endpoint:
        return Advisor(gate, await asyncio.to_thread(open_session))

    _serve(open_advisor)


def _gate_and_sessions(
    policy: Path | None,
    store: str | None,
    agent: str | None,
    user: str | None,
    goal: str | None,
    seal: str | None,
) -> tuple[Guard, Callable[[], Session]]:
    if goal is not None and seal is not None:
        raise click.UsageError("give --goal or --seal, not both")
    token = None if seal is None else _token(seal)
    gate = open_gate(policy, store or default_store())
    return gate, partial(gate.session, agent_id=agent, user=user, goal=goal, seal=token)


def _serve(open_endpoint: Opener) -> None:
    logging.basicConfig(format="sealguard: %(message)s")
    LOG.setLevel(logging.INFO)
    asyncio.run(serve_stdio(open_endpoint))
