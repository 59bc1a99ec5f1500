"""`guard mcp`: the gate in front of an MCP server, or as one."""

import asyncio
import difflib
import gc
import ipaddress
import json
import logging
import re
import socket
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import ada_url
import click

from guard import GuardError, Session
from guard.api.core import core_of
from guard.cli._inputs import open_gate, open_store, seal_token
from guard.cli._options import (
    flag,
    login_name,
    option,
    service_options,
    shared_store_option,
    together,
)
from guard.common.render import visible
from guard.common.wording import brief
from guard.evidence.steps import in_thread
from guard.integrations.mcp import identity, pins
from guard.integrations.mcp.advisor import Advisor
from guard.integrations.mcp.caller import Caller, join
from guard.integrations.mcp.child import Child, located
from guard.integrations.mcp.endpoint import LOG, Endpoint, Opener, Upstream
from guard.integrations.mcp.frames import Emit
from guard.integrations.mcp.relay import Relay
from guard.integrations.mcp.stdio import serve_stdio

_TOKEN_VARIABLE = "SEALGUARD_MCP_TOKEN"
_ADDRESS = re.compile(r"(?:\[(.+)\]:|([^:]+):)?([0-9]{1,5})")
_HEADER = re.compile(r"([A-Za-z0-9_-]+): *([ -~]*?) *")

_shared_options = together(
    service_options,
    option("--agent ID", "The agent that the client is, in the policy.", to="agent_id"),
    option("--user NAME", "The user that it acts for."),
    option("--goal TEXT", "What the user has asked for."),
    option("--seal SEAL", "A goal seal, or a file that holds one."),
    option(
        "--session NAME",
        "Share this session with the other proxies on the store, and keep it over restarts.",
        envvar="SEALGUARD_MCP_SESSION",
    ),
    option(
        "--listen [HOST:]PORT",
        "Serve Streamable HTTP at /mcp, and not stdio. The host defaults to 127.0.0.1.",
    ),
    option(
        "--token",
        "The bearer token that HTTP clients must send. Needed beyond loopback.",
        envvar=_TOKEN_VARIABLE,
    ),
    option(
        "--allow-host NAME",
        "A further name that HTTP clients reach the listener by. May be repeated.",
        multiple=True,
    ),
)


@click.group("mcp")
def command() -> None:
    """Gate an MCP server's tools, or offer the gate as an MCP server."""


@command.command(context_settings={"allow_interspersed_args": False})
@_shared_options
@flag("--no-elicit", "Leave every approval to `guard approvals`.")
@option("--name NAME", "What the server's tools are pinned under. By default, its command or URL.")
@option("--upstream URL", "A Streamable HTTP server, in place of COMMAND.")
@option(
    "--upstream-token", "The bearer token to send to it.", envvar="SEALGUARD_MCP_UPSTREAM_TOKEN"
)
@option("--header 'NAME: VALUE'", "A header to send to it. May be repeated.", multiple=True)
@click.argument("server", metavar="[-- COMMAND...]", nargs=-1)
def proxy(
    server: tuple[str, ...],
    upstream: str | None,
    upstream_token: str | None,
    header: tuple[str, ...],
    no_elicit: bool,
    name: str | None,
    **options: Any,
) -> None:
    """Stand between an MCP client and a server, and decide every call."""
    if bool(server) == bool(upstream):
        raise click.UsageError("give the server's command after --, or else --upstream URL")
    if server and header:
        raise click.UsageError("--header goes with --upstream")
    bearer = [f"Authorization: Bearer {upstream_token}"] if upstream_token else []
    connect: Callable[[], Upstream] = (
        _remote(upstream, [*header, *bearer]) if upstream else partial(Child, located(server))
    )
    known_as = identity.at_url(upstream) if upstream else identity.run_by(server)
    if name:
        known_as = pins.Server(name, name)

    async def open_relay(session: Session, push: Emit) -> Endpoint:
        caller = Caller(core_of(session), session.id, options["agent_id"], bool(options["session"]))
        return await Relay(caller, connect(), known_as, elicits=not no_elicit).open(push)

    _serve(open_relay, **options)


@command.command()
@_shared_options
def serve(**options: Any) -> None:
    """Offer verify_action and status as MCP tools. This advises; only the proxy enforces."""

    async def open_advisor(session: Session, _: Emit) -> Endpoint:
        return Advisor(session, options["agent_id"])

    _serve(open_advisor, **options)


