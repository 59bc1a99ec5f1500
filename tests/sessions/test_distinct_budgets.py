"""Budgets that count different values, limits that are expressions, and the longer windows."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest

from guard import PolicyError, issue_seal
from guard.cli import main
from guard.session.budgets import Pots
from tests.audit.raw import all_bytes
from tests.sessions.support import KEY, START, policy, statements, verified
from worldstate_providers import CallableProvider, Claim

FITS, FULL = "allowed", "budget_exceeded"


def payees(entry=(), keys=(), **budget):
    budget = {"limit": 2, "per": "user", "window": "day", "distinct": "args.to", **budget}
    tool = {"name": "pay", "spend": {"payees": 1}, **dict(entry)}
    return policy(tool, budgets={"payees": budget}, **dict(keys))


def pay(gate, to, user="ann", **request):
    return gate.decide("pay", {"to": to}, user=user, **request)


def reasons(gate, *names):
    return [pay(gate, each).reason for each in names]


def audit(capsys, store, *command):
    with pytest.raises(SystemExit) as ended:
        main(["audit", *command, "--store", store])
    said = capsys.readouterr()
    assert ended.value.code == 0, said
    return said.out


def test_a_repeat_is_free_and_a_respelling_is_not(make, store, clock):
    gate = make(payees(), store=store)
    assert reasons(gate, "a", "b", "a", "c", "A", "b") == [FITS, FITS, FITS, FULL, FULL, FITS]
    assert "the call has 1 new value" in statements(pay(gate, "c"))
    assert pay(gate, "c", user="bob").reason == FITS
    clock.move(days=1)
    assert reasons(gate, "c", "a", "b") == [FITS, FITS, FULL]


def test_a_place_comes_back_when_no_call_holds_it(make, store):
    gate = make(payees(limit=1), store=store)
    first, second = pay(gate, "a"), pay(gate, "a")
    gate.record_result(second.decision_id, "failed")
    assert reasons(gate, "b") == [FULL]
    gate.record_result(first.decision_id, "failed")
    assert reasons(gate, "b", "a") == [FITS, FULL]


def test_each_item_of_a_list_and_of_each_entry_counts(make):
    copies = {"name": "p*", "spend": {"payees": "args.get('cc', [])"}}
    rules = payees({"spend": {"payees": "args.to"}}, distinct=True, limit=3)
    rules["agents"][0]["tools"].append(copies)
    gate = make(rules)
    assert reasons(gate, ["a", "b", "c", "d"], ["a", "b", "a"], []) == [FULL, FITS, FITS]
    assert gate.decide("pay", {"to": "c", "cc": ["d"]}, user="ann").reason == FULL
    assert gate.decide("pay", {"to": "c", "cc": ["c"]}, user="ann").reason == FITS
    assert reasons(gate, None, {"x": "d"}, [["d"]]) == ["invalid_input"] * 3


def test_concurrent_callers_cannot_exceed_it(make, store):
    gate, names = make(payees(limit=3), store=store), [f"p{n % 8}" for n in range(32)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda name: pay(gate, name).reason, names))
    paid = [name for name, reason in zip(names, found, strict=True) if reason == FITS]
    assert (len(set(paid)), len(paid)) == (3, 12)


@pytest.mark.parametrize("redact", [[], ["to"], ["note"]])
@pytest.mark.parametrize("window", ["day", "5h"])
def test_it_agrees_with_a_plain_count_and_the_log_verifies(
    make, database, clock, capsys, window, redact
):
    gate = make(payees({"redact": redact}, limit=3, window=window), store=database)
    chance, held, still_open = random.Random(window), {}, []

    def fits(to, own=None):
        start = clock.now - timedelta(hours=5) if window == "5h" else clock.now.replace(hour=0)
        start += timedelta(seconds=window == "5h")
        used = {name for id, (name, at) in held.items() if at >= start and id != own}
        return to in used or len(used) < 3

    for _ in range(90):
        clock.move(hours=chance.choice([0, 0, 0, 1, 3]))
        if still_open and chance.random() < 0.4:
            id = still_open.pop(chance.randrange(len(still_open)))
            to, expected = held[id][0], fits(held[id][0], id)
            if redact or chance.random() < 0.6:
                gate.record_result(id, "failed")
                del held[id]
                continue
            assert gate.revalidate(id).valid is expected
            held[id] = to, clock.now
            if not expected:
                del held[id]
            continue
        to = f"payee-{chance.randrange(6)}"
        decision = gate.decide("pay", {"to": to, "note": "private"}, user="ann")
        assert decision.execution_allowed is fits(to)
        if decision.execution_allowed:
            held[decision.decision_id] = to, clock.now
            still_open.append(decision.decision_id)
    gate.close()
    audit(capsys, database, "verify", "--proofs")
    audit(capsys, database, "replay")
    assert (b"payee-" in all_bytes(database)) is (redact != ["to"])


def test_the_report_counts_values_and_erasure_frees_none(make, database, capsys):
    gate = make(payees(), store=database)
    for name in ("carol", "carol", "david"):
        gate.record_result(pay(gate, name).decision_id, "succeeded")
    (row,) = [
        e for e in audit(capsys, database, "report").splitlines() if "payees" in e and "ann" in e
    ]
    assert row.split()[-5:] == ["2", "0", "2", "2", "2"]
    audit(capsys, database, "erase", "--user", "ann", "--yes")
    assert reasons(gate, "erin", "carol") == [FULL, FITS]
    audit(capsys, database, "verify")


@pytest.mark.parametrize(("lie", "redact"), [("count", []), ("value", []), ("count", ["note"])])
def test_the_ledger_check_catches_a_gate_that_lies(make, database, monkeypatch, lie, redact):
    gate, truthful = make(payees({"redact": redact}), store=database), Pots.spent

    def spent(self, pot, *rest, **more):
        answer = truthful(self, pot, *rest, **more)
        return {("count", False): 0, ("value", True): 1}.get((lie, "value" in pot), answer)

    monkeypatch.setattr(Pots, "spent", spent)
    for name in "abc":
        assert gate.decide("pay", {"to": name, "note": "private"}, user="ann").execution_allowed
    with pytest.raises(SystemExit, match="1"):
        main(["audit", "verify", "--store", database])


def test_values_carry_over_but_sums_cannot_become_values(make, database):
    assert reasons(make(payees(), store=database), "a", "b") == [FITS, FITS]
    renamed = payees({"spend": {"people": 1}}, was="payees", window="week")
    renamed["budgets"] = {"people": renamed["budgets"]["payees"]}
    assert reasons(make(renamed, store=database), "a", "c") == [FITS, FULL]
    with pytest.raises(PolicyError, match="would start empty"):
        make(payees(distinct=False), store=database)
    assert reasons(make(payees(distinct=False, fresh="v2"), store=database), "c") == [FITS]


def test_a_remedy_waits_for_a_place_and_lowers_no_payee(make):
    gate = make(payees(limit=1, window="year"))
    assert reasons(gate, 7) == [FITS]
    said = str(pay(gate, 9).remedies)
    assert "2031-01-01" in said
    assert "lower" not in said


TIERED = policy(
    {"name": "pay", "spend": {"money": "args.to"}},
    define={"caps": {"gold": 100, "basic": 10}},
    budgets={"money": {"limit": "caps[customer(user).tier]", "per": "user"}},
    seal_keys=[KEY.public_key],
)


def tier(name):
    return [verified("customer", "ann", value={"tier": name})]


def test_a_limit_from_a_claim(make, database, capsys):
    gate = make(TIERED, store=database)
    assert (lacking := pay(gate, 0)).reason == "precondition_not_verified"
    assert lacking.missing == ['customer("ann")']
    assert pay(gate, 0, claims=tier("other")).reason == "invalid_input"
    assert pay(gate, 60, claims=tier("basic")).findings[0].values["limit"] == "10"
    assert [pay(gate, 60, claims=tier("gold")).reason for _ in "12"] == [FITS, FULL]
    audit(capsys, database, "verify", "--proofs")
    (row,) = [
        e for e in audit(capsys, database, "report").splitlines() if "money" in e and "ann" in e
    ]
    assert row.split()[-1] == "100"


def test_evidence_is_fetched_for_a_limit(make):
    route = CallableProvider(lambda _: [Claim(**each) for each in tier("gold")], ["customer"])
    assert reasons(make(TIERED, providers=[route]), 60, 60) == [FITS, FULL]


@pytest.mark.parametrize(
    ("rules", "budget", "amounts"),
    [(TIERED, "money", [1, 1]), (payees(keys={"seal_keys": [KEY.public_key]}), "payees", [1, 2])],
)
def test_a_seals_ceiling_still_narrows(make, database, capsys, rules, budget, amounts):
    gate = make(rules, store=database)
    session = gate.session(
        user="ann",
        seal=issue_seal(KEY, goal="Pay", budgets={budget: 1}, now=START, expires_in="1h"),
    )
    found = [session.decide("pay", {"to": each}, claims=tier("gold")).reason for each in amounts]
    assert found == [FITS, FULL]
    audit(capsys, database, "verify", "--proofs")


@pytest.mark.parametrize(
    ("window", "first", "last"),
    [
        ("quarter", "2030-03-31T22:00:00Z", "2030-06-30T21:59:59Z"),
        ("Year", "2030-12-31T23:00:00Z", "2031-12-31T22:59:59Z"),
    ],
)
def test_the_longer_windows_follow_the_calendar(make, clock, window, first, last):
    gate = make(payees(limit=1, distinct=False, window=window, timezone="Europe/Berlin"))
    first, last, second = (
        datetime.fromisoformat(first),
        datetime.fromisoformat(last),
        timedelta(0, 1),
    )
    for clock.now, expected in [
        (first - second, FITS),
        (first, FITS),
        (last, FULL),
        (last + second, FITS),
    ]:
        assert reasons(gate, "a") == [expected]


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        (payees(limit="unlimited"), "unknown name 'unlimited'"),
        (payees(limit="user"), "expected a number"),
        (payees(limit="-1"), "zero or more"),
        (payees(distinct=True), "1 is always the same"),
        (payees(distinct="[args.bank, args.to]"), "one value or several"),
        (payees({"spend": {"payees": "args.amount"}}), "counts the different values of args.to"),
    ],
)
def test_mistakes_are_refused_at_load(make, rules, said):
    with pytest.raises(PolicyError, match=said):
        make(rules)


@pytest.mark.parametrize("is_released", [False, True])
def test_a_misdated_value_is_free_only_while_it_is_counted(make, store, clock, capsys, is_released):
    with_error = make(payees(window="24h", limit=1), store=store)
    clock.move(days=400)
    first, _ = pay(with_error, "a"), pay(with_error, "a")
    with_error.close()
    clock.move(days=-400)
    gate = make(payees(window="24h", limit=1), store=store)
    assert reasons(gate, "b") == [FULL]
    clock.move(hours=25)
    assert reasons(gate, "b") == [FITS]
    if is_released:
        gate.record_result(first.decision_id, "failed")
    assert reasons(gate, "a", "b") == [FULL, FITS]
    clock.move(hours=25)
    assert reasons(gate, "c", "a") == [FITS, FULL]
    gate.close()
    audit(capsys, store, "verify")
