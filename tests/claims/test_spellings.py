"""A claim grants to the call's text as it spells it, and prohibits in any spelling."""

from datetime import UTC, datetime

import pytest

from guard import Guard
from guard.audit.artifacts import kept_artifacts
from guard.audit.checker import check_proof
from guard.audit.logs import StoreLog
from guard.audit.replay import Replayer
from tests.policy.support import denied, policy, verified
from worldstate_providers import CallableProvider, StaticProvider

LACKING = "precondition_not_verified"
RULES = [
    {"premises": ["owns(U, D)"], "conclusion": "may_open(U, D)"},
    {"premises": ["member(U, G)", "shared(G, D)"], "conclusion": "may_open(U, D)"},
    {"premises": ["admin(U)"], "conclusion": 'may_open(U, "Log")'},
    {"premises": ["sanctioned(A)"], "conclusion": "blocked(A)"},
    {"premises": ["works_for(A, B)", "sanctioned(B)"], "conclusion": "blocked(A)"},
]


def reason(kind, condition, arguments, claims, **keys):
    """Each decision is also replayed and its proof checked, from the record alone."""
    entry = {"action": "allow", kind: [condition]}
    gate = Guard(policy(entry, rules=RULES, **keys), store="sqlite:///:memory:")
    decision = gate.decide("t", arguments, user="ann", claims=claims)
    *artifacts, last = StoreLog(gate._core.runtime.store.log).read()
    with kept_artifacts() as kept:
        for each in artifacts:
            kept.add(each)
        assert Replayer(kept.content).replay(last.record).fault is None
        assert check_proof(kept.whole(last), kept.policy(last.record["policy"])) == []
    return decision.reason


@pytest.mark.parametrize(
    ("condition", "claims"),
    [
        ("owns(user, args.doc)", [verified("OWNS", "ann", "Log")]),
        ("all(owns(user, each) for each in [args.doc])", [verified("owns", "ann", "Log")]),
        ("(1 if owns(user, args.doc) else 0) == 1", [verified("owns", "ann", "Log")]),
        ("file(args.doc).owner == user", [verified("file", "Log", value={"owner": "ann"})]),
        ("not locked(args.doc)", [denied("locked", "Log")]),
        ("may_open(user, args.doc)", [verified("owns", "ann", "Log")]),
        ("may_open(user, args.doc)", [verified("admin", "ann")]),
        (
            "may_open(user, args.doc)",
            [verified("member", "ann", "Staff"), verified("shared", "STAFF", "Log")],
        ),
    ],
)
def test_the_calls_text_is_granted_only_as_the_claim_spells_it(condition, claims):
    found = [reason("preconditions", condition, {"doc": doc}, claims) for doc in ("Log", "lOG")]
    assert found == ["allowed", LACKING]


def test_the_user_is_the_calls_text_too():
    assert reason("preconditions", "admin(user)", {}, [verified("admin", "Ann")]) == LACKING


@pytest.mark.parametrize("condition", ["owns(user, args.doc)", "may_open(user, args.doc)"])
def test_case_sensitive_false_restores_folding(condition):
    names = ("member", "shared", "admin", "sanctioned", "works_for")
    declared = {"owns": {"case_sensitive": False}, **dict.fromkeys(names)}
    entry = {"action": "allow", "preconditions": [condition]}
    gate = Guard(policy(entry, rules=RULES, claims=declared))
    claims = [verified("owns", "ANN", "Log")]
    assert gate.decide("t", {"doc": "lOG"}, user="ann", claims=claims).execution_allowed


@pytest.mark.parametrize("condition", ['role(user, "Admin")', "role(user, wanted.name)"])
def test_the_policys_own_text_and_a_claims_ignore_case(condition):
    claims = [verified("role", "ann", "admin"), verified("wanted", value={"name": "ADMIN"})]
    assert reason("preconditions", condition, {}, claims) == "allowed"


