"""What a session has seen: its labels, the values that tools returned, and those passed to them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

from guard.conditions.tokens import canonical, goal_text, leaves
from guard.session import echoes
from guard.session.sessions import StoredSession, goal_of
from guard.store import Transaction, microseconds, rows
from guard.store.rows import Origin, Returned, StoredCall
from worldstate_providers.exact import Data

_LONGEST_PATTERN = 48
_MOST_SUSPECTS = 50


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


def passed_text(
    transaction: Transaction, visible: Mapping[str, Data], hidden: list[Data]
) -> Callable[[], str]:
    """Gives all that a call handed to its tool, in a form that can be searched."""
    if not hidden:
        return partial(_searchable, visible, ())
    unseen = set(_texts(hidden))
    words = {word for text in _passed(visible) for word in echoes.plain_words(text)}
    secrets = {part for text in unseen for part in echoes.parts_of_secret(text)}
    secrets.update(*(echoes.outline_of_words(text, words) for text in unseen))
    return partial(_searchable, visible, [_hidden(transaction, part) for part in secrets])


def _searchable(visible: Mapping[str, Data], digests: Iterable[str]) -> str:
    return "\n".join([*map(echoes.searchable, dict.fromkeys(_passed(visible))), *digests])


def record_returned(
    transaction: Transaction, call: StoredCall, result: Data, *, at_once: bool
) -> None:
    """Only the first return of a value counts, with how many calls had been made by then.

    Unless the values are picked out `at_once`, the store may hold on to the whole result.
    """
    if call.session and transaction.count(rows.SESSIONS_BY_UID, call.session):
        latest = transaction.next_seq()
        values = partial(_vouched_for, transaction, call.session, call, result, latest)
        transaction.add_returned(call.session, values().copy if at_once else values)


def _vouched_for(
    transaction: Transaction, uid: str, call: StoredCall, result: Data, latest: int
) -> list[Returned]:
    found: dict[str, Origin] = {}
    for path in call.body["trusted"]:
        origin = Origin(call=call.id, tool=call.body["tool"], path=path)
        data = _with_floats(result) if "?" in path else result
        for leaf in leaves(compiled_path(path).find(data).values()):
            if (value := canonical(leaf.exact if type(leaf) is _Float else leaf)).strip():
                found.setdefault(value, origin)
    digest = partial(transaction.digest, "returned")
    return [Returned(uid, digest(value), latest, origin) for value, origin in found.items()]


def returned(transaction: Transaction, session: StoredSession, value: str) -> Origin | None:
    """Which call and field first gave the value, and whether it had been passed in before."""
    if not (row := transaction.returned(session.uid, transaction.digest("returned", value))):
        return None
    if "passed_first" not in (origin := row.body.copy()):
        # The calls before a result never change, so they are searched once for each value.
        origin["passed_first"] = _was_passed(transaction, session, value, row.last_call)
        origin["searched"] = transaction.passed_size(session.uid, row.last_call)
        transaction.update(rows.RETURNED, (session.uid, row.digest), body=origin)
    return origin


def _was_passed(transaction: Transaction, session: StoredSession, value: str, last: int) -> bool:
    if _may_be_in_secret(transaction, session.uid, value, last):
        return True
    signs, secret = echoes.signs(value), _hidden(transaction, echoes.skeleton(value))
    # A store may compare the whole pattern at each place, so it gets only the start of a sign.
    starts = [each[:_LONGEST_PATTERN] for each in (*signs, secret)]
    suspects = transaction.passed(session.uid, last, starts, _MOST_SUSPECTS + 1, needs_all=False)
    if len(suspects) > _MOST_SUSPECTS or any(secret in passed for passed, _ in suspects):
        return True
    texts = {text for _, call in suspects for text in _passed(call.body["args"])}
    carriers = [text for text in texts if any(map(echoes.searchable(text).__contains__, signs))]
    if not carriers or len(carriers) > _MOST_SUSPECTS:
        return bool(carriers)
    # Looking up the user's own "John Smith" does not spoil the handle john.smith that comes back.
    return not all(map(goal_text(tuple(goal_of(transaction, session))).has, carriers))


def _may_be_in_secret(transaction: Transaction, uid: str, value: str, last: int) -> bool:
    """Whether one call's redacted text had words as long as each of a plain value's."""
    words = echoes.plain_words(value) if echoes.is_plain(value) else ()
    outlines = sorted(set(map(echoes.outline, words)))[:_MOST_SUSPECTS]
    digests = [_hidden(transaction, each) for each in outlines]
    return bool(digests and transaction.passed(uid, last, digests, 1, needs_all=True))


def _passed(arguments: Mapping[str, Any]) -> Iterator[str]:
    """An argument's name is the tool's own word, unless it is plainly an address."""
    return _texts([*leaves(dict.fromkeys(arguments)), *arguments.values()])


def _texts(value: Any) -> Iterator[str]:
    """Every value and every key, as text."""
    if isinstance(value, (dict, list)):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None:
        yield value if isinstance(value, str) else canonical(value)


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


def _hidden(transaction: Transaction, skeleton: str) -> str:
    """In groups too short for a sign to match by chance."""
    digest = transaction.digest("passed", skeleton)
    return "#".join(digest[at : at + 4] for at in range(0, 32, 4))


@lru_cache(maxsize=1024)
def compiled_path(path: str) -> Any:
    import jsonpath_rfc9535

    return jsonpath_rfc9535.compile(path)
