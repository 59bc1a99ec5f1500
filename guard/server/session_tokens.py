"""An agent's token for one session: the session's uid, with a MAC under the store's secret.

Nothing more is stored, so every server on a store accepts the token, restarted or not. No later
session has the same uid, so the token ends with its session even if the id is used again.
"""

import hmac
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from guard.api.core import core_of
from guard.api.gate import Guard
from guard.common.errors import StoreError
from guard.session.sessions import StoredSession
from guard.store import Transaction, microseconds, rows

_TOKEN = re.compile("sgs_([0-9a-f]{32})[0-9a-f]{64}")
_Found = TypeVar("_Found")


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
