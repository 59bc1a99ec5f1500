"""A part of the log that verifies alone: the whole chain, with the other records omitted."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from guard.audit import stubs
from guard.audit.records import Entry, Record, all_findings, artifacts_named, summary
from guard.conditions.tokens import leaves
from guard.store import chain
from guard.store.temporary import Spool
from worldstate_providers.exact import dumps, reload
from worldstate_providers.spelling import plain_text

GOAL = '["goal"]'
"""The question to the store whose answer is the user's messages."""

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"?')
_OF_THE_CHAIN = ("checkpoint", "archived", "restored")
_WHEN_NEEDED = (*chain.ARTIFACT_KINDS, *chain.LISTED_KINDS, "erasure")


@dataclass
class Selection:
    """Which records are wanted. Show it the log in order, since a receipt names no user."""

    user: str | None = None
    session: str | None = None
    decision_id: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    other_spellings: set[str] = field(default_factory=set)
    """Of the user's name. They may be other people, so their records are not wanted."""
    _calls: set[str] = field(default_factory=set)
    _sessions: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return self._is_by_name or bool(self.since or self.until)

    def has(self, entry: Entry) -> bool:
        return (
            entry.kind != "omitted"
            and (not self._is_by_name or self._is_named(entry))
            and (self.since is None or entry.logged_at >= self.since)
            and (self.until is None or entry.logged_at < self.until)
        )

    @property
    def _is_by_name(self) -> bool:
        return (self.user, self.session, self.decision_id) != (None, None, None)

    def _is_named(self, entry: Entry) -> bool:
        about = summary(entry)
        user, session, id = about["user"], about["session"], about["decision_id"]
        if self.user and user and user != self.user and plain_text(user) == plain_text(self.user):
            self.other_spellings.add(user)
        if entry.kind != "decision" and id in self._calls:
            return True
        if entry.kind in ("goal_extended", "claims_attached", "session_closed"):
            return session in self._sessions
        ids = None, id, entry.record.get("revalidates"), entry.record.get("repeats")
        is_named = (
            self.user in (None, user)
            and self.session in (None, session)
            and self.decision_id in ids
        )
        if entry.kind in (
            "session_opened",
            "user_bound",
        ):  # Somebody else may take the same id later.
            (self._sessions.add if is_named else self._sessions.discard)(session)
        elif is_named and entry.kind == "decision":
            self._calls.add(id)
        return is_named


