"""Writes the facts that the engine would write for a call, but leaves each measurement open."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial, reduce
from itertools import count, permutations

from guard.analysis import terms
from guard.analysis.canonical import canonical, negated, of_item
from guard.analysis.drift import NO_DRIFT, Drift
from guard.analysis.flags import ConstraintTest, Flag, GlobTest
from guard.analysis.names import Caller
from guard.analysis.terms import Count, Row, Total
from guard.analysis.unknowns import Unknowns
from guard.claims.rules import Inference, Variable
from guard.claims.world import World
from guard.common.programs import Fact
from guard.conditions import nodes
from guard.conditions.logic import Tree
from guard.conditions.nodes import Node
from guard.policy.entry import Condition, Entry
from guard.policy.globs import Refusing
from guard.policy.model import Policy
from guard.policy.plan import Seals, condition_facts
from worldstate_providers.exact import dumps

PLAIN_SEAL: Seals = ({"goal": None, "agent_id": None, "user": None, "tools": None, "budgets": {}},)
"""Seals only narrow, so one that narrows nothing stands for them all."""

_NO_LEAF = 2**29
_DEEPEST_RULE = 3
_SIGN = {True: "positive", False: "negative"}


def least_seals(policy: Policy, agent: str) -> Seals:
    return PLAIN_SEAL if policy.plan(agent, "").needs_seal else ()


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
    unknowns = Unknowns(caller, drift)
    found = [Sketch(policy, unknowns, seals, side) for side, policy in enumerate(policies)]
    loops: dict[str, set[Hashable]] = defaultdict(set)
    for sketch in found:
        for loop in sketch.measurements():
            if isinstance(loop, nodes.Quantifier) and _is_simple(loop):
                loops[terms.key_of(loop.loops[0].items)].add(
                    (terms.key_of(loop), sketch.context(loop))
                )
    unknowns.rows = {items: len(over) for items, over in loops.items()}
    for sketch in found:
        sketch.enter_conditions()
    for (one, narrow), (other, wide) in permutations(unknowns.flags.items(), 2):
        if type(narrow) is type(wide) and narrow.implies(wide):  # type: ignore[arg-type]
            unknowns.note("implies", one, other)
    return found


class Sketch(Tree):
    """One policy's view of a call. Its `side` is its place among those that share the unknowns."""

    def __init__(self, policy: Policy, unknowns: Unknowns, seals: Seals, side: int) -> None:
        self.policy, self.unknowns, self.seals, self.side = policy, unknowns, seals, side
        self.caller = caller = unknowns.caller
        self.tool = policy.tool_aliases.get(caller.tool, caller.tool)
        numbered = [{**seal, "id": str(number)} for number, seal in enumerate(seals, 1)]
        # The gate leaves `default` out once an entry has denied the call, which decides the same.
        self.plan = plan = policy.plan(caller.agent, self.tool).under(numbered)
        super().__init__(list(plan.scope.facts))
        self.entries, self.labels, self.trusted = plan.scope.entries, plan.labels, plan.trusted
        self.secret = [path for entry in self.entries for path in entry.secret]
        self.flags: dict[int, Flag] = {}
        self.enforced_flags: set[int] = set()
        self.numbers: dict[Condition, int] = {}
        """Those of the roots."""
        self._derived: set[int] = set()
        self._instances = count()
        for number, entry in plan.scope.globbed:
            self._enter_globs(number, entry)
        for number, (_, bound) in enumerate(plan.scope.constraints):
            test = ConstraintTest(bound)
            key = test.kind, dumps(test.settings, sort_keys=True)
            entry = next(each for each in self.entries if bound in each.constraints)
            self.facts.append(("checks", number, self._flag(key, test, entry)))
        names = {"agent": caller.agent, "tool": self.tool}
        known = {name: names[name] for name in caller.known}
        if user := user_of(seals):
            known["user"] = user
        if seals and seals[0]["goal"] is not None:
            known["session.goal"] = seals[0]["goal"]
        self._planned = {each.condition: each for each in plan.conditions}
        self.roots = {each: self._root(each.node, known) for each in self._planned}
        """Each condition in canonical form."""
        self.observed = {key for key, each in self._planned.items() if each.is_observed}
        pots = {
            each: root.left
            for each, root in self.roots.items()
            if isinstance(root, nodes.Operation) and isinstance(root.left, Total)
        }
        self.totals = [total for each, total in pots.items() if each not in plan.shares]
        """One for each pot that the call takes from."""
        self.enforced_totals = [total for each, total in pots.items() if each not in self.observed]
        self.amounts = {total.budget: total.amount for total in self.totals}

    @property
    def may_allow(self) -> bool:
        """False only if no entry has anything to grant with, and nothing is merely observed."""
        return self.plan.is_observed or any(
            entry.action == "allow" or "allow" in entry.globs or self.plan.observes(entry)
            for entry in self.plan.entries
        )

    @property
    def always_asks(self) -> bool:
        enforced = (each for each in self.plan.entries if not self.plan.observes(each))
        return any(e.confirm or (e.action == "ask" and not e.globs) for e in enforced)

    def enter_conditions(self) -> None:
        for condition, root in self.roots.items():
            self.numbers[condition] = number = self.enter(root)
            self.facts += condition_facts(number, self._planned[condition])

    def parts(self) -> Iterator[Node]:
        return (each for root in self.roots.values() for each in nodes.descendants(root))

    def measurements(self) -> Iterator[Node]:
        return (each for root in self.roots.values() for each in terms.measurements(root))

    def context(self, node: Node) -> Hashable:
        """All but its spelling that a node's value depends on."""
        is_own = next(self.unknowns.drift.read_by(node), None) is not None
        return terms.tests_absence(node), self.side if is_own else None

    def leaf(self, number: int, node: Node) -> None:
        facts = self.facts
        match node:
            case nodes.Quantifier() if _is_simple(node):
                self.junction(number, node.needs_all, list(map(self.enter, self._unrolled(node))))
            case nodes.Claim() | nodes.Provenance() if terms.may_be_unmet(node):
                facts.append(("leaf", number, self._unknown(node)))
            case _ if (opposite := negated(node)) and not terms.may_be_unmet(node):
                facts.append(("negation", number, self.enter(opposite)))
            case nodes.Claim():
                facts.append(("names_claim", number, self._atom(node)))
                facts += [("absence_counts", number)] * node.absence_counts
            case nodes.Provenance() if terms.is_understood(node):
                self._provenance(number, node)
            case _ if terms.is_closed(node) and (truth := terms.measured(node)) is not None:
                facts.append(("measured", number, str(truth).lower()))
            case _:
                facts.append(("leaf", number, self._unknown(node)))

    def _enter_globs(self, number: int, entry: Entry) -> None:
        for word, globs in entry.globs.items():
            if globs.match({}):
                self.facts.append(("matches", number, word))
                continue
            # Any one loose glob is enough, but each string may match another strict one.
            is_loose = isinstance(globs, Refusing)
            for group in [[each] for each in globs.globs] if is_loose else [list(globs.globs)]:
                key = is_loose, globs.context, frozenset(group)
                leaf = self._flag(key, GlobTest(entry, word, globs.only(group)), entry)
                self.facts.append(("glob", number, word, leaf))

    def _flag(self, key: Hashable, test: Flag, entry: Entry) -> int:
        number = self.unknowns.flag(key, test)
        self.flags[number] = self.unknowns.flags[number]
        self.enforced_flags |= set() if self.plan.observes(entry) else {number}
        return number

    def _root(self, written: Node, known: Mapping[str, str]) -> Node:
        """A spend becomes a comparison, so that two limits on one pot can be told apart."""
        if not isinstance(node := canonical(written, known), nodes.Spend):
            return node
        # Starting from a number keeps two texts from being joined.
        amounts = (nodes.Constant(0), *node.amounts) if node.amounts[1:] else node.amounts
        amount = reduce(partial(nodes.Operation, "+"), amounts)
        window = terms.window_of(self.policy.budgets[node.budget])
        stretch = f" under seal {node.seal}" if node.seal else window
        per, distinct = tuple(sorted(node.per, key=terms.key_of)), node.distinct
        pool = (
            self.unknowns.drift.renamed.get(node.budget, node.budget) if self.side else node.budget
        )
        total = Total(node.budget, stretch, amount, per, node.limit, distinct, pool)
        limit = node.limit if isinstance(node.limit, Node) else nodes.Constant(node.limit)
        return nodes.Operation("<=", total, limit)

    def _unrolled(self, node: nodes.Quantifier) -> Iterator[Node]:
        """One item settles each loop, so with as many items as loops nothing is lost."""
        loop, neutral = node.loops[0], nodes.Constant(node.needs_all)
        items, sees_values = loop.items, loop.sees_values
        for at in range(self.unknowns.rows[terms.key_of(items)]):
            exists = nodes.Operation(">", Count(items, sees_values), nodes.Constant(at))
            yield nodes.Choice(exists, of_item(node, Row(items, at, sees_values)), neutral)

    def _unknown(self, node: Node) -> int:
        leaf = self.unknowns.leaf(node, self.context(node))
        if (
            isinstance(node, nodes.Operation)
            and isinstance(node.left, Total)
            and not node.left.distinct
        ):
            # An amount fits only if it isn't negative, and would fit an empty pot.
            for symbol, bound in ((">=", nodes.Constant(0)), ("<=", node.right)):
                test = nodes.Operation(symbol, node.left.amount, bound)
                if not terms.is_closed(test):
                    self.unknowns.note("implies", leaf, self._unknown(test))
                elif not terms.measured(test):
                    self.unknowns.note("implies", leaf, _NO_LEAF)
        return leaf

    def _provenance(self, number: int, node: nodes.Provenance) -> None:
        kind, label = ("label" if node.test == "saw" else "value"), terms.label_of(node)
        key = kind, label, label or terms.key_of(node.operand), self.context(node.operand)
        thing = self.unknowns.thing(key, node)
        self.unknowns.note(kind, thing)
        self.unknowns.note("operand", thing)
        test = [] if kind == "label" else [node.test]
        self.facts.append((f"names_{kind}", number, *test, thing))
        self.facts += [("may_miss", thing)] * self.unknowns.drift.may_miss(self.side, node)

    def _atom(self, node: nodes.Claim, depth: int = 0) -> int:
        """The host may assert any atom, so an instance that is left out hides no outcome."""
        unknowns, rules = self.unknowns, self.policy.rules
        key = node.predicate, tuple(map(terms.key_of, node.arguments)), self.context(node)
        atom = unknowns.thing(key, node)
        unknowns.note("atom", atom)
        if node.predicate in self.policy.vocabulary.routed:
            unknowns.note("routed", atom)
        is_fixed = all(type(e) is nodes.Constant and e.value is not None for e in node.arguments)
        is_derived = node.predicate in rules.derived
        negations = (not each.positive for rule in rules.rules for each in rule.premises)
        # Not every instance of a rule is written, so a derived claim may be in doubt by itself.
        if not is_fixed or (is_derived and any(negations)):
            unknowns.note("operand", atom)
        if is_fixed and (sign := _standing_sign(self.policy, node)):
            unknowns.note("standing", atom, sign)
        # An argument that rests on an absent claim may be another value in the premises.
        is_plain = not terms.tests_absence(node)
        if is_derived and is_plain and depth < _DEEPEST_RULE and atom not in self._derived:
            self._derived.add(atom)
            for positive in (True, False):
                for rule in rules.concluding(node.predicate, positive):
                    self._enter_instance(rule, node, atom, depth)
        return atom

    def _enter_instance(self, rule: Inference, head: nodes.Claim, atom: int, depth: int) -> None:
        if (premises := premises_for(rule, head, depth)) is None:
            return
        number = next(self._instances)
        self.facts.append(("instance", number, atom, _SIGN[rule.conclusion.positive]))
        self.facts.append(("premises", number, len(premises)))
        for at, (premise, positive) in enumerate(premises):
            below = self._atom(premise, depth + 1)
            self.facts.append(("premise", number, at, below, _SIGN[positive]))


