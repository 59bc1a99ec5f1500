"""Sealguard: a gate that a host asks before it runs an AI agent's tool call."""

from importlib import import_module
from typing import TYPE_CHECKING

from guard.api.governor import Governor, register_governor

if TYPE_CHECKING:
    from guard.api.core import Core
    from guard.api.decision import Decision, Revalidation
    from guard.api.gate import Guard
    from guard.api.lifecycle import CallStoppedError, NeedsApprovalError, PermissionDeniedError
    from guard.api.session import Session
    from guard.common.errors import (
        GuardError,
        InvalidInputError,
        LimitError,
        PolicyError,
        Problem,
        RefusedError,
        SealError,
        StoreError,
    )
    from guard.common.keys import SigningKey
    from guard.common.limits import Limits
    from guard.constraints import Constraint, Violation, register_constraint
    from guard.engine.explain.findings import Finding, Observed
    from guard.engine.explain.proof import ProofStep
    from guard.policy.spec.sources import SourceSpec, register_source
    from guard.session.results import Receipt
    from guard.session.seals import Seal, issue_seal, read_seal
    from worldstate_providers import Claim

__all__ = [
    "CallStoppedError",
    "Claim",
    "Constraint",
    "Decision",
    "Finding",
    "Guard",
    "GuardError",
    "InvalidInputError",
    "LimitError",
    "Limits",
    "NeedsApprovalError",
    "Observed",
    "PermissionDeniedError",
    "PolicyError",
    "Problem",
    "ProofStep",
    "Receipt",
    "RefusedError",
    "Revalidation",
    "Seal",
    "SealError",
    "Session",
    "SigningKey",
    "SourceSpec",
    "StoreError",
    "Violation",
    "issue_seal",
    "read_seal",
    "register_constraint",
    "register_source",
]

_HOMES = {
    "guard.api.decision": "Decision Revalidation",
    "guard.api.gate": "Guard",
    "guard.common.keys": "SigningKey",
    "guard.common.limits": "Limits",
    "guard.api.lifecycle": "CallStoppedError NeedsApprovalError PermissionDeniedError",
    "guard.api.session": "Session",
    "guard.constraints": "Constraint Violation register_constraint",
    "guard.engine.explain.findings": "Finding Observed",
    "guard.engine.explain.proof": "ProofStep",
    "guard.policy.spec.sources": "SourceSpec register_source",
    "guard.session.results": "Receipt",
    "guard.session.seals": "Seal issue_seal read_seal",
    "worldstate_providers": "Claim",
}


def _governance(core: "Core") -> Governor:
    """Loaded on the first governance operation, or when the policy is watched."""
    from guard.governance import Governance

    return Governance(core)


register_governor(_governance)

if not TYPE_CHECKING:

    def __getattr__(name):
        """Names load on first use, so that the proof checker runs without the solver."""
        if name not in __all__:
            raise AttributeError(f"module 'guard' has no attribute {name!r}")
        homes = (module for module, names in _HOMES.items() if name in names.split())
        value = globals()[name] = getattr(import_module(next(homes, "guard.common.errors")), name)
        return value

    def __dir__():
        return __all__
