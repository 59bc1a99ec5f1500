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
from guard.store import open_store
from guard.store.rows import (
    ApprovalRow,
    CallId,
    HistoryIndex,
    Passed,
    Pot,
    Returned,
    SessionRow,
    SignIn,
    Spend,
    StoredCall,
)
from guard.store.schema import MIGRATIONS
from worldstate_providers.exact import dumps

ODD = "a\x00b %s ? '; -- 退款"
REQUEST = {"conditions": {}, "claims": [], "rules": [], "is_whole": True, "read": {"p": ["a", "b"]}}
RECEIPT = {"decision_id": "c1", "status": "succeeded", "result_digest": "d"}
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


def session(uid, expires=100):
    return SessionRow(ODD + uid, uid, "agent", ODD, None, expires)


def call(seq, tool="pay", uid="s"):
    return StoredCall(seq, f"c{seq}", tool, uid, "started", {"args": {"n": seq, ODD: ODD}})


def returned(last):
    return Returned(last, {"call": f"c{last}", "tool": ODD, "path": "$"})


def approval(id, status="pending", expires=100, binding="b", queue="s"):
    return ApprovalRow(id, binding, queue, status, expires, "{}")


def ids(rows):
    return sorted(row.id for row in rows)


def fill(db, uid="s", seq=1):
    """Something in every table."""
    db.add_session(session(uid), [ODD])
    db.add_call(call(seq, uid=uid), REQUEST, lambda: "one two")
    db.add_label(uid, ODD, seq, None)
    db.add_returned(uid, lambda: {"value": returned(seq)})
    db.set_approval(approval(f"a{seq}", queue=uid))
    db.set_call_id(f"id{seq}", CallId("b", None, 100))
    db.add_history_index("pay", HistoryIndex(False, (uid,)))
    db.add_history([("key", seq)])
    db.add_spend(Spend(seq, "pot", 10, Decimal(seq)))
    db.set_pot("pot", Pot(0, Decimal(seq)))
    db.add_budget_use(f'["{uid}"]')
    db.revoke(uid)
    db.add_policy_event(seq, "policy", "{}")
    db.add_sign_in(uid, SignIn("b", 100))
    db.advance_clock(seq)


def contents(db):
    of_sessions = [
        *(db.session(ODD + uid) for uid in "st"),
        *(read(uid) for uid in "st" for read in (db.goal, db.labels, db.is_revoked, db.sign_in)),
        *(db.returned(uid, "value") for uid in "st"),
        *(db.passed_any(uid, 9, ["one"], 9) for uid in "st"),
        *(db.open_sessions(0, 9), db.first_labelled("s", ODD, 0), db.count_calls("s")),
    ]
    of_calls = [db.call("c1"), db.call("c2"), db.latest_call(), db.calls_to("pay", 0, 9)]
    of_calls += [list(db.history_indexes("pay")), db.call_id("id1"), db.call_id("id2")]
    of_calls += [db.history("key", EVERY_STATUS, 0, 9, results=True), db.receipt(1)]
    of_budgets = db.pot("pot"), db.amounts_between("pot", 0, 99), db.spends_of(1), db.budget_uses()
    of_approvals = db.approvals(), db.pending_approvals("b", 0), db.granted_approvals("s")
    others = db.policy_events("policy", 9, 9), db.latest_policy_event(), db.clock()
    return of_sessions, of_calls, of_budgets, of_approvals, others


@contextmanager
def undone(store):
    with suppress(ZeroDivisionError), store.transaction() as transaction:
        yield transaction
        raise ZeroDivisionError


def test_a_transaction_that_raises_leaves_nothing(opened):
    with opened.transaction() as db:
        fill(db)
    with undone(opened) as db:  # Even a read may make a back end do work that it had put off.
        before = contents(db)
    with undone(opened) as db:
        fill(db, "t", 2)
        db.set_result(1, "true", RECEIPT)
        db.set_status(1, "failed")
        db.set_body(1, {"args": {}})
        db.set_approval(approval("a1", "granted"))
        db.set_returned("s", "value", returned(7))
        db.prolong_session("s", 500)
        db.remove_history([("key", 1)])
        db.remove_spends(1)
        db.remove_session("s")
        db.remove_expired_call_ids(100, 9)
        db.remove_expired_sign_ins(100)
        assert contents(db) != before
    with opened.reading() as db:
        assert contents(db) == before


def test_sessions_expire_at_their_moment_and_in_order(db):
    for uid, expires in [("a", 10), ("b", 20), ("c", 30)]:
        db.add_session(session(uid, expires), [""])
    db.prolong_session("a", 40)
    db.set_goal("a", ["one", ODD])
    assert db.session(ODD + "a") == db.session_by_uid("a") == session("a", 40)
    assert (db.session("a"), db.goal("a")) == (None, ["one", ODD])
    assert (db.expired_sessions(19, 9), db.expired_sessions(20, 9)) == ([], [session("b", 20)])
    assert len(db.expired_sessions(40, 2)) == db.count_open_sessions(20) == 2
    assert [each.uid for each in db.open_sessions(0, 2)] == ["a", "c"]


