"""What a session has seen: its labels, the values that tools returned, and those passed to them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from guard.conditions.tokens import Text, canonical, leaves
from guard.session.history import History, StoredCall
from guard.session.sessions import StoredSession
from guard.store import Transaction, microseconds
from worldstate_providers.exact import dumps, reload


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
    secrets = [_hidden(transaction, canonical(leaf)) for leaf in leaves(list(hidden))]
    texts = [_fold(canonical(each)) for each in _leaves_and_keys(list(shown.values()))]
    return "\n".join([*texts, *secrets])


def record_returned(transaction: Transaction, call: StoredCall, result: Any) -> None:
    """Only the first return of a value counts, with how many calls had been made by then."""
    if not call.body["trusted"]:
        return
    if not transaction.first("SELECT 1 FROM sessions WHERE uid = ?", call.session):
        return
    latest, rows = History(transaction).latest(), dict[str, str]()
    for path in call.body["trusted"]:
        origin = dumps({"call": call.id, "tool": call.body["tool"], "path": path})
        for leaf in leaves(_compiled(path).find(result).values()):
            rows.setdefault(transaction.digest("returned", canonical(leaf)), origin)
    transaction.run_for_each(
        "INSERT INTO returned VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
        ((call.session, digest, latest, origin) for digest, origin in rows.items()),
    )


def returned(transaction: Transaction, session: StoredSession, value: str) -> dict[str, Any] | None:
    query = "SELECT last_call, body FROM returned WHERE session = ? AND digest = ?"
    if not (row := transaction.first(query, session.uid, transaction.digest("returned", value))):
        return None
    # An address that went in inside a longer text, and came out as a field, came back all the same.
    needle, secret = _fold(value), _hidden(transaction, value)
    candidates = transaction.all(
        "SELECT passed FROM calls WHERE session = ? AND seq <= ?"
        " AND (replace(passed, ?, '') <> passed OR replace(passed, ?, '') <> passed)",
        *(session.uid, row[0], needle, secret),
    )
    passed = any(secret in text or _stands_in(needle, text) for (text,) in candidates)
    return {**reload(row[1]), "passed_first": passed}


def _stands_in(needle: str, text: str) -> bool:
    """Anything but a bare word or number counts even as part of a longer token."""
    return not needle.replace(" ", "").isalnum() or Text(text).has(needle)


def _leaves_and_keys(value: Any) -> Iterator[Any]:
    if isinstance(value, (dict, list)):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _leaves_and_keys(item)
    elif value is not None:
        yield value


def _fold(text: str) -> str:
    return text.casefold().replace("\0", " ").strip()


def _hidden(transaction: Transaction, text: str) -> str:
    return transaction.digest("passed", _fold(text))


@lru_cache(maxsize=1024)
def _compiled(path: str) -> Any:
    import jsonpath_rfc9535

    return jsonpath_rfc9535.compile(path)