@command.command()
@shared_store_option
@option(
    "--accept ID", "Accept the change that was shown with this id. May be repeated.", multiple=True
)
def pin(store: str, accept: tuple[str, ...]) -> None:
    """Show how servers have changed their tools' definitions, and ask whether to accept that.

    The exit status is 1 while any tool is still withheld.
    """
    opened = open_store(store)
    with opened.reading() as reader:
        waiting = {each.id: each for each in pins.changes(reader)}
    if unknown := set(accept) - waiting.keys():
        raise GuardError(
            f"no change {brief(min(unknown))} is waiting; the tool may have changed again"
        )
    if not waiting:
        click.echo("no tool has changed")
    for id in list(dict.fromkeys(accept) or waiting):
        for line in _shown(waiting[id]):
            click.echo(visible(line))
        try:
            if not (accept or click.confirm("Accept it?")):
                continue
        except click.Abort:
            click.echo(f"\nTo accept it: guard mcp pin --accept {id}\n")
            continue
        opened.run(partial(pins.accept, change=waiting.pop(id), by=login_name()))
        click.echo("accepted\n")
    click.get_current_context().exit(bool(waiting))


def _shown(change: pins.Change) -> Iterator[str]:
    """The whole definition as JSON, so that no text in it can pose as a line of the display."""
    old, new = (
        json.dumps(json.loads(each or ""), indent=2, ensure_ascii=False).split("\n")
        for each in (change.pinned, change.changed)
    )
    yield f"change {change.id}: the tool {brief(change.tool)} of {brief(change.server)}"
    yield from list(difflib.unified_diff(old, new, n=len(old) + len(new), lineterm=""))[3:]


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


def _serve(
    make: Callable[[Session, Emit], Awaitable[Endpoint]],
    policy: tuple[Path, ...],
    store: str,
    watch: bool,
    listen: str | None,
    token: str | None,
    allow_host: tuple[str, ...],
    session: str | None,
    **who: Any,
) -> None:
    if who["goal"] is not None and who["seal"] is not None:
        raise click.UsageError("give --goal or --seal, not both")
    logging.basicConfig(format="sealguard: %(message)s")
    LOG.setLevel(logging.INFO)
    if who["seal"] is not None:
        who["seal"] = seal_token(who["seal"])
    gate = open_gate(policy, store, watch=watch)
    opener = Opener(partial(gate.asession, **who), make)
    if session is not None:
        if not core_of(gate).runtime.store.is_durable:
            raise click.UsageError("--session needs a store that processes can share")
        opener = Opener(partial(in_thread, partial(join, gate, session, **who)), make, True)
    if listen is None:
        _run(serve_stdio(opener))
    else:
        _listen(opener, listen, token, allow_host)


def _listen(opener: Opener, address: str, token: str | None, hosts: tuple[str, ...]) -> None:
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise GuardError("--listen needs the server extra: pip install 'sealguard[server]'")
    from guard.integrations.mcp.listener import serve_http

    if not (found := _ADDRESS.fullmatch(address)) or int(found[3]) > 65535:
        raise click.UsageError("--listen takes PORT or HOST:PORT")
    host = found[1] or found[2] or "127.0.0.1"
    if not token and not _is_loopback(host):
        raise click.UsageError(f"listening beyond loopback needs --token or {_TOKEN_VARIABLE}")
    family, shown = (socket.AF_INET6, f"[{host}]") if found[1] else (socket.AF_INET, host)
    with socket.create_server((host, int(found[3])), family=family) as listening:
        # Asyncio sets this only on the sockets that it makes. Without it, an event waits 40 ms.
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        async def serve() -> None:
            await opener.leave(await opener.session())  # A bad seal is reported now.
            LOG.info("listening on http://%s:%d/mcp", shown, listening.getsockname()[1])
            await serve_http(opener, listening, [host, *hosts], token)

        _run(serve())


def _run(serving: Coroutine[Any, Any, None]) -> None:
    gc.freeze()  # Or each full collection goes through every module again.
    gc.set_threshold(2000, 10, 200)
    (import_module("uvloop") if find_spec("uvloop") else asyncio).run(serving)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
