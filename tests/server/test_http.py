"""Bodies, statuses and the endpoints that describe the server."""

import asyncio
import http.client
import json
import shutil
import socket
import subprocess
from pathlib import Path

import httpx
import jsonschema
import pytest

from guard import Guard
from guard.server.app import create_app
from guard.server.settings import Settings, known_tokens
from tests.conftest import missing_server
from tests.server.support import HOST, POLICY, Server, refusal


@pytest.mark.parametrize("tool", ["read", "secure", "wire", "unheard_of"])
def test_an_answer_is_the_librarys(server, tool):
    request = {"agent_id": "support", "tool": tool, "arguments": {"n": 1.5}, "case_id": 7}
    expected = Guard(POLICY, store="memory").handle(request)
    for path in ("/authorize", "/v1/decide"):
        answer = server.ask(path, request)
        assert answer.keys() == expected.keys()
        assert {key for key in answer if answer[key] != expected[key]} <= {
            "decision_id",
            "approval_id",
        }


@pytest.mark.parametrize(("b", "decision"), [("0.2", "allow"), ("0.20000000000000000001", "deny")])
def test_numbers_keep_their_digits(server, b, decision):
    body = f'\ufeff{{"agent_id":"support",\r\n"tool":"exact","arguments":{{"a":0.1,"b":{b}}}}}'
    assert server.ask("/authorize", content=body.encode())["decision"] == decision


@pytest.mark.parametrize(
    ("content", "code", "status"),
    [
        (b"", "invalid_input", 400),
        (b"{", "invalid_input", 400),
        (b"[]", "invalid_input", 400),
        (b"\xff", "invalid_input", 400),
        (b'{"session": "a", "session": "b"}', "invalid_input", 400),
        (b'{"session": NaN}', "invalid_input", 400),
        (b'{"session": "\\ud800"}', "invalid_input", 400),
        (b'{"op": "open_session"}', "invalid_input", 400),
        pytest.param(b"[" * 5000 + b"]" * 5000, "limit_reached", 413, id="deep"),
        pytest.param(b" " * 70000, "limit_reached", 413, id="large"),
    ],
)
def test_bad_input_is_a_decision_or_an_error(server, content, code, status):
    for path, decision in (("/authorize", "step_up"), ("verify_action", "ask")):
        answer = server.ask(path, content=content)
        assert (answer["decision"], answer["reason"]) == (decision, code)
    assert refusal(server.post("close_session", content=content)) == (status, code)


@pytest.mark.parametrize(
    ("header", "sent"),
    [
        (("Content-Length", str(10**12)), b""),
        (("Transfer-Encoding", "chunked"), b"11170\r\n" + b" " * 70000 + b"\r\n"),
    ],
    ids=["declared", "chunked"],
)
def test_a_large_body_is_refused_before_its_end(server, header, sent):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.putrequest("POST", "/authorize")
    connection.putheader("Authorization", f"Bearer {HOST}")
    connection.putheader(*header)
    connection.endheaders(sent)
    assert json.load(connection.getresponse())["reason"] == "limit_reached"
    connection.close()


@pytest.mark.parametrize(
    "start",
    [
        b"GET /",
        b"GET /healthz HTTP/1.1\r\nX-Long: ",
        b"POST /authorize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX-Trailer: ",
    ],
    ids=["path", "header", "trailer"],
)
def test_headers_without_end_are_cut_off(server, start):
    with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
        connection.sendall(start)
        with pytest.raises(ConnectionError):
            connection.sendall(b"a" * 2**26)


def test_an_offer_to_upgrade_is_declined_and_the_body_kept(server):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AA"}
    for tool, decision in (("read", "allow"), ("unheard_of", "deny")):
        call = {"agent_id": "support", "tool": tool}
        assert server.ask("/authorize", call, headers=offer)["decision"] == decision
    assert server.client.request("CONNECT", "/authorize").status_code == 400


def test_a_body_that_never_ends_times_out():
    async def stalled():
        yield b"{"
        await asyncio.Event().wait()

    async def post(app):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            headers = {"Authorization": f"Bearer {HOST}"}
            return await client.post("http://gate/authorize", content=stalled(), headers=headers)

    app = create_app(Guard(POLICY, store="memory"), Settings(known_tokens(HOST), body_seconds=0.01))
    assert refusal(asyncio.run(post(app))) == (408, "request_timeout")


def test_errors_get_fitting_statuses(server):
    server.ask("open_session", {"session": "twice"})
    for operation, body, expected in [
        ("open_session", {"session": "twice"}, (409, "session_exists")),
        ("open_session", {"seal": "forged"}, (422, "seal_invalid")),
        ("close_session", {"session": "never"}, (404, "unknown_session")),
        ("revalidate", {"decision_id": "none"}, (404, "unknown_decision")),
        ("approve", {"approval_id": "none", "approver": "x"}, (404, "unknown_approval")),
        ("/healthz", {}, (405, "method_not_allowed")),
        ("decid", {}, (404, "unknown_path")),
    ]:
        assert refusal(server.post(operation, body)) == expected
    assert "did you mean '/v1/decide'?" in server.post("decid").text


def test_real_exchanges_fit_the_description(server):
    description = server.client.get("/openapi.json").json()

    def exchange(operation, body):
        post = description["paths"][f"/v1/{operation}"]["post"]
        answer = server.ask(operation, body)
        for data, part in ((body, post["requestBody"]), (answer, post["responses"]["200"])):
            schema = part["content"]["application/json"]["schema"]
            jsonschema.validate(data, {**schema, "components": description["components"]})
        return answer

    session = exchange("open_session", {"agent_id": "support", "user": "ann"})["session"]
    exchange("add_to_goal", {"session": session, "text": "and wire it"})
    call = {"session": session, "tool": "wire", "response_mode": "full"}
    approval = exchange("decide", call)["approval_id"]
    assert approval in [each["id"] for each in exchange("list_approvals", {})["approvals"]]
    exchange("approve", {"approval_id": approval, "approver": "maria", "roles": ["manager"]})
    allowed = {"decision_id": exchange("decide", call)["decision_id"]}
    assert exchange("revalidate", allowed)["valid"]
    exchange("record_result", {**allowed, "status": "succeeded"})
    verified = exchange("verify_action", {"agent_id": "support", "action": {"tool": "read"}})
    assert verified["decision"] == "accept"
    exchange("close_session", {"session": session})


def test_no_label_comes_from_a_caller(server):
    server.ask("/authorize", {"agent_id": "marker", "tool": "marker", "user": "marker"})
    server.client.request("MARKER", "/marker")
    text = server.client.get("/metrics").text
    assert 'decision="deny",reason="unknown_agent"' in text
    assert 'operation="other",status="404"' in text
    assert "marker" not in text.lower()


def test_the_node_example(tmp_path):
    if not (node := shutil.which("node")):
        missing_server("Node is not installed")
    example = Path(__file__).parents[2] / "examples" / "node"
    with Server(tmp_path, policy=example / "policy.yaml") as server:
        environment = {"SEALGUARD_URL": server.url, "SEALGUARD_TOKEN": HOST}
        command = [node, example / "client.mjs"]
        printed = subprocess.check_output(command, env=environment, text=True, timeout=120)
    assert printed.splitlines() == [
        "Refunded 60.10 on order 17.",
        "The call is denied. The user did not mention this order.",
        "The call is denied. The call would exceed a budget: refunds.",
    ]
