"""No edit of a budget empties it unasked, and no limit lives in memory unasked."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from guard import Guard, PolicyError, issue_seal
from tests.compatibility.freeze import THEN, guard
from tests.governance.support import activate, ask
from tests.sessions.support import KEY, policy

RELEASE = Path(__file__).parents[1] / "compatibility" / "0.1.0"


def paying(name="pay", tool="send", top=(), **budget):
    budgets = {name: {"limit": 100, "per": ["args.a", "args.b"], **budget}}
    return policy({"name": tool, "spend": {name: "args.n"}}, budgets=budgets, **dict(top))


def send(gate, n, tool="send", **more):
    return gate.decide(tool, {"n": n, "a": "x", "b": "y", **more})


def room(gate, tool="send", **more):
    """What is left in the pot."""
    arguments = {"a": "x", "b": "y", **more}
    tried = (gate.decide(tool, {"n": n, **arguments}, dry_run=True) for n in range(10, 110, 10))
    return 10 * sum(each.execution_allowed for each in tried)


@pytest.fixture
def start(make, database):
    """Starts gates on a store in which `paying()` has spent 60."""
    assert send(make(paying(), store=database), 60).execution_allowed
    return lambda policy: make(policy, store=database)


@pytest.mark.parametrize(
    "lasting",
    [
        paying(),
        paying(per=["session.id if args.a else 1"]),
        policy({"name": "t", "forbid_if": ["started.t()"]}),
        policy({"name": "t", "preconditions": ["before"]}, define={"before": "done.t()"}),
        policy("t", default={"action": "allow", "forbid_if": ["done.t()"]}),
    ],
)
def test_a_limit_that_outlives_a_session_needs_a_store(lasting):
    with pytest.raises(PolicyError, match=r'(?s)needs a store.*store="memory" \(--store memory\)'):
        Guard(lasting)
    assert Guard(lasting, store="memory").decide("t").audit is None


@pytest.mark.parametrize(
    "passing",
    [
        paying(per=["args.a", "session.id"]),
        paying(per=["here"], top={"define": {"here": "session.id"}}),
        policy({"name": "send", "forbid_if": ["session.done.send()", "session.started.send()"]}),
    ],
)
def test_a_limit_within_a_session_needs_none(passing):
    assert send(Guard(passing).session(), 1).execution_allowed


def test_a_reload_that_starts_to_need_a_store_is_refused(tmp_path):
    (file := tmp_path / "p.json").write_text(json.dumps(policy("send")))
    with Guard.from_file(file) as gate:
        assert not ask(gate, "validate_draft", draft=json.dumps(paying()))["valid"]
        file.write_text(json.dumps(paying()))
        assert "needs a store" in ask(gate, "config_reload")["last_error"]["message"]


def test_the_order_of_per_does_not_matter(make, store):
    spent = send(make(paying(), store=store), 60)
    gate = make(paying(per=["args.b", "args.a"]), store=store)
    assert (room(gate), room(gate, a="y", b="x")) == (40, 100)
    gate.record_result(spent.decision_id, "failed")
    assert room(gate) == 100
    assert "unbroken chain" in guard("audit", "replay", "--store", store)


@pytest.mark.parametrize(
    ("changed", "hint"),
    [
        (paying("paid"), "`was: pay`"),
        (paying("paid", was="pya"), "`was: pay`"),
        (paying(per=["args.a"]), "split or joined"),
        (paying(per=["args.a", "args.c"]), r"`was_per: \[args.a, args.b\]`"),
        (paying("paid", was="pay", per=["args.a", "args.c"]), "`was_per"),
        (paying(per=["args.a", "k"], top={"define": {"k": "args.c"}}), "`was_per"),
    ],
)
def test_a_change_is_refused_until_it_is_explained(start, changed, hint):
    with pytest.raises(PolicyError, match=f"(?s)would start empty.*{hint}.*`fresh: LABEL`"):
        start(changed)


def test_a_name_for_a_key_is_no_change(start):
    assert room(start(paying(per=["k", "exact(args.a)"], top={"define": {"k": "args.b"}}))) == 40


def test_spends_follow_renames_forth_and_back(start):
    running = start(paying())
    assert send(start(paying("b", was="pay")), 10).execution_allowed
    assert room(running) == room(start(paying("b"))) == 30
    assert send(start(paying("c", was="b")), 10).execution_allowed
    assert room(start(paying("c"))) == room(start(paying())) == 20


def test_spends_follow_a_respelt_key(start):
    was = {"was_per": ["args.b", "args.a"]}
    gate = start(paying(per=["args.a2", "args.z"], **was))
    assert send(gate, 10, a2="y", z="x").execution_allowed
    assert (room(gate, a2="y", z="x"), room(gate, a2="x", z="y")) == (30, 100)
    assert room(start(paying(per=["args.z", "args.a2"])), a2="y", z="x") == 30
    assert room(start(paying())) == 30
    with pytest.raises(PolicyError, match="would start empty"):
        start(paying(per=["args.other", "args.z"], **was))


def test_a_fresh_start_is_good_for_one_change(start):
    assert send(start(paying("b", fresh="v2")), 90).execution_allowed
    assert room(start(paying("b", fresh="v2"))) == room(start(paying("b"))) == 10
    with pytest.raises(PolicyError, match="a new label"):
        start(paying("c", fresh="v2"))
    assert room(start(paying("c", fresh="v3"))) == room(start(paying("b", fresh="v3"))) == 100


def test_two_budgets_never_share_pots(start):
    both = paying("b", was="pay")
    both["budgets"] |= paying()["budgets"]
    with pytest.raises(PolicyError, match="would share their pots"):
        start(both)


@pytest.mark.parametrize("keys", [{"was": "a", "fresh": "b"}, {"was_per": ["user"]}])
def test_keys_that_cannot_be_meant_are_refused(make, keys):
    with pytest.raises(PolicyError, match=r"either carries over|one expression for each"):
        make(paying(**keys))


def test_other_policies_share_the_store(start):
    assert send(start(paying("mails", "mail")), 90, "mail").execution_allowed
    assert room(start(paying(tool="post", per=["args.a"])), "post") == 100
    assert room(start(paying())) == 40


def test_an_edit_of_one_file_is_a_change_whatever_else_is_renamed(tmp_path, database):
    (file := tmp_path / "p.json").write_text(json.dumps(paying()))
    with Guard.from_file(file, store=database) as gate:
        send(gate, 60)
    file.write_text(json.dumps(paying("b", "wire")))
    with pytest.raises(PolicyError, match="would start empty"):
        Guard.from_file(file, store=database)


def test_drafts_and_rollbacks_keep_spends(make):
    gate = make(paying())
    send(gate, 60)
    refused = ask(gate, "validate_draft", draft=json.dumps(paying("b", "wire")))
    assert "would start empty" in refused["errors"][0]["message"]
    activate(gate, json.dumps(paying("b", was="pay")))
    assert send(gate, 10).execution_allowed
    ask(gate, "config_rollback")
    assert (list(gate._core.policy.budgets), room(gate)) == (["pay"], 30)


def test_a_rollback_that_would_start_empty_is_refused(make):
    gate = make(paying())
    activate(gate, json.dumps(paying("b")))
    send(gate, 60)
    assert "would start empty" in gate.handle({"op": "config_rollback"})["error"]["message"]
    assert room(gate) == 40


def test_a_seal_keeps_its_ceiling_and_its_spends(make, database):
    keys = {"seal_keys": [KEY.public_key]}
    seal = issue_seal(KEY, goal="Pay", budgets={"pay": 50}, expires_in="36500d")
    assert send(make(paying(top=keys), store=database).session(seal=seal), 30).execution_allowed
    for changed in (paying("b", was="pay", top=keys), paying(per=[], fresh="v2", top=keys)):
        assert room(make(changed, store=database).session(seal=seal)) == 20


@pytest.mark.parametrize("is_archived", [False, True])
def test_the_pots_of_the_first_release_carry_over(tmp_path, is_archived):
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript((RELEASE / "store.sql").read_text("utf-8"))
        database.executescript("DELETE FROM audit; DELETE FROM artifacts;" * is_archived)
    options = {"store": f"sqlite:///{tmp_path}/old.db", "clock": lambda: THEN}
    renamed = (RELEASE / "policy.yaml").read_text("utf-8").replace("refunds:", "paid:")
    if not is_archived:
        with pytest.raises(PolicyError, match="`was: refunds`"):
            Guard(renamed, **options)
    with Guard(renamed.replace("limit: 100", "limit: 50, was: refunds"), **options) as gate:
        call = {"tool": "refund", "arguments": {"order": "Z", "amount": 21}, "session": "open"}
        assert gate.ask(call).reason == "budget_exceeded"
        started = json.loads((RELEASE / "names.json").read_text())["started"]
        gate.record_result(started, "failed")
        assert gate.ask(call).reason == "allowed"
