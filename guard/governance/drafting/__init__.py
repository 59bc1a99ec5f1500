"""A first policy, from a server's tools or from recorded calls. It allows nothing by itself."""

from guard.governance.drafting.listed import draft_from_tools
from guard.governance.drafting.observed import draft_from_log

__all__ = ["draft_from_log", "draft_from_tools"]
