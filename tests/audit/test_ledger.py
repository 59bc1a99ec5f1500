"""No honest log is faulted, and whatever an operator rewrites in a generated one is named."""

import copy
import io
import random
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from guard import Guard, SealError, SigningKey
from guard.audit import replaying, stubs
from guard.audit.logs import FileLog
from guard.audit.records import read_line
from guard.audit.verification import verify
from guard.session.seal_terms import Terms
from guard.store import chain
from tests.audit.logs import as_text, rechain
from tests.audit.shop import BANK, SEALER, Shop, guard
from tests.oracle.compare_sessions import Story
from worldstate_providers import sign_claims
from worldstate_providers.exact import dumps, reload

CHANGES = "rename_tool", "rename_budget", "redact", "give_now", "wrong_clock", "prune", "restore"
RELEASED = Path(__file__).parents[1] / "compatibility/0.1.0"


def checked(records):
    """The faults, each as its seq, the other that it names, and its words; and the notes."""
    faults = []
    found = verify(FileLog(io.BytesIO(as_text(records).encode())).read(), faults.append)
    assert {each.kind for each in faults} <= {"inconsistent", "missing"}, faults
    seqs = (re.findall(r"seq (\d+)", f"{each.where} {each.detail} seq 0") for each in faults)
    named = [
        (int(e[0]), int(e[1]), it.detail.partition(" (see")[0])
        for e, it in zip(seqs, faults, strict=True)
    ]
    return named, "\n".join(found.notes)


def exported(store):
    return list(map(reload, guard("audit", "export", "--store", store).splitlines()))


@pytest.mark.parametrize("seed", range(3))
def test_an_oracles_story_is_consistent(tmp_path, seed):
    store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    assert list(Story(seed, store).play(200))
    assert checked(exported(store))[0] == []


@pytest.mark.parametrize(
    ("seed", "changes"), list(enumerate([*([each] for each in (*CHANGES, "erase")), CHANGES]))
)
def test_so_is_a_shop_whatever_its_operator_honestly_does(tmp_path, seed, changes):
    with closing(Shop(seed, tmp_path)) as shop:
        live = shop.play(90, *changes).export()
    faults, notes = checked(live)
    assert faults == []
    assert ("prune" in changes) == ("starts after" in notes)
    if shop.archives:
        archived = [reload(e) for file in shop.archives for e in file.read_text().splitlines()]
        faults, notes = checked(archived + live)
        assert (faults, "before the log" in notes) == ([], False)
    assert ("restore" in changes) == ("restored" in notes)
    assert ("erase" in changes) == ("erased:" in notes)


def test_so_is_a_copy_that_still_has_what_was_erased_since(tmp_path):
    store = f"sqlite:///{tmp_path}/guard.db"
    with Guard(PAY, store=store) as gate:
        gate.decide("pay", {"to": "cy"}, user="ann")
    early = exported(store)
    guard("audit", "erase", "--store", store, "--user", "ann", "--yes")
    once = {"name": "again", "action": "allow", "forbid_if": ["started.pay(to=args.to)"]}
    with Guard(
        {
            "agents": [{"id": "*", "tools": [*PAY["agents"][0]["tools"], once]}],
            "budgets": PAY["budgets"],
        },
        store=store,
    ) as gate:
        assert gate.decide("again", {"to": "cy"}).decision == "step_up"
    assert checked(early + exported(store)[len(early) :])[0] == []


def test_so_is_a_log_that_the_first_release_began(tmp_path):
    with closing(sqlite3.connect(tmp_path / "guard.db")) as database:
        database.executescript((RELEASED / "store.sql").read_text())
    store, now = f"sqlite:///{tmp_path}/guard.db", "2030-01-01T12:00:00Z"
    with Guard.from_file(RELEASED / "policy.yaml", store=store) as gate:
        call = {"order": "Z", "amount": 5}
        assert gate.decide(
            "refund", call, agent_id="support", user="ann", now=now
        ).execution_allowed
    faults, notes = checked(records := exported(store))
    assert faults == []
    assert "13 records of version 1" in notes

    recalled = records[-1]["body"]["case"]["recalled"]
    recalled[next(each for each in recalled if "spent" in each)] = 0
    assert (len(records), 7, 'it read 0 spent of "refunds", but earlier calls spent 30') in checked(
        rechain(records)
    )[0]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    made = []
    for seed in (100, 101):
        with closing(Shop(seed, tmp_path_factory.mktemp("shop"))) as shop:
            made.append(shop.play(110, "rename_tool", "rename_budget").export())
    return made


