"""Picks, from the solver's `because` atoms, one derivation that never leans on itself."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from guard.common.lazy import lazy
from guard.common.programs import Answer, Term, write_term


class Inferred(NamedTuple):
    rule: Term
    premises: list[Term]


class Line(NamedTuple):
    """A step of a proof, before it is put into words."""

    term: Term
    fact: str
    rule: Term
    """None for an input."""
    uses: tuple[int, ...]
    """Earlier lines, counted from 1."""


class Derivation:
    """Calls of one shape share it, so nothing may change it."""

    def __init__(self, answer: Answer) -> None:
        self._outcome = "decision", answer.verdict[0]
        because, verdicts = (
            dict.fromkeys(answer.because()),
            dict[Term, Answer]({self._outcome: answer}),
        )
        aside = None
        if observed := answer.observed:
            # The two solves share their steps. Only their last ones need names of their own.
            verdicts[aside := ("observed", *observed.verdict)] = observed
            for conclusion, *rest in observed.because():
                because[aside if conclusion[0] == "decision" else conclusion, *rest] = None
        options: dict[tuple[Term, Term], list[Term]] = defaultdict(list)
        for conclusion, rule, premise in because:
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
        for term, each in verdicts.items():
            if places := {code: place for place, code in each.model.get("ranked", ())}:
                self.steps[term].premises.sort(key=lambda finding: places[finding[1]])
        if aside:
            self.steps[self._outcome].premises.append(aside)

    @lazy
    def lines(self) -> list[Line]:
        """Each comes after those that it uses, so the outcome is last."""
        numbers: dict[Term, int] = {}
        lines = []
        for term in self.under(self._outcome):
            numbers[term] = len(numbers) + 1
            rule, premises = self.steps.get(term) or (None, [])
            lines.append(
                Line(term, write_term(term), rule, tuple(numbers[each] for each in premises))
            )
        return lines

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


_KEPT: WeakKeyDictionary[Answer, Derivation] = WeakKeyDictionary()


def outline_of(answer: Answer) -> list[list[Any]]:
    """A proof without its words, as the audit log holds it."""
    return [
        [fact, rule and write_term(rule), list(uses)]
        for _, fact, rule, uses in derivation_of(answer).lines
    ]


def derivation_of(answer: Answer) -> Derivation:
    """It is kept for as long as the solver's memo keeps the answer."""
    if (derivation := _KEPT.get(answer)) is None:
        derivation = _KEPT[answer] = Derivation(answer)
    return derivation
