"""Takes personal data out of the store's tables, and leaves every limit standing."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

from guard.session.history_index import build_all, keys_of
from guard.session.sessions import remove_session
from guard.store import SqlStore, Transaction, chain, erasing, microseconds, rows
from guard.store.rows import StoredCall
from guard.store.table import Table
from worldstate_providers.exact import dumps, reload
from worldstate_providers.spelling import plain_text

_NO_REQUEST = rows.StoredRequest(conditions={}, claims=[], rules=[], is_whole=False, read={})
_KEPT = ("tool", "known_as", "agent", "time", "seen")
_WHO = ("by", "note")


class Subject:
    """What is to be erased: all of one user's, or all from before a time."""

    def __init__(self, user: str | None, before: datetime | None) -> None:
        self.before, self.name = before, plain_text(user) if user else None
        self.spellings: set[str] = set()
        """Those of the name that have been met."""

    def is_named_in(self, *data: Any) -> bool:
        """As the whole of a text or of a key, in any spelling."""
        if self.name is None:
            return False
        found = {each for each in _texts(data) if plain_text(each) == self.name}
        self.spellings |= found
        return bool(found)

    def is_author_of(self, event: dict[str, Any], time: str) -> bool:
        """Of a change to the policy. A file that is loaded or refused has no author."""
        who = [event.get(name) for name in _WHO if event["event"] not in ("loaded", "refused")]
        return any(who) and (self.is_old(time) or self.is_named_in(who))

    def is_old(self, *times: str | None) -> bool:
        before = self.before
        return bool(before and any(datetime.fromisoformat(e) < before for e in times if e))


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        data = [*data, *data.values()]
    if isinstance(data, (list, tuple)):
        for each in data:
            yield from _texts(each)
    elif isinstance(data, str):
        yield data


def approvers_of(approval: Any) -> list[str]:
    given = approval["approvers"] if approval else ()
    return [each[key] for each in given for key in ("name", "via") if key in each]


def data_of(claims: Iterable[Any]) -> list[Any]:
    return [each.get(name) for each in claims for name in ("arguments", "value", "source")]


