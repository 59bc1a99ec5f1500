"""Where live reload and drafts plug in. They are built on the gate, so it can't import them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from guard.api.core import Core
    from guard.policy.files import Files


class Governor(Protocol):
    """Changes one gate's policy, and answers its governance operations."""

    @property
    def follows_policy(self) -> bool:
        """Whether a file or a provider may change the policy at any time."""

    def watch_file(self) -> None: ...

    def follow_provider(self, files: "Files") -> None: ...

    def handle(self, operation: str, body: dict[str, Any]) -> dict[str, Any]: ...

    def close(self) -> None: ...


_makers: list[Callable[["Core"], Governor]] = []


def register_governor(make: Callable[["Core"], Governor]) -> None:
    _makers.append(make)


def make_governor(core: "Core") -> Governor:
    return _makers[-1](core)
