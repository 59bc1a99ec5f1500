"""What every back end must do: the same tests on memory, SQLite and PostgreSQL."""

import ast
import gc
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from pathlib import Path

import pytest
from msgspec.structs import replace

import guard
from guard import Guard, StoreError
from guard.api.core import core_of
from guard.store import open_store, rows
from guard.store.schema import MIGRATIONS
from guard.store.table import Index, Table

ODD = "a\x00b %s ? '; -- 退款"
REQUEST = {"conditions": {}, "claims": [], "rules": [], "is_whole": True, "read": {"p": ["a", "b"]}}
RECEIPT = {"decision_id": "c1", "status": "succeeded", "result_digest": "d"}
TABLES, INDEXES = ([e for e in vars(rows).values() if type(e) is kind] for kind in (Table, Index))
EVERY_STATUS = "started", "succeeded", "failed"


@pytest.fixture(params=["memory", "sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "postgresql":
        return request.getfixturevalue("postgresql").new_database()
    return "memory" if request.param == "memory" else f"sqlite:///{tmp_path}/g?synchronous=normal"


@pytest.fixture
def opened(url):
    with closing(open_store(url)) as store:
        yield store


@pytest.fixture
def db(opened):
    with opened.transaction() as transaction:
        yield transaction


def call(seq, uid="s", tool="pay"):
    return rows.StoredCall(seq, f"c{seq}", tool, uid, "started", {"args": {ODD: ODD}}, REQUEST)


def returned(digest, last, uid="s"):
    return rows.Returned(uid, digest, last, {"call": f"c{last}", "tool": ODD, "path": "$"})


def samples(n):
    """A row for every table. Those of two numbers differ in their keys, and share some groups."""
    name, expires = f"n{n}", None if n == 3 else 10 * n
    return {
        rows.SESSIONS: rows.Session(name, name, 10 * n, {"id": ODD}, [ODD]),
        rows.LABELS: rows.Label("s", ODD, n, expires),
        rows.RETURNED: returned(name, n),
        rows.REVOKED_SEALS: rows.RevokedSeal(name),
        rows.CALLS: replace(call(n, tool=ODD), result="[1.50]", receipt=RECEIPT),
        rows.CALL_IDS: rows.CallId(name, "b", None, expires),
        rows.TOOLS: rows.Tool(f"{ODD}{n}", [ODD], {ODD: [[]]}, [ODD]),
        rows.TALLIES: rows.Tally(f"key{n}", n, 0, n, [[0, [None, 1, 2], 3]]),
        rows.SECRECY: rows.Setting(name, "secret"),
        rows.HISTORY: rows.HistoryEntry("key", n, f"c{n}", n % 2, n, n),
        rows.POTS: rows.Pot(name, -(2**62), Decimal("1e-100") if n == 1 else 10**2000, n, expires),
        rows.SPENDS: rows.Spend(n, "pot", -n, Decimal("0.10") * (n - 1)),
        rows.BUDGET_USES: rows.BudgetUse(name, "[]"),
        rows.APPROVALS: rows.Approval(name, "b", "s", "pending", expires, "{}"),
        rows.SECRETS: rows.Secrets(n, "s", expires, {"call": name, "tool": ODD, "paths": []}),
        rows.NOTIFICATIONS: rows.Notification(name, "r", n, 10 * n, 0, "{}"),
        rows.POLICY_EVENTS: rows.PolicyEvent(n, "policy", "{}"),
        rows.POLICY_TEXTS: rows.PolicyText(name, ODD),
        rows.SIGN_INS: rows.SignIn(name, "b", 10 * n),
        rows.SETTINGS: rows.Setting(name, "1"),
    }


def fill(db, *numbers):
    for number in numbers:
        for table, row in samples(number).items():
            db.add(table, row)


def found(db, index, row, **bounds):
    """The keys in the group of a row."""
    group = index.group_of and index.group_of(row)
    return list(map(index.table.key_of, db.find(index, group, **bounds)))


def contents(db):
    made = [samples(number) for number in range(1, 5)]
    by_key = [db.get(t, t.key_of(each[t]), whole=True) for t in TABLES for each in made]
    by_index = [found(db, index, each[index.table]) for index in INDEXES for each in made]
    searched = sorted(db.passed("s"))
    return by_key, [set(keys) for keys in by_index], searched, db.returned("s", "late")


@contextmanager
def undone(store):
    with suppress(ZeroDivisionError), store.transaction() as transaction:
        yield transaction
        raise ZeroDivisionError


def test_every_table_keeps_its_rows_exactly(db):
    fill(db, 1, 2)
    for table in TABLES:
        first, second, third = (samples(number)[table] for number in (1, 2, 3))
        keys = [table.key_of(row) for row in (first, second, third)]
        assert [db.get(table, key, whole=True) for key in keys] == [first, second, None]
        db.put(table, first)
        db.put(table, third)
        db.remove(table, keys[1], keys[1])
        assert [db.get(table, key, whole=True) for key in keys] == [first, None, third]
        kept = [row for row in db.scan(table) if table.key_of(row) in keys]
        assert sorted(kept, key=table.key_of) == [first, third]


def test_every_index_finds_counts_and_clears_as_a_plain_filter_would(opened):
    with opened.transaction() as db:
        fill(db, 2, 1, 4, 3)
    for index in INDEXES:
        table, first = index.table, samples(1)[index.table]
        group = index.group_of and index.group_of(first)
        made = (samples(number)[table] for number in range(1, 5))
        members = [row for row in made if (index.group_of and index.group_of(row)) == group]
        ranks = {table.key_of(row): getattr(row, index.rank, None) for row in members}
        ranked = sorted((key for key in ranks if ranks[key] is not None), key=ranks.get)
        with undone(opened) as db:
            assert set(found(db, index, first)) == set(ranks)
            assert db.count(index, group) == len(ranks)
            for at, key in enumerate(ranked, 1):
                assert found(db, index, first, upto=ranks[key]) == ranked[:at]
                assert found(db, index, first, after=ranks[key], most=2) == ranked[at:][:2]
                assert found(db, index, first, upto=ranks[key], most=1, reverse=True) == [key]
                assert db.count(index, group, ranks[key]) == len(ranked) - at
            if ranked:
                db.clear(index, group, upto=ranks[ranked[1]])
                assert set(found(db, index, first)) == set(ranks) - set(ranked[:2])
            db.clear(index, group)
            assert (found(db, index, first), len(db.scan(table))) == ([], 4 - len(ranks))


def test_reads_that_are_fetched_together_give_what_they_would_alone(opened):
    def read(db):
        listed = [db.history(key, EVERY_STATUS, 0, 2, results=True) for key in ("key", "other")]
        bounded = [db.find(rows.HISTORY_BY_DIGEST, "key", upto=n, reverse=True) for n in (2, 4)]
        return contents(db), listed, bounded, [db.pot(name, 0) for name in ("n1", "n2", "none")]

    with opened.transaction() as db:
        fill(db, 2, 1, 4, 3)
    with opened.reading() as db:
        alone = read(db)
    with opened.reading() as db:
        db.prefetch(lambda: (read(db), db.remove(rows.REVOKED_SEALS, "n1")))
        assert read(db) == alone


def test_a_changed_row_moves_in_its_indexes(db):
    fill(db, 1, 2)
    db.update(rows.APPROVALS, "n1", expires=99)
    db.update(rows.APPROVALS, "missing", expires=1)
    pending = db.find(rows.APPROVALS_BY_STATUS, ("s", "pending"))
    assert [(each.id, each.expires) for each in pending] == [("n2", 20), ("n1", 99)]
    db.put(rows.APPROVALS, granted := replace(pending[0], status="granted"))
    assert db.find(rows.APPROVALS_BY_BINDING, ("b", "pending")) == pending[1:]
    assert db.find(rows.APPROVALS_BY_BINDING, ("b", "granted")) == [granted]
    db.update(rows.CALLS, 1, status="failed", body={"args": {}})
    changed = replace(samples(1)[rows.CALLS], status="failed", body={"args": {}})
    assert db.get(rows.CALLS, 1, whole=True) == changed
    assert (db.last_seq(rows.CALLS), db.last_seq(rows.POLICY_EVENTS)) == (2, 2)


def test_a_key_is_added_only_once(opened):
    with pytest.raises(StoreError), opened.transaction() as db:
        db.add(rows.REVOKED_SEALS, rows.RevokedSeal("a"), rows.RevokedSeal("a"))
    with opened.reading() as db:
        assert (db.scan(rows.REVOKED_SEALS), db.last_seq(rows.CALLS)) == ([], 0)


def test_a_transaction_that_raises_leaves_nothing(opened):
    with opened.transaction() as db:
        fill(db, 1, 2)
        db.add_call(call(3), lambda: "a")
        db.add_returned("s", lambda: [returned("late", 1)])
    with undone(opened) as db:  # Even a read may make a back end do work that it had put off.
        before = contents(db)
    with undone(opened) as db:
        fill(db, 4)
        db.update(rows.SESSIONS, "n2", expires=5, goal=[])
        db.put(rows.APPROVALS, replace(samples(2)[rows.APPROVALS], status="used"))
        for table, row in samples(1).items():
            db.remove(table, table.key_of(row))
        db.forget_values("s")
        assert contents(db) != before
    with opened.reading() as db:
        assert contents(db) == before
    assert before[2:] == ([(3, "a")], returned("late", 1))


def test_a_returned_value_keeps_its_first_origin(db):
    db.add_returned("s", lambda: [returned("a", 1)])
    db.add_returned("s", lambda: [returned("a", 2), returned("b", 2)])
    assert [db.returned("s", each) for each in "abc"] == [returned("a", 1), returned("b", 2), None]
    db.add_returned("s", lambda: [returned("b", 3), returned("c", 3)])
    assert [db.returned("s", each) for each in "bc"] == [returned("b", 2), returned("c", 3)]
    assert db.returned("other", "a") is None


def test_passed_text_is_kept_until_it_is_forgotten(db):
    for seq, (uid, text) in enumerate([("s", "a 退"), ("t", "a b"), ("s", "b c"), ("s", "a b")], 1):
        db.add_call(call(seq, uid), lambda text=text: text)
        db.add_returned(uid, lambda uid=uid: [returned("a", 1, uid)])
    assert sorted(db.passed("s")) == [(1, "a 退"), (3, "b c"), (4, "a b")]
    db.forget_values("s")
    assert (db.passed("s"), db.returned("s", "a"), db.passed("t")) == ([], None, [(2, "a b")])
    assert (db.count(rows.CALLS_BY_SESSION, "s"), db.returned("t", "a").session) == (3, "t")


def test_history_is_oldest_first_and_filtered_before_it_is_cut(db):
    def listed(statuses=EVERY_STATUS, less=0, most=9):
        return [each.seq for each in db.history("key", statuses, less, most, results=False)]

    for seq in range(1, 6):
        db.add_call(call(seq), None)
    db.add(
        rows.HISTORY,
        *(rows.HistoryEntry("key", seq, f"c{seq}", 1, None, None) for seq in (4, 1, 3)),
    )
    db.add(rows.HISTORY, rows.HistoryEntry("other", 5, "c5", 1, None, None))
    db.update(rows.CALLS, 4, status="succeeded", result="7")
    assert (listed(), listed(less=1, most=1)) == ([1, 3, 4], [3])
    assert [each.result for each in db.history("key", ["succeeded"], 0, 1, results=True)] == ["7"]


def test_a_digest_is_the_stores_own_and_knows_no_spelling_of_a_number(db):
    assert db.digest({"a": 1, "b": Decimal("2.50")}) == db.digest({"b": Decimal("2.5"), "a": 1})
    assert len({db.digest(1), db.digest("1"), db.digest(True), db.digest([1])}) == 4
    with open_store(None).transaction() as other:
        assert other.digest(1) != db.digest(1)


def test_threads_lose_no_update(opened):
    def spend(db):
        total = (db.get(rows.POTS, "pot") or rows.Pot("pot", 0, 0, 0, None)).total
        threading.Event().wait(0.0001)
        db.put(rows.POTS, rows.Pot("pot", 0, total + 1, 0, None))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(opened.run, [spend] * 100))
    with opened.reading() as db:
        assert db.get(rows.POTS, "pot").total == 100


def test_a_store_is_never_wrongly_said_to_be_unchanged(opened, url):
    with opened.transaction() as first:
        first.put(rows.REVOKED_SEALS, rows.RevokedSeal("a"))
    with opened.transaction() as reader:
        reader.get(rows.REVOKED_SEALS, "a")
    with undone(opened) as db:
        db.put(rows.REVOKED_SEALS, rows.RevokedSeal("b"))
    assert opened.is_unchanged_since(first.mark) == (url == "memory")
    with opened.transaction() as last:
        last.put(rows.REVOKED_SEALS, rows.RevokedSeal("c"))
    assert not opened.is_unchanged_since(first.mark)
    assert not opened.is_unchanged_since(reader.mark)
    opened.close()
    assert not opened.is_unchanged_since(last.mark)
    with pytest.raises(StoreError, match="closed"), opened.transaction():
        pass


def test_a_session_takes_its_facts_with_it_but_not_its_calls_or_spends(url):
    read = {"name": "read", "action": "allow", "spend": {"reads": 1}}
    read["returns"] = {"trusted": ["$"], "labels": ["private"]}
    send = {"name": "send", "action": "ask", "preconditions": ["trusted(args.to)"]}
    policy = {"budgets": {"reads": {"limit": 5}}, "agents": [{"id": "*", "tools": [read, send]}]}

    def sizes():
        tables = rows.SESSIONS, rows.LABELS, rows.RETURNED, rows.APPROVALS, rows.CALLS, rows.SPENDS
        with core_of(gate).runtime.store.reading() as db:
            return [len(db.scan(table)) for table in tables]

    with Guard(policy, store=url) as gate:
        with gate.session(goal="Read") as chat:
            gate.record_result(chat.decide("read").decision_id, "succeeded", "ann@shop.example")
            assert chat.decide("send", {"to": "ann@shop.example"}).reason == "approval_required"
            assert sizes() == [1] * 6
        assert sizes() == [0, 0, 0, 0, 1, 1]


def test_a_host_cannot_change_history_through_what_it_passed_or_got(url):
    entry = {"name": "send", "action": "allow", "ask_if": ["args.to == []"]}
    entry["forbid_if"] = ["any('ann' in each.args.to for each in started.send())"]
    with Guard({"agents": [{"id": "*", "tools": [entry]}]}, store=url) as gate:
        allowed = gate.decide("send", {"to": (to := ["ann"])})
        to.clear()
        allowed._outcome.redacted.case.call.arguments["to"].clear()
        assert gate.decide("send", {"to": ["bob"]}).reason == "forbidden"


def strings_in(root):
    """Every text that can be reached from an object, through data and closures alike."""
    seen, stack = {}, [root]
    while stack:
        if id(item := stack.pop()) not in seen and not isinstance(item, (type, type(os))):
            seen[id(item)] = item
            if isinstance(item, type(strings_in)):
                stack += [cell.cell_contents for cell in item.__closure__ or ()]
            else:
                stack += [*gc.get_referents(item), *(item if type(item) is dict else ())]
    return "\n".join(each for each in seen.values() if isinstance(each, str))


def test_memory_keeps_no_redacted_value_even_for_work_that_it_puts_off():
    card, token, visible = "4111111111111111", "tok-9f8e7d6c5b4a", "order-5555555555"
    entry = {"action": "allow", "returns": {"trusted": ["$.*"]}, "redact": ["card"]}
    pay = {**entry, "name": "pay", "spend": {"cards": 1}, "ask_if": ["args.order != ''"]}
    send = {"name": "send", "action": "allow", "preconditions": ["trusted(args.to)"]}
    policy = {
        "budgets": {"cards": {"limit": 5, "per": ["args.card"]}},
        "agents": [{"id": "*", "tools": [pay, {**entry, "name": "login"}, send]}],
    }
    with Guard(policy, store="memory") as gate:
        chat, arguments = gate.session(goal="Pay"), {"order": visible, "card": card}
        gate.approve(chat.decide("pay", arguments).approval_id, "max")
        paid = chat.decide("pay", arguments, call_id="c1")
        gate.record_result(paid.decision_id, "succeeded", {"note": f"Charged {card}"})
        gate.record_result(chat.decide("login").decision_id, "succeeded", {"password": token})
        kept = strings_in(gate._core.runtime.store)
        assert (visible in kept, card in kept, token in kept) == (True, False, False)
        assert chat.decide("send", {"to": token}).execution_allowed


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_forked_in_the_middle_of_a_transaction_has_none_of_it():
    store, has_written, has_forked = open_store("memory"), threading.Event(), threading.Event()

    def write():
        with store.transaction() as db:
            db.put(rows.REVOKED_SEALS, rows.RevokedSeal("a"))
            has_written.set()
            has_forked.wait(60)

    with ThreadPoolExecutor(1) as threads:
        threads.submit(write)
        has_written.wait(60)
        if not (child := os.fork()):
            is_clean = False
            try:
                with store.reading() as db:
                    is_clean = not db.get(rows.REVOKED_SEALS, "a")
            finally:
                os._exit(0 if is_clean else 1)
        has_forked.set()
    assert os.waitpid(child, 0)[1] == 0


def test_only_the_store_holds_sql():
    """Elsewhere SQL is only a subject, as in a constraint, and names none of our tables."""
    tables = re.findall(r"CREATE TABLE (\w+)", str(MIGRATIONS))
    names_a_table = re.compile(rf"\b(FROM|INTO|UPDATE|JOIN) ({'|'.join(tables)}|sealguard)\b")
    root = Path(guard.__file__).parent
    holders = {
        file.relative_to(root).parts[0]
        for file in root.rglob("*.py")
        if file.parent != root / "audit/ledger"  # Its tables are its own, in a temporary file.
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Constant) and names_a_table.search(str(node.value))
    }
    assert holders == {"store"}
