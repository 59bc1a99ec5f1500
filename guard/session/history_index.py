"""Files allowed calls under the keys that conditions look them up by, and counts them there."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache, partial
from itertools import compress, product
from math import prod
from typing import NamedTuple, TypeAlias, TypeVar

from msgspec.structs import replace

from guard.common.errors import LimitError
from guard.common.lanes import Lane, needs
from guard.conditions import nodes
from guard.conditions.session_syntax import BY
from guard.conditions.tokens import leaves
from guard.engine.lookups import HistoryOptions
from guard.policy.model import Policy
from guard.session.renames import link_aliases, names_of, note_spelling, stored_tool
from guard.session.secrecy import is_forgotten, required_key
from guard.session.timeline import moved_marks
from guard.store import Store, Transaction, rows
from guard.store.keys import NO_KEY, Key
from guard.store.rows import CallBody, StoredCall
from worldstate_providers.exact import Data, dumps, reload
from worldstate_providers.spelling import plain, plain_text

ValueT = TypeVar("ValueT")
_Values: TypeAlias = Sequence[str | None]
"""For each of an index's names a digest, or None if any value may match."""
_Place: TypeAlias = tuple[str, StoredCall, bool]
"""A history key, a call that belongs under it, and whether the key's index is timed."""

ERASED = ["<erased>"]
"""The gap, and the values, of the calls that were erased before an index had filed them."""

_PAGE = 100
_QUICKLY_FILED = 20
_PAUSE_SECONDS = 0.001
_MOST_KEYS = 100_000
_RAN = ("started", "unknown", "succeeded")


class Index(NamedTuple):
    """One way in which a tool's calls are looked up."""

    is_exact: bool
    in_session: bool
    names: tuple[str, ...]
    is_timed: bool
    """Whether it can say which calls came later, which costs each call a little more."""
    is_secret: bool = False
    """Whether its values are under the store's key. It is so for good, once one is redacted."""

    @classmethod
    def of(cls, options: HistoryOptions, names: Iterable[str]) -> "Index":
        return cls(options.is_exact, options.session, tuple(sorted(names)), options.timed)

    def as_stored(self, tool: rows.Tool, *, is_redacted: bool = False) -> "Index":
        secret = self._replace(is_secret=True)
        return secret if is_redacted or index_name(secret) in tool.indexes else self

    def for_call(self, transaction: Transaction, call: StoredCall) -> "Index":
        """The secret twin, if the call has a digest of a redacted value to be found by."""
        if (hidden := call.body["hidden"]) and transaction.keys.file:
            has_one = any(any(_named(name, hidden)) for name in self.names)
            return self._replace(is_secret=self.is_secret or has_one)
        return self

    def outer_key(self, transaction: Transaction) -> Key:
        return required_key(transaction) if self.is_secret else NO_KEY

    def key(self, transaction: Transaction, tool: str, uid: str | None, values: _Values) -> str:
        return transaction.digest(tool, self, uid if self.in_session else None, values)

    def values_of(self, transaction: Transaction, call: StoredCall) -> list[_Values]:
        """All that a call is found by. One with too many is found by any."""
        body = call.body
        if (self.in_session and not call.session) or (self.is_exact and body["tool"] != call.tool):
            return []
        if "erased" in body and self.names:
            return [ERASED]
        key = self.outer_key(transaction)
        choices = [self._digests(transaction, key, name, body) for name in self.names]
        if (size := prod(map(len, choices))) > _QUICKLY_FILED:
            needs(Lane.HEAVY)
        return list(product(*choices)) if size <= _MOST_KEYS else [(None,) * len(choices)]

    def _digests(
        self, transaction: Transaction, key: Key, name: str, body: CallBody
    ) -> Collection[str | None]:
        """A tool may take `Order` for `order` and `["17"]` for `"17"`, so a loose one has those."""
        if name == BY:
            user = body["user"] or None
            return [key.over(transaction.digest(user if self.is_exact else plain(user)))]
        if hidden := body["hidden"] and _named(name, body["hidden"]):
            if all(hidden) and body["key"] == key.fingerprint:
                exactly = body["hidden"].get(name, [])[:1]
                return exactly if self.is_exact else {e for each in hidden for e in each[1:]}
            is_lost = all(hidden) and is_forgotten(transaction, body["key"])
            return () if self.is_exact or is_lost else [None]
        given = _named(name, body["args"])
        if not self.is_exact:
            items = leaves([each for each in given if isinstance(each, (list, dict))])
            values = map(plain, (*(given or [None]), *items))
            return {key.over(transaction.digest(each)) for each in values}
        is_respelt = given and name not in body["args"]
        return () if is_respelt else [key.over(transaction.digest(body["args"].get(name)))]


