"""Takes each record in turn, and has the parts of the ledger check it and then enter it."""

from datetime import datetime, timedelta

from guard.audit.artifacts import Artifacts, first_line
from guard.audit.ledger.approvals import ApprovalCheck
from guard.audit.ledger.books import Books
from guard.audit.ledger.budgets import BudgetCheck
from guard.audit.ledger.calls import Call, Calls, Made
from guard.audit.ledger.decided import Decided
from guard.audit.ledger.history import HistoryCheck
from guard.audit.ledger.sessions import SessionCheck
from guard.audit.records import Entry, Record, Report
from guard.common.errors import StoreError
from guard.store.chain import SESSION_KINDS
from guard.store.temporary import TemporaryDatabase
from worldstate_providers.exact import read_instant

_TOLERATED = timedelta(minutes=5)


class LedgerCheck:
    """Give it every record of an unbroken chain, once `artifacts` has it."""

    def __init__(self, database: TemporaryDatabase, artifacts: Artifacts, report: Report) -> None:
        self._books = books = Books(database, report)
        self._artifacts, self._calls = artifacts, Calls(books)
        self._budgets, self._approvals = BudgetCheck(books), ApprovalCheck(books)
        self._history = HistoryCheck(books, self._calls)
        self._sessions = SessionCheck(books, self._calls)
        self._second_version: int | None = None
        self._latest: datetime | None = None
        """Of the allows since the last checkpoint that read the store."""

    def notes(self) -> list[str]:
        """What was left unchecked."""
        return self._books.notes()

    @property
    def has_unexplained(self) -> bool:
        return self._books.has_unexplained

    def add(self, entry: Entry, *, starts_late: bool) -> None:
        books = self._books
        books.entry = entry
        books.has_past |= starts_late
        try:
            self._check_version(entry.record)
            self._add(entry, entry.record)
        except StoreError:
            raise
        except Exception as error:  # A forged record can fail in any way at all.
            books.contradicts(None, f"it can't be entered in the ledger: {first_line(error)}")

    def _check_version(self, record: Record) -> None:
        if record["v"] > 1:
            self._second_version = self._second_version or record["seq"]
        elif self._second_version:  # It would be held to less.
            self._books.contradicts(self._second_version, "version 1 comes after version 2")
        else:
            self._books.has_past = True
            self._books.leave(
                "of version 1 could be checked only against earlier calls, having no ledger"
            )

    def _add(self, entry: Entry, record: Record) -> None:
        match record["kind"]:
            case "decision" if entry.withheld and record["v"] == 1:
                self._erased_old(record)
            case "decision" if not record.get("dry_run"):
                self._decided(Decided(entry, self._artifacts))
            case "receipt":
                self._settled(record, record["status"], "records the result of")
            case "released":
                self._settled(record, "released", "releases")
            case "approval":
                self._approvals.answered(record)
            case "seal_revoked":
                self._sessions.revoked(record)
            case kind if kind in SESSION_KINDS and "session" not in record:
                self._sessions.erased(record)
            case "session_opened":
                self._sessions.opened(record)
            case kind if kind in SESSION_KINDS:
                self._sessions.changed(record)
            case "policy" if record["v"] > 1 and not entry.withheld:
                self._books.link(self._artifacts.policy(record["digest"]))
            case "checkpoint" if "checkpoint" in record:
                self._note_date(record["checkpoint"]["time"])
            case "erasure":
                self._books.has_erasure = True
            case "inherited" if entry.seq == 1:
                self._books.has_past = True
                self._books.leave("said that the store has outlived an earlier log")
            case "call":
                self._stands_in(self._calls.get(record["digest"]))

    def _stands_in(self, call: Call | None) -> None:
        """For a call whose own record went with an earlier log, or was erased for another."""
        if call is None:
            self._books.unexplained(None, "it stands in for a call that no earlier record allowed")
        elif call.made and not self._books.has_erasure:
            self._books.contradicts(call.seq, "it stands in for a call that the log has")

    def _note_date(self, signed_at: str) -> None:
        """The operator's dates say what is in a window, and only the signer's can check them."""
        if self._latest and self._latest - read_instant(signed_at) > _TOLERATED:
            self._books.leave("signed a call that is dated later than the signature")
        self._latest = None

    def _decided(self, it: Decided) -> None:
        books, record = self._books, it.record
        if it.case and (call := it.case["call"]):
            tool, agent = call["tool"], call["agent_id"]
            known_as = it.policy.plan(agent, tool).known_as or tool
            it.made = Made(
                tool, known_as, agent, call["user"], None, call["arguments"], [*it.withheld]
            )
        elif it.case and it.is_allowed:
            books.contradicts(None, "it allows no call")
        if it.earlier_id:
            it.own = self._calls.still_open(it.earlier_id, "decides again on", "started")
        if it.case and it.made:
            if it.case["session"]:
                self._sessions.decided(it)
            if it.own and it.own.made and not it.is_same_as(it.own.made, books):
                books.contradicts(it.own.seq, "it is not the call that it decides again on")
            self._history.decided(it)
            self._note_doubts(it, it.case)
        self._approvals.decided(it)
        self._budgets.decided(it)

        if own := it.own:
            if it.counts:
                own.time, own.approval = it.time, it.approval_id or own.approval
                self._calls.save(own)
                self._history.file(own, own.status)
            elif "revalidates" in record:
                self._change(own, "released")
        if it.counts and not it.earlier_id:
            new = Call(
                it.seq, record["decision_id"], "started", it.seq, it.time, it.approval_id, it.made
            )
            if self._calls.add(new):
                self._history.file(new)
        # Version 1 doesn't say whether a refused call ran anyway.
        elif not it.is_allowed and record["v"] > 1:
            self._calls.add(Call(it.seq, record["decision_id"], "refused", it.seq, it.time))

    def _erased_old(self, record: Record) -> None:
        """What is left of it has no policy and no time, and version 1 had no pots in a ledger."""
        id, seq = record.get("decision_id"), record["seq"]
        if (
            record.get("revalidates")
            and record["decision"] != "allow"
            and not record.get("dry_run")
        ):
            if call := self._calls.get(record["revalidates"]):
                self._change(call, "released")
                self._budgets.release(call.seq)
        elif id and record["decision"] == "allow" and not self._calls.get(id):
            self._calls.add(call := Call(seq, id, "started", seq, ""))
            self._history.file(call)

    def _note_doubts(self, it: Decided, case: Record) -> None:
        if not it.is_allowed:
            return
        if case["recalled"] or case["approval"] or case["session"]:
            self._latest = max(it.now, self._latest or it.now)
            if abs(it.now - self._books.entry.logged_at) > _TOLERATED:
                self._books.leave("went by a time more than five minutes from that of logging")
        if it.withheld and case["recorded"] and it.plan.is_stateful:
            self._books.leave("had redacted arguments, which may hide what was read of the store")

    def _settled(self, record: Record, status: str, what: str) -> None:
        before = ("started",) if status == "unknown" else ("started", "unknown")
        if status not in ("succeeded", "failed", "unknown", "released"):
            return self._books.contradicts(None, "it has no status that a call can have")
        call = self._calls.still_open(record["decision_id"], what, *before)
        if call:
            self._change(call, status)
        if call or self._books.has_past:
            self._budgets.release(call.seq if call and status in ("failed", "released") else None)
        return None

    def _change(self, call: Call, status: str) -> None:
        was, call.status, call.changed = call.status, status, self._books.entry.seq
        self._calls.save(call)
        self._history.file(call, was)
        if status == "released":
            self._approvals.give_back(call.approval)
