"""The keys that say where claims come from, and which of them count."""

import typing
from collections.abc import Mapping
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    StrictBool,
    Tag,
    model_validator,
)

from guard.policy.spec.values import (
    Duration,
    OneOrMany,
    Texts,
)
from worldstate_providers.claims import (
    Name,
    Strict,
    lower_case,
)
from worldstate_providers.exact import MAX_BYTES
from worldstate_providers.state import WorldState


def _context_part(name: str) -> str:
    if name not in ("agent_id", "user", "tool", "arguments") and not name.startswith("arguments."):
        raise ValueError("expected agent_id, user, tool, arguments or arguments.NAME")
    return name


class SourceSpec(Strict):
    """A file or a service that supplies claims."""

    type: Annotated[typing.Literal["http", "file"], BeforeValidator(lower_case)]
    path: Annotated[str, Field(strict=True)] | None = None
    """For `file`: a YAML or JSON file, from the policy's folder."""
    endpoint: Annotated[str, Field(strict=True)] | None = None
    """For `http`: the URL to POST to."""
    timeout_seconds: Annotated[float, Field(gt=0, le=600)] = 2
    """The deadline for the whole exchange."""
    max_reply_bytes: Annotated[int, Field(strict=True, gt=0)] = MAX_BYTES
    headers_from_env: dict[Name, Name] = Field(default_factory=dict)
    """Headers to send, each with the environment variable that holds its value."""
    ca_bundle: Name | None = None
    """A PEM file of the only authorities to trust."""
    client_certificate: Name | None = None
    client_key: Name | None = None
    max_age: Duration | None = None
    """How long an answer may be reused. For a route, by default the predicate's `max_age`."""

    @model_validator(mode="after")
    def _says_where(self) -> typing.Self:
        needed, other = ("path", "endpoint") if self.type == "file" else ("endpoint", "path")
        if not getattr(self, needed) or getattr(self, other):
            raise ValueError(f"`type: {self.type}` takes `{needed}`, and not `{other}`")
        return self

    @property
    def world_file(self) -> str | None:
        """The file whose claims it gives, if reading that is all that it does."""
        return self.path

    @property
    def data_files(self) -> tuple[str, ...]:
        """The files that its answers come from, as written: a world file, or SQLite's."""
        return (self.path,) if self.path else ()

    @property
    def label(self) -> str:
        """Names it for people, with no secret."""
        url = urlsplit(self.endpoint or "")
        return self.path or f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    def check(self) -> None:
        """Raise `ValueError` for what can be seen to be wrong without opening anything."""
        if self.endpoint:
            from worldstate_providers.transport import read_endpoint

            read_endpoint(self.endpoint)


class RouteSpec(SourceSpec):
    context: (
        Annotated[tuple[Annotated[Name, AfterValidator(_context_part)], ...], OneOrMany] | None
    ) = None
    """What the route is told: agent_id, user, tool, arguments, arguments.NAME.

    By default the first three, and the arguments only if the predicate has none of its own.
    """


WorldSpec = Annotated[
    Annotated[WorldState, Tag("<inline>")] | Annotated[SourceSpec, Tag("<source>")],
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
