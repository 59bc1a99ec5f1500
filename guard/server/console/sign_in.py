"""Sign-ins, kept in the store so that every worker knows them and a sign-out ends them.

A sign-in has two halves. The cookie is hidden from scripts, but a browser sends it to every port
of the host. The CSRF key is kept by the page, and so stays within its origin. Neither is of any
use alone, and the store holds neither.
"""

import hashlib
import hmac
import secrets
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from starlette.requests import Request

from guard.common.errors import RefusedError
from guard.server.settings import Principal, token_digest
from guard.store import Store, microseconds, rows

LIFETIME = timedelta(hours=12)


class Halves(NamedTuple):
    cookie: str
    csrf: str

    @classmethod
    def of(cls, request: Request) -> Self:
        cookie = request.cookies.get(cookie_name(request), "")
        return cls(cookie, request.headers.get("x-csrf-token", ""))

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii(tuple(self)).encode()).hexdigest()

    def binding(self, token: str) -> str:
        """Names a token's digest to whoever has both halves, and to no reader of the store."""
        return hmac.new(ascii(tuple(self)).encode(), token.encode(), "sha256").hexdigest()


def cookie_name(request: Request) -> str:
    """Cookies know nothing of ports, and two servers on one host must not sign each other out."""
    return f"sealguard_{hashlib.sha256(request.headers['host'].encode()).hexdigest()[:8]}"


class SignIns:
    def __init__(
        self, store: Store, tokens: Mapping[str, Principal], clock: Callable[[], datetime]
    ) -> None:
        self._store, self._tokens, self._clock = store, tokens, clock

    def start(self, token: str) -> Halves:
        """Only for the server's own tokens: an agent's credential is never one of them."""
        if (digest := token_digest(token.strip())) not in self._tokens:
            raise RefusedError("unauthenticated", "the token is not known")
        halves, now = Halves(secrets.token_hex(32), secrets.token_hex(32)), self._clock()
        row = rows.SignIn(halves.digest, halves.binding(digest), microseconds(now + LIFETIME))
        with self._store.transaction() as transaction:
            transaction.clear(rows.SIGN_INS_BY_EXPIRY, None, upto=microseconds(now))
            transaction.add(rows.SIGN_INS, row)
        return halves

    def principal(self, halves: Halves) -> Principal:
        """With the roles that the token has today. Removing a token ends its sign-ins."""
        with self._store.reading() as reader:
            row = reader.get(rows.SIGN_INS, halves.digest)
        if row and row.expires > microseconds(self._clock()):
            for digest, principal in self._tokens.items():
                if hmac.compare_digest(row.binding, halves.binding(digest)):
                    return principal
        raise RefusedError("unauthenticated", "sign in to the console")

    def end(self, halves: Halves) -> None:
        with self._store.transaction() as transaction:
            transaction.remove(rows.SIGN_INS, halves.digest)
