"""Goal seals: a user's goal and its scope, signed as a JWT so that they can cross processes."""

import math
import secrets
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from guard.common.errors import InvalidInputError, SealError
from guard.common.keys import SigningKey, public_key
from guard.common.validation import complaints
from guard.policy.entries import ALLOWS_TWICE, allows_twice
from guard.policy.seals import SealScopeSpec
from guard.policy.spec.values import read_duration
from guard.session.seal_terms import Terms, goal_digest
from worldstate_providers.claims import Label, Name, Strict
from worldstate_providers.exact import Copier, DataError, dumps, loads

MAX_CHAIN = 8
MAX_SEAL_BYTES = 1024 * 1024

_TYPE = "goal-seal+jwt"
_LAST_SECOND = 253_402_300_799


def _lifetime(value: object) -> timedelta:
    if type(value) is int and 0 < value < 10**9:
        return timedelta(seconds=value)
    return read_duration(value)


_LIFETIME = BeforeValidator(_lifetime, json_schema_input_type=str | int)


class SealSpec(SealScopeSpec):
    """What to put in a seal."""

    goal: Annotated[str, Field(strict=True)] | None = None
    agent_id: Label | None = None
    user: Label | None = None
    expires_in: Annotated[timedelta, _LIFETIME] = Field(default_factory=lambda: timedelta(hours=1))
    """A duration such as 30m, or seconds. By default, an hour."""


class _ForAuditors(Strict):
    salt: str
    signature: str


class _Payload(Strict):
    v: Literal[1]
    jti: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    iat: int
    exp: Annotated[int, Field(strict=True, ge=0, le=_LAST_SECOND)]
    goal: str
    agent_id: Name | None = None
    user: Name | None = None
    tools: list[Any] | None = None
    budgets: dict[str, Any] = Field(default_factory=dict)
    parent: str | None = None
    audit: _ForAuditors | None = None


@dataclass(frozen=True)
class Seal:
    """What a seal says. Reading it proves nothing: the gate checks it at every decision."""

    id: str
    key: str
    """The public key that it claims to be signed with."""
    goal: str
    agent_id: str | None
    user: str | None
    expires_at: datetime
    tools: list[Any] | None
    budgets: dict[str, Any]
    parent: "Seal | None"
    is_signed: bool
    """Whether the signature is that key's."""
    terms: Terms = field(repr=False)
    """What the audit log holds in its place."""
    goal_salt: str | None = field(repr=False)

    def chain(self) -> list["Seal"]:
        """From the root down to this one."""
        return [*self.parent.chain(), self] if self.parent else [self]


def issue_seal(
    key: SigningKey,
    *,
    goal: str | None = None,
    agent_id: str | None = None,
    user: str | None = None,
    expires_in: timedelta | str | int = "1h",
    tools: Iterable[str | Mapping[str, Any]] | None = None,
    budgets: Mapping[str, Any] | None = None,
    parent: str | None = None,
    now: datetime | None = None,
) -> str:
    """Sign a goal and its scope. A child's goal, agent and user default to its parent's."""
    from joserfc import jws
    from joserfc.jwk import OKPKey

    if isinstance(expires_in, timedelta):
        expires_in = math.ceil(expires_in.total_seconds())
    # Listing a mapping would keep its keys and drop its conditions, so it is left to be refused.
    is_listable = isinstance(tools, Iterable) and not isinstance(tools, (str, Mapping))
    listed = list(tools or ()) if is_listable else tools
    given = {"goal": goal, "agent_id": agent_id, "user": user, "expires_in": expires_in}
    try:
        scope = Copier().copy({"tools": listed, "budgets": {} if budgets is None else budgets})
        spec = SealSpec.model_validate(Copier().copy(given) | scope)
    except DataError as error:
        raise InvalidInputError(str(error)) from None
    except ValidationError as error:
        raise InvalidInputError("; ".join(map(str, complaints(error, SealSpec)))) from None
    for tool in filter(allows_twice, spec.tools or ()):
        raise InvalidInputError("{!r}: {}; {}".format(tool.name, *ALLOWS_TWICE))

    above = read_seal(parent) if parent is not None else None
    if above is None and spec.goal is None:
        raise InvalidInputError("a seal needs a goal")
    if above and above.user and spec.user not in (None, above.user):
        raise InvalidInputError("a child seal can't be for another user than its parent")
    moment = (now or datetime.now(UTC)).timestamp()
    expires = math.ceil(moment + spec.expires_in.total_seconds())
    payload = {
        "v": 1,
        "jti": secrets.token_hex(16),
        "iat": math.floor(moment),
        "exp": min(expires, int(above.expires_at.timestamp())) if above else expires,
        "goal": above.goal if above and spec.goal is None else spec.goal,
        "agent_id": spec.agent_id or (above and above.agent_id),
        "user": spec.user or (above and above.user),
        "tools": scope["tools"],
        "budgets": spec.budgets,
        "parent": parent and _bare(parent),
    }
    salt = secrets.token_hex(16)
    terms = _terms(payload, above, key.public_key, salt)
    payload["audit"] = {"salt": salt, "signature": terms.signed(key)}
    header = {"alg": "EdDSA", "typ": _TYPE, "kid": key.public_key}
    content = dumps({name: value for name, value in payload.items() if value is not None})
    token = jws.serialize_compact(
        header, content, OKPKey.import_key(key.pem()), registry=_registry()
    )
    read_seal(token)
    return token


