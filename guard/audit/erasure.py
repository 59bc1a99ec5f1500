"""Erases a user's data, or all from before a time, from a store and its log.

The tables come first, so that no later decision can log what they held. In the log, the records
by which others are found go last, so that a run that is killed leaves enough for the next.
"""

import re
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from guard.audit import stubs
from guard.audit.integrity import EDITED
from guard.audit.records import Entry, Fault, Record, Report, all_findings, read_row
from guard.audit.slices import GOAL, asks_about_another
from guard.conditions.tokens import leaves
from guard.session.budget_uses import read_uses
from guard.session.erasure import Subject, Tables, approvers_of, data_of
from guard.store import SqlStore, chain, erasing, upkeep
from guard.store.audit_table import AuditTable
from guard.store.backups import Progress
from worldstate_providers.spelling import plain_text

_PAGE = 200
_IMPERSONAL = (
    *chain.ARTIFACT_KINDS,
    *("checkpoint", "archived", "restored", "erasure", "erased", "released", "seal_revoked"),
    *("inherited", "seal_issued"),
)
_OF_A_CALL = ("receipt", "result", "call")
_NAMES = ("user", "session", "approver", "via", "by", "note", "content", "external_execution_id")


class Erased(NamedTuple):
    counts: Counter[str]
    """Of each kind of thing, by its name in the singular."""
    left: list[int]
    """The seqs of the records that stay, although the name is a word in them."""
    is_rebuilt: bool | None
    """Whether the database's file was written afresh. None for a server's."""


def erase(
    store: SqlStore, subject: Subject, report: Report, progress: Progress, *, writes: bool
) -> Erased:
    """Unless it `writes`, it only counts. It may close the store."""
    upkeep.require_prunable(store)
    if writes:
        read_uses(store)  # Release 0.1.0 named its budgets only in the log.
    tables = Tables(store, subject, writes=writes)
    tables.erase_calls()
    search = _Search(store.log, subject, tables.calls, report)
    search.read(progress)
    if search.missed:
        tables.erase_calls_among(search.missed)
    if search.borrowers:
        tables.erase_claims_of(search.borrowers)
    tables.erase_the_rest(search.sessions, search.askers)
    seqs = sorted(search.found, key=lambda seq: (search.found[seq], seq))
    own = sum(turn is _Turn.OWN for turn in search.found.values())
    tables.counts.update({"record": own, "other record": len(seqs) - own})
    left, is_rebuilt = [seq for seq in search.mentions if seq not in search.found], None
    if writes:
        for start in range(0, len(seqs), _PAGE):
            _replace(store, seqs[start : start + _PAGE], progress)
        erasing.forget_pots(store, subject.is_named_in)
        is_rebuilt = erasing.wipe_file(store)
    return Erased(+tables.counts, left, is_rebuilt)


def _replace(store: SqlStore, seqs: list[int], progress: Progress) -> None:
    read = (read_row(*row) for row in store.log.among(seqs))
    entries = (e for e in read if isinstance(e, Entry) and e.is_intact and e.kind != "erased")
    if page := [(stubs.erased(entry), entry.hash) for entry in entries]:
        erasing.replace_records(store, page)
        progress("records erased", len(page))
        erasing.pause()


class _Turn(IntEnum):
    """The order in which records are erased."""

    GOAL = 0
    OTHER = 1
    RESULT = 2
    OWN = 3


class _Session(NamedTuple):
    user: str | None
    seqs: dict[int, _Turn]
    """Its events and the records that have its goal, which go if it turns out to be theirs."""


