"""Where examples are tried: real gates with empty state, which ask no service."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path

from guard.analysis.answer import Witness, scenario_text
from guard.analysis.example import Example
from guard.analysis.names import Caller
from guard.analysis.sketch import Sketch, sketches
from guard.api.core import core_of
from guard.api.decision import Decision
from guard.api.gate import Guard
from guard.claims.index import ClaimIndex
from guard.claims.vocabulary import Ground
from guard.claims.world import World
from guard.common.errors import PolicyError
from guard.common.lazy import lazy
from guard.common.limits import Limits
from guard.common.programs import Fact
from guard.engine import case
from guard.engine.encode.claims import Evidence
from guard.engine.encode.table import FactTable
from guard.engine.request import with_rules
from guard.policy.model import Policy
from guard.policy.spec.sources import SourceSpec
from guard.runtime.runtime import NO_POLICY
from guard.solver.search import Search, SearchLimits
from guard.testing.load import read_suite
from guard.testing.run import run_case
from guard.testing.suite import Gates
from worldstate_providers import FileProvider, Query, WorldState

_WORK = 110_000
_WORK_PER_CALLER = 100
_LEAST_MOVES = 300
_WORK_OF_A_MOVE = 10
_WORK_OF_A_STEP = 20
_WHOLE_WORLD = Limits(walking_steps=2_000_000)


class Bench:
    """Holds the searches and the gates that the questions of one analysis share."""

    def __init__(
        self, policies: Sequence[Policy], everyone: Sequence[Caller], *, reads_files: bool = True
    ) -> None:
        self._given, self._everyone, self._reads_files = policies, everyone, reads_files
        self._granted: dict[tuple[str | None, str], list[list[Sketch]]] = {}
        self.limits, self._searches = SearchLimits(), cache(self._new_search)
        self.work_left = _WORK + _WORK_PER_CALLER * len(everyone)
        """Bounds the whole search for examples, by a count of measurements and not by the clock."""

    @lazy
    def policies(self) -> list[Policy]:
        return [_offline(each, reads_files=self._reads_files) for each in self._given]

    @lazy
    def gates(self) -> list[Gates]:
        with Guard(NO_POLICY, store="memory") as gate:
            return [Gates(policy, core_of(gate).runtime) for policy in self.policies]

    def search(self, facts: Iterable[Fact], *programs: str) -> Search:
        """Most tools share their shape with others, and so their search."""
        return self._searches(tuple(facts), programs)

    def _new_search(self, facts: tuple[Fact, ...], programs: tuple[str, ...]) -> Search:
        return Search(("open", *programs), facts, self.limits)

    def top_up(self, moves: int = _LEAST_MOVES) -> None:
        """One hard question must not leave the easy ones after it without an example."""
        self.work_left = max(self.work_left, moves * _WORK_OF_A_MOVE)

    def can_try(self, call: list[Sketch]) -> bool:
        """Some constraints run the host's code."""
        checks = (bound for each in call for _, bound in each.plan.scope.constraints)
        return self._reads_files or all(bound.constraint.replayable for bound in checks)

    def granted(self, example: Example, agent: str | None) -> list[list[Sketch]]:
        """The calls of one agent, or of any, that every policy might allow."""
        if (key := (agent, repr(example.seals))) not in self._granted:
            own = (each for each in self._everyone if agent in (None, each.agent))
            self._granted[key] = [
                call
                for call in (sketches(self._given, caller, example.seals) for caller in own)
                if self.can_try(call)
                and all(each.may_allow or (example.roams and each.always_asks) for each in call)
            ]
        return self._granted[key]

    def confirm(self, example: Example) -> Witness | None:
        """If every call of it is allowed."""
        decision = self.replay(witness := Witness.of(example))
        return witness if decision is not None and decision.execution_allowed else None

    def replay(self, witness: Witness, side: int = 0) -> Decision | None:
        """The last call's decision, if all before it are allowed. It runs as `guard test` would."""
        text = scenario_text({"witness": witness}, "policy.yaml")
        try:
            suite = read_suite(Path("witness"), text, self.gates[side])
        except PolicyError:
            return None
        self.work_left -= _WORK_OF_A_STEP * (len(suite.cases[0].steps) + 2)
        *earlier, last = suite.cases[0].steps
        steps = *earlier, replace(last, expected={})
        result = run_case(suite, replace(suite.cases[0], steps=steps), to_the_end=True)
        # The old policy may refuse an approver whom the new one accepts, or need none.
        is_astray = any(
            each.step.operation != "approve"
            and not getattr(each.decision, "execution_allowed", False)
            for each in result.mismatches
        )
        is_last = side == len(self.policies) - 1
        return None if (result.mismatches if is_last else is_astray) else result.decisions[-1]

    def conflicts(self, policy: Policy, now: datetime) -> Iterator[Ground]:
        """Those that the gate would find if a request brought the standing claims as its own."""
        claims = (claim for each in policy.standing.by_atom.values() for claim in each)
        layer = ClaimIndex(claims, policy.vocabulary, "request")
        table, world = FactTable(), World(policy.vocabulary, policy.rules, [layer], now)
        Evidence(case.Case(policy, _WHOLE_WORLD, None, world)).enter_own_conflicts(table)
        if table.facts:
            model = self.gates[0].solver.answer(tuple(table.facts)).model
            for _, (_, atom) in model.get("finding", ()):
                yield table.grounds[atom]


def _offline(policy: Policy, *, reads_files: bool) -> Policy:
    """With no route to ask. A file's world becomes the policy's own, and a service's is empty."""
    source = policy.spec.world_state
    nowhere = {"evidence_routes": {}, "world_state": WorldState()}
    policy = replace(policy, spec=policy.spec.model_copy(update=nowhere), follows_links=False)
    if not (reads_files and isinstance(source, SourceSpec) and source.world_file):
        return policy
    state = FileProvider(policy.source.folder(("world_state",)) / source.world_file).fetch(Query())
    claims = ClaimIndex(state.all_claims(), policy.vocabulary, "world_state")
    return replace(policy, standing=claims, rules=with_rules(policy, tuple(state.rules)))
