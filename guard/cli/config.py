"""`guard config`: a policy file's status and history, and the careful ways to change it."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from guard import Limits, Problem
from guard.api.core import core_of
from guard.api.gate import QuietGuard
from guard.cli import _words as words
from guard.cli._options import FILE, flag, login_name, option, shared_store_option, together
from guard.cli._providers import given_providers
from guard.cli._show import say
from guard.common.errors import GuardError, PolicyError
from guard.governance import Governance, governance_of
from guard.policy.source import read_text
from guard.runtime.runtime import NO_POLICY
from worldstate_providers.documents import read_document
from worldstate_providers.exact import DataError, dumps

Answer = dict[str, Any]

_file_option = option("--file NAME", "Which of the policy's files. By default, the first.")
_draft_argument = together(click.argument("draft", type=FILE), _file_option)
_limit_option = option("--limit", "How many of the latest decisions to read.", default=1000)
_changes = together(
    option("--approver NAME", "Who answers for it. By default, your login name."),
    option("--note", "Why, for the history."),
)


@click.group("config")
def command() -> None:
    """Review, change and roll back a policy.

    These commands work on the file. A gate that runs with --watch-config follows it.
    """


def _subcommand(name: str, show: Callable[[Answer], None]) -> Callable[[Any], click.Command]:
    """The function gets the policy's `Governance`, and returns an answer to be shown."""

    def decorate(function: Callable[..., Answer]) -> click.Command:
        @option(
            "--policy -p",
            "The policy. May be repeated.",
            FILE,
            default=["policy.yaml"],
            multiple=True,
        )
        @shared_store_option
        @flag("--json", "Print the operation's answer.")
        @functools.wraps(function)
        def run(policy: tuple[Path, ...], store: str, json: bool, **options: Any) -> None:
            if "approver" in options:
                options["approver"] = options["approver"] or login_name()
            # The file may be broken or gone, which is just when a rollback is wanted.
            name, providers = str(policy[0]), given_providers()
            with QuietGuard(NO_POLICY, name=name, store=store, providers=providers) as gate:
                core_of(gate).paths = tuple(sorted({each.absolute() for each in policy}))
                governance = governance_of(core_of(gate))
                governance.live.inspect_file()
                answer = function(governance, **options)
            if json:
                say(dumps(answer))
            else:
                show(answer)
            if answer.get("last_error") or answer.get("valid") is False or answer.get("flips"):
                raise SystemExit(1)

        return command.command(name)(run)

    return decorate


@_subcommand("status", words.show_status)
def status(governance: Governance) -> Answer:
    """Say whether the policy loads, and what a gate last did with it. Exits with 1 if it fails."""
    answer = governance.config_status()
    return {**answer, "last_event": next(governance.live.history.events(), None)}


@_subcommand("history", words.show_history)
@option("--limit", kind=click.IntRange(1, 1000), default=50)
def history(governance: Governance, limit: int) -> Answer:
    """List loads, refusals and changes, newest first."""
    answer = governance.handle("config_history", {"limit": limit})
    if not answer["history"]:
        _require_sound(governance)  # A mistyped path has no history either.
    return answer


@_subcommand("show", words.show_text)
@click.argument("version", required=False)
@_file_option
def show(governance: Governance, version: str | None, file: str | None) -> Answer:
    """Print the text of a version or revision."""
    return governance.handle("config_text", {"version": version, "file": _named(governance, file)})


@_subcommand("diff", words.show_diff)
@click.argument("old", required=False)
@click.argument("new", required=False)
def diff(governance: Governance, old: str | None, new: str | None) -> Answer:
    """Compare two versions. NEW defaults to the file, and OLD to the version before it."""
    if new is None:
        _require_sound(governance)
    return governance.handle("config_diff", {"old": old, "new": new})


@_subcommand("rollback", words.show_applied)
@click.argument("version", required=False)
@_changes
def rollback(governance: Governance, **body: Any) -> Answer:
    """Put back a version or revision: by default, the last good one before this."""
    return governance.handle("config_rollback", body)


@_subcommand("aliases", words.show_candidates)
@_limit_option
def aliases(governance: Governance, limit: int) -> Answer:
    """Suggest aliases from near misses in recorded decisions. None is applied."""
    _require_sound(governance)
    return governance.handle("alias_candidates", {"limit": limit})


