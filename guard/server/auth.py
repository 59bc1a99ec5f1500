"""The one place where a request becomes a principal.

An agent's token for one session is the session's uid, with a MAC under the store's secret. Nothing
more is stored, so every server on a store accepts the token, restarted or not. No later session
has the same uid, so the token ends with its session even if the id is used again.
"""

import asyncio
import hmac
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from starlette.requests import Request

from guard.api.core import core_of
from guard.api.gate import Guard
from guard.common.errors import RefusedError, StoreError
from guard.engine.request import DEFAULT_AGENT
from guard.integrations.spiffe import BundleFile, Issuer, KeySource, verify_jwt_svid
from guard.integrations.spiffe_workload import WorkloadApi, WorkloadKeys
from guard.server.settings import Principal, Settings, SpiffeSettings, token_digest
from guard.session.sessions import StoredSession
from guard.store import Transaction, microseconds, rows

_TOKEN = re.compile("sgs_([0-9a-f]{32})[0-9a-f]{64}")
_Found = TypeVar("_Found")


class Authenticator:
    def __init__(self, gate: Guard, settings: Settings) -> None:
        self._gate, self._tokens = gate, settings.tokens
        self._spiffe = settings.spiffe
        self._keys = settings.spiffe and key_source(settings.spiffe)
        # A Workload API that hangs must not hold up the threads that decide.
        self._svid_threads = ThreadPoolExecutor(2, "guard-svid")

    async def principal(self, request: Request) -> Principal:
        """Raises a `GuardError` unless the request carries one good credential."""
        headers = request.headers.getlist("authorization")
        scheme, _, token = headers[0].partition(" ") if len(headers) == 1 else ("", "", "")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise RefusedError("unauthenticated", "send one header `Authorization: Bearer TOKEN`")
        # Looking a token up by its digest shows nothing of it in the time taken.
        if named := self._tokens.get(token_digest(token)):
            return named
        if (spiffe := self._spiffe) and self._keys and token.count(".") == 2:
            given = token, self._keys, spiffe.trust_domain, spiffe.audience
            proved = await asyncio.wrap_future(self._svid_threads.submit(verify_jwt_svid, *given))
            if (agent_id := Issuer(self._gate, spiffe.trust_domain).agent_for(proved)) is None:
                raise RefusedError("forbidden", f"the policy has no agent with the ID {proved}")
            return Principal(str(proved), frozenset({"agent"}), agent_id=agent_id)
        if session := await asyncio.to_thread(session_of, self._gate, token):
            agent_id = session.agent_id or DEFAULT_AGENT
            return Principal(agent_id, frozenset({"agent"}), agent_id=agent_id, session=session.id)
        raise RefusedError("unauthenticated", "the token is not known, or its session has ended")


def key_source(settings: SpiffeSettings) -> KeySource:
    if settings.bundle:
        return BundleFile(settings.bundle)
    assert settings.socket
    return WorkloadKeys(WorkloadApi(settings.socket), settings.trust_domain)


def token_for(gate: Guard, session_id: str) -> str:
    runtime = core_of(gate).runtime
    with runtime.store.transaction() as transaction:
        session = runtime.sessions(transaction).use(session_id)
        return _token(transaction.salt, session.uid)


def session_of(gate: Guard, token: str) -> StoredSession | None:
    """The open session that a token is for. A stranger's guess never takes the write lock."""
    if not (parts := _TOKEN.fullmatch(token)):
        return None
    now = microseconds(core_of(gate).runtime.clock())
    secret, found = read_store(gate, lambda it: (it.salt, it.find(rows.SESSIONS_BY_UID, parts[1])))
    for row in found:
        if row.expires > now and hmac.compare_digest(token, _token(secret, row.uid)):
            return StoredSession.of(row)
    return None


def read_store(gate: Guard, read: Callable[[Transaction], _Found]) -> _Found:
    # The database may have restarted since its last use, and the store then connects again.
    with suppress(StoreError), core_of(gate).runtime.store.reading() as reader:
        return read(reader)
    with core_of(gate).runtime.store.reading() as reader:
        return read(reader)


def _token(secret: bytes, uid: str) -> str:
    mac = hmac.new(secret, f"session token {uid}".encode(), "sha256")
    return f"sgs_{uid}{mac.hexdigest()}"
