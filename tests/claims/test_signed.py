"""A predicate with `keys` counts only under a signature, and is never taken to be absent."""

import base64
import json
import threading
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner
from joserfc import jws
from joserfc.jwk import OKPKey

from guard import Guard, PolicyError, SigningKey
from guard.cli import main
from worldstate_providers import CallableProvider, StaticProvider, sign_claims
from worldstate_providers.example_service import EvidenceService

KEY, OTHER = SigningKey.generate(), SigningKey.generate()
NOW = datetime(2026, 5, 1, tzinfo=UTC)
KEYED = {"keys": [KEY.public_key]}
NEEDS, FORBIDS = {"preconditions": ["kyc(user)"]}, {"forbid_if": ["blocked(user)"]}


def policy(entry, **top):
    tools = [{"name": "t", "action": "allow", **entry}]
    return {
        "claims": {"kyc": KEYED, "blocked": KEYED},
        **top,
        "agents": [{"id": "*", "tools": tools}],
    }


def claim(predicate, *arguments, **more):
    return {"predicate": predicate, "arguments": list(arguments), "status": "verified", **more}


def signed(*claims, key=KEY, **options):
    return sign_claims(key, claims, **{"now": NOW, **options})


def by_hand(header=(), **payload):
    stamp = int(NOW.timestamp())
    payload = {"claims": [KYC], "iat": stamp, "exp": stamp + 60, **payload}
    parts = {"alg": "EdDSA", "typ": "sealguard-claims+jwt", **dict(header)}, payload
    encode = lambda data: base64.urlsafe_b64encode(data).rstrip(b"=")  # noqa: E731
    message = b".".join(encode(json.dumps(each).encode()) for each in parts)
    return (message + b"." + encode(KEY.sign(message))).decode()


def decide(given, *tokens, arguments=None, providers=(), **more):
    gate = Guard(given, providers=providers, clock=lambda: NOW)
    return gate.decide("t", arguments, **{"user": "ann", "signed_claims": tokens, **more})


KYC, CLEAR = claim("kyc", "ann"), claim("blocked", "ann", polarity="-")


@pytest.mark.parametrize(
    "token",
    [
        signed(KYC),
        signed(KYC, user="ann", audience="shop"),
        f"\ufeff{signed(KYC)}\r\n",
        by_hand({"alg": "Ed25519", "kid": "any"}, aud=["bank", "shop"], iss="x", jti="1"),
    ],
)
def test_a_signed_claim_counts_and_the_proof_names_its_key(token):
    decision = decide(policy(NEEDS, audience="shop"), signed(KYC, key=OTHER), token)
    assert decision.decision == "allow"
    assert f"request, signed by {KEY.public_key}" in [step.source for step in decision.proof]


def test_a_jwt_library_reads_what_is_signed():
    with pytest.warns(Warning, match="EdDSA"):
        read = jws.deserialize_compact(signed(KYC), OKPKey.import_key(KEY.pem()), ["EdDSA"])
    assert json.loads(read.payload)["claims"] == [KYC]


@pytest.mark.parametrize(
    ("token", "why"),
    [
        (signed(KYC, key=OTHER), "not signed by one"),
        (signed(KYC).rpartition(".")[0] + ".", "not signed by one"),
        (signed(KYC).rpartition(".")[0] + "." + signed(CLEAR).rpartition(".")[2], "not signed by"),
        (by_hand({"alg": "none"}), "not signed by one"),
        (signed(KYC, now=NOW - timedelta(seconds=300)), "has expired"),
        (signed({**KYC, "expires_at": "2030-01-01T00:00:00Z"}, expires_in=-1), "has expired"),
        (signed(KYC, now=NOW + timedelta(hours=1)), "a later time"),
        (by_hand(nbf=NOW.timestamp() + 3600), "a later time"),
        (signed(KYC, user="Ann"), "another user"),
        (signed(KYC, audience="bank"), "another `audience`"),
        (by_hand(aud=[]), "another `audience`"),
    ],
)
def test_a_flawed_signature_steps_up_and_says_why(token, why):
    (finding,) = decide(policy(NEEDS), token).findings
    assert finding.code == "precondition_not_verified"
    assert why in finding.message


@pytest.mark.parametrize(
    "token",
    [
        *("", "a.b", "a.b.c", 5, None, by_hand({"typ": "JWT"}), by_hand({"crit": ["b64"]})),
        *(by_hand(exp=None), by_hand(exp="soon"), by_hand(claims=[{"predicate": "kyc"}])),
    ],
)
def test_what_is_no_token_is_invalid_input(token):
    assert decide(policy({}), token).reason == "invalid_input"


def test_nothing_unsigned_counts():
    state = {"claims": [KYC]}
    assert decide(policy(NEEDS), claims=[KYC]).decision == "step_up"
    assert decide(policy(NEEDS, world_state=state)).decision == "step_up"
    for predicates in (None, ["kyc"]):
        source = StaticProvider(state, predicates)
        assert decide(policy(NEEDS), providers=[source]).decision == "step_up"
        source = StaticProvider({"signed_claims": [signed(KYC)]}, predicates)
        assert decide(policy(NEEDS), providers=[source]).decision == "allow"


