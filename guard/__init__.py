"""Sealguard: a gate that a host asks before it runs an AI agent's tool call."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guard._decision import Decision
    from guard._errors import (
        GuardError,
        InvalidInputError,
        LimitError,
        PolicyError,
        Problem,
        RefusedError,
        SealError,
        StoreError,
    )
    from guard._gate import Guard
    from guard._keys import SigningKey
    from guard._limits import Limits
    from guard._operations import Revalidation
    from guard._protect import CallStoppedError, NeedsApprovalError, PermissionDeniedError
    from guard._session import Session
    from guard.constraints import Constraint, Violation, register_constraint
    from guard.engine.findings import Finding
    from guard.engine.proof import ProofStep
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
    "StoreError",
    "Violation",
    "issue_seal",
    "read_seal",
    "register_constraint",
]

_HOMES = {
    "guard._decision": "Decision",
    "guard._gate": "Guard",
    "guard._keys": "SigningKey",
    "guard._limits": "Limits",
    "guard._operations": "Revalidation",
    "guard._protect": "CallStoppedError NeedsApprovalError PermissionDeniedError",
    "guard._session": "Session",
    "guard.constraints": "Constraint Violation register_constraint",
    "guard.engine.findings": "Finding",
    "guard.engine.proof": "ProofStep",
    "guard.session.results": "Receipt",
    "guard.session.seals": "Seal issue_seal read_seal",
    "worldstate_providers": "Claim",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        """Names load on first use, so that the proof checker runs without the solver."""
        if name not in __all__:
            raise AttributeError(f"module 'guard' has no attribute {name!r}")
        homes = (module for module, names in _HOMES.items() if name in names.split())
        value = globals()[name] = getattr(import_module(next(homes, "guard._errors")), name)
        return value

    def __dir__():
        return __all__
