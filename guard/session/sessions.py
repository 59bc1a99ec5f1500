"""Sessions in the store, and the seals that they run under."""

import secrets
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import astuple

from guard.common.errors import InvalidInputError, LimitError, PolicyError, RefusedError, SealError
from guard.common.wording import brief
from guard.engine.case import SessionView
from guard.policy.model import Policy
from guard.session.seals import Seal, flaw_of, read_seal
from guard.store import Transaction, microseconds
from guard.store.rows import SessionRow
from worldstate_providers.exact import dumps

_SWEPT_AT_ONCE = 20
# A gate whose clock is behind still accepts an expired seal, and must still see its labels.
_CLOCKS_DIFFER_BY = timedelta(days=1)


class StoredSession(SessionRow, frozen=True):
    """An open session."""

    @classmethod
    def of(cls, row: SessionRow) -> "StoredSession":
        return cls(*astuple(row))

    def seals(self) -> list[Seal]:
        return read_seal(self.seal).chain() if self.seal else []

    def caller(self, agent_id: str | None, user: str | None) -> tuple[str | None, str | None]:
        """A request's agent and user default to the session's, and may not contradict them."""
        for name, asked, own in (("agent", agent_id, self.agent_id), ("user", user, self.user)):
            if asked and own and asked != own:
                raise InvalidInputError(f"the {name} is not the session's")
        return agent_id or self.agent_id, user or self.user


class Sessions:
    """Opens, finds and ends sessions.

    `now` is the gate's own clock: a request's `now` neither ends a session nor prolongs it.
    """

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
        session = StoredSession(id, secrets.token_hex(16), agent_id, user, seal, self._expiry())
        for each in self.view(session, self._now).seals:
            self._check(each)
        self._transaction.add_session(session, [goal])
        return session

    def use(self, id: str) -> StoredSession:
        if not (session := self._find(id)):
            raise RefusedError("unknown_session", f"no session {brief(id)} is open")
        self._transaction.prolong_session(session.uid, self._expiry())
        return session

    def view(self, session: StoredSession, now: datetime) -> SessionView:
        """The seals are checked again each time, against today's keys and revocations."""
        if not session.seal:
            return SessionView(session.id, [])
        keys, latest = self._policy.spec.seal_keys, max(now, self._now)
        seals = [
            {
                "id": seal.id,
                "agent_id": seal.agent_id,
                "tools": seal.tools,
                "budgets": seal.budgets,
                "flaw": flaw_of(seal, keys, latest, revoked=self._transaction.is_revoked(seal.id)),
            }
            for seal in session.seals()
        ]
        return SessionView(session.id, seals)

    def add_to_goal(self, id: str, text: str, max_bytes: int) -> None:
        session = self.use(id)
        if session.seal:
            raise RefusedError("session_sealed", "a sealed session's goal can't change")
        goal = [*self._transaction.goal(session.uid), text]
        if len(dumps(goal)) > max_bytes:
            raise LimitError(f"a session's goal is at most {max_bytes} bytes")
        self._transaction.set_goal(session.uid, goal)

    def close(self, id: str) -> None:
        """Its calls and spends stay: ending a session resets no limit."""
        self._transaction.remove_session(self.use(id).uid)

    def revoke(self, seal_id: str) -> None:
        self._transaction.revoke(seal_id)

    def _check(self, seal: Mapping[str, Any]) -> None:
        if flaw := seal["flaw"] or misfit_of(seal, self._policy):
            raise SealError(f"the seal {seal['id']} {flaw}")

    def _find(self, id: str) -> StoredSession | None:
        row = self._transaction.session(id)
        if row and row.expires <= microseconds(self._now):
            self._transaction.remove_session(row.uid)
            return None
        return StoredSession.of(row) if row else None

    def _sweep(self) -> None:
        """Each opening clears away more sessions than it adds, so no timer is needed."""
        for row in self._transaction.expired_sessions(microseconds(self._now), _SWEPT_AT_ONCE):
            self._transaction.remove_session(row.uid)
        self._transaction.remove_expired_labels(microseconds(self._now - _CLOCKS_DIFFER_BY))

    def _expiry(self) -> int:
        return microseconds(self._now + self._policy.spec.sessions.idle_timeout)


def misfit_of(scope: Mapping[str, Any], policy: Policy) -> str | None:
    """Why a seal's `tools` and `budgets` can't be read in the policy's words, if they can't."""
    try:
        policy.seal_scope(scope)
    except PolicyError as error:
        problems = (f"{e.message} ({e.hint})" if e.hint else e.message for e in error.problems)
        return f"does not fit the policy: {'; '.join(problems)}"
    return None


def _bound(what: str, asked: str | None, sealed: list[str]) -> str | None:
    if len({*sealed, *filter(None, [asked])}) > 1:
        raise SealError(f"the seal is for another {what}")
    return asked or next(iter(sealed), None)
