"""Sign-in, roles, and what keeps other sites out."""

from datetime import UTC, datetime

import pytest

from guard import GuardError
from guard.server.console.sign_in import LIFETIME, SignIns
from guard.server.settings import known_tokens
from guard.store import SqlStore
from tests.console.support import POLICY, Visitor
from tests.server.support import ADMIN, AUDITOR, BACKEND, INTERN, MANAGER, Server, refusal

READING = ("overview", "search", "decision", "sessions", "budgets", "try_call", "config_text")
CHANGING = ("approve_draft", "config_rollback", "approve_alias", "config_reload")


def test_the_cookie_is_hidden_from_scripts_and_other_sites(shared):
    cookie = Visitor(shared).post("sign_in", token=f" {ADMIN}\n").headers["set-cookie"]
    assert {"HttpOnly", "SameSite=strict", "Path=/console"} <= {*cookie.split("; ")}
    assert ADMIN not in cookie


def test_only_the_servers_own_tokens_sign_in(shared):
    for token in ("", "wrong", shared.agent()):
        assert refusal(Visitor(shared).post("sign_in", token=token)) == (401, "unauthenticated")
    for name in (*READING, *CHANGING, "me", "approve"):
        assert refusal(Visitor(shared).post(name)) == (401, "unauthenticated")


@pytest.mark.parametrize(
    ("token", "refused"),
    [
        (AUDITOR, (*CHANGING, "approve", "decide", "close_session")),
        (MANAGER, (*READING, *CHANGING, "decide", "close_session")),
        (BACKEND, (*READING, *CHANGING, "approve")),
    ],
)
def test_roles_are_the_servers(shared, token, refused):
    visitor = Visitor(shared, token)
    assert {*visitor.ask("me")["may"]}.isdisjoint(refused)
    for name in refused:
        assert refusal(visitor.post(name)) == (403, "forbidden"), name
    assert "approvals" in visitor.ask("list_approvals")


def test_an_approvers_name_and_roles_come_from_the_token(shared):
    asked = {"approval_id": shared.ask("decide", {"tool": "wire"})["approval_id"]}
    intern = Visitor(shared, INTERN)
    assert refusal(intern.post("approve", **asked)) == (403, "approver_refused")
    assert refusal(intern.post("approve", **asked, roles=["manager"])) == (403, "forbidden")


def test_the_console_can_only_rehearse_a_call(shared):
    admin, call = Visitor(shared, ADMIN), {"tool": "pay", "arguments": {"amount": 99, "note": "n"}}
    for _ in range(2):
        assert admin.ask("decide", **call)["decision"] == "allow"
    for more in ({"dry_run": False}, {"session": "chat"}):
        assert refusal(admin.post("decide", **call, **more)) == (403, "forbidden")
    assert refusal(admin.post("open_session")) == (404, "unknown_path")


def test_a_request_needs_both_halves_and_the_consoles_origin(shared):
    admin, other = Visitor(shared, ADMIN), Visitor(shared, ADMIN)
    for csrf in ("", other.client.headers["X-CSRF-Token"]):
        assert admin.post("config_rollback", {"X-CSRF-Token": csrf}).status_code == 401
    assert admin.post("me", {"Cookie": ""}).status_code == 401
    for origin in ("https://other.example", "null", "", f"{shared.url}0"):
        assert admin.post("config_rollback", {"Origin": origin}).status_code == 403
        assert admin.post("sign_in", {"Origin": origin}, token=ADMIN).status_code == 403
    assert admin.post("me", {"Content-Type": "text/plain"}).status_code == 415
    assert admin.client.get("api/config_rollback").status_code == 404
    assert admin.client.post(f"{shared.url}/v1/config_status").status_code == 401
    assert admin.ask("me")["name"] == "ops"


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((name, 200) for name in ("localhost:1", "LOCALHOST", "[::1]:8787")),
        *((name, 403) for name in ("other.example", "127.0.0.1.other.example", "[")),
    ],
)
def test_the_host_must_be_one_that_no_stranger_can_point_here(shared, host, status):
    visitor, headers = Visitor(shared), {"Host": host, "Origin": f"http://{host.lower()}"}
    assert visitor.client.get("", headers=headers).status_code == status
    assert visitor.post("sign_in", headers, token=ADMIN).status_code == status


def test_every_answer_carries_the_content_security_policy(shared):
    visitor = Visitor(shared)
    answers = [*map(visitor.client.get, ("", "main.js", "%2e%2e/routes.py")), visitor.post("me")]
    assert [each.status_code for each in answers] == [200, 200, 404, 401]
    for policy in (each.headers["content-security-policy"] for each in answers):
        directives = {*policy.split("; ")}
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} < directives
        assert "unsafe" not in policy


def test_servers_on_one_store_share_a_sign_in_and_its_end(tmp_path):
    """As the workers of one server do. Here they stand behind one public address."""
    options = "--public-url", "https://gate.example"
    public = {"Host": "gate.example", "Origin": "https://gate.example"}
    with (
        Server(tmp_path, *options, policy=POLICY) as first,
        Server(tmp_path, *options, policy=POLICY) as second,
    ):
        assert first.process.stdout.readline() == "Console: https://gate.example/console/\n"
        signed = Visitor(first).post("sign_in", public, token=AUDITOR)
        cookie, *attributes = signed.headers["set-cookie"].split("; ")
        assert "Secure" in attributes
        halves = {**public, "Cookie": cookie, "X-CSRF-Token": signed.json()["csrf"]}
        assert Visitor(second).post("me", halves).json()["name"] == "audit"
        assert Visitor(second).post("sign_out", halves).status_code == 200
        assert Visitor(first).post("me", halves).status_code == 401


def test_a_sign_in_ends_in_time_and_with_its_token(store):
    opened, start, tokens = SqlStore(store), datetime.now(UTC), known_tokens("old")
    halves = SignIns(opened, tokens, lambda: start).start("old")
    assert SignIns(opened, tokens, lambda: start + LIFETIME / 2).principal(halves).name == "host"
    for ended in (
        SignIns(opened, tokens, lambda: start + LIFETIME),
        SignIns(opened, known_tokens("new"), lambda: start),
    ):
        with pytest.raises(GuardError, match="sign in"):
            ended.principal(halves)
    opened.close()
