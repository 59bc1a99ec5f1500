"""`since`, `last`, `by` and `within`, which go by the store's order and never by the clock."""

import pytest

from guard import PolicyError
from guard.runtime.recorder import Recorder
from guard.store.reads import Reads
from tests.sessions import long_history
from tests.sessions.support import policy, statements

APPROVED = "done.approve(po=args.po).since(started.amend(po=args.po))"
AMENDED = "started.amend(po=args.po).since(done.approve(po=args.po))"
LOW = 'last.check(po=args.po).result == "low"'
TOOLS = "approve", "amend", "check"


@pytest.fixture(params=["memory", "sqlite", "postgresql"])
def store(request, database):
    if request.param == "postgresql":
        return request.getfixturevalue("postgresql").new_database()
    return database if request.param == "sqlite" else "memory"


def rules(*preconditions, forbid_if=(), **keys):
    pay = {"name": "pay", "preconditions": [*preconditions], "forbid_if": [*forbid_if]}
    return policy(*TOOLS, pay, **keys)


def play(gate, story, po="a1", **request):
    """`amend` runs whole, `amend(` begins, and `amend)` ends the oldest. `=` gives the result."""
    running = []
    for word in story.split():
        word, _, result = word.partition("=")
        tool = word.strip("()")
        if not word.endswith(")"):
            decision = gate.decide(tool, {"po": po, "amount": 10}, **request)
            running.append((tool, decision.decision_id))
        if not word.endswith("("):
            calls = [each for each in running if each[0] == tool]
            running.remove(call := calls[0 if word.endswith(")") else -1])
            is_status = result in ("failed", "unknown")
            gate.record_result(call[1], result if is_status else "succeeded", result=result)


def pay(gate, po="a1", **request):
    return gate.decide("pay", {"po": po, "amount": 10}, dry_run=True, **request)


STORIES = {
    "approve": True,
    "approve amend": False,
    "approve amend approve": True,
    "approve amend(": False,
    "amend( approve": False,
    "amend( approve amend)": False,
    "approve( amend approve)": False,
    "amend( approve( amend) approve)": False,
    "amend( approve amend) approve": True,
    "amend approve(": False,
    "approve amend=failed": True,
    "approve amend=unknown": False,
    "amend approve=failed": False,
}


@pytest.mark.parametrize("spelling", [rules(APPROVED), rules(forbid_if=[AMENDED])])
def test_only_an_approval_that_began_after_every_amendment_ended_stands(make, store, spelling):
    gate = make(spelling, store)
    for story in STORIES:
        play(gate, story, po=story)
    assert {story: pay(gate, story).execution_allowed for story in STORIES} == STORIES


def test_a_rule_that_is_added_later_knows_the_order_of_earlier_calls(make, database):
    before = make(rules(), database)
    for story in STORIES:
        play(before, story, po=story)
    play(before, "check=low check=failed")
    after = make(rules(APPROVED), database)
    assert {story: pay(after, story).execution_allowed for story in STORIES} == STORIES
    assert "latest call failed" in statements(pay(make(rules(LOW), database)))


def test_nodes_with_skewed_clocks_agree_on_the_order(make, database, clock):
    gate = make(rules(APPROVED), database)
    play(gate, "approve", now="2030-03-01T15:00:00Z")
    play(make(rules(APPROVED), database), "amend", now="2030-03-01T09:00:00Z")
    assert pay(gate).reason == "precondition_contradicted"
    play(gate, "approve", now="2030-03-01T08:00:00Z")
    assert pay(gate).execution_allowed


def test_a_respelt_amendment_voids_and_a_respelt_approval_clears_nothing(make):
    for gate in (make(rules(APPROVED)), make(rules(forbid_if=[AMENDED]))):
        play(gate, "approve")
        play(gate, "amend approve", po=" A1")
        assert not pay(gate).execution_allowed


def test_a_count_that_may_do_either_is_unknown_while_calls_overlap(make):
    gate = make(rules(f"len({APPROVED}) == 1"))
    play(gate, "approve amend approve")
    play(gate, "approve( amend approve) approve", po="b2")
    assert [pay(gate, po).reason for po in ("a1", "b2")] == ["allowed", "invalid_input"]


def test_a_payment_uses_up_its_approval_but_not_against_itself(make, store):
    gate = make(rules("done.approve(po=args.po).since(started.pay(po=args.po))"), store)
    play(gate, "approve")
    first = gate.decide("pay", {"po": "a1"})
    assert not pay(gate).execution_allowed
    assert gate.revalidate(first.decision_id).valid


def test_no_call_comes_after_itself(make):
    gate = make(rules("len(started.check().since(done.check())) < 2"))
    play(gate, "check check=unknown")
    assert pay(gate).execution_allowed
    play(gate, "check=unknown")
    assert not pay(gate).execution_allowed


