"""Gates with empty state, all on one loaded policy."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from guard.api.core import core_of
from guard.api.gate import Guard, RuntimeGuard
from guard.common.keys import SigningKey
from guard.policy.model import Policy
from guard.runtime.runtime import Runtime
from guard.store.databases import MEMORY
from worldstate_providers import Provider


class Gates:
    """Makes a gate for each case."""

    def __init__(self, policy: Policy, like: Runtime, providers: tuple[Provider, ...] = ()) -> None:
        """The gates take their limits and their solver from `like`, which may be closed."""
        self.policy, self.solver = policy, like.solver
        self._limits, self._providers = like.limits, providers

    @staticmethod
    def from_file(path: Path) -> "Gates":
        """Raises `PolicyError`."""
        with Guard.from_file(path, store=MEMORY) as gate:
            return Gates(core_of(gate).policy, core_of(gate).runtime)

    @cached_property
    def key(self) -> SigningKey:
        """Signs the cases' seals. It never leaves this process."""
        return SigningKey.generate()

    @cached_property
    def _trusting(self) -> Policy:
        keys = (*self.policy.spec.seal_keys, self.key.public_key)
        return replace(self.policy, spec=self.policy.spec.model_copy(update={"seal_keys": keys}))

    def fresh(self, clock: Callable[[], datetime], *, trusts_key: bool) -> Guard:
        """Only the policy and the solver's memo are shared, and neither remembers a call."""
        policy = self._trusting if trusts_key else self.policy
        runtime = Runtime(policy, self._limits, MEMORY, self._providers, clock, self.solver)
        runtime.clock.may_step_back = True
        return RuntimeGuard(runtime)
