"""`guard serve`: the gate over HTTP."""

import secrets
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from guard import GuardError, Limits
from guard.cli._common import policy_option, shared_store_option, watch_option
from guard.common.render import safe
from guard.policy.spiffe_ids import check_trust_domain
from guard.server.settings import Settings, SpiffeSettings, known_tokens

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


@click.command("serve")
@policy_option
@watch_option
@shared_store_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8787,
    show_default=True,
    help="0 picks a free one.",
)
@click.option(
    "--token",
    envvar="SEALGUARD_TOKEN",
    show_envvar=True,
    help="The host's token, which may do everything. Without it, one is generated and shown.",
)
@click.option("--tokens", type=_FILE, help="Further tokens, each with a name and roles.")
@click.option("--workers", type=click.IntRange(1), default=1, help="Processes to serve from.")
@click.option("--tls-cert", "certificate", type=_FILE, help="Serve HTTPS with this PEM chain.")
@click.option("--tls-key", "key", type=_FILE, help="Its key, unless that is in the same file.")
@click.option("--tls-client-ca", "client_ca", type=_FILE, help="Ask for certificates from this CA.")
@click.option(
    "--max-body",
    type=click.IntRange(1024),
    default=Limits().request_bytes,
    show_default=True,
    metavar="BYTES",
    help="The largest request.",
)
@click.option(
    "--grace",
    "grace_seconds",
    type=click.IntRange(0),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="How long a shutdown waits for requests under way.",
)
@click.option("--public-url", metavar="URL", help="The address for the console and AuthZEN.")
@click.option("--trust-domain", metavar="NAME", help="Accept agents' JWT-SVIDs from this domain.")
@click.option("--spiffe-bundle", type=_FILE, help="Its trust bundle.")
@click.option("--spiffe-socket", metavar="unix:///PATH", help="Or a Workload API that has it.")
@click.option(
    "--audience", default="sealguard", show_default=True, help="The audience an SVID must name."
)
def command(
    policy: Path | None,
    watch: bool,
    store: str,
    token: str | None,
    tokens: Path | None,
    max_body: int,
    public_url: str | None,
    trust_domain: str | None,
    spiffe_bundle: Path | None,
    spiffe_socket: str | None,
    audience: str,
    **listening: Any,
) -> None:
    """Answer requests over HTTP.

    POST /authorize decides a call, and POST /v1/OPERATION does the rest. Callers send
    `Authorization: Bearer TOKEN`. GET /openapi.json describes it all.
    """
    if not all(map(find_spec, ("starlette", "uvicorn", "httptools"))):
        raise GuardError("serving needs the extra: pip install 'sealguard[server]'")
    from guard.server.running import Listener, serve

    listener, spiffe = Listener(**listening), None
    if watch and policy is None:
        raise click.UsageError("--watch-config needs --policy")
    if (listener.key or listener.client_ca) and not listener.certificate:
        raise click.UsageError("--tls-key and --tls-client-ca need --tls-cert")
    if trust_domain or spiffe_bundle or spiffe_socket:
        if not trust_domain or bool(spiffe_bundle) == bool(spiffe_socket):
            raise click.UsageError(
                "SVIDs need --trust-domain, and either --spiffe-bundle or --spiffe-socket"
            )
        domain = check_trust_domain(trust_domain)
        spiffe = SpiffeSettings(domain, audience, spiffe_bundle, spiffe_socket)
    host_token = secrets.token_hex(24) if token is None else token.strip()
    settings = Settings(
        known_tokens(host_token, tokens),
        policy,
        store,
        spiffe,
        Limits(request_bytes=max_body),
        public_url,
        watch=watch,
    )

    def announce(url: str) -> None:
        if listener.host not in _LOOPBACK and not listener.certificate:
            click.echo("Warning: without --tls-cert, tokens cross the network in clear.", err=True)
        if token is None:
            click.echo(f"Host token: {host_token}")
        click.echo(f"Listening on {safe(url)}")
        click.echo(f"Console: {safe((public_url or url).rstrip('/'))}/console/")

    serve(settings, listener, announce)
