"""SPIFFE IDs, their binding to agents, and the check of a JWT-SVID."""

import base64
import json
import time

import jwt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guard import Guard, InvalidInputError, PolicyError
from guard.integrations.spiffe import (
    BundleError,
    BundleFile,
    Issuer,
    SpiffeId,
    SvidError,
    verify_jwt_svid,
)
from tests.server.support import POLICY, Server, refusal
from tests.server.workload_api import DOMAIN, SUPPORT, Authority

AUTHORITY, STRANGER = Authority(), Authority()
ANYONE = Guard({"agents": [{"id": "support", "spiffe_id": SUPPORT}, {"id": "*"}]})


@pytest.fixture
def bundle(tmp_path):
    (path := tmp_path / "bundle.json").write_text(AUTHORITY.bundle())
    return path


def verify(token, bundle):
    return str(verify_jwt_svid(token, BundleFile(bundle), DOMAIN, "sealguard"))


def encoded(data):
    return base64.urlsafe_b64encode(json.dumps(data).encode()).decode().rstrip("=")


@pytest.mark.parametrize(
    "text",
    [
        "spiffe://a",
        "spiffe://a-b_c.9/Path/x-y_z.1/...",
        "spiffe://10.0.0.1/a",
        pytest.param("spiffe://" + "a" * 255, id="longest domain"),
        pytest.param("spiffe://a/".ljust(2048, "b"), id="longest"),
    ],
)
def test_an_id_reads_back_as_written(text):
    assert str(SpiffeId.parse(text)) == text


@pytest.mark.parametrize(
    "text",
    [
        *("", "spiffe://", "spiffe:///a", "spiffe:/a/b", "https://a/b", "SPIFFE://a/b"),
        *("spiffe://A/b", "spiffe://a:80/b", "spiffe://u@a/b", "spiffe://[::1]/b", "spiffe://é/b"),
        *("spiffe://a/", "spiffe://a/b/", "spiffe://a//b", "spiffe://a/./b", "spiffe://a/b/.."),
        *("spiffe://a/%62", "spiffe://a/b?c", "spiffe://a/b#c", "spiffe://a/b c", "spiffe://a/٣"),
        *(" spiffe://a/b", "spiffe://a/b\n", "spiffe://a\n", "spiffe://a/b\0"),
        pytest.param("spiffe://" + "a" * 256, id="long domain"),
        pytest.param("spiffe://a/".ljust(2049, "b"), id="long"),
    ],
)
def test_any_other_spelling_is_refused(text):
    with pytest.raises(InvalidInputError):
        SpiffeId.parse(text)


@pytest.mark.parametrize(
    ("agents", "message"),
    [
        ([("a", "spiffe://Shop/a")], "a trust domain is"),
        ([("a", "spiffe://shop")], "needs a path"),
        ([("a*", SUPPORT)], "can't be a glob"),
        ([("a", SUPPORT), ("b", SUPPORT)], "already belongs to 'a'"),
        ([("a", SUPPORT), ("a", f"{SUPPORT}2")], "already has another"),
    ],
)
def test_a_policy_binds_one_id_to_one_agent(agents, message):
    with pytest.raises(PolicyError, match=message):
        Guard({"agents": [{"id": name, "spiffe_id": bound} for name, bound in agents]})


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1, max_size=40) | st.text("./%2Ee", min_size=1, max_size=6))
def test_every_name_has_an_id_that_leads_back_to_it(name):
    assert Issuer(ANYONE, DOMAIN).agent_for(Issuer(ANYONE, DOMAIN).id_for(name)) == name


@pytest.mark.parametrize(
    ("path", "agent"),
    [
        ("/ns/prod/support", "support"),
        ("/agent/billing", "billing"),
        ("/agent/a.2Eb", "a.b"),
        *((path, None) for path in ("/agent/support", "/agent/.73upport", "/ns/prod/Support")),
        *((path, None) for path in ("/agent/a.2eb", "/agent/a.b", "/agent/a/b", "/agent/.FF")),
        *((path, None) for path in ("", "/agent", "/billing", "/ns/prod/support/child")),
    ],
)
def test_only_an_agents_own_id_leads_to_it(path, agent):
    assert Issuer(ANYONE, DOMAIN).agent_for(SpiffeId(DOMAIN, path)) == agent


def test_an_id_that_is_taken_is_not_issued_again():
    taken = f"spiffe://{DOMAIN}/agent/b"
    issuer = Issuer(Guard({"agents": [{"id": "a", "spiffe_id": taken}, {"id": "b"}]}), DOMAIN)
    assert issuer.agent_for(SpiffeId.parse(taken)) == "a"
    for name, message in (("b", "another agent's"), ("c", "has no agent")):
        with pytest.raises(InvalidInputError, match=message):
            issuer.id_for(name)


@pytest.mark.parametrize("algorithm", [f"{a}S{bits}" for a in "REP" for bits in (256, 384, 512)])
def test_each_algorithm_of_the_standard_is_accepted(bundle, algorithm):
    authority = Authority(algorithm)
    bundle.write_text(authority.bundle())
    assert verify(authority.svid(), bundle) == SUPPORT


