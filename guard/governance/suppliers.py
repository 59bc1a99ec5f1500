"""The services behind `policy_provider`, and the policy that a file and a service make together."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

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


class HttpService:
    """A policy from a URL, within the same bounds on time and size as an evidence route."""

    def __init__(self, spec: PolicyProviderSpec, authorities: Path | None, max_bytes: int) -> None:
        from worldstate_providers.transport import Transport

        tls = authorities, None, None
        self._transport = Transport(spec.endpoint, spec.timeout_seconds, max_bytes, tls)
        self.origin, self._variables = self._transport.origin, spec.headers_from_env

    def fetch(self) -> bytes:
        own = {name.lower(): _secret(variable) for name, variable in self._variables.items()}
        return self._transport.send("GET", _HEADERS | own)

    def close(self) -> None:
        self._transport.close()


class RedisService:
    """A policy from one key of a Redis server."""

    def __init__(self, spec: PolicyProviderSpec, authorities: Path | None, max_bytes: int) -> None:
        try:
            import redis
            from redis.backoff import NoBackoff
            from redis.retry import Retry
        except ImportError:
            raise ValueError("Redis needs the extra: pip install 'sealguard[redis]'") from None
        url = urlsplit(spec.endpoint.strip())
        if url.scheme not in ("redis", "rediss") or not url.hostname or url.query:
            raise ValueError("the endpoint is redis://HOST:PORT/DB, or rediss://... for TLS")
        if url.password:
            raise ValueError("the endpoint holds a password; pass it with password_from_env")
        if authorities and url.scheme == "redis":
            raise ValueError("ca_bundle needs a rediss:// endpoint")
        self.origin = f"{url.scheme}://{url.hostname}:{url.port or 6379}"
        self._url, self._spec, self._max_bytes = url.geturl(), spec, max_bytes
        self._options: dict[str, Any] = {
            "socket_timeout": spec.timeout_seconds,
            "socket_connect_timeout": spec.timeout_seconds,
            "retry": Retry(NoBackoff(), 0),
        }
        if url.scheme == "rediss":
            self._options |= {"ssl_check_hostname": True, "ssl_ca_certs": authorities}
        self._client: redis.Redis | None = None

    def fetch(self) -> bytes:
        import redis

        key, variable = self._spec.key, self._spec.password_from_env
        try:
            client = self._client = self._client or redis.Redis.from_url(
                self._url, password=variable and _secret(variable), **self._options
            )
            content = client.getrange(key, 0, self._max_bytes)
        except (redis.RedisError, OSError) as error:
            self.close()
            cause = type(error).__name__
            raise ProviderError(f"{self.origin} could not be read ({cause})") from None
        if not content or not isinstance(content, bytes):
            raise ProviderError(f"{self.origin} has nothing under the key {key!r}")
        return content

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()


class Supplier:
    def __init__(self, source: Source, max_bytes: int) -> None:
        """`source` names a provider. Raises `PolicyError`, and sends nothing."""
        spec = source.salvage(PolicySpec).policy_provider
        source.finish()
        assert spec is not None
        self.spec, self._file, self._max_bytes = spec, source.file, max_bytes
        self._own = {key: value for key, value in source.data.items() if key != KEY}
        authorities = spec.ca_bundle and Path(source.file).absolute().parent / spec.ca_bundle
        service = HttpService if spec.type == "http" else RedisService
        try:
            self.service = service(spec, authorities or None, max_bytes)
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
        if "include" in source.data.keys() - self._own.keys():
            source.report(("include",), "a service can't include the gate's files", key=True)
        source.finish()
        own = {key: value for key, value in self._own.items() if key not in source.data}
        if own and supplied.lstrip().startswith("{"):
            return dumps({**source.data, **own})
        return supplied + "".join(f"\n{key}: {dumps(value)}" for key, value in own.items())


def _secret(variable: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    raise ProviderError("an environment variable that `policy_provider` names is not set")