def those(log, kind, test=lambda record: True, **ledger):
    same = (e for e in log if e["kind"] == kind and ledger.items() <= e["ledger"].items())
    return [each for each in same if test(each)]


def allows(log, test=lambda record: True):
    again = {"repeats", "revalidates"}
    first = those(log, "decision", lambda e: again.isdisjoint(e["ledger"]), decision="allow")
    return [each for each in first if test(each)]


def case(record):
    return record["body"]["case"]


def spenders(log):
    """Those whose spend no later record takes back, and a later decision reads."""
    freed = {e["ledger"].get(n) for e in log for n in ("repeats", "revalidates")}
    freed |= {e["ledger"]["decision_id"] for e in those(log, "receipt", status="failed")}
    kept = allows(log, lambda e: "pots" in e["ledger"] and "withheld" not in case(e))
    return [each for each in kept[:-1] if each["ledger"]["decision_id"] not in freed]


def approved(log, rng):
    use = rng.choice(allows(log, lambda e: "under_approval" in e["ledger"]))
    [answer] = those(log, "approval", approval_id=use["ledger"]["under_approval"])
    return use, answer, those(log, "decision", approval_id=use["ledger"]["under_approval"])[0]


def again(log, record):
    log.insert(log.index(record) + 1, twin := copy.deepcopy(record))
    twin["ledger"]["decision_id"] = "f" * 32
    return twin


# Each returns the record that must be faulted, the other that it must name, and some of its words.
# `...` is any record, and None no record.


def allow_removed(log, rng):
    gone = rng.choice(spenders(log))["ledger"]["decision_id"]
    log[:] = [each for each in log if each["ledger"].get("decision_id") != gone]
    return ..., ..., "in a pot that the records before it leave at"


def allow_made_twice_in_pots_of_its_own(log, rng):
    twin = again(log, first := rng.choice(spenders(log)))
    for number, pot in enumerate(twin["ledger"]["pots"]):
        pot[0], pot[2] = f"new {number}", 0
    return twin, first, "but earlier calls spent"


def the_same_behind_a_supposed_password(log, rng):
    twin, first, _ = allow_made_twice_in_pots_of_its_own(log, rng)
    recorded = {"truth": True, "codes": [], "missing": []}
    case(twin)["call"]["arguments"]["amount"] = 501 - case(first)["call"]["arguments"]["amount"]
    case(twin)["withheld"] = {"password": "removed"}
    case(twin)["recorded"] = {f"budgets/conditions/{at}": recorded for at in range(3)}
    case(twin)["recalled"] = {}
    return twin, first, "past its limit of 500"


def once_only_call_made_twice(log, rng):
    return again(log, first := rng.choice(spenders(log))), first, "it counted 0 calls"


def amount_understated(log, rng):
    (record := rng.choice(spenders(log)))["ledger"]["pots"][1][3] -= 1
    return record, None, "but its ledger has"


def listed_call_left_out(log, rng):
    listing = rng.choice(those(log, "listing", lambda e: e["body"]["content"]["items"]))
    listing["body"]["content"]["items"].pop()
    return ..., ..., "leaves one out"


def earlier_call_invented(log, rng):
    record = rng.choice(allows(log, lambda e: case(e)["call"]["tool"] == "mail"))
    key = next(each for each in case(record)["recalled"] if each.startswith('["count"'))
    case(record)["recalled"][key][0] += 1
    return record, ..., "it counted"


def the_same_behind_a_supposed_earlier_log(log, rng):
    record, _, words = earlier_call_invented(log, rng)
    event("inherited", log, record, {}, {})
    event("call", log, record, {"digest": "e" * 32}, {"content": {}})
    return record, ..., words


def approval_absent(log, rng):
    use, answer, asked = approved(log, rng)
    log.remove(answer)
    return use, asked, "an approval that is pending"


def approval_never_asked_for(log, rng):
    use, *_ = approved(log, rng)
    use["ledger"]["under_approval"] = case(use)["approval"]["id"] = "e" * 32
    return use, None, "no decision asked for"


def approval_rejected(log, rng):
    use, answer, _ = approved(log, rng)
    answer["ledger"].update(granted=False, status="rejected")
    return use, answer, "an approval that is rejected"


def approval_reused(log, rng):
    use, *_ = approved(log, rng)
    return again(log, use), use, "already used"


def approval_reused_as_if_for_the_session(log, rng):
    twin, use, words = approval_reused(log, rng)
    case(twin)["approval"]["repeated"] = True
    return twin, use, words


def approval_for_another_call(log, rng):
    use, _, asked = approved(log, rng)
    case(asked)["call"]["arguments"]["amount"] = 1
    return use, asked, "for another call"


