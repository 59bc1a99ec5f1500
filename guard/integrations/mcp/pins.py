"""Tools' definitions as they were first seen, so that no server changes one unnoticed."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from guard.common.errors import GuardError, StoreError
from guard.integrations.mcp.frames import Json
from guard.store import Store, Transaction, chain
from guard.store.table import Table

# A model is shown none of these, and a server's two eras differ in them.
_UNPINNED = ("_meta", "icons", "execution")


class _Row(Struct, frozen=True):
    digest: str
    body: str


_PINS = Table[str, _Row]("pins", _Row, "digest", versioned="pin:digest")


class Server(NamedTuple):
    key: str
    """What its pins are filed under. It may hold a secret, so only a digest is stored."""
    title: str
    family: str | None = None
    """The same without versions and arguments. A new key starts from its family's latest pins."""


class Change(NamedTuple):
    """A definition that waits to be accepted. Both are JSON."""

    digest: str
    server: str
    tool: str
    pinned: str
    changed: str | None = None
    family: str | None = None
    """The digest under which its family's latest pin is filed."""

    @property
    def id(self) -> str:
        """It covers all that is shown, so no later change can be accepted under it."""
        return hashlib.sha256(json.dumps(self).encode()).hexdigest()[:32]


def changed_among(transaction: Transaction, server: Server, tools: Iterable[Json]) -> set[str]:
    """Pins the tools that are new, and names those that differ from their pins.

    A pin is never removed, so a tool can't come back as a new one.
    """
    listed: dict[str, list[str]] = {}
    for tool in tools:
        listed.setdefault(tool["name"], []).append(_definition(tool))
    digests = {name: _digest(transaction, server, name) for name in listed}
    kin = {
        e: transaction.digest("pin family", json.dumps([server.family, e]))
        for e in listed
        if server.family
    }
    wanted = [*digests.values(), *kin.values()]
    transaction.prefetch(lambda: [transaction.get(_PINS, each) for each in wanted])
    changed = set()
    for name, definitions in listed.items():
        old = _read(row) if (row := transaction.get(_PINS, digests[name])) else None
        new = old or Change(digests[name], server.title, name, definitions[0], None, kin.get(name))
        if not old and name in kin:
            if row := transaction.get(_PINS, kin[name]):
                new = new._replace(pinned=_read(row).pinned)
            else:
                _write(transaction, new._replace(digest=kin[name]))
        new = new._replace(changed=next((e for e in definitions if e != new.pinned), None))
        if new != old:
            _write(transaction, new)
        if new.changed:
            changed.add(name)
    return changed


def accepted(store: Store, server: Server, tools: Iterable[Json]) -> list[str]:
    """Which of these changed tools now match their pins."""
    with suppress(StoreError), store.reading() as reader:
        rows = ((e, reader.get(_PINS, _digest(reader, server, e["name"]))) for e in tools)
        pinned = ((tool, _read(row)) for tool, row in rows if row)
        return [it.tool for e, it in pinned if (it.pinned, it.changed) == (_definition(e), None)]
    return []


def changes(transaction: Transaction) -> list[Change]:
    found = filter(lambda each: each.changed, map(_read, transaction.scan(_PINS)))
    return sorted(found, key=lambda each: (each.server, each.tool))


def accept(transaction: Transaction, change: Change, by: str | None) -> None:
    row = transaction.get(_PINS, change.digest)
    if not (row and change.changed and _read(row) == change):
        raise GuardError("the tool has changed again since it was shown; run the command again")
    for digest in filter(None, (change.digest, change.family)):
        _write(transaction, change._replace(digest=digest, pinned=change.changed, changed=None))
    about = {"server": change.server, "tool": change.tool, "change": change.id, "by": by}
    transaction.append(chain.entry("tool_pinned", transaction.ledger(), about))


def _definition(tool: Json) -> str:
    kept = {key: value for key, value in tool.items() if key not in _UNPINNED and value is not None}
    return json.dumps(kept, sort_keys=True, default=float)


def _digest(transaction: Transaction, server: Server, tool: str) -> str:
    return transaction.digest("pin", json.dumps([server.key, tool]))


def _read(row: _Row) -> Change:
    return Change(row.digest, *json.loads(row.body))


def _write(transaction: Transaction, change: Change) -> None:
    transaction.put(_PINS, _Row(change.digest, json.dumps(change[1:])))
