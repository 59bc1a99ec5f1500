"""What a seal says, signed apart from the seal, so that the audit log need not hold the token.

A seal is a bearer credential, and its own signature is all that a thief would need. This second
signature proves the same to an auditor, but no gate takes it for a seal.
"""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Any

from msgspec import Struct, structs

from guard.common.keys import SigningKey, is_signature
from worldstate_providers.exact import encode_normalised

# The same key signs seals and may sign checkpoints. Neither starts like this.
_DOMAIN = b"sealguard seal terms v1\n"


class Terms(Struct, frozen=True):
    id: str
    parent: str | None
    key: str
    exp: int
    agent_id: str | None
    user: str | None
    tools: list[Any] | None
    budgets: dict[str, Any]
    goal: str | None = None
    """Its `goal_digest`, since a goal may hold a secret."""
    signature: str | None = None
    """None for a seal that release 0.1.0 or another library issued."""

    def signed(self, key: SigningKey) -> str:
        return urlsafe_b64encode(key.sign(self._message())).decode().rstrip("=")

    def is_signed(self) -> bool:
        return is_signature(self.key, urlsafe_b64decode(f"{self.signature}=="), self._message())

    def _message(self) -> bytes:
        fields = structs.asdict(self)
        del fields["signature"]
        return _DOMAIN + encode_normalised(fields)


def goal_digest(goal: str, salt: str) -> str:
    """The salt is logged only beside the goal itself."""
    return hmac.new(salt.encode(), goal.encode(), "sha256").hexdigest()
