"""The keys that govern sessions and approvals."""

from datetime import timedelta
from typing import Annotated

from pydantic import (
    Field,
)

from guard.policy.spec.values import (
    Duration,
)
from worldstate_providers.claims import (
    Strict,
)


class SessionsSpec(Strict):
    idle_timeout: Duration = timedelta(hours=24)
    """A session that goes unused for this long is closed."""
    approval_timeout: Duration = timedelta(hours=1)
    """How long an approval may wait to be answered, and then to be used."""
    max_pending_approvals: Annotated[int, Field(strict=True, ge=0)] = 20
    """In one session."""
