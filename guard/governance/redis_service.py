"""A policy from one key of a Redis server."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from guard.governance.suppliers import secret
from guard.policy.spec import PolicyProviderSpec
from worldstate_providers import ProviderError


class RedisService:
    def __init__(self, spec: PolicyProviderSpec, authorities: Path | None, max_bytes: int) -> None:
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
        key, variable = self._spec.key, self._spec.password_from_env
        try:
            client = self._client = self._client or redis.Redis.from_url(
                self._url, password=variable and secret(variable), **self._options
            )
            content = client.getrange(key, 0, self._max_bytes)
        except (redis.RedisError, OSError) as error:
            self.close()
            raise ProviderError(
                f"{self.origin} could not be read ({type(error).__name__})"
            ) from None
        if not content or not isinstance(content, bytes):
            raise ProviderError(f"{self.origin} has nothing under the key {key!r}")
        return content

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()
