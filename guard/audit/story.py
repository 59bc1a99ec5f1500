"""One record, and for a decision all that the log says about the same call."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC
from typing import NamedTuple

from guard.audit.artifacts import kept_artifacts
from guard.audit.integrity import EDITED
from guard.audit.logs import Log
from guard.audit.records import Entry, Fault, Record, Report, summary
from guard.common.errors import InvalidInputError
from guard.common.wording import brief
from guard.store.chain import LISTED_KINDS
from worldstate_providers.exact import dumps

_ENVELOPE = ("v", "seq", "prev", "kind", "logged_at")


class Story(NamedTuple):
    entry: Entry
    related: list[Entry]
    """Receipts, approvals, and the other decisions on the same call, in the log's order."""
    faults: list[Fault]

    def headline(self) -> str:
        if self.entry.kind == "decision":
            return "{decision}: {reason}".format_map(self.entry.record["answer"])
        return in_a_line(self.entry) if self.entry.kind == "erased" else self.entry.kind

    def particulars(self) -> dict[str, str]:
        entry, record = self.entry, self.entry.record
        if entry.kind == "decision":
            about, case = summary(entry), record["case"]
            fields = {
                "tool": about["tool"],
                "arguments": case["call"] and case["call"]["arguments"],
                "agent": about["agent_id"],
                "user": about["user"],
                "session": about["session"],
                "dry run": about["dry_run"] and "yes",
                "observed": (e := about.get("observed")) and f"{e['decision']}: {e['reason']}",
                "missing": ", ".join(record["answer"]["missing"]) or None,
                "recorded": bool(case["recorded"]) and "some measurements can't be made again",
                "decided at": case["now"],
                "policy": record["answer"]["policy_version"],
                "case id": about["case_id"],
                "trace id": record.get("trace_id"),
                "decision id": about["decision_id"],
                "decision hash": about["decision_hash"],
            }
        else:
            fields = {name: value for name, value in record.items() if name not in _ENVELOPE}
        fields |= {"seq": entry.seq, "logged at": record["logged_at"], "record hash": entry.hash}
        return {
            name: value if isinstance(value, str) else dumps(value)
            for name, value in fields.items()
            if value is not None and (value is not False or entry.kind != "decision")
        }


def find_story(log: Log, wanted: str, report: Report) -> Story:
    """`wanted` is a decision's id, or any record's seq. Each record is held to its own hash."""
    faults: dict[Fault, None] = {}

    def note(fault: Fault) -> None:
        if fault not in faults:
            faults[fault] = None
            report(fault)

    def readable(items: Iterator[Entry | Fault]) -> Iterator[Entry]:
        for item in items:
            if isinstance(item, Entry):
                yield item
            else:
                note(item)

    wanted = wanted.strip().lower()
    if not (wanted.isascii() and wanted.isalnum()):
        raise InvalidInputError(f"{brief(wanted)} is neither a decision's id nor a seq")
    if wanted.isdigit() and len(wanted) < 20:
        found = (each for each in readable(log.at(int(wanted))) if each.seq == int(wanted))
        lacking = f"record with the seq {wanted}"
    else:
        named = readable(log.containing(wanted))
        decisions = (each for each in named if each.record["kind"] == "decision")
        found = (each for each in decisions if each.record.get("decision_id") == wanted)
        lacking = f"decision with the id {brief(wanted)}"
    if (entry := next(found, None)) is None:
        raise InvalidInputError(f"the log holds no {'readable ' * bool(faults)}{lacking}")
    related = {
        each.seq: each
        for id in (_ids(entry) if entry.record["kind"] == "decision" else ())
        for each in readable(log.containing(id))
        if id in _ids(each) and each.seq != entry.seq and each.record["kind"] not in LISTED_KINDS
    }
    in_order = [related[seq] for seq in sorted(related)]
    for each in (entry, *in_order):
        if not each.is_intact:
            note(each.fault(*EDITED))
    with kept_artifacts(log) as artifacts:
        entry, *in_order = (replace(e, record=artifacts.whole(e)) for e in (entry, *in_order))
    return Story(entry, in_order, list(faults))


def _ids(entry: Entry) -> set[str]:
    """The calls and approvals that a record is about."""
    record = entry.record
    ids = [record.get(name) for name in ("decision_id", "revalidates", "repeats", "approval_id")]
    if entry.kind == "decision" and record["case"]["approval"]:
        ids.append(record["case"]["approval"]["id"])
    return {each for each in ids if isinstance(each, str) and each.isascii() and each.isalnum()}


def when(entry: Entry) -> str:
    return entry.logged_at.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S")


def in_a_line(entry: Entry) -> str:
    """What a record says, for a list of what became of a call."""
    record: Record = entry.record
    match entry.kind:
        case "decision":
            verb = "revalidated" if record.get("revalidates") else "decided"
            dry = " (dry run)" * bool(record.get("dry_run"))
            return f"{verb}{dry}: {record['answer']['decision']}, {record['answer']['reason']}"
        case "approval":
            verb = "approved" if record["granted"] else "rejected"
            roles = f" as {brief(record['roles'])}" if record.get("roles") else ""
            via = f" via {brief(record['via'])}" if record.get("via") else ""
            note = f": {brief(record['note'])}" if record.get("note") else ""
            return f"{verb} by {brief(record['approver'])}{roles}{via}{note}"
        case "erased":
            return f"erased {record['kind'].replace('_', ' ')}"
        case "receipt":
            execution = record.get("external_execution_id")
            return f"result: {record['status']}" + (f", as {brief(execution)}" if execution else "")
    return entry.kind.replace("_", " ")
