"""The one interface to a running gate, for the front ends and the tools. It is not public."""

from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from guard.api.governor import Governor, make_governor
from guard.common.forking import new_lock
from guard.policy.model import Policy
from guard.runtime.runtime import Runtime

if TYPE_CHECKING:
    from guard.api.gate import Guard
    from guard.api.session import Session


class Core:
    """What stands behind a `Guard` and its sessions."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        """Replaced along with the policy. A request takes it once, and so sees one policy."""
        self.paths: tuple[Path, ...] = ()
        """The files that the gate was given, if its policy came from the disk."""
        self.governor: Governor | None = None
        """None until it is needed: a plain decision imports nothing of governance."""
        self._starting = new_lock()

    @property
    def policy(self) -> Policy:
        return self.runtime.policy

    def governed(self) -> Governor:
        with self._starting:
            self.governor = self.governor or make_governor(self)
            return self.governor

    def close(self) -> None:
        if self.governor:
            self.governor.close()
        self.runtime.close()


core_of: Callable[["Guard | Session"], Core] = attrgetter("_core")