index_name = lru_cache(maxsize=1024)(dumps)


@lru_cache(maxsize=1024)
def _index(name: str) -> Index:
    is_exact, in_session, names, *flags = reload(name)
    return Index(is_exact, in_session, tuple(names), *flags)


def hide(transaction: Transaction, key: Key, value: Data) -> list[str]:
    """Enough of a redacted value to match it exactly, loosely or by an item, and no more."""
    items = [plain(leaf) for leaf in leaves(value) if leaf is not value]
    whole, alike, *parts = (key.over(transaction.digest(e)) for e in (value, plain(value), *items))
    return [whole, alike, *sorted(set(parts))]


def _named(name: str, arguments: Mapping[str, ValueT]) -> list[ValueT]:
    wanted = plain_text(name)
    return [each for key, each in arguments.items() if key == name or plain_text(key) == wanted]


def key_names(tool: rows.Tool) -> set[str]:
    """The arguments that the tool's calls are looked up by, in their plain spelling."""
    return {plain_text(name) for each in tool.indexes for name in _index(each).names}


def file(transaction: Transaction, call: StoredCall, *, is_new: bool = False) -> None:
    """Brings every index of the call's tool in line with the call's status."""
    if is_new:
        note_spelling(transaction, call.tool)
    if not (tool := transaction.get(rows.TOOLS, call.tool)):
        return
    keys: list[_Place] = []
    for stored in map(_index, tool.indexes):
        if (index := stored.for_call(transaction, call)) != stored:
            _register(transaction, call.tool, index)
        if index.is_timed and call.status == "started" and not is_new:  # It has been dated anew.
            call = transaction.get(rows.CALLS, call.seq) or call
        for values in index.values_of(transaction, call):
            if is_new and None in values:
                raise LimitError(f"the call would be in history under more than {_MOST_KEYS} keys")
            keys.append(
                (index.key(transaction, call.tool, call.session, values), call, index.is_timed)
            )
    if "erased" in call.body:
        under = dict.fromkeys([*call.body["erased"], *(key for key, *_ in keys)])
        entries = filter(None, (transaction.get(rows.HISTORY, (key, call.seq)) for key in under))
        keys = [(each.digest, call, each.moment is not None) for each in entries]
    _file(transaction, keys, is_new=is_new)


def keys_of(transaction: Transaction, call: StoredCall) -> list[str]:
    """The history keys that a call may be filed under."""
    return [
        index.key(transaction, call.tool, call.session, values)
        for index in map(_index, stored_tool(transaction, call.tool).indexes)
        for values in index.values_of(transaction, call)
    ]


def _file(transaction: Transaction, keys: list[_Place], *, is_new: bool) -> None:
    def read() -> None:
        for key, call, _ in keys:
            transaction.get(rows.TALLIES, key)
            if not is_new:
                transaction.get(rows.HISTORY, (key, call.seq))

    transaction.prefetch(read)
    for key, call, is_timed in keys:
        tally = transaction.get(rows.TALLIES, key) or rows.Tally(key, 0, 0, 0, [])
        calls, still_open, failed, new = tally.calls, tally.open, tally.failed, None
        if old := None if is_new else transaction.get(rows.HISTORY, (key, call.seq)):
            calls, still_open = calls - 1, still_open - old.open
        if call.status in _RAN:
            transaction.put(rows.HISTORY, new := _entry(key, call, is_timed))
            calls, still_open = calls + 1, still_open + new.open
        elif old:  # So that a thousand failed retries slow no lookup down.
            transaction.remove(rows.HISTORY, (key, call.seq))
        if is_timed and call.status == "failed":
            failed = max(failed, call.finished or call.seq)
        elif not (old or new):
            continue
        marks = tally.marks and moved_marks(tally.marks, old, new)
        transaction.put(rows.TALLIES, rows.Tally(key, calls, still_open, failed, marks))


def _entry(key: str, call: StoredCall, is_timed: bool) -> rows.HistoryEntry:
    is_open = int(call.status != "succeeded")
    if not is_timed:
        return rows.HistoryEntry(key, call.seq, call.id, is_open, None, None)
    finished = None if is_open else call.finished or call.seq
    moment = rows.microseconds(datetime.fromisoformat(call.body["time"]))
    return rows.HistoryEntry(key, call.seq, call.id, is_open, finished, moment)


