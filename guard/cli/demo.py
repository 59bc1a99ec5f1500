"""`guard demo`: a newcomer's first minute. Every decision in it is made as it is shown."""

from typing import Any

import click

from guard import Decision, Guard
from guard._spelling import spell
from guard.cli._show import in_colour_of, proof_lines, styled

_POLICY = """\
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
          - order(args.order).total >= args.amount
        ask_if:
          - args.amount > 500
"""
_ORDER = {
    "predicate": "order",
    "arguments": ["A-17"],
    "value": {"total": 900},
    "status": "verified",
    "source": "orders-db",
}
_CALLS: list[tuple[str, dict[str, Any]]] = [
    ("run_sql", {"query": "SELECT id FROM orders"}),
    ("run_sql", {"query": "SELECT id FROM orders; DROP TABLE orders"}),
    ("refund", {"order": "A-17", "amount": 40}),
    ("refund", {"order": "A-17", "amount": 700}),
    ("refund", {"order": "B-99", "amount": 40}),
    ("refund", {"order": "A-17", "amount": 2500}),
]


@click.command("demo")
def command() -> None:
    """See a few live decisions, and the proof of one."""
    gate = Guard(_POLICY)
    _heading("A policy says what an agent may do.")
    for number, line in enumerate(_POLICY.splitlines(), 1):
        click.echo(f"{styled(f'{number:4}', dim=True)}  {line}")

    _heading("Your program asks before each tool call, and brings verified evidence.")
    click.echo(styled("  Here, orders-db says that order A-17 has a total of 900.\n", dim=True))
    for tool, arguments in _CALLS:
        decision = gate.decide(tool, arguments, agent_id="support-agent", claims=[_ORDER])
        written = ", ".join(f"{name}={spell(value)}" for name, value in arguments.items())
        click.echo(f"  {in_colour_of(decision, decision.decision.ljust(7))}  {tool}({written})")
        if not decision.execution_allowed:
            click.echo(f"           {styled(_why(decision), dim=True)}")

    _heading("Every decision has a proof. This is the last one's.")
    for line in proof_lines(decision):
        click.echo(f"  {line}")
    click.echo(styled(f"\n  hash {decision.decision_hash}", dim=True))
    click.echo(f"\nNext, {styled('guard init', bold=True)} writes a policy of your own.")


def _heading(text: str) -> None:
    click.echo(f"\n{styled(text, bold=True)}\n")


def _why(decision: Decision) -> str:
    detail = ", ".join(decision.missing) or decision.findings[0].subject
    return f"{decision.reason}: {detail}"
