"""Chooses the key for a digest of a redacted value.

A limit or a prohibition needs the store's one key, since under another its earlier calls would not
be found. Where a mismatch only makes a call ask again, any key will do.
"""

from contextlib import suppress

from guard.common.errors import GuardError
from guard.conditions import nodes
from guard.engine.redaction import reads_argument
from guard.policy.plan import Plan
from guard.redaction.withheld import Withheld
from guard.store import Transaction, rows
from guard.store.keys import Key


def redacted_keys(plan: Plan, withheld: Withheld) -> set[object]:
    """Each budget, and each history as its tool and names, whose keys may hold a redacted value."""
    found: set[object] = set()
    for root in (each.condition.node for each in plan.conditions):
        for node in nodes.descendants(root) if reads_argument(root, withheld) else ():
            match node:
                case nodes.History(keys=keys):
                    name: object = node.tool, *node.names
                case nodes.Spend():
                    name, keys = node.budget, (*node.per, *filter(None, [node.distinct]))
                case _:
                    continue
            if any(reads_argument(key, withheld) or key.has(nodes.Variable) for key in keys):
                found.add(name)
    return found


def required_key(transaction: Transaction) -> Key:
    """The store's key. The first process to need one makes its own the store's."""
    keys = transaction.keys
    if (noted := transaction.get(rows.SECRECY, rows.STORE_KEY)) is None:
        key = keys.lasting()
        transaction.put(rows.SECRECY, rows.Setting(rows.STORE_KEY, key.fingerprint))
        return key
    if found := keys.named(noted.value):
        return found
    raise keys.missing()


def any_key(transaction: Transaction) -> Key:
    keys = transaction.keys
    if keys.file and (noted := transaction.get(rows.SECRECY, rows.STORE_KEY)):
        return keys.named(noted.value) or keys.passing()
    with suppress(GuardError):
        return keys.lasting()
    return keys.passing()


def is_forgotten(transaction: Transaction, fingerprint: str) -> bool:
    return transaction.get(rows.SECRECY, fingerprint) is not None


def forget_key(transaction: Transaction) -> bool:
    """Gives the store's key up for lost, and says whether it had one."""
    if noted := transaction.get(rows.SECRECY, rows.STORE_KEY):
        transaction.remove(rows.SECRECY, rows.STORE_KEY)
        transaction.put(rows.SECRECY, rows.Setting(noted.value, "forgotten"))
    return noted is not None