class Tables:
    """Finds the subject's rows and, if it `writes`, erases them. Each step can be done again."""

    def __init__(self, store: SqlStore, subject: Subject, *, writes: bool) -> None:
        self._store, self._subject, self._writes = store, subject, writes
        self.counts = Counter[str]()
        self.calls: set[str] = set()
        """The ids of the calls that are erased, by this run or an earlier one."""
        self._uids: set[str | None] = set()
        """Of the sessions in which the subject's calls were made."""
        self._borrowers: Container[str] = ()
        self._has_begun = False
        with store.reading() as reader:
            self._sessions = reader.scan(rows.SESSIONS)

    def erase_calls(self) -> None:
        if self._writes:
            build_all(self._store)  # An index can't file a call once its arguments are gone.
        for page in erasing.calls(self._store):
            own = {call.id: call for call in page if self._is_own(call)}
            self.calls.update(own, (call.id for call in page if "erased" in call.body))
            self._erase(own, [e.id for e in page if e.id not in own and self._without_name(e)])

    def erase_calls_among(self, ids: Container[str]) -> None:
        """Those that only the log shows to be due, such as one that brought a later time."""
        for page in erasing.calls(self._store):
            self._erase({e.id: e for e in page if e.id in ids and "erased" not in e.body}, [])

    def erase_claims_of(self, ids: Container[str]) -> None:
        """Those of other people's calls. A revalidation then needs them again."""
        self._borrowers = ids
        for page in erasing.calls(self._store):
            due = (e for e in page if e.id in ids and e.id not in self.calls)
            self._erase({}, [e.id for e in due if self._without_name(e)])

    def _erase(self, own: dict[str, StoredCall], naming: list[str]) -> None:
        self.counts.update({"call": len(own), "other call": len(naming)})
        made_by = (e for e in own.values() if self._subject.is_named_in(e.body["user"]))
        self._uids.update(e.session for e in (own.values() if self._subject.before else made_by))
        if self._writes and (own or naming):
            self._begin()
            erasing.forget_passed(self._store, [call.seq for call in own.values()])
            self._store.run(partial(self._erase_page, [*own], naming))
            erasing.pause()

    def erase_the_rest(self, sessions: Container[str], decisions: Container[str]) -> None:
        """Also the sessions with these ids, and the approvals that these decisions asked for."""
        subject = self._subject
        for session in self._sessions:
            id, user = session.body["id"], session.body["user"]
            is_over = subject.before and session.expires < microseconds(subject.before)
            if (
                is_over
                or id in sessions
                or session.uid in self._uids
                or subject.is_named_in(
                    id, user, data_of(reload(session.body.get("claims") or "[]"))
                )
            ):
                self._do("open session", partial(_end_session, session))
        with self._store.reading() as reader:
            approvals, events = reader.scan(rows.APPROVALS), reader.scan(rows.POLICY_EVENTS)
            webhooks = reader.scan(rows.NOTIFICATIONS)

        def is_due(it: dict[str, Any]) -> bool:
            named = it["user"], it["session"], it["arguments"], approvers_of(it), it.get("note")
            is_found = it["decision_id"] in decisions or subject.is_old(it["created_at"])
            return subject.is_named_in(named) or is_found

        for row in approvals:
            if is_due(reload(row.body)):
                self._do("approval", partial(_remove, rows.APPROVALS, row.id))
        for webhook in webhooks:
            if is_due(reload(webhook.body)["data"]):
                self._do("webhook", partial(_remove, rows.NOTIFICATIONS, webhook.id))
        for event in events:
            it = reload(event.body)
            if subject.is_author_of(it, it["at"]):
                self._do("policy event", partial(_rewrite_event, event.seq, it))

    def _do(self, what: str, work: Callable[[Transaction], None]) -> None:
        self.counts[what] += 1
        if self._writes:
            self._begin()
            self._store.run(work)
            if not self.counts[what] % 20:
                erasing.pause()

    def _begin(self) -> None:
        """The log must say so before a decision can show that anything is gone."""
        if not self._has_begun:
            erasing.replace_records(self._store, [])
            self._has_begun = True

    def _is_own(self, call: StoredCall) -> bool:
        body, subject = call.body, self._subject
        return "erased" not in body and (
            subject.is_named_in(body["user"], body["session"], body["args"])
            or subject.is_old(body["time"], body.get("seen"))
        )

    def _without_name(self, call: StoredCall) -> dict[str, Any]:
        """The columns to change in somebody else's call."""
        is_named_in, columns = self._subject.is_named_in, dict[str, Any]()
        is_borrower = call.id in self._borrowers
        if self._subject.name is None and not is_borrower:
            return columns
        if is_named_in(approvers_of(call.body["approval"])):
            columns["body"] = {**call.body, "approval": None, "unlogged": True}
        request = was = call.request or _NO_REQUEST
        if request["read"] and (
            is_borrower or is_named_in([reload(e)[1] for e in request["read"]])
        ):
            request = {**request, "read": {}}
        if request["claims"] and (is_borrower or is_named_in(data_of(request["claims"]))):
            request = {**request, "claims": [], "is_whole": False, "read": {}}
        if is_named_in(request["conditions"], request["rules"]):
            request = {**request, "conditions": {}, "rules": [], "is_masked": True}
        if is_borrower and "unlogged" not in call.body:  # Its record is about to go.
            columns.setdefault("body", {**call.body, "unlogged": True})
        if request is not was:
            columns["request"] = request
        if call.result and is_named_in(reload(call.result)):
            columns["result"] = None
        return columns

    def _erase_page(self, own: list[str], naming: list[str], transaction: Transaction) -> None:
        def read() -> list[StoredCall]:
            """By their ids, so that a result that comes meanwhile makes the page start again."""
            found = [e for id in own + naming for e in transaction.find(rows.CALLS_BY_ID, id)]
            return [it for e in found if (it := transaction.get(rows.CALLS, e.seq, whole=True))]

        transaction.prefetch(read)
        calls = read()
        for call in calls:
            if call.id in own and "erased" not in call.body:
                _erase_call(transaction, call)
            elif columns := self._without_name(call):
                transaction.update(rows.CALLS, call.seq, **columns)
        for uid in {call.session for call in calls if call.session and call.id in own}:
            transaction.add_returned(uid, list)  # Stops a decision that read what they passed.


def _erase_call(transaction: Transaction, call: StoredCall) -> None:
    """It keeps its spends and its places in history. One that is open can't be decided again."""
    is_open = call.status in ("started", "unknown")
    body: dict[str, Any] = {k: v for k, v in call.body.items() if k in _KEPT}
    body |= {"args": {}, "hidden": {}, "hidden_parts": [], "trusted": []}
    body |= {"user": None, "session": None, "approval": None}
    body["erased"] = keys_of(transaction, call) if is_open else []
    receipt = call.receipt and {**call.receipt, "external_execution_id": None, "result_digest": ""}
    columns = {"body": body, "request": _NO_REQUEST, "result": None, "receipt": receipt}
    transaction.update(
        rows.CALLS, call.seq, status="unknown" if is_open else call.status, **columns
    )


def _end_session(session: rows.Session, transaction: Transaction) -> None:
    """It can't go on without its goal, since a prohibition may rest on that."""
    row = transaction.get(rows.SESSIONS, session.digest, whole=True)
    if row and row.uid == session.uid:
        remove_session(transaction, row)
        transaction.append(chain.entry("session_closed", transaction.ledger(), {}))


def _remove(table: Table[str, Any], id: str, transaction: Transaction) -> None:
    transaction.remove(table, id)


def _rewrite_event(seq: int, event: dict[str, Any], transaction: Transaction) -> None:
    transaction.update(rows.POLICY_EVENTS, seq, body=dumps(event | dict.fromkeys(_WHO)))
