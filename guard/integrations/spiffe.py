"""SPIFFE identities for agents: stable IDs, and the check of a JWT-SVID. Nothing here signs one."""

import base64
import re
import time
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote

from joserfc import jws
from joserfc.errors import JoseError
from joserfc.jwk import ECKey, RSAKey

from guard.api.core import core_of
from guard.api.gate import Guard
from guard.common.errors import GuardError, InvalidInputError
from guard.common.wording import brief
from guard.policy.spiffe_ids import SpiffeId, check_trust_domain
from worldstate_providers.exact import DataError, loads

__all__ = [
    "BundleError",
    "BundleFile",
    "Issuer",
    "KeySource",
    "SpiffeId",
    "SvidError",
    "verify_jwt_svid",
]

Keys = Mapping[str, ECKey | RSAKey]

_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "ES", "PS") for bits in (256, 384, 512)]
_KEY_TYPES: dict[str, type[ECKey | RSAKey]] = {"EC": ECKey, "RSA": RSAKey}
_MOST_TOKEN_BYTES = 16384
_AGENTS = "/agent/"


class SvidError(GuardError):
    """An SVID is forged, expired, or meant for somebody else."""

    code = "unauthenticated"


class BundleError(GuardError):
    """The trust bundle or the Workload API can't be read."""

    code = "spiffe_unavailable"


class KeySource(Protocol):
    def keys(self) -> Keys:
        """A trust domain's current JWT keys, by their ids. Raises `BundleError`."""


class BundleFile:
    """A trust bundle in the SPIFFE format, read at each use so that keys can be rotated."""

    def __init__(self, path: str | Path) -> None:
        self._path = Path(path)
        self._last: tuple[bytes, Keys] | None = None

    def keys(self) -> Keys:
        try:
            content, last = self._path.read_bytes(), self._last
            if last is None or last[0] != content:
                last = self._last = content, _jwt_keys(loads(content))
        except OSError as error:
            raise BundleError(f"can't read the bundle {self._path}: {error.strerror}") from None
        except (JoseError, ValueError, LookupError, TypeError, AttributeError):
            raise BundleError(
                f"{self._path} is not a SPIFFE bundle: a JSON Web Key Set whose keys have a `kid`"
            ) from None
        return last[1]


def _jwt_keys(bundle: Any) -> Keys:
    """The standard has a reader pass over keys of another use, or of a type it doesn't know."""
    return {
        key["kid"]: _KEY_TYPES[key["kty"]].import_key({**key, "use": "sig"})
        for key in bundle["keys"]
        if key.get("use") == "jwt-svid" and key.get("kty") in _KEY_TYPES
    }


def verify_jwt_svid(token: str, source: KeySource, trust_domain: str, audience: str) -> SpiffeId:
    """The ID that a JWT-SVID proves. Raises `SvidError`, or the source's `BundleError`."""
    header = _header(token)
    if header.get("alg") not in _ALGORITHMS:
        raise SvidError(f"an SVID's algorithm is one of {', '.join(_ALGORITHMS)}")
    if header.get("typ", "JWT") not in ("JWT", "JOSE") or header.keys() - {"alg", "kid", "typ"}:
        raise SvidError("the header is not a JWT-SVID's")
    claims = _signed_claims(token, header, source.keys())
    now, expires, starts = time.time(), claims.get("exp"), claims.get("nbf", 0)
    if not isinstance(expires, (int, Decimal)) or not isinstance(starts, (int, Decimal)):
        raise SvidError("an SVID needs an expiry, and its times are numbers")
    if not starts <= now < expires:
        raise SvidError("the SVID has expired, or is not valid yet")
    audiences = claims.get("aud")
    if audience not in (audiences if isinstance(audiences, list) else [audiences]):
        raise SvidError("the SVID is for another audience")
    try:
        subject = SpiffeId.parse(str(claims.get("sub")))
    except InvalidInputError as error:
        raise SvidError(f"the SVID's subject: {error}") from None
    if subject.trust_domain != trust_domain:
        raise SvidError("the SVID is from another trust domain")
    return subject


def _header(token: str) -> dict[str, Any]:
    is_compact = re.fullmatch(r"[\w-]+\.[\w-]+\.[\w-]*", token, re.ASCII)
    if not is_compact or len(token) > _MOST_TOKEN_BYTES:
        raise SvidError("the token is not a JWT")
    try:
        header = loads(base64.urlsafe_b64decode(token.partition(".")[0] + "=="))
    except ValueError:
        header = None
    if not isinstance(header, dict):
        raise SvidError("the token is not a JWT")
    return header


def _signed_claims(token: str, header: dict[str, Any], keys: Keys) -> dict[str, Any]:
    # A header need not name its key.
    for key in (key for kid, key in keys.items() if header.get("kid", kid) == kid):
        try:
            claims = loads(jws.deserialize_compact(token, key, _ALGORITHMS).payload)
        except (JoseError, DataError, ValueError, TypeError):
            continue
        if isinstance(claims, dict):
            return claims
    raise SvidError("no key in the trust bundle signed the SVID")


class Issuer:
    """Gives each agent of a gate's policy one stable ID, and finds the agent that an ID is for.

    The ID is the entry's `spiffe_id`, or else `spiffe://TRUST_DOMAIN/agent/NAME`.
    """

    def __init__(self, gate: Guard, trust_domain: str) -> None:
        self._gate, self.trust_domain = gate, check_trust_domain(trust_domain)

    def id_for(self, agent_id: str) -> SpiffeId:
        """Raises `InvalidInputError` if the policy doesn't know the agent."""
        policy = core_of(self._gate).policy
        bound = {each.id: each.spiffe_id for each in policy.spec.agents if each.spiffe_id}
        if agent_id in bound:
            return SpiffeId.parse(bound[agent_id])
        if not agent_id or not any(e.grants and e.matches(agent_id) for e in policy.agents):
            raise InvalidInputError(f"the policy has no agent {brief(agent_id)}")
        # A path may not hold `%`, so the dot escapes, itself included. No two names share an ID.
        name = re.sub(
            rb"[^A-Za-z0-9_-]",
            lambda byte: b".%02X" % byte[0][0],
            agent_id.encode(errors="surrogatepass"),
        )
        issued = f"spiffe://{self.trust_domain}{_AGENTS}{name.decode()}"
        if issued in bound.values():
            raise InvalidInputError(f"{issued} is another agent's; give this one a `spiffe_id`")
        return SpiffeId.parse(issued)

    def agent_for(self, spiffe_id: SpiffeId) -> str | None:
        for agent in core_of(self._gate).policy.spec.agents:
            if agent.spiffe_id == str(spiffe_id):
                return agent.id
        agent_id = unquote(spiffe_id.path.removeprefix(_AGENTS).replace(".", "%"))
        try:
            return agent_id if self.id_for(agent_id) == spiffe_id else None
        except InvalidInputError:
            return None