def test_a_session_takes_its_facts_with_it_but_not_its_calls_or_spends(db):
    fill(db)
    fill(db, "t", 2)
    db.remove_session("s")
    for uid, left in [("s", False), ("t", True)]:
        facts = db.session_by_uid(uid), db.session(ODD + uid), db.goal(uid), db.labels(uid)
        facts += db.returned(uid, "value"), db.passed_size(uid, 9)
        assert [bool(each) for each in facts] == [left] * 6
    assert (ids(db.approvals()), db.call("c1")) == (["a2"], call(1))
    assert sorted(db.amounts_between("pot", 0, 99)) == [1, 2]


def test_a_label_names_the_first_other_call_that_gave_it(db):
    for seq, expires in [(1, 10), (2, None)]:
        db.add_call(call(seq, ODD), REQUEST, None)
        db.add_label("seal", ODD, seq, expires)
        db.add_label("seal", ODD, seq, expires)
    assert [db.first_labelled("seal", ODD, less) for less in (0, 1)] == [("c1", ODD), ("c2", ODD)]
    assert db.first_labelled("seal", "other", 0) is db.first_labelled("other", ODD, 0) is None
    db.remove_expired_labels(10)
    assert (db.first_labelled("seal", ODD, 2), db.labels("seal")) == (None, {ODD})


def test_a_returned_value_keeps_its_first_origin(db):
    db.add_returned("s", lambda: {"a": returned(1)})
    db.add_returned("s", lambda: {"a": returned(2), "b": returned(2)})
    assert [db.returned("s", each) for each in "abc"] == [returned(1), returned(2), None]
    db.set_returned("s", "b", returned(3))
    db.add_returned("s", lambda: {"b": returned(4), "c": returned(4)})
    assert [db.returned("s", each) for each in "bc"] == [returned(3), returned(4)]
    assert db.returned("other", "a") is None


def test_passed_text_is_searched_up_to_a_call(db):
    for seq, (uid, text) in enumerate([("s", "a 退"), ("t", "a b"), ("s", "b c"), ("s", "a b")], 1):
        db.add_call(call(seq, uid=uid), REQUEST, lambda text=text: text)
    assert (db.passed_size("s", 3), db.count_calls("s")) == (6, 3)
    assert [db.has_passed_all("s", last, ["a", "b"]) for last in (3, 4)] == [False, True]
    assert db.passed_any("s", 3, ["退", "z"], 9) == [Passed("a 退", call(1).body["args"])]
    assert [len(db.passed_any("s", 4, ["a", "c"], most)) for most in (2, 9)] == [2, 3]


def test_a_call_is_kept_exactly(db):
    assert (db.latest_call(), db.call("c1")) == (0, None)
    db.add_call(call(1, ODD, None), REQUEST, None)
    assert (db.latest_call(), db.request(1), db.receipt(1)) == (1, REQUEST, None)
    body, result = {"args": {"n": Decimal("0.10")}}, {ODD: [10**30, Decimal("1.50"), None]}
    db.set_body(1, body)
    db.set_status(1, "succeeded")
    db.set_result(1, dumps(result), RECEIPT)
    db.add_history([("key", 1)])
    changed = replace(call(1, ODD, None), body=body, status="succeeded")
    assert (db.call("c1"), db.receipt(1)) == (changed, RECEIPT)
    assert db.history("key", EVERY_STATUS, 0, 9, results=True) == [(changed, result)]
    assert db.history("key", EVERY_STATUS, 0, 9, results=False) == [(changed, None)]


def test_history_is_oldest_first_and_filtered_before_it_is_cut(db):
    def listed(statuses=EVERY_STATUS, less=0, most=9):
        return [each.seq for each, _ in db.history("key", statuses, less, most, results=False)]

    for seq in range(1, 6):
        db.add_call(call(seq, "other" if seq == 2 else "pay"), REQUEST, None)
    db.add_history([("key", 4), ("key", 1), ("key", 3), ("other", 5)])
    db.set_status(4, "succeeded")
    assert (listed(), listed(less=1, most=1), listed(["succeeded"], most=1)) == (
        [1, 3, 4],
        [3],
        [4],
    )
    db.remove_history([("key", 3), ("key", 5)])
    assert listed() == [1, 4]
    assert [each.seq for each in db.calls_to("pay", 1, 2)] == [3, 4]
    indexes = {HistoryIndex(True, ()), HistoryIndex(False, ("a", ODD))}
    for index in indexes:
        db.add_history_index(ODD, index)
    assert (set(db.history_indexes(ODD)), list(db.history_indexes("pay"))) == (indexes, [])


