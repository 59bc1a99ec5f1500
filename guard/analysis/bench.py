"""Where examples are tried: real gates with empty state, which ask no service."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from guard.analysis.answer import Witness, scenario_text
from guard.analysis.example import Call, Example
from guard.analysis.flags import Flag
from guard.analysis.names import Caller
from guard.analysis.sketch import Sketch, sketches
from guard.analysis.terms import Total
from guard.api.core import core_of
from guard.api.decision import Decision
from guard.api.gate import Guard
from guard.claims.index import ClaimIndex
from guard.claims.vocabulary import Ground
from guard.claims.world import World
from guard.common.errors import LimitError, PolicyError
from guard.common.lazy import lazy
from guard.common.limits import Limits
from guard.common.programs import Fact
from guard.conditions import nodes, values
from guard.conditions.compiler import COMPILER
from guard.conditions.context import LEFT_OPEN
from guard.conditions.nodes import Node
from guard.conditions.tokens import goal_text, leaves
from guard.engine import case
from guard.engine.encode.claims import Evidence
from guard.engine.encode.measure import Measurer
from guard.engine.encode.table import FactTable
from guard.engine.request import with_rules
from guard.policy.model import Policy
from guard.policy.spec.sources import SourceSpec
from guard.runtime.runtime import NO_POLICY
from guard.session.provenance import compiled_path
from guard.solver.search import Search, SearchLimits
from guard.testing.load import read_suite
from guard.testing.run import run_case
from guard.testing.suite import Gates
from worldstate_providers import FileProvider, Query, WorldState

_MOVES = 6000
_MOVES_PER_CALLER = 40
_LEAST_MOVES = 300
_LIMITS, _WHOLE_WORLD = Limits(), Limits(walking_steps=2_000_000)


class Bench:
    """Holds the searches and the gates that the questions of one analysis share."""

    def __init__(
        self, policies: Sequence[Policy], everyone: Sequence[Caller], *, reads_files: bool = True
    ) -> None:
        self._given, self._everyone, self._reads_files = policies, everyone, reads_files
        self._granted: dict[tuple[str, bool], list[list[Sketch]]] = {}
        self.limits, self._searches = SearchLimits(), cache(self._new_search)
        self.moves_left = _MOVES + _MOVES_PER_CALLER * len(everyone)
        """Bounds the whole search for examples, by a count and not by the clock.

        A move costs one for each call in its example.
        """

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

    def top_up(self) -> None:
        """One hard question must not leave the easy ones after it without an example."""
        self.moves_left = max(self.moves_left, _LEAST_MOVES)

    def can_try(self, call: list[Sketch]) -> bool:
        """Some constraints run the host's code."""
        checks = (bound for each in call for _, bound in each.plan.scope.constraints)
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
        *earlier, last = suite.cases[0].steps
        steps = *earlier, replace(last, expected={})
        result = run_case(suite, replace(suite.cases[0], steps=steps))
        return None if result.mismatches else result.decisions[-1]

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


class Reading(Measurer):
    """The gate's measurer, with the example's earlier calls in place of a store.

    It only steers the search for an example. The gate has the last word on every one.
    """

    def __init__(self, bench: Bench, example: Example, call: Call, side: int) -> None:
        self._bench, self._example, self._side = bench, example, side
        self.own, self.sketch, self.now = call, call.sketches[side], example.time(call)
        self._policy = policy = bench.policies[side]
        layers = [policy.standing, ClaimIndex(call.claims.values(), policy.vocabulary, "request")]
        world = World(policy.vocabulary, policy.rules, layers, self.now)
        asked = case.Call(example.agent, self.sketch.tool, call.arguments, example.user)
        solver = bench.gates[side].solver
        super().__init__(case.Case(policy, _LIMITS, asked, world), asked, FactTable(), solver)

    @lazy
    def earlier(self) -> list["Reading"]:
        """Those of the calls before. Whoever has them already may set this."""
        calls = self._example.before(self.own)
        return [Reading(self._bench, self._example, call, self._side) for call in calls]

    def outcome(self, node: Node | Flag) -> bool | None:
        if not isinstance(node, Node):
            return node.passes(self.own.arguments)
        try:
            truth = COMPILER.truth(node)(self, {})
        except LimitError:
            return None
        return truth if isinstance(truth, bool) else None

    def value(self, node: Node) -> Any:
        return COMPILER.value(node)(self, {})

    def spent(self, total: Total) -> Any:
        """What the earlier calls took from the pot."""
        pot = [total.name, *map(self.value, total.per)]
        since = self._policy.budgets[total.budget].since(self.now) if total.has_window else None
        within = (each for each in self.earlier if not (since and each.now < since))
        return sum(amount for each in within for other, amount in each.taken if other == pot)

    @lazy
    def taken(self) -> list[tuple[list[Any], Any]]:
        """Each pot that the call takes from, with the amount."""
        return [
            ([total.name, *map(self.value, total.per)], amount)
            for total in self.sketch.totals
            if (amount := values.as_number(self.value(total.amount)))
        ]

    def listed(self, node: nodes.History, keys: list[Any]) -> list[Call]:
        calls = (each.own for each in self.earlier if each.sketch.tool == node.tool)
        return [call for call in calls if list(map(call.arguments.get, node.names)) == keys]

    def remembered(self, node: Node, operands: list[Any]) -> Any:
        example = self._example
        if isinstance(node, Total):
            amount = values.calculate("+", 0, operands[0])
            return LEFT_OPEN if amount < 0 else self.spent(node) + amount
        if isinstance(node, nodes.History):
            return list(map(self._item, self.listed(node, operands)))
        if isinstance(node, nodes.SessionField):
            return example.goal if node.name == "goal" else "s"
        assert isinstance(node, nodes.Provenance)
        if node.test == "saw":
            label = values.text(operands[0]).casefold()
            return any(label in each.sketch.labels for each in self.earlier)
        returned = [
            leaf
            for each in (self.earlier if node.test == "trusted" else ())
            for path in each.sketch.trusted
            for leaf in leaves(compiled_path(path).find(each.own.result).values())
        ]
        goal = goal_text((example.goal,))
        return all(each in returned or goal.has(each) for each in leaves(operands[0]))

    def _item(self, call: Call) -> dict[str, Any]:
        example, time = self._example, self._example.time(call)
        return {
            "args": call.arguments,
            "agent": example.agent,
            "session": "s",
            "time": time,
            "age": self.now - time,
            "result": call.result,
            **({"user": example.user} if example.user else {}),
        }


def _offline(policy: Policy, *, reads_files: bool) -> Policy:
    """With no route to ask. A file's world becomes the policy's own, and a service's is empty."""
    source = policy.spec.world_state
    nowhere = {"evidence_routes": {}, "world_state": WorldState()}
    policy = replace(policy, spec=policy.spec.model_copy(update=nowhere), follows_links=False)
    if not (reads_files and isinstance(source, SourceSpec) and source.path):
        return policy
    state = FileProvider(Path(policy.source.file).absolute().parent / source.path).fetch(Query())
    claims = ClaimIndex(state.all_claims(), policy.vocabulary, "world_state")
    return replace(policy, standing=claims, rules=with_rules(policy, tuple(state.rules)))
