"""`guard spiffe`: agents' SPIFFE IDs, and SVIDs from a Workload API."""

from pathlib import Path

import click

from guard.api.core import core_of
from guard.cli._inputs import open_gate
from guard.cli._options import option, policy_option
from guard.cli._show import say
from guard.common.files import replacing
from guard.common.render import safe
from guard.globs import is_glob
from guard.integrations.spiffe import Issuer
from guard.integrations.spiffe_workload import WorkloadApi

_socket_option = option(
    "--socket unix:///PATH", "The Workload API.", envvar="SPIFFE_ENDPOINT_SOCKET", required=True
)


@click.group("spiffe")
def command() -> None:
    """Show agents' SPIFFE IDs, and fetch SVIDs."""


@command.command("ids")
@policy_option
@option("--trust-domain NAME", "Such as shop.example.", required=True)
@click.argument("agents", metavar="[AGENT]...", nargs=-1)
def ids(policy: tuple[Path, ...], trust_domain: str, agents: tuple[str, ...]) -> None:
    """Print the ID to register for each AGENT, or for each that the policy names."""
    gate = open_gate(policy)
    issuer = Issuer(gate, trust_domain)
    named = (
        agent.id for agent in core_of(gate).policy.agents if agent.grants and not is_glob(agent.id)
    )
    if not (wanted := dict.fromkeys(agents or named)):
        raise click.UsageError("the policy has only globs for agents; name an AGENT")
    for agent_id in wanted:
        click.echo(f"{issuer.id_for(agent_id)}  {safe(agent_id)}")


@command.command("token")
@_socket_option
@option("--audience", "The server's audience.", default="sealguard")
def token(socket: str, audience: str) -> None:
    """Print a JWT-SVID for this workload, to send as a bearer token."""
    say(WorkloadApi(socket).jwt_svid(audience))


@command.command("fetch")
@_socket_option
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def fetch(socket: str, folder: Path) -> None:
    """Write this workload's X.509-SVID to FOLDER, as svid.pem, svid.key and bundle.pem."""
    identity = WorkloadApi(socket).x509_identity()
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (
        ("svid.key", identity.private_key),
        ("svid.pem", identity.certificates),
        ("bundle.pem", identity.bundle),
    ):
        with replacing(folder / name) as file:
            file.write(content)
    click.echo(identity.spiffe_id)
