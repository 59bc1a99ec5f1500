"""The keys that say where claims come from, and which of them count."""

import os
import re
import typing
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    Tag,
    ValidationError,
)
from pydantic.json_schema import SkipJsonSchema

from guard.common.errors import did_you_mean
from guard.common.validation import complaints
from guard.policy.spec.values import Duration, OneOrMany, Texts
from worldstate_providers import FileProvider, HttpProvider, Provider
from worldstate_providers.claims import Name, Strict, lower_case
from worldstate_providers.exact import MAX_BYTES
from worldstate_providers.http import VARIABLE_NAME, check_headers
from worldstate_providers.state import WorldState

_Text = Annotated[str, Field(strict=True, min_length=1)]
_AnyCase = BeforeValidator(lower_case)


def _context_part(name: str) -> str:
    if name not in ("agent_id", "user", "tool", "arguments") and not name.startswith("arguments."):
        raise ValueError("expected agent_id, user, tool, arguments or arguments.NAME")
    return name


_Context = Annotated[tuple[Annotated[Name, AfterValidator(_context_part)], ...], OneOrMany]


class SourceSpec(Strict):
    """The keys of one type of source. To add a type, extend this and call `register_source`."""

    is_lookup: ClassVar[bool] = False
    """Whether it answers for one predicate, by a literal's arguments alone."""

    type: Annotated[Name, _AnyCase]
    timeout_seconds: Annotated[float, Field(gt=0, le=600)] = 2
    """The deadline for the whole exchange."""
    max_reply_bytes: Annotated[int, Field(strict=True, gt=0)] = MAX_BYTES
    max_age: Duration | None = None
    """How long an answer may be reused. For a route, by default the predicate's `max_age`."""

    @property
    def world_file(self) -> str | None:
        """The file whose claims it gives, if reading that is all that it does."""
        return None

    @property
    def data_files(self) -> tuple[str, ...]:
        """The files that its answers come from, as written: a world file, or SQLite's."""
        return ()

    @property
    def label(self) -> str:
        """Names it for people, with no secret."""
        return self.type

    def check(self) -> None:
        """Raise `ValueError` for what can be seen to be wrong without opening anything."""

    def open(self, predicates: Collection[str] | None, folder: Path) -> Provider:
        """Its provider, for a route's `predicates` or else a standing world. It asks nothing yet.

        Relative paths start at `folder`. Bad settings raise `ValueError`. If the provider has a
        `close` method, that is called when the policy goes out of force.
        """
        raise NotImplementedError


class FileSource(SourceSpec):
    """A file of claims."""

    type: Annotated[typing.Literal["file"], _AnyCase]
    path: _Text
    """A YAML or JSON file, from the policy's folder."""
    context: SkipJsonSchema[_Context | None] = None

    @property
    def world_file(self) -> str:
        return self.path

    @property
    def data_files(self) -> tuple[str, ...]:
        return (self.path,)

    @property
    def label(self) -> str:
        return self.path

    def open(self, predicates: Collection[str] | None, folder: Path) -> Provider:
        return FileProvider(folder / self.path, predicates)


class _Service(SourceSpec):
    headers_from_env: dict[Name, Name] = Field(default_factory=dict)
    """Headers to send, each with the environment variable that holds its value."""
    ca_bundle: Name | None = None
    """A PEM file of the only authorities to trust."""
    client_certificate: Name | None = None
    client_key: Name | None = None

    def _tls_files(self, folder: Path) -> dict[str, Any]:
        names = "ca_bundle", "client_certificate", "client_key"
        return {name: (file := getattr(self, name)) and folder / file for name in names}


