"""Sessions in the store, and the seals that they run under."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct, structs

from guard.common.errors import InvalidInputError, LimitError, PolicyError, RefusedError, SealError
from guard.common.wording import brief
from guard.engine.case import SessionView
from guard.policy.model import Policy
from guard.session.approvals import remove_with_session
from guard.session.attached import attached
from guard.session.dates import FAR, NO_DOUBTS, Doubts
from guard.session.renames import stale_name
from guard.session.seals import Seal, flaw_of, read_seal
from guard.store import Transaction, microseconds, rows
from guard.store.protocol import SWEPT_AT_ONCE
from worldstate_providers import Claim
from worldstate_providers.exact import dumps


class StoredSession(Struct, frozen=True):
    """An open session."""

    digest: str
    id: str
    uid: str
    agent_id: str | None
    user: str | None
    seal: str | None
    claims: str | None = None

    @classmethod
    def of(cls, row: rows.Session) -> "StoredSession":
        return cls(row.digest, **row.body)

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

    def __init__(
        self, transaction: Transaction, policy: Policy, now: datetime, doubts: Doubts = NO_DOUBTS
    ) -> None:
        self._transaction, self._policy, self._now, self._doubts = transaction, policy, now, doubts

    def open(
        self, id: str | None, agent_id: str | None, user: str | None, goal: str, seal: str | None
    ) -> StoredSession:
        id, uid = id or secrets.token_hex(16), secrets.token_hex(16)
        # A gate whose clock is behind still accepts an expired seal, and must still see its labels.
        past = self._doubts.surely_past(self._now - FAR)
        self._transaction.sweep(rows.LABELS_BY_EXPIRY, past)
        if self._policy.has_secrets:
            self._transaction.sweep(rows.SECRETS_BY_EXPIRY, past)
        if self._find(digest := self._transaction.digest("session", id)):
            raise RefusedError("session_exists", f"the session {brief(id)} is already open")
        if seal is not None:
            chain = read_seal(seal).chain()
            goal = chain[0].goal
            agents = [each.agent_id for each in chain if each.agent_id][-1:]
            agent_id = _bound("agent", agent_id, agents)
            user = _bound("user", user, [each.user for each in chain if each.user])
        body = rows.SessionBody(id=id, uid=uid, agent_id=agent_id, user=user, seal=seal)
        session = StoredSession.of(row := rows.Session(digest, uid, self._expiry(), body, [goal]))
        if seal is not None:
            self.require_sound(seal)
        self._transaction.add(rows.SESSIONS, row)
        return session

    def require_sound(self, seal: str) -> None:
        for each in read_seal(seal).chain():
            scope = {"tools": each.tools, "budgets": each.budgets}
            if flaw := self._flaw(each, self._now) or misfit_of(scope, self._policy):
                raise SealError(f"the seal {each.id} {flaw}")

    def use(self, id: str) -> StoredSession:
        if not (session := self._find(self._transaction.digest("session", id))):
            raise RefusedError("unknown_session", f"no session {brief(id)} is open")
        self._transaction.update(rows.SESSIONS, session.digest, expires=self._expiry())
        return session

    def view(self, session: StoredSession, now: datetime) -> SessionView:
        """The seals are checked again each time, against today's keys and revocations."""
        if not session.seal:
            return SessionView(session.id, [])
        seals = [
            {
                "id": seal.id,
                "agent_id": seal.agent_id,
                "tools": seal.tools,
                "budgets": seal.budgets,
                "flaw": self._flaw(seal, max(now, self._now)),
            }
            for seal in session.seals()
        ]
        return SessionView(session.id, seals)

    def add_to_goal(self, id: str, text: str, max_bytes: int) -> None:
        session = self.use(id)
        if session.seal:
            raise RefusedError("session_sealed", "a sealed session's goal can't change")
        goal = [*goal_of(self._transaction, session), text]
        if len(dumps(goal)) > max_bytes:
            raise LimitError(f"a session's goal is at most {max_bytes} bytes")
        self._transaction.update(rows.SESSIONS, session.digest, goal=goal)

    def bind_user(self, id: str, user: str) -> bool:
        """Says whether that changed anything: a host may have to send it twice."""
        if (session := self.use(id)).user not in (None, user):
            raise RefusedError("user_bound", "the session has another user")
        if session.user is None:
            self._change(session, user=user)
        return session.user is None

    def attach(self, id: str, claims: Sequence[Claim], *, replace: bool = False) -> None:
        session = self.use(id)
        earlier = None if replace else session.claims
        self._change(session, claims=attached(earlier, claims, self._policy.vocabulary, self._now))

    def _change(self, session: StoredSession, **changes: str | None) -> None:
        body = structs.asdict(session) | changes
        del body["digest"]
        self._transaction.update(rows.SESSIONS, session.digest, body=body)

    def close(self, id: str) -> None:
        remove_session(self._transaction, self.use(id))

    def revoke(self, seal_id: str) -> None:
        self._transaction.put(rows.REVOKED_SEALS, rows.RevokedSeal(seal_id))

    def _flaw(self, seal: Seal, now: datetime) -> str | None:
        if self._doubts.has_passed(microseconds(seal.expires_at), microseconds(self._now)):
            now = seal.expires_at
        keys = self._policy.spec.seal_keys
        if flaw := flaw_of(seal, keys, now, revoked=is_revoked(self._transaction, seal)):
            return flaw
        names = [each if isinstance(each, str) else each["name"] for each in seal.tools or ()]
        stale = stale_name(self._transaction, self._policy, names)
        return stale and f"names {brief(stale)}, which is a renamed tool and no alias"

    def _find(self, digest: str) -> StoredSession | None:
        row = self._transaction.get(rows.SESSIONS, digest)
        now = microseconds(self._now)
        if row and row.expires <= now:  # A cached row may not show the latest use.
            row = self._transaction.get(rows.SESSIONS, digest, whole=True)
        if row and self._doubts.has_passed(row.expires, now):
            remove_session(self._transaction, row)
            return None
        return StoredSession.of(row) if row else None

    def sweep(self) -> None:
        """Done for each opening, it clears away more sessions than are added."""
        past = self._doubts.surely_past(self._now)
        old = self._transaction.find(rows.SESSIONS_BY_EXPIRY, None, upto=past, most=SWEPT_AT_ONCE)

        def rehearsal() -> None:
            for row in old:
                self._find(row.digest)
                remove_session(self._transaction, row)

        self._transaction.prefetch(rehearsal)
        for row in old:  # Read again by its key, since another may have taken its id.
            self._find(row.digest)

    def _expiry(self) -> int:
        return microseconds(self._now + self._policy.spec.sessions.idle_timeout)


def remove_session(transaction: Transaction, session: StoredSession | rows.Session) -> None:
    """Its calls and spends stay: ending a session resets no limit."""
    transaction.remove(rows.SESSIONS, session.digest)
    transaction.clear(rows.LABELS_BY_HOLDER, session.uid)
    transaction.clear(rows.SECRETS_BY_HOLDER, session.uid)
    remove_with_session(transaction, session.uid)
    transaction.forget_values(session.uid)


def goal_of(transaction: Transaction, session: StoredSession) -> Sequence[str]:
    row = transaction.get(rows.SESSIONS, session.digest, whole=True)
    return row.goal if row else ()


def is_revoked(transaction: Transaction, seal: Seal) -> bool:
    return transaction.get(rows.REVOKED_SEALS, seal.id) is not None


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
