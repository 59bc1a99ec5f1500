"""Whether a signature makes a claim count, and how signed claims are kept and read back."""

from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from guard.claims.usual import AnyClaim, fields_of
from guard.claims.vocabulary import Vocabulary
from guard.common.keys import is_signature
from worldstate_providers import Claim
from worldstate_providers.exact import encode_normalised
from worldstate_providers.signed import Signed, SignedClaim


def signer_of(claim: AnyClaim, keys: Collection[str]) -> str | None:
    """The one of these public keys that signed the claim."""
    if not isinstance(claim, SignedClaim) or not (signed := claim.signed).is_ed25519:
        return None
    for key in sorted(keys):
        if key not in signed.verdicts:
            signed.verdicts[key] = is_signature(key, signed.signature, signed.message)
        if signed.verdicts[key]:
            return key
    return None


def sifted(tokens: Iterable[Signed], vocabulary: Vocabulary) -> tuple[list[AnyClaim], set[str]]:
    """Of a request's tokens, the claims that are rightly signed, and the others' predicates.

    An agent may bring any token, so no other text in one may steer a rule, a route or the log.
    """
    sound: list[AnyClaim] = []
    unsound: set[str] = set()
    for claim in (claim for each in tokens for claim in each.claims):
        if signer_of(claim, vocabulary.keys(predicate := vocabulary.predicate(claim.predicate))):
            sound.append(claim)
        else:
            unsound.add(predicate)
    return sound, unsound


def said_in(signed: Signed) -> list[Any]:
    """All of a token in which a secret could stand, without the words that every token has."""
    claims = [[*each.arguments, each.value, each.source] for each in signed.claims]
    return [signed.token, claims, signed.others]


def tokens_of(claims: Iterable[AnyClaim]) -> list[Signed]:
    """Each once."""
    return list({e.signed.id: e.signed for e in claims if type(e) is SignedClaim}.values())


def unsigned(claims: Iterable[AnyClaim]) -> list[AnyClaim]:
    return [each for each in claims if type(each) is not SignedClaim]


class Tokens:
    """Finds a logged claim in the token that it names, so that no edit to it goes unseen."""

    def __init__(self, tokens: Iterable[str]) -> None:
        claims = (claim for token in tokens for claim in Signed(token).claims)
        self._claims = {encode_normalised(fields_of(claim)): claim for claim in claims}

    def claim(self, logged: Claim, token_id: str) -> SignedClaim:
        """Raises `ValueError`."""
        if found := self._claims.get(encode_normalised({**vars(logged), "signed": token_id})):
            return found
        raise ValueError(f"a {logged.predicate[:60]!r} claim is not what its signer signed")


class _Supposed(Signed):
    """Stands for the signature that a host would get, in a rehearsal. It is never logged."""

    def __init__(self, keys: Collection[str]) -> None:
        self.token = self.id = ""
        self.audiences = self.subject = None
        self.is_ed25519, self.verdicts = True, dict.fromkeys(keys, True)
        self.starts = datetime.fromtimestamp(0, UTC)


def supposedly_signed(fields: Mapping[str, Any], keys: Collection[str]) -> SignedClaim:
    return SignedClaim.model_construct(**{**fields, "signed": _Supposed(keys)})
