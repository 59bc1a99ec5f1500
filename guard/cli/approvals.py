"""`guard approvals`: see the calls that wait for a person, and answer them."""

from collections.abc import Iterator
from typing import Any

import click

from guard import Guard
from guard.api.core import core_of
from guard.api.protocol import perform
from guard.cli._inputs import open_gate, open_store
from guard.cli._options import flag, option, shared_store_option, together
from guard.common.render import visible
from guard.common.wording import brief, spell
from guard.evidence.steps import run
from guard.session.approvals import Approval, in_words
from worldstate_providers.exact import dumps

_STATUSES = ("pending", "granted", "rejected", "expired", "used", "standing", "all")

_about_one = together(click.argument("approval_id", metavar="ID"), shared_store_option)
_as_json = flag("--json", "Print one JSON object a line.", to="as_json")
_answering = together(
    option("--approver NAME", "Who is answering.", required=True),
    option("--role ROLE", "A role they hold. May be repeated.", to="roles", multiple=True),
    option("--note TEXT", "Why. The agent is told the note of a rejection."),
)


@click.group("approvals")
def command() -> None:
    """See the calls that wait for a person, and answer them.

    Names and roles are taken at their word: whoever can write to the store can approve.
    """


@command.command("list")
@shared_store_option
@option("--status", kind=_STATUSES, default="pending")
@_as_json
def list_(store: str, status: str, as_json: bool) -> None:
    """List approvals, oldest first. Long arguments are cut short: `show` has them whole."""
    found = _gate(store).approvals(None if status == "all" else status)
    for each in found:
        who = spell(each["agent_id"]) + (f" for {spell(each['user'])}" if each["user"] else "")
        call = f"{spell(each['tool'])} {brief(each['arguments'])}"
        _echo(dumps(each) if as_json else f"{each['id']}  {each['status']}  {who}: {call}")
    if not found:
        click.echo("no approvals" if status == "all" else f"no {status} approvals", err=True)


@command.command()
@_about_one
@_as_json
def show(approval_id: str, store: str, as_json: bool) -> None:
    """Show exactly what would run, and why it needs approval."""
    runtime = core_of(_gate(store)).runtime
    [approval] = run(perform(runtime, "list_approvals", {"approval_id": approval_id}))["approvals"]
    for line in [dumps(approval)] if as_json else _lines(approval):
        _echo(line)


@command.command()
@_about_one
@_answering
@option(
    "--scope",
    "With `session`, the same call may run again until its session ends.",
    ("once", "session"),
    default="once",
)
@flag("--overrule", "Lift the approval's rejection.")
def approve(store: str, **answer: Any) -> None:
    """Approve a call. It is allowed when the host asks again."""
    _report(_gate(store).approve(**answer))


@command.command()
@_about_one
@_answering
def reject(store: str, **answer: Any) -> None:
    """Reject a call. It is then denied until the approval would have expired."""
    _report(_gate(store).approve(**answer, granted=False))


def _gate(store: str) -> Guard:
    """An approval holds all that answering it needs, so the gate's policy doesn't matter."""
    open_store(store).close()
    return open_gate(None, store)


def _report(approval: Approval) -> None:
    lacking = in_words(approval["outstanding"])
    waits = f"; it still needs {lacking}" if approval["status"] == "pending" else ""
    _echo(f"{approval['id']} is {approval['status']}{waits}")


def _lines(approval: Approval) -> Iterator[str]:
    scope = f" ({approval['scope']})" if approval["status"] == "granted" else ""
    yield f"approval {approval['id']}: {approval['status']}{scope}"
    for name in ("agent_id", "user", "session", "tool"):
        yield f"  {name.removesuffix('_id'):<9} {spell(approval[name])}"
    for name, value in approval["arguments"].items():
        yield f"  argument  {spell(name)}: {spell(value)}"
    for name in approval["redacted"]:
        yield f"  argument  {spell(name)} is redacted"
    for finding in approval["findings"]:
        place = f" ({finding['at']})" if finding.get("at") else ""
        yield f"  because   {finding['message']}{place}"
    yield f"  needs     {in_words(approval) or 'no role'}"
    for each in approval["approvers"]:
        via = f" via {spell(each['via'])}" if "via" in each else ""
        yield f"  answered  {spell(each['name'])} as {spell(each['roles'])}{via}"
    if approval["note"]:
        yield f"  note      {spell(approval['note'])}"
    yield f"  asked     {approval['created_at']}"
    yield f"  expires   {approval['expires_at']}"


def _echo(line: str) -> None:
    click.echo(visible(line))
