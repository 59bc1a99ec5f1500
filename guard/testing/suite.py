"""A cases file, checked and ready to run, and the gates that it runs on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from guard.api.core import core_of
from guard.api.gate import Guard, QuietGuard, RuntimeGuard
from guard.common.keys import SigningKey
from guard.common.lazy import lazy
from guard.policy.model import Policy
from guard.policy.source import Source
from guard.runtime.runtime import Runtime
from guard.store.databases import MEMORY
from guard.testing.spec import DECIDING
from worldstate_providers import Provider
from worldstate_providers.documents import Path as KeyPath


class Gates:
    """Makes a gate for each case."""

    def __init__(self, policy: Policy, like: Runtime, providers: tuple[Provider, ...] = ()) -> None:
        """The gates take their limits and their solver from `like`, which may be closed."""
        self.policy, self.solver = policy, like.solver
        self._limits, self._providers = like.limits, providers

    @staticmethod
    def from_file(path: Path | Sequence[Path], providers: Sequence[Provider] = ()) -> "Gates":
        """Raises `PolicyError`."""
        with QuietGuard.from_file(path, store=MEMORY, providers=providers) as gate:
            return Gates(core_of(gate).policy, core_of(gate).runtime, (*providers,))

    @lazy
    def key(self) -> SigningKey:
        """Signs the cases' seals and claims. It never leaves this process."""
        return SigningKey.generate()

    @lazy
    def _trusting_claims(self) -> Policy:
        if not (vocabulary := self.policy.vocabulary).signed:
            return self.policy
        declarations = {
            name: each._replace(keys=each.keys and each.keys | {self.key.public_key})
            for name, each in vocabulary.declarations.items()
        }
        return replace(self.policy, vocabulary=replace(vocabulary, declarations=declarations))

    @lazy
    def _trusting_seals(self) -> Policy:
        policy, keys = self._trusting_claims, (*self.policy.spec.seal_keys, self.key.public_key)
        return replace(policy, spec=policy.spec.model_copy(update={"seal_keys": keys}))

    def fresh(self, clock: Callable[[], datetime], *, trusts_key: bool) -> Guard:
        """Only the policy and the solver's memo are shared, and neither remembers a call."""
        policy = self._trusting_seals if trusts_key else self._trusting_claims
        runtime = Runtime(
            policy, self._limits, MEMORY, self._providers, clock, self.solver, is_quiet=True
        )
        runtime.clock.may_step_back = True
        return RuntimeGuard(runtime)


@dataclass(frozen=True, eq=False)
class Step:
    path: KeyPath
    now: datetime | None
    advance: timedelta | None
    operation: str | None = None
    """None for a step that only moves the clock."""
    name: str | None = None
    request: Mapping[str, Any] = field(default_factory=dict)
    """Earlier decisions, approvals and seals still stand here by name."""
    given: list[dict[str, Any]] | None = None
    expected: Mapping[str, Any] = field(default_factory=dict)
    """By the file's own keys: expect, reason, findings, missing, changed, error and answer."""
    pins: Mapping[str, str] = field(default_factory=dict)
    """Its `hash` and `checks_hash`, as far as it has them."""
    outcome: Mapping[str, Any] | None = None
    """The status and result to record once the call is allowed."""

    @property
    def decides(self) -> bool:
        return self.operation in DECIDING


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    path: KeyPath
    start: datetime
    steps: tuple[Step, ...]


@dataclass(frozen=True, eq=False)
class Suite:
    file: Path
    text: str
    source: Source
    gates: Gates
    cases: tuple[Case, ...]
    checks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By a pinned `checks_hash`."""

    def line(self, path: KeyPath) -> int:
        return self.source.problem(path, "").line
