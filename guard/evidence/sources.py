"""The providers that a policy names and those that the host brings."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from guard.evidence.file_route import FileRoute
from guard.policy.model import Policy
from guard.policy.spec.sources import RouteSpec, SourceSpec
from worldstate_providers import FileProvider, HttpProvider, Provider, ProviderError, Query
from worldstate_providers.documents import Path as KeyPath

_FILES = WeakValueDictionary[Path, FileProvider]()
"""Shared, so that a new policy doesn't read a large file again that has not changed."""


class Route(NamedTuple):
    provider: Provider
    context: tuple[str, ...] | None = None
    max_age: timedelta | None = None
    name: str | None = None
    """What its source calls the predicate, which may be an alias."""


class Sources:
    def __init__(self, policy: Policy, providers: Iterable[Provider]) -> None:
        self._policy = policy
        self._built: dict[tuple[bool, str], Provider] = {}
        self.routes: dict[str, list[Route]] = defaultdict(list)
        self.standing: list[Route] = []
        spec, predicate = policy.spec, policy.vocabulary.predicate
        for name, route in spec.evidence_routes.items():
            if provider := self._build(route, ("evidence_routes", name)):
                self.routes[predicate(name)].append(
                    Route(provider, route.context, route.max_age, name)
                )
        world = spec.world_state
        if isinstance(world, SourceSpec) and (provider := self._build(world, ("world_state",))):
            self.standing.append(Route(provider, max_age=world.max_age))
        policy.source.finish()
        for provider in providers:
            if provider.predicates is None:
                self.standing.append(Route(provider))
            for name in provider.predicates or ():
                self.routes[predicate(name)].append(Route(provider, name=name))

    def read_files(self) -> None:
        for provider in self._built.values():
            if isinstance(provider, FileRoute):
                with suppress(ProviderError):
                    provider.fetch(Query())

    def close(self) -> None:
        """The host's own providers are the host's to close."""
        for provider in self._built.values():
            if isinstance(provider, HttpProvider):
                provider.close()

    def _build(self, spec: SourceSpec, path: KeyPath) -> Provider | None:
        """Routes with the same settings share a provider, and so one request a round."""
        is_route = isinstance(spec, RouteSpec)
        key = is_route, spec.model_dump_json(exclude={"context", "max_age"})
        if key not in self._built:
            try:
                self._built[key] = self._provider(spec)
            except ValueError as error:
                self._policy.source.report(path, str(error))
        return self._built.get(key)

    def _provider(self, spec: SourceSpec) -> Provider:
        folder = Path(self._policy.source.file).absolute().parent
        routed = tuple(self._policy.spec.evidence_routes) if isinstance(spec, RouteSpec) else None
        if spec.path:
            file = _FILES.setdefault(path := folder / spec.path, FileProvider(path))
            return file if routed is None else FileRoute(file, routed, self._policy.vocabulary)
        files: dict[str, Any] = {
            name: folder / getattr(spec, name)
            for name in ("ca_bundle", "client_certificate", "client_key")
            if getattr(spec, name)
        }
        return HttpProvider(
            spec.endpoint or "",
            routed,
            timeout_seconds=spec.timeout_seconds,
            max_reply_bytes=spec.max_reply_bytes,
            headers_from_env=spec.headers_from_env,
            **files,
        )


def failure_of(error: Exception) -> str:
    """Only a `ProviderError` is known to hold nothing secret."""
    return str(error) if isinstance(error, ProviderError) else f"it raised {type(error).__name__}"
