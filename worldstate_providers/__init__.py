"""Claims about the world, and the providers that supply them."""

from worldstate_providers.claims import Claim, Literal, Rule
from worldstate_providers.file import FileProvider
from worldstate_providers.function import CallableProvider
from worldstate_providers.http import HttpProvider
from worldstate_providers.protocol import Provider, ProviderError, Query
from worldstate_providers.signed import sign_claims
from worldstate_providers.state import WorldState
from worldstate_providers.static import StaticProvider

__all__ = [
    "CallableProvider",
    "Claim",
    "FileProvider",
    "HttpProvider",
    "Literal",
    "Provider",
    "ProviderError",
    "Query",
    "Rule",
    "StaticProvider",
    "WorldState",
    "sign_claims",
]