def test_no_rule_concludes_what_needs_a_signature():
    rule = {"premises": ["member(U)"], "conclusion": "kyc(U)"}
    state = {"claims": [claim("member", "ann")], "rules": [rule]}
    with pytest.raises(PolicyError, match="no rule may conclude"):
        Guard(policy(NEEDS, world_state=state))
    assert decide(policy(NEEDS), providers=[StaticProvider(state)]).decision == "step_up"
    gate = Guard(policy(NEEDS))
    assert gate.verify_action({"tool": "t"}, state, user="ann").reason == "invalid_input"


def test_a_token_counts_for_no_predicate_but_its_keys():
    unkeyed = {"claims": {"kyc": {}, "blocked": KEYED}}
    assert decide(policy(NEEDS, **unkeyed), signed(KYC)).decision == "step_up"
    # Nor is a prohibition in it passed over.
    unkeyed = {"claims": {"blocked": {}}}
    assert decide(policy(FORBIDS, **unkeyed), signed(claim("blocked", "ann"))).decision == "step_up"


@pytest.mark.parametrize(
    "entry",
    [
        FORBIDS,
        {"ask_if": ["blocked(user)"]},
        {"forbid_if": ["any(blocked(each) for each in [user])"]},
        {"forbid_if": ["len([each for each in [user] if blocked(each)]) > 0"]},
        {"forbid_if": ["barred(user)"]},
        {"preconditions": ["not blocked(user)"]},
    ],
)
@pytest.mark.parametrize("providers", [(), [CallableProvider(lambda _: [], ["blocked"])]])
def test_only_a_signed_denial_lifts_a_prohibition(entry, providers):
    given = policy(entry, rules=[{"premises": ["blocked(U)"], "conclusion": "barred(U)"}])
    for tokens in ([], [signed()], [signed(CLEAR, key=OTHER)], [signed(CLEAR, expires_in=-1)]):
        decision = decide(given, *tokens, providers=providers, claims=[CLEAR])
        assert decision.reason == "precondition_not_verified"
    assert decide(given, signed(CLEAR), providers=providers).decision == "allow"
    for user in ("Ann", "ann "):
        assert decide(given, signed(CLEAR), providers=providers, user=user).decision == "step_up"
    assert decide(given, signed(claim("blocked", "ann")), providers=providers).decision != "allow"


def test_a_user_comes_from_the_session_and_a_revalidation_sees_the_expiry(tmp_path):
    now = [NOW]
    options = {"store": f"sqlite:///{tmp_path}/s.db", "clock": lambda: now[0]}
    with Guard(policy(NEEDS), **options) as gate, Guard(policy(NEEDS), **options) as other:
        decision = gate.session(user="ann").decide("t", signed_claims=[signed(KYC, user="ann")])
        assert other.revalidate(decision.decision_id).valid
        now[0] += timedelta(minutes=6)
        fresh = [signed(KYC, now=now[0])]
        assert other.revalidate(decision.decision_id, signed_claims=fresh).valid
        assert not other.revalidate(decision.decision_id).valid


def test_a_remedy_asks_for_the_claim():
    ((step,),) = decide(policy(NEEDS)).remedies
    assert "kyc" in json.dumps(step)


def test_a_token_is_logged_once_and_replays_but_not_with_a_secret(tmp_path):
    url, entry = f"sqlite:///{tmp_path}/s.db", {**NEEDS, **FORBIDS}
    token, secret = signed(KYC, CLEAR), signed(KYC, CLEAR, claim("pin", "hunter22"))
    with Guard(policy(entry), store=url, clock=lambda: NOW) as gate:
        for each in (token, secret):
            asked = gate.decide("t", {"password": "hunter22"}, user="ann", signed_claims=[each])
            assert asked.decision == "allow"
    export = CliRunner().invoke(main, ["audit", "export", "--store", url]).stdout
    assert (export.count(token), export.count(secret)) == (1, 0)
    assert not any(secret.encode() in each.read_bytes() for each in tmp_path.iterdir())
    assert CliRunner().invoke(main, ["audit", "replay", "--store", url]).exit_code == 0


def test_the_example_service_signs_its_claims_and_its_denials(tmp_path):
    (file := tmp_path / "world.json").write_text(
        json.dumps({"claims": [KYC, claim("blocked", "eve")]})
    )
    with EvidenceService(file, key=KEY) as service:
        threading.Thread(target=service.serve_forever, args=[0.01], daemon=True).start()
        route = {"type": "http", "endpoint": service.url}
        given = policy({**NEEDS, **FORBIDS}, evidence_routes={"kyc": route, "blocked": route})
        with Guard(given) as gate:
            reasons = [gate.decide("t", user=user).reason for user in ("ann", "bob", "EVE ")]
        service.shutdown()
    assert reasons == ["allowed", "precondition_contradicted", "forbidden"]