def _is_simple(node: nodes.Quantifier) -> bool:
    """One loop, with one variable, over something open, and plain logic inside."""
    loop = node.loops[0]
    inside = (each for part in (node.element, *loop.filters) for each in nodes.descendants(part))
    is_intricate = any(
        isinstance(each, nodes.Quantifier) or getattr(each, "has_fallback", False)
        for each in inside
    )
    is_single = len(node.loops) == len(loop.names) == 1
    return is_single and not (
        is_intricate or terms.is_closed(loop.items) or terms.may_be_unmet(node)
    )


def premises_for(
    rule: Inference, head: nodes.Claim, depth: int
) -> list[tuple[nodes.Claim, bool]] | None:
    """One way for the rule to conclude `head`, if it is sure to fit."""
    bound: dict[Variable, Node] = {}
    for term, argument in zip(rule.conclusion.terms, head.arguments, strict=True):
        is_variable = isinstance(term, Variable)
        wanted = bound.setdefault(term, argument) if is_variable else nodes.Constant(term)  # type: ignore[arg-type]
        if str(wanted) != str(argument):
            return None

    # Not by its name, so that renaming a variable changes nothing.
    for premise in sorted(rule.premises, key=lambda each: (each.predicate, each.positive)):
        for _, variable in premise.variables():
            bound.setdefault(variable, nodes.Constant(f"other-{depth + 1}-{len(bound)}"))

    def filled(term: object) -> Node:
        return bound[term] if isinstance(term, Variable) else nodes.Constant(term)

    return [
        (nodes.Claim(each.predicate, tuple(map(filled, each.terms))), each.positive)
        for each in rule.premises
    ]


def _standing_sign(policy: Policy, node: nodes.Claim) -> str | None:
    """What the policy's own claims say, if they say it at the start of time and at its end."""
    atom = policy.vocabulary.atom(node.predicate, list(map(terms.constant, node.arguments)))
    first, last = (
        World(policy.vocabulary, policy.rules, [policy.standing], moment).support(atom).signs
        for moment in (datetime(2, 1, 1, tzinfo=UTC), datetime(9998, 1, 1, tzinfo=UTC))
    )
    return first[0] if first == last and len(first) == 1 else None
