"""The store's record of which budgets have been spent from, since a pot's digest doesn't say."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from guard.common.errors import StoreError
from guard.engine.record import policy_from
from guard.policy.budgets import Pool
from guard.policy.model import Policy
from guard.session.carry_over import UNNAMED, Use
from guard.store import Store, Transaction
from worldstate_providers.exact import dumps, reload

_UNREAD = "unread"
"""The row that the migration leaves in a store with spends of release 0.1.0."""
_PAGE = 500


def add_use(transaction: Transaction, use: Use) -> None:
    statement = "INSERT INTO budget_uses VALUES (?, ?) ON CONFLICT DO NOTHING"
    transaction.run(statement, transaction.digest(body := dumps(list(use))), body)


def read_uses(store: Store) -> list[Use]:
    query = "SELECT digest, body FROM budget_uses ORDER BY digest"
    if _UNREAD in (rows := dict(store.read(query))):
        # Found without the write lock, because a long log takes a while.
        logged = {*_logged_uses(store), *_unlogged_uses(store)}
        with store.transaction() as transaction:
            if transaction.run("DELETE FROM budget_uses WHERE digest = ?", _UNREAD).rowcount:
                for use in logged:
                    add_use(transaction, use)
        rows = dict(store.read(query))
    return [msgspec.convert(reload(body), Use) for body in rows.values()]


def _logged_uses(store: Store) -> Iterator[Use]:
    """Release 0.1.0 keyed a pot by `per` as it was written, which only its audit log knows."""

    @cache
    def policy_of(digest: str) -> Policy:
        query = "SELECT body FROM audit JOIN artifacts USING (seq) WHERE digest = ?"
        return policy_from(reload(store.read(query, digest)[0][0])["content"])

    query = (
        "SELECT audit.seq, audit.body, calls.id FROM audit LEFT JOIN calls ON id = decision_id"
        " WHERE audit.seq > ? AND decision_id IS NOT NULL ORDER BY audit.seq LIMIT ?"
    )
    last = 0
    while page := store.read(query, last, _PAGE):
        for last, body, is_a_call in page:
            try:
                record = reload(body)
                if record["kind"] == "decision" and (is_a_call or record.get("revalidates")):
                    yield from _uses_in(record, policy_of(record["policy"]))
            except (LookupError, ValueError) as error:
                message = f"record {last} of the audit log can't be read, so budgets can't be found"
                raise StoreError(message) from error


def _unlogged_uses(store: Store) -> Iterator[Use]:
    """The spends whose records went with an archived log."""
    query = (
        "SELECT seq, body FROM calls WHERE seq > ?"
        " AND EXISTS (SELECT 1 FROM spends WHERE spends.seq = calls.seq) AND NOT EXISTS"
        " (SELECT 1 FROM audit WHERE decision_id = calls.id AND body LIKE ?) ORDER BY seq LIMIT ?"
    )
    last = 0
    while page := store.read(query, last, '%"kind":"decision"%', _PAGE):
        for call in (reload(body) for _, body in page):
            yield Use(UNNAMED, (), (), None, None, None, call["agent"], call["tool"])
        last = page[-1][0]


def _uses_in(record: dict[str, Any], policy: Policy) -> Iterator[Use]:
    if policy.edition > 1 or record.get("dry_run") or not (call := record["case"]["call"]):
        return
    agent, tool = call["agent_id"], call["tool"]
    names = {name for entry in policy.plan(agent, tool).entries for name in entry.spend}
    # A seal's entries may spend too.
    asked = (reload(key) for key in record["case"]["recalled"] if key.startswith('["spent",'))
    for name in names.union(question[1]["budget"] for question in asked):
        budget = policy.budgets[name]
        pools = *budget.pools, Pool(name, "", budget.keys)
        yield Use.of(name, budget, agent, tool)._replace(pools=pools)
