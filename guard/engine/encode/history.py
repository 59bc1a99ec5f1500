"""Measures what a condition reads of earlier calls."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from guard.common.errors import did_you_mean
from guard.common.wording import brief, counted
from guard.conditions import nodes
from guard.conditions.context import Context, NotRun
from guard.conditions.direction import is_exact
from guard.conditions.matching import LOOSE
from guard.conditions.nodes import Direction
from guard.conditions.values import Counted, Gap, Unknown, Unusable, identity, text
from guard.engine.case import Case
from guard.engine.encode.keys import as_data, require_plain_key
from guard.engine.lookups import FAILED, UNFILED, CallCount, EarlierCalls, HistoryOptions
from guard.redaction.withheld import MASK, filled, whole
from worldstate_providers.spelling import plain_text

NOT_KEPT = "an earlier call's result was not kept"

_NOT_FIELDS = ("open", "respelt", "misdated", "unkept", "unlogged", "erased", "order")
_ERASED = "earlier calls were erased, and any of them may match"
_OVERLAPS = "an earlier call may have come before or after the one in `since`"


class _Asked(NamedTuple):
    """A node with its operands' values."""

    node: nodes.History
    keys: dict[str, Any]
    by: str | None
    start: str | None
    since: list["_Asked"]


class HistoryReader:
    """Reads one node. Afterwards `found` says in words what there was, for the proof."""

    def __init__(self, case: Case, context: Context) -> None:
        self._case, self._context = case, context
        self.found = ""
        self._cutoffs: dict[str, None] = {}

    def value(self, node: nodes.History, operands: list[Any]) -> Any:
        asked = self._bound(node, iter(operands))
        if node.picks_one:
            return self._last(asked)
        found, ending = (self._count if node.is_counted else self._list)(asked)
        if node.direction in LOOSE and not found:
            self._require_own_keys(asked)
        listed = counted(len(found), "earlier call")
        if found and _stops_at_first(node):
            listed = "one earlier call or more"
        elif node.index is not None and node.direction and found:
            listed += f" at its {'end' if node.index < 0 else 'start'}"
        self._say(f"lists {listed}{f': {ending}' * bool(ending)}")
        return found

    def _say(self, found: str) -> None:
        self.found = found + f" ({'; '.join(self._cutoffs)})" * bool(self._cutoffs)

    def _bound(self, node: nodes.History, operands: Iterator[Any]) -> _Asked:
        keys = {name: as_data(next(operands)) for name in node.names}
        if (node.direction in LOOSE or node.picks_one) and not node.has_exact_keys:
            for name, source in zip(node.names, node.keys, strict=True):
                if not (node.by and is_exact(source)):
                    require_plain_key(keys[name], name)
        if node.in_session and self._case.session is None:
            raise Unusable("the request has no session")
        by = text(next(operands)) if node.by else None
        start = _start(self._case.world.now, next(operands)) if node.window else None
        return _Asked(node, keys, by, start, [self._bound(each, operands) for each in node.since])

    def _narrowed(
        self, asked: _Asked, options: HistoryOptions, *, surely: bool
    ) -> HistoryOptions | None:
        """For the calls that are `surely` later than those in `since`, or else that may be.

        None if there can be no such call.
        """
        if asked.by is None and not options.timed:
            return options
        ids = []
        for other in asked.since:
            still_open, latest = self._cutoff(other, surely=not surely)
            if still_open:
                self._cutoffs[f"a call to {other.node.tool} has no result yet"] = None
                return None
            if latest:
                self._cutoffs[f"the last call to {other.node.tool} is {latest}"] = None
                ids.append(latest)
        after, not_before = ((*ids,), ()) if surely else ((), (*ids,))
        return replace(options, by=asked.by, start=asked.start, after=after, not_before=not_before)

    def _cutoff(self, asked: _Asked, *, surely: bool) -> tuple[bool, str | None]:
        """Whether one of the calls is open, and the id of the latest.

        That is the last to begin of those that `surely` ran, or else the last that may have ended.
        """
        node = asked.node
        if surely:
            wanted = HistoryOptions(True, node.in_session, False, "call", latest="began")
        elif node.direction is Direction.EXACT:
            wanted = HistoryOptions(
                node.succeeded, node.in_session, False, "call", latest="finished"
            )
        else:
            exact: Any = "keys" if node.has_exact_keys else ""
            wanted = HistoryOptions(False, node.in_session, False, exact, latest="finished")
        if not (
            options := self._narrowed(
                asked, replace(wanted, timed=True, exists=True), surely=surely
            )
        ):
            return False, None
        self._context.spend(50)
        count = self._case.lookups(CallCount(node.tool, asked.keys, options))
        if not surely and not count[0] and node.direction is not Direction.EXACT:
            self._require_own_keys(asked)
        return bool(count[1] or (count[3:] and not surely and not count[2])), count[2]

    def _count(self, asked: _Asked) -> tuple[Counted, str]:
        node = asked.node

        def count(wanted: HistoryOptions, *, surely: bool) -> Any:
            options = self._narrowed(asked, wanted, surely=surely)
            query = options and CallCount(node.tool, asked.keys, options)
            return self._case.lookups(query) if query else (0, 0, None)

        options = replace(HistoryOptions.of(node), exists=_stops_at_first(node))
        calls, still_open, latest, *erased = count(options, surely=node.direction not in LOOSE)
        if erased:
            _require_no_need_of_erased(node)
        self._context.spend(50)
        if node.direction is Direction.EITHER:
            differ = count(replace(options, exact="call"), surely=True)[0] != calls
            if doubt := _doubt(node, bool(still_open), differ):
                raise Unusable(doubt + f", or {_OVERLAPS}" * (differ and bool(node.since)))
        return Counted(calls), f"{'the latest is ' * (calls > 1)}{latest}" if latest else ""

    def _calls(
        self, asked: _Asked, wanted: HistoryOptions, *, surely: bool
    ) -> list[dict[str, Any]]:
        options = self._narrowed(asked, wanted, surely=surely)
        query = options and EarlierCalls(asked.node.tool, asked.keys, options)
        calls = self._case.lookups(query) if query else []
        self._context.spend(50 + len(calls))
        return calls

    def _list(self, asked: _Asked) -> tuple[list[dict[str, Any]], str]:
        """With an index, only the calls up to that one: no other can change which it is."""
        node = asked.node
        options = HistoryOptions.of(node, self._case.policy.reads_results)
        calls = self._calls(asked, options, surely=node.direction not in LOOSE)
        if calls and calls[-1] == UNFILED:
            _require_no_need_of_erased(node)
            calls = calls[:-1]
        unsure = {each["id"] for each in calls if "misdated" in each} if node.window else set()
        if calls and node.since and node.direction in LOOSE:
            sure = {each.get("id") for each in self._calls(asked, options, surely=True)}
            unsure.update(each["id"] for each in calls if each["id"] not in sure)
        for each in calls if node.direction is Direction.EITHER else ():
            if doubt := _doubt(node, "open" in each, "respelt" in each):
                raise Unusable(doubt)
            if each["id"] in unsure:
                raise Unusable("it can't be told when an earlier call was made")
        items = [self._item(each, node) for each in calls]
        self._context.doubted.update(
            (id(item), item)
            for item, call in zip(items, calls, strict=True)
            if "open" in call or "respelt" in call or call["id"] in unsure
        )
        return items, _dated(calls)

    def _last(self, asked: _Asked) -> Any:
        """A call's own tool could never be run again if its failure stood in the way."""
        node, call = asked.node, self._case.call
        wanted = HistoryOptions.of(node, self._case.policy.reads_results)
        wanted = replace(wanted, latest="ran" if call and call.tool == node.tool else "tried")
        calls = self._calls(asked, wanted, surely=False)
        ids, lacking = [each.get("id") for each in calls], NotRun if node.is_required else Unusable
        again = f"run {node.tool} again"
        if not calls:
            self._require_own_keys(asked)
            self._say("finds no call")
            if node.is_counted:
                return False
            raise lacking(f"run {node.tool} first")
        if calls == [FAILED]:
            self._say("finds that the latest call failed")
            if node.is_counted and node.direction is Direction.GRANTS:
                return False
            raise lacking(f"{again}, since its latest call failed")
        if calls == [UNFILED]:
            raise Unusable(_ERASED)
        self._say(f"finds {_dated(calls)}")
        if "open" in calls[-1]:
            raise Unusable(f"a call to {node.tool} has no result yet")
        if any("respelt" in each for each in calls):
            raise Unusable(f"the latest call matches only in another spelling; {again}")
        if node.window and any("misdated" in each for each in calls):
            raise Unusable(f"the latest call is dated later than now; {again}")
        if node.since and ids != [e.get("id") for e in self._calls(asked, wanted, surely=True)]:
            raise lacking(f"{again}, since it overlapped another call")
        if node.is_counted:
            return True
        overlap = _unknown(f"calls to {node.tool} ran at once, and differ; {again}")
        items = [self._item(each, node) for each in calls]
        return {name: _agreed([e.get(name) for e in items], overlap) for name in items[-1]}

    def _item(self, call: dict[str, Any], node: nodes.History) -> dict[str, Any]:
        item = _as_item(call, node, self._case.world.now)
        if "order" in call and type(item["time"]) is datetime:
            self._context.orders[id(item["time"])] = item["time"], call["order"]
            self._context.orders[id(item["age"])] = item["age"], -call["order"]
        return item

    def _require_own_keys(self, asked: _Asked) -> None:
        call, node = self._case.call, asked.node
        if call and call.tool == node.tool:
            for name, source in zip(node.names, node.keys, strict=True):
                _require_own_key(call.arguments, name, source, asked.keys[name])


