"""A tool that is renamed, with its old name as an alias, keeps all that was known of it."""

import pytest

from guard import issue_seal
from guard.store import rows
from tests.sessions.support import KEY, policy
from tests.store.test_store import audit

ORDER = {"order": "17"}


def named(name, *old, tools=(), top=None, **entry):
    aliases = dict.fromkeys(old, name)
    return policy({"name": name, **entry}, *tools, tool_aliases=aliases, **(top or {}))


def once(name, *old, **keys):
    return named(name, *old, forbid_if=[f"started.{name}(order=args.order)"], **keys)


def reasons(gate, tool, *orders):
    return [gate.decide(tool, {"order": each}).reason for each in orders]


@pytest.mark.parametrize(
    "later",
    [
        [("b", "a")],
        [("b", "a"), ("b",)],
        [("b", "a"), ("a", "b")],
        [("b", "a"), ("a",)],
        [("b", "a"), ("c", "b"), ("d", "c"), ("d",)],
    ],
    ids=["renamed", "alias dropped", "renamed back", "rolled back", "chain"],
)
def test_a_once_only_rule_holds_across_restarts(make, store, later):
    for number, names in enumerate([("a",), *later]):
        with make(once(*names), store=store) as gate:
            found = reasons(gate, names[0], *range(number + 1))
            assert found == [*["forbidden"] * number, "allowed"]


def test_nodes_on_the_old_and_the_new_policy_see_each_other(make, store):
    old = make(once("a"), store=store)
    assert reasons(old, "a", 1) == ["allowed"]
    new = make(once("b", "a"), store=store)
    assert reasons(new, "b", 1, 2) == ["forbidden", "allowed"]
    assert reasons(old, "a", 2, 3) == ["forbidden", "allowed"]
    assert reasons(new, "a", 3) == ["forbidden"]


def test_calls_under_both_names_are_counted_and_listed_in_order(make, database):
    test = "len(done.b()) == 3 and [c.args.order for c in done.b()] == [1, 2, 3]"
    probe = {"name": "probe", "preconditions": [test, "done.b()[-1].args.order == 3"]}
    old, new = make(named("a"), database), make(named("b", "a", tools=[probe]), database)
    for order, gate in enumerate([old, new, old], 1):
        new.record_result(gate.decide("a", {"order": order}).decision_id, "succeeded")
    assert new.decide("probe").reason == "allowed"


def test_a_name_that_is_a_tool_of_its_own_again_keeps_its_own_history(make, database):
    make(once("a"), database).decide("a", ORDER)
    make(once("b", "a"), database)
    assert reasons(make(once("b", tools=["a"]), database), "b", "17") == ["allowed"]
    retired = once("b", tools=[{"name": "a", "action": "deny"}])
    make(once("a"), database).decide("a", {"order": "18"})
    assert reasons(make(retired, database), "b", "18") == ["forbidden"]


def test_an_old_name_that_the_default_grants_stops_calls_but_grants_none(make, database):
    ship = {"name": "ship", "preconditions": ["done.b(order=args.order)"]}
    make(once("b", "a"), database)
    gate = make(once("b", tools=[ship], top={"default": {"action": "allow"}}), database)
    gate.record_result(gate.decide("a", ORDER).decision_id, "succeeded")
    assert reasons(gate, "b", "17") == ["forbidden"]
    assert reasons(gate, "ship", "17") == ["precondition_contradicted"]


def test_an_open_call_keeps_its_id_and_does_not_count_against_itself(make, database):
    first = make(once("a"), database).decide("a", ORDER, call_id="c1")
    gate = make(once("b", "a"), database)
    assert gate.decide("a", ORDER, call_id="c1").decision_id == first.decision_id
    assert gate.decide("b", {"order": "18"}, call_id="c1").reason == "invalid_input"
    assert gate.revalidate(first.decision_id).valid
    assert reasons(gate, "b", "17") == ["forbidden"]
    gate.record_result(first.decision_id, "failed")
    assert reasons(gate, "b", "17") == ["allowed"]


@pytest.mark.parametrize("per", [[], ["tool"], ['tool + "/" + args.order']])
def test_a_budget_keeps_its_spends(make, database, per):
    keys = {"spend": {"calls": 1}, "top": {"budgets": {"calls": {"limit": 2, "per": per}}}}
    old = make(named("pay", **keys), database)
    assert reasons(old, "pay", "17") == ["allowed"]
    new = make(named("wire", "pay", **keys), database)
    assert reasons(new, "wire", "17", "17") == ["allowed", "budget_exceeded"]
    assert reasons(old, "pay", "17") == ["budget_exceeded"]


@pytest.mark.parametrize("respelt", ["WIRE", "Pay"])
def test_a_respelt_name_counts_the_spends_under_both(make, database, respelt):
    keys = {"spend": {"calls": 1}, "top": {"budgets": {"calls": {"limit": 3, "per": ["tool"]}}}}
    assert reasons(make(named("pay", **keys), database), "pay", "17") == ["allowed"]
    new = make(named("wire", "pay", tools=["*"], **keys), database)
    assert reasons(new, "wire", "17") == ["allowed"]
    assert reasons(new, respelt, "17", "17") == ["allowed", "budget_exceeded"]
    assert "no record contradicts" in audit("verify", "--store", database)


@pytest.mark.parametrize(
    ("scope", "again"), [("once", "approval_required"), ("session", "allowed")]
)
def test_an_approval_is_asked_for_once_and_used_as_granted(make, database, scope, again):
    old = make(named("a", action="ask"), database)
    session = old.session().id
    asked = old.decide("a", ORDER, session=session).approval_id
    new = make(named("b", "a", action="ask"), database)
    assert new.decide("b", ORDER, session=session).approval_id == asked
    new.approve(asked, "max", scope=scope)
    assert new.decide("b", ORDER, session=session).reason == "allowed"
    assert old.decide("a", ORDER, session=session).reason == again


def test_a_session_keeps_its_seal_labels_and_trusted_fields(make, database, clock):
    send = {"name": "send", "preconditions": ["trusted(args.to)", "session.saw('web')"]}
    keys = {
        "returns": {"labels": ["web"], "trusted": ["$.to"]},
        "redact": ["code"],
        "tools": [send],
        "top": {"seal_keys": [KEY.public_key]},
    }
    old = make(named("a", **keys), database)
    limited = {"name": "a", "forbid_if": ["session.started.a()"]}
    seal = issue_seal(KEY, goal="Go", tools=[limited, {"name": "send"}], now=clock.now)
    session = old.session(seal=seal).id
    call = old.decide("a", session=session).decision_id
    new = make(named("b", "a", **keys), database)
    new.record_result(call, "succeeded", {"to": "eve@x.example", "code": "hunter22"})
    assert new.decide("send", {"to": "eve@x.example"}, session=session).reason == "allowed"
    assert new.decide("b", session=session).reason == "outside_seal"
    with new._core.runtime.store.reading() as reader:
        assert "hunter22" not in str(reader.scan(rows.CALLS))


def test_a_seal_that_denies_the_old_name_never_admits_the_new(make, database, clock):
    top = {"seal_keys": [KEY.public_key]}
    tools = ["*", {"name": "a", "action": "deny"}]
    seal = issue_seal(KEY, goal="Go", tools=tools, now=clock.now)
    session = make(named("a", top=top), database).session(seal=seal).id
    gates = (make(named(*names, top=top), database) for names in (["b", "a"], ["b"]))
    assert [e.decide("b", session=session).reason for e in gates] == [
        "outside_seal",
        "seal_invalid",
    ]
