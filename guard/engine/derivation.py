"""Picks, from the solver's `because` atoms, one derivation that never leans on itself."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from guard._programs import Model, Term


class Inferred(NamedTuple):
    rule: Term
    premises: list[Term]


class Derivation:
    def __init__(self, explanation: Model) -> None:
        options: dict[tuple[Term, Term], list[Term]] = defaultdict(list)
        for conclusion, rule, premise in explanation.get("because", ()):
            options[conclusion, rule].append(premise)
        conclusions = {conclusion for conclusion, _ in options}
        waiting: dict[Term, list[tuple[Term, Term]]] = defaultdict(list)
        unproved = {}
        for option, premises in options.items():
            derived = [premise for premise in premises if premise in conclusions]
            unproved[option] = len(derived)
            for premise in derived:
                waiting[premise].append(option)
        # Breadth first from the inputs, so that the shallowest derivation wins.
        ready = deque(option for option, count in unproved.items() if not count)
        self.steps: dict[Term, Inferred] = {}
        while ready:
            conclusion, rule = option = ready.popleft()
            if conclusion not in self.steps:
                self.steps[conclusion] = Inferred(rule, options[option])
                for other in waiting[conclusion]:
                    unproved[other] -= 1
                    if not unproved[other]:
                        ready.append(other)

    def under(self, root: Term) -> Iterator[Term]:
        """All that the root rests on, each after its own premises, and then the root."""
        seen = set()
        stack = [(root, False)]
        while stack:
            term, is_ready = stack.pop()
            if is_ready:
                yield term
            elif term not in seen:
                seen.add(term)
                premises = self.steps[term].premises if term in self.steps else []
                stack += [(term, True), *((premise, False) for premise in reversed(premises))]
