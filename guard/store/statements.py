"""The store's protocol in the SQL that SQLite and PostgreSQL share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from msgspec.structs import asdict

from guard.store import rows
from guard.store.audit_table import AuditTable
from guard.store.protocol import Transaction
from worldstate_providers.exact import Data, dumps, plain_digits, reload

_CALL = "seq, id, tool, session, status, body"
_EARLIER_CALLS = "FROM calls WHERE session = ? AND seq <= ?"
_PENDING = "status = 'pending' AND expires > ?"


class SqlTransaction(Transaction):
    """A `Transaction` on one connection."""

    mark = 0

    def __init__(self, connection: Any, placeholder: str, salt: bytes) -> None:
        self._connection, self._placeholder, self.salt = connection, placeholder, salt

    def run(self, sql: str, *values: object) -> Any:
        return self._connection.execute(sql.replace("?", self._placeholder), values)

    def run_for_each(self, sql: str, each: Iterable[Sequence[object]]) -> None:
        if each := list(each):
            self._connection.cursor().executemany(sql.replace("?", self._placeholder), each)

    def all(self, sql: str, *values: object) -> list[Any]:
        cursor = self.run(sql, *values)
        return list(cursor.fetchall()) if cursor.description else []

    def _value(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        return next((row[0] for row in self.all(sql, *values)), None)

    @property
    def log(self) -> AuditTable:
        return AuditTable(self.all)

    def _sessions(self, condition: str, *values: object) -> list[rows.SessionRow]:
        found = self.all(f"SELECT body, expires FROM sessions WHERE {condition}", *values)
        return [rows.SessionRow(**reload(body), expires=expires) for body, expires in found]

    def session(self, id: str) -> rows.SessionRow | None:
        return next(iter(self._sessions("digest = ?", self.digest("session", id))), None)

    def session_by_uid(self, uid: str) -> rows.SessionRow | None:
        return next(iter(self._sessions("uid = ?", uid)), None)

    def add_session(self, session: rows.SessionRow, goal: list[str]) -> None:
        body = asdict(session)
        row = self.digest("session", session.id), session.uid, body.pop("expires"), dumps(body)
        self.run("INSERT INTO sessions VALUES (?, ?, ?, ?, ?)", *row, dumps(goal))

    def prolong_session(self, uid: str, expires: int) -> None:
        self.run("UPDATE sessions SET expires = ? WHERE uid = ?", expires, uid)

    def expired_sessions(self, now: int, most: int) -> list[rows.SessionRow]:
        return self._sessions("expires <= ? LIMIT ?", now, most)

    def count_open_sessions(self, now: int) -> int:
        return int(self._value("SELECT COUNT(*) FROM sessions WHERE expires > ?", now))

    def open_sessions(self, now: int, most: int) -> list[rows.SessionRow]:
        return self._sessions("expires > ? ORDER BY expires DESC LIMIT ?", now, most)

    def remove_session(self, uid: str) -> None:
        self.run("DELETE FROM sessions WHERE uid = ?", uid)
        self.run("DELETE FROM labels WHERE holder = ?", uid)
        self.run("DELETE FROM returned WHERE session = ?", uid)
        self.run("DELETE FROM approvals WHERE queue = ?", uid)
        self.run("UPDATE calls SET passed = NULL WHERE session = ?", uid)

    def goal(self, uid: str) -> list[str]:
        return list(reload(self._value("SELECT goal FROM sessions WHERE uid = ?", uid) or "[]"))

    def set_goal(self, uid: str, goal: list[str]) -> None:
        self.run("UPDATE sessions SET goal = ? WHERE uid = ?", dumps(goal), uid)

    def is_revoked(self, seal_id: str) -> bool:
        return bool(self.all("SELECT 1 FROM revoked_seals WHERE id = ?", seal_id))

    def revoke(self, seal_id: str) -> None:
        self.run("INSERT INTO revoked_seals VALUES (?) ON CONFLICT DO NOTHING", seal_id)

    def labels(self, holder: str) -> set[str]:
        found = self.all("SELECT DISTINCT label FROM labels WHERE holder = ?", holder)
        return {reload(label) for (label,) in found}

    def add_label(self, holder: str, label: str, seq: int, expires: int | None) -> None:
        statement = "INSERT INTO labels VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        self.run(statement, holder, dumps(label), seq, expires)

    def remove_expired_labels(self, now: int) -> None:
        self.run("DELETE FROM labels WHERE expires <= ?", now)

    def first_labelled(self, holder: str, label: str, less_call: int) -> tuple[str, str] | None:
        found = self.all(
            "SELECT id, tool FROM labels JOIN calls USING (seq)"
            " WHERE holder = ? AND label = ? AND seq <> ? ORDER BY seq LIMIT 1",
            *(holder, dumps(label), less_call),
        )
        return next(((id, reload(tool)) for id, tool in found), None)

    def returned(self, uid: str, digest: str) -> rows.Returned | None:
        query = "SELECT last_call, body FROM returned WHERE session = ? AND digest = ?"
        found = self.all(query, uid, digest)
        return next((rows.Returned(last, reload(body)) for last, body in found), None)

    def set_returned(self, uid: str, digest: str, returned: rows.Returned) -> None:
        statement = "UPDATE returned SET last_call = ?, body = ? WHERE session = ? AND digest = ?"
        self.run(statement, returned.last_call, dumps(returned.origin), uid, digest)

    def add_returned(self, uid: str, values: Callable[[], Mapping[str, rows.Returned]]) -> None:
        self.run_for_each(
            "INSERT INTO returned VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
            ((uid, digest, last, dumps(origin)) for digest, (last, origin) in values().items()),
        )

    def passed_size(self, uid: str, last: int) -> int:
        return int(self._value(f"SELECT SUM(length(passed)) {_EARLIER_CALLS}", uid, last) or 0)

    def has_passed_all(self, uid: str, last: int, parts: Sequence[str]) -> bool:
        holds = " AND ".join("passed LIKE ?" for _ in parts)
        query = f"SELECT 1 {_EARLIER_CALLS} AND {holds} LIMIT 1"
        return bool(self.all(query, uid, last, *(f"%{part}%" for part in parts)))

    def passed_any(self, uid: str, last: int, parts: Sequence[str], most: int) -> list[rows.Passed]:
        holds = " OR ".join("passed LIKE ?" for _ in parts)
        query = f"SELECT passed, body {_EARLIER_CALLS} AND ({holds}) LIMIT ?"
        found = self.all(query, uid, last, *(f"%{part}%" for part in parts), most)
        return [rows.Passed(passed, reload(body)["args"]) for passed, body in found]

    def call(self, id: str) -> rows.StoredCall | None:
        return next(map(_call, self.all(f"SELECT {_CALL} FROM calls WHERE id = ?", id)), None)

    def latest_call(self) -> int:
        return int(self._value("SELECT MAX(seq) FROM calls") or 0)

    def add_call(
        self, call: rows.StoredCall, request: rows.StoredRequest, passed: Callable[[], str] | None
    ) -> None:
        self.run(
            "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
            *(call.seq, call.id, dumps(call.tool), call.session, call.status),
            *(dumps(call.body), dumps(request), passed and passed()),
        )

    def count_calls(self, uid: str) -> int:
        return int(self._value("SELECT COUNT(*) FROM calls WHERE session = ?", uid))

    def set_body(self, seq: int, body: rows.CallBody) -> None:
        self.run("UPDATE calls SET body = ? WHERE seq = ?", dumps(body), seq)

    def set_status(self, seq: int, status: str) -> None:
        self.run("UPDATE calls SET status = ? WHERE seq = ?", status, seq)

    def request(self, seq: int) -> rows.StoredRequest:
        text = self._value("SELECT request FROM calls WHERE seq = ?", seq)
        request: rows.StoredRequest = reload(text)
        return request

    def receipt(self, seq: int) -> rows.Receipt | None:
        text = self._value("SELECT receipt FROM calls WHERE seq = ?", seq)
        return reload(text) if text else None

    def set_result(self, seq: int, result_json: str, receipt: rows.Receipt) -> None:
        statement = "UPDATE calls SET result = ?, receipt = ? WHERE seq = ?"
        self.run(statement, result_json, dumps(receipt), seq)

    def call_id(self, digest: str) -> rows.CallId | None:
        query = "SELECT binding, decision_id, expires FROM call_ids WHERE digest = ?"
        return next(map(rows.CallId._make, self.all(query, digest)), None)

    def set_call_id(self, digest: str, call_id: rows.CallId) -> None:
        self.run(
            "INSERT INTO call_ids VALUES (?, ?, ?, ?) ON CONFLICT (digest) DO UPDATE SET binding ="
            " excluded.binding, decision_id = excluded.decision_id, expires = excluded.expires",
            *(digest, *call_id),
        )

    def remove_expired_call_ids(self, now: int, most: int) -> None:
        expired = "SELECT digest FROM call_ids WHERE expires <= ? ORDER BY expires LIMIT ?"
        self.run(f"DELETE FROM call_ids WHERE digest IN ({expired})", now, most)

    def calls_to(self, tool: str, after: int, most: int) -> list[rows.StoredCall]:
        query = f"SELECT {_CALL} FROM calls WHERE tool = ? AND seq > ? ORDER BY seq LIMIT ?"
        return list(map(_call, self.all(query, dumps(tool), after, most)))

    def history_indexes(self, tool: str) -> Sequence[rows.HistoryIndex]:
        found = self.all("SELECT names FROM history_indexes WHERE tool = ?", dumps(tool))
        indexes = (reload(names) for (names,) in found)
        return [rows.HistoryIndex(by_session, tuple(names)) for by_session, *names in indexes]

    def add_history_index(self, tool: str, index: rows.HistoryIndex) -> None:
        names = dumps([index.by_session, *index.names])
        self.run("INSERT INTO history_indexes VALUES (?, ?)", dumps(tool), names)

    def add_history(self, entries: Iterable[tuple[str, int]]) -> None:
        self.run_for_each("INSERT INTO history VALUES (?, ?)", entries)

    def remove_history(self, entries: Iterable[tuple[str, int]]) -> None:
        self.run_for_each("DELETE FROM history WHERE digest = ? AND seq = ?", entries)

    def history(
        self, digest: str, statuses: Sequence[str], less_call: int, most: int, *, results: bool
    ) -> list[tuple[rows.StoredCall, Data]]:
        found = self.all(
            f"SELECT {'result' if results else 'NULL'}, {_CALL} FROM history JOIN calls USING (seq)"
            f" WHERE digest = ? AND seq <> ? AND status IN ({', '.join('?' for _ in statuses)})"
            " ORDER BY seq LIMIT ?",
            *(digest, less_call, *statuses, most),
        )
        return [(_call(call), result and reload(result)) for result, *call in found]

    def pot(self, key: str) -> rows.Pot | None:
        found = self.all("SELECT since, total FROM pots WHERE pot = ?", key)
        return next((rows.Pot(since, Decimal(total)) for since, total in found), None)

    def set_pot(self, key: str, pot: rows.Pot) -> None:
        self.run(
            "INSERT INTO pots VALUES (?, ?, ?)"
            " ON CONFLICT (pot) DO UPDATE SET since = excluded.since, total = excluded.total",
            *(key, pot.since, plain_digits(pot.total)),
        )

    def spends_of(self, seq: int) -> list[rows.Spend]:
        found = self.all("SELECT pot, moment, amount FROM spends WHERE seq = ?", seq)
        return [rows.Spend(seq, pot, moment, Decimal(amount)) for pot, moment, amount in found]

    def add_spend(self, spend: rows.Spend) -> None:
        row = spend.seq, spend.pot, spend.moment, plain_digits(spend.amount)
        self.run("INSERT INTO spends VALUES (?, ?, ?, ?)", *row)

    def remove_spends(self, seq: int) -> None:
        self.run("DELETE FROM spends WHERE seq = ?", seq)

    def budget_uses(self) -> list[str]:
        query = "SELECT body FROM budget_uses WHERE digest <> 'unread' ORDER BY digest"
        return [body for (body,) in self.all(query)]

    def add_budget_use(self, use: str) -> None:
        statement = "INSERT INTO budget_uses VALUES (?, ?) ON CONFLICT DO NOTHING"
        self.run(statement, self.digest(use), use)

    def amounts_between(self, key: str, start: int, end: int) -> list[Decimal]:
        query = "SELECT amount FROM spends WHERE pot = ? AND moment >= ? AND moment < ?"
        return [Decimal(amount) for (amount,) in self.all(query, key, start, end)]

    def _approvals(self, clause: str, *values: object) -> list[rows.ApprovalRow]:
        query = f"SELECT id, binding, queue, status, expires, body FROM approvals {clause}"
        return list(map(rows.ApprovalRow._make, self.all(query, *values)))

    def approval(self, id: str) -> rows.ApprovalRow | None:
        return next(iter(self._approvals("WHERE id = ?", id)), None)

    def approvals(self) -> list[rows.ApprovalRow]:
        return self._approvals("")

    def pending_approvals(self, binding: str, now: int) -> list[rows.ApprovalRow]:
        return self._approvals(f"WHERE binding = ? AND {_PENDING}", binding, now)

    def count_pending_approvals(self, queue: str, now: int) -> int:
        query = f"SELECT COUNT(*) FROM approvals WHERE queue = ? AND {_PENDING}"
        return int(self._value(query, queue, now))

    def set_approval(self, approval: rows.ApprovalRow) -> None:
        self.run(
            "INSERT INTO approvals VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
            " SET status = excluded.status, expires = excluded.expires, body = excluded.body",
            *approval,
        )

    def remove_expired_approvals(self, now: int) -> None:
        self.run("DELETE FROM approvals WHERE expires <= ?", now)

    def granted_approvals(self, queue: str) -> list[rows.ApprovalRow]:
        return self._approvals("WHERE queue = ? AND status IN ('granted', 'standing')", queue)

    def policy_events(self, policy: str, before: int, most: int) -> list[str]:
        query = "SELECT body FROM policy_events WHERE policy = ? AND seq < ? ORDER BY seq DESC"
        return [body for (body,) in self.all(f"{query} LIMIT ?", policy, before, most)]

    def latest_policy_event(self) -> int:
        return int(self._value("SELECT MAX(seq) FROM policy_events") or 0)

    def add_policy_event(self, seq: int, policy: str, event: str) -> None:
        self.run("INSERT INTO policy_events VALUES (?, ?, ?)", seq, policy, event)

    def policy_text(self, revision: str) -> str:
        query = "SELECT body FROM policy_texts WHERE revision = ?"
        return str(reload(self._value(query, revision)))

    def add_policy_text(self, revision: str, text: str) -> None:
        statement = "INSERT INTO policy_texts VALUES (?, ?) ON CONFLICT DO NOTHING"
        self.run(statement, revision, dumps(text))

    def sign_in(self, digest: str) -> rows.SignIn | None:
        found = self.all("SELECT binding, expires FROM sign_ins WHERE digest = ?", digest)
        return next(map(rows.SignIn._make, found), None)

    def add_sign_in(self, digest: str, sign_in: rows.SignIn) -> None:
        self.run("INSERT INTO sign_ins VALUES (?, ?, ?)", digest, *sign_in)

    def remove_sign_in(self, digest: str) -> None:
        self.run("DELETE FROM sign_ins WHERE digest = ?", digest)

    def remove_expired_sign_ins(self, now: int) -> None:
        self.run("DELETE FROM sign_ins WHERE expires <= ?", now)

    def clock(self) -> int:
        return int(self._value("SELECT value FROM sealguard WHERE name = 'clock'") or 0)

    def advance_clock(self, second: int) -> None:
        self.run(
            "INSERT INTO sealguard VALUES ('clock', ?) ON CONFLICT (name) DO UPDATE"
            " SET value = excluded.value WHERE CAST(sealguard.value AS BIGINT) < ?",
            *(str(second), second),
        )


def _call(row: Sequence[Any]) -> rows.StoredCall:
    seq, id, tool, session, status, body = row
    return rows.StoredCall(seq, id, reload(tool), session, status, reload(body))