def test_lists_join_and_defines_stand_for_them(make):
    define = {"changes": "started.amend(po=args.po) + done.check()", "oks": "done.approve()"}
    gate = make(rules("sum(c.args.amount for c in oks.since(changes)) >= 20", define=define))
    play(gate, "approve amend approve check approve")
    assert not pay(gate).execution_allowed
    play(gate, "approve")
    assert pay(gate).execution_allowed


def test_a_define_may_take_lists_and_keys_as_parameters(make):
    define = {"after(a, b, span)": "a.since(b).within(span)", "oks(po)": "done.approve(po=po)"}
    gate = make(rules("after(oks(args.po), started.amend(), hours(1))", define=define))
    play(gate, "approve amend")
    assert not pay(gate).execution_allowed
    play(gate, "approve")
    assert pay(gate).execution_allowed


def test_last_is_the_latest_check_and_nothing_older(make, store):
    gate = make(rules(LOW), store)
    stories = {
        "": "precondition_contradicted",
        "check=low": "allowed",
        "check=low check=high": "precondition_contradicted",
        "check=high check=low": "allowed",
        "check=low check(": "invalid_input",
        "check( check=low": "invalid_input",
        "check=low check=unknown": "invalid_input",
        "check=low check=failed": "precondition_contradicted",
        "check=failed check=low": "allowed",
        "check( check=low check)=high": "invalid_input",
        "check( check=high check)=low": "invalid_input",
        "check( check=low check)=low": "allowed",
    }
    for story in stories:
        play(gate, story, po=story)
    assert {story: pay(gate, story).reason for story in stories} == stories
    assert "run check first" in pay(gate, "").human_readable_guidance


@pytest.mark.parametrize(
    "spelling",
    [
        rules('last.check(po=args.po).result != "high"'),
        rules('not (last.check(po=args.po).result == "high")'),
        rules(forbid_if=['last.check(po=args.po).result == "high"']),
    ],
)
def test_no_spelling_of_last_passes_without_a_check(make, spelling):
    gate = make(spelling)
    assert not pay(gate).execution_allowed
    play(gate, "check=low")
    assert pay(gate).execution_allowed
    play(gate, "check=failed")
    assert not pay(gate).execution_allowed


def test_a_cooling_off_period_outlives_a_failure_of_its_own_tool(make, clock):
    gate = make(rules("not last.pay() or last.pay().age > hours(1)"))
    play(gate, "pay")
    assert not pay(gate).execution_allowed
    clock.move(hours=2)
    play(gate, "pay=failed")
    assert pay(gate).execution_allowed


def test_a_window_brings_no_older_check_forward(make, clock):
    gate = make(rules('last.check().within(hours(1)).result == "low"'))
    play(gate, "check=low")
    assert pay(gate).execution_allowed
    play(gate, "check=high", now="2030-03-01T09:00:00Z")
    assert not pay(gate).execution_allowed


def test_by_grants_exactly_and_stops_whoever_it_may_have_been(make, store):
    gate = make(
        rules("done.check().by(user)", forbid_if=["done.approve(po=args.po).by(user)"]), store
    )
    play(gate, "check", user="ann")
    assert [pay(gate, user=e).execution_allowed for e in ("ann", "Ann", None)] == [1, 0, 0]
    for po, user in [("a", "bob"), ("b", "ANN"), ("c", None)]:
        play(gate, "approve", po=po, user=user)
    assert [pay(gate, po, user="ann").execution_allowed for po in "abc"] == [1, 0, 0]


def test_within_counts_a_sliding_window_exactly(make, store, clock):
    short, long = (f"len(started.amend().within(minutes({span})))" for span in (20, 45))
    gate = make(rules(f"{short} <= args.short", f"{long} <= args.long"), store)
    minutes = []
    for minute in range(90):
        clock.move(minutes=1)
        word = ("amend", "amend", "amend(", "amend=failed", "amend")[minute % 5]
        play(gate, word)
        minutes += [minute] * ("failed" not in word)
        if minute % 6 == 0:
            said = statements(gate.decide("pay", {"short": 99, "long": 99}))
            for span in (20, 45):
                count = sum(minute - each <= span for each in minutes)
                assert f"within({span}m) lists {count} earlier" in said


def test_a_call_dated_far_ahead_grants_nothing_and_stops_for_one_window(make, clock):
    recent = "done.amend().within(hours(1))"
    granting, stopping = make(rules(recent)), make(rules(forbid_if=[recent]))
    for gate in (granting, stopping):
        play(gate, "amend", now="2040-01-01T00:00:00Z")
        assert not pay(gate).execution_allowed
    clock.move(hours=2)
    assert pay(stopping).execution_allowed


