"""Checks what was spent, twice over.

A record's ledger names pots by digests. Those totals must be exact, and outlast an erasure, but the
operator chooses the digests. So each spend is also put in the pot that the call's own arguments
pick, and no answer may be less than that holds.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec

from guard.audit.ledger.books import Books, key_of, moment_of
from guard.audit.ledger.decided import Decided
from guard.audit.ledger.pots import EXACT, FOR_EVER, Amount, Held, Pots, added_up, pot_of_value
from guard.common.wording import brief
from guard.conditions import nodes
from guard.engine.encode.table import Spending
from guard.policy.budgets import Budget, Pool
from guard.policy.model import Policy
from guard.policy.observed import observed_entries
from guard.session.budgets import COUNTS, HOLDS
from guard.session.carry_over import Use, pools_of
from guard.session.dates import FAR
from guard.session.renames import renamed_pots
from guard.store import microseconds
from worldstate_providers.exact import dumps
from worldstate_providers.spelling import plain

_FAR = FAR // timedelta.resolution
_Figures = list[tuple[str, int | None, Decimal | None, Decimal]]
"""For each pot its digest, the start of the window, the total that was read, and what was added."""


class BudgetCheck:
    def __init__(self, books: Books) -> None:
        self._books = books
        self._by_digest, self._by_call = Pots(books, "digest"), Pots(books, "call")
        books.run("CREATE TABLE opening (pot PRIMARY KEY, start, amount, seq) WITHOUT ROWID")
        self._uses: dict[Use, None] = {}
        self._budget = lru_cache(256)(self._with_pools)
        self._has_untied = False
        """Whether any spend is in no pot by its arguments, for being redacted or erased."""

    def release(self, call: int | None) -> None:
        """For a receipt or a release. `call` is None if nothing is known to be given back."""
        self._move(self._figures(), call, None)

    def decided(self, it: Decided) -> None:
        figures, own = self._figures(), it.own.seq if it.own else None
        answers = list(it.answers("spent"))
        if not (figures or answers or own or (it.counts and it.made and it.plan.spends)):
            return
        self._has_untied |= it.case is None or bool(it.withheld)
        # Each total as a condition saw it: a call doesn't count against itself.
        totals = [self._check_total(it, *each[:3]) for each in figures if each[2] is not None]
        held = [self._check_answer(it, pot, since, answer) for (_, pot, since), answer in answers]
        # An own spend that version 1 logged, or an archive holds, is in no pot by its digest.
        is_in_ledger = it.record["v"] > 1 and not (it.earlier_id and self._books.has_past)
        if is_in_ledger and it.case and not it.withheld:
            sums = [at for at, (query, _) in enumerate(answers) if not _is_count(it, query[1])]
            self._compare_totals([answers[at][1] for at in sums], totals, [held[at] for at in sums])

        spends, are_all = self._spends(it) if it.counts and it.made else ([], not it.counts)
        is_released = it.counts or "revalidates" in it.record
        added = self._move(figures, own if is_released else None, it if it.counts else None)
        for pot, amount in spends:
            self._by_call.add(pot, it.moment, it.call_seq, amount)
        if is_in_ledger:
            ours, theirs = Counter(e for _, e in spends if e), Counter[Amount](added.values())
            if ours - theirs or (are_all and theirs - ours):
                said = [brief(sorted(each.elements())) for each in (ours, theirs)]
                self._books.contradicts(None, "it spends {}, but its ledger has {}".format(*said))
        if not are_all and (added or it.made):
            self._has_untied = True
            self._check_untied(it, figures, added)

    def _figures(self, *, of_counts: bool = False) -> _Figures:
        """A count of distinct values is no sum of calls' spends, so it is checked apart."""
        pots = self._books.entry.record.get("pots")
        figures = msgspec.convert(pots, _Figures) if pots else []
        return [each for each in figures if each[0].startswith(COUNTS) is of_counts]

    def _check_total(self, it: Decided, digest: str, start: int | None, total: Any) -> Decimal:
        books, pot, start = self._books, digest.encode(), FOR_EVER if start is None else start
        held = self._held(self._by_digest, it, [pot], start, total)
        excess, said = EXACT.subtract(total, held.total), f"it read {brief(total)} in a pot"
        detail = f"{said} that the records before it leave at {brief(held.total)}"
        if excess < 0:
            books.contradicts(held.seq, detail)
        elif books.has_past and not held.misdated:
            self._check_opening(pot, start, excess, said)
        elif excess > held.misdated:
            books.unexplained(held.seq, detail)
        return EXACT.subtract(total, self._own(self._by_digest, it, [pot], start))

    def _check_opening(self, pot: bytes, start: int, amount: Decimal, said: str) -> None:
        """What a pot held before the log began can't be known, but must stay the same."""
        books = self._books
        row = books.first("SELECT amount, seq FROM opening WHERE pot = ? AND start = ?", pot, start)
        if row and Decimal(row[0]) != amount:
            books.contradicts(row[1], f"{said} that began the log with {brief(Decimal(row[0]))}")
        elif amount and not row:
            insert = "INSERT OR REPLACE INTO opening VALUES (?, ?, ?, ?)"
            books.run(insert, pot, start, str(amount), books.entry.seq)
            books.unexplained(None, said)

    def _check_answer(self, it: Decided, pot: Any, since: str | None, answer: Amount) -> Decimal:
        held = self._spent(it, pot, moment_of(since) if since else FOR_EVER, answer)
        if answer < held.total:
            said = f"it read {brief(answer)} spent of {brief(pot['budget'])}"
            self._books.contradicts(
                held.seq, f"{said}, but earlier calls spent {brief(held.total)}"
            )
        return EXACT.add(held.total, held.misdated)

    def _spent(self, it: Decided, pot: Any, start: int, read: Amount | None) -> Held:
        places = list(dict.fromkeys(self._places(it, pot)))
        own = self._own(self._by_call, it, places, start)
        held = self._held(
            self._by_call, it, places, start, None if read is None else EXACT.add(read, own)
        )
        return held._replace(total=EXACT.subtract(held.total, own))

    def _held(
        self, pots: Pots, it: Decided, places: list[bytes], start: int, read: Amount | None
    ) -> Held:
        """A gate gives a spend that is dated far ahead a new date, and logs none of that."""
        each = [pots.held(place, start) for place in places]
        total = added_up(e.total for e in each)
        is_short = read is not None and read < total and start != FOR_EVER
        if is_short and (
            ahead := {c for e in places for c in pots.calls_after(e, it.moment + _FAR)}
        ):
            self._books.leave("left out spends that are dated over a day later, as if misdated")
            for call in ahead:
                self._by_digest.undate(call)
                self._by_call.undate(call)
            return self._held(pots, it, places, start, None)
        misdated = added_up(e.misdated for e in each if start != FOR_EVER)
        return Held(total, misdated, max((e.seq for e in each if e.seq), default=None))

    def _own(self, pots: Pots, it: Decided, places: list[bytes], start: int) -> Decimal:
        return pots.own(it.own.seq, places, start) if it.own else Decimal(0)

    def _compare_totals(
        self, answers: list[Amount], totals: list[Decimal], held: list[Decimal]
    ) -> None:
        """An answer may be of several pots, of which the ledger leaves out a former public one."""
        said, listed = added_up(answers), added_up(totals)
        pairs = zip(sorted(answers), sorted(totals), strict=False)
        is_less = said < listed or (len(answers) == len(totals) and any(a < b for a, b in pairs))
        is_more = said > listed and said > added_up(held) and not self._has_untied
        if is_less or is_more:
            detail = f"it read {brief(answers)} as spent, but its ledger has {brief(totals)}"
            self._books.contradicts(None, detail)

    def _spends(self, it: Decided) -> tuple[list[tuple[bytes, Amount]], bool]:
        """What the call's own arguments spend, and whether that is known for every budget."""
        if not it.plan.spends:
            return [], True
        table, spends, are_all, seen = it.table, [], True, set()
        for planned in table.plan.conditions if table.plan else ():
            if not isinstance(node := planned.condition.node, nodes.Spend):
                continue
            if node not in table.spending:
                assert it.case is not None
                if planned.key in it.case["recorded"] or it.lacks_calls:
                    are_all = False
                    seen.add((node.budget, node.seal))
                elif it.is_allowed and not planned.is_observed:
                    detail = f"it was allowed without a total of {brief(node.budget)}"
                    self._books.contradicts(None, detail)
                continue
            budget = self._budget(it.policy, node.budget, it.record["v"])
            is_approved = planned.condition.kind == "soft_budget" and it.approval_id
            if it.is_allowed and not (is_approved or planned.is_observed):
                self._check_limit(it, node, table.spending[node])
            self._uses[Use.of(node.budget, budget, "", "")] = None
            if (node.budget, node.seal) not in seen:  # The whole, and not its enforced share too.
                parts = table.taken()[node.budget, node.seal].parts
                spends += [(next(self._places(it, pot)), amount) for pot, amount in parts]
            seen.add((node.budget, node.seal))
        if it.is_allowed and table.plan and table.plan.skips_conditions:
            self._books.contradicts(None, "it was allowed, though its budgets went unmeasured")
        return spends, are_all

    def _check_limit(self, it: Decided, node: nodes.Spend, spending: Spending) -> None:
        (pot, amount, spent, limit, values), seq = spending, None
        if it.withheld:  # Then the record may lack the total.
            since = None if node.seal else it.policy.budgets[node.budget].since(it.now)
            start = microseconds(since) if since else FOR_EVER
            spent, _, seq = self._spent(it, pot, start, None)
            if values:
                amount = sum(not self._spent(it, each.pot, start, None).total for each in values)
        if (total := EXACT.add(spent, amount)) > limit and (amount or values is None):
            said = f"it was allowed to take {brief(node.budget)} to {brief(total)}"
            self._books.contradicts(seq, f"{said}, past its limit of {brief(limit)}")

    def _move(self, figures: _Figures, own: int | None, it: Decided | None) -> dict[str, Decimal]:
        """Gives back what `own` spent, and enters what `it` spends. The ledger has only the net."""
        books, freed, added = self._books, dict[bytes, Decimal](), dict[str, Decimal]()
        if own:
            freed = self._by_digest.release(own)
            self._by_call.release(own)
        for digest, _, _, net in figures:
            amount = EXACT.add(net, freed.pop(pot := digest.encode(), 0))
            if amount < 0 or (it and it.earlier_id and not own):  # An older spend has changed.
                books.run("DELETE FROM opening WHERE pot = ?", pot)
            if amount < 0:
                books.unexplained(own, f"it gives back {brief(-amount)} that was never spent")
            elif amount and it:
                self._by_digest.add(pot, it.moment, it.call_seq, amount)
                added[digest] = amount
            elif amount:
                books.contradicts(own, f"its ledger leaves {brief(amount)} spent by no call")
        if any(freed.values()):
            books.contradicts(own, "its ledger doesn't give back what the call spent")
        return added

    def _check_untied(self, it: Decided, figures: _Figures, added: dict[str, Decimal]) -> None:
        """Its budget isn't known, but the policy must have one that allows so much."""
        self._books.leave(
            "spent what is erased or redacted, and so could be checked only by digest"
        )
        if not it.is_allowed or _observes_spending(it):
            return
        filled = [
            (start, total, EXACT.add(total or 0, net), True)
            for _, start, total, net in self._figures(of_counts=True)
            if net > 0
        ]
        for digest, start, total, _ in (each for each in figures if each[0] in added):
            after = self._by_digest.held(
                digest.encode(), FOR_EVER if start is None else start
            ).total
            after = after if it.earlier_id else EXACT.add(total or 0, added[digest])
            filled += [(start, total, after, False)] * (digest[0] != HOLDS)
        past_limits = [
            (start, held)
            for start, total, held, is_count in filled
            if total is None
            or not any(
                each.distinct is is_count and _allows(each, it, start, held)
                for each in it.policy.budgets.values()
            )
        ]
        # A seal's pot has no window and a limit of its own, but comes with one of the policy's.
        may_be_sealed = it.policy.spec.seal_keys and (
            len(past_limits) < len(filled) or any(digest[0] == HOLDS for digest in added)
        )
        for start, held in past_limits:
            if start is not None or not may_be_sealed:
                said = f"it was allowed to take a pot to {brief(held)}"
                self._books.contradicts(None, f"{said}, which none of its policy's budgets allows")

    def _places(self, it: Decided, pot: Mapping[str, Any]) -> Iterator[bytes]:
        """The pots that a question is about. A spend goes to the first."""
        if "value" in pot:
            counters = self._places(it, {name: pot[name] for name in pot if name != "value"})
            yield from (pot_of_value(each, key_of(pot["value"])) for each in counters)
            return
        policy, name = it.policy, pot["budget"]
        budget = self._budget(policy, name, it.record["v"])
        if "seal" in pot:
            names = [*(pool.budget for pool in budget.pools), name]
            # If the old name is another budget's now, so is its pot.
            for each in [name, *names] if names[0] in policy.budgets else names:
                yield key_of(each, pot["seal"], budget.distinct)
            return
        pots = [pot]
        if "tool" in "".join(budget.keys) and it.made:
            tool = it.made.tool
            pots += self._books.with_renames(lambda e: [*renamed_pots(e, policy, tool, pot)])
        for each in pots:
            # Release 0.1.0 made fewer spellings plain, though the same ones of ASCII.
            is_plain = it.record["v"] > 1 or dumps(each["per"]).isascii()
            per = plain(each["per"]) if is_plain else each["per"]
            values = dict(zip(budget.keys, per, strict=True))
            for pool in budget.pools:
                yield key_of(pool.budget, pool.id, [values[key] for key in pool.keys])

    def _with_pools(self, policy: Policy, name: str, version: int) -> Budget:
        """A budget keeps its pots through a rename, just as a gate's does."""
        budget = policy.budgets[name]
        if version == 1:
            return replace(budget, pools=(Pool(name, "", budget.keys), *budget.pools))
        pools = pools_of(name, budget, list(self._uses))
        return replace(budget, pools=tuple(sorted(pools, key=lambda pool: not pool.id)))


def _observes_spending(it: Decided) -> bool:
    """Whether it may have run past a limit. Of an erased call, only the policy is known."""
    if it.made:
        return any(each.mode == "observe" for each in it.plan.spends)
    return any(each.spend for each in observed_entries(it.policy))


def _is_count(it: Decided, pot: Mapping[str, Any]) -> bool:
    return it.policy.budgets[pot["budget"]].distinct and "value" not in pot


def _allows(budget: Budget, it: Decided, start: int | None, total: Decimal) -> bool:
    since = budget.since(it.now)
    is_whole_window = start is None or (since is not None and start <= microseconds(since))
    is_within = isinstance(budget.limit, nodes.Node) or total <= budget.limit
    return is_whole_window and (is_within or bool(budget.asks and it.approval_id))
