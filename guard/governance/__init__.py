"""Changing a policy safely. The gate hands each governance operation to `Governance.handle`."""

from guard.governance.operations import Governance, governance_of

__all__ = ["Governance", "governance_of"]
