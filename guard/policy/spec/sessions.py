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
    Name,
    Strict,
)


class SessionsSpec(Strict):
    idle_timeout: Duration = timedelta(hours=24)
    """A session that goes unused for this long is closed."""
    approval_timeout: Duration = timedelta(hours=1)
    """How long an approval may wait to be answered, and then to be used."""
    max_pending_approvals: Annotated[int, Field(strict=True, ge=0)] = 20
    """In one session."""


class NotifySpec(Strict):
    url: Annotated[str, Field(strict=True, min_length=1)]
    """Where each request and answer is POSTed, as a Standard Webhook."""
    secret_from_env: Name
    """The environment variable that holds the signing secret: whsec_, and then base64."""
    console_url: Annotated[str, Field(strict=True, pattern=r"^https?://\S+$")] | None = None
    """The server that links lead to, such as https://gate.example. By default, the sender."""
    ca_bundle: Name | None = None
    """A PEM file of the only authorities to trust."""


class ApprovalsSpec(Strict):
    notify: NotifySpec | None = None
    """Webhooks for approvals."""
