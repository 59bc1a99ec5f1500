"""An agent's token for one session: the session's uid, with a MAC under the store's secret.

Nothing more is stored, so every server on a store accepts the token, restarted or not. No later
session has the same uid, so the token ends with its session even if the id is used again.
"""

import hmac
import re
from typing import Any

from guard.api.gate import Guard
from guard.common.errors import StoreError
from guard.session.sessions import Sessions, StoredSession
from guard.store import microseconds
from worldstate_providers.exact import reload

_TOKEN = re.compile("sgs_([0-9a-f]{32})[0-9a-f]{64}")
_SECRET = "SELECT value FROM sealguard WHERE name = 'salt'"


def token_for(gate: Guard, session_id: str) -> str:
    with gate._runtime.store.transaction() as transaction:
        session = Sessions(transaction, gate._policy, gate._runtime.clock()).use(session_id)
        return _token(transaction.first(_SECRET)[0], session.uid)


def session_of(gate: Guard, token: str) -> StoredSession | None:
    """The open session that a token is for. A stranger's guess never takes the write lock."""
    if not (parts := _TOKEN.fullmatch(token)):
        return None
    query = f"SELECT ({_SECRET}), body FROM sessions WHERE uid = ? AND expires > ?"
    for secret, body in read_store(gate, query, parts[1], microseconds(gate._runtime.clock())):
        if hmac.compare_digest(token, _token(secret, parts[1])):
            return StoredSession(**reload(body))
    return None


def read_store(gate: Guard, query: str, *values: Any) -> list[Any]:
    try:
        return gate._runtime.store.read(query, *values)
    except StoreError:
        # The database may have restarted since its last use, and the store then connects again.
        return gate._runtime.store.read(query, *values)


def _token(secret: str, uid: str) -> str:
    mac = hmac.new(bytes.fromhex(secret), f"session token {uid}".encode(), "sha256")
    return f"sgs_{uid}{mac.hexdigest()}"
