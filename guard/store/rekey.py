"""The migration that puts the digests of release 0.1.0 under the store's key."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from guard.store.keys import Keys
from worldstate_providers.exact import dumps, reload

_COLUMNS = (
    ("sessions", "digest"),
    ("call_ids", "digest"),
    ("pots", "pot"),
    ("spends", "pot"),
    ("indexed_pots", "digest"),
)
_DIGEST_LENGTH = 40
_PAGE = 500
_PASSED_DIGEST = re.compile(r"^(?:[0-9a-f]{4}#){7}[0-9a-f]{4}$", re.MULTILINE)


class _Database(Protocol):
    def all(self, sql: str, *values: object) -> list[Any]: ...
    def run_for_each(self, sql: str, each: Iterable[Sequence[object]]) -> None: ...


def rekey(database: _Database, keys: Keys) -> None:
    """Receipts keep their digests, as the log does. With the salt gone, those show nothing."""

    def new(old: Any) -> Any:
        if isinstance(old, dict):
            return {name: new(each) for name, each in old.items()}
        if isinstance(old, list):
            return list(map(new, old))
        # A session's uid, or nothing, may stand in the place of a digest.
        return keys.rekeyed(old) if len(old) == _DIGEST_LENGTH else old

    def with_new_figures(approval: dict[str, Any]) -> dict[str, Any]:
        figures = approval.get("figures", {})
        return approval | {"figures": {new(name): new(each) for name, each in figures.items()}}

    def new_passed(found: re.Match[str]) -> str:
        return "#".join(re.findall("....", keys.rekeyed(found[0].replace("#", ""))[:32]))

    def change(statement: str, query: str) -> None:
        """The query's first column is a digest. The statement takes the new one, then the row."""
        database.run_for_each(statement, ((new(row[0]), *row) for row in database.all(query)))

    for table, column in _COLUMNS:
        statement = f"UPDATE {table} SET {column} = ? WHERE {column} = ?"
        change(statement, f"SELECT DISTINCT {column} FROM {table}")
    change(
        "UPDATE call_ids SET binding = ? WHERE binding = ? AND digest = ?",
        "SELECT binding, digest FROM call_ids",
    )
    change(
        "UPDATE returned SET digest = ? WHERE digest = ? AND session = ?",
        "SELECT digest, session FROM returned",
    )

    changed: list[Sequence[object]] = []
    for id, binding, queue, text in database.all("SELECT id, binding, queue, body FROM approvals"):
        body = with_new_figures(reload(text))
        body |= {name: new(body[name]) for name in body.keys() & {"digests", "binding", "queue"}}
        changed.append((new(binding), new(queue), dumps(body), id))
    statement = "UPDATE approvals SET binding = ?, queue = ?, body = ? WHERE id = ?"
    database.run_for_each(statement, changed)

    last, query = 0, f"SELECT seq, body, passed FROM calls WHERE seq > ? ORDER BY seq LIMIT {_PAGE}"
    while page := database.all(query, last):
        changed, last = [], page[-1][0]
        for seq, text, passed in page:
            if (body := reload(text))["hidden"] or body["approval"]:
                body |= {name: new(body[name]) for name in ("hidden", "hidden_parts")}
                body["approval"] = body["approval"] and with_new_figures(body["approval"])
                changed.append(
                    (dumps(body), passed and _PASSED_DIGEST.sub(new_passed, passed), seq)
                )
        database.run_for_each("UPDATE calls SET body = ?, passed = ? WHERE seq = ?", changed)
