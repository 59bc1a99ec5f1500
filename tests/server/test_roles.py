"""Who may do what, and above all how little an agent's credential can."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from guard import Guard, PolicyError, RefusedError
from guard.api import protocol
from guard.evidence.steps import run
from guard.server.auth import session_of, token_for
from guard.server.operations import operations
from guard.server.settings import Principal, known_tokens
from tests.server.support import (
    ADMIN,
    ANN,
    AUDITOR,
    BACKEND,
    HOST,
    INTERN,
    MANAGER,
    POLICY,
    TOKENS,
    Server,
    held_route,
    refusal,
)

FORBIDDEN, UNAUTHENTICATED = (403, "forbidden"), (401, "unauthenticated")
HOSTS = {"decide", "verify_action", "open_session", "add_to_goal", "close_session"}
HOSTS |= {"record_result", "revalidate", "revoke_seal", "list_approvals"}


@pytest.mark.parametrize(
    "values",
    [
        [],
        ["Bearer"],
        ["Bearer wrong"],
        [b"Bearer \xff"],
        ["Bearer a.b.c"],
        [f"Basic {HOST}"],
        [f"Bearer {HOST}"] * 2,
        ["Bearer sgs_" + "0" * 96],
    ],
)
def test_without_a_good_credential_nothing_is_answered(server, values):
    headers = [("Authorization", value) for value in values]
    for path in ("/authorize", "/access/v1/evaluation", *(f"/v1/{op}" for op in operations())):
        response = server.client.post(path, json={}, headers=headers)
        assert refusal(response) == UNAUTHENTICATED
        assert response.headers["WWW-Authenticate"] == "Bearer"


def test_each_role_has_its_operations(server):
    def admitted(token, among):
        return {name for name in among if server.post(name, {}, token).status_code != 403}

    core, every = {*HOSTS, "approve"}, set(operations())
    assert admitted(HOST, every) == admitted(ADMIN, every) == every
    assert admitted(BACKEND, core) == HOSTS
    assert admitted(MANAGER, core) == {"approve", "list_approvals"}
    assert admitted(AUDITOR, core) == {"list_approvals"}
    assert admitted(server.agent(), every) == {"decide", "wait_approval"}


def test_an_operation_that_is_not_listed_is_for_admins(monkeypatch):
    monkeypatch.setattr(protocol, "OPERATIONS", (*protocol.OPERATIONS, "novel"))
    novel = operations()["novel"]
    novel.admit(Principal("ops", frozenset({"admin"})))
    with pytest.raises(RefusedError, match="novel needs the role admin"):
        novel.admit(Principal("x", frozenset({"host", "agent", "approver", "auditor"})))


def test_an_approvers_name_and_roles_come_from_the_credential(server):
    agent = server.agent()
    answer = {"approval_id": server.ask("decide", {"tool": "wire"}, agent)["approval_id"]}
    for token, extra, expected in [
        (agent, {}, FORBIDDEN),
        (BACKEND, {"approver": "maria", "roles": ["manager"]}, FORBIDDEN),
        (INTERN, {"roles": ["manager"]}, FORBIDDEN),
        (ADMIN, {"roles": ["manager"]}, FORBIDDEN),
        (ANN, {"approver": "maria"}, FORBIDDEN),
        (INTERN, {}, (403, "approver_refused")),
        (ANN, {}, (403, "approver_refused")),
    ]:
        assert refusal(server.post("approve", {**answer, **extra}, token)) == expected
    assert not server.ask("decide", {"tool": "wire"}, agent)["execution_allowed"]
    approved = server.ask("approve", answer, MANAGER)
    assert approved["approvers"] == [{"name": "maria", "roles": ["manager"]}]
    assert server.ask("decide", {"tool": "wire"}, agent)["execution_allowed"]


@pytest.mark.parametrize(
    "extra",
    [
        {"claims": [{"predicate": "authenticated", "status": "verified"}]},
        {"claims": None},
        {"session": "another"},
        {"session": None},
        {"agent_id": "billing"},
        {"user": "bob"},
        {"now": "2020-01-01T00:00:00Z"},
        {"call_id": "again"},
        {"auto_repair": False},
        {"response_mode": "full"},
        {"op": "record_result"},
        {"world_state": {}},
    ],
    ids=str,
)
def test_an_agent_sends_only_its_call(server, extra):
    response = server.post("/authorize", {"tool": "secure", **extra}, server.agent())
    assert refusal(response) == FORBIDDEN


def test_a_token_fixes_the_agent_and_the_user(server):
    ann, bob = server.agent(), server.agent(user="bob")
    call = {"op": "decide", "tool": "mine", "args_text": "x", "case_id": "c", "dry_run": True}
    assert server.ask("decide", call, ann)["decision"] == "allow"
    assert server.ask("decide", call, bob)["decision"] == "deny"
    assert server.ask("decide", {"tool": "invoice"}, ann)["reason"] == "unknown_tool"
    assert refusal(server.post("/access/v1/evaluation", {}, ann)) == FORBIDDEN


def test_an_agent_cannot_release_its_own_spend(server):
    agent, call = server.agent(), {"tool": "pay", "arguments": {"pot": "own", "amount": 100}}
    undo = {"decision_id": server.ask("decide", call, agent)["decision_id"], "status": "failed"}
    assert refusal(server.post("record_result", undo, agent)) == FORBIDDEN
    assert server.ask("decide", call, agent)["reason"] == "budget_exceeded"
    server.ask("record_result", undo, BACKEND)
    assert server.ask("decide", call, agent)["reason"] == "allowed"


@pytest.mark.parametrize(("amount", "secret"), [(9000, "4321"), (5, "zelda"), ("five", "zelda")])
def test_an_agents_answer_holds_no_claim_value(server, amount, secret):
    call = {"tool": "refund", "arguments": {"order": "17", "amount": amount}}
    hosts = server.ask("decide", {**call, "agent_id": "support"})
    agents = server.ask("decide", call, server.agent())
    assert agents.pop("decision_hash") == hosts["decision_hash"]
    del agents["decision_id"]
    assert secret in str(hosts["findings"])
    assert secret not in str(agents)
    assert "input_digest" not in agents


def test_one_sessions_token_does_not_make_anothers(server):
    first, second = server.agent(), server.agent()
    server.ask("decide", {"tool": "read"}, second)
    spliced = second[:36] + first[36:]
    assert refusal(server.post("decide", {"tool": "read"}, spliced)) == UNAUTHENTICATED


def test_a_token_outlives_a_server_and_dies_with_its_session(tmp_path, store):
    with Server(tmp_path, store=store) as first:
        token = first.agent(session="s")
    with Server(tmp_path, store=store, token="another-host-token") as second:
        assert second.ask("decide", {"tool": "read"}, token)["decision"] == "allow"
        second.ask("close_session", {"session": "s"})
        assert refusal(second.post("decide", {"tool": "read"}, token)) == UNAUTHENTICATED
        fresh = second.agent(session="s")
        assert refusal(second.post("decide", {"tool": "read"}, token)) == UNAUTHENTICATED
        assert second.ask("decide", {"tool": "read"}, fresh)["decision"] == "allow"


def test_an_ended_sessions_token_cannot_fill_the_log(server):
    def decided():
        return server.ask("metrics")["total"]

    token = server.agent(session="ending")
    server.ask("decide", {"tool": "read"}, token)
    server.ask("close_session", {"session": "ending"})
    assert refusal(server.post("decide", {"tool": "read"}, token)) == UNAUTHENTICATED
    before = decided()
    for content in (b'{"tool": "read"}', b"{"):
        assert refusal(server.post("decide", None, token, content=content)) == UNAUTHENTICATED
    assert decided() == before


def test_a_token_dies_when_its_session_idles_out():
    now = datetime(2026, 1, 1, tzinfo=UTC)
    gate = Guard(POLICY, clock=lambda: now, store="memory")
    gate.session(session="s")
    token = run(token_for(gate, "s"))
    assert run(session_of(gate, token)).id == "s"
    now += timedelta(days=400)
    with pytest.raises(RefusedError, match="its session has ended"):
        run(session_of(gate, token))


def test_a_session_reopened_during_a_decision_allows_and_spends_nothing(tmp_path):
    with (
        held_route() as (policy, arrived, release),
        Server(tmp_path, policy=policy) as server,
        ThreadPoolExecutor() as threads,
    ):
        late = threads.submit(
            server.post, "decide", {"tool": "slow_pay"}, server.agent(session="s")
        )
        assert arrived.acquire(timeout=60)
        server.ask("close_session", {"session": "s"})
        fresh = server.agent(session="s", user="bob")
        release.set()
        assert refusal(late.result()) == UNAUTHENTICATED
        assert server.ask("decide", {"tool": "slow_pay"}, fresh)["decision"] == "allow"


def test_a_token_file_as_windows_saves_it_and_with_digests(tmp_path):
    digest = hashlib.sha256(b"kept elsewhere").hexdigest()
    text = f"{TOKENS}\n  - {{name: hashed, sha256: {digest.upper()}, roles: auditor}}\n"
    (tmp_path / "t.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    tokens = known_tokens(HOST, tmp_path / "t.yaml")
    assert len(tokens) == 8
    assert tokens[digest] == Principal("hashed", frozenset({"auditor"}))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{name: a, roles: [host]}", "give either `token` or its `sha256`"),
        ("{name: a, token: s3cret, roles: [host]}", "a token is 16 to"),
        (f"{{name: a, token: {ADMIN}, roles: [host]}}", "already somebody else's"),
        ("{name: a, token: s3cret-0123456789, roles: [aprover]}", "did you mean 'approver'"),
        ("{name: a, token: s3cret-0123456789, roles: [agent]}", "not 'agent'"),
    ],
)
def test_a_mistake_in_a_token_file_is_named_without_the_token(tmp_path, entry, message):
    (tmp_path / "t.yaml").write_text(f"{TOKENS}  - {entry}\n")
    with pytest.raises(PolicyError, match=f"(?s)t.yaml:9:.*{message}") as raised:
        known_tokens(HOST, tmp_path / "t.yaml")
    assert "s3cret" not in str(raised.value)
