"""Measures what a condition reads from the store: history, budgets, provenance and labels."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any

from msgspec import Struct

from guard.common.errors import did_you_mean
from guard.common.lanes import lane_for, needs
from guard.common.programs import Fact
from guard.common.wording import brief, counted, spell
from guard.conditions import nodes
from guard.conditions.context import Context
from guard.conditions.direction import is_exact
from guard.conditions.matching import LOOSE
from guard.conditions.nodes import Direction
from guard.conditions.tokens import Text, canonical, goal_text, leaves
from guard.conditions.values import (
    Counted,
    Gap,
    PastLimit,
    Set,
    Unknown,
    Unusable,
    calculate,
    identity,
    number,
    text,
)
from guard.engine.case import Case, SessionView
from guard.engine.encode.table import FactTable, Spending, Traced
from guard.engine.lookups import (
    UNFILED,
    CallCount,
    EarlierCalls,
    FirstLabelled,
    FirstReturned,
    Goal,
    HistoryOptions,
    SecretIn,
    SecretsHeld,
    Spent,
)
from guard.redaction.withheld import MASK, filled, whole
from worldstate_providers.exact import plain_digits
from worldstate_providers.spelling import plain_text

_JSON_SCALARS = (str, int, bool, Decimal, type(None))
_FLAGS = ("open", "respelt", "misdated", "unkept", "unlogged", "erased")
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
                return self._leaks(context, _as_data(operands[0]))
        session = self._session()
        return session.id if str(node) == "session.id" else "\n".join(self._case.lookups(Goal()))

    def _history(
        self, context: Context, node: nodes.History, operands: list[Any]
    ) -> list[dict[str, Any]] | Counted:
        keys = dict(zip(node.names, map(_as_data, operands), strict=True))
        call, may_stop = self._case.call, node.direction in LOOSE
        for name, key in keys.items() if may_stop and not node.has_exact_keys else ():
            _require_plain_key(key, name)
        if node.in_session:
            self._session()
        found, ending = (self._count if node.is_counted else self._list)(context, node, keys)
        if may_stop and not found and call and call.tool == node.tool:
            for name, source in zip(node.names, node.keys, strict=True):
                _require_own_key(call.arguments, name, source, keys[name])
        asked = node.spelled_with([brief(key) for key in operands])
        listed = f"{len(found)} earlier call{'s' * (len(found) != 1)}"
        if node.index is not None and node.direction and found:
            listed += f" at its {'end' if node.index < 0 else 'start'}"
        context.read.append(Recalled(f"{asked} lists {listed}{': ' * bool(found)}{ending}"))
        return found

    def _count(
        self, context: Context, node: nodes.History, keys: dict[str, Any]
    ) -> tuple[Counted, str]:
        lookups = self._case.lookups
        count = lookups(CallCount(node.tool, keys, HistoryOptions.of(node)))
        calls, still_open, latest = count[:3]
        if count[3:]:
            _require_no_need_of_erased(node)
        context.spend(50)
        if node.direction is Direction.EITHER:
            exactly = HistoryOptions(False, node.in_session, False, "call")
            is_respelt = lookups(CallCount(node.tool, keys, exactly))[0] != calls
            if doubt := _doubt(node, bool(still_open), is_respelt):
                raise Unusable(doubt)
        return Counted(calls), f"{'the latest is ' * (calls > 1)}{latest or ''}"

    def _list(
        self, context: Context, node: nodes.History, keys: dict[str, Any]
    ) -> tuple[list[dict[str, Any]], str]:
        """With an index, only the calls up to that one: no other can change which it is."""
        case = self._case
        options = HistoryOptions.of(node, case.policy.reads_results)
        calls = case.lookups(EarlierCalls(node.tool, keys, options))
        context.spend(50 + len(calls))
        if calls and calls[-1] == UNFILED:
            _require_no_need_of_erased(node)
            calls = calls[:-1]
        for each in calls if node.direction is Direction.EITHER else ():
            if doubt := _doubt(node, "open" in each, "respelt" in each):
                raise Unusable(doubt)
        items = [_as_item(each, node, case.world.now) for each in calls]
        doubted = (
            e for e, call in zip(items, calls, strict=True) if "open" in call or "respelt" in call
        )
        context.doubted.update((id(item), item) for item in doubted)
        return items, "; ".join(f"{each['id']} at {each['time']}" for each in calls[-3:])

    def _fits(
        self, context: Context, table: FactTable, node: nodes.Spend, values: list[Any]
    ) -> bool:
        """`values` are of the node's children: amounts, keys, the limit and what is counted."""
        given = iter(values)
        amount = _total(islice(given, len(node.amounts)))
        group = [_as_data(each) for each in islice(given, len(node.per))]
        limit = number(next(given)) if isinstance(node.limit, nodes.Node) else node.limit
        for each, key in zip(node.per, group, strict=True) if self._case.policy.edition > 1 else ():
            if type(key) is not str and not is_exact(each):
                _require_plain_key(key, str(each))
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
            found.append(_as_data(leaf))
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
            _require_plain_key(each, str(node))
    if len(found := list({identity(e): e for e in _as_data(found)}.values())) > _MOST_VALUES:
        raise PastLimit(f"a call spends at most {_MOST_VALUES} different values")
    return found