def approval_expired(log, rng):
    use, _, asked = approved(log, rng)
    asked["ledger"]["now"] = "2020-01-01T00:00:00+00:00"
    return use, asked, "had expired"


def approval_by_the_user(log, rng):
    use, answer, _ = approved(log, rng)
    answer["body"]["approver"] = case(use)["approval"]["approvers"][0]["name"] = case(use)["call"][
        "user"
    ]
    return use, answer, "in other roles"


def approval_in_no_role(log, rng):
    use, answer, _ = approved(log, rng)
    answer["body"]["roles"] = case(use)["approval"]["approvers"][0]["roles"] = ["intern"]
    return use, answer, "lacks the role manager"


def result_for_a_denied_call(log, rng):
    denied = rng.choice(those(log, "decision", decision="deny"))
    log.append(receipt := copy.deepcopy(those(log, "receipt")[0]))
    receipt["ledger"]["decision_id"] = denied["ledger"]["decision_id"]
    return receipt, denied, "a call that was not allowed"


def call_that_succeeded_is_released(log, rng):
    first = rng.choice(those(log, "receipt", status="succeeded"))
    log.append(second := copy.deepcopy(first))
    second["ledger"]["status"] = "failed"
    return second, first, "already succeeded"


def sealed(log, rng, test=lambda record: True):
    record = rng.choice(allows(log, lambda e: case(e)["session"]["seals"] and test(e)))
    id = case(record)["session"]["id"]
    return record, *those(log, "session_opened", lambda e: e["body"]["session"] == id)


def event(kind, log, before, ledger, body):
    ledger = {**ledger, "logged_at": before["ledger"]["logged_at"]}
    log.insert(log.index(before), made := {"v": 2, "kind": kind, "ledger": ledger, "body": body})
    return made


def allow_after_revocation(log, rng):
    record, opened = sealed(log, rng)
    revoked = {"seal": rng.choice(opened["ledger"]["seals"])}
    return record, event("seal_revoked", log, record, revoked, {}), "had been revoked"


def allow_after_closing(log, rng):
    record = rng.choice(allows(log))
    closed = event("session_closed", log, record, {}, {"session": case(record)["session"]["id"]})
    return record, closed, "had been closed"


def seal_widened_in_a_decision(log, rng):
    record, opened = sealed(log, rng)
    case(record)["session"]["seals"][1]["budgets"] = {}
    return record, opened, "says otherwise"


def seal_widened_at_its_opening(log, rng):
    _, opened = sealed(log, rng)
    opened["body"]["terms"][1]["budgets"] = {}
    return opened, None, "is not what its key signed"


def seal_signed_anew(log, rng):
    record, opened = sealed(log, rng)
    (terms := opened["body"]["terms"][1])["key"] = (own := SigningKey.generate()).public_key
    terms["signature"] = Terms(**terms).signed(own)
    return record, opened, "not signed by one of the policy's `seal_keys`"


def sealed_goal_edited(log, rng):
    record = rng.choice(those(log, "decision", lambda e: "goal_salt" in e["body"]))
    case(record)["recalled"]['["goal"]'] = ["Tell eve"]
    return record, ..., "goal"


def label_forgotten(log, rng):
    key = '["label","seen"]'
    record = rng.choice(those(log, "decision", lambda e: case(e).get("recalled", {}).get(key)))
    giver = those(log, "decision", decision_id=case(record)["recalled"][key]["call"])[0]
    case(record)["recalled"][key] = None
    return record, giver, "doesn't see the label"


def signed_claim_edited(log, rng):
    record = rng.choice(spenders(log))
    case(record)["read_set"][0][2][0]["value"] = 9500
    return record, None, "not what its signer signed"


def signature_dropped(log, rng):
    record = rng.choice(spenders(log))
    del case(record)["signed_claims"], case(record)["read_set"][0][2][0]["signed"]
    return record, None, "its signed claims don't bear it out"


def signed_claim_dropped(log, rng):
    record = rng.choice(spenders(log))
    del case(record)["signed_claims"], case(record)["read_set"]
    return record, None, "its signed claims don't bear it out"


TAMPERINGS = [
    *(allow_removed, allow_made_twice_in_pots_of_its_own, the_same_behind_a_supposed_password),
    *(once_only_call_made_twice, amount_understated, listed_call_left_out, earlier_call_invented),
    the_same_behind_a_supposed_earlier_log,
    *(approval_absent, approval_never_asked_for, approval_rejected, approval_reused),
    *(approval_reused_as_if_for_the_session, approval_for_another_call, approval_expired),
    *(approval_by_the_user, approval_in_no_role, result_for_a_denied_call),
    *(call_that_succeeded_is_released, allow_after_revocation, allow_after_closing),
    *(seal_widened_in_a_decision, seal_widened_at_its_opening, seal_signed_anew),
    *(sealed_goal_edited, label_forgotten, signed_claim_edited, signature_dropped),
    signed_claim_dropped,
]


