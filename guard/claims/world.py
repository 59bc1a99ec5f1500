"""The claims that one decision can see, and which of them count at that moment."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from hashlib import sha256
from operator import attrgetter
from typing import Any

from msgspec import Struct

from guard.claims.index import ClaimIndex, Settled, Spelling
from guard.claims.rules import RuleSet
from guard.claims.signatures import signer_of
from guard.claims.usual import AnyClaim
from guard.claims.vocabulary import Atom, Declaration, Vocabulary
from guard.conditions.fields import UNREAD, is_cut
from guard.conditions.values import identity
from worldstate_providers import Rule
from worldstate_providers.claims import Scalar
from worldstate_providers.exact import encode_normalised
from worldstate_providers.signed import SignedClaim

CLOCK_SKEW = timedelta(minutes=5)

_HAS_REPEATS = attrgetter("has_repeats")
_SIGNS = ((), ("positive",)), (("negative",), ("negative", "positive"))


class Support(Struct):
    """What the claims about one atom amount to."""

    signs: tuple[str, ...] = ()
    """`positive` and `negative`, as far as a claim that counts says so."""
    values: tuple[Any, ...] = ()
    doubts: tuple[str, ...] = ()
    spelling: tuple[Scalar, ...] | None = None
    """The arguments as the claims that count spell them, if they all spell them alike."""


class World(Struct):
    vocabulary: Vocabulary
    rules: RuleSet
    layers: Sequence[ClaimIndex]
    now: datetime
    notes: dict[tuple[Atom, str], str] = {}
    """That an atom's route `answered`, or a reason for doubt; each with any detail for people."""
    added_rules: tuple[Rule, ...] = ()
    """Those of the rules that came from a request or a provider, as they were given."""
    unsound: set[str] | None = None
    """The predicates of the claims in the request's tokens that no key of theirs has signed."""
    user: str | None = None
    """The call's, to whom a signature may bind its claims."""

    def claims(self, atom: Atom) -> list[tuple[str, AnyClaim]]:
        """Every claim about an atom, with its origin."""
        return [
            (each.origin, claim) for each in self.layers for claim in each.by_atom.get(atom, ())
        ]

    def own_claims(self) -> list[AnyClaim]:
        """Those that the request brought."""
        own = (layer for layer in self.layers if layer.origin == "request")
        return [claim for layer in own for each in layer.by_atom.values() for claim in each]

    def support(self, atom: Atom, counts: Callable[[AnyClaim], bool] | None = None) -> Support:
        """What the claims about an atom amount to, or those of them that `counts` picks."""
        is_affirmed = is_denied = is_stale = is_mixed = False
        values: list[Any] = []
        spelling, is_declared = None, atom[0] in self.vocabulary.restricted
        for layer in self.layers:
            for claim in layer.by_atom.get(atom, ()):
                if claim.status != "verified" or (counts and not counts(claim)):
                    continue
                if (is_declared or claim.expires_at) and self.flaw(atom[0], claim):
                    is_stale = True
                    continue
                is_mixed = is_mixed or (spelling is not None and spelling != claim.arguments)
                spelling = claim.arguments
                if claim.polarity == "-":
                    is_denied = True
                elif claim.value is None:
                    is_affirmed = True
                else:
                    values.append(claim.value)
                    # A host that sends `value: false` can hardly mean yes.
                    is_affirmed |= claim.value is not False
        if is_affirmed and values and values[0] is False and all(each is False for each in values):
            values.append(True)  # A plain claim says yes, so the two conflict.
        if len(values) > 1:
            values = _distinct(values)
        if is_affirmed or is_denied:
            return Support(
                _SIGNS[is_denied][is_affirmed], (*values,), (), None if is_mixed else spelling
            )
        doubts = ["stale"] * is_stale
        if values:
            doubts.append("malformed")
        elif atom[0] in self.vocabulary.routed and (state := self.route_state(atom)):
            doubts.append(state)
        if atom[0] in self.vocabulary.signed:
            doubts.append("unsigned")
        return Support((), tuple(values), tuple(doubts))

    def settled(self) -> Mapping[Spelling, Settled]:
        """The request's claims that say yes, and on which nothing else has a bearing."""
        layers = self.layers
        if not layers or self.notes:
            return {}
        if len(layers) == 1 and not self.rules.derived:
            return layers[0].settled
        if any(layer.misshapen for layer in layers):
            return {}
        return {
            spelling: settled
            for layer in layers
            for spelling, settled in layer.settled.items()
            if spelling[0] not in self.rules.derived and len(self.claims(settled[0].atom)) == 1
        }

    def route_state(self, atom: Atom) -> str | None:
        """Why a routed atom's route has had no say on it, if it has not."""
        if (atom, "answered") in self.notes:
            return None
        return next((e for e in ("unavailable", "strayed") if (atom, e) in self.notes), "unasked")

    def flaw(self, predicate: str, claim: AnyClaim) -> str | None:
        """Why a verified claim doesn't count."""
        if claim.expires_at is not None and claim.expires_at <= self.now:
            return "has expired"
        declared: Declaration | None = self.vocabulary.declarations.get(predicate)
        is_about_keys = type(claim) is SignedClaim or (declared and declared.keys)
        if is_about_keys and (flaw := self._flaw_of_signature(claim, declared)):
            return flaw
        if declared is None:
            return None
        if declared.sources is not None and (claim.source or "").casefold() not in declared.sources:
            return "is not from one of the predicate's `sources`"
        if declared.max_age is None:
            return None
        if claim.observed_at is None:
            return "has no `observed_at`, which `max_age` needs"
        if claim.observed_at - self.now > CLOCK_SKEW:
            return "was observed in the future"
        return (
            "is older than `max_age`" if self.now - claim.observed_at > declared.max_age else None
        )

    def _flaw_of_signature(self, claim: AnyClaim, declared: Declaration | None) -> str | None:
        if not (declared and declared.keys):
            return "is signed, but the policy lists no `keys` for its predicate"
        if type(claim) is not SignedClaim or not signer_of(claim, declared.keys):
            return "is not signed by one of the predicate's `keys`"
        signed = claim.signed
        if signed.audiences is not None and self.vocabulary.audience not in signed.audiences:
            return "is signed for another `audience`"
        if signed.subject not in (None, self.user):
            return "is signed for another user"
        return "is signed for a later time" if signed.starts - self.now > CLOCK_SKEW else None

    def may_contradict_itself(self) -> bool:
        """Without rules, it takes two claims about one atom."""
        return bool(self.rules.derived) or True in map(_HAS_REPEATS, self.layers)

    def is_unsound(self, atom: Atom) -> bool:
        """Whether a token that was passed over could bear on the atom."""
        if self.unsound and not self.unsound.isdisjoint(self.rules.beneath(atom[0])):
            return True
        return (atom, "unsound") in self.notes

    def is_misshapen(self, predicate: str) -> bool:
        """Whether a claim that could bear on the predicate has the wrong number of arguments."""
        for layer in self.layers:
            if layer.misshapen and layer.misshapen & self.rules.beneath(predicate):
                return True
        return False


def state_digest(signs: list[str], values: Sequence[Any]) -> str:
    return sha256(encode_normalised([signs, values])).hexdigest()


def fingerprint(value: Any) -> str:
    """Stands for the whole of a value that a stored request has only some fields of."""
    return state_digest(["positive"], [value])


def _distinct(values: list[Any]) -> list[Any]:
    """A revalidation may meet the whole of a value that it has kept in part."""
    values = list({identity(value): value for value in values}.values())
    if len(values) > 1 and any(map(is_cut, values)):
        whole = [fingerprint(each) for each in values if not is_cut(each)]
        return [each for each in values if not is_cut(each) or each[UNREAD] not in whole]
    return values