def test_what_the_standard_leaves_open_is_accepted(bundle):
    keys = [{"kty": "OKP", "use": "jwt-svid"}, STRANGER.jwk("x509-svid"), AUTHORITY.jwk()]
    bundle.write_text(json.dumps({"keys": keys}, indent=1), "utf-8-sig", newline="\r\n")
    for token in (
        AUTHORITY.svid(aud="sealguard"),
        AUTHORITY.svid(aud=["other", "sealguard"], exp=time.time() + 3600.5, nbf=1, more={}),
        AUTHORITY.svid(header={"typ": "JOSE"}),
    ):
        assert verify(token, bundle) == SUPPORT


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"exp": 1}, "has expired"),
        ({"exp": None}, "needs an expiry"),
        ({"exp": "99999999999"}, "times are numbers"),
        ({"exp": float("inf")}, "no key in the trust bundle"),
        ({"nbf": 99999999999}, "not valid yet"),
        ({"aud": None}, "another audience"),
        ({"aud": "not-sealguard"}, "another audience"),
        ({"aud": {"sealguard": 1}}, "another audience"),
        ({"sub": None}, "subject"),
        ({"sub": [SUPPORT]}, "subject"),
        ({"sub": f"{SUPPORT}/"}, "subject"),
        ({"sub": f"spiffe://{DOMAIN}.other/ns/prod/support"}, "another trust domain"),
        ({"header": {"kid": "key-2"}}, "no key in the trust bundle"),
        ({"header": {"typ": "at+jwt"}}, "not a JWT-SVID's"),
        ({"header": {"jwk": AUTHORITY.jwk()}}, "not a JWT-SVID's"),
        ({"padding": "x" * 20000}, "not a JWT"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_signed_token_with_a_flaw_is_refused(bundle, changes, message):
    with pytest.raises(SvidError, match=message):
        verify(AUTHORITY.svid(**changes), bundle)


def test_a_token_that_the_authority_did_not_sign_is_refused(bundle):
    header, claims, signature = AUTHORITY.svid().split(".")
    others = AUTHORITY.svid(f"spiffe://{DOMAIN}/agent/billing").split(".")[1]
    for token in (
        STRANGER.svid(),
        STRANGER.svid(header={}),
        Authority("RS256").svid(),
        f"{header}.{others}.{signature}",
        f"{header}.{claims}.",
        f"{encoded({'alg': 'none'})}.{claims}.",
        f"{encoded({'alg': ['ES256']})}.{claims}.{signature}",
        f"{encoded({'alg': 'ES256', 'kid': {}})}.{claims}.{signature}",
        f"{encoded([])}.{claims}.{signature}",
        jwt.api_jws.encode(base64.urlsafe_b64decode(claims + "=="), AUTHORITY.jwk()["x"], "HS256"),
        *("a.b.c", "..", f"{header}.a.a", f"{header}.{claims}.{signature}\n"),
    ):
        with pytest.raises(SvidError):
            verify(token, bundle)


def test_a_key_for_certificates_signs_no_token(bundle):
    bundle.write_text(AUTHORITY.bundle("x509-svid"))
    with pytest.raises(SvidError):
        verify(AUTHORITY.svid(), bundle)


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"keys": [1]}', '{"keys": [{"use": "jwt-svid", "kty": "EC"}]}']
)
def test_a_broken_bundle_is_named(bundle, text):
    bundle.write_text(text)
    with pytest.raises(BundleError, match="is not a SPIFFE bundle"):
        verify(AUTHORITY.svid(), bundle)


def test_an_svid_is_an_agents_credential_and_no_more(tmp_path, bundle):
    token, read = AUTHORITY.svid(), {"tool": "read"}
    with Server(tmp_path, "--trust-domain", DOMAIN, "--spiffe-bundle", bundle) as server:
        expected = Guard(POLICY, store="memory").decide("read", agent_id="support").decision_hash
        assert server.ask("decide", read, token)["decision_hash"] == expected
        billing = AUTHORITY.svid(f"spiffe://{DOMAIN}/agent/billing")
        assert server.ask("decide", {"tool": "invoice"}, billing)["decision"] == "allow"
        assert server.ask("decide", read, billing)["reason"] == "unknown_tool"
        for operation, body, sent in [
            ("decide", read, AUTHORITY.svid(f"spiffe://{DOMAIN}/agent/support")),
            ("decide", read, AUTHORITY.svid(f"spiffe://{DOMAIN}/agent/nobody")),
            *(("decide", {**read, key: "x"}, token) for key in ("claims", "session", "agent_id")),
            *((name, {}, token) for name in ("open_session", "record_result", "approve")),
            *((name, {}, token) for name in ("verify_action", "/access/v1/evaluation")),
        ]:
            assert refusal(server.post(operation, body, sent)) == (403, "forbidden")

        bundle.write_text(STRANGER.bundle())
        assert refusal(server.post("decide", read, token)) == (401, "unauthenticated")
        assert server.ask("decide", read, STRANGER.svid())["decision"] == "allow"
        bundle.unlink()
        assert refusal(server.post("decide", read, STRANGER.svid())) == (503, "spiffe_unavailable")
        assert server.ask("decide", read, server.agent())["decision"] == "allow"
