"""What a provider answers with."""

from collections.abc import Sequence

from worldstate_providers.claims import Claim, Label, Rule, Strict
from worldstate_providers.signed import Token


class WorldState(Strict):
    """Claims and rules, under a version that decisions report."""

    version: Label | None = None
    claims: tuple[Claim, ...] = ()
    signed_claims: tuple[Token, ...] = ()
    """Compact JWSs, each with claims of its own."""
    rules: tuple[Rule, ...] = ()

    def all_claims(self) -> Sequence[Claim]:
        """The signed ones too."""
        signed = [claim for each in self.signed_claims for claim in each.claims]
        return [*self.claims, *signed] if signed else self.claims
