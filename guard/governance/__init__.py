"""Changing a policy safely. The gate hands each governance operation to `Governance.handle`."""

from guard.governance.operations import Governance

__all__ = ["Governance"]