def _require_plain_key(key: Any, name: str) -> None:
    """Wrapped in a list, one value would pass for a new one, with nothing spent and no history."""
    if key is None or type(key) in (list, dict):
        raise Unusable(f"the key {name} is {brief(key)}, and not text, a number or a boolean")


def _require_own_key(arguments: dict[str, Any], name: str, source: nodes.Node, key: Any) -> None:
    """A key by which this very call would never be found can't show that it is the first."""
    if name not in arguments:
        hint = did_you_mean(name, islice(arguments, 50))
        raise Unusable(f"the call has no {brief(name)} to be found by{f' ({hint})' * bool(hint)}")
    own = arguments[name]
    if own is not key and type(own) is type(key) is str:
        is_part = plain_text(key) != plain_text(own) and plain_text(key) in plain_text(own)
        if is_part and f"args.{name}" in map(str, nodes.descendants(source)):
            raise Unusable(f"a call is found by the whole of its {brief(name)}, not by a part")


def _require_no_need_of_erased(node: nodes.History) -> None:
    """Calls that may or may not match can be passed over only where a match would help."""
    if node.direction is not Direction.GRANTS or node.index is not None:
        raise Unusable("earlier calls were erased, and any of them may match")


def _doubt(node: nodes.History, is_open: bool, is_respelt: bool) -> str | None:
    if node.succeeded and is_open:
        return "an earlier call has no result yet"
    return "an earlier call matches only in another spelling" if is_respelt else None


def _as_item(call: dict[str, Any], node: nodes.History, now: datetime) -> dict[str, Any]:
    """An earlier call as conditions see it."""
    item = {name: value for name, value in call.items() if name not in _FLAGS}
    time = datetime.fromisoformat(call["time"])
    item |= {"time": time, "age": now - time}
    if "erased" in call:
        gone = ["args", "user", "session", *["result"] * ("result" in call)]
        item |= dict.fromkeys(gone, _unknown("an earlier call's data was erased"))
    else:
        item["args"] = _arguments(call)
    if "misdated" in call and node.direction is not Direction.STOPS:
        item["time"] = item["age"] = _unknown("an earlier call is dated later than now")
    if "erased" in call:
        return item
    if "open" in call and "result" in call and node.succeeded:
        item["result"] = _unknown("an earlier call has no result yet")
    elif "unkept" in call:
        item["result"] = _unknown("an earlier call's result was not kept")
    elif "result" in call and node.direction:
        item["result"] = _with_masks_unknown(call["result"])
    return item


def _unknown(message: str) -> Unknown:
    return Unknown(Gap(Unusable.code, message))


def _with_masks_unknown(value: Any) -> Any:
    """As text, a secret's mask would pass for another value than the secret."""
    if type(value) is dict:
        return {key: _with_masks_unknown(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_with_masks_unknown, value))
    is_masked = type(value) is str and MASK in value
    return _unknown("an earlier result is redacted") if is_masked else value


def _arguments(call: dict[str, Any]) -> Any:
    """A redacted argument is unknown. Left out, it would pass for one that was never given."""
    if "redacted" not in call:
        return call["args"]
    unknown = _unknown("an earlier call's argument is redacted")
    return filled(call["args"], call.get("withheld") or whole(call["redacted"]), unknown)


def _as_data(value: Any) -> Any:
    if type(value) in (list, Set):
        return list(map(_as_data, value))
    if type(value) is dict:
        return {key: _as_data(item) for key, item in value.items()}
    if type(value) not in _JSON_SCALARS:
        raise Unusable(f"{brief(value)} is not JSON data")
    return value