def read_seal(token: str) -> Seal:
    """Raises `SealError` if it isn't a seal at all."""
    if not isinstance(token, str):
        raise SealError("not a goal seal")
    if len(token) > MAX_SEAL_BYTES:
        raise SealError(f"a seal is at most {MAX_SEAL_BYTES} bytes, with its ancestors")
    return _read(_bare(token), MAX_CHAIN)


def _bare(token: str) -> str:
    return token.removeprefix("\ufeff").strip()


@lru_cache(maxsize=256)
def _read(token: str, generations_left: int) -> Seal:
    from joserfc import jws
    from joserfc.errors import JoseError
    from joserfc.jwk import OKPKey

    if not generations_left:
        raise SealError(f"a chain has at most {MAX_CHAIN} seals")
    try:
        signed = jws.extract_compact(token.encode(), registry=_registry())
        header, payload = signed.headers(), _Payload.model_validate(loads(signed.payload))
        scope = SealScopeSpec.model_validate({"tools": payload.tools, "budgets": payload.budgets})
        if header.get("typ") != _TYPE:
            raise ValueError("a token made for another purpose")
        signer = OKPKey.import_key(public_key(header["kid"]))
        is_signed = jws.validate_compact(signed, signer, registry=_registry())
    except (JoseError, ValueError, KeyError, TypeError, AttributeError):
        raise SealError("not a goal seal") from None
    above = None if payload.parent is None else _read(payload.parent, generations_left - 1)
    salt, signature = (e.salt, e.signature) if (e := payload.audit) else (None, None)
    return Seal(
        id=payload.jti,
        key=header["kid"],
        goal=payload.goal,
        agent_id=payload.agent_id,
        user=payload.user,
        expires_at=datetime.fromtimestamp(payload.exp, UTC),
        tools=payload.tools,
        budgets=scope.budgets,
        parent=above,
        is_signed=is_signed,
        terms=_terms(
            vars(payload) | {"budgets": scope.budgets}, above, header["kid"], salt, signature
        ),
        goal_salt=salt,
    )


def _terms(
    said: Mapping[str, Any],
    parent: Seal | None,
    key: str,
    salt: str | None,
    signature: str | None = None,
) -> Terms:
    same = {name: said[name] for name in ("exp", "agent_id", "user", "tools", "budgets")}
    goal = salt and goal_digest(said["goal"], salt)
    return Terms(
        said["jti"], parent.id if parent else None, key, goal=goal, signature=signature, **same
    )


def flaw_of(seal: Seal, trusted_keys: Sequence[str], now: datetime, *, revoked: bool) -> str | None:
    if not seal.is_signed or seal.key not in trusted_keys:
        return "is not signed by one of the policy's `seal_keys`"
    if revoked:
        return "has been revoked"
    return "has expired" if seal.expires_at <= now else None


@lru_cache(maxsize=1)
def _registry() -> Any:
    from joserfc import jws

    # The stock algorithm warns that RFC 9864 renames it, but many libraries know no other name.
    algorithm = copy(jws.JWSRegistry.algorithms["EdDSA"])
    algorithm.security_warning = None
    registry = jws.JWSRegistry(algorithms=["EdDSA"])
    registry.algorithms = {"EdDSA": algorithm}
    registry.max_payload_length = MAX_SEAL_BYTES
    return registry
