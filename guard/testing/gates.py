"""Gates with empty state, all on one loaded policy."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from guard.api.gate import Guard
from guard.common.keys import SigningKey
from guard.policy.model import Policy
from guard.runtime.runtime import Runtime
from guard.store.databases import MEMORY
from worldstate_providers import Provider


class Gates:
    providers: tuple[Provider, ...] = ()

    def __init__(self, path: Path) -> None:
        """Raises `PolicyError`."""
        with Guard.from_file(path, store=MEMORY) as gate:
            self._first, self.policy = gate, gate._policy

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
        gate = copy(self._first)
        policy = self._trusting if trusts_key else self.policy
        runtime = Runtime(policy, gate._limits, MEMORY, self.providers, clock)
        runtime.solver, runtime.clock.may_step_back = gate._solver, True
        gate._start(runtime)
        return gate