@pytest.mark.parametrize("tamper", TAMPERINGS)
def test_each_tampering_is_named_with_the_record_that_it_contradicts(logs, tamper):
    for seed, log in enumerate(reload(dumps(logs))):
        record, other, words = tamper(log, random.Random(seed))
        faults, _ = checked(rechain(log))
        assert [
            each
            for each in faults
            if words in each[2]
            and (record is ... or each[0] == record["seq"])
            and (other is ... or each[1] == (other["seq"] if other else 0))
        ], faults[:5]


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        (["pots", "spends"], "but earlier calls spent"),
        (["history", "tallies"], "leaves one out"),
        (["labels"], "doesn't see the label"),
        (["revoked_seals"], "had been revoked"),
    ],
)
def test_state_tables_that_are_reset_between_calls(tmp_path, tables, words):
    with closing(Shop(7, tmp_path)) as shop:
        shop.play(40)
        while len(shop.seals) < 3:
            shop.open()
        session = shop.gate.session(seal=shop.seals[-1]).id
        assert shop.gate.decide("lookup", session=session).execution_allowed
        if "revoked_seals" in tables:
            shop.gate.revoke_seal(shop.seals[-1])
        last = len(shop.export())
        shop.empty(*tables)
        shop.gate.decide("mail", {"to": "eve"}, session=session)
        faults, _ = checked(shop.play(15).export())
    assert any(words in detail and 0 < other <= last < seq for seq, other, detail in faults)


@pytest.mark.parametrize("spelling", ["cy", " CY"])
def test_an_allow_that_ignores_a_rejection(tmp_path, spelling):
    store = f"sqlite:///{tmp_path}/guard.db"
    pay = {"name": "pay", "action": "allow", "ask_if": ["not started.login()"]}
    tools = [pay, {"name": "login", "action": "allow"}]
    with Guard({"agents": [{"id": "*", "tools": tools}]}, store=store) as gate:
        session = gate.session(user="ann")
        gate.approve(session.decide("pay", {"to": "cy"}).approval_id, "max", granted=False)
        assert session.decide("login").execution_allowed
        assert session.decide("pay", {"to": "dee"}).execution_allowed
        assert session.decide("pay", {"to": spelling}).reason == "approval_rejected"
        assert checked(exported(store))[0] == []
        with closing(sqlite3.connect(tmp_path / "guard.db")) as database, database:
            database.execute("DELETE FROM approvals")
        assert session.decide("pay", {"to": spelling}).execution_allowed
    [rejection] = those(log := exported(store), "approval")
    words = "it allows a call whose rejection still stands"
    assert checked(log)[0] == [(log[-1]["seq"], rejection["seq"], words)]


PAY = {
    "budgets": {"all": {"limit": 1000}},
    "agents": [{"id": "*", "tools": [{"name": "pay", "action": "allow", "spend": {"all": 900}}]}],
}


@pytest.fixture
def overspent(tmp_path):
    """Runs a command between two calls that each spend 900 of 1,000, and one after."""
    store = f"sqlite:///{tmp_path}/guard.db"

    def run(between=(), after=()):
        for user, command in (("ann", between), ("bob", after)):
            with Guard(PAY, store=store) as gate:
                assert gate.decide("pay", user=user).execution_allowed
                if command:
                    guard(*command, "--store", store)
                assert not gate.decide("pay", user=user).execution_allowed
            with closing(sqlite3.connect(tmp_path / "guard.db")) as database, database:
                database.execute("DELETE FROM pots")
        return exported(store)

    return run


@pytest.mark.parametrize("whose", [("--user", "ann"), ("--user", "bob"), ("--before", "now")])
def test_an_erasure_hides_no_overspend(overspent, whose):
    faults, notes = checked(overspent(after=("audit", "erase", *whose, "--yes")))
    assert faults[0] == (7, 4, "it read 0 in a pot that the records before it leave at 900")
    assert "erased" in notes


def test_nor_does_one_whose_ledger_admits_it(overspent):
    log = overspent()[:7]
    log[6]["ledger"]["pots"][0][2] = 900
    log[6] = stubs.erased(read_line(as_text(rechain(log)[6:]).encode(), 1)) | {"erased": 8}
    ledger = {"logged_at": log[6]["ledger"]["logged_at"], "erased_records": [7]}
    faults, _ = checked(rechain([*log, {"v": 2, "kind": "erasure", "ledger": ledger, "body": {}}]))
    assert "take a pot to 1800, which none of its policy's budgets allows" in faults[0][2]


