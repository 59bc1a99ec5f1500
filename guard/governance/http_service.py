"""A policy from a URL, within the same bounds on time and size as an evidence route."""

from pathlib import Path

import httpx

from guard.governance.suppliers import secret
from guard.policy.spec import PolicyProviderSpec
from worldstate_providers._connections import Connections, _Pool
from worldstate_providers._endpoint import read_endpoint, tls_context

_HEADERS = {"user-agent": "sealguard", "accept-encoding": "identity", "cache-control": "no-cache"}


class HttpService(Connections):
    def __init__(self, spec: PolicyProviderSpec, authorities: Path | None, max_bytes: int) -> None:
        url = read_endpoint(spec.endpoint)
        tls = tls_context(url, authorities, None, None)
        super().__init__(url, tls, spec.timeout_seconds, max_bytes)
        self._variables = spec.headers_from_env

    def fetch(self) -> bytes:
        own = {name.lower(): secret(variable) for name, variable in self._variables.items()}
        return self.post(b"", _HEADERS | own)

    async def _exchange(self, pool: _Pool, request: httpx.Request) -> bytes:
        request.method = "GET"
        del request.headers["content-length"]
        return await super()._exchange(pool, request)
