"""The providers that a policy names and those that the host brings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sized
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from guard.evidence.file_route import FileRoute
from guard.policy.joining import Joined
from guard.policy.model import Policy
from guard.policy.spec.sources import LookupSource, SourceSpec
from worldstate_providers import Provider, ProviderError, Query
from worldstate_providers.documents import Path as KeyPath

_FILES = WeakValueDictionary[Path, Provider]()
"""Shared, so that a new policy doesn't read a large file again that has not changed."""


class Route(NamedTuple):
    provider: Provider
    context: tuple[str, ...] | None = None
    max_age: timedelta | None = None
    name: str | None = None
    """What its source calls the predicate, which may be an alias."""

    def parts(self, arguments: Sized) -> tuple[str, ...]:
        """A literal with arguments says what it is about, so its route needs none of the call's."""
        if self.context is not None:
            return self.context
        return ("agent_id", "user", "tool", *["arguments"] * (not arguments))

    @staticmethod
    def told(call: Mapping[str, Any], parts: tuple[str, ...]) -> dict[str, Any]:
        """A query's context."""
        context: dict[str, Any] = {
            name: call[name] for name in ("agent_id", "user", "tool") if name in parts
        }
        if any(part.startswith("arguments") for part in parts):
            context["arguments"] = {
                name: value
                for name, value in call["arguments"].items()
                if "arguments" in parts or f"arguments.{name}" in parts
            }
        return context


class Sources:
    def __init__(self, policy: Policy, providers: Iterable[Provider]) -> None:
        self._policy = policy
        self._built: dict[object, Provider] = {}
        self.routes: dict[str, list[Route]] = defaultdict(list)
        self.standing: list[Route] = []
        spec, predicate = policy.spec, policy.vocabulary.predicate
        self._alike: dict[str, list[str]] = defaultdict(list)
        for name, route in spec.evidence_routes.items():
            self._alike[_settings(route)].append(name)
        for name, route in spec.evidence_routes.items():
            if provider := self._build(route, ("evidence_routes", name), name):
                context = getattr(route, "context", None)
                self.routes[predicate(name)].append(Route(provider, context, route.max_age, name))
        world = spec.world_state
        if isinstance(world, SourceSpec) and (provider := self._build(world, ("world_state",))):
            self.standing.append(Route(provider, max_age=world.max_age))
        policy.source.finish()
        self.read_by_teams: set[str] = set()
        if isinstance(policy.source, Joined):
            from guard.policy.narrowing import read_by_teams

            self.read_by_teams = read_by_teams(policy)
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
            if close := getattr(provider, "close", None):
                close()

    def _build(self, spec: SourceSpec, path: KeyPath, name: str | None = None) -> Provider | None:
        """Routes with the same settings share a provider, and so one request a round."""
        source = self._policy.source
        folder, settings = source.folder(path), _settings(spec)
        # A file that may only narrow mustn't make the others' request fail, or change its answer.
        apart = name if spec.is_lookup else None if source.grants(path) else source.file_of(path)
        if (key := (path[0], folder, settings, apart)) not in self._built:
            try:
                spec.check()
                self._built[key] = self._open(spec, folder, name)
            except ValueError as error:
                source.report(path, str(error))
        return self._built.get(key)

    def _open(self, spec: SourceSpec, folder: Path, name: str | None) -> Provider:
        if name and isinstance(spec, LookupSource):
            self._check_fit(spec, name)
            return spec.open([name], folder)
        routed = self._alike[_settings(spec)] if name else None
        if not spec.world_file:
            return spec.open(routed, folder)
        file = _FILES.setdefault(folder / spec.world_file, spec.open(None, folder))
        return file if routed is None else FileRoute(file, routed, self._policy.vocabulary)

    def _check_fit(self, spec: LookupSource, name: str) -> None:
        """Raises `ValueError` if its claims could never count."""
        vocabulary, count = self._policy.vocabulary, len(spec.parameters)
        predicate = vocabulary.predicate(name)
        if (arity := vocabulary.arities.get(predicate, count)) != count:
            raise ValueError(
                f"`parameters` needs a name for each argument of {name}: it has {arity}"
            )
        if vocabulary.keys(predicate):
            raise ValueError(f"{name} has `keys`, and `type: {spec.type}` signs nothing")
        declared = vocabulary.declarations.get(predicate)
        if (
            declared
            and declared.sources is not None
            and (spec.source or "").casefold() not in declared.sources
        ):
            raise ValueError(
                f"{name} has `sources`, so the route needs a `source` that is one of them"
            )


def _settings(spec: SourceSpec) -> str:
    return spec.model_dump_json(exclude={"context", "max_age"})


def failure_of(error: Exception) -> str:
    """Only a `ProviderError` is known to hold nothing secret."""
    return str(error) if isinstance(error, ProviderError) else f"it raised {type(error).__name__}"