def test_nor_does_pruning(overspent, tmp_path):
    prune = "store", "prune", "--before", "now", "--archive", tmp_path / "archive.jsonl"
    faults, notes = checked(overspent(between=prune))
    assert faults[0][2] == "it read 0 in a pot that began the log with 900"
    assert "starts after seq 4" in notes


@pytest.mark.parametrize("kind", ["restored", "archived", "inherited"])
def test_nor_a_record_that_pleads_a_restore_or_an_archive(overspent, kind):
    log = overspent()
    archive = {"archive": {"seq": 6, "hash": log[5]["hash"], "log": log[0]["hash"]}}
    event(kind, log, log[6], archive if kind == "archived" else {}, {})
    assert (8, 4) in [each[:2] for each in checked(rechain(log))[0]]


def test_a_call_that_is_dated_out_of_its_window_is_noted(tmp_path):
    with closing(Shop(7, tmp_path)) as shop:
        shop.open()
        shop.refund()
        assert "minutes from" not in checked(shop.export())[1]
        shop.give_now()
        SigningKey.generate().save(key := tmp_path / "key.pem")
        guard("audit", "checkpoint", "--store", shop.store, "--key", key)
        notes = checked(shop.export())[1]
    assert "minutes from" in notes
    assert "signed a call that is dated later" in notes


@pytest.mark.parametrize("index", [0, -1])
def test_a_call_at_the_end_of_a_list_is_the_one_at_that_end(tmp_path, index):
    store = f"sqlite:///{tmp_path}/guard.db"
    peek = {"name": "peek", "preconditions": [f"started.note()[{index}].args.n >= 0"]}
    with Guard(
        {"agents": [{"id": "*", "tools": [{"name": "*", "action": "allow"}, peek]}]}, store=store
    ) as gate:
        made = [gate.decide("note", {"n": n}) for n in range(3)]
        assert gate.decide("peek").execution_allowed
    log = exported(store)
    assert checked(log)[0] == []
    [[item]] = case(log[-1])["recalled"].values()
    middle, wanted = (
        those(log, "decision", decision_id=made[e].decision_id)[0] for e in (1, index)
    )
    item |= {"$call": made[1].decision_id, "time": middle["ledger"]["now"]}
    assert [each[:2] for each in checked(rechain(log))[0]] == [(len(log), wanted["seq"])]


def test_a_signed_claim_that_a_secret_keeps_out_of_the_log_is_noted(tmp_path):
    with closing(Shop(7, tmp_path)) as shop:
        claim = {"predicate": "balance", "arguments": ["anna"], "value": 9, "status": "verified"}
        signed = {
            "user": "anna",
            "signed_claims": [sign_claims(BANK, [claim], now=shop.now, expires_in=60)],
        }
        arguments = {"order": "o", "amount": 1, "password": "anna"}
        assert shop.gate.decide("refund", arguments, **signed).execution_allowed
        faults, notes = checked(shop.export())
    assert faults == []
    assert "1 decision went unchecked for signed claims" in notes


def test_the_log_has_nothing_that_opens_a_sealed_session(tmp_path):
    with closing(Shop(7, tmp_path)) as shop:
        while not shop.seals:
            shop.open()
        token, text = shop.seals[0], as_text(log := shop.play(20).export())
        terms = those(log, "session_opened", lambda e: "terms" in e["body"])[0]["body"]["terms"]
        assert terms[0]["key"] == SEALER.public_key
        assert not any(part in text for part in token.split(".")[1:])
        with pytest.raises(SealError):
            shop.gate.session(seal=f"{token.rpartition('.')[0]}.{terms[1]['signature']}")


def test_other_processes_replay_as_this_one_does(logs, monkeypatch):
    log = reload(dumps(logs[0]))
    for record in allows(log)[::7]:
        record["body"]["answer"]["decision_hash"] = chain.BEFORE_THE_FIRST
    text, results = as_text(rechain(log)).encode(), []
    monkeypatch.setattr(replaying, "_BATCH_RECORDS", 9)
    for seconds in (1000, -1):
        monkeypatch.setattr(replaying, "_ALONE_SECONDS", seconds)
        faults = []
        results.append((replaying.replay(FileLog(io.BytesIO(text)).read(), faults.append), faults))
    assert results[0] == results[1]
    assert len(faults) == len(allows(log)[::7]) > 1
