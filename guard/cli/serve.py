"""`guard serve`: the gate over HTTP."""

import secrets
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
from click import IntRange

from guard import GuardError, Limits, SigningKey
from guard.cli._options import EXISTING_FILE, option, service_options
from guard.cli._providers import provider_names
from guard.cli._show import say
from guard.common.render import safe
from guard.policy.spiffe_ids import check_trust_domain
from guard.server.settings import AGENT_QUOTA, QUOTA, Quota, Settings, SpiffeSettings, known_tokens

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


@click.command("serve")
@service_options
@option("--host", "The address to listen on.", default="127.0.0.1")
@option("--port", "0 picks a free one.", IntRange(0, 65535), default=8787)
@option(
    "--token",
    "The host's token, which may do everything. Without it, one is generated and shown.",
    envvar="SEALGUARD_TOKEN",
)
@option("--tokens", "Further tokens, each with a name and roles.", EXISTING_FILE)
@option("--workers", "Processes to serve from.", IntRange(1), default=1)
@option("--tls-cert", "Serve HTTPS with this PEM chain.", EXISTING_FILE, to="certificate")
@option("--tls-key", "Its key, unless that is in the same file.", EXISTING_FILE, to="key")
@option("--tls-client-ca", "Ask for certificates from this CA.", EXISTING_FILE, to="client_ca")
@option("--max-body BYTES", "The largest request.", IntRange(1024), default=Limits().request_bytes)
@option(
    "--grace SECONDS", "How long a shutdown waits for requests under way.", IntRange(0), default=30
)
@option(
    "--max-concurrent N",
    "Requests that one token may have under way in a worker.",
    IntRange(1),
    default=QUOTA.concurrent,
)
@option("--max-rate N", "Requests that it may send a second.", IntRange(1), default=QUOTA.rate)
@option(
    "--agent-max-concurrent N",
    "As --max-concurrent, for a session's token or an SVID.",
    IntRange(1),
    default=AGENT_QUOTA.concurrent,
)
@option("--agent-max-rate N", "As --max-rate, for those.", IntRange(1), default=AGENT_QUOTA.rate)
@option("--public-url URL", "The address for the console and AuthZEN.")
@option("--trust-domain NAME", "Accept agents' JWT-SVIDs from this domain.")
@option("--spiffe-bundle", "Its trust bundle.", EXISTING_FILE)
@option("--spiffe-socket unix:///PATH", "Or a Workload API that has it.")
@option("--audience", "The audience an SVID must name.", default="sealguard")
@option("--seal-key", "Lets hosts issue goal seals, signed with this key.", EXISTING_FILE)
@option(
    "--audit-key",
    "Signs the audit log. Without it, a key is made beside the store's own.",
    EXISTING_FILE,
    envvar="SEALGUARD_AUDIT_KEY_FILE",
)
@option("--checkpoint-every SECONDS", "How often to sign. 0 is never.", IntRange(0), default=60)
@option("--checkpoint-to FILE|URL", "Send each checkpoint there. May be repeated.", multiple=True)
def command(
    policy: tuple[Path, ...],
    watch: bool,
    store: str,
    token: str | None,
    tokens: Path | None,
    max_body: int,
    max_concurrent: int,
    max_rate: int,
    agent_max_concurrent: int,
    agent_max_rate: int,
    public_url: str | None,
    trust_domain: str | None,
    spiffe_bundle: Path | None,
    spiffe_socket: str | None,
    audience: str,
    seal_key: Path | None,
    audit_key: Path | None,
    checkpoint_every: int,
    checkpoint_to: tuple[str, ...],
    **listening: Any,
) -> None:
    """Answer requests over HTTP.

    POST /authorize decides a call, and POST /v1/OPERATION does the rest. Callers send
    `Authorization: Bearer TOKEN`. GET /openapi.json describes it all.
    """
    if not all(map(find_spec, ("starlette", "uvicorn", "httptools"))):
        raise GuardError("serving needs the extra: pip install 'sealguard[server]'")
    from guard.server.running import Listener, serve
    from guard.server.signing import Signing

    listener, spiffe = Listener(**listening), None
    if watch and not policy:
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
    if seal_key:
        SigningKey.load(seal_key)  # So that a bad file is named once, and not by each worker.
    host_token = secrets.token_hex(24) if token is None else token.strip()
    known, limits = known_tokens(host_token, tokens), Limits(request_bytes=max_body)
    quotas = Quota(max_concurrent, max_rate), Quota(agent_max_concurrent, agent_max_rate)
    settings = Settings(known, policy, store, spiffe, limits, public_url, watch, *quotas, seal_key)
    settings = replace(settings, providers=provider_names())
    signing = Signing(store, audit_key, checkpoint_every, checkpoint_to)

    def announce(url: str) -> None:
        if listener.host not in _LOOPBACK and not listener.certificate:
            click.echo("Warning: without --tls-cert, tokens cross the network in clear.", err=True)
        if token is None:
            click.echo(f"Host token: {host_token}")
        click.echo(f"Listening on {safe(url)}")
        click.echo(f"Console: {safe((public_url or url).rstrip('/'))}/console/")
        say(*signing.start())

    with closing(signing):
        serve(settings, listener, announce)
