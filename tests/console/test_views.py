"""What the pages read, on both kinds of store."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from guard import Guard, GuardError, SigningKey, issue_seal
from guard.server.console import index, views
from guard.server.console.views import Period, Search, Trial, Wanted, try_call
from guard.store import SqlStore
from guard.store.log_index import LogIndex
from tests.console.support import POLICY

KEY = SigningKey.generate()


@pytest.fixture
def gate(store):
    with Guard(f"{POLICY}seal_keys: [{KEY.public_key}]", store=store) as opened:
        yield opened


@pytest.fixture
def log(gate):
    return LogIndex(gate._core.runtime.store)


def everything(log, **filters):
    found, page = [], {}
    while True:
        answer = views.search(log, Search(**filters, **page))
        found += answer["decisions"]
        if answer["next"] is None:
            return found
        page = {"before": answer["next"]}


def test_words_are_plain_text_in_any_case(gate, log):
    notes = ["100% Äpfel", "100x", "a_b!", "axb", "退款\x00'\"", "back\\slash"]
    for note in notes:
        gate.decide("refund", {"amount": 1, "note": note}, user="Ann\x00")
    for at, words in enumerate(["0% äPFEL", "100X ann", "a_b!", "axb", "退款\x00'\"", "k\\s"]):
        assert [each["seq"] for each in everything(log, words=words)] == [at + 4], words


def test_filters_and_counts(gate, log):
    session = gate.session(session="chat")
    allowed = session.decide("refund", {"amount": 1})
    gate.revalidate(allowed.decision_id)
    gate.decide("refund", {"amount": 101})
    gate.decide("refund", {"amount": 101}, dry_run=True)
    gate.decide("wire", {"pin": "secret"})
    gate.handle("not json")
    assert len(everything(log, decision="deny")) == len(everything(log, session="chat")) == 2
    assert [each["tool"] for each in everything(log, reason="invalid_input")] == [None]
    assert everything(log, words="secret") == []
    counts = views.overview(log, Period(), datetime.now(UTC))
    assert sum(calls for *_, calls in counts["hours"]) == 4
    tools = [("refund", "allow", 1), ("refund", "deny", 1), ("wire", "step_up", 1)]
    assert sorted(counts["tools"]) == tools
    assert views.overview(log, Period(), datetime.now(UTC) + timedelta(days=2))["hours"] == []


@pytest.fixture
def in_small_steps(monkeypatch):
    monkeypatch.setattr(index, "_CHUNK", 3)
    monkeypatch.setattr(index, "_SECONDS_AT_ONCE", -1)
    monkeypatch.setattr(views, "_SEARCHED_AT_ONCE", 7)


@pytest.mark.usefixtures("in_small_steps")
def test_a_search_skips_nothing_while_the_index_has_a_gap(gate, log):
    made = []
    for _ in range(2):
        made += [gate.decide("refund", {"amount": 1}).audit["seq"] for _ in range(25)]
        assert index.catch_up(log).size > 0
        assert [each["seq"] for each in everything(log, limit=20)] == made[::-1]


@pytest.mark.usefixtures("in_small_steps")
def test_workers_that_index_at_once_count_each_decision_once(gate, log, store):
    def work(_):
        with closing(LogIndex(SqlStore(store))) as own:
            while index.catch_up(own).size:
                pass

    for _ in range(40):
        gate.decide("refund", {"amount": 1})
    with ThreadPoolExecutor() as threads:
        list(threads.map(work, range(4)))
    assert views.overview(log, Period(), datetime.now(UTC))["tools"] == [("refund", "allow", 40)]


def test_a_decision_is_held_to_its_hash(gate, log):
    made = gate.decide("refund", {"amount": 1})
    gate.record_result(made.decision_id, "succeeded")
    found = views.one(log, Wanted(id=made.decision_id))
    assert found == views.one(log, Wanted(id=str(made.audit["seq"])))
    assert found["is_intact"]
    assert [each["status"] for each in found["related"]] == ["succeeded"]
    with gate._core.runtime.store.locked() as transaction:
        transaction.run("UPDATE audit SET body = replace(body, ?, ?)", '"amount":1', '"amount":2')
    assert not views.one(log, Wanted(id=made.decision_id))["is_intact"]
    with pytest.raises(GuardError, match="no such decision"):
        views.one(log, Wanted(id="1"))


def test_a_dry_run_that_cannot_be_read_is_not_counted(gate, log):
    for slip in ({"claims": [{"status": "verified"}]}, {"session": "never-opened"}):
        assert gate.handle({"tool": "pay", "dry_run": True, **slip})["reason"] == "invalid_input"
    assert [each["dry_run"] for each in everything(log)] == [True, True]
    assert views.overview(log, Period(), datetime.now(UTC))["hours"] == []


def test_a_decision_comes_without_the_goal_that_it_read(store):
    entry = "{name: mail, action: allow, preconditions: [from_goal(args.to)]}"
    with Guard(f"agents: [{{id: '*', tools: [{entry}]}}]", store=store) as gate:
        made = gate.session(goal="Mail bob my diagnosis").decide("mail", {"to": "bob"})
        found = str(views.one(LogIndex(gate._core.runtime.store), Wanted(id=made.decision_id)))
    assert "stands in the goal" in found
    assert "diagnosis" not in found


def test_budgets_show_the_gates_own_totals(gate, log):
    gate.decide("pay", {"amount": Decimal("0.1"), "note": "ANN "})
    released = gate.decide("pay", {"amount": 50, "note": "ann"})
    gate.record_result(released.decision_id, "failed")
    sealed = gate.session(seal=issue_seal(KEY, goal="Pay Ann", budgets={"pot": 5}))
    sealed.decide("pay", {"amount": Decimal("0.2"), "note": "ann"})
    [budget] = views.budgets(gate._core.runtime.store, log, gate._core.policy, datetime.now(UTC))[
        "budgets"
    ]
    pots = sorted((each["spent"], each["limit"], each.get("per")) for each in budget["pots"])
    assert pots == [(Decimal("0.2"), 5, None), (Decimal("0.3"), 100, ["ann"])]
    for with_goals, goal in ((True, "Pay Ann"), (False, None)):
        [listed] = views.sessions(
            gate._core.runtime.store, datetime.now(UTC), with_goals=with_goals
        )["sessions"]
        assert (listed["goal"], listed["sealed"], listed["calls"]) == (goal, True, 1)


def test_the_playground_reads_no_file_that_a_draft_names_and_logs_nothing(gate, log, tmp_path):
    claims = tmp_path / "claims.yaml"
    claims.write_text("claims: [{predicate: authenticated, status: verified}]")
    draft = f"{POLICY}evidence_routes: {{authenticated: {{type: file, path: {claims}}}}}"
    with Guard(draft, store="memory") as real:
        assert real.decide("secure").decision == "allow"
    answer = try_call(
        gate._core, gate._core.runtime.read(Trial, {"draft": draft, "tool": "secure"})
    )
    assert answer["decision"] == "step_up"
    assert answer["lacks"] == [{"kind": "evidence", "detail": "authenticated"}]
    assert everything(log) == []
