"""What a host in another language does around decisions: sign-in, claims, seals and traces."""

import json

import pytest

from guard import SigningKey, read_seal
from tests.server.support import BACKEND, MANAGER, POLICY, Server
from tests.sessions.support import verified
from tests.sessions.test_sign_in import audit

KEY = SigningKey.generate()
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hosting")


@pytest.fixture(scope="module")
def sealing(folder):
    KEY.save(folder / "seal.pem")
    policy = f"seal_keys: [{KEY.public_key}]\n{POLICY}"
    with Server(folder, "--seal-key", folder / "seal.pem", policy=policy) as running:
        yield running


def test_an_agent_gets_the_user_and_claims_that_only_its_host_can_give(server):
    opened = server.ask("open_session", {"agent_id": "support"}, BACKEND)
    agent, session = opened["token"], {"session": opened["session"]}
    changes = {
        "bind_user": {"user": "ann"},
        "attach_claims": {"claims": [verified("authenticated")]},
    }
    for tool, (operation, body) in zip(("mine", "secure"), changes.items(), strict=True):
        assert server.post(operation, session | body, agent).status_code == 403
        assert server.ask("decide", {"tool": tool}, agent)["decision"] == "step_up"
        assert server.ask(operation, session | body, BACKEND) == session
        assert server.ask("decide", {"tool": tool}, agent)["decision"] == "allow"
    assert server.post("bind_user", session | {"user": "bob"}, BACKEND).status_code == 409


def test_a_host_issues_a_seal_and_its_child(sealing, folder):
    spec = {"goal": "Pay", "agent_id": "support", "tools": ["pay"], "budgets": {"pot": 10.5}}
    root = sealing.ask("issue_seal", spec, BACKEND)
    assert read_seal(root["seal"]).id == root["id"]
    child = sealing.ask("issue_seal", {"parent": root["seal"], "expires_in": "5m"}, BACKEND)
    assert child["expires_at"] < root["expires_at"]
    agent = sealing.ask("open_session", {"seal": child["seal"]})["token"]
    calls = [{"tool": "pay", "arguments": {"pot": "s", "amount": 6}}] * 2 + [{"tool": "read"}]
    assert [sealing.ask("decide", call, agent)["reason"] for call in calls] == [
        *("allowed", "budget_exceeded", "outside_seal")
    ]
    for token in (agent, MANAGER):
        assert sealing.post("issue_seal", spec, token).status_code == 403
    sealing.ask("revoke_seal", {"seal": root["id"]})
    assert sealing.post("issue_seal", {"parent": root["seal"]}).status_code == 422
    store = f"sqlite:///{folder}/guard.db"
    assert "seal_issued" in (log := audit("export", "--store", store))
    assert root["seal"] not in log
    audit("verify", "--store", store)


@pytest.mark.parametrize(
    ("spec", "status", "words"),
    [
        ({}, 400, "needs a goal"),
        ({"goal": "g", "now": "2040-01-01T00:00:00Z"}, 400, "now"),
        ({"goal": "g", "budgets": {"pots": 1}}, 422, "does not fit the policy"),
        ({"parent": "a.b.c"}, 422, "not a goal seal"),
    ],
)
def test_a_seal_that_would_not_work_is_not_issued(sealing, spec, status, words):
    response = sealing.post("issue_seal", spec)
    assert (response.status_code, words in response.json()["error"]["message"]) == (status, True)


def test_without_a_key_no_seal_is_issued(server):
    assert server.post("issue_seal", {"goal": "g"}).json()["error"]["code"] == "no_seal_key"


@pytest.mark.parametrize(
    ("header", "logged"),
    [
        (f"00-{TRACE}-00f067aa0ba902b7-01", TRACE),
        (f"01-{TRACE}-00f067aa0ba902b7-01-later", TRACE),
        (f"00-{TRACE}-00f067aa0ba902b7-01-later", None),
        (f"00-{'0' * 32}-00f067aa0ba902b7-01", None),
        ("x" * 5000, None),
    ],
    ids=["usual", "later version", "too long", "zeros", "junk"],
)
def test_the_trace_id_is_logged_and_a_bad_one_stops_nothing(sealing, folder, header, logged):
    answer = sealing.ask(
        "decide", {"tool": "read"}, sealing.agent(), headers={"traceparent": header}
    )
    assert answer["decision"] == "allow"
    log = audit("export", "--store", f"sqlite:///{folder}/guard.db").splitlines()
    (record,) = (json.loads(line) for line in log if answer["decision_id"] in line)
    assert record["body"].get("trace_id") == logged
