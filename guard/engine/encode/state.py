"""Measures what a condition reads from the store: history, budgets, provenance and labels."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any

from msgspec import Struct

from guard.common.lanes import lane_for, needs
from guard.common.programs import Fact
from guard.common.wording import brief, counted, spell
from guard.conditions import nodes
from guard.conditions.context import Context
from guard.conditions.direction import is_exact
from guard.conditions.tokens import Text, canonical, goal_text, leaves
from guard.conditions.values import (
    PastLimit,
    Unusable,
    calculate,
    identity,
    number,
    text,
)
from guard.engine.case import Case, SessionView
from guard.engine.encode.history import HistoryReader
from guard.engine.encode.keys import as_data, require_plain_key
from guard.engine.encode.table import FactTable, Spending, Traced
from guard.engine.lookups import (
    FirstLabelled,
    FirstReturned,
    Goal,
    SecretIn,
    SecretsHeld,
    Spent,
)
from worldstate_providers.exact import plain_digits

# One amount with a thousand decimals would leave a total to which nothing more could be added.
_MOST_DECIMALS = 100
_MOST_VALUES = 1000


class Recalled(Struct, eq=False):
    """Something read from the store, in words, for the proof."""

    statement: "str | _Balance"


class _Balance(Struct, eq=False):
    """What a pot holds, put into words only if a proof is asked for."""

    spending: Spending
    since: datetime | None

    def __str__(self) -> str:
        pot, amount, spent, _, values = self.spending
        whose = f" for {brief(pot['per'])}" if pot.get("per") else ""
        whose = f" under the seal {pot['seal']}" if "seal" in pot else whose
        when = f" since {brief(self.since.replace(microsecond=0))}" if self.since else ""
        said = f"{brief(spent)} of {pot['budget']} is spent{whose}{when}"
        return (
            said
            if values is None
            else f"{said}, and the call has {counted(int(amount), 'new value')}"
        )


class StateReader:
    """Reads the store for one call, through its case's lookups."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._goal: Text | None = None
        self._traced: dict[tuple[FactTable, str], int] = {}

    def value(
        self, context: Context, table: FactTable, node: nodes.Node, operands: list[Any]
    ) -> Any:
        match node:
            case nodes.History():
                return self._history(context, node, operands)
            case nodes.Spend():
                return self._fits(context, table, node, operands)
            case nodes.Leaks():
                return self._leaks(context, as_data(operands[0]))
        session = self._session()
        return session.id if str(node) == "session.id" else "\n".join(self._case.lookups(Goal()))

    def _history(self, context: Context, node: nodes.History, operands: list[Any]) -> Any:
        reader = HistoryReader(self._case, context)
        try:
            return reader.value(node, operands)
        finally:
            if reader.found:
                asked = node.spelled_with(list(map(brief, operands)))
                context.read.append(Recalled(f"{asked} {reader.found}"))

    def _fits(
        self, context: Context, table: FactTable, node: nodes.Spend, values: list[Any]
    ) -> bool:
        """`values` are of the node's children: amounts, keys, the limit and what is counted."""
        given = iter(values)
        amount = _total(islice(given, len(node.amounts)))
        group = [as_data(each) for each in islice(given, len(node.per))]
        limit = number(next(given)) if isinstance(node.limit, nodes.Node) else node.limit
        for each, key in zip(node.per, group, strict=True) if self._case.policy.edition > 1 else ():
            if type(key) is not str and not is_exact(each):
                require_plain_key(key, str(each))
        pot = {"budget": node.budget, **({"seal": node.seal} if node.seal else {"per": group})}
        budget = self._case.policy.budgets[node.budget]
        since = None if node.seal else budget.since(self._case.world.now)
        lookups, start = self._case.lookups, since.isoformat() if since else None
        own = _distinct_values(node.distinct, next(given)) if node.distinct else None
        spent, held = lookups(Spent(pot, start)), None
        if own is not None:
            context.spend(100 * len(own))
            pots = ({**pot, "value": each} for each in own)
            held = tuple(Spending(each, 1, lookups(Spent(each, start)), limit) for each in pots)
            amount = sum(not each.spent for each in held)
        spending = table.spending[node] = Spending(pot, amount, spent, limit, held)
        context.read.append(Recalled(_Balance(spending, since)))
        is_repeat = held is not None and not amount  # It is free, even in a pot that is overfull.
        return is_repeat or bool(calculate("+", spent, amount) <= limit)

    def _leaks(self, context: Context, value: Any) -> bool:
        self._session()
        held = self._case.lookups(SecretsHeld())
        if held["calls"]:
            context.spend(100)
            if origin := self._case.lookups(SecretIn(value)):
                said = f"it holds a secret that {origin['tool']} returned in {origin['call']}"
                context.read.append(Recalled(said))
                return True
        if held["doubt"]:
            raise Unusable(held["doubt"])
        context.read.append(Recalled(f"it holds no secret of {counted(held['calls'], 'result')}"))
        return False

    def provenance(
        self, context: Context, table: FactTable, node: nodes.Provenance, value: Any
    ) -> list[Fact]:
        """Says where each value has been seen. Whether that earns trust is for the solver."""
        self._session()
        if node.test == "saw":
            mark = self._case.lookups(FirstLabelled(text(value).casefold()))
            table.marks[len(table.outcomes)] = value, mark
            return [
                ("asks_label",),
                *([("marked", 0 if mark["shared"] else "session")] if mark else []),
            ]
        found = []
        for leaf in leaves(value):
            context.spend(20)
            found.append(as_data(leaf))
        numbers = dict.fromkeys(self._trace(context, table, leaf, node.test) for leaf in found)
        return [("vouches", node.test), *(("traces", each) for each in numbers)]

    def _trace(self, context: Context, table: FactTable, value: Any, test: str) -> int:
        if (at := self._traced.get((table, spell(value)))) is None:
            at = self._traced[table, spell(value)] = len(table.traced)
            table.traced.append(Traced(value, self._in_goal(context, value)))
            table.found += [("in_goal", at)] if table.traced[at].in_goal else []
        traced = table.traced[at]
        if test == "trusted" and not traced.in_goal and not traced.origin:
            context.spend(100)
            if origin := self._case.lookups(FirstReturned(canonical(value))):
                if "erased" in origin:
                    raise Unusable(
                        "an earlier call of the session, which may have passed it, is erased"
                    )
                traced.origin = origin
                table.found.append(("returned", at))
                table.found += [("passed_first", at)] if origin["passed_first"] else []
        return at

    def _in_goal(self, context: Context, value: Any) -> bool:
        messages = self._case.lookups(Goal())
        if self._goal is None:
            needs(lane_for(sum(map(len, messages)) // 4))
            self._goal = goal_text(tuple(messages))
        context.spend(sum(1 + len(message) // 256 for message in messages))
        return self._goal.has(value)

    def _session(self) -> SessionView:
        if self._case.session is None:
            raise Unusable("the request has no session")
        return self._case.session


def _total(amounts: Iterable[Any]) -> int | Decimal:
    amount: Any = 0
    for each in amounts:
        if (part := number(each)) < 0:
            raise Unusable(f"the amount {brief(each)} is negative")
        amount = calculate("+", amount, part)
    if not isinstance(amount, (int, Decimal)):
        raise Unusable(f"the amount {brief(amount)} has no decimal form")
    if type(amount) is Decimal and len(plain_digits(amount).partition(".")[2]) > _MOST_DECIMALS:
        raise Unusable(f"an amount has at most {_MOST_DECIMALS} decimals")
    return amount


def _distinct_values(node: nodes.Node, value: Any) -> list[Any]:
    """Each item of a list counts. Several values could pass for one inside an object."""
    written = node.kind if isinstance(node, nodes.Display) else None
    if written == "list":
        found = [
            e for each in zip(node.children(), value, strict=True) for e in _distinct_values(*each)
        ]
    elif written == "dict" or is_exact(node):
        found = value if isinstance(value, list) else [value]
    else:
        for each in (found := value if isinstance(value, list) else [value]):
            require_plain_key(each, str(node))
    if len(found := list({identity(e): e for e in as_data(found)}.values())) > _MOST_VALUES:
        raise PastLimit(f"a call spends at most {_MOST_VALUES} different values")
    return found
