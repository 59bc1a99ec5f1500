"""The measured facts of one call, and the few things about them that a proof can't show by steps.

A step can show that a claim holds. That one is absent, or free of conflict, is a statement about
every possible step, so the checker works out the closure of the claims for itself.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from itertools import chain

from guard.common.programs import Answer, Fact, Model, Term

SIGNS = {"positive": "true", "negative": "false"}
ADMITS = "allow", "ask"


class Facts:
    def __init__(self, facts: Iterable[Fact]) -> None:
        self._all = set(facts)
        self._by_start: dict[Fact, list[Fact]] = defaultdict(list)
        for fact in self._all:
            self._by_start[fact[:1]].append(fact[1:])
            self._by_start[fact[:2]] += [fact[2:]] if fact[1:] else []

    def has(self, *fact: Term) -> bool:
        return fact in self._all

    def rows(self, *start: Term) -> list[Fact]:
        """What follows in each fact that starts with this name, or this name and number."""
        return self._by_start.get(start, [])

    def has_scope(self) -> bool:
        """Whether any of the policy's entries speaks of the call."""
        return any(
            self.could_grant(each) or (self.verdict(each) and not self.ignores("entry", each))
            for each in self._unconfined
        )

    def is_granted(self) -> bool:
        return self.ignores("agent") or any(
            self.could_grant(each) and (self.ignores("entry", each) or self.verdict(each) in ADMITS)
            for each in self._unconfined
        )

    def could_grant(self, entry: int) -> bool:
        has_action = any(self.has("action", entry, each) for each in ADMITS)
        return has_action or self.has("has_granting_globs", entry)

    @cached_property
    def _unconfined(self) -> list[int]:
        return [entry for (entry,) in self.rows("entry") if not self.has("only_narrows", entry)]

    @cached_property
    def all_enforced(self) -> "Facts | None":
        """The same facts with nothing left to observation, if anything is."""
        observes = any(fact[0].endswith("_tag") and fact[-1] == "observed" for fact in self._all)
        return Facts([*self._all, ("enforce_all",)]) if observes else None

    def ignores(self, kind: str, *number: int) -> bool:
        """Whether the agent, or this entry, constraint, condition or fault, can stop nothing."""
        return any(self.has(f"{kind}_tag", *number, tag) for tag in self._lifted)

    @cached_property
    def _lifted(self) -> list[str]:
        if not self.has("enforce_all"):
            return ["observed"]
        named = (each for each in self._unconfined if not self.has("entry_tag", each, "fallback"))
        return ["stand_in", *["fallback"] * any(self.verdict(each) == "deny" for each in named)]

    @cached_property
    def blocking_conflicts(self) -> set[int]:
        """Those beneath what an enforced condition reads, and a request's own."""
        if not self.conflicts:
            return set()
        roots = (node for node, _ in self.rows("condition") if not self.ignores("condition", node))
        read = (atom for node in _reached(roots, self.operands) for atom in self.reads(node))
        beneath = _reached(read, _following(self._fired))
        own = () if self.ignores("agent") else (atom for (atom,) in self.rows("own"))
        return self.conflicts & {*beneath, *own}

    def operands(self, node: int) -> list[int]:
        parts = [part for _, part in self.rows("part", node)]
        return [*parts, *chain(*self.rows("negation", node), *self.rows("choice", node))]

    def verdict(self, entry: int) -> str | None:
        globs = {word for (word,) in self.rows("matches", entry)}
        action = next((word for (word,) in self.rows("action", entry)), None)
        unless_held_back = "allow" if "allow" in globs else action
        if "deny" in globs:
            return "deny"
        if "ask" in globs or ("ask_loosely" in globs and unless_held_back == "allow"):
            return "ask"
        return unless_held_back

    def premises(self, instance: int) -> set[Fact]:
        return {(atom, sign) for _, atom, sign in self.rows("premise", instance)}

    @cached_property
    def holding(self) -> set[Fact]:
        """Each atom that holds, with its sign."""
        return self._closure(self.rows("asserted"))

    @cached_property
    def possible(self) -> set[Fact]:
        doubted = [(atom, sign) for atom, _ in self.rows("doubt") for sign in SIGNS]
        return self._closure([*self.rows("asserted"), *doubted])

    @cached_property
    def conflicts(self) -> set[int]:
        denied = {atom for atom, sign in self.holding if sign == "negative"}
        affirmed = {atom for atom, sign in self.holding if sign == "positive"}
        return (denied & affirmed) | {atom for (atom,) in self.rows("two_values")}

    @cached_property
    def disputed(self) -> set[int]:
        """The conflicts, and all that was derived from them."""
        return _reached(
            self.conflicts, _following((premise, atom) for atom, premise in self._fired)
        )

    @cached_property
    def _fired(self) -> list[tuple[int, int]]:
        """Each derived atom, with each atom that it was derived from."""
        return [
            (conclusion, atom)
            for instance, conclusion, _ in self.rows("instance")
            if (premises := self.premises(instance)) <= self.holding
            for atom, _ in premises
        ]

    def reads(self, node: int) -> set[int]:
        return {atom for (atom,) in (*self.rows("reads", node), *self.rows("claim", node))}

    def passes(self, value: int, test: str) -> bool:
        is_returned = self.has("returned", value) and not self.has("passed_first", value)
        return self.has("in_goal", value) or (test == "trusted" and is_returned)

    def _closure(self, start: Iterable[Fact]) -> set[Fact]:
        unmet = {instance: self.premises(instance) for instance, *_ in self.rows("instance")}
        waiting = defaultdict(list)
        for instance, premises in unmet.items():
            for premise in premises:
                waiting[premise].append(instance)
        found, stack = set(), list(start)
        while stack:
            if (literal := stack.pop()) not in found:
                found.add(literal)
                for instance in waiting[literal]:
                    unmet[instance].remove(literal)
                    stack += [] if unmet[instance] else self.rows("instance", instance)
        return found


def _following(edges: Iterable[tuple[int, int]]) -> Callable[[int], list[int]]:
    targets = defaultdict(list)
    for source, target in edges:
        targets[source].append(target)
    return targets.__getitem__


def _reached(start: Iterable[int], following: Callable[[int], Iterable[int]]) -> set[int]:
    stack = list(found := set(start))
    while stack:
        stack += (fresh := {*following(stack.pop())} - found)
        found |= fresh
    return found


class Leaves:
    """Stands in for the solver on the few questions that measuring can't go on without."""

    def known(self, key: Hashable, /) -> None:
        return None

    def answer(self, facts: tuple[Fact, ...], key: Hashable = None) -> Answer:
        given = Facts(facts)
        model: Model
        if given.has("call"):
            model = {} if given.has_scope() else {"needs_default": ((),)}
        else:
            truth = _truth_of_first_node(given)
            model = {} if truth is None else {"stands": ((0, "true" if truth else "false"),)}
        return Answer(facts, model, lambda _: {})


def _truth_of_first_node(facts: Facts) -> bool | None:
    for (test,) in facts.rows("vouches", 0):
        return all(facts.passes(value, test) for (value,) in facts.rows("traces", 0))
    if facts.has("asks_label", 0):
        return bool(facts.rows("marked", 0))
    ((atom,),) = facts.rows("claim", 0)
    if atom in facts.disputed:
        return None
    if (atom, "positive") in facts.holding:
        return True
    is_absent = facts.has("absence_counts", 0) and (atom, "positive") not in facts.possible
    return False if is_absent or (atom, "negative") in facts.holding else None
