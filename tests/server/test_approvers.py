"""Delegates, and waiting for an approval over HTTP."""

import http.client
import json
import time

import pytest

from tests.server import support
from tests.server.support import BACKEND, MANAGER, Server, answer_on, refusal

BOT, KIOSK = "bot-0123456789abcd", "kiosk-0123456789ab"
TOKENS = f"""{support.TOKENS}
  - {{name: bot, token: {BOT}, roles: [delegate], business_roles: [Manager]}}
  - {{name: kiosk, token: {KIOSK}, roles: [host, delegate]}}
"""
POLICY = """
agents:
  - id: support
    tools:
      - {name: wire, action: allow, confirm: user, approvers: [manager]}
"""


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(support, "TOKENS", TOKENS)
    with Server(tmp_path, "--agent-max-concurrent", "3", policy=POLICY) as server:
        yield server


def asked(server, token):
    return {"approval_id": server.ask("decide", {"tool": "wire"}, token)["approval_id"]}


def start_waiting(server, about, token):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=20)
    body = json.dumps(about | {"timeout_seconds": 600})
    connection.request("POST", "/v1/wait_approval", body, {"Authorization": f"Bearer {token}"})
    return connection


def test_only_a_delegate_answers_in_anothers_name(server):
    about = asked(server, agent := server.agent())
    for token, body in [
        (agent, {"approver": "ann"}),
        (BACKEND, {"approver": "ann"}),
        (MANAGER, {"approver": "ann"}),
        (MANAGER, {"via": "bot"}),
        (BOT, {"approver": "max", "roles": ["manager"], "via": "kiosk"}),
        (BOT, {"approver": "max", "roles": ["manager", "owner"]}),
        (KIOSK, {"approver": "max", "roles": "manager"}),
    ]:
        assert refusal(server.post("approve", about | body, token)) == (403, "forbidden")
    assert refusal(server.post("approve", about, BOT)) == (400, "invalid_input")
    as_ann = about | {"approver": "ann", "roles": ["manager"]}
    assert server.ask("approve", as_ann, BOT)["outstanding"]["roles"] == [["manager"]]
    assert refusal(server.post("approve", as_ann, BOT)) == (403, "approver_refused")
    assert server.ask("approve", as_ann | {"approver": "max"}, BOT)["approvers"] == [
        {"name": "ann", "roles": [], "via": "bot"},
        {"name": "max", "roles": ["manager"], "via": "bot"},
    ]
    assert server.ask("decide", {"tool": "wire"}, agent)["execution_allowed"]


def test_an_agent_waits_for_its_own_apart_from_its_quota_and_until_shutdown(server):
    about = asked(server, agent := server.agent())
    stranger = server.post("wait_approval", about, server.agent())
    assert refusal(stranger) == (404, "unknown_approval")
    waits = [start_waiting(server, about, agent) for _ in range(3)]
    at_once = about | {"timeout_seconds": 0}
    time.sleep(0.3)
    assert refusal(server.post("wait_approval", at_once, agent)) == (429, "too_many_requests")
    assert asked(server, agent) == about
    waits.pop().close()
    while server.post("wait_approval", at_once, agent).status_code == 429:
        pass
    server.ask("approve", about | {"granted": False, "note": "No"}, MANAGER)
    for answer in map(answer_on, waits):
        assert answer.keys() == {"approval_id", "id", "status", "note", "expires_at"}
        assert (answer["status"], answer["note"]) == ("rejected", "No")

    waiting = start_waiting(server, asked(server, server.agent(user="bob")), BACKEND)
    time.sleep(0.3)
    server.process.terminate()
    assert answer_on(waiting)["outstanding"] == {"confirm": True, "roles": [["manager"]]}
    assert server.process.wait(10) == 0
