"""Claims about the world, and the providers that supply them."""

from worldstate_providers.claims import Claim, Literal, Rule, WorldState

__all__ = ["Claim", "Literal", "Rule", "WorldState"]
