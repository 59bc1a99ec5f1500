"""Sealguard: a gate that a host asks before it runs an AI agent's tool call."""

from guard._decision import Decision
from guard._errors import GuardError, InvalidInputError, PolicyError, Problem
from guard._gate import Guard
from guard._limits import Limits
from guard.constraints import Constraint, Violation, register_constraint
from guard.engine.findings import Finding
from guard.engine.proof import ProofStep
from worldstate_providers import Claim

__all__ = [
    "Claim",
    "Constraint",
    "Decision",
    "Finding",
    "Guard",
    "GuardError",
    "InvalidInputError",
    "Limits",
    "PolicyError",
    "Problem",
    "ProofStep",
    "Violation",
    "register_constraint",
]