def _stops_at_first(node: nodes.History) -> bool:
    is_narrowed = bool(node.since or node.window)
    return is_narrowed and node.is_tested and node.direction is not Direction.EITHER


def _start(now: datetime, window: Any) -> str:
    if type(window) is not timedelta or window < timedelta():
        raise Unusable(f"{brief(window)} is not a length of time, such as hours(1)")
    try:
        return (now - window).astimezone(UTC).isoformat()
    except OverflowError:
        return datetime.min.replace(tzinfo=UTC).isoformat()


def _dated(calls: list[dict[str, Any]]) -> str:
    return "; ".join(f"{each['id']} at {each['time']}" for each in calls[-3:])


def _agreed(values: list[Any], otherwise: Unknown) -> Any:
    """What holds whichever of the values is meant."""
    first, *others = values
    if others and all(type(each) is dict and each.keys() == first.keys() for each in values):
        return {key: _agreed([each[key] for each in values], otherwise) for key in first}
    return first if all(identity(each) == identity(first) for each in others) else otherwise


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
        raise Unusable(_ERASED)


def _doubt(node: nodes.History, is_open: bool, is_respelt: bool) -> str | None:
    if node.succeeded and is_open:
        return "an earlier call has no result yet"
    return "an earlier call matches only in another spelling" if is_respelt else None


def _as_item(call: dict[str, Any], node: nodes.History, now: datetime) -> dict[str, Any]:
    """An earlier call as conditions see it."""
    item = {name: value for name, value in call.items() if name not in _NOT_FIELDS}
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
    if "open" in call and "result" in call and (node.succeeded or node.direction):
        item["result"] = _unknown("an earlier call has no result yet")
    elif "unkept" in call:
        item["result"] = _unknown(NOT_KEPT)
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