class Slice:
    """Cuts a slice. What a decision refers to comes before it, so the records wait on disk."""

    def __init__(self, wanted: Selection) -> None:
        self._wanted = wanted
        self.records = 0
        self.incomplete = 0
        """The decisions that read a call which is not in the slice."""
        self.held_back = 0
        """The wanted decisions that copy or quote such a call."""
        self._calls: set[str] = set()
        self._needed: set[str] = set()
        self._sizes: dict[str, int | None] = {}
        """How many items each listing and those before it add, or None if it may not be shown."""

    def lines(self, entries: Iterable[Entry]) -> Iterator[str]:
        """The export's JSON lines."""
        with tempfile.TemporaryFile() as file, closing(Spool()) as spool:
            first = archived = 0
            for count, entry in enumerate(entries, 1):
                if not first and entry.kind not in chain.ARTIFACT_KINDS:
                    first = entry.seq if entry.seq > count else 1
                if entry.kind == "archived" and entry.record["archive"]["seq"] < first:
                    archived = entry.record["archive"]["seq"]
                name = self._name(entry, spool)
                text = dumps(entry.exported()) if name is not None else ""
                stub = dumps(stubs.omitted(entry))
                file.write(f"{entry.seq}\t{dumps(name)}\t{text}\t{stub}\n".encode())
            file.seek(0)
            for line in file:
                seq, key, text, stub = line[:-1].decode().split("\t")
                if key == '""' or reload(key) in self._needed:
                    yield text
                elif int(seq) > archived:  # The policies that outlast a prune link to nothing.
                    yield stub

    def _name(self, entry: Entry, spool: Spool) -> str | None:
        """Empty for a record that is in the slice, and a name for one that is if it is needed."""
        record, kind = entry.record, entry.kind
        is_wanted = self._wanted.has(entry)
        if kind in _OF_THE_CHAIN:
            return ""
        if kind in _WHEN_NEEDED:
            name = f"{kind} {entry.seq if kind == 'erasure' else record['digest']}"
            if kind in ("listing", "outline"):
                spool.add(name, dumps(record["content"]).encode())
            if kind == "call" and is_wanted:
                self._calls.add(record["digest"])
            return name
        if not is_wanted or (kind == "decision" and not self._take(entry, spool)):
            return None
        if kind == "erased":
            self._needed.add(f"erasure {entry.logged['erased']}")
        self.records += 1
        return ""

    def _take(self, entry: Entry, spool: Spool) -> bool:
        record = entry.record
        answers = record["case"].get("recalled", {}).items()
        is_complete = all(self._may_show(it, spool, query == GOAL) for query, it in answers)
        if not is_complete and (record["v"] == 1 or _quotes_another(record)):
            self.held_back += 1
            return False
        self.incomplete += not is_complete
        self._calls.add(record["decision_id"])
        for kind, name in artifacts_named(entry):
            self._needed.add(key := f"{kind} {name}")
            if outline := spool.get(key):
                self._needed.add(f"programs {reload(outline)['programs']}")
        return True

    def _may_show(self, answer: Any, spool: Spool, is_goal: bool) -> bool:
        """Whether all of an answer of the store is in the slice. What it names is then needed."""
        if type(answer) is list:
            return self._has_calls(answer)
        if type(answer) is not dict or "$listing" not in answer:
            return True
        changes: dict[str, Record] = {}
        name = answer["$listing"]
        while name and name not in self._sizes and name not in changes:
            if (text := spool.get(f"listing {name}")) is None:
                return False
            changes[name] = change = reload(text)
            name = change["of"]
        size = self._sizes.get(name) if name else 0
        for name, change in reversed(changes.items()):
            # A goal only grows. One that drops a message follows another session's, of the same id.
            is_own = change["first"] + change["last"] == size or not is_goal
            may_show = size is not None and is_own and self._has_calls(change["items"])
            self._sizes[name] = size = (size or 0) + len(change["items"]) if may_show else None
            self._needed.update([f"listing {name}"] * may_show)
        return size is not None

    def _has_calls(self, items: list[Any]) -> bool:
        calls = [each for each in items if type(each) is dict and each.keys() & {"$call", "args"}]
        if not self._calls.issuperset(each.get("$call") or each["id"] for each in calls):
            return False
        self._needed.update(f"call {each.get('$call')}" for each in calls if "unlogged" in each)
        self._needed.update(f"result {each['$result']}" for each in calls if "$result" in each)
        return True


def _quotes_another(record: Record) -> bool:
    """Whether it shows a text that the call itself doesn't have."""
    own = {dumps(each) for each in leaves(record["case"]["call"])}
    findings = all_findings(record)
    shown = (e for it in findings for e in it.get("values", {"": it["message"]}).values())
    is_quoted = any(not own.issuperset(_QUOTED.findall(each)) for each in shown)
    return is_quoted or asks_about_another(record["case"])


def asks_about_another(case: Record) -> bool:
    """Whether it looked a claim or the store up by a text that may be a listed call's."""
    asked: list[Any] = [each["arguments"] for each in case["read_set"]]
    for query in map(reload, case["recalled"]):
        match query:
            case (
                ["count" | "history", _, keys, _] | ["spent", {"per": keys}, _] | ["returned", keys]
            ):
                asked.append(keys)
        asked += [query[1].get("value")] if query[0] == "spent" else []
    values = [claim.get("value") for each in case["read_set"] for claim in each["claims"]]
    own = [case["call"], case["session"] and case["session"]["id"], values]
    wanted, had = ({plain_text(e) for e in leaves(it) if type(e) is str} for it in (asked, own))
    return not wanted <= had