def test_a_cases_file_signs_what_is_given(tmp_path):
    (tmp_path / "policy.yaml").write_text(json.dumps(policy(NEEDS)))
    given = {"name": "a", "tool": "t", "given": {'kyc("ann")': True}, "expect": "allow"}
    steps = [given, {"revalidate": "a", "given": {}, "expect": "invalid"}]
    cases = [{"steps": steps}, {"tool": "t", "claims": [KYC], "expect": "step_up"}]
    (tmp_path / "cases.yaml").write_text(
        json.dumps({"guard_test": 1, "user": "ann", "cases": cases})
    )
    assert CliRunner().invoke(main, ["test", str(tmp_path)]).exit_code == 0


@pytest.mark.parametrize("keys", [None, [], ["ed25519:short"]])
def test_keys_that_were_left_blank_are_a_mistake(keys):
    with pytest.raises(PolicyError):
        Guard(policy(NEEDS, claims={"kyc": {"keys": keys}}))


def rule(conclusion, *premises):
    return {"premises": premises, "conclusion": conclusion}


BARRED = {"forbid_if": ["barred(user)"]}


def test_a_forged_token_steers_no_rule_and_no_route():
    asked = []

    def banned(query):
        asked.extend(each.arguments[0] for each in query.literals)
        return [claim("banned", "Ops")] if "Ops" in asked else []

    rules = [rule("barred(U)", "member(U, G)", "banned(G)")]
    given = policy(BARRED, rules=rules, claims={"member": {}})
    sources = (
        StaticProvider({"claims": [claim("member", "ann", "Ops")]}),
        CallableProvider(banned, ["banned"]),
    )
    forged = signed(claim("member", "ann", "oPs"), claim("member", "ann", "x"), key=OTHER)
    stale = claim("member", "ann", "OPS", expires_at="2020-01-01T00:00:00Z")
    assert decide(given, forged, providers=sources, claims=[stale]).reason == "forbidden"
    assert set(asked) == {"Ops", "ops"}


@pytest.mark.parametrize(
    ("entry", "rules"),
    [
        (BARRED, [rule("barred(U)", "blocked(U)"), rule("not barred(U)", "vip(U)")]),
        ({"forbid_if": ["frozen(user)"]}, [rule("frozen(U)", "blocked(U)")]),
        (
            {"preconditions": ["ok(user)"]},
            [rule("ok(U)", "vip(U)"), rule("not ok(U)", "blocked(U)")],
        ),
        (
            {"preconditions": ["may(user)"]},
            [rule("may(U)", "ok(U)"), rule("ok(U)", "vip(U)"), rule("not ok(U)", "blocked(U)")],
        ),
    ],
)
def test_withholding_a_token_hides_no_conflict(entry, rules):
    given = policy(entry, rules=rules, claims={"blocked": KEYED, "vip": {}, "frozen": {}})
    claims = [claim("vip", "ann"), claim("frozen", "ann", polarity="-")]
    assert decide(given, signed(claim("blocked", "ann")), claims=claims).reason == "conflict"
    assert decide(given, claims=claims).reason == "precondition_not_verified"
    assert decide(given, signed(CLEAR), claims=claims).reason == "allowed"


def test_a_denial_is_for_its_own_case_in_a_loop_too():
    entry = {"forbid_if": ["any(barred(each) for each in args.to)"]}
    given = policy(entry, rules=[rule("barred(U)", "blocked(U)")])
    for to, expected in (
        (["ann"], "allow"),
        (["ann", "ANN"], "step_up"),
        (["ANN", "ann"], "step_up"),
    ):
        assert decide(given, signed(CLEAR), arguments={"to": to}).decision == expected


def test_only_a_secret_that_a_token_holds_keeps_it_from_the_log(tmp_path):
    url, first, second = f"sqlite:///{tmp_path}/s.db", signed(KYC), signed(KYC, expires_in=9)
    with Guard(policy(NEEDS), store=url, clock=lambda: NOW) as gate:
        for token, password in ((first, "verified"), (second, second)):
            gate.decide("t", {"password": password}, user="ann", signed_claims=[token])
        gate.decide("t", user="ann", signed_claims=[forged := signed(KYC, key=OTHER)])
    export = CliRunner().invoke(main, ["audit", "export", "--store", url]).stdout
    assert [each in export for each in (first, second, forged)] == [True, False, False]
    assert CliRunner().invoke(main, ["audit", "replay", "--store", url]).exit_code == 0


def test_a_key_that_anybody_can_sign_for_is_refused():
    with pytest.raises(PolicyError, match="anybody can sign"):
        Guard(policy(NEEDS, claims={"kyc": {"keys": ["ed25519:" + "A" * 43]}}))


def test_a_token_is_read_alike_by_every_operation():
    gate = Guard(
        policy({**NEEDS, "forbid_if": ["frozen(user)"]}, claims={"kyc": KEYED, "frozen": {}})
    )
    token = signed(KYC, claim("unfrozen", "ann"), now=None)
    assert gate.revalidate(gate.decide("t", user="ann", signed_claims=[token]).decision_id).valid
    action = {"tool": "t", "policy": {"forbid_if": ['unfrozen("ann")']}}
    request = {"op": "verify_action", "action": action, "user": "ann", "signed_claims": [token]}
    assert gate.handle(request)["decision"] == "ask"
