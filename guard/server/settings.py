"""What a server is started with. It is plain data, because each worker process gets a copy."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from guard.common.errors import InvalidInputError
from guard.common.limits import Limits
from guard.policy.source import Source, read_text
from guard.policy.spec.values import Texts, as_list
from worldstate_providers.claims import Label, Strict, lower_case

Role = Literal["host", "agent", "approver", "delegate", "auditor", "admin"]

_NamedRole = Annotated[
    Literal["host", "approver", "delegate", "auditor", "admin"], BeforeValidator(lower_case)
]
_Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$"), BeforeValidator(lower_case)]
_BEARER = re.compile(r"[!-~]{1,1024}")
_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Principal:
    """Who is asking."""

    name: str
    roles: frozenset[Role]
    business_roles: tuple[str, ...] = ()
    """The roles that a policy's `approvers` name. A delegate's are all that it may speak for."""
    vouches: bool = False
    """Whether it authenticates people itself, and so may say who approved."""
    agent_id: str | None = None
    session: str | None = None
    session_uid: str | None = None
    """A session's id may be used again, and its uid never is."""


class Quota(NamedTuple):
    """What one credential may ask of one worker."""

    concurrent: int
    rate: int
    """Requests a second, averaged over a few seconds."""


QUOTA, AGENT_QUOTA = Quota(1024, 10_000), Quota(256, 1000)


@dataclass(frozen=True)
class SpiffeSettings:
    trust_domain: str
    audience: str
    bundle: Path | None = None
    socket: str | None = None


@dataclass(frozen=True)
class Settings:
    tokens: dict[str, Principal]
    """By each token's SHA-256."""
    policy: tuple[Path, ...] = ()
    store: str | None = None
    spiffe: SpiffeSettings | None = None
    limits: Limits = field(default_factory=Limits)
    public_url: str | None = None
    watch: bool = False
    quota: Quota = QUOTA
    agent_quota: Quota = AGENT_QUOTA
    seal_key: Path | None = None
    body_seconds: float = 30
    own_url: str | None = None
    """Where it listens, once that is known."""
    providers: tuple[str, ...] = ()
    """As MODULE:NAME, for each worker to import."""


class _TokenSpec(Strict):
    name: Label
    token: Annotated[str, Field(strict=True)] | None = None
    sha256: _Digest | None = None
    roles: Annotated[tuple[_NamedRole, ...], Field(min_length=1), BeforeValidator(as_list)]
    business_roles: Texts = ()


class _TokenFile(Strict):
    tokens: tuple[_TokenSpec, ...]


def token_digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def known_tokens(host_token: str, file: Path | None = None) -> dict[str, Principal]:
    """The host's own token, which may do everything, and those of a file."""
    if not _BEARER.fullmatch(host_token):
        raise InvalidInputError("a token is 1 to 1024 printable ASCII characters, with no space")
    host = Principal("host", frozenset({"host", "admin"}), vouches=True)
    own = token_digest(host_token)
    return {own: host, **dict(_named_tokens(file, {own}) if file else ())}


def _named_tokens(file: Path, seen: set[str]) -> Iterator[tuple[str, Principal]]:
    most_bytes = Limits().policy_bytes
    source = Source(read_text(file, most_bytes), str(file), most_bytes)
    listed = source.validate(_TokenFile, source.data)
    for at, spec in enumerate(listed.tokens if listed else ()):
        token = spec.token or ""
        digest = spec.sha256 or token_digest(token)
        if (spec.token is None) == (spec.sha256 is None):
            source.report(("tokens", at), "give either `token` or its `sha256`")
        elif not spec.sha256 and (len(token) < _SHORTEST_TOKEN or not _BEARER.fullmatch(token)):
            problem = f"a token is {_SHORTEST_TOKEN} to 1024 printable ASCII characters, no spaces"
            source.report(("tokens", at, "token"), problem, "`openssl rand -hex 32` makes one")
        elif digest in seen:
            source.report(("tokens", at), "this token is already somebody else's")
        seen.add(digest)
        yield digest, Principal(spec.name, frozenset(spec.roles), tuple(spec.business_roles))
    source.finish()