def test_verify_actions_literals_and_rules_ignore_case():
    action = {"tool": "t", "preconditions": ['May_Open("ANN", "log")']}
    state = {"claims": [verified("owns", "Ann", "Log")], "rules": RULES[:1]}
    assert Guard(policy({"action": "allow"})).verify_action(action, state).decision == "accept"


def test_a_denial_in_another_case_still_stops():
    claims = [denied("owns", "ann", "Log")]
    found = reason("preconditions", "owns(user, args.doc)", {"doc": "log"}, claims)
    assert found == "precondition_contradicted"


@pytest.mark.parametrize("predicate", ["blocked", "sanctioned"])
@pytest.mark.parametrize(
    ("claimed", "called"), [("eve ", "eve"), ("ＥＶＥ", " eve"), ("017", 17), ("Eve", "eVE")]
)
def test_a_prohibiting_claim_is_found_in_any_spelling(predicate, claimed, called):
    claims, arguments = [verified(predicate, claimed)], {"to": called}
    assert reason("forbid_if", "blocked(args.to)", arguments, claims) == "forbidden"
    found = reason("preconditions", "not blocked(args.to)", arguments, claims)
    assert found == "precondition_contradicted"
    assert reason("forbid_if", "(1 if blocked(args.to) else 0) > 0", arguments, claims) == LACKING
    assert reason("forbid_if", "blocked(exact(args.to))", arguments, claims) == "allowed"


def test_a_denial_of_one_spelling_does_not_lift_the_others_prohibition():
    claims = [verified("blocked", "eve"), denied("blocked", "eve ")]
    assert reason("forbid_if", "blocked(args.to)", {"to": "eve "}, claims) == "forbidden"


def test_a_prohibition_that_joins_two_spellings_is_in_doubt():
    claims = [verified("works_for", "bob", "acme "), verified("sanctioned", "acme")]
    assert reason("forbid_if", "blocked(args.to)", {"to": "bob"}, claims) == LACKING


@pytest.mark.parametrize(
    ("slip", "about", "expected"),
    [
        ("bloked", "eve", LACKING),
        ("is-blocked", "eve", LACKING),
        ("sanctionned", "eve", LACKING),
        ("baned", "eve", LACKING),
        ("welcome", "eve", "allowed"),
    ],
)
def test_a_near_miss_predicate_leaves_a_prohibition_in_doubt(slip, about, expected):
    keys, claims = {"aliases": {"banned": "blocked"}}, [verified(slip, about)]
    assert reason("forbid_if", "blocked(args.to)", {"to": "eve"}, claims, **keys) == expected


def test_a_near_miss_names_the_slip_and_spares_other_calls():
    entry = {"action": "allow", "forbid_if": ["account_locked(user)"]}
    gate = Guard(policy(entry, claims={"account_locked": {}, "account_linked": {}}))
    slip = [verified("accountLocked", "ann")]
    assert "accountLocked" in gate.decide("t", user="ann", claims=slip).findings[0].message
    assert gate.decide("t", user="bob", claims=slip).execution_allowed
    assert gate.decide(
        "t", user="ann", claims=[verified("account_linked", "ann")]
    ).execution_allowed


FORBID = {"action": "allow", "forbid_if": ["blocked(args.to)"]}
ALIASED = {"aliases": {"banned": "blocked"}}


def to_the_letter(*claims):
    """A service that knows nothing of spellings or aliases."""

    def look_up(query):
        asked = [(each.predicate, list(each.arguments)) for each in query.literals]
        return [each for each in claims if (each["predicate"], each["arguments"]) in asked]

    return look_up


@pytest.mark.parametrize("routed", ["blocked", "banned"])
@pytest.mark.parametrize("claimed", ["blocked", "banned"])
@pytest.mark.parametrize("to", ["eve", " EVE", "ｅｖｅ"])
def test_a_provider_is_asked_under_each_alias_and_plainly(routed, claimed, to):
    provider = CallableProvider(to_the_letter(verified(claimed, "eve")), [routed])
    gate = Guard(policy(FORBID, **ALIASED), providers=[provider])
    assert gate.decide("t", {"to": to}).reason == "forbidden"
    assert gate.decide("t", {"to": "Bob "}).reason == "allowed"


