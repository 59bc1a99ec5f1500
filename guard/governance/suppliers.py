"""The services behind `policy_provider`, and the policy that a file and a service make together."""

import os
from pathlib import Path
from typing import Protocol

from guard.common.errors import GuardError, PolicyError
from guard.policy.source import Source
from guard.policy.spec import PolicyProviderSpec, PolicySpec
from worldstate_providers import ProviderError
from worldstate_providers.exact import dumps

KEY = "policy_provider"
_HEADERS = {"user-agent": "sealguard", "accept-encoding": "identity", "cache-control": "no-cache"}


class UnreachableError(GuardError):
    """The service gave no text. The message holds no secret."""

    code = "policy_unavailable"


class Service(Protocol):
    origin: str

    def fetch(self) -> bytes: ...

    def close(self) -> None: ...


class HttpService:
    """A policy from a URL, within the same bounds on time and size as an evidence route."""

    def __init__(self, spec: PolicyProviderSpec, authorities: Path | None, max_bytes: int) -> None:
        from worldstate_providers.endpoint import read_endpoint, tls_context
        from worldstate_providers.transport import Transport

        url = read_endpoint(spec.endpoint)
        tls = tls_context(url, authorities, None, None)
        self._transport = Transport(url, tls, spec.timeout_seconds, max_bytes)
        self.origin, self._variables = self._transport.origin, spec.headers_from_env

    def fetch(self) -> bytes:
        own = {name.lower(): secret(variable) for name, variable in self._variables.items()}
        return self._transport.send("GET", _HEADERS | own)

    def close(self) -> None:
        self._transport.close()


class Supplier:
    def __init__(self, source: Source, max_bytes: int) -> None:
        """`source` names a provider. Raises `PolicyError`, and sends nothing."""
        spec = source.salvage(PolicySpec).policy_provider
        source.finish()
        assert spec is not None
        self.spec, self._file, self._max_bytes = spec, source.file, max_bytes
        self._own = {key: value for key, value in source.data.items() if key != KEY}
        authorities = spec.ca_bundle and Path(source.file).absolute().parent / spec.ca_bundle
        try:
            self.service = _service(spec, authorities or None, max_bytes)
        except ValueError as error:
            raise PolicyError([source.problem((KEY,), str(error))]) from None

    def fetch(self) -> str:
        try:
            content = self.service.fetch()
            if len(content) > self._max_bytes:
                raise ProviderError(f"the policy is larger than {self._max_bytes} bytes")
            return content.decode("utf-8-sig")
        except ProviderError as error:
            raise UnreachableError(str(error)) from None
        except UnicodeDecodeError:
            raise UnreachableError(f"the policy from {self.service.origin} is not UTF-8") from None

    def completed(self, supplied: str) -> str:
        """The service's text with the file's own keys after it, so that its lines stay put."""
        source = Source(supplied, self._file, self._max_bytes)
        if not source.data or not isinstance(source.data, dict):
            return supplied  # The loader says what is wrong with it.
        for key in source.data.keys() & {KEY, *self._own} - {"version"}:
            source.report((key,), f"`{key}` is set by the file, so the service can't", key=True)
        source.finish()
        own = {key: value for key, value in self._own.items() if key not in source.data}
        if own and supplied.lstrip().startswith("{"):
            return dumps({**source.data, **own})
        return supplied + "".join(f"\n{key}: {dumps(value)}" for key, value in own.items())


def names_supplier(source: Source) -> bool:
    return isinstance(source.data, dict) and source.data.get(KEY) is not None


def secret(variable: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    raise ProviderError("an environment variable that `policy_provider` names is not set")


def _service(spec: PolicyProviderSpec, authorities: Path | None, max_bytes: int) -> Service:
    if spec.type == "http":
        return HttpService(spec, authorities, max_bytes)
    try:
        from guard.governance.redis_service import RedisService
    except ImportError:
        raise ValueError("Redis needs the extra: pip install 'sealguard[redis]'") from None
    return RedisService(spec, authorities, max_bytes)
