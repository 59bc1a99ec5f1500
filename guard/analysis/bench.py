"""Where examples are tried: real gates with empty state, which ask no service."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from guard.analysis.callers import Caller
from guard.analysis.example import Example
from guard.analysis.sketch import Sketch, sketches
from guard.analysis.standing import offline
from guard.analysis.witness import Witness, scenario_text
from guard.api.core import core_of
from guard.api.decision import Decision
from guard.api.gate import Guard
from guard.common.errors import PolicyError
from guard.common.programs import Solves
from guard.policy.model import Policy
from guard.runtime.runtime import NO_POLICY
from guard.testing.load import read_suite
from guard.testing.run import run_case
from guard.testing.suite import Gates

_MOVES = 6000
_MOVES_PER_CALLER = 40
_LEAST_MOVES = 300


class Bench:
    def __init__(
        self, policies: Sequence[Policy], everyone: Sequence[Caller], *, reads_files: bool = True
    ) -> None:
        self._given, self._everyone, self._reads_files = policies, everyone, reads_files
        self._granted: dict[tuple[str, bool], list[list[Sketch]]] = {}
        self.moves_left = _MOVES + _MOVES_PER_CALLER * len(everyone)
        """Bounds the whole search for examples, by a count and not by the clock.

        A move costs one for each call in its example.
        """

    @cached_property
    def policies(self) -> list[Policy]:
        return [offline(each, reads_files=self._reads_files) for each in self._given]

    @cached_property
    def _gates(self) -> list[Gates]:
        with Guard(NO_POLICY, store="memory") as gate:
            return [Gates(policy, core_of(gate).runtime) for policy in self.policies]

    @property
    def solver(self) -> Solves:
        return self._gates[0].solver

    def top_up(self) -> None:
        """One hard question must not leave the easy ones after it without an example."""
        self.moves_left = max(self.moves_left, _LEAST_MOVES)

    def can_try(self, call: list[Sketch]) -> bool:
        """Some constraints run the host's code."""
        checks = (bound for each in call for entry in each.entries for bound in entry.constraints)
        return self._reads_files or all(bound.constraint.replayable for bound in checks)

    def granted(self, example: Example) -> list[list[Sketch]]:
        """The agent's calls that every policy might allow."""
        if (key := (example.agent, bool(example.seals))) not in self._granted:
            own = (each for each in self._everyone if each.agent == example.agent)
            self._granted[key] = [
                call
                for call in (sketches(self._given, caller, example.seals) for caller in own)
                if self.can_try(call) and all(each.may_allow for each in call)
            ]
        return self._granted[key]

    def replay(self, witness: Witness, side: int = 0) -> Decision | None:
        """The last call's decision, if all before it are allowed. It runs as `guard test` would."""
        text = scenario_text({"witness": witness}, "policy.yaml")
        try:
            suite = read_suite(Path("witness"), text, self._gates[side])
        except PolicyError:
            return None
        (case,) = suite.cases
        case = replace(case, steps=(*case.steps[:-1], replace(case.steps[-1], expected={})))
        result = run_case(suite, case)
        return None if result.mismatches else result.decisions[-1]
