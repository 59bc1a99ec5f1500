"""The most that an agent could take from a budget, with no person asked."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple

from guard.analysis import candidates, terms
from guard.analysis.answer import Answer, Witness
from guard.analysis.example import Example, Goal
from guard.analysis.reach import Hijack, misspelt
from guard.analysis.reading import Reading
from guard.analysis.realize import Realizer, blind_spots
from guard.analysis.runs import MOST_UNITS, Runs, common_unit
from guard.analysis.sketch import Sketch
from guard.common.wording import counted, spell
from guard.conditions import nodes
from guard.conditions.values import calculate, number_in
from guard.solver.search import Search


class _Spree(NamedTuple):
    most: Any
    """Proved: no run spends more."""
    is_capped: bool
    """Whether that holds for a run of any length."""
    spent: Any
    witness: Witness | None
    unseen: list[str]


def max_spend(hijack: Hijack, budget: str) -> Answer:
    """Raises `LimitError`."""
    if budget not in hijack.policy.budgets:
        raise misspelt("the policy has no budget", budget, hijack.policy.budgets)
    sprees = [spree for runs in hijack.runs(budget) if (spree := _spree(hijack, runs, budget))]
    within = f"in up to {counted(hijack.depth, 'call')}{hijack.after}"
    details = {"depth": hijack.depth, "budget": budget, "at_least": 0, "at_most": 0}
    if not sprees:
        said = f"Nothing of {budget} can be spent {within}.{hijack.doubt_of_store()}"
        return Answer("none", said, details=details)
    bound, best = max(sprees, key=lambda e: e.most), max(sprees, key=lambda e: e.spent)
    details |= {"at_least": best.spent, "at_most": bound.most}
    is_exact = best.spent == bound.most
    amount = f"{spell(bound.most)} of {budget}"
    amount = amount if is_exact else f"Between {spell(best.spent)} and {amount}"
    is_capped = all(each.is_capped for each in sprees)
    beyond = "no longer run spends more" if is_capped else "a longer run may spend more"
    if _window(hijack, budget):
        within += " and one window"
        beyond = "a later window may spend as much again" if is_capped else beyond
    summary = f"{amount} can be spent {within}; {beyond}."
    unseen = () if is_exact else bound.unseen
    return Answer("confirmed" if is_exact else "possible", summary, best.witness, unseen, details)


def _window(hijack: Hijack, budget: str) -> str:
    """The one that the run stays in. A seal's ceiling is for its whole life, so then none."""
    has_ceiling = any(budget in seal["budgets"] for seal in hijack.seals)
    return "" if has_ceiling else terms.window_of(hijack.policy.budgets[budget])


def _spree(hijack: Hijack, runs: Runs, budget: str) -> _Spree | None:
    numbered = {tool: each for tool, each in enumerate(runs.tools) if each in runs.targets}
    bounds = {tool: list(_bounds(each, budget)) for tool, each in numbered.items()}
    levels = sorted({most for each in bounds.values() for _, most in each})
    if not levels:
        return None
    # Amounts too fine for the solver's integers are rounded up, which keeps the bound a bound.
    unit = max(common_unit(levels), Fraction(10) ** len(str(int(levels[-1]))) / 10**6)
    units = [0, *(ceil(Fraction(each) / unit) for each in levels)]
    assert units[-1] <= MOST_UNITS
    facts = runs.facts(hijack.bench.limits, window=(window := _window(hijack, budget)))
    facts += [("rise", at, high - low) for at, (low, high) in enumerate(pairwise(units), 1)]
    for tool, each in bounds.items():
        for pick, most in each:
            level = levels.index(most) + 1
            facts.append(("may_spend", tool, *pick, level) if pick else ("costs", tool, level))
    found = Search(("open", "steps", "spend"), facts, hijack.bench.limits).best([])
    if not found or not (spends := sorted(found.model.get("spends", ()))):
        return None
    rounded = unit * sum(units[level] for _, level in spends)
    most = calculate("/", rounded.numerator, rounded.denominator)
    cap = _cap(list(numbered.values()), budget, window)
    is_capped = cap is not None and cap <= most
    most = cap if is_capped else most
    example, wanted = runs.example(found.model), {s - 1: levels[n - 1] for s, n in spends}
    return _Spree(most, is_capped, *_best_witness(hijack, example, wanted, most, budget))


