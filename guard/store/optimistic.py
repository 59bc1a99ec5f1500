"""A transaction on a database, which reads with no lock and keeps its writes until the commit."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from guard.common.errors import StoreError
from guard.store import statements as sql
from guard.store.chain import Entry, Link
from guard.store.databases import STAND_INS, Changes, Place, Query, Statement
from guard.store.keys import Keys
from guard.store.protocol import SWEPT_AT_ONCE, Transaction
from guard.store.reads import Reads
from guard.store.rows import (
    CALLS,
    CALLS_BY_SESSION,
    HISTORY,
    LEDGER_KEYS,
    POTS,
    RETURNED,
    SPENDS,
    Pot,
    Returned,
    Spend,
    StoredCall,
)
from guard.store.table import GroupT, Index, KeyT, RowT, Table

_KEY_LENGTH = 16
_MOST_REHEARSALS = 4
_LEEWAY = 250_000
"""In microseconds."""
_SPENDS_BETWEEN = (
    f"SELECT {', '.join(f'spends.{each}' for each in SPENDS.light_columns)}"
    " FROM pots JOIN spends ON spends.pot = pots.pot"
    " AND moment >= CASE WHEN counted_from < ? THEN counted_from ELSE ? END"
    " AND moment < CASE WHEN counted_from > ? THEN counted_from ELSE ? END WHERE pots.pot = ?"
)


class _Change(NamedTuple):
    row: Any
    """None if it is removed."""
    columns: Mapping[str, object] | None = None
    """If only these are written."""
    is_new: bool = False


class SqlTransaction(Transaction):
    """A `Transaction` that sees its own changes laid over what it reads."""

    mark = 0

    def __init__(
        self,
        reads: Reads,
        keys: Callable[[], Keys],
        follow: Callable[[Place], Callable[[], Link | None]],
        *,
        is_remote: bool,
    ) -> None:
        self.reads, self._keys, self._follow, self.is_remote = reads, keys, follow, is_remote
        self._place: Place | None = None
        self.written: set[str] = set()
        self.entries: list[Entry] = []
        self.pots = {}
        self._own = defaultdict[Table[Any, Any], dict[Any, _Change]](dict)
        self._own_groups: dict[Index[Any, Any], dict[Any, list[Any]]] = {}
        self._own_hidden: dict[Table[Any, Any], set[Any]] = {}
        self._seen: dict[tuple[Table[Any, Any], Any], Any] = {}
        self._unseen: list[Statement] = []
        """Changes that this transaction's reads don't show. They are made first."""
        self._passed: dict[int, str] = {}
        self._returned: dict[Any, Returned] = {}
        self._numbers = 0

    @property
    def keys(self) -> Keys:
        return self._keys()

    def changes(self) -> Changes:
        statements = [*self._unseen]
        if self._returned:
            returned: list[Sequence[Any]] = [
                sql.values_of(RETURNED, e) for e in self._returned.values()
            ]
            statements.append(Statement(f"{sql.insert(RETURNED)} ON CONFLICT DO NOTHING", returned))
        for table, changes in self._own.items():
            by_text = defaultdict[str, list[Sequence[Any]]](list)
            for key, change in changes.items():
                text, values = self._statement(table, key, change)
                by_text[text].append(values)
            statements += map(Statement._make, by_text.items())
        if self._numbers > len(STAND_INS):
            raise StoreError("a transaction has drawn too many numbers")
        read = self.reads.versions
        if not (self.is_binding or self.reads.is_torn):
            cached = {self.reads.answers[query].key for query in self.reads.from_cache}
            read = {key: read[key] for key in read if key in cached or key in self.written}
        ending = self._numbers > 0, self._place, self.undo, self.rests_on_time
        return Changes(read, self.written, statements, self.entries, *ending)

    def note_commit(self) -> None:
        """Brings the cache up to date. A call that was decided again is about to get its result."""
        self.reads.forget(self.written)
        for change in self._own[CALLS].values():
            if change.columns and change.row.status == "started":
                values = sql.values_of(CALLS, change.row)[: len(CALLS.light_columns)]
                self.reads.cache_written(self._key(CALLS, {"id": change.row.id}), [values])

    def prefetch(self, work: Callable[[], object]) -> None:
        for _ in range(_MOST_REHEARSALS if self.is_remote and self.reads.needs_rehearsal() else 0):
            # The rehearsal writes to copies.
            state = dict(vars(self))
            self._own = defaultdict(dict, {table: dict(it) for table, it in self._own.items()})
            self._own_groups, self._seen, self.written, self.pots = {}, dict(self._seen), set(), {}
            self._own_hidden, self._unseen, self.entries = {}, [], []
            self._passed, self._returned = dict(self._passed), dict(self._returned)
            try:
                if not self.reads.rehearse(work):
                    return
            finally:
                vars(self).update(state)

    def next_seq(self) -> int:
        self._numbers += 1
        return STAND_INS.start + self._numbers - 1

    def append(self, *entries: Entry) -> None:
        self.entries += entries

    def link(self) -> Callable[[], Link | None]:
        self._place = Place(self.entries[-1])
        return self._follow(self._place)

    def ledger(self) -> dict[str, Any]:
        read, written, pots = self.reads.versions, self.written, self.pots or {}
        parts = {
            "read": {k: read[k] for k in read if k not in written and k.startswith(LEDGER_KEYS)},
            "wrote": {key: read.get(key) for key in written if key.startswith(LEDGER_KEYS)},
            "pots": [[pot[:_KEY_LENGTH], *figures] for pot, figures in pots.items()],
        }
        return {name: part for name, part in parts.items() if part}

    def logged_among(self, names: Sequence[str]) -> list[str]:
        query = f"SELECT digest FROM artifacts WHERE digest IN ({sql.marks(names)})"
        return [name for (name,) in self.reads.rows((query, tuple(names)))]

    def get(self, table: Table[KeyT, RowT], key: KeyT, *, whole: bool = False) -> RowT | None:
        change = self._own[table].get(key)
        if change and not (whole and change.columns):
            return change.row  # type: ignore[no-any-return]
        if (asking := self.reads.by_row.get((table, key))) is None:
            asking = sql.bound(table, table.key, key), self._key(table, sql.named(table.key, key))
            self.reads.by_row[table, key] = asking
        values, version = asking
        if whole and table.is_steady:
            self.reads.uncache((sql.by_key(table, False), values))
        query, is_steady = (sql.by_key(table, whole), values), table.is_steady and not whole
        if not (found := self.reads.rows(query, version, is_steady=is_steady)):
            return None
        self._seen[table, key] = row = sql.row_of(table, found[0])
        return replace(row, **change.columns) if change and change.columns else row

    def scan(self, table: Table[Any, RowT]) -> list[RowT]:
        own, found = self._own[table], self._rows(table, ("", ()), {}, whole=True)
        changed = (self.get(table, key, whole=True) for key in own)
        return [*(row for row in found if table.key_of(row) not in own), *filter(None, changed)]

    def last_seq(self, table: Table[int, Any]) -> int:
        found = self.reads.rows((f"SELECT max(seq) FROM {table.name}", ()), self._key(table, {}))
        return max([0, *(seq for (seq,) in found if seq), *self._own[table]])

    def add(self, table: Table[Any, RowT], *rows: RowT) -> None:
        for row in rows:
            if (earlier := self._own[table].get(key := table.key_of(row))) and earlier.row:
                raise StoreError(f"the store failed: a key of {table.name} is taken")
            self._write(table, key, _Change(row, is_new=not earlier), row)

    def put(self, table: Table[Any, RowT], row: RowT) -> None:
        earlier = self._own[table].get(key := table.key_of(row))
        self._write(table, key, _Change(row, is_new=bool(earlier and earlier.is_new)), row)

    def update(self, table: Table[KeyT, Any], key: KeyT, **columns: Any) -> None:
        if (row := self._known(table, key)) is None:
            return
        earlier, grows = self._own[table].get(key), table.grows
        if not earlier and [*columns] == [grows] and columns[grows] >= getattr(row, grows):
            text = (
                f"UPDATE {table.name} SET {grows} = ? WHERE {grows} < ? AND {sql.equal(table.key)}"
            )
            values = [columns[grows], columns[grows], *sql.bound(table, table.key, key)]
            self._unseen.append(Statement(text, [values]))
            return
        change = (earlier or _Change(row, {}))._replace(row=replace(row, **columns))
        if change.columns is not None:
            change = change._replace(columns={**change.columns, **columns})
        self._write(table, key, change, row)

    def remove(self, table: Table[KeyT, Any], *keys: KeyT) -> None:
        needs_row = not {*table.keys.values()} <= {*table.key}
        for key in keys:
            row = self._known(table, key) if needs_row else None
            if row or not needs_row:
                self._write(table, key, _Change(None), row)
            if table is RETURNED:
                self._returned.pop(key, None)

    def find(
        self,
        index: Index[GroupT, RowT],
        group: GroupT,
        *,
        after: int | None = None,
        upto: int | None = None,
        most: int | None = None,
        reverse: bool = False,
    ) -> list[RowT]:
        table, (where, values) = index.table, sql.within(index, group, after, upto)
        hidden = self._hidden(table)
        where += f" ORDER BY {index.rank} {'DESC' if reverse else 'ASC'}" if index.rank else ""
        where += "" if most is None else f" LIMIT {most + len(hidden):d}"
        found = self._rows(table, (where, values), sql.named(index.group, group))
        if not self._own[table]:
            return found
        found = [row for row in found if table.key_of(row) not in hidden]
        found += self._own_members(index, group, after, upto)
        if index.rank:
            rank = attrgetter(index.rank)
            found.sort(key=lambda row: (rank(row) is None, rank(row) or 0), reverse=reverse)
        return found[:most]

    def count(self, index: Index[GroupT, Any], group: GroupT, after: int | None = None) -> int:
        if self._hidden(table := index.table):
            return len(self.find(index, group, after=after))
        where, values = sql.within(index, group, after, None)
        query = f"SELECT count(*) FROM {table.name} {where}", values
        key = self._key(table, sql.named(index.group, group))
        found = self.reads.rows(query, key, is_steady=table.is_steady and bool(key))
        return sum(size for (size,) in found) + len(self._own_members(index, group, after, None))

    def clear(self, index: Index[GroupT, Any], group: GroupT, upto: int | None = None) -> None:
        self.remove(index.table, *map(index.table.key_of, self.find(index, group, upto=upto)))

    def sweep(self, index: Index[None, Any], upto: int) -> None:
        name, key = index.table.name, ", ".join(index.table.key)
        chosen = f"SELECT {key} FROM {name} WHERE {index.rank} <= ? ORDER BY {index.rank}"
        free = " FOR UPDATE SKIP LOCKED" if self.is_remote else ""
        text = f"DELETE FROM {name} WHERE ({key}) IN ({chosen} LIMIT {SWEPT_AT_ONCE}{free})"
        self._unseen.append(Statement(text, [[upto]]))

    def pot(self, key: str, start: int) -> tuple[Pot | None, list[Spend]]:
        if key in self._own[POTS] or self._own[SPENDS]:
            return super().pot(key, start)
        # The query takes in a little more, so that it also serves when the work is run again.
        first = self.reads.starts.get(key, start)
        self.reads.starts[key] = first = first if first <= start <= first + _LEEWAY else start
        query = _SPENDS_BETWEEN, (first, first, first + _LEEWAY, first + _LEEWAY, key)
        found = self.reads.rows(query, self._key(POTS, {"pot": key}))
        if not (pot := self.get(POTS, key)) or not found:
            return pot, []
        low, high = sorted((start, pot.counted_from))
        spends = (sql.row_of(SPENDS, each) for each in found)
        return pot, [spend for spend in spends if low <= spend.moment < high]

    def history(
        self, digest: str, statuses: Sequence[str], less_call: int, most: int, *, results: bool
    ) -> list[StoredCall]:
        columns, own = (*CALLS.light_columns, *["result"] * results), self._own[CALLS]
        changed = {*own, *(seq for each, seq in self._own[HISTORY] if each == digest)}
        query = (
            f"SELECT {', '.join(f'calls.{each}' for each in columns)}"
            " FROM history JOIN calls USING (seq, id) WHERE digest = ? AND seq <> ?"
            f" AND calls.status IN ({sql.marks(statuses)}) ORDER BY seq LIMIT ?"
        )
        values = digest, less_call, *statuses, most + len(self._hidden(CALLS))
        found = self.reads.rows((query, values), self._key(HISTORY, {"digest": digest}))
        calls = [sql.row_of(CALLS, each, columns) for each in found if each[0] not in changed]
        for seq in sorted(changed - {less_call}):
            may_be_filed = seq < STAND_INS.start or (digest, seq) in self._own[HISTORY]
            if may_be_filed and self.get(HISTORY, (digest, seq)):
                calls += filter(None, [self.get(CALLS, seq, whole=True)])
        calls.sort(key=attrgetter("seq"))
        return [call for call in calls if call.status in statuses][:most]

    def add_call(self, call: StoredCall, passed: Callable[[], str] | None) -> None:
        self.add(CALLS, call)
        # Nobody has heard of its id, so that key needs no version yet.
        self.written.discard(self._key(CALLS, {"id": call.id}) or "")
        if passed:
            self._passed[call.seq] = passed()

    def passed(self, uid: str) -> list[tuple[int, str]]:
        """Only the calls before a result matter, so it depends on the key of the results."""
        query = "SELECT seq, passed FROM calls WHERE session = ? AND passed IS NOT NULL"
        found = self.reads.rows((query, (uid,)), self._key(RETURNED, {"session": uid}))
        return [*found, *self._own_passed(uid)]

    def add_returned(self, uid: str, values: Callable[[], Iterable[Returned]]) -> None:
        for row in values():
            self._returned.setdefault(RETURNED.key_of(row), row)
        self.written.add(self._key(RETURNED, {"session": uid}) or "")

    def returned(self, uid: str, digest: str) -> Returned | None:
        return self.get(RETURNED, (uid, digest)) or self._returned.get((uid, digest))

    def forget_values(self, uid: str) -> None:
        self.add_returned(uid, list)
        self._returned = {key: row for key, row in self._returned.items() if row.session != uid}
        for seq, _ in self._own_passed(uid):
            del self._passed[seq]
        self._unseen += [
            Statement("DELETE FROM returned WHERE session = ?", [[uid]]),
            Statement("UPDATE calls SET passed = NULL WHERE session = ?", [[uid]]),
        ]

    def _own_passed(self, uid: str) -> list[tuple[int, str]]:
        calls = self._own_members(CALLS_BY_SESSION, uid, None, None)
        return [(call.seq, self._passed[call.seq]) for call in calls if call.seq in self._passed]

    def _rows(
        self, table: Table[Any, RowT], where: Query, known: Mapping[str, Any], whole: bool = False
    ) -> list[RowT]:
        query, key = f"{sql.select(table, whole=whole)} {where[0]}", self._key(table, known)
        found = self.reads.rows((query, where[1]), key, is_steady=table.is_steady and bool(key))
        rows = [sql.row_of(table, each) for each in found]
        self._seen.update(((table, table.key_of(row)), row) for row in rows)
        return rows

    def _known(self, table: Table[KeyT, RowT], key: KeyT) -> RowT | None:
        is_seen = key not in self._own[table] and (table, key) in self._seen
        return self._seen[table, key] if is_seen else self.get(table, key)

    def _keys_of(self, table: Table[Any, Any], known: Mapping[str, Any]) -> list[str]:
        keys = []
        for kind, column in table.keys.items():
            if not column or column in known:
                name = self.digest(known[column]) if column in table.json else known.get(column, "")
                keys.append(f"{kind}:{name[:_KEY_LENGTH]}")
        return keys

    def _key(self, table: Table[Any, Any], known: Mapping[str, Any]) -> str | None:
        """The key that covers the rows with these values, if one does."""
        return keys[0] if (keys := self._keys_of(table, known)) else None

    def _write(self, table: Table[Any, Any], key: object, change: _Change, row: object) -> None:
        known = {name: getattr(row, name) for name in table.keys.values() if name and row}
        self.written.update(self._keys_of(table, known or sql.named(table.key, key)))
        self._own[table][key] = change
        self._own_groups.clear()
        self._own_hidden.clear()

    def _hidden(self, table: Table[Any, Any]) -> set[Any]:
        """The keys of the database's rows that this transaction has changed."""
        if table not in self._own_hidden:
            self._own_hidden[table] = {key for key, it in self._own[table].items() if not it.is_new}
        return self._own_hidden[table]

    def _own_members(
        self, index: Index[Any, RowT], group: object, after: int | None, upto: int | None
    ) -> list[RowT]:
        if (groups := self._own_groups.get(index)) is None:
            groups = self._own_groups[index] = defaultdict(list)
            for row in filter(None, (change.row for change in self._own[index.table].values())):
                groups[index.group_of and index.group_of(row)].append(row)
        members = groups.get(group, [])
        if after is None and upto is None:
            return members
        return [
            row
            for row in members
            if (rank := getattr(row, index.rank)) is not None
            and (after is None or rank > after)
            and (upto is None or rank <= upto)
        ]

    def _statement(self, table: Table[Any, Any], key: object, change: _Change) -> Query:
        if change.row is None or change.columns:
            where, values = f"WHERE {sql.equal(table.key)}", sql.bound(table, table.key, key)
            if not change.columns:
                return f"DELETE FROM {table.name} {where}", values
            new = sql.stored(table, change.columns, change.columns.values())
            setting = sql.equal(change.columns, ", ")
            return f"UPDATE {table.name} SET {setting} {where}", new + values
        values = sql.values_of(table, change.row)
        if table is CALLS and change.is_new:
            return sql.insert(CALLS, "passed"), [*values, self._passed.get(change.row.seq)]
        return sql.insert(table) if change.is_new else sql.upsert(table), values
