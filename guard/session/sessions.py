"""Sessions in the store, and the seals that they run under."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from guard.common.errors import InvalidInputError, LimitError, PolicyError, RefusedError, SealError
from guard.common.wording import brief
from guard.engine.case import SessionView
from guard.policy.model import Policy
from guard.session.seals import Seal, flaw_of, read_seal
from guard.store import Transaction, microseconds
from worldstate_providers.exact import dumps, reload

_SWEPT_AT_ONCE = 20
# A gate whose clock is behind still accepts an expired seal, and must still see its labels.
_CLOCKS_DIFFER_BY = timedelta(days=1)


@dataclass(frozen=True)
class StoredSession:
    id: str
    uid: str
    agent_id: str | None
    user: str | None
    seal: str | None

    def seals(self) -> list[Seal]:
        return read_seal(self.seal).chain() if self.seal else []

    def caller(self, agent_id: str | None, user: str | None) -> tuple[str | None, str | None]:
        """A request's agent and user default to the session's, and may not contradict them."""
        for name, asked, own in (("agent", agent_id, self.agent_id), ("user", user, self.user)):
            if asked and own and asked != own:
                raise InvalidInputError(f"the {name} is not the session's")
        return agent_id or self.agent_id, user or self.user


class Sessions:
    """`now` is the gate's own clock: a request's `now` neither ends a session nor prolongs it."""

    def __init__(self, transaction: Transaction, policy: Policy, now: datetime) -> None:
        self._transaction, self._policy, self._now = transaction, policy, now

    def open(
        self, id: str | None, agent_id: str | None, user: str | None, goal: str, seal: str | None
    ) -> StoredSession:
        id = id or secrets.token_hex(16)
        self._sweep()
        if self._find(id):
            raise RefusedError("session_exists", f"the session {brief(id)} is already open")
        if seal is not None:
            chain = read_seal(seal).chain()
            goal = chain[0].goal
            agents = [each.agent_id for each in chain if each.agent_id][-1:]
            agent_id = _bound("agent", agent_id, agents)
            user = _bound("user", user, [each.user for each in chain if each.user])
        session = StoredSession(id, secrets.token_hex(16), agent_id, user, seal)
        for each in self.view(session, self._now).seals:
            self._check(each)
        row = self._key(id), session.uid, self._expiry(), dumps(session), dumps([goal])
        self._transaction.run("INSERT INTO sessions VALUES (?, ?, ?, ?, ?)", *row)
        return session

    def use(self, id: str) -> StoredSession:
        if not (session := self._find(id)):
            raise RefusedError("unknown_session", f"no session {brief(id)} is open")
        update = "UPDATE sessions SET expires = ? WHERE uid = ?"
        self._transaction.run(update, self._expiry(), session.uid)
        return session

    def view(self, session: StoredSession, now: datetime) -> SessionView:
        """The seals are checked again each time, against today's keys and revocations."""
        keys, latest = self._policy.spec.seal_keys, max(now, self._now)
        seals = [
            {
                "id": seal.id,
                "agent_id": seal.agent_id,
                "tools": seal.tools,
                "budgets": seal.budgets,
                "flaw": flaw_of(seal, keys, latest, revoked=is_revoked(self._transaction, seal)),
            }
            for seal in session.seals()
        ]
        return SessionView(session.id, seals)

    def add_to_goal(self, id: str, text: str, max_bytes: int) -> None:
        session = self.use(id)
        if session.seal:
            raise RefusedError("session_sealed", "a sealed session's goal can't change")
        goal = dumps([*goal_of(self._transaction, session), text])
        if len(goal) > max_bytes:
            raise LimitError(f"a session's goal is at most {max_bytes} bytes")
        self._transaction.run("UPDATE sessions SET goal = ? WHERE uid = ?", goal, session.uid)

    def close(self, id: str) -> None:
        self._remove(self.use(id).uid)

    def revoke(self, seal_id: str) -> None:
        self._transaction.run(
            "INSERT INTO revoked_seals VALUES (?) ON CONFLICT DO NOTHING", seal_id
        )

    def _check(self, seal: Any) -> None:
        if flaw := seal["flaw"] or misfit_of(seal, self._policy):
            raise SealError(f"the seal {seal['id']} {flaw}")

    def _find(self, id: str) -> StoredSession | None:
        query = "SELECT uid, expires, body FROM sessions WHERE digest = ?"
        row = self._transaction.first(query, self._key(id))
        if row and row[1] <= microseconds(self._now):
            self._remove(row[0])
            return None
        return StoredSession(**reload(row[2])) if row else None

    def _sweep(self) -> None:
        """Each opening clears away more sessions than it adds, so no timer is needed."""
        now = microseconds(self._now)
        query = "SELECT uid FROM sessions WHERE expires <= ? LIMIT ?"
        for (uid,) in self._transaction.all(query, now, _SWEPT_AT_ONCE):
            self._remove(uid)
        long_ago = microseconds(self._now - _CLOCKS_DIFFER_BY)
        self._transaction.run("DELETE FROM labels WHERE expires <= ?", long_ago)

    def _remove(self, uid: str) -> None:
        """Its calls and spends stay: ending a session resets no limit."""
        for statement in (
            "DELETE FROM sessions WHERE uid = ?",
            "DELETE FROM labels WHERE holder = ?",
            "DELETE FROM returned WHERE session = ?",
            "DELETE FROM approvals WHERE queue = ?",
            "UPDATE calls SET passed = NULL WHERE session = ?",
        ):
            self._transaction.run(statement, uid)

    def _key(self, id: str) -> str:
        return self._transaction.digest("session", id)

    def _expiry(self) -> int:
        return microseconds(self._now + self._policy.spec.sessions.idle_timeout)


def goal_of(transaction: Transaction, session: StoredSession) -> list[str]:
    """The user's messages. Under seals there is one: the root's goal."""
    row = transaction.first("SELECT goal FROM sessions WHERE uid = ?", session.uid)
    return list(reload(row[0]))


def is_revoked(transaction: Transaction, seal: Seal) -> bool:
    return bool(transaction.first("SELECT 1 FROM revoked_seals WHERE id = ?", seal.id))


def misfit_of(scope: Mapping[str, Any], policy: Policy) -> str | None:
    """Why a seal's `tools` and `budgets` can't be read in the policy's words, if they can't."""
    try:
        policy.seal_scope(scope)
    except PolicyError as error:
        problems = (each.message + f" ({each.hint})" * bool(each.hint) for each in error.problems)
        return f"does not fit the policy: {'; '.join(problems)}"
    return None


def _bound(what: str, asked: str | None, sealed: list[str]) -> str | None:
    if len({*sealed, *filter(None, [asked])}) > 1:
        raise SealError(f"the seal is for another {what}")
    return asked or next(iter(sealed), None)