@pytest.mark.parametrize(("kept", "given"), [(17, "17"), ("17", 17), (17, "017")])
def test_a_provider_is_asked_for_a_number_as_text_too(kept, given):
    provider = CallableProvider(to_the_letter(verified("blocked", kept)), ["blocked"])
    gate = Guard(policy(FORBID), providers=[provider])
    assert gate.decide("t", {"to": given}).reason == "forbidden"


def test_each_spelling_in_one_call_is_asked_for():
    entry = {"action": "allow", "forbid_if": ["any(blocked(each) for each in args.to)"]}
    provider = CallableProvider(to_the_letter(verified("blocked", "Eve")), ["blocked"])
    gate = Guard(policy(entry), providers=[provider])
    assert gate.decide("t", {"to": ["EVE", "Eve"]}).reason == "forbidden"


def test_static_and_file_sources_find_any_spelling(tmp_path):
    (tmp_path / "w.yaml").write_text(
        'claims: [{predicate: banned, arguments: ["Eve "], status: verified}]'
    )
    route = {"blocked": {"type": "file", "path": str(tmp_path / "w.yaml")}}
    static = StaticProvider({"claims": [verified("banned", "Eve ")]}, ["blocked"])
    for gate in (
        Guard(policy(FORBID, **ALIASED, evidence_routes=route)),
        Guard(policy(FORBID, **ALIASED), providers=[static]),
    ):
        assert [gate.decide("t", {"to": to}).reason for to in ("eve", "bob")] == [
            "forbidden",
            "allowed",
        ]


def test_a_static_providers_misshapen_claim_is_not_absent():
    static = StaticProvider({"claims": [verified("blocked", "eve", "fraud")]}, ["blocked"])
    gate = Guard(policy(FORBID), providers=[static])
    assert gate.decide("t", {"to": "eve"}).reason == "evidence_unavailable"


def test_the_route_is_asked_when_the_request_has_only_another_case():
    provider = CallableProvider(to_the_letter(verified("owns", "aB3x")), ["owns"])
    gate = Guard(
        policy({"action": "allow", "preconditions": ["owns(args.doc)"]}), providers=[provider]
    )
    own = [verified("owns", "Ab3X")]
    assert gate.decide("t", {"doc": "aB3x"}, claims=own).reason == "allowed"
    assert gate.decide("t", {"doc": "AB3X"}, claims=own).reason == LACKING


def test_a_prohibitions_absence_is_not_cached_by_the_predicates_max_age():
    held, asked = [], []

    def look_up(query):
        asked.append(query)
        return held

    keys = {"claims": {"blocked": {"max_age": "1h"}}}
    gate = Guard(policy(FORBID, **keys), providers=[CallableProvider(look_up, ["blocked"])])
    assert gate.decide("t", {"to": "eve"}).reason == "allowed"
    held.append(verified("blocked", "eve", observed_at=datetime.now(UTC).isoformat()))
    assert [gate.decide("t", {"to": "eve"}).reason for _ in range(2)] == ["forbidden"] * 2
    assert len(asked) == 2


def test_a_route_is_sent_the_arguments_only_for_a_predicate_that_has_none():
    told = {}

    def look_up(query):
        told.update({each.predicate: query.context.get("arguments") for each in query.literals})
        return []

    entry = {"action": "allow", "forbid_if": ["blocked(args.to)", "risky"]}
    gate = Guard(policy(entry), providers=[CallableProvider(look_up, ["blocked", "risky"])])
    assert gate.decide("t", {"to": "eve", "note": "private"}).execution_allowed
    assert told == {"blocked": None, "risky": {"to": "eve", "note": "private"}}


def test_a_stale_respelling_does_not_hide_a_sound_one():
    stale = verified("blocked", " eve") | {"expires_at": "2020-01-01T00:00:00Z"}
    claims = [stale, verified("blocked", "eve ")]
    gate = Guard(policy(FORBID, claims={"blocked": {}}))
    assert gate.decide("t", {"to": "eve"}, claims=claims).reason == "forbidden"
