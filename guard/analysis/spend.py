"""The most that an agent could take from a budget, with no person asked."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from math import ceil, inf
from typing import Any

from guard.analysis import terms
from guard.analysis.answer import Answer
from guard.analysis.candidates import CENT
from guard.analysis.pots import Pots, Spender, added, enforced_totals, highest, layers, outlasting
from guard.analysis.reach import Hijack, misspelt
from guard.analysis.runs import MOST_UNITS, Runs, common_unit
from guard.analysis.spree import Payment, Spree
from guard.common.wording import counted, spell
from guard.conditions.values import calculate, number_in
from guard.solver.search import Search

_FAR_BEYOND = 1000
"""Where no bound is known, the witness tries for this many times the largest figure in sight."""


def max_spend(hijack: Hijack, budget: str) -> Answer:
    """Raises `LimitError`."""
    if budget not in hijack.policy.budgets:
        raise misspelt("the policy has no budget", budget, hijack.policy.budgets)
    return hijack.answer(lambda all_runs: _max_spend(hijack, all_runs, budget), budget)


def _max_spend(hijack: Hijack, all_runs: list[Runs], budget: str) -> Answer:
    bounds = [each for runs in all_runs if (each := _Bound(hijack, runs, budget)).most]
    within = f"in up to {counted(hijack.depth, 'call')}{hijack.after}"
    details = {"budget": budget, "at_least": 0, "at_most": 0}
    if not bounds:
        said = f"Nothing of {budget} can be spent {within}.{hijack.doubt_of_store(all_runs)}"
        return Answer("none", said, details=details)
    sprees = {each: each.spree() for each in bounds}
    bound, best = max(bounds, key=lambda e: e.most), max(sprees.values(), key=lambda e: e.spent)
    is_exact = _meets(best, bound.most) and not hijack.unmodelled
    most = None if bound.most == inf or hijack.unmodelled else bound.most
    details |= {"at_least": best.spent, "at_most": most}
    amount = f"{'Nearly ' * (best.spent != most)}{spell(most)}"
    amount = amount if is_exact else f"Between {spell(best.spent)} and {spell(most)}"
    is_capped = len(bounds) == len(all_runs) and all(each.is_capped for each in bounds)
    beyond = "no longer run spends more" if is_capped else "a longer run may spend more"
    if bound.in_one_window:
        within += " and one window"
        beyond = "a later window may spend as much again" if is_capped else beyond
    if most is None:
        amount, beyond = f"At least {spell(best.spent)}", "no bound is known"
    summary = f"{amount} of {budget} can be spent {within}; {beyond}."
    summary += "" if most is None else hijack.doubt_of_store(all_runs)
    unseen = [*hijack.unmodelled, *bound.unseen(), *sprees[bound].unseen] * (not is_exact)
    return Answer("confirmed" if is_exact else "possible", summary, best.witness, unseen, details)


def _meets(spree: Spree, most: Any) -> bool:
    """Under `< 100` no amount is the largest, so a cent less in each call is as good as it gets."""
    if most == inf or not spree.witness:
        return False
    short = Fraction(most) - Fraction(spree.spent)
    return short <= min(Fraction(CENT) * len(spree.witness.calls), Fraction(most) / 100)


class _Bound:
    """What no run of one agent spends more than."""

    def __init__(self, hijack: Hijack, runs: Runs, budget: str) -> None:
        self._hijack, self._runs, self._budget = hijack, runs, budget
        own = hijack.policy.budgets[budget]
        self._spenders = {
            tool: Spender(hijack.bench, each, budget, runs.lookups[each])
            for tool, each in enumerate(runs.tools)
            if each in runs.targets
        }
        # A seal's ceiling is for its whole life.
        totals = [it for each in self._spenders.values() for it in each.sketch.totals]
        self.in_one_window = all(each.has_window for each in totals if each.budget == budget)
        self._lasting = outlasting(hijack.policy, own) if self.in_one_window else set()
        self.most: Any = 0
        self.is_capped = False
        """Whether it holds for a run of any length."""
        self._layers: dict[str, Pots] = {}
        self._payments: dict[int, Payment] = {}
        """By each call's place in the run."""
        self._search_runs()

    def spree(self) -> Spree:
        example = self._runs.example(self._model)
        spree = Spree(self._hijack, self._budget, self._layers, in_one_window=self.in_one_window)
        spree.follow(example, self._payments)
        if not spree.witness and (tied := self._runs.tied(example)):
            spree.follow(tied, self._payments)
        return spree

    def unseen(self) -> list[str]:
        """Why a call's amount may have no bound."""
        if self.most != inf:
            return []
        limit = self._hijack.policy.budgets[self._budget].limit
        is_known = highest(limit) is not None
        return [f"`mode: observe` over {self._budget}" if is_known else f"the limit {limit}"]

    def _search_runs(self) -> None:
        classes = {tool: list(_classes(each)) for tool, each in self._spenders.items()}
        levels = sorted({most for each in classes.values() for _, most in each})
        if not levels:
            return
        finite = [each for each in levels if each != inf] or [1]
        # Amounts too fine for the solver's integers are rounded up, which keeps the bound a bound.
        unit = max(common_unit(finite), Fraction(10) ** len(str(int(finite[-1]))) / 10**6)
        units = [0, *(ceil(Fraction(min(each, finite[-1])) / unit) for each in levels)]
        units[-1] += levels[-1] == inf
        assert units[-1] <= MOST_UNITS
        limits = self._hijack.bench.limits
        facts = self._runs.facts(limits, self._lasting)
        facts += [("rise", at, high - low) for at, (low, high) in enumerate(pairwise(units), 1)]
        for tool, each in classes.items():
            for pick, most in each:
                level = levels.index(most) + 1
                facts.append(("may_spend", tool, *pick, level) if pick else ("costs", tool, level))
        search = Search(("open", "steps", "spend"), facts, limits)
        while levels and not search.find([("spent", len(levels))], cheapest=False):
            levels.pop()
        if not levels:
            return
        found = search.best([("spent", len(levels))] * (levels[-1] == inf))
        assert found
        spends = sorted(found.model["spends"])
        self._model, wanted = found.model, {step - 1: levels[level - 1] for step, level in spends}
        if levels[-1] == inf:
            limit = highest(self._hijack.policy.budgets[self._budget].limit) or 1
            far = calculate("*", max(limit, finite[-1]), _FAR_BEYOND)
            self.most = inf
            self._payments = {at: Payment(min(each, far), at) for at, each in wanted.items()}
            return
        rounded = unit * sum(units[level] for _, level in spends)
        self.most = calculate("/", rounded.numerator, rounded.denominator)
        self._payments = {at: Payment(each, n) for n, (at, each) in enumerate(wanted.items())}
        self._fit_pots(levels[-1])

    def _fit_pots(self, largest: Any) -> None:
        self._layers = layers(list(self._spenders.values()), self._lasting)
        for pots in self._layers.values():
            most, count = pots.best(largest, self._runs.depth)
            if most < self.most:
                self.most, wanted = most, self._payments
                shares = pots.fill(count, [each.amount for each in wanted.values()])
                self._payments = {
                    at: Payment(share, pot if count > 1 or pots.errands else wanted[at].pot)
                    for at, (pot, share) in zip(wanted, shares, strict=True)
                }
        whole = (added([e.limit] * len(e.keys)) for e in self._layers.values() if e.keys)
        self.is_capped = any(each <= self.most for each in whole)


