"""`guard schema`: the policy's JSON Schema."""

import json

import click

from guard.policy.json_schema import policy_schema


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of a policy, for editors."""
    click.echo(json.dumps(policy_schema(), indent=2, ensure_ascii=False))
