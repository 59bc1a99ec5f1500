"""Counts a period's records as they stream past, in memory that doesn't grow with the log."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from guard.audit.artifacts import Artifacts, first_line
from guard.audit.calls import call_of, has_run, is_recheck, is_undone
from guard.audit.checker import DENIALS
from guard.audit.records import Entry, Record, would_have_stopped
from guard.audit.records import Report as Faults
from guard.audit.report.model import ERASED, OUTCOMES, Report, Row, Table, Verdict
from guard.audit.report.spending import Spending
from guard.audit.shelf import Shelf

_MOST_BARS, _MOST_ROLES = 48, 20
# Each divides the next, so that bars can be merged as the log goes on.
_STEPS = (60, 300, 900, 3600, *(h * 3600 for h in (6, 24)), *(d * 86400 for d in (7, 28, 364)))
_TOTALS = (*OUTCOMES, "ran_anyway", "erased", "rechecks", "dry_runs")


class Tally:
    """Sees every record, since a call's result or a pot's name may lie outside the period."""

    def __init__(
        self,
        shelf: Shelf,
        artifacts: Artifacts,
        faults: Faults,
        since: datetime | None,
        until: datetime | None,
    ) -> None:
        self._shelf, self._artifacts, self._faults = shelf, artifacts, faults
        self._since, self._until = since, until
        self._spending, self._timeline = Spending(shelf, artifacts), _Timeline()
        self._totals = dict.fromkeys(_TOTALS, 0)
        self._span: tuple[datetime, datetime] | None = None

    def add(self, entry: Entry) -> None:
        if not entry.is_intact or entry.kind in ("omitted", "withheld"):
            return
        try:
            self._add(entry)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            self._faults(entry.fault("malformed", f"it can't be counted: {first_line(error)}"))
        self._artifacts.add(entry)

    def _add(self, entry: Entry) -> None:
        record, time = entry.record, entry.logged_at.astimezone(UTC)
        kind = record["kind"]
        counts = (self._since or time) <= time and not (self._until and time >= self._until)
        self._spending.add(entry, counts=counts)
        if is_undone(record) or (kind == "receipt" and record["status"] == "succeeded"):
            self._shelf.put("open", call_of(record), None)
        if not counts:
            return
        first, last = self._span or (time, time)
        self._span = min(first, time), max(last, time)
        if kind == "decision":
            self._decision(entry, time)
        elif kind == "approval":
            name = record.get("approver", ERASED)
            known = (self._shelf.get("approvers", [name]) or {}).get("roles", ())
            roles = sorted({*known, *map(str, record.get("roles", ()))})[:_MOST_ROLES]
            self._count(
                "approvers", [name], "granted" if record["granted"] else "rejected", roles=roles
            )
        elif kind in ("config", "policy"):
            change: Row = {"event": "first used", "by": None, "version": None}
            change |= {name: str(record[name]) for name in change if record.get(name)}
            named = record["digest"] if kind == "policy" else None
            self._shelf.put("changes", entry.seq, {**change, "time": time, "policy": named})

    def _decision(self, entry: Entry, time: datetime) -> None:
        record, totals = entry.record, self._totals
        answer = record.get("answer", record)
        outcome, call = answer["decision"], record.get("case", {}).get("call") or {}
        if record.get("dry_run") or (is_recheck(record) and outcome == "allow"):
            totals["dry_runs" if record.get("dry_run") else "rechecks"] += 1
            return
        is_erased = entry.kind == "erased"
        tool = ERASED if is_erased else call.get("tool")
        totals[outcome] += 1
        totals["erased"] += is_erased
        totals["ran_anyway"] += bool(record.get("ran_anyway"))
        self._timeline.add(time, outcome)
        self._count("tools", [tool], outcome)
        rules = {(each["subject"], each["code"]) for each in answer.get("findings", ())}
        for rule in {(ERASED, answer["reason"])} if is_erased and outcome != "allow" else rules:
            self._count("rules", [*rule, tool], outcome)
        if "observed" in answer:
            totals.setdefault("observed", 0)
        if observed := would_have_stopped(entry):
            totals["observed"] += 1
            for rule, at in _observed_rules(observed, record["case"]).items():
                # By what the rule itself would have done, whatever the others would.
                stop = "deny" if rule[1] in DENIALS else "step_up"
                self._count("observed", [*rule], stop, at=at, example=record["decision_id"])
        if "policy" in record:  # An erased record of version 1 has none.
            used = self._shelf.get("policies", key := [record["policy"]]) or {"first": time}
            version = answer.get("policy_version", used.get("version"))
            self._count(
                "policies", key, "decisions", first=used["first"], last=time, version=version
            )
        if has_run(record) and not is_recheck(record):
            about = {"seq": entry.seq, "time": time, "tool": tool, "user": call.get("user")}
            self._shelf.put(
                "open", record["decision_id"], about | {"agent_id": call.get("agent_id")}
            )

    def _count(self, table: str, key: list[Any], column: str, **more: object) -> None:
        row = self._shelf.get(table, key) or {}
        self._shelf.put(table, key, {**row, **more, column: row.get(column, 0) + 1})

    def report(self, log: Verdict, most_rows: int) -> Report:
        first, last = self._span or (None, None)
        tables = [table.filled(rows, order, most_rows) for table, rows, order in self._tables()]
        bars = self._timeline.step, self._timeline.rows()
        return Report(self._since, self._until, first, last, log, self._totals, *bars, tables)

    def _tables(self) -> Iterator[tuple[Table, Any, Any]]:
        """Each with its rows, and their order."""
        yield (
            Table("tools", "Outcomes by tool", "", {"tool": "Tool", **OUTCOMES}, (*OUTCOMES,)),
            self._rows("tools", ["tool"], *OUTCOMES),
            lambda row: -sum(map(row.get, OUTCOMES)),
        )
        stops = {name: OUTCOMES[name] for name in ("step_up", "deny")}
        yield (
            Table(
                "rules",
                "Outcomes by rule",
                "The calls that each rule stood against. A call may meet several.",
                {"rule": "Rule", "finding": "Finding", "tool": "Tool", **stops},
                (*stops,),
            ),
            self._rows("rules", ["rule", "finding", "tool"], *stops),
            lambda row: -sum(map(row.get, stops)),
        )
        if "observed" in self._totals:
            columns = {"rule": "Rule", "at": "Where", "finding": "Finding", "tool": "Tool"}
            columns |= {"step_up": "Would step up", "deny": "Would deny", "example": "Latest call"}
            about = "The allowed calls that each would have stopped, had everything been enforced."
            rows = self._rows("observed", ["rule", "finding", "tool", "at"], *stops)
            yield (
                Table("observed", "Observed rules", about, columns, (*stops,)),
                rows,
                lambda row: -sum(map(row.get, stops)),
            )
        amounts = ("spent", "returned", "net", "peak", "limit")
        yield (
            Table(
                "pots",
                "Spend by pot",
                "A call that failed or never ran returns its spend. The peak is the most that the"
                " pot held in any one window.",
                {name: name.title() for name in ("budget", "pot", *amounts)},
                ("peak",),
            ),
            self._spending.rows(),
            lambda row: (-(row["peak"] or 0) / row["limit"] if row["limit"] else 0, -row["net"]),
        )
        answers = {"granted": "Granted", "rejected": "Rejected"}
        columns = {"approver": "Approver", "roles": "Roles", **answers}
        yield (
            Table("approvals", "Approvals by person", "", columns, (*answers,)),
            self._rows("approvers", ["approver"], *answers),
            lambda row: -sum(map(row.get, answers)),
        )
        who = {"tool": "Tool", "agent_id": "Agent", "user": "User", "decision_id": "Decision id"}
        yield (
            Table(
                "no_result",
                "Allows with no result",
                "The log doesn't say whether these calls succeeded, even after the period.",
                {"time": "Time (UTC)", "seq": "Seq", **who},
            ),
            ({"decision_id": id, **_timed(row, "time")} for id, row in self._shelf.rows("open")),
            lambda row: row["seq"],
        )
        columns = {"time": "Time (UTC)", "seq": "Seq", "event": "Event", "version": "Version"}
        yield (
            Table("policy_changes", "Policy changes", "", columns | {"by": "By"}),
            (self._change(seq, row) for seq, row in self._shelf.rows("changes")),
            lambda row: row["seq"],
        )
        columns = {"version": "Version", "first": "First used", "last": "Last used"}
        yield (
            Table("policies", "Policies in force", "", columns | {"decisions": "Decisions"}),
            (_timed(row, "first", "last") for row in self._rows("policies", ["digest"])),
            lambda row: row["first"],
        )

    def _rows(self, table: str, names: list[str], *counts: str) -> Iterator[Row]:
        for key, row in self._shelf.rows(table):
            yield {**dict(zip(names, key, strict=True)), **dict.fromkeys(counts, 0), **row}

    def _change(self, seq: int, row: Row) -> Row:
        used = self._shelf.get("policies", [row.pop("policy")])
        return {"seq": seq, **_timed(row, "time"), "version": (used or row)["version"]}


def _observed_rules(observed: Record, case: Record) -> dict[tuple[Any, ...], str | None]:
    """Each with its place. Only an entry, having no name of its own, is told apart by that."""
    tool, found = case["call"] and case["call"]["tool"], {}
    shown = (case["approval"] or {}).get("shown", ())
    for finding in observed["findings"]:
        subject, code, at = finding["subject"], finding["code"], finding.get("at")
        is_entry = subject == tool
        # An enforced rule's request was answered, and would only have been made again.
        if code != "approval_required" or not any(
            is_entry
            if each.startswith("entry")
            else each.partition(" ")[2].startswith(f"{subject}: ")
            for each in shown
        ):
            found[subject, code, tool, at if is_entry else None] = at
    return found


def _timed(row: Row, *names: str) -> Row:
    """The shelf gives a time back as text."""
    return row | {name: datetime.fromisoformat(row[name]) for name in names}


class _Timeline:
    def __init__(self) -> None:
        self.step = _STEPS[0]
        self._bars: dict[int, Counter[str]] = {}

    def add(self, time: datetime, outcome: str) -> None:
        seconds = int(time.timestamp())
        if (start := seconds - seconds % self.step) in self._bars:
            self._bars[start][outcome] += 1
            return
        self._bars[start] = Counter([outcome])
        while max(self._bars) - min(self._bars) >= _MOST_BARS * self.step:
            self.step = next((each for each in _STEPS if each > self.step), 2 * self.step)
            narrow, self._bars = self._bars, {}
            for start, counts in narrow.items():
                self._bars.setdefault(start - start % self.step, Counter()).update(counts)

    def rows(self) -> list[Row]:
        starts = range(min(self._bars), max(self._bars) + 1, self.step) if self._bars else ()
        return [
            {"start": datetime.fromtimestamp(start, UTC)}
            | {name: self._bars.get(start, Counter())[name] for name in OUTCOMES}
            for start in starts
        ]