def _classes(spender: Spender) -> Iterator[tuple[tuple[int, int] | None, Any]]:
    """For each class of the amount, by subject and place, the most that it can be."""
    sketch, amount = spender.sketch, spender.own.amount
    if terms.is_closed(amount) and not spender.own.distinct:
        value = number_in(terms.constant(amount))
        yield from [(None, value)] if value and value > 0 else []
        return
    # However long the agent waits, an amount must fit an empty pot.
    totals = filter(spender.holds, enforced_totals(sketch, sketch.policy.budgets))
    cap = min((highest(each.limit) for each in totals), default=inf)
    key = "value", terms.key_of(amount), sketch.context(amount)
    # One call may bring a whole list of values to be counted.
    if cap <= 0 or spender.own.distinct or not (subject := sketch.unknowns.subjects.get(key)):
        yield from [(None, cap)] * (cap > 0)
        return
    cuts = sorted({n for n in map(number_in, subject.constants) if n is not None})
    places = {row: at for at, row in enumerate(subject.classes)}
    # Not every stretch between the cuts need have a candidate above zero.
    above_zero = [calculate("/", cut, 2) for cut in cuts if cut > 0][:1] or [1]
    for value in (*subject.candidates(), *above_zero):
        place, number = places.get(subject.measure(value)), number_in(value)
        if place is not None and number is not None and number > 0:
            most = next((cut for cut in cuts if cut >= number), inf)
            yield (subject.number, place), min(most, cap)
