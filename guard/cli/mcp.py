"""`guard mcp`: the gate in front of an MCP server, or as one."""

import asyncio
import ipaddress
import logging
import re
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import ada_url
import click

from guard import GuardError, Session
from guard.cli._common import open_gate, policy_option, shared_store_option, watch_option
from guard.cli._seal_input import seal_token
from guard.integrations.mcp.advisor import Advisor
from guard.integrations.mcp.child import Child, located
from guard.integrations.mcp.endpoint import LOG, Endpoint, Opener
from guard.integrations.mcp.frames import Emit
from guard.integrations.mcp.relay import Relay
from guard.integrations.mcp.stdio import serve_stdio
from guard.integrations.mcp.upstream import Upstream

_TOKEN_VARIABLE = "SEALGUARD_MCP_TOKEN"
_ADDRESS = re.compile(r"(?:\[(.+)\]:|([^:]+):)?([0-9]{1,5})")
_HEADER = re.compile(r"([A-Za-z0-9_-]+): *([ -~]*?) *")

_SHARED_OPTIONS = (
    policy_option,
    watch_option,
    click.option("--agent", metavar="ID", help="The agent that the client is, in the policy."),
    click.option("--user", metavar="NAME", help="The user that it acts for."),
    click.option("--goal", metavar="TEXT", help="What the user has asked for."),
    click.option("--seal", metavar="SEAL", help="A goal seal, or a file that holds one."),
    shared_store_option,
    click.option(
        "--listen",
        metavar="[HOST:]PORT",
        help="Serve Streamable HTTP at /mcp, and not stdio. The host defaults to 127.0.0.1.",
    ),
    click.option(
        "--token",
        envvar=_TOKEN_VARIABLE,
        show_envvar=True,
        help="The bearer token that HTTP clients must send. Needed beyond loopback.",
    ),
    click.option(
        "--allow-host",
        "hosts",
        multiple=True,
        metavar="NAME",
        help="A further name that HTTP clients reach the listener by. May be repeated.",
    ),
)


@dataclass(frozen=True)
class _Options:
    policy: Path | None
    watch: bool
    agent: str | None
    user: str | None
    goal: str | None
    seal: str | None
    store: str
    listen: str | None
    token: str | None
    hosts: tuple[str, ...]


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
@click.option("--upstream", metavar="URL", help="A Streamable HTTP server, in place of COMMAND.")
@click.option(
    "--upstream-token",
    metavar="TEXT",
    envvar="SEALGUARD_MCP_UPSTREAM_TOKEN",
    show_envvar=True,
    help="The bearer token to send to it.",
)
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="A header to send to it. May be repeated.",
)
@click.argument("server", metavar="[-- COMMAND...]", nargs=-1)
def proxy(
    server: tuple[str, ...],
    upstream: str | None,
    upstream_token: str | None,
    headers: tuple[str, ...],
    no_elicit: bool,
    **options: Any,
) -> None:
    """Stand between an MCP client and a server, and decide every tool call."""
    if bool(server) == bool(upstream):
        raise click.UsageError("give the server's command after --, or else --upstream URL")
    if server and headers:
        raise click.UsageError("--header goes with --upstream")
    bearer = [f"Authorization: Bearer {upstream_token}"] if upstream_token else []
    connect: Callable[[], Upstream] = (
        _remote(upstream, [*headers, *bearer]) if upstream else partial(Child, located(server))
    )

    async def open_relay(session: Session, push: Emit) -> Endpoint:
        return await Relay(session, connect(), elicits=not no_elicit).open(push)

    _serve(open_relay, _Options(**options))


@command.command()
@_shared_options
def serve(**options: Any) -> None:
    """Offer verify_action and status as MCP tools. This advises; only the proxy enforces."""

    async def open_advisor(session: Session, _: Emit) -> Endpoint:
        return Advisor(session)

    _serve(open_advisor, _Options(**options))


def _remote(url: str, lines: list[str]) -> Callable[[], Upstream]:
    from guard.integrations.mcp.remote import Remote

    if not (url.lower().startswith(("http://", "https://")) and ada_url.check_url(url)):
        raise click.UsageError("--upstream takes a URL that starts with http:// or https://")
    headers = {}
    for line in lines:
        if not (found := _HEADER.fullmatch(line)):
            raise click.UsageError("a header is 'NAME: VALUE'; it and a token are ASCII")
        headers[found[1].lower()] = found[2]
    return partial(Remote, ada_url.normalize_url(url), headers)


def _serve(make: Callable[[Session, Emit], Awaitable[Endpoint]], options: _Options) -> None:
    if options.goal is not None and options.seal is not None:
        raise click.UsageError("give --goal or --seal, not both")
    logging.basicConfig(format="sealguard: %(message)s")
    LOG.setLevel(logging.INFO)
    seal = None if options.seal is None else seal_token(options.seal)
    gate = open_gate(options.policy, options.store, watch=options.watch)
    who = {"agent_id": options.agent, "user": options.user, "goal": options.goal, "seal": seal}
    opener = Opener(partial(gate.asession, **who), make)
    if options.listen is None:
        asyncio.run(serve_stdio(opener))
    else:
        gate.session(**who).close()  # A bad seal is reported now, and not to the first client.
        _listen(opener, options.listen, options)


def _listen(opener: Opener, address: str, options: _Options) -> None:
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise GuardError("--listen needs the server extra: pip install 'sealguard[server]'")
    from guard.integrations.mcp.listener import serve_http

    if not (found := _ADDRESS.fullmatch(address)) or int(found[3]) > 65535:
        raise click.UsageError("--listen takes PORT or HOST:PORT")
    host = found[1] or found[2] or "127.0.0.1"
    if not options.token and not _is_loopback(host):
        raise click.UsageError(f"listening beyond loopback needs --token or {_TOKEN_VARIABLE}")
    family, shown = (socket.AF_INET6, f"[{host}]") if found[1] else (socket.AF_INET, host)
    with socket.create_server((host, int(found[3])), family=family) as listening:
        # Asyncio sets this only on the sockets that it makes. Without it, an event waits 40 ms.
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        LOG.info("listening on http://%s:%d/mcp", shown, listening.getsockname()[1])
        asyncio.run(serve_http(opener, listening, [host, *options.hosts], options.token))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
