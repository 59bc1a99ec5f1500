"""Writes the facts that the engine would write for a call, but leaves each measurement open."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any, NamedTuple, TypeAlias

from guard.analysis import terms
from guard.analysis.atoms import Atoms
from guard.analysis.callers import Caller
from guard.analysis.drift import NO_DRIFT, Drift
from guard.analysis.narrowing import implies, settings_of
from guard.analysis.terms import Count, Row, Total
from guard.analysis.unknowns import ConstraintTest, GlobTest, Leaf, Unknowns
from guard.common.programs import Fact
from guard.conditions import nodes
from guard.conditions.nodes import Node
from guard.policy.globs import Refusing
from guard.policy.model import Condition, Entry, Policy

Seals: TypeAlias = Sequence[Mapping[str, Any]]
"""From the root down, each with `goal`, `agent_id`, `user`, `tools` and `budgets`."""

PLAIN_SEAL: Seals = ({"goal": None, "agent_id": None, "user": None, "tools": None, "budgets": {}},)
"""Seals only narrow, so one that narrows nothing stands for them all."""

_NO_LEAF = 2**29


class Root(NamedTuple):
    condition: Condition
    node: Node
    """In canonical form."""

    @property
    def absence_counts(self) -> bool:
        return self.condition.kind in ("forbid_if", "ask_if")


def user_of(seals: Seals) -> str | None:
    return next((seal["user"] for seal in seals if seal["user"]), None)


def lifted(facts: Iterable[Fact], number: int) -> list[Fact]:
    return [(fact[0], number, *fact[1:]) for fact in facts]


def worlds(call: int, by_world: Mapping[int, Iterable[Fact]]) -> Iterator[Fact]:
    for world, facts in by_world.items():
        yield from (("world", world), ("about", world, call), *lifted(facts, world))


def sketches(
    policies: Sequence[Policy], caller: Caller, seals: Seals = (), drift: Drift = NO_DRIFT
) -> list["Sketch"]:
    """One call, as each of the policies sees it."""
    unknowns = Unknowns()
    found = [
        Sketch(policy, caller, seals, unknowns, drift, side) for side, policy in enumerate(policies)
    ]
    loops: dict[str, set[Hashable]] = defaultdict(set)
    for sketch in found:
        for root in sketch.roots:
            for loop, absence_counts in _loops(root.node, root.absence_counts):
                context = sketch.context(loop, absence_counts)
                loops[str(loop.loops[0].items)].add((str(loop), context))
    unknowns.rows = {items: len(over) for items, over in loops.items()}
    for sketch in found:
        sketch.enter_conditions()
    flags = [leaf for leaf in unknowns.leaves if leaf.subject.kind == "flag"]
    for narrow, wide in permutations(flags, 2):
        if implies(narrow.test, wide.test):
            unknowns.note("implies", narrow.number, wide.number)
    return found


class Sketch:
    def __init__(
        self,
        policy: Policy,
        caller: Caller,
        seals: Seals,
        unknowns: Unknowns,
        drift: Drift,
        side: int,
    ) -> None:
        self.policy, self.caller, self.unknowns, self.side = policy, caller, unknowns, side
        self.tool = policy.tool_aliases.get(caller.tool, caller.tool)
        self.plan = policy.plan(caller.agent, self.tool)
        self.facts: list[Fact] = [("call",)]
        self.entries: list[Entry] = []
        """The policy's, and then the seals'."""
        self.flags: list[Leaf] = []
        self.roots: list[Root] = []
        self.root_numbers: list[int] = []
        self._drift, self._nodes, self._constraints = drift, 0, 0
        self._atoms = Atoms(policy, unknowns, self.facts, self.context)
        names = {"agent": caller.agent, "tool": self.tool}
        self._known = {name: names[name] for name in caller.known}
        if user := user_of(seals):
            self._known["user"] = user
        if seals and seals[0]["goal"] is not None:
            self._known["session.goal"] = seals[0]["goal"]

        self.facts += [("agent_known",)] * self.plan.agent_known
        self.facts += [("seal_required",)] * self.plan.needs_seal
        # The gate leaves `default` out once an entry has denied the call, which decides the same.
        for entry in self.plan.entries:
            self.facts.append(("entry", len(self.entries)))
            self._enter_entry(entry)
        for number, seal in enumerate(seals):
            self._enter_seal(number, seal)
        self.facts += [("session_seal", len(seals) - 1)] if seals else []
        for spend in policy.spends(self.entries):
            self._enter_spend(spend, seals)

    @property
    def labels(self) -> frozenset[str]:
        return frozenset(label for entry in self.entries for label in entry.labels)

    @property
    def trusted(self) -> list[str]:
        return [path for entry in self.entries for path in entry.trusted]

    @property
    def may_allow(self) -> bool:
        """False only if no entry has anything to grant with."""
        return any(entry.action == "allow" or "allow" in entry.globs for entry in self.plan.entries)

    def enter_conditions(self) -> None:
        for root in self.roots:
            self.root_numbers.append(number := self._enter(root.node, root.absence_counts))
            self.facts.append(("condition", number, root.condition.kind))

    def parts(self) -> Iterator[Node]:
        return (each for root in self.roots for each in nodes.descendants(root.node))

    def context(self, node: Node, absence_counts: bool) -> Hashable:
        """All but its spelling that a node's value depends on."""
        is_own = next(self._drift.read_by(node), None) is not None
        return absence_counts and terms.tests_claims(node), self.side if is_own else None

    def _enter_seal(self, number: int, seal: Mapping[str, Any]) -> None:
        self.facts.append(("seal_sound", number))
        self.facts += [("seal_parent", number, number - 1)] if number else []
        if (scope := self.policy.seal_scope(seal)) is not None:
            entries = scope.narrowing(self.tool)
        elif seal["agent_id"] not in (None, self.caller.agent):
            # It hands down what the policy grants its own agent.
            own = self.policy.plan(seal["agent_id"], self.tool).entries
            entries = [each.as_sealed() for each in own] * any(each.can_grant for each in own)
        else:
            return
        self.facts.append(("seal_narrows", number))
        for entry in entries:
            self.facts.append(("seal_entry", number, len(self.entries)))
            self._enter_entry(entry)

    def _enter_entry(self, entry: Entry) -> None:
        number = len(self.entries)
        self.entries.append(entry)
        self.facts += [("action", number, entry.action)] if entry.action else []
        self.facts += [("fenced", number)] * entry.fenced
        for word, globs in entry.globs.items():
            if globs.match({}):
                self.facts.append(("matches", number, word))
                continue
            # Any one loose glob is enough, but each string may match another strict one.
            is_loose = isinstance(globs, Refusing)
            for group in [[each] for each in globs.globs] if is_loose else [list(globs.globs)]:
                test = GlobTest(replace(entry, globs={word: globs.only(group)}), word)
                leaf = self.unknowns.flag((is_loose, globs.context, frozenset(group)), test)
                self.flags.append(leaf)
                self.facts.append(("glob", number, word, leaf.number))
        for bound in entry.constraints:
            key, settings = settings_of(bound)
            self.flags.append(leaf := self.unknowns.flag(key, ConstraintTest(bound, settings)))
            at, self._constraints = self._constraints, self._constraints + 1
            self.facts += [("constraint", at), ("checks", at, leaf.number)]
        for condition in entry.conditions:
            self.roots.append(Root(condition, terms.canonical(condition.node, self._known)))

    def _enter_spend(self, spend: Condition, seals: Seals) -> None:
        node = terms.canonical(spend.node, self._known)
        assert isinstance(node, nodes.Spend)
        budget = self.policy.budgets[node.budget]
        # Starting from a number keeps two texts from being joined.
        amount: Node = nodes.Constant(0) if node.amounts[1:] else node.amounts[0]
        for each in node.amounts if node.amounts[1:] else ():
            amount = nodes.Operation("+", amount, each)
        pots = [(spend, Total(node.budget, terms.window_of(budget), amount, node.per), node.limit)]
        for number, seal in enumerate(seals, 1):
            if node.budget in seal["budgets"]:
                total = Total(node.budget, f" under seal {number}", amount, ())
                pots.append((replace(spend, kind="budget"), total, seal["budgets"][node.budget]))
        for condition, total, limit in pots:
            self.roots.append(Root(condition, nodes.Operation("<=", total, nodes.Constant(limit))))

    def _enter(self, node: Node, absence_counts: bool) -> int:
        facts, number = self.facts, self._nodes
        self._nodes += 1
        match node:
            case nodes.Defined():
                self._junction(number, nodes.Junction(True, (node.body,)), absence_counts)
            case nodes.Junction():
                self._junction(number, node, absence_counts)
            case nodes.Quantifier() if _is_simple(node):
                self._junction(number, self._unrolled(node), absence_counts)
            case nodes.Not():
                facts.append(("negation", number, self._enter(node.operand, False)))
            case nodes.Operation(operator="not in"):
                operand = self._enter(replace(node, operator="in"), absence_counts)
                facts.append(("negation", number, operand))
            case nodes.Choice():
                parts = [self._enter(each, absence_counts) for each in node.children()]
                facts.append(("choice", number, *parts))
            case nodes.Claim():
                facts.append(("names_claim", number, self._atoms.enter(node, absence_counts)))
                facts += [("absence_counts", number)] * absence_counts
            case nodes.Provenance():
                self._provenance(number, node, absence_counts)
            case _ if terms.is_closed(node) and (truth := terms.measured(node)) is not None:
                facts.append(("measured", number, str(truth).lower()))
            case _:
                facts.append(("leaf", number, self._leaf(node, absence_counts).number))
        return number

    def _junction(self, number: int, node: nodes.Junction, absence_counts: bool) -> None:
        parts = [self._enter(each, absence_counts) for each in node.operands]
        self.facts += [("junction", number, str(node.needs_all).lower())]
        self.facts += [("parts", number, len(parts))]
        self.facts += [("part", number, at, part) for at, part in enumerate(parts)]

    def _unrolled(self, node: nodes.Quantifier) -> nodes.Junction:
        """One item settles each loop, so with as many items as loops nothing is lost."""
        loop, neutral, rows = node.loops[0], nodes.Constant(node.needs_all), []
        for at in range(self.unknowns.rows[str(loop.items)]):
            row = Row(loop.items, at)
            body = terms.for_row(node.element, loop, row)
            if filters := tuple(terms.for_row(each, loop, row) for each in loop.filters):
                body = nodes.Choice(nodes.Junction(True, filters), body, neutral)
            exists = nodes.Operation(">", Count(loop.items), nodes.Constant(at))
            rows.append(nodes.Choice(exists, body, neutral))
        return nodes.Junction(node.needs_all, tuple(rows))

    def _leaf(self, node: Node, absence_counts: bool) -> Leaf:
        leaf = self.unknowns.leaf(node, self.context(node, absence_counts))
        if isinstance(node, nodes.Operation) and isinstance(node.left, Total):
            # An amount fits only if it isn't negative, and would fit an empty pot.
            for symbol, bound in ((">=", nodes.Constant(0)), ("<=", node.right)):
                test = nodes.Operation(symbol, node.left.amount, bound)
                if not terms.is_closed(test):
                    self.unknowns.note("implies", leaf.number, self._leaf(test, False).number)
                elif not terms.measured(test):
                    self.unknowns.note("implies", leaf.number, _NO_LEAF)
        return leaf

    def _provenance(self, number: int, node: nodes.Provenance, absence_counts: bool) -> None:
        kind, label = ("label" if node.test == "saw" else "value"), terms.label_of(node)
        key = kind, label, label or str(node.operand), self.context(node.operand, absence_counts)
        thing = self.unknowns.thing(key, node)
        self.unknowns.note(kind, thing)
        self.unknowns.note("operand", thing)
        test = [] if kind == "label" else [node.test]
        self.facts.append((f"names_{kind}", number, *test, thing))
        self.facts += [("may_miss", thing)] * self._drift.may_miss(self.side, node)


def _is_simple(node: nodes.Quantifier) -> bool:
    """One loop, with one variable, over something open, and plain logic inside."""
    loop = node.loops[0]
    inside = (each for part in (node.element, *loop.filters) for each in nodes.descendants(part))
    is_intricate = any(
        isinstance(each, nodes.Quantifier) or getattr(each, "has_fallback", False)
        for each in inside
    )
    is_single = len(node.loops) == len(loop.names) == 1
    return is_single and not (is_intricate or terms.is_closed(loop.items))


def _loops(node: Node, absence_counts: bool) -> Iterator[tuple[nodes.Quantifier, bool]]:
    if isinstance(node, nodes.Quantifier) and _is_simple(node):
        yield node, absence_counts
    elif isinstance(node, (nodes.Junction, nodes.Choice, nodes.Not, nodes.Defined)):
        for child in node.children():
            yield from _loops(child, absence_counts and not isinstance(node, nodes.Not))
