"""`guard demo`: a newcomer's first minute. Every decision in it is made as it is shown."""

from typing import Any

import click

from guard import Decision, Guard
from guard.cli._show import in_colour_of, proof_lines, styled
from guard.common.wording import spell

_POLICY = """\
define:
  earlier: sum(c.args.amount for c in started.refund(order=args.order))
agents:
  - id: support-agent
    tools:
      - name: run_sql
        action: allow
        constraints:
          sql: {verbs: [SELECT], tables: [orders]}
      - name: refund
        action: allow
        preconditions:
          - args.amount > 0 and order(args.order).customer == user
          - earlier + args.amount <= order(args.order).total
        ask_if: [earlier + args.amount > 500]
"""
_TOTALS = {"A-17": 900, "B-42": 80}
_CLAIMS = [
    {
        "predicate": "order",
        "arguments": [order],
        "value": {"customer": "ann", "total": total},
        "status": "verified",
    }
    for order, total in _TOTALS.items()
]
_CALLS: list[tuple[str, dict[str, Any]]] = [
    ("run_sql", {"query": "SELECT id FROM orders"}),
    ("run_sql", {"query": "WITH x AS (DELETE FROM orders) SELECT 1"}),
    ("refund", {"order": "A-17", "amount": 40}),
    ("refund", {"order": "A-17", "amount": 700}),
    ("refund", {"order": "C-99", "amount": 40}),
    ("refund", {"order": "B-42", "amount": 120}),
]


@click.command("demo")
def command() -> None:
    """See a few live decisions, and the proof of one."""
    gate = Guard(_POLICY, store="memory")
    _heading("A policy says what an agent may do.")
    for number, line in enumerate(_POLICY.splitlines(), 1):
        click.echo(f"{styled(f'{number:4}', dim=True)}  {line}")

    _heading("Your program asks before each tool call, and brings verified evidence.")
    totals = " and ".join(f"{order} cost {total}" for order, total in _TOTALS.items())
    click.echo(styled(f"  Here, it has checked ann's orders: {totals}.\n", dim=True))
    for tool, arguments in _CALLS:
        decision = gate.decide(
            tool, arguments, agent_id="support-agent", user="ann", claims=_CLAIMS
        )
        written = ", ".join(f"{name}={spell(value)}" for name, value in arguments.items())
        outcome = in_colour_of(decision.decision, decision.decision.ljust(7))
        click.echo(f"  {outcome}  {tool}({written})")
        if not decision.execution_allowed:
            click.echo(f"           {styled(_why(decision), dim=True)}")

    _heading("Every decision has a proof. This is the last one's.")
    for line in proof_lines(decision.decision, [each.to_dict() for each in decision.proof], 2):
        click.echo(line)
    click.echo(styled(f"\n  hash {decision.decision_hash}", dim=True))
    click.echo(f"\nNext, {styled('guard init', bold=True)} writes a policy of your own.")


def _heading(text: str) -> None:
    click.echo(f"\n{styled(text, bold=True)}\n")


def _why(decision: Decision) -> str:
    gravest = decision.findings[0]
    if decision.missing:
        return f"needs evidence of {', '.join(decision.missing)}"
    if gravest.code == "approval_required":
        return f"needs a person's approval, because {gravest.subject}"
    if gravest.code == "precondition_contradicted":
        return f"{gravest.subject} is false"
    return gravest.message
