"""`guard validate`: a policy's errors and likely mistakes."""

from pathlib import Path
from typing import Any

import click

from guard import InvalidInputError, Limits, PolicyError, Problem
from guard.cli._inputs import open_policy
from guard.cli._options import EXISTING_FILE, flag, option
from guard.cli._show import echo_problems, say
from guard.common.wording import counted
from guard.constraints.text import listing
from guard.policy.lint import lint
from guard.policy.observed import observed_parts
from guard.policy.source import read_text
from guard.policy.tools import Tools, check_tools
from worldstate_providers.exact import DataError, loads

_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")
_DEEPEST_LIST = 200


@click.command("validate")
@click.argument("policies", metavar="[POLICY]...", nargs=-1, type=EXISTING_FILE)
@option(
    "--policy -p FILE",
    "A file of one policy that has several. Each POLICY is checked apart.",
    EXISTING_FILE,
    to="joined",
    multiple=True,
)
@option(
    "--tools",
    "An MCP server's answer to tools/list, as JSON. The policy's names of tools and arguments are "
    "checked against it. Give it once for each server.",
    EXISTING_FILE,
    multiple=True,
)
@flag("--strict", "Fail on warnings too.")
def command(
    policies: tuple[Path, ...], joined: tuple[Path, ...], tools: tuple[Path, ...], strict: bool
) -> None:
    """Check a policy for errors and likely mistakes.

    Each is printed as file:line:column. The exit status is 1 if there is an error.
    """
    if not (policies or joined):
        raise click.UsageError("Missing argument 'POLICY...'.")
    sets = [*((path,) for path in policies), *filter(None, [joined])]
    listed = {name: schema for path in tools for name, schema in _read_tools(path).items()}
    passed = [_validate(paths, listed if tools else None, strict) for paths in sets]
    if not all(passed):
        raise SystemExit(1)


def _read_tools(path: Path) -> Tools:
    """Read the answer to `tools/list`: the whole message, its result, or just the list."""
    limit = Limits().policy_bytes
    try:
        listed: Any = loads(read_text(path, limit), limit, _DEEPEST_LIST)
    except DataError as error:
        raise InvalidInputError(f"{path}: {error}") from None
    for key in ("result", "tools"):
        listed = listed.get(key, listed) if isinstance(listed, dict) else listed
    if not isinstance(listed, list):
        example = '{"tools": [{"name": ..., "inputSchema": ...}]}'
        raise InvalidInputError(f"{path}: expected a list of tools, such as {example}")
    tools = {}
    for number, tool in enumerate(listed, 1):
        tool = tool.get("function", tool) if isinstance(tool, dict) else tool
        if not isinstance(tool, dict) or not isinstance(tool.get("name"), str):
            raise InvalidInputError(f"{path}: tool {number} is not an object with a `name`")
        tools[tool["name"]] = next((tool[key] for key in _SCHEMA_KEYS if key in tool), None)
    return tools


def _validate(paths: tuple[Path, ...], tools: Tools | None, strict: bool) -> bool:
    errors: list[Problem] = []
    warnings: list[Problem] = []
    unlisted: list[str] = []
    observed: list[str] = []
    try:
        policy = open_policy(paths)
    except PolicyError as error:
        errors = error.problems
    else:
        if tools is not None:
            errors, warnings, unlisted = check_tools(policy, tools)
        warnings = sorted([*warnings, *lint(policy)])
        observed = observed_parts(policy)
    echo_problems(errors, "error")
    echo_problems(warnings, "warning")
    if unlisted:
        say(f"note: these tools have no entry, and get `default`: {listing(unlisted)}")
    say(*(f"note: {each}" for each in observed))
    counts = {"error": len(errors), "warning": len(warnings)}
    said = [counted(count, noun) for noun, count in counts.items() if count]
    say(f"{' + '.join(map(str, paths))}: {', '.join(said) or 'ok'}")
    return not errors and not (strict and warnings)