@pytest.mark.parametrize(
    "clumsy",
    [
        "any(all(a.time >= m.time for m in started.amend()) for a in done.approve())",
        "any(not any(m.time > a.time for m in started.amend()) for a in done.approve())",
        "max(a.time for a in done.approve()) >= max(m.time for m in started.amend())",
        "min(a.age for a in done.approve()) <= min(m.age for m in started.amend())",
        "done.approve()[-1].time >= started.amend()[-1].time",
        "last.approve().time >= last.amend().time",
    ],
)
def test_times_that_tie_go_by_order_and_a_clock_that_stepped_back_allows_nothing(make, clumsy):
    gate = make(rules(clumsy))
    play(gate, "amend approve amend")
    assert not pay(gate).execution_allowed
    play(gate, "approve")
    assert pay(gate).execution_allowed
    play(gate, "amend", now="2030-03-01T11:59:00Z")
    assert not pay(gate).execution_allowed


def test_a_name_of_the_policys_own_may_still_be_last(make):
    define = {"last": '{"check": "Low"}'}
    gate = make(rules('last.check == "Low"', 'last.get("check") == "Low"', LOW, define=define))
    play(gate, "check=low")
    assert pay(gate).execution_allowed
    claim = {"predicate": "last", "arguments": ["a1"], "status": "verified"}
    assert pay(make(rules("last(args.po)")), claims=[claim]).execution_allowed


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        ("done.approve().since(now)", "since takes a list of earlier calls"),
        ("args.items.by(user)", "by narrows a list of earlier calls"),
        ("done.approve().within(60)", "within takes a duration"),
        ("done.approve().by(user).by(agent)", "already have a .by"),
        ("done.approve().since()", "since takes 1 argument"),
        ("len(last.check()) == 1", "is one call"),
        ("last.chek(po=1)", "no entry is for the tool"),
    ],
)
def test_a_slip_is_a_load_error(make, condition, said):
    with pytest.raises(PolicyError, match=said):
        make(rules(condition))


@pytest.mark.parametrize(("called", "named"), [("Refund", "refund"), ("refund", "Refund")])
def test_a_call_that_a_glob_allowed_is_found_under_a_later_spelling(make, database, called, named):
    before = make(policy("*"), database)
    assert before.decide(called, {"order": 1}).execution_allowed
    once = {"name": named, "forbid_if": [f"started.{named}(order=args.order)"]}
    after = make(policy(once), database)
    assert [after.decide(named, {"order": n}).reason for n in (1, 2)] == ["forbidden", "allowed"]
    assert before.decide(called.upper(), {"order": 3}).execution_allowed
    assert after.decide(named, {"order": 3}).reason == "forbidden"


@pytest.mark.parametrize("store", ["sqlite", "postgresql"], indirect=True)
@pytest.mark.parametrize(
    ("rule", "meanwhile"), [(APPROVED, "amend("), (LOW, "check=high"), (LOW, "check=failed")]
)
def test_a_call_that_commits_during_a_decision_makes_it_start_again(
    make, store, monkeypatch, rule, meanwhile
):
    gate, other = make(rules(rule), store), make(rules(rule), store)
    play(gate, "approve check=low")
    assert pay(gate).execution_allowed
    record, measured = Recorder.record, []

    def interrupted(self, outcome, *rest):
        measured.append(outcome.verdict[0])
        monkeypatch.setattr(Recorder, "record", record)
        play(other, meanwhile)
        record(self, outcome, *rest)

    monkeypatch.setattr(Recorder, "record", interrupted)
    assert gate.decide("pay", {"po": "a1"}).reason == "precondition_contradicted"
    assert measured == ["allow"]


@pytest.mark.parametrize("share_key", [True, False])
def test_no_more_is_read_after_a_long_history(make, tmp_path, clock, monkeypatch, share_key):
    def read_after(calls):
        gate = make(long_history.POLICY, f"sqlite:///{tmp_path}/{calls}.db?synchronous=normal")
        long_history.fill(gate, calls, share_key=share_key)
        found = {}
        for rule in long_history.RULES:
            long_history.ask(gate, rule)
            clock.move(seconds=1)
            sizes.clear()
            assert long_history.ask(gate, rule).execution_allowed
            found[rule] = len(sizes) + sum(sizes)
        return found

    def counted(self, wanted, found):
        sizes.extend(map(len, found))
        take(self, wanted, found)

    sizes, take = [], Reads.take
    monkeypatch.setattr(Reads, "take", counted)
    few, many = read_after(120), read_after(1500)
    assert all(0 < many[rule] <= few[rule] + 3 for rule in few), (few, many)