def announce(store: Store, policy: Policy) -> None:
    """Tells the store of a policy's aliases and keys. Earlier calls are indexed on first use."""

    def work(transaction: Transaction) -> None:
        link_aliases(transaction, policy)
        for name, index in wanted:
            for tool, _ in names_of(transaction, policy, name):
                _register(transaction, tool.name, index)

    if (wanted := dict.fromkeys(_indexes_of(policy))) or policy.tool_aliases:
        store.run(work)


def _indexes_of(policy: Policy) -> Iterator[tuple[str, Index]]:
    roots = [each.node for entry in policy.entries for each in entry.conditions]
    roots += [amount for entry in policy.entries for amount in entry.spend.values()]
    roots += [key for budget in policy.budgets.values() for key in budget.per]
    seen: set[nodes.Node] = set()
    for root in roots if policy.remembered else ():
        for node in nodes.descendants(root, seen):
            if isinstance(node, nodes.History):
                options, names = HistoryOptions.of(node), [*node.names, *[BY] * bool(node.by)]
                yield node.tool, Index.of(options, names)


def _register(transaction: Transaction, name: str, index: Index, *gaps: list[str]) -> None:
    """A secret index takes the place of its twin."""
    if index.as_stored(tool := stored_tool(transaction, name)) != index:
        return
    known = tool.indexes.get(named := index_name(index), [])
    if (new := [each for each in gaps if each not in known]) or named not in tool.indexes:
        others = {each: it for each, it in tool.indexes.items() if _index(each)[:-1] != index[:-1]}
        transaction.put(rows.TOOLS, replace(tool, indexes={**others, named: [*known, *new]}))


def unfinish_secret_indexes(transaction: Transaction) -> None:
    """So that they are built again, under another key."""
    for tool in (stored_tool(transaction, each.name) for each in transaction.scan(rows.TOOLS)):
        indexes = {
            name: [gap for gap in gaps if gap or not _index(name).is_secret]
            for name, gaps in tool.indexes.items()
        }
        transaction.put(rows.TOOLS, replace(tool, indexes=indexes))


def build(tool: str, index: Index, store: Store) -> None:
    """Indexes the earlier calls, a few at a time, so that no other call waits for long.

    Once the index is registered, new calls file themselves. Any process can take up the work
    where another has left it.
    """
    store.run(partial(_register, name=tool, index=index))
    while store.run(partial(_build_page, tool, index)):
        time.sleep(_PAUSE_SECONDS)


def build_all(store: Store) -> None:
    """Finishes every index that a policy has asked for, and each secret twin that that brings."""
    while True:
        with store.reading() as reader:
            tools = reader.scan(rows.TOOLS)
        due = [(e.name, name) for e in tools for name, gaps in e.indexes.items() if [] not in gaps]
        if not due:
            return
        for tool, name in due:
            build(tool, _index(name), store)


def _build_page(tool: str, index: Index, transaction: Transaction) -> bool:
    """Says whether there may be more."""
    if index.as_stored(stored_tool(transaction, tool)) != index:
        return False
    fingerprint = index.outer_key(transaction).fingerprint
    progress = transaction.digest("indexed up to", tool, index, fingerprint)
    last = row.calls if (row := transaction.get(rows.TALLIES, progress)) else 0
    page = transaction.find(rows.CALLS_BY_TOOL, tool, after=last, most=_PAGE)
    keys: list[_Place] = []
    gaps: dict[tuple[str, ...], None] = {}

    def read() -> list[StoredCall]:
        """Again by their ids, so that a result that comes meanwhile makes the page start again."""
        found = [call for each in page for call in transaction.find(rows.CALLS_BY_ID, each.id)]
        if not index.is_timed:
            return found
        return [
            call for each in found if (call := transaction.get(rows.CALLS, each.seq, whole=True))
        ]

    transaction.prefetch(read)
    statuses = (*_RAN, "failed") if index.is_timed else _RAN
    for call in (each for each in read() if each.status in statuses):
        if (twin := index.for_call(transaction, call)) != index:
            _register(transaction, tool, twin)
            return False
        for values in index.values_of(transaction, call):
            keys.append((index.key(transaction, tool, call.session, values), call, index.is_timed))
            if values is ERASED:
                gaps[tuple(ERASED)] = None
            elif None in values:
                gaps[tuple(compress(index.names, (each is None for each in values)))] = None
    _file(transaction, keys, is_new=False)
    if page:
        transaction.put(rows.TALLIES, rows.Tally(progress, page[-1].seq, 0, 0, []))
    if len(page) < _PAGE:
        gaps[()] = None
    _register(transaction, tool, index, *map(list, gaps))
    return len(page) == _PAGE
