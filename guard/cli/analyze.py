"""`guard analyze`: searches a policy for what it lets through, or proves that there is nothing."""

import functools
from collections.abc import Callable, Sequence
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
from guard.cli._findings import show_analysis
from guard.cli._inputs import as_named_in, open_policy, read_spec, seal_token
from guard.cli._options import FILE, Command, flag, option
from guard.cli._show import say
from guard.common.errors import LimitError
from guard.policy.model import Policy
from guard.policy.plan import Seals
from guard.policy.source import read_text
from guard.session.sessions import misfit_of
from worldstate_providers.exact import dumps

_Files = Sequence[Path]
_STATUS = {"none": 0, "confirmed": 1, "possible": 1, "limit": 2}
_SEAL_KEYS = ("goal", "agent_id", "user", "tools", "budgets")
_DEPTHS = click.IntRange(1, 64)
_HEADING = "# Written by `guard analyze`."


@click.group("analyze")
def command() -> None:
    """Search a policy for what it lets through, or prove that there is nothing.

    The exit status is 0 for a proof that there is nothing, 1 for a finding that is confirmed or
    possible, and 2 if the search hit a limit.
    """


def _subcommand(name: str) -> Callable[[Command], click.Command]:
    def decorate(function: Callable[..., Answer]) -> click.Command:
        @option("--witness", "Write the example as cases for `guard test`.", FILE)
        @flag("--json", "Print the answer as JSON.")
        @functools.wraps(function)
        def run(witness: Path | None, json: bool, **options: Any) -> None:
            if witness:
                _require_replaceable(witness)
            try:
                answer = function(**options)
            except LimitError as error:
                answer = Answer("limit", f"The search stopped: {error}.")
            say(dumps(answer.to_dict())) if json else show_analysis(answer.to_dict())
            if witness:
                files = options["policy"]
                files = [files, *options["news"]] if name == "diff" else files
                _write_witness(witness, answer, [*files])
            raise SystemExit(_STATUS[answer.verdict])

        return command.command(name)(run)

    return decorate


@_subcommand("check")
@click.argument("policy", type=FILE, nargs=-1, required=True)
def check(policy: _Files) -> Answer:
    """Find dead tools, idle conditions, unguarded writes and conflicts."""
    return checking.check(open_policy(policy), datetime.now(UTC))


@_subcommand("diff")
@click.argument("old", type=FILE)
@click.argument("policy", metavar="NEW", type=FILE)
@option("--old FILE", "A further file of OLD. May be repeated.", FILE, to="olds", multiple=True)
@option("--new FILE", "A further file of NEW. May be repeated.", FILE, to="news", multiple=True)
def diff(old: Path, policy: Path, olds: _Files, news: _Files) -> Answer:
    """Find a call that NEW treats more leniently than OLD."""
    return diffing.diff(open_policy([old, *olds]), open_policy([policy, *news]))


@_subcommand("reach")
@click.argument("policy", type=FILE, nargs=-1, required=True)
@option("--tool GLOB", "What the agent is after.")
@option("--after-label LABEL", "Count it only once the session has this.")
@option("--agent ID", "The hijacked agent. By default, each in turn.")
@option("--seal SEAL", "The session's seal, or the spec for an unsigned one.")
@option("--depth", "The most calls in a run: 8, or more for a longer checklist.", _DEPTHS)
@option("--max-spend BUDGET", "Find the most that it could spend.", to="budget")
def reach(
    policy: _Files, tool: str | None, seal: str | None, budget: str | None, **options: Any
) -> Answer:
    """Find how a hijacked agent gets a tool allowed, with no approval."""
    if not (tool or budget):
        raise click.UsageError("give --tool, --max-spend, or both")
    loaded = open_policy(policy)
    seals = () if seal is None else _read_seals(seal, loaded)
    hijack = reaching.Hijack(loaded, tool or "*", seals=seals, **options)
    return reaching.reach(hijack) if budget is None else max_spend(hijack, budget)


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


def _write_witness(path: Path, answer: Answer, policy: _Files) -> None:
    if not (witnesses := answer.witnesses()):
        say(f"There is no witness, so {path} was not written.", err=True)
        return
    path.write_text(_HEADING + "\n" + scenario_text(witnesses, as_named_in(path, policy)), "utf-8")
