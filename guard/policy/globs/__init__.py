"""An entry's globs: which of a call's values they read, and as what kind of text."""

from guard.policy.globs.context import Context
from guard.policy.globs.matching import EntryGlobs, Granting, Refusing

__all__ = ["Context", "EntryGlobs", "Granting", "Refusing"]
