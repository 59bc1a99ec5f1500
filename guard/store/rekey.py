"""The migration that puts release 0.1.0's digests of redacted values under a key.

The keys of pots can't be told apart, and the audit log can't be changed, so those stay as they are.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from guard.store.databases import Sql
from guard.store.keys import Key, Keys
from guard.store.rows import KEY_LINE, STORE_KEY
from worldstate_providers.exact import dumps, reload

_PAGE = 500
_PASSED_DIGEST = re.compile(r"^(?:[0-9a-f]{4}#){7}[0-9a-f]{4}$", re.MULTILINE)


def rekey(sql: Sql, keys: Keys) -> None:
    """A store with no redacted value gets no key."""
    # Nothing says whether a call that was refused had one, and nothing rests on its id.
    sql.run("UPDATE call_ids SET binding = '' WHERE decision_id IS NULL")
    calls = set[str]()
    for id, *row in _calls_with_secrets(sql):
        calls.add(id)
        _rekey_call(sql, keys.lasting(), *row)
    for id, binding, text in sql.all("SELECT id, binding, body FROM approvals"):
        if (body := reload(text))["redacted"]:
            _rekey_approval(sql, keys.lasting(), id, binding, body)
    if not calls:
        return
    key = keys.lasting()
    sql.run("INSERT INTO secrecy VALUES (?, ?)", STORE_KEY, key.fingerprint)
    ids = sql.all("SELECT digest, binding, decision_id FROM call_ids")
    sql.run_for_each(
        "UPDATE call_ids SET binding = ? WHERE digest = ?",
        [(key.over(binding), digest) for digest, binding, id in ids if id in calls],
    )
    values = sql.all("SELECT session, digest, body FROM returned")
    sql.run_for_each(
        "UPDATE returned SET digest = ? WHERE session = ? AND digest = ?",
        [(key.over(it), uid, it) for uid, it, body in values if reload(body)["call"] in calls],
    )


def _calls_with_secrets(sql: Sql) -> Iterator[Sequence[Any]]:
    query = "SELECT id, seq, body, passed, receipt FROM calls WHERE seq > ? ORDER BY seq LIMIT ?"
    last = 0
    while page := sql.all(query, last, _PAGE):
        last = page[-1][1]
        yield from (row for row in page if reload(row[2])["hidden"])


def _rekey_call(
    sql: Sql, key: Key, seq: int, text: str, passed: str | None, receipt: str | None
) -> None:
    def keyed(found: re.Match[str]) -> str:
        return "#".join(re.findall("....", key.over(found[0].replace("#", ""))[:32]))

    body = reload(text) | {"key": key.fingerprint}
    body["hidden"] = {name: list(map(key.over, each)) for name, each in body["hidden"].items()}
    body["hidden_parts"] = list(map(key.over, body["hidden_parts"]))
    if body["approval"]:
        _rekey_figures(key, body["approval"])
    if passed:
        passed = f"{_PASSED_DIGEST.sub(keyed, passed)}\n{KEY_LINE}{key.fingerprint}"
    if receipt and (fields := reload(receipt)):
        receipt = dumps(fields | {"result_digest": key.over(fields["result_digest"])})
    statement = "UPDATE calls SET body = ?, passed = ?, receipt = ? WHERE seq = ?"
    sql.run(statement, dumps(body), passed, receipt, seq)


def _rekey_approval(sql: Sql, key: Key, id: str, binding: str, body: dict[str, Any]) -> None:
    body["binding"] = key.over(binding)
    body["digests"] = {name: key.over(each) for name, each in body["digests"].items()}
    _rekey_figures(key, body)
    statement = "UPDATE approvals SET binding = ?, body = ? WHERE id = ?"
    sql.run(statement, body["binding"], dumps(body), id)


def _rekey_figures(key: Key, approval: dict[str, Any]) -> None:
    approval["figures"] = {name: key.over(each) for name, each in approval["figures"].items()}
