"""Writes the facts that the engine would write for a call, but leaves each measurement open."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from guard.analysis import terms
from guard.analysis.atoms import Atoms
from guard.analysis.callers import Caller
from guard.analysis.drift import NO_DRIFT, Drift
from guard.analysis.narrowing import implies, settings_of
from guard.analysis.terms import Count, Row, Total
from guard.analysis.unknowns import ConstraintTest, GlobTest, Leaf, Unknowns
from guard.common.programs import Fact
from guard.conditions import nodes
from guard.conditions.logic import Tree
from guard.conditions.nodes import Node
from guard.policy.entry import Condition, Entry
from guard.policy.globs import Refusing
from guard.policy.model import Policy
from guard.policy.plan import Seals

PLAIN_SEAL: Seals = ({"goal": None, "agent_id": None, "user": None, "tools": None, "budgets": {}},)
"""Seals only narrow, so one that narrows nothing stands for them all."""

_NO_LEAF = 2**29


class Root(NamedTuple):
    condition: Condition
    node: Node
    """In canonical form."""

    @property
    def prohibits(self) -> bool:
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
            for loop in terms.measurements(root.node):
                if isinstance(loop, nodes.Quantifier) and _is_simple(loop):
                    loops[str(loop.loops[0].items)].add((str(loop), sketch.context(loop)))
    unknowns.rows = {items: len(over) for items, over in loops.items()}
    for sketch in found:
        sketch.enter_conditions()
    flags = [leaf for leaf in unknowns.leaves if leaf.subject.kind == "flag"]
    for narrow, wide in permutations(flags, 2):
        if implies(narrow.test, wide.test):
            unknowns.note("implies", narrow.number, wide.number)
    return found


class Sketch(Tree):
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
        # The gate leaves `default` out once an entry has denied the call, which decides the same.
        sealed = self.plan.under(seals)
        super().__init__(list(sealed.scope.facts))
        self.entries = sealed.scope.entries
        """The policy's, and then the seals'."""
        self.flags: list[Leaf] = []
        self.roots: list[Root] = []
        self.root_numbers: list[int] = []
        self._drift = drift
        self._atoms = Atoms(policy, unknowns, self.facts, self.context)
        names = {"agent": caller.agent, "tool": self.tool}
        self._known = {name: names[name] for name in caller.known}
        if user := user_of(seals):
            self._known["user"] = user
        if seals and seals[0]["goal"] is not None:
            self._known["session.goal"] = seals[0]["goal"]

        for number, entry in enumerate(self.entries):
            self._enter_globs(number, entry)
            self.roots += [Root(e, terms.canonical(e.node, self._known)) for e in entry.conditions]
        for number, (_, bound) in enumerate(sealed.scope.constraints):
            key, settings = settings_of(bound)
            self.flags.append(leaf := unknowns.flag(key, ConstraintTest(bound, settings)))
            self.facts.append(("checks", number, leaf.number))
        for spend in sealed.spends:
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
            self.root_numbers.append(number := self.enter(root.node))
            self.facts.append(("condition", number, root.condition.kind))

    def parts(self) -> Iterator[Node]:
        return (each for root in self.roots for each in nodes.descendants(root.node))

    def context(self, node: Node) -> Hashable:
        """All but its spelling that a node's value depends on."""
        is_own = next(self._drift.read_by(node), None) is not None
        return terms.tests_absence(node), self.side if is_own else None

    def leaf(self, number: int, node: Node) -> None:
        facts = self.facts
        match node:
            case nodes.Quantifier() if _is_simple(node):
                self.junction(number, node.needs_all, list(map(self.enter, self._unrolled(node))))
            case nodes.Operation(operator="not in"):
                facts.append(("negation", number, self.enter(replace(node, operator="in"))))
            case nodes.Claim():
                facts.append(("names_claim", number, self._atoms.enter(node)))
                facts += [("absence_counts", number)] * node.absence_counts
            case nodes.Provenance():
                self._provenance(number, node)
            case _ if terms.is_closed(node) and (truth := terms.measured(node)) is not None:
                facts.append(("measured", number, str(truth).lower()))
            case _:
                facts.append(("leaf", number, self._unknown(node).number))

    def _enter_globs(self, number: int, entry: Entry) -> None:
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

    def _unrolled(self, node: nodes.Quantifier) -> list[Node]:
        """One item settles each loop, so with as many items as loops nothing is lost."""
        loop, neutral, rows = node.loops[0], nodes.Constant(node.needs_all), list[Node]()
        for at in range(self.unknowns.rows[str(loop.items)]):
            row = Row(loop.items, at)
            body = terms.for_row(node.element, loop, row)
            if filters := tuple(terms.for_row(each, loop, row) for each in loop.filters):
                body = nodes.Choice(nodes.Junction(True, filters), body, neutral)
            exists = nodes.Operation(">", Count(loop.items), nodes.Constant(at))
            rows.append(nodes.Choice(exists, body, neutral))
        return rows

    def _unknown(self, node: Node) -> Leaf:
        leaf = self.unknowns.leaf(node, self.context(node))
        if isinstance(node, nodes.Operation) and isinstance(node.left, Total):
            # An amount fits only if it isn't negative, and would fit an empty pot.
            for symbol, bound in ((">=", nodes.Constant(0)), ("<=", node.right)):
                test = nodes.Operation(symbol, node.left.amount, bound)
                if not terms.is_closed(test):
                    self.unknowns.note("implies", leaf.number, self._unknown(test).number)
                elif not terms.measured(test):
                    self.unknowns.note("implies", leaf.number, _NO_LEAF)
        return leaf

    def _provenance(self, number: int, node: nodes.Provenance) -> None:
        kind, label = ("label" if node.test == "saw" else "value"), terms.label_of(node)
        key = kind, label, label or str(node.operand), self.context(node.operand)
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
