"""`guard analyze`: searches a policy for what it lets through, or proves that there is nothing."""

import functools
import os
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from guard import InvalidInputError, Limits, SealError, read_seal
from guard.analysis import check as checking
from guard.analysis import diff as diffing
from guard.analysis import reach as reaching
from guard.analysis.answer import Answer, scenario_text
from guard.analysis.spend import max_spend
from guard.api.core import core_of
from guard.cli._analysis_words import show
from guard.cli._common import open_gate
from guard.cli._seal_input import read_spec, seal_token
from guard.common.errors import LimitError
from guard.common.render import safe
from guard.policy.model import Policy
from guard.policy.plan import Seals
from guard.policy.source import read_text
from guard.session.sessions import misfit_of
from worldstate_providers.exact import dumps

_FILE = click.Path(dir_okay=False, path_type=Path, readable=False)
_STATUS = {"none": 0, "confirmed": 1, "possible": 1, "limit": 2}
_SEAL_KEYS = ("goal", "agent_id", "user", "tools", "budgets")
_HEADING = "# Written by `guard analyze`."


@click.group("analyze")
def command() -> None:
    """Search a policy for what it lets through, or prove that there is nothing.

    The exit status is 0 for a proof that there is nothing, 1 for a finding that is confirmed or
    possible, and 2 if the search hit a limit.
    """


def _subcommand(name: str) -> Callable[[Callable[..., Answer]], click.Command]:
    def decorate(function: Callable[..., Answer]) -> click.Command:
        @click.option("--witness", type=_FILE, help="Write the example as cases for `guard test`.")
        @click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
        @functools.wraps(function)
        def run(witness: Path | None, as_json: bool, **options: Any) -> None:
            if witness:
                _require_replaceable(witness)
            try:
                answer = function(**options)
            except LimitError as error:
                answer = Answer("limit", f"The search stopped: {error}.")
            click.echo(safe(dumps(answer.to_dict()))) if as_json else show(answer.to_dict())
            if witness:
                _write_witness(witness, answer, options["policy"])
            raise SystemExit(_STATUS[answer.verdict])

        return command.command(name)(run)

    return decorate


@_subcommand("check")
@click.argument("policy", type=_FILE)
def check(policy: Path) -> Answer:
    """Find dead tools, idle conditions, unguarded writes and conflicts."""
    return checking.check(_load(policy), datetime.now(UTC))


@_subcommand("diff")
@click.argument("old", type=_FILE)
@click.argument("policy", metavar="NEW", type=_FILE)
def diff(old: Path, policy: Path) -> Answer:
    """Find a call that NEW treats more leniently than OLD."""
    return diffing.diff(_load(old), _load(policy))


@_subcommand("reach")
@click.argument("policy", type=_FILE)
@click.option("--tool", metavar="GLOB", help="What the agent is after.")
@click.option("--after-label", metavar="LABEL", help="Count it only once the session has this.")
@click.option("--agent", metavar="ID", help="The hijacked agent. By default, each in turn.")
@click.option("--seal", metavar="SEAL", help="The session's seal, or the spec for an unsigned one.")
@click.option(
    "--depth",
    type=click.IntRange(1, 64),
    default=reaching.DEPTH,
    show_default=True,
    help="The most calls in a run.",
)
@click.option("--max-spend", "budget", metavar="BUDGET", help="Find the most that it could spend.")
def reach(
    policy: Path, tool: str | None, seal: str | None, budget: str | None, **options: Any
) -> Answer:
    """Find how a hijacked agent gets a tool allowed, with no approval."""
    if not (tool or budget):
        raise click.UsageError("give --tool, --max-spend, or both")
    loaded = _load(policy)
    seals = () if seal is None else _read_seals(seal, loaded)
    hijack = reaching.Hijack(loaded, tool or "*", seals=seals, **options)
    return reaching.reach(hijack) if budget is None else max_spend(hijack, budget)


def _load(path: Path) -> Policy:
    return core_of(open_gate(path)).policy


def _read_seals(given: str, policy: Policy) -> Seals:
    """Whether a seal is signed or in date is not asked: it is judged by what it would permit."""
    if (token := seal_token(given)).startswith("eyJ"):
        chain = read_seal(token).chain()
        seals = [{key: getattr(each, key) for key in _SEAL_KEYS} for each in chain]
        if misfit := next(filter(None, (misfit_of(each, policy) for each in seals)), None):
            raise SealError(f"the seal {misfit}")
        return seals
    spec, source = read_spec(Path(given), policy, needs_goal=False)
    return [{key: getattr(spec, key) for key in _SEAL_KEYS} | {"tools": source.data.get("tools")}]


def _require_replaceable(path: Path) -> None:
    """A slip of the hand must not cost a policy, or cases that somebody wrote."""
    text = read_text(path, Limits().policy_bytes) if path.is_file() else ""
    if text and not text.startswith(_HEADING):
        raise InvalidInputError(f"{path} exists, and is not an earlier witness")


def _write_witness(path: Path, answer: Answer, policy: Path) -> None:
    if not (witnesses := answer.witnesses()):
        click.echo(safe(f"There is no witness, so {path} was not written."), err=True)
        return
    relative = Path(os.path.relpath(policy.resolve(), path.resolve().parent)).as_posix()
    path.write_text(_HEADING + "\n" + scenario_text(witnesses, relative), "utf-8")
