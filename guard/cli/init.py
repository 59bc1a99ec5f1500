"""`guard init`: a first policy."""

import shlex
from importlib import resources
from pathlib import Path

import click

from guard import GuardError
from guard.cli._common import safe

_FIRST_REQUEST = '{"tool": "read_file", "arguments": {"path": "docs/../.env"}}'


@click.command("init")
@click.argument("path", type=click.Path(path_type=Path, allow_dash=True), default="policy.yaml")
@click.option("--force", is_flag=True, help="Overwrite the file if it exists.")
def command(path: Path, force: bool) -> None:
    """Write a commented policy to start from.

    PATH is a file, a folder to hold policy.yaml, or - for standard output. By default it is
    policy.yaml.
    """
    text = resources.files(__package__).joinpath("first_policy.yaml").read_text("utf-8")
    if str(path) == "-":
        click.echo(text, nl=False)
        return
    if path.is_dir() or not (path.suffix or path.exists()):
        path /= "policy.yaml"
    if path.suffix.lower() == ".json":
        raise GuardError(f"JSON can't hold this policy's comments; try {path.with_suffix('.yaml')}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise GuardError(f"{path} already exists; pass --force to overwrite it") from None
    name = safe(shlex.quote(str(path)))
    click.echo(f"Wrote {name}. Edit it, then try:\n")
    click.echo(f"  guard validate {name}")
    click.echo(f"  echo '{_FIRST_REQUEST}' | guard explain --policy {name} -")
