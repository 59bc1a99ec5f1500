"""What a session has seen: its labels, and the values that tools returned."""

from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

from guard.conditions.tokens import canonical, leaves
from guard.session.passed import Passed
from guard.session.secrecy import any_key
from guard.session.sessions import StoredSession
from guard.store import Transaction, microseconds, rows
from guard.store.keys import NO_KEY
from guard.store.rows import Origin, Returned, StoredCall
from worldstate_providers.exact import Data


class _Float(float):
    """JSONPath's filters take a `Decimal` for no number at all, so that `!(@.risk > 0.5)` holds."""

    exact: Decimal


def mark(
    transaction: Transaction, session: StoredSession, call: int, labels: Iterable[str]
) -> None:
    """Under seals, the root holds the labels: what a sub-agent reads reaches its parent too."""
    root = next(iter(session.seals()), None)
    holder, expires = (root.id, microseconds(root.expires_at)) if root else (session.uid, None)
    for label in labels:
        transaction.put(rows.LABELS, rows.Label(holder, label, call, expires))


def marked(
    transaction: Transaction, session: StoredSession, label: str, less_call: int
) -> dict[str, Any] | None:
    root = next(iter(session.seals()), None)
    holder = root.id if root else session.uid
    for mark in transaction.find(rows.LABELS_BY_NAME, (holder, label), most=2):
        if mark.seq != less_call and (call := transaction.get(rows.CALLS, mark.seq)):
            return {"call": call.id, "shared": bool(root), "tool": call.tool}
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
    for path in call.body["trusted"]:
        origin = Origin(call=call.id, tool=call.body["tool"], path=path)
        data = _with_floats(result) if "?" in path else result
        for leaf in leaves(compiled_path(path).find(data).values()):
            if (value := canonical(leaf.exact if type(leaf) is _Float else leaf)).strip():
                found.setdefault(value, origin)
    secret = set() if shown is result else found.keys() - map(canonical, leaves(shown))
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


def _with_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_floats, value))
    if not isinstance(value, Decimal):
        return value
    number = _Float(value)
    number.exact = value
    return number


@lru_cache(maxsize=1024)
def compiled_path(path: str) -> Any:
    import jsonpath_rfc9535

    return jsonpath_rfc9535.compile(path)
