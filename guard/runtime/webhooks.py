"""Signs and posts Standard Webhooks (standardwebhooks.com)."""

import hmac
import os
import re
import threading
import time
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import closing, suppress

from guard.policy.model import Policy
from guard.store import rows
from worldstate_providers import ProviderError
from worldstate_providers.exact import dumps, reload
from worldstate_providers.transport import Connection, Transport, read_endpoint

_PATH = "approvals", "notify"
_TIMEOUT_SECONDS = 10
_SHORTEST_KEY = 16


class Receiver:
    """The service that a policy's `approvals.notify` names."""

    def __init__(self, policy: Policy, *, is_sent_to: bool) -> None:
        """Raises `PolicyError`, and sends nothing. One that is only checked needs no secret."""
        spec, source = policy.spec.approvals.notify, policy.source
        assert spec is not None
        self.url, self._console_url = spec.url, spec.console_url
        try:
            _check_name(spec.secret_from_env)
            self._keys = _keys(spec.secret_from_env) if is_sent_to else []
        except ValueError as error:
            hint = "`echo whsec_$(openssl rand -base64 32)` makes one"
            source.report((*_PATH, "secret_from_env"), str(error), hint)
        try:
            tls = spec.ca_bundle and source.folder(_PATH) / spec.ca_bundle, None, None
            read_endpoint(spec.url, "url")
            if is_sent_to or spec.ca_bundle:
                self._transport = Transport(spec.url, _TIMEOUT_SECONDS, 1, tls)
        except ValueError as error:
            source.report((*_PATH, "url"), str(error).partition(";")[0])
        source.finish()
        file = os.path.abspath(source.locate(_PATH)[0].file)  # noqa: PTH100
        keys = self._keys if os.path.isfile(file) else []  # noqa: PTH113
        self.identities = [hmac.digest(key, os.fsencode(file), "sha256").hex() for key in keys]
        """What stays when the URL is changed. Two containers may share a path, but no secret."""

    def send(self, events: Sequence[rows.Notification], server_url: str) -> list[str | None]:
        """Posts them together, and says of each why it didn't arrive."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        posts = [self._post(each, server_url) for each in events]
        return [each.failure(deadline) for each in posts]

    def _post(self, event: rows.Notification, server_url: str) -> "_Post":
        message, server = reload(event.body), (self._console_url or server_url).rstrip("/")
        link = f"{server.removesuffix('/console')}/console/#/approvals?id={message['data']['id']}"
        message["data"]["console_url"] = link
        id, now, body = f"msg_{event.id}", str(int(time.time())), dumps(message).encode()
        macs = (hmac.digest(key, f"{id}.{now}.".encode() + body, "sha256") for key in self._keys)
        headers = {
            "content-type": "application/json",
            "user-agent": "sealguard",
            "webhook-id": id,
            "webhook-timestamp": now,
            "webhook-signature": " ".join(f"v1,{b64encode(each).decode()}" for each in macs),
        }
        return _Post(self._transport, headers, body)


class _Post(threading.Thread):
    """A daemon, unlike a pool's threads: a receiver that hangs must not keep a command running."""

    def __init__(self, transport: Transport, headers: dict[str, str], body: bytes) -> None:
        super().__init__(name="guard-webhook", daemon=True)
        self._connect = transport.connect
        self._work = transport.work("POST", headers, body, unread=range(200, 300))
        self._connection: Connection | None = None
        self._failure: str | None = f"{transport.origin} did not answer in time"
        try:
            self.start()
        except RuntimeError:  # The interpreter is exiting.
            self.run()

    def run(self) -> None:
        try:
            with closing(self._connect()) as self._connection:
                self._work(self._connection)
            self._failure = None
        except ProviderError as error:
            self._failure = str(error)

    def failure(self, deadline: float) -> str | None:
        if self.is_alive():
            self.join(deadline - time.monotonic())
        failure = self._failure
        if self._connection and self.is_alive():
            with suppress(OSError):
                self._connection.abort()
        return failure


def _check_name(variable: str) -> None:
    if variable.startswith("whsec_") or not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", variable):
        raise ValueError("expected the name of an environment variable, not its value")


def _keys(variable: str) -> list[bytes]:
    """Several, while a secret is being replaced. No error quotes what may be one."""
    if not (secrets := os.environ.get(variable, "").split()):
        raise ValueError(f"the environment variable {variable} is not set or empty")
    with suppress(ValueError):
        texts = (each.removeprefix("whsec_").rstrip("=") for each in secrets)
        keys = [b64decode(text + "=" * (-len(text) % 4), validate=True) for text in texts]
        if min(map(len, keys)) >= _SHORTEST_KEY:
            return keys
    raise ValueError(f"{variable} must hold whsec_ and {_SHORTEST_KEY} bytes or more in base64")
