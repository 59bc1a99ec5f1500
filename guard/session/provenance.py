"""What a session has seen: its labels, the values that tools returned, and those passed to them."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from guard.conditions.tokens import canonical, goal_text, leaves
from guard.session import echoes
from guard.session.history import History, StoredCall
from guard.session.sessions import StoredSession, goal_of
from guard.store import Transaction, microseconds
from worldstate_providers.exact import dumps, reload

_EARLIER_CALLS = "FROM calls WHERE session = ? AND seq <= ?"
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
    rows = [(holder, dumps(label), call, expires) for label in labels]
    transaction.run_for_each("INSERT INTO labels VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)


def marked(
    transaction: Transaction, session: StoredSession, label: str, less_call: int
) -> dict[str, Any] | None:
    root = next(iter(session.seals()), None)
    row = transaction.first(
        "SELECT id, tool FROM labels JOIN calls USING (seq)"
        " WHERE holder = ? AND label = ? AND seq <> ? ORDER BY seq LIMIT 1",
        *(root.id if root else session.uid, dumps(label), less_call),
    )
    return {"call": row[0], "tool": reload(row[1]), "shared": bool(root)} if row else None


def passed_text(transaction: Transaction, shown: Mapping[str, Any], hidden: Iterable[Any]) -> str:
    """All that a call handed to its tool, in a form that SQL can search."""
    texts, unseen = dict.fromkeys(_passed(shown)), set(_texts(list(hidden)))
    secrets = {part for text in unseen for part in echoes.parts_of_secret(text)}
    if unseen:
        visible = {word for text in texts for word in echoes.plain_words(text)}
        secrets.update(*(echoes.outline_of_words(text, visible) for text in unseen))
    lines = [echoes.searchable(text) for text in texts]
    return "\n".join([*lines, *(_hidden(transaction, part) for part in secrets)])


def record_returned(transaction: Transaction, call: StoredCall, result: Any) -> None:
    """Only the first return of a value counts, with how many calls had been made by then."""
    if not call.body["trusted"]:
        return
    if not transaction.first("SELECT 1 FROM sessions WHERE uid = ?", call.session):
        return
    latest, rows = History(transaction).latest(), dict[str, str]()
    for path in call.body["trusted"]:
        origin = dumps({"call": call.id, "tool": call.body["tool"], "path": path})
        data = _with_floats(result) if "?" in path else result
        for leaf in leaves(_compiled(path).find(data).values()):
            if (value := canonical(leaf.exact if type(leaf) is _Float else leaf)).strip():
                rows.setdefault(transaction.digest("returned", value), origin)
    transaction.run_for_each(
        "INSERT INTO returned VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
        ((call.session, digest, latest, origin) for digest, origin in rows.items()),
    )


def returned(transaction: Transaction, session: StoredSession, value: str) -> dict[str, Any] | None:
    """Which call and field first gave the value, and whether it had been passed in before."""
    key = session.uid, transaction.digest("returned", value)
    query = "SELECT last_call, body FROM returned WHERE session = ? AND digest = ?"
    if not (row := transaction.first(query, *key)):
        return None
    origin: dict[str, Any] = reload(row[1])
    if "passed_first" not in origin:
        # The calls before a result never change, so they are searched once for each value.
        origin["passed_first"] = _was_passed(transaction, session, value, row[0])
        size = f"SELECT SUM(length(passed)) {_EARLIER_CALLS}"
        origin["searched"] = int(transaction.first(size, session.uid, row[0])[0] or 0)
        update = "UPDATE returned SET body = ? WHERE session = ? AND digest = ?"
        transaction.run(update, dumps(origin), *key)
    return origin


def _was_passed(transaction: Transaction, session: StoredSession, value: str, last: int) -> bool:
    if _may_be_in_secret(transaction, session, value, last):
        return True
    signs, secret = echoes.signs(value), _hidden(transaction, echoes.skeleton(value))
    # LIKE may compare the whole pattern at each place, so it gets only the start of a sign.
    patterns = [f"%{each[:_LONGEST_PATTERN]}%" for each in (*signs, secret)]
    suspects = transaction.all(
        f"SELECT passed, body {_EARLIER_CALLS}"
        f" AND ({' OR '.join(['passed LIKE ?'] * len(patterns))}) LIMIT ?",
        *(session.uid, last, *patterns, _MOST_SUSPECTS + 1),
    )
    if len(suspects) > _MOST_SUSPECTS or any(secret in passed for passed, _ in suspects):
        return True
    texts = {text for _, body in suspects for text in _passed(reload(body)["args"])}
    carriers = [text for text in texts if any(map(echoes.searchable(text).__contains__, signs))]
    if not carriers or len(carriers) > _MOST_SUSPECTS:
        return bool(carriers)
    # Looking up the user's own "John Smith" does not spoil the handle john.smith that comes back.
    return not all(map(goal_text(tuple(goal_of(transaction, session))).has, carriers))


def _may_be_in_secret(
    transaction: Transaction, session: StoredSession, value: str, last: int
) -> bool:
    """Whether one call's redacted text had words as long as each of a plain value's."""
    words = echoes.plain_words(value) if echoes.is_plain(value) else ()
    outlines = sorted(set(map(echoes.outline, words)))[:_MOST_SUSPECTS]
    patterns = [f"%{_hidden(transaction, each)}%" for each in outlines]
    query = f"SELECT 1 {_EARLIER_CALLS}{' AND passed LIKE ?' * len(patterns)} LIMIT 1"
    return bool(patterns and transaction.first(query, session.uid, last, *patterns))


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
def _compiled(path: str) -> Any:
    import jsonpath_rfc9535

    return jsonpath_rfc9535.compile(path)