def test_spends_are_found_by_call_and_by_time(db):
    tiny = Decimal("1e-100")
    spends = [Spend(1, "a", 20, tiny), Spend(1, "b", 20, Decimal(5)), Spend(2, "a", 10, Decimal(7))]
    for spend in spends:
        db.add_spend(spend)
    assert sorted(db.spends_of(1), key=lambda each: each.pot) == spends[:2]
    assert [db.amounts_between("a", *span) for span in [(10, 20), (11, 21)]] == [[7], [tiny]]
    db.remove_spends(1)
    assert db.spends_of(1) == db.amounts_between("b", 0, 99) == []
    for pot in (Pot(-(2**62), tiny), Pot(5, Decimal(10**40))):
        db.set_pot("a", pot)
        assert (db.pot("a"), db.pot("b")) == (pot, None)
    for use in ("[1]", "[2]", "[1]"):
        db.add_budget_use(use)
    assert sorted(db.budget_uses()) == ["[1]", "[2]"]


def test_approvals_are_found_by_status_until_they_are_removed(db):
    for row in [approval("late", expires=10), approval("due"), approval("other", binding="c")]:
        db.set_approval(row)
    db.set_approval(approval("far", queue="t", binding="d"))
    assert (ids(db.pending_approvals("b", 10)), db.count_pending_approvals("s", 10)) == (["due"], 2)
    db.set_approval(approval("late", "granted", 10))
    db.set_approval(standing := approval("due", "standing", None))
    assert ids(db.granted_approvals("s")) == ["due", "late"]
    assert (db.pending_approvals("b", 0), db.count_pending_approvals("s", 0)) == ([], 1)
    db.remove_expired_approvals(100)
    assert (db.approvals(), db.approval("due"), db.approval("late")) == ([standing], standing, None)


def test_call_ids_and_sign_ins_are_removed_when_they_expire(db):
    for name, expires in [("a", 1), ("b", 2), ("c", 3), ("d", None), ("a", 9)]:
        db.set_call_id(name, CallId("binding", name, expires))
    db.remove_expired_call_ids(3, 1)
    assert [name for name in "abcd" if db.call_id(name)] == ["a", "c", "d"]
    db.remove_expired_call_ids(9, 9)
    assert list(filter(None, map(db.call_id, "abcd"))) == [CallId("binding", "d", None)]
    for expires, name in enumerate("abc"):
        db.add_sign_in(name, SignIn(name, expires))
    db.remove_expired_sign_ins(0)
    db.remove_sign_in("b")
    assert list(map(db.sign_in, "abc")) == [None, None, SignIn("c", 2)]


def test_policy_events_are_newest_first(db):
    for policy in "abaa":
        db.add_policy_event(seq := db.latest_policy_event() + 1, policy, str(seq))
        db.add_policy_text("revision", ODD)
    assert (db.policy_events("a", 9, 2), db.policy_events("a", 3, 9)) == (["4", "3"], ["1"])
    assert db.policy_text("revision") == ODD


def test_the_clock_never_goes_back(db):
    for second, expected in [(100, 100), (99, 100), (1000, 1000)]:
        db.advance_clock(second)
        assert db.clock() == expected


def test_a_digest_is_the_stores_own_and_knows_no_spelling_of_a_number(db):
    assert db.digest({"a": 1, "b": Decimal("2.50")}) == db.digest({"b": Decimal("2.5"), "a": 1})
    assert len({db.digest(1), db.digest("1"), db.digest(True), db.digest([1])}) == 4
    with open_store(None).transaction() as other:
        assert other.digest(1) != db.digest(1)


def test_threads_lose_no_update(opened):
    def spend(_):
        with opened.transaction() as db:
            total = (db.pot("pot") or Pot(0, 0)).total
            threading.Event().wait(0.0001)
            db.set_pot("pot", Pot(0, Decimal(total + 1)))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(spend, range(100)))
    with opened.reading() as db:
        assert db.pot("pot").total == 100


def test_a_store_is_never_wrongly_said_to_be_unchanged(opened, url):
    with opened.transaction() as first:
        first.revoke("a")
    with opened.transaction() as reader:
        reader.is_revoked("a")
    with undone(opened) as db:
        db.revoke("b")
    assert opened.is_unchanged_since(first.mark) == (url == "memory")
    with opened.transaction() as last:
        last.revoke("c")
    assert not opened.is_unchanged_since(first.mark)
    assert not opened.is_unchanged_since(reader.mark)
    opened.close()
    assert not opened.is_unchanged_since(last.mark)
    with pytest.raises(StoreError, match="closed"), opened.transaction():
        pass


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
            db.revoke("a")
            has_written.set()
            has_forked.wait(60)

    with ThreadPoolExecutor(1) as threads:
        threads.submit(write)
        has_written.wait(60)
        if not (child := os.fork()):
            is_clean = False
            try:
                with store.reading() as db:
                    is_clean = not db.is_revoked("a")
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
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Constant) and names_a_table.search(str(node.value))
    }
    assert holders == {"store"}
