"""The one place where a request becomes a principal.

An agent's token for one session is the session's uid, with a MAC under the store's secret. Nothing
more is stored, so every server on a store accepts the token, restarted or not. No later session
has the same uid, so the token ends with its session even if the id is used again.
"""

import asyncio
import hmac
import re
from concurrent.futures import ThreadPoolExecutor

from starlette.requests import Request

from guard.api.core import core_of
from guard.api.gate import Guard
from guard.common.cache import BoundedCache
from guard.common.errors import RefusedError
from guard.common.lanes import Lane, attempt
from guard.engine.request import DEFAULT_AGENT
from guard.evidence.async_steps import Run, turns
from guard.evidence.steps import Steps
from guard.integrations.spiffe import BundleFile, Issuer, KeySource, verify_jwt_svid
from guard.integrations.spiffe_workload import WorkloadApi, WorkloadKeys
from guard.server.settings import Principal, Role, Settings, SpiffeSettings, token_digest
from guard.server.wire import header_values
from guard.session.sessions import StoredSession
from guard.store import Transaction, microseconds, rows

_TOKEN = re.compile("sgs_([0-9a-f]{32})[0-9a-f]{64}")
_NOT_KNOWN = "the token is not known, or its session has ended"
_AGENT = frozenset[Role]({"agent"})
_SESSIONS_KEPT = 10_000
_STRANGERS_THREADS = 8


class Authenticator:
    def __init__(self, gate: Guard, settings: Settings) -> None:
        self._gate, self._tokens = gate, settings.tokens
        self._spiffe = settings.spiffe
        self._keys = settings.spiffe and key_source(settings.spiffe)
        # A Workload API that hangs must not hold up the threads that decide.
        self._svid_threads = ThreadPoolExecutor(2, "guard-svid")
        self._strangers = {Lane.THREAD: asyncio.Semaphore(_STRANGERS_THREADS)}
        self._sessions = BoundedCache[str, tuple[str, Principal] | None](_SESSIONS_KEPT)
        """By uid, each token's digest and holder, until its session is found to have ended."""

    async def principal(self, request: Request, *, session_is_read: bool = False) -> Principal:
        """Raises a `GuardError` unless the request carries one good credential.

        With `session_is_read`, the caller sees to it that a token's session is still open.
        """
        headers = header_values(request.scope, b"authorization")
        header = headers[0].decode("latin-1") if len(headers) == 1 else ""
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise RefusedError("unauthenticated", "send one header `Authorization: Bearer TOKEN`")
        # Looking a token up by its digest shows nothing of it in the time taken.
        if named := self._tokens.get(digest := token_digest(token)):
            return named
        if session_is_read and (seen := self._sessions.get(token[4:36])) and seen[0] == digest:
            return seen[1]
        if (spiffe := self._spiffe) and self._keys and token.count(".") == 2:
            given = token, self._keys, spiffe.trust_domain, spiffe.audience
            proved = await asyncio.wrap_future(self._svid_threads.submit(verify_jwt_svid, *given))
            if (agent_id := Issuer(self._gate, spiffe.trust_domain).agent_for(proved)) is None:
                raise RefusedError("forbidden", f"the policy has no agent with the ID {proved}")
            return Principal(str(proved), _AGENT, agent_id=agent_id)
        turns.set(self._strangers)
        session = await Run(session_of(self._gate, token)).result()
        agent_id = session.agent_id or DEFAULT_AGENT
        known = Principal(
            agent_id, _AGENT, agent_id=agent_id, session=session.id, session_uid=session.uid
        )
        self._sessions.put(session.uid, (digest, known), 1)
        return known

    def confirm(self, uid: str) -> Steps[None]:
        """Raises a `GuardError` unless the session is open."""
        try:
            yield from attempt(_open_session, self._gate, uid)
        except RefusedError:
            self._sessions.put(uid, None, 1)
            raise


def key_source(settings: SpiffeSettings) -> KeySource:
    if settings.bundle:
        return BundleFile(settings.bundle)
    assert settings.socket
    return WorkloadKeys(WorkloadApi(settings.socket), settings.trust_domain)


def token_for(gate: Guard, session_id: str) -> Steps[str]:
    runtime = core_of(gate).runtime

    def token(transaction: Transaction) -> str:
        return _token(transaction.salt, runtime.sessions(transaction).use(session_id).uid)

    return runtime.store.transact(token)


def session_of(gate: Guard, token: str) -> Steps[StoredSession]:
    """The open session that a token is for. A stranger's guess writes nothing."""
    if parts := _TOKEN.fullmatch(token):
        session, secret = yield from attempt(_open_session, gate, parts[1])
        if hmac.compare_digest(token, _token(secret, session.uid)):
            return session
    raise RefusedError("unauthenticated", _NOT_KNOWN)


def _open_session(gate: Guard, uid: str) -> tuple[StoredSession, bytes]:
    """With the store's secret."""
    runtime = core_of(gate).runtime
    with runtime.store.reading() as reader:
        for row in reader.find(rows.SESSIONS_BY_UID, uid):
            if row.expires > microseconds(runtime.clock()):
                return StoredSession.of(row), reader.salt
    raise RefusedError("unauthenticated", _NOT_KNOWN)


def _token(secret: bytes, uid: str) -> str:
    mac = hmac.new(secret, f"session token {uid}".encode(), "sha256")
    return f"sgs_{uid}{mac.hexdigest()}"