class HttpSource(_Service):
    """A service that speaks the gate's wire format."""

    type: Annotated[typing.Literal["http"], _AnyCase]
    endpoint: _Text
    """The URL to POST to."""
    context: _Context | None = None
    """What the route is told: agent_id, user, tool, arguments, arguments.NAME.

    By default the first three, and the arguments only if the predicate has none of its own.
    """

    @property
    def label(self) -> str:
        return _without_secrets(self.endpoint)

    def check(self) -> None:
        from worldstate_providers.transport import read_endpoint

        read_endpoint(self.endpoint)
        check_headers(self.headers_from_env)

    def open(self, predicates: Collection[str] | None, folder: Path) -> Provider:
        return HttpProvider(
            self.endpoint,
            predicates,
            timeout_seconds=self.timeout_seconds,
            max_reply_bytes=self.max_reply_bytes,
            headers_from_env=self.headers_from_env,
            **self._tls_files(folder),
        )


class LookupSource(SourceSpec):
    is_lookup = True

    parameters: Annotated[tuple[Name, ...], OneOrMany] = ()
    """A name for each of the predicate's arguments, in order."""
    source: Name | None = None
    """The `source` of its claims. By default its address."""


def _denial(status: int) -> int:
    if status != 204 and not (400 <= status < 500 and status not in (401, 407, 408, 429)):
        raise ValueError(f"status {status} can't mean that there is no such record")
    return status


class RestSource(LookupSource, _Service):
    """A service that answers a GET with JSON."""

    type: Annotated[typing.Literal["rest"], _AnyCase]
    url: _Text
    """With {name} for each of `parameters`, in its path or as a value in its query."""
    value: _Text = "$"
    """A JSONPath to the claim's value in the reply."""
    denied_on: Annotated[
        tuple[Annotated[int, Field(strict=True), AfterValidator(_denial)], ...],
        BeforeValidator(lambda given: [given] if type(given) is int else given),
    ] = ()
    """The statuses that deny the claim, such as 404."""

    @property
    def label(self) -> str:
        return _without_secrets(self.url)

    def check(self) -> None:
        from worldstate_providers.rest import UrlTemplate, read_path

        UrlTemplate(self.url, self.parameters)
        read_path(self.value)
        check_headers(self.headers_from_env)

    def open(self, predicates: Collection[str] | None, folder: Path) -> Provider:
        from worldstate_providers.rest import RestProvider

        (predicate,), (authorities, certificate, key) = (
            predicates or (),
            self._tls_files(folder).values(),
        )
        return RestProvider(
            predicate,
            self.url,
            self.parameters,
            source=self.source,
            value=self.value,
            denied_on=self.denied_on,
            timeout=self.timeout_seconds,
            max_bytes=self.max_reply_bytes,
            headers_from_env=self.headers_from_env,
            tls_files=(authorities, certificate, key),
        )


class SqlSource(LookupSource):
    """A query on a database."""

    type: Annotated[typing.Literal["sql"], _AnyCase]
    url: _Text | None = None
    """Without a password. A relative SQLite path starts at the policy's folder."""
    url_from_env: Name | None = None
    """The environment variable that holds the URL."""
    query: _Text
    """One SELECT, with :name for each of `parameters`."""
    rows: Annotated[typing.Literal["one", "many"], _AnyCase] = "one"
    """With `many`, the claim's value is a list of rows."""
    max_rows: Annotated[int, Field(strict=True, gt=0, lt=2**31)] = 1000
    json_columns: Texts = ()
    """Columns of text to read as JSON. Those that the database knows for JSON always are."""

    @property
    def data_files(self) -> tuple[str, ...]:
        from worldstate_providers.sql.settings import sqlite_path

        path = sqlite_path(self.url or os.environ.get(self.url_from_env or "", ""))
        return (path,) if path else ()

    @property
    def label(self) -> str:
        return _without_secrets(self.url) if self.url else f"${self.url_from_env}"

    def check(self) -> None:
        from worldstate_providers.sql.settings import check_url, read_query

        if (self.url is None) == (self.url_from_env is None):
            raise ValueError("`type: sql` takes one of `url` and `url_from_env`")
        if self.url:
            check_url(self.url, is_public=True)
        elif not VARIABLE_NAME.fullmatch(self.url_from_env or ""):
            raise ValueError("url_from_env is the name of an environment variable, not its value")
        read_query(self.query, self.parameters)

    def open(self, predicates: Collection[str] | None, folder: Path) -> Provider:
        try:
            from worldstate_providers.sql.provider import SqlProvider
        except ImportError:
            raise ValueError("`type: sql` needs the extra: pip install 'sealguard[sql]'") from None
        (predicate,) = predicates or ()
        return SqlProvider(
            predicate,
            self.query,
            self.parameters,
            source=self.source,
            label=self.label,
            url=self.url,
            url_from_env=self.url_from_env,
            folder=folder,
            max_rows=self.max_rows if self.rows == "many" else None,
            json_columns=self.json_columns,
            timeout=self.timeout_seconds,
            max_bytes=self.max_reply_bytes,
        )


