"""`guard init`: a first policy."""

import shlex
from importlib import resources
from pathlib import Path

import click

from guard import GuardError
from guard.cli._options import default_store, flag, option
from guard.common.render import safe

_FIRST_REQUEST = '{"tool": "read_file", "arguments": {"path": "docs/../.env"}}'


class _TakesServer(click.Command):
    """Click drops `--`, and could then not tell PATH from the first word of the command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        own, server = (args[:at], args[at + 1 :]) if "--from-mcp" in args[:at] else (args, None)
        if server == [] and not {*ctx.help_option_names} & {*own}:
            ctx.fail("give the server's command after --, as in: --from-mcp -- mcp-server-git")
        rest = super().parse_args(ctx, own)
        ctx.params["from_mcp"] = server
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@click.command("init", cls=_TakesServer)
@click.argument("path", type=click.Path(path_type=Path, allow_dash=True), default="policy.yaml")
@flag("--force", "Overwrite the file if it exists.")
@flag("--from-mcp", "Draft it from the tools of the MCP server that COMMAND starts.")
@flag("--from-audit", "Draft it from the calls in the audit log.")
@option(
    "--store URL", "The store that holds that log. By default, the one that `guard serve` uses."
)
def command(
    path: Path, force: bool, from_mcp: list[str] | None, from_audit: bool, store: str | None
) -> None:
    """Write a commented policy to start from.

    PATH is a file, a folder to hold policy.yaml, or - for standard output. By default it is
    policy.yaml.
    """
    if from_mcp and from_audit:
        raise click.UsageError("give --from-mcp or --from-audit, not both")
    if store is not None and not from_audit:
        raise click.UsageError("--store goes with --from-audit")
    file = None if str(path) == "-" else _file_at(path, force)
    if from_mcp:
        from guard.governance.drafting.listed import draft_from_tools
        from guard.integrations.mcp.listing import list_tools

        text = draft_from_tools(list_tools(from_mcp))
    elif from_audit:
        from guard.cli._audit_run import open_log
        from guard.governance.drafting.observed import draft_from_log

        text = draft_from_log(open_log(default_store() if store is None else store, None))
    else:
        text = resources.files(__package__).joinpath("first_policy.yaml").read_text("utf-8")
    if file is None:
        click.echo(text, nl=False)
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w" if force else "x", encoding="utf-8") as opened:
        opened.write(text)
    name = safe(shlex.quote(str(file)))
    click.echo(f"Wrote {name}. Edit it, then try:\n")
    click.echo(f"  guard validate {name}")
    if from_mcp:
        click.echo(f"  guard mcp proxy --policy {name} -- {safe(shlex.join(from_mcp))}")
    elif not from_audit:
        click.echo(f"  echo '{_FIRST_REQUEST}' | guard explain --policy {name} -")


def _file_at(path: Path, force: bool) -> Path:
    if path.is_dir() or not (path.suffix or path.exists()):
        path /= "policy.yaml"
    if path.suffix.lower() == ".json":
        raise GuardError(f"JSON can't hold this policy's comments; try {path.with_suffix('.yaml')}")
    if path.exists() and not force:
        raise GuardError(f"{path} already exists; pass --force to overwrite it")
    return path