class _Search:
    """One pass over the log, for the records that have any of the subject's data."""

    def __init__(self, log: AuditTable, subject: Subject, calls: set[str], report: Report) -> None:
        self._log, self._subject, self._calls, self._report = log, subject, calls, report
        self.found: dict[int, _Turn] = {}
        self.mentions: list[int] = []
        self._word = subject.name and re.compile(rf"(?<![^\W_]){re.escape(subject.name)}(?![^\W_])")
        self._listings: set[str] = set()
        """Those that have an erased call."""
        self._results: set[str] = set()
        """The names of the results that were found."""
        self._goals: dict[str, tuple[int, str | None]] = {}
        """The seq of each other listing, and the one that it changes."""
        self._others: dict[str, _Session] = {}
        self.sessions: set[str] = set()
        """The ids of the subject's sessions that were not closed. `_others` has the rest."""
        self.missed: set[str] = set()
        """The subject's allowed calls that were not found in their table."""
        self.borrowers: set[str] = set()
        """Other people's calls, whose claims may be about a value of an erased one."""
        self.askers: set[str] = set()
        """The decisions that were found and had asked for an approval, which has their findings."""

    def read(self, progress: Progress) -> None:
        for row in self._log.between(0, chain.head(self._log).seq):
            progress("records searched", 1)
            if isinstance(entry := read_row(*row), Fault):
                self._report(entry)
            elif not entry.is_intact:  # Erasing it could hide that.
                self._report(entry.fault(*EDITED))
            else:
                if entry.kind not in _IMPERSONAL:
                    self._add(entry)
                if entry.seq not in self.found and self._is_mentioned(entry):
                    self.mentions.append(entry.seq)

    def _is_mentioned(self, entry: Entry) -> bool:
        record = entry.record
        if not self._word or entry.kind in ("programs", "outline", "erased"):
            return False
        said = [record.get(name) for name in (*_NAMES, "case", "case_id", "answer")]
        return any(self._word.search(plain_text(text)) for text in _values(said))

    def _add(self, entry: Entry) -> None:
        record, kind, subject = entry.record, entry.kind, self._subject
        is_old = subject.is_old(record["logged_at"])
        if kind == "decision":
            self._add_decision(entry, is_old)
        elif kind == "listing":
            self._add_listing(entry, is_old)
        elif kind in chain.SESSION_KINDS:
            self._add_event(entry, is_old)
        elif kind == "config":
            if subject.is_author_of(record, record["logged_at"]):
                self.found[entry.seq] = _Turn.OTHER
        elif (
            is_old
            or (kind in _OF_A_CALL and record["decision_id"] in self._calls)
            or subject.is_named_in([record.get(name) for name in _NAMES])
        ):
            self.found[entry.seq] = _Turn.OTHER
            if kind == "result":
                self.found[entry.seq] = _Turn.RESULT
                self._results.add(record["digest"])

    def _add_decision(self, entry: Entry, is_old: bool) -> None:
        record, is_named_in = entry.record, self._subject.is_named_in
        case, id = record["case"], record["decision_id"]
        call, session = case["call"] or {}, case["session"] and case["session"]["id"]
        goal = dict.fromkeys(self._goal_records(case["recalled"].get(GOAL)), _Turn.GOAL)
        is_users = is_named_in(call.get("user"), session)
        if is_users and session:
            self._take_session(session)
        if is_old or is_users or id in self._calls or is_named_in(call.get("arguments")):
            if record["answer"]["decision"] == "allow" and id not in self._calls:
                self.missed.add(id)
            self._calls.add(id)
            self.found[entry.seq] = _Turn.OWN
        elif self._has_their_data(record):
            self.found[entry.seq] = _Turn.OTHER
        if GOAL in case["recalled"]:
            if is_users or session in self.sessions:
                self.found.setdefault(entry.seq, _Turn.OTHER)
                self.found.update(goal)
            elif (other := self._others.get(session)) and not other.user and self._subject.name:
                other.seqs.update({**goal, entry.seq: _Turn.OTHER})
        if entry.seq in self.found and record.get("approval_id"):
            self.askers.add(id)

    def _has_their_data(self, record: Record) -> bool:
        case = record["case"]
        items = [e for it in case["recalled"].values() if type(it) is list for e in it]
        calls = [each for each in items if type(each) is dict]
        if any("args" in each and each["id"] in self._calls for each in calls):
            return True  # Version 1 copied the calls that it listed.
        names = {it.get("$listing") for it in case["recalled"].values() if type(it) is dict}
        lists_one = self._has_their_call(calls) or not self._listings.isdisjoint(names)
        if lists_one and any(map(_quotes, all_findings(record))):
            return True
        if lists_one and asks_about_another(case):
            self.borrowers.add(record.get("revalidates") or record["decision_id"])
            return True
        return self._subject.name is not None and self._subject.is_named_in(
            [(each["arguments"], data_of(each["claims"])) for each in case["read_set"]],
            [each.get(name) for each in calls for name in ("user", "args", "result")],
            approvers_of(case["approval"]),
            [record.get("case_id"), case["rules"], (case["call"] or {}).get("conditions")],
        )

    def _has_their_call(self, items: list[Any]) -> bool:
        calls = (each for each in items if type(each) is dict)
        return any(
            e.get("$call") in self._calls or e.get("$result") in self._results for e in calls
        )

    def _add_listing(self, entry: Entry, is_old: bool) -> None:
        name, change = entry.record["digest"], entry.record["content"]
        if change["of"] in self._listings or self._has_their_call(change["items"]):
            self._listings.add(name)
        elif not any(type(each) is dict for each in change["items"]):
            self._goals[name] = entry.seq, change["of"]
            self.found.update({entry.seq: _Turn.GOAL} if is_old else {})

    def _goal_records(self, answer: Any) -> Iterator[int]:
        name = answer.get("$listing") if type(answer) is dict else None
        while name in self._goals and self._goals[name][0] not in self.found:
            seq, name = self._goals[name]
            yield seq
            if name in self._goals and self._goals[name][0] >= seq:
                return

    def _add_event(self, entry: Entry, is_old: bool) -> None:
        record = entry.record
        if (id := record.get("session")) is None:
            return
        is_theirs = is_old or self._subject.is_named_in(record.get("user"), id)
        if entry.kind == "session_opened":
            self.sessions.discard(id)
            self._others[id] = _Session(record.get("user"), {})
        elif entry.kind == "user_bound" and id in self._others:
            self._others[id] = self._others[id]._replace(user=record.get("user"))
        if is_theirs:
            self._take_session(id)
        if id in self.sessions:
            self.found[entry.seq] = _Turn.OWN if entry.kind == "session_opened" else _Turn.OTHER
        elif id in self._others:
            self._others[id].seqs[entry.seq] = _Turn.OTHER
        if entry.kind == "session_closed":
            self.sessions.discard(id)
            self._others.pop(id, None)

    def _take_session(self, id: str) -> None:
        self.sessions.add(id)
        if other := self._others.pop(id, None):
            self.found.update(other.seqs)


def _quotes(finding: Record) -> bool:
    """Whether it shows a text, or may: that could be an earlier call's."""
    return any('"' in each for each in finding.get("values", {"": finding["message"]}).values())


def _values(data: Any) -> Iterator[str]:
    return (each for each in leaves(data) if type(each) is str)