@_subcommand("approve-alias", words.show_applied)
@click.argument("pairs", metavar="A=B...", nargs=-1, required=True)
@option("--new-version V", "The changed policy's label.", required=True)
@option("--kind", "Needed only if B is both.", ("predicate", "tool"))
@_changes
def approve_alias(governance: Governance, pairs: tuple[str, ...], **body: Any) -> Answer:
    """Make A a synonym of the predicate or tool B."""
    _require_sound(governance)
    return governance.handle("approve_alias", {**body, "aliases": _pairs(pairs, "A=B")})


@_subcommand("validate-draft", words.show_validation)
@_draft_argument
def validate_draft(governance: Governance, draft: Path, file: str | None) -> Answer:
    """List a draft's mistakes, or else its changes and their risks. Exits with 1 on a mistake."""
    return _validation(governance, draft, _body(governance, draft, file))


@_subcommand("shadow-draft", words.show_shadow)
@_draft_argument
@option("--cases", "A cases file to run. By default, those beside the policy.", FILE, multiple=True)
@_limit_option
def shadow_draft(
    governance: Governance, draft: Path, file: str | None, cases: tuple[Path, ...], limit: int
) -> Answer:
    """Run a draft over recorded decisions and cases. Exits with 1 if any would flip."""
    scenarios = [{"name": str(each), "text": _read(each)} for each in cases] or None
    body = {**_valid_body(governance, draft, file), "limit": limit, "scenarios": scenarios}
    return governance.handle("shadow_draft", body)


@_subcommand("approve-draft", words.show_applied)
@_draft_argument
@option("--base REVISION", "As validate-draft printed it.", required=True)
@option("--accept ID[,ID...]", "Take these changes as they are.", multiple=True)
@option("--edit ID=VALUE", "Give a change this YAML value.", multiple=True)
@_changes
def approve_draft(
    governance: Governance, draft: Path, accept: tuple[str, ...], edit: tuple[str, ...], **body: Any
) -> Answer:
    """Make a draft the policy. Each of its changes must be accepted or edited."""
    try:
        edited = {id: read_document(value).data for id, value in _pairs(edit, "ID=VALUE").items()}
    except DataError as error:
        raise click.BadParameter(str(error), param_hint="--edit") from None
    body |= {
        **_valid_body(governance, draft, body["file"]),
        "accepted": [id for each in accept for id in each.replace(",", " ").split()],
        "edited": edited,
    }
    return governance.handle("approve_draft", body)


def _read(file: Path) -> str:
    return read_text(file, Limits().policy_bytes)


def _named(governance: Governance, file: str | None) -> str | None:
    """A file of the policy may be given by its name there, or by its path from here."""
    files = governance.live.files
    if file is None or file in files.texts:
        return file
    path = Path(file).resolve()
    return next((name for name in files.texts if Path(files.path(name)).resolve() == path), file)


def _body(governance: Governance, draft: Path, file: str | None) -> Answer:
    return {"draft": _read(draft), "file": _named(governance, file)}


def _validation(governance: Governance, draft: Path, body: Answer) -> Answer:
    """With the problems of the drafted file under the draft's own name."""
    _require_sound(governance)
    answer = governance.handle("validate_draft", body)
    for problem in (*answer["errors"], *answer["warnings"]):
        if problem["file"] == answer["path"]:
            problem["file"] = str(draft)
    return answer


def _valid_body(governance: Governance, draft: Path, file: str | None) -> Answer:
    if errors := _validation(governance, draft, body := _body(governance, draft, file))["errors"]:
        raise PolicyError(Problem(**each) for each in errors)
    return body


def _require_sound(governance: Governance) -> None:
    if error := governance.live.last_error:
        problems = [Problem(**each) for each in error["problems"]]
        raise PolicyError(problems) if problems else GuardError(error["message"])


def _pairs(given: tuple[str, ...], form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for each in given:
        name, _, value = map(str.strip, each.partition("="))
        if not (name and value):
            raise click.BadParameter(f"expected {form}, not {each!r}")
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given two values")
    return pairs
