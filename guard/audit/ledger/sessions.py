"""Checks a decision's session: that it was open, its seals, its goal and what it had seen."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, convert

from guard.audit.ledger.books import Books, key_of
from guard.audit.ledger.calls import Calls
from guard.audit.ledger.decided import Decided
from guard.audit.records import Record
from guard.common.wording import brief
from guard.runtime.listings import NotLoggedError
from guard.session.attached import ORIGIN
from guard.session.seal_terms import Terms, goal_digest
from worldstate_providers.exact import encode_normalised, reload

_ERASED = "read what erased records gave a session"


class _Session(Struct, array_like=True):
    opened: int
    is_known: bool
    """Whether the log has its opening. If not, it is as its first decision has it."""
    agent: str | None
    user: str | None
    seals: list[str]
    terms: list[Terms] = []
    closed: int | None = None
    messages: int = 1
    goal: tuple[int, int, bytes] | None = None
    """The last record to read the goal, how many messages it had, and their digest."""
    predicates: list[str] = []
    """Of the claims that have been attached to it."""


class SessionCheck:
    def __init__(self, books: Books, calls: Calls) -> None:
        self._books, self._calls = books, calls
        self._has_erased = False
        books.run("CREATE TABLE sessions (id PRIMARY KEY, store_key, body)")
        books.run("CREATE INDEX sessions_by_store_key ON sessions (store_key)")
        books.run("CREATE TABLE revoked (seal TEXT PRIMARY KEY, seq) WITHOUT ROWID")
        books.run("CREATE TABLE marks (label, call, PRIMARY KEY (label, call)) WITHOUT ROWID")

    def erased(self, record: Record) -> None:
        """An event whose sessions are known only by their keys in its ledger."""
        self._has_erased = True
        for key in record.get("wrote", ()) if record["kind"] != "goal_extended" else ():
            self._books.run("DELETE FROM sessions WHERE store_key = ?", key)

    def opened(self, record: Record) -> None:
        books, ids = self._books, record["seals"]
        terms = convert(record.get("terms", []), list[Terms])
        session = _Session(books.entry.seq, True, record["agent_id"], record["user"], ids, terms)
        if ids and not (terms and all(each.signature for each in terms)):
            books.leave("opened a session under a seal that has no signature for auditors")
        if flaw := _flaw_in_chain(session) if terms else None:
            books.contradicts(None, flaw)
        for seq in filter(None, map(self._revoked, ids)):
            books.contradicts(seq, "it opens a session under a seal that was revoked")
        self._save(record["session"], session)

    def changed(self, record: Record) -> None:
        if session := self._open(record["session"]):
            if record["kind"] == "session_closed":
                session.closed = self._books.entry.seq
            elif record["kind"] == "claims_attached":
                earlier = [] if record["replace"] else session.predicates
                session.predicates = sorted({*earlier, *record["predicates"]})
            elif record["kind"] == "user_bound":
                if session.user:
                    self._books.contradicts(session.opened, "its session already had a user")
                session.user = record["user"]
            elif session.seals:
                self._books.contradicts(session.opened, "it changes a sealed session's goal")
            else:
                session.messages += 1
            self._save(record["session"], session)

    def revoked(self, record: Record) -> None:
        self._books.run(
            "INSERT OR IGNORE INTO revoked VALUES (?, ?)", record["seal"], record["seq"]
        )

    def decided(self, it: Decided) -> None:
        """Also tells `it` which session it is in."""
        assert it.case is not None
        assert it.made is not None
        books, view, made = self._books, it.case["session"], it.made
        ids = [each["id"] for each in view["seals"]]
        if (session := self._open(view["id"])) is None:
            self._save(view["id"], session := _Session(it.seq, False, None, None, ids))
        made.session = session.opened
        if (session.agent or made.agent, session.user or made.user) != (made.agent, made.user):
            books.contradicts(session.opened, "its agent or user is not the session's")
        if ids != session.seals:
            return books.contradicts(session.opened, "its seals are not the session's")
        for at, seal in enumerate(view["seals"]):
            self._check_seal(it, seal, session.terms[at] if session.terms else None, session.opened)
        self._check_claims(it, session)
        for _, answer in it.answers("goal"):
            self._check_goal(it, session, answer)
        for _, origin in it.answers("returned"):
            self._check_origin(session, origin)

        holder = ids[0] if ids else session.opened
        # The labels of an expired seal are swept away.
        for (_, label), mark in (
            () if any(e["flaw"] for e in view["seals"]) else it.answers("label")
        ):
            self._check_label(it, key_of(holder, label), label, mark)
        if it.counts and it.plan.labels and (plan := it.table.plan):
            for label in plan.labels:
                books.run(
                    "INSERT OR IGNORE INTO marks VALUES (?, ?)", key_of(holder, label), it.call_seq
                )
        return None

    def _check_seal(
        self, it: Decided, seal: Mapping[str, Any], terms: Terms | None, opened: int
    ) -> None:
        books, said, flaw = self._books, f"the seal {brief(seal['id'])}", seal["flaw"]
        if (revoked := self._revoked(seal["id"])) and (it.is_allowed or not flaw):
            books.contradicts(revoked, f"{said} had been revoked")
        elif flaw and it.is_allowed:
            books.contradicts(None, f"it was allowed, but {said} {brief(flaw)}")
        elif flaw == "has been revoked" and not revoked:
            books.unexplained(None, f"no earlier record revokes {said}")
        if terms is None:
            return
        if any(
            key_of(seal[e]) != key_of(getattr(terms, e)) for e in ("agent_id", "tools", "budgets")
        ):
            books.contradicts(opened, f"{said} says otherwise")
        elif not flaw and terms.key not in it.policy.spec.seal_keys:
            books.contradicts(opened, f"{said} is not signed by one of the policy's `seal_keys`")
        elif not flaw and terms.exp <= it.now.timestamp():
            books.contradicts(opened, f"{said} had expired")

    def _check_claims(self, it: Decided, session: _Session) -> None:
        """What the host's claims said is taken on its word, as a request's are."""
        assert it.case is not None
        for read in it.case["read_set"] if session.is_known else ():
            if any(claim["origin"] == ORIGIN for claim in read["claims"]):
                known = map(it.policy.vocabulary.predicate, session.predicates)
                if read["predicate"] not in known:
                    said = f"no record attaches {brief(read['predicate'])} to its session"
                    self._books.contradicts(session.opened, said)

    def _check_goal(self, it: Decided, session: _Session, answer: Any) -> None:
        books = self._books
        try:
            goal = it.artifacts.listings.items(answer)
        except NotLoggedError as error:
            return books.lacks(error)
        seq, length, digest = session.goal or (0, 0, key_of([]))
        signed = session.terms[0].goal if session.terms else None
        if session.is_known and len(goal) != session.messages:
            books.contradicts(session.opened, "its goal has another number of messages")
        elif key_of(goal[:length]) != digest:
            books.contradicts(seq, "it read another goal than an earlier decision did")
        elif signed and goal_digest(goal[0], it.record.get("goal_salt", "")) != signed:
            books.contradicts(session.opened, "its goal is not the one that was sealed")
        elif len(goal) > length:
            assert it.case is not None
            session.goal = it.seq, len(goal), key_of(goal)
            self._save(it.case["session"]["id"], session)
        return None

    def _check_origin(self, session: _Session, origin: Mapping[str, Any] | None) -> None:
        said = "it trusts a value from a call that"
        if origin is None:
            return
        if (call := self._calls.get(origin["call"])) is None:
            self._books.unexplained(None, f"{said} no record allowed")
        elif call.status != "succeeded":
            self._books.contradicts(call.changed, f"{said} has not succeeded")
        elif call.made and session.is_known and call.made.session != session.opened:
            self._books.contradicts(call.seq, f"{said} was in another session")

    def _check_label(self, it: Decided, key: bytes, label: str, mark: Any) -> None:
        books, said = self._books, f"the label {brief(label)}"
        if mark is None:
            query = "SELECT call FROM marks WHERE label = ? AND call <> ? LIMIT 1"
            if row := books.first(query, key, it.call_seq):
                books.contradicts(row[0], f"it doesn't see {said}, which an earlier call gave")
        elif (
            (call := self._calls.get(mark["call"]))
            and call.status != "refused"
            and (call.made is None or self._has_erased)
        ):
            books.leave(_ERASED)
        elif not (
            call and books.first("SELECT 1 FROM marks WHERE label = ? AND call = ?", key, call.seq)
        ):
            books.unexplained(
                call.seq if call else None, f"it sees {said}, which no earlier call gave"
            )

    def _open(self, id: str) -> _Session | None:
        books = self._books
        if row := books.first("SELECT body FROM sessions WHERE id = ?", id):
            session = convert(reload(row[0]), _Session)
            if session.closed:
                books.contradicts(session.closed, "its session had been closed")
            return session
        if self._has_erased:
            books.leave("used a session whose opening is erased")
        else:
            books.unexplained(None, "no earlier record opens its session")
        return None

    def _save(self, id: str, session: _Session) -> None:
        insert = "INSERT OR REPLACE INTO sessions VALUES (?, ?, ?)"
        self._books.run(insert, id, self._store_key(), encode_normalised(session))

    def _store_key(self) -> str | None:
        record = self._books.entry.record
        keys = *record.get("wrote", ()), *record.get("read", ())
        return next((each for each in keys if each.startswith("session:")), None)

    def _revoked(self, seal: str) -> int | None:
        row = self._books.first("SELECT seq FROM revoked WHERE seal = ?", seal)
        return row[0] if row else None


def _flaw_in_chain(session: _Session) -> str | None:
    terms = session.terms
    if [(e.parent, e.id) for e in terms] != list(
        zip([None, *session.seals], session.seals, strict=False)
    ):
        return "its seals are not one chain"
    if forged := [each for each in terms if each.signature and not each.is_signed()]:
        return f"the seal {brief(forged[0].id)} is not what its key signed"
    agents = [each.agent_id for each in terms if each.agent_id][-1:]
    if {*agents} - {session.agent} or {each.user for each in terms if each.user} - {session.user}:
        return "its seal is for another agent or user"
    return None
