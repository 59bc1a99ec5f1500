"""SPIFFE IDs, read strictly: each ID has one spelling, so IDs are compared as text."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from guard.common.errors import InvalidInputError, TextError
from guard.globs import is_glob
from guard.policy.source import Source
from guard.policy.spec.entries import AgentSpec

_SCHEME = "spiffe://"
_MOST_BYTES = 2048


def check_trust_domain(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9._-]{1,255}", name):
        raise InvalidInputError(
            "a trust domain is 1 to 255 lower-case letters, digits, dots, dashes and underscores"
        )
    return name


class SpiffeId(NamedTuple):
    trust_domain: str
    path: str
    """Empty, or starts with a slash."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `InvalidInputError`. Nothing is normalised."""
        if len(text) > _MOST_BYTES:
            raise InvalidInputError(f"a SPIFFE ID is at most {_MOST_BYTES} bytes")
        if not text.startswith(_SCHEME):
            raise InvalidInputError(f"a SPIFFE ID starts with {_SCHEME}")
        domain, *segments = text.removeprefix(_SCHEME).split("/")
        check_trust_domain(domain)
        if any(segment in ("", ".", "..") for segment in segments):
            raise InvalidInputError("a SPIFFE ID has no final slash, and no empty or dot segment")
        if not all(re.fullmatch(r"[A-Za-z0-9._-]+", segment) for segment in segments):
            raise InvalidInputError(
                "a SPIFFE ID's path holds only letters, digits, dots, dashes and underscores"
            )
        return cls(domain, "".join(f"/{segment}" for segment in segments))

    def __str__(self) -> str:
        return f"{_SCHEME}{self.trust_domain}{self.path}"


def check_bindings(agents: Sequence[AgentSpec], source: Source) -> None:
    """An SVID must lead to one agent, and an agent to one SPIFFE ID."""
    owners: dict[str, str] = {}
    bound: dict[str, str] = {}
    for at, agent in enumerate(agents):
        if agent.spiffe_id is None:
            continue
        with source.reading(("agents", at, "spiffe_id")):
            try:
                path = SpiffeId.parse(agent.spiffe_id).path
            except InvalidInputError as error:
                raise TextError(str(error)) from None
            if not path:
                raise TextError("an agent's SPIFFE ID needs a path", "such as /agent/support")
            if is_glob(agent.id):
                raise TextError("a `spiffe_id` names one agent, so its `id` can't be a glob")
            if (owner := owners.setdefault(agent.spiffe_id, agent.id)) != agent.id:
                raise TextError(f"this SPIFFE ID already belongs to {owner!r}")
            if bound.setdefault(agent.id, agent.spiffe_id) != agent.spiffe_id:
                raise TextError(f"{agent.id!r} already has another SPIFFE ID")