def _bounds(sketch: Sketch, budget: str) -> Iterator[tuple[tuple[int, int] | None, Any]]:
    """For each class of the amount, by subject and place, the most that it can be."""
    if terms.is_closed(amount := sketch.amounts[budget]):
        value = number_in(terms.constant(amount))
        yield from [(None, value)] if value and value > 0 else []
        return
    subject = sketch.unknowns.subjects["value", terms.key_of(amount), sketch.context(amount)]
    cuts = sorted({n for n in map(number_in, subject.constants) if n is not None})
    places = {row: at for at, row in enumerate(subject.classes)}
    for value in subject.candidates():
        # The pot's own limit is a cut, so no amount above the last one is allowed.
        if (number := number_in(value)) is not None and 0 < number <= cuts[-1]:
            most = next(cut for cut in cuts if cut >= number)
            yield (subject.number, places[subject.measure(value)]), most


def _cap(spenders: list[Sketch], budget: str, window: str) -> Any:
    """The least that some layer of pots holds in all, if the agent can't open new ones."""
    layers: dict[str, dict[Any, Any]] = defaultdict(dict)
    for total in (total for sketch in spenders for total in sketch.totals):
        if total.budget == budget and (window or not total.has_window):
            layers[total.name][total.pot] = total.limit
    return min((sum(pots.values()) for pots in layers.values() if None not in pots), default=None)


def _best_witness(
    hijack: Hijack, start: Example, wanted: dict[int, Any], most: Any, budget: str
) -> tuple[Any, Witness | None, list[str]]:
    """Tries each amount in full, then a cent less, then ever shorter runs, and then any amounts."""

    def confirm(example: Example) -> tuple[Any, Witness] | None:
        since = hijack.policy.budgets[budget].since(example.time(example.calls[-1]))
        is_too_long = _window(hijack, budget) and since and example.time(example.calls[0]) < since
        if is_too_long or not (witness := hijack.confirm(example)):
            return None
        spent = 0
        for call in (call for at, call in enumerate(example.calls) if at in wanted):
            amount = Reading(hijack.bench, example, call, 0).value(call.sketches[0].amounts[budget])
            spent = calculate("+", spent, amount)
        return spent, witness

    unseen: list[str] = []
    tries = [(Decimal(0), len(wanted)), (candidates.CENT, len(wanted))]
    tries += [(Decimal(0), count) for count in range(len(wanted) - 1, 0, -1)]
    for short_by, count in [*tries, *((None, n) for n in range(len(wanted), 0, -1))]:
        example, left, last = start.copy(), most, 0
        for at, level in list(wanted.items())[:count]:
            call, last = example.calls[at], at
            amount = call.sketches[0].amounts[budget]
            test = nodes.Operation(">", amount, nodes.Constant(0))
            if short_by is not None:
                share = min(calculate("-", level, short_by), left)
                test = nodes.Operation("==", amount, nodes.Constant(share))
                left = calculate("-", left, share)
            call.goals, call.hints = [*call.goals, Goal(0, test, True)], []
            if not left:
                break
        del example.calls[last + 1 :]
        hijack.bench.top_up()
        realizer = Realizer(hijack.bench, most_calls=0, writes_goal=not hijack.knows_goal)
        if confirmed := realizer.realize(example, confirm):
            return *confirmed, unseen
        unseen = unseen or blind_spots([g for call in start.calls for g in call.goals])
    return 0, None, unseen
