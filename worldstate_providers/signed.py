"""Claims under a signature: a compact JWS that anybody may carry, and nobody can forge."""

import base64
import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from hashlib import sha256
from itertools import chain
from typing import Annotated, Any, Protocol

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    ValidationInfo,
)

from worldstate_providers.claims import Claim, Label
from worldstate_providers.exact import Copier, DataError, dumps, loads

TYPE = "sealguard-claims+jwt"

_COMPACT = re.compile(r"([\w-]++)\.([\w-]++)\.([\w-]*+)", re.A)
_USUAL_KEYS = ("alg", "typ", "claims", "iat", "exp")
_LAST_SECOND = 253_402_214_399


def _moment(seconds: object) -> datetime:
    if type(seconds) is not int and type(seconds) is not Decimal:
        raise ValueError("expected seconds since 1970")
    return datetime.fromtimestamp(min(max(math.floor(seconds), 0), _LAST_SECOND), UTC)


_Moment = Annotated[datetime, PlainValidator(_moment)]


class _Payload(BaseModel):
    """As in any JWT, other keys are ignored."""

    model_config = ConfigDict(defer_build=True)

    claims: tuple[Claim, ...]
    iat: _Moment
    exp: _Moment
    nbf: _Moment | None = None
    aud: Annotated[
        tuple[str, ...] | None, BeforeValidator(lambda a: [a] if type(a) is str else a)
    ] = None
    sub: Label | None = None


class Signed:
    """What a token says. Reading it proves nothing. Raises `DataError` if it is no such token."""

    def __init__(self, token: str) -> None:
        self.token = token.removeprefix("\ufeff").strip()
        if not (parts := _COMPACT.fullmatch(self.token)):
            raise DataError("signed claims are a compact JWS: three parts in base64url")
        try:
            header, data = loads(_decoded(parts[1])), loads(_decoded(parts[2]))
            self.signature, payload = _decoded(parts[3]), _Payload.model_validate(data)
        except ValidationError as error:
            where = ".".join(f"{each:.40}" for each in map(str, error.errors()[0]["loc"][:2]))
            raise DataError(f"the signed payload is wrong at `{where or 'the top'}`") from None
        except ValueError:
            raise DataError("the signed claims' header or payload is not JSON") from None
        if not isinstance(header, dict) or "crit" in header:
            raise DataError("the signed claims' header is not understood")
        if str(header.get("typ")).lower().removeprefix("application/") != TYPE:
            raise DataError(f"signed claims have the `typ` {TYPE}")
        self.is_ed25519 = header.get("alg") in ("EdDSA", "Ed25519")
        fields = chain(header.items(), dict(data).items())  # type: ignore[arg-type]
        self.others = [value for name, value in fields if name not in _USUAL_KEYS]
        """The values that the header and the payload hold beside the usual ones."""
        self.message = self.token[: parts.end(2)].encode()
        self.id = sha256(self.token.encode()).hexdigest()[:32]
        self.audiences, self.subject = payload.aud, payload.sub
        self.starts = max(payload.iat, payload.nbf or payload.iat)
        self.verdicts: dict[str, bool] = {}
        """For each public key that has been tried, whether the signature is its."""
        self.claims = tuple(self._own(claim, payload) for claim in payload.claims)

    def _own(self, claim: Claim, payload: _Payload) -> "SignedClaim":
        fields: dict[str, Any] = {**vars(claim), "signed": self}
        fields["observed_at"] = claim.observed_at or payload.iat
        fields["expires_at"] = min(claim.expires_at or payload.exp, payload.exp)
        return SignedClaim.model_construct(**fields)

    def __repr__(self) -> str:
        return f"<Signed {self.id}>"


class SignedClaim(Claim):
    """One of a token's claims. Unless it says otherwise, it was observed when that was signed."""

    signed: Annotated[InstanceOf[Signed], Field(exclude=True)]


def _read(token: object, info: ValidationInfo) -> Signed:
    if not isinstance(token, str):
        raise ValueError("expected text")
    return Signed((info.context or Copier()).copy(token))


Token = Annotated[
    Signed,
    PlainValidator(_read, json_schema_input_type=str),
    PlainSerializer(lambda signed: signed.token, return_type=str),
]


class Signer(Protocol):
    def sign(self, message: bytes, /) -> bytes: ...


def sign_claims(
    key: Signer,
    claims: Iterable[Claim | Mapping[str, Any]],
    *,
    expires_in: timedelta | float = 300,
    audience: str | None = None,
    user: str | None = None,
    now: datetime | None = None,
) -> str:
    """A token for `signed_claims`, good for `expires_in` (seconds). Raises `ValueError`.

    `key` is a `guard.SigningKey`, or anything else whose `sign` gives an Ed25519 signature.
    """
    issued = (now or datetime.now(UTC)).timestamp()
    seconds = expires_in.total_seconds() if isinstance(expires_in, timedelta) else expires_in
    payload = {
        "claims": [Claim.model_validate(each).model_dump(exclude_defaults=True) for each in claims],
        "iat": math.floor(issued),
        "exp": math.ceil(issued + seconds),
        **{name: text for name, text in (("aud", audience), ("sub", user)) if text is not None},
    }
    parts = ({"alg": "EdDSA", "typ": TYPE}, payload)
    message = b".".join(_encoded(dumps(part).encode()) for part in parts)
    return Signed((message + b"." + _encoded(key.sign(message))).decode()).token


def _encoded(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _decoded(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")
