"""`guard explain`: one decision's proof."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import click

from guard import Decision
from guard.cli._inputs import dry_run, open_gate
from guard.cli._options import format_options, policy_option, store_option
from guard.cli._show import json_lines, proof_lines, styled
from guard.common.render import Step, mermaid_lines, remedy_lines, safe


def _tree(decision: Decision, proof: Sequence[Step]) -> Iterator[str]:
    yield from proof_lines(decision.decision, proof)
    yield ""
    summary = [
        ("guidance", decision.human_readable_guidance),
        ("observed", f"{e.decision}: {e.reason}" if (e := decision.observed) else ""),
        ("missing", ", ".join(decision.missing)),
        ("next", ", ".join(decision.next_actions)),
        *remedy_lines(decision.remedies),
        ("policy", decision.policy_version),
        ("hash", decision.decision_hash),
    ]
    for label, text in summary:
        if text:
            yield f"{styled(label.ljust(8), dim=True)}  {safe(text)}"


@click.command("explain")
@policy_option
@store_option
@format_options("tree", "json", "mermaid")
@click.argument("request", metavar="REQUEST.json", type=click.File("rb"))
def command(policy: tuple[Path, ...], store: str | None, form: str, request: BinaryIO) -> None:
    """Decide one request, and show its proof and any remedies.

    REQUEST.json holds one `decide` or `verify_action` request; - is standard input. It is
    decided as a dry run, so with --store it reads sessions and history, and spends nothing.
    As JSON it prints the full answer, with the steps under `proof`.
    """
    decision = dry_run(open_gate(policy, store), request)
    proof = [step.to_dict() for step in decision.proof]
    if form == "json":
        lines = json_lines(decision.to_dict(full=True))
    else:
        lines = _tree(decision, proof) if form == "tree" else mermaid_lines(proof)
    click.echo("\n".join(lines))
