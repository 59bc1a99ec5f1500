"""The store's record of which budgets have been spent from, since a pot's digest doesn't say."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import msgspec

from guard.common.errors import StoreError
from guard.engine.record import policy_from
from guard.policy.budgets import Budget, Pool
from guard.policy.model import Policy
from guard.session.carry_over import UNNAMED, Use
from guard.store import Store, Transaction, rows
from guard.store.audit_table import AuditTable
from worldstate_providers.exact import dumps, reload

_UNREAD = "unread"
"""The row that the migration leaves in a store with spends of release 0.1.0."""


def add_use(transaction: Transaction, name: str, budget: Budget, agent: str, tool: str) -> None:
    _add(transaction, _use_json(name, budget, agent, tool))


def _add(transaction: Transaction, use: str) -> None:
    if not transaction.get(rows.BUDGET_USES, digest := transaction.digest(use)):
        transaction.put(rows.BUDGET_USES, rows.BudgetUse(digest, use))


@lru_cache(maxsize=256)
def _use_json(name: str, budget: Budget, agent: str, tool: str) -> str:
    return dumps(Use.of(name, budget, agent, tool))


def read_uses(store: Store) -> list[Use]:
    with store.reading() as reader:
        uses = {row.digest: row.body for row in reader.scan(rows.BUDGET_USES)}
    if _UNREAD not in uses:
        return [msgspec.convert(reload(uses[digest]), Use) for digest in sorted(uses)]
    # Found without the write lock, because a long log takes a while.
    found = {*_logged_uses(store.log), *_unlogged_uses(store.log)}

    def note(transaction: Transaction) -> None:
        transaction.remove(rows.BUDGET_USES, _UNREAD)
        for use in found:
            _add(transaction, dumps(use))

    store.run(note)
    return read_uses(store)


def _logged_uses(log: AuditTable) -> Iterator[Use]:
    """Release 0.1.0 keyed a pot by `per` as it was written, which only its audit log knows."""
    policy_of = cache(lambda digest: policy_from(reload(log.artifact(digest))["content"]))
    for seq, body, is_a_call in log.decisions():
        try:
            record = reload(body)
            is_old = record["v"] == 1 and record["kind"] == "decision"
            if is_old and (is_a_call or record.get("revalidates")):
                yield from _uses_in(record, policy_of(record["policy"]))
        except (LookupError, ValueError) as error:
            message = f"record {seq} of the audit log can't be read, so budgets can't be found"
            raise StoreError(message) from error


def _unlogged_uses(log: AuditTable) -> Iterator[Use]:
    for call in map(reload, log.unlogged_spenders()):
        yield Use(UNNAMED, (), (), None, None, None, call["agent"], call["tool"])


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