class _OtherSource(SourceSpec):
    """Of a type that the host may register. A log is read and replayed without the host's code."""

    model_config = ConfigDict(extra="allow")

    def check(self) -> None:
        self._typed().check()

    def open(self, predicates: Collection[str] | None, folder: Path) -> Provider:
        return self._typed().open(predicates, folder)

    def _typed(self) -> SourceSpec:
        if (spec := _TYPES.get(self.type)) is None:
            hint = did_you_mean(self.type, _TYPES) or f"the types are {', '.join(_TYPES)}"
            raise ValueError(f"unknown type of source {self.type[:40]!r}; {hint}")
        try:
            own = spec.model_validate({"type": self.type, **(self.model_extra or {})})
        except ValidationError as error:
            raise ValueError("; ".join(map(str, complaints(error, spec)))) from None
        shared = self.model_fields_set & SourceSpec.model_fields.keys()
        return own.model_copy(update={name: getattr(self, name) for name in shared})


_BUILT_IN: dict[str, type[SourceSpec]] = {
    "file": FileSource,
    "http": HttpSource,
    "rest": RestSource,
    "sql": SqlSource,
}
_TYPES = dict(_BUILT_IN)


def register_source(name: str, spec: type[SourceSpec]) -> None:
    """Let gates made from now on use `type: name` in `evidence_routes` and `world_state`."""
    if _TYPES.setdefault(name.lower(), spec) is not spec:
        raise ValueError(f"the type of source {name!r} is already registered")


def _branch(value: object) -> str:
    given = value.get("type") if isinstance(value, Mapping) else getattr(value, "type", None)
    name = lower_case(given)
    return f"<{name}>" if isinstance(name, str) and name in _BUILT_IN else "<other>"


def _without_secrets(url: str) -> str:
    return re.sub(r"(?<=//)[^/]*@|[?#].*", "", url.strip())


def _as_world(spec: SourceSpec) -> SourceSpec:
    if spec.is_lookup:
        raise ValueError(f"`type: {spec.type}` looks up one claim; put it under `evidence_routes`")
    if getattr(spec, "context", None) is not None:
        raise ValueError("a standing world takes no `context`")
    return spec


if TYPE_CHECKING:
    RouteSpec = SourceSpec
else:
    _BRANCHES = [Annotated[spec, Tag(f"<{name}>")] for name, spec in _BUILT_IN.items()]
    _OTHER = Annotated[SkipJsonSchema[_OtherSource], Tag("<other>")]
    RouteSpec = Annotated[typing.Union[*_BRANCHES, _OTHER], Discriminator(_branch)]

WorldSpec = Annotated[
    Annotated[WorldState, Tag("<inline>")]
    | Annotated[RouteSpec, AfterValidator(_as_world), Tag("<source>")],
    Discriminator(
        lambda value: "<source>" if isinstance(value, Mapping) and "type" in value else "<inline>"
    ),
]


class ClaimSpec(Strict):
    max_age: Duration | None = None
    """How long after its `observed_at` a claim counts, such as 15m."""
    sources: Texts | None = None
    """The only sources whose claims count."""
    keys: Annotated[Texts, Field(min_length=1)] = ()
    """Public keys. A claim then counts only under a signature by one of them."""
    case_sensitive: StrictBool | None = None
    """Whether the case of the arguments matters. Left out, it does where the call's text grants."""
