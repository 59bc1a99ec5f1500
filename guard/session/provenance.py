"""What a session has seen: its labels, and the values that tools returned."""

from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, partial, reduce
from operator import getitem
from typing import Any

from guard.conditions.tokens import canonical, leaves
from guard.session.passed import Passed
from guard.session.secrecy import any_key
from guard.session.sessions import StoredSession
from guard.store import Transaction, microseconds, rows
from guard.store.keys import NO_KEY
from guard.store.rows import Origin, Returned, StoredCall
from worldstate_providers.exact import Data, DataError, loads

_MOST_WRAPPERS = 5
_MCP_RESULT_KEYS = {"content", "structuredContent", "isError", "resultType", "_meta"}


def holder_of(session: StoredSession) -> tuple[str, int | None]:
    """Whom labels and secrets hang on, and until when.

    Under seals it is the root: what a sub-agent reads reaches its parent too.
    """
    root = next(iter(session.seals()), None)
    return (root.id, microseconds(root.expires_at)) if root else (session.uid, None)


def mark(
    transaction: Transaction, session: StoredSession, call: int, labels: Iterable[str]
) -> None:
    holder, expires = holder_of(session)
    for label in labels:
        transaction.put(rows.LABELS, rows.Label(holder, label, call, expires))


def marked(
    transaction: Transaction, session: StoredSession, label: str, less_call: int
) -> dict[str, Any] | None:
    for mark in transaction.find(rows.LABELS_BY_NAME, (holder_of(session)[0], label), most=2):
        if mark.seq != less_call and (call := transaction.get(rows.CALLS, mark.seq)):
            return {"call": call.id, "shared": bool(session.seal), "tool": call.tool}
    return None


def record_returned(
    transaction: Transaction, call: StoredCall, result: Data, shown: Data, *, is_long: bool
) -> None:
    """Only the first return of a value counts, with how many calls had been made by then.

    `shown` is the result without its secrets.
    """
    if call.session and transaction.count(rows.SESSIONS_BY_UID, call.session):
        latest = transaction.next_seq()
        values = partial(_vouched_for, transaction, call.session, call, result, shown, latest)
        # The store may keep the function, and with it the result.
        at_once = is_long or shown is not result
        transaction.add_returned(call.session, values().copy if at_once else values)


def _vouched_for(
    transaction: Transaction, uid: str, call: StoredCall, result: Data, shown: Data, latest: int
) -> list[Returned]:
    found: dict[str, Origin] = {}
    readings = readings_of(result)
    for path in call.body["trusted"]:
        origin = Origin(call=call.id, tool=call.body["tool"], path=path)
        for leaf in leaves([values_at(path, each) for each in readings]):
            if (value := canonical(leaf)).strip():
                found.setdefault(value, origin)
    hides = shown is not result
    secret = found.keys() - map(canonical, leaves(readings_of(shown))) if hides else set()
    key = any_key(transaction) if secret else NO_KEY

    def digest(value: str) -> str:
        return (key if value in secret else NO_KEY).over(transaction.digest("returned", value))

    return [Returned(uid, digest(value), latest, origin) for value, origin in found.items()]


def returned(
    transaction: Transaction, session: StoredSession, value: str, passed: Passed
) -> Origin | None:
    """Which call and field first gave the value, and whether it had been passed in before."""
    row = transaction.returned(session.uid, digest := transaction.digest("returned", value))
    for key in () if row or not transaction.keys.file else transaction.keys.held():
        row = row or transaction.returned(session.uid, key.over(digest))
    if not row:
        return None
    if "passed_first" not in (origin := row.body.copy()):
        if passed.is_erased(row.last_call):
            return {**origin, "passed_first": True, "erased": True}
        # The calls before a result never change, so they are searched once for each value.
        origin["passed_first"] = passed.holds(value, row.last_call)
        transaction.update(rows.RETURNED, (session.uid, row.digest), body=origin)
    return origin


def readings_of(result: Any) -> list[Any]:
    """A result, and then what it stands for, so that a path may name a field of either.

    Many tools answer with JSON as text, and MCP's servers and clients wrap that in several ways.
    """
    found, inner = [result], result
    for _ in range(_MOST_WRAPPERS):
        match inner:
            case str(text):
                try:
                    inner = loads(text)
                except DataError:
                    break
            case {"result": str(text)} | {"content": str(text)} if len(inner) == 1:
                with suppress(DataError):
                    found.append(dict.fromkeys(inner, loads(text)))
                inner = text
            case {"result": value} if len(inner) == 1:
                inner = value
            case {"content": list(blocks)} if inner.keys() <= _MCP_RESULT_KEYS:
                inner = inner.get("structuredContent") or blocks
            case [{"type": "text", "text": str(text)}]:
                inner = text
            case _:
                break
        found.append(inner)
    return found


def values_at(path: str, result: Any) -> list[Data]:
    found = compiled_path(path).find(_with_floats(result) if "?" in path else result)
    return [reduce(getitem, node.location, result) for node in found]


def _with_floats(value: Any) -> Any:
    """JSONPath's filters take a `Decimal` for no number at all, so that `!(@.risk > 0.5)` holds."""
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_floats, value))
    return float(value) if isinstance(value, Decimal) else value


@lru_cache(maxsize=1024)
def compiled_path(path: str) -> Any:
    import jsonpath_rfc9535

    return jsonpath_rfc9535.compile(path)
