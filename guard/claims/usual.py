"""A claim as most requests bring it, which can be decoded in C."""

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct, structs

from worldstate_providers import Claim
from worldstate_providers.signed import SignedClaim

Short = Annotated[str, Meta(max_length=256)]
Name = Annotated[str, Meta(min_length=1, max_length=256)]
Whole = Annotated[int, Meta(ge=-(2**62), le=2**62)]


class UsualClaim(Struct, forbid_unknown_fields=True, kw_only=True, omit_defaults=True, gc=False):
    """Has the attributes of a `Claim`, once `guard.engine.usual` has read the last four."""

    predicate: Name
    arguments: Annotated[tuple[Short | Whole | bool, ...], Meta(max_length=16)] = ()
    polarity: Literal["+", "-"] = "+"
    status: Literal["verified", "observed", "inferred", "hypothesized"]
    value: Any = None
    source: Name | None = None
    observed_at: Any = None
    expires_at: Any = None


AnyClaim: TypeAlias = Claim | UsualClaim


def fields_of(claim: AnyClaim) -> dict[str, Any]:
    """A signed one also has the id of its token, as `signed`."""
    if type(claim) is UsualClaim:
        return structs.asdict(claim)
    return {**vars(claim), "signed": claim.signed.id} if type(claim) is SignedClaim else vars(claim)


def as_claim(claim: AnyClaim, **changes: Any) -> Claim:
    if isinstance(claim, Claim) and not changes:
        return claim
    return Claim.model_construct(**fields_of(claim) | changes)
