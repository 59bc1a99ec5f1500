"""A draft from the calls in an audit log. That a call was once allowed doesn't make it safe."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from guard.audit.artifacts import kept_artifacts
from guard.audit.integrity import ChainCheck
from guard.audit.logs import Log
from guard.audit.records import Fault
from guard.common.errors import GuardError
from guard.governance.drafting.guesses import secrets_among
from guard.governance.drafting.ranges import Ranges
from guard.governance.drafting.writing import MOST_ENTRIES, Proposal, written
from guard.policy.entry import Entry

_ORIGIN = (
    "A first draft, from the calls in an audit log. The agents chose those calls, so a habit shown"
    " here is not thereby safe."
)


@dataclass
class _Usage:
    """One agent's calls of one tool."""

    ranges: Ranges
    outcomes: Counter[str] = field(default_factory=Counter)
    redact: set[str] = field(default_factory=set)
    had_checks: bool = False

    def add(self, record: Mapping[str, Any], entries: Iterable[Entry]) -> None:
        arguments, decision = record["case"]["call"]["arguments"], record["answer"]["decision"]
        self.outcomes[decision] += 1
        if decision == "allow":
            self.ranges.add(arguments)
            self.redact.update(secrets_among(self.ranges.tool, arguments))
        for entry in entries:
            self.redact.update(entry.redact)
            self.had_checks |= any((entry.conditions, entry.constraints, entry.globs, entry.spend))

    def proposal(self) -> Proposal:
        tool, counts = self.ranges.tool, self.outcomes
        if counts["allow"]:
            proposal = Proposal(tool, "ask", "It has been allowed before.")
        else:
            proposal = Proposal(tool, "deny", "No call of it was ever allowed.")
        proposal.notes = [
            f"Calls: {counts['allow']} allowed, {counts['step_up']} stepped up,"
            f" {counts['deny']} denied.",
            *self.ranges.notes(self.redact),
        ]
        if self.had_checks:
            proposal.notes.append(
                "The recorded policy had checks on it, which are NOT copied here."
            )
        proposal.redact = sorted(self.redact)
        proposal.suggested = self.ranges.suggestions(self.redact)
        return proposal


def draft_from_log(log: Log) -> str:
    """Reads the log once. Raises `GuardError` if it is damaged, or holds no call."""
    usages: dict[tuple[str, str], _Usage] = {}
    with kept_artifacts() as artifacts:
        for entry in artifacts.decisions(ChainCheck(_refuse).over(log.read())):
            if not _is_a_new_call(record := entry.record):
                continue
            key = agent, tool = record["case"]["call"]["agent_id"], record["case"]["call"]["tool"]
            if key not in usages:
                if len(usages) >= MOST_ENTRIES:
                    raise GuardError(f"the log has over {MOST_ENTRIES} pairs of agent and tool")
                usages[key] = _Usage(Ranges(tool))
            usages[key].add(record, artifacts.policy(record["policy"]).plan(agent, tool).entries)
    if not usages:
        raise GuardError("the audit log holds no calls")
    agents: dict[str | None, list[Proposal]] = defaultdict(list)
    for key in sorted(usages):
        agents[key[0]].append(usages[key].proposal())
    return written(_ORIGIN, agents)


def _is_a_new_call(record: Mapping[str, Any]) -> bool:
    return bool(record["case"]["call"]) and not any(
        map(record.get, ("dry_run", "revalidates", "repeats"))
    )


def _refuse(fault: Fault) -> None:
    raise GuardError(f"the audit log is damaged ({fault}); see `guard audit verify`")
