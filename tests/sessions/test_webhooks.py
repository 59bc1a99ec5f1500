"""Approvals' webhooks, received on loopback and checked by the standardwebhooks package."""

import json
import queue
import subprocess
import sys
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner
from standardwebhooks import Webhook

from guard import Guard, PolicyError
from guard.api.core import core_of
from guard.cli import main
from guard.store import rows
from tests.sessions.support import policy

SECRET = "whsec_" + b64encode(b"k" * 32).decode()
CALL = {"amount": 600, "card": "4111-1111"}


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.posts, self.status, self.is_open = queue.Queue(), 204, threading.Event()
        self.is_open.set()
        notify = {"url": f"http://127.0.0.1:{self.server_port}/in", "secret_from_env": "HOOK"}
        pay = {"name": "pay", "action": "ask", "redact": ["card"]}
        self.policy = policy(pay, approvals={"notify": notify})

    def next(self):
        headers, body = self.posts.get(timeout=20)
        assert b"4111-1111" not in body
        return headers["webhook-id"], Webhook(SECRET).verify(body, headers)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status, body = self.server.status, self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.put((dict(self.headers), body))
        self.server.is_open.wait(20)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("HOOK", f"whsec_{b64encode(b'old' * 8).decode()} {SECRET}\n")
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.is_open.set()
        server.shutdown()


def guard(*words):
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == 0, result.output


def unsent(gate):
    with core_of(gate).runtime.store.reading() as reader:
        return reader.scan(rows.NOTIFICATIONS)


def test_each_request_and_answer_is_sent_once_whatever_the_nodes(make, store, receiver):
    gates = [make(receiver.policy, store) for _ in range(3)]
    gates[0].decide("pay", CALL, dry_run=True)
    asked = [gates[0].decide("pay", CALL | {"amount": n // 2}) for n in range(12)]
    assert asked[0].remedies
    gates[0].approve(asked[0].approval_id, "max", granted=False, note="No")
    for gate in gates:
        core_of(gate).runtime.notifier.wake()
    events = dict(receiver.next() for _ in range(7))
    for gate in gates:
        gate.close()
    assert (len(events), receiver.posts.empty()) == (7, True)
    [answer] = [each["data"] for each in events.values() if each["type"] == "approval.answered"]
    assert (answer["status"], answer["note"]) == ("rejected", "No")
    assert answer["console_url"].endswith(f"/console/#/approvals?id={asked[0].approval_id}")


def test_a_failed_one_is_retried_after_a_restart(make, database, receiver, caplog):
    receiver.status = 500
    with make(receiver.policy, database) as gate:
        gate.decide("pay", CALL)
        first = receiver.next()
    assert "status 500" in caplog.text
    receiver.status, receiver.posts = 200, queue.Queue()
    with make(receiver.policy, database):
        assert receiver.next() == first
    assert unsent(make(policy(), database)) == []


def test_a_slow_receiver_holds_up_no_decision(make, store, receiver):
    receiver.is_open.clear()
    gate = make(receiver.policy, store)
    asked = gate.decide("pay", CALL)
    receiver.next()
    gate.approve(asked.approval_id, "max")
    assert gate.decide("pay", CALL).execution_allowed
    assert len(unsent(gate)) == 2
    receiver.is_open.set()
    assert receiver.next()[1]["data"]["status"] == "granted"


def test_short_lived_commands_lose_nothing(database, receiver):
    script = "import guard, sys; gate = guard.Guard(sys.argv[1]); gate.decide('pay')"
    subprocess.run([sys.executable, "-c", script, json.dumps(receiver.policy)], check=True)
    assert receiver.next()[1]["type"] == "approval.requested"
    with Guard(receiver.policy, store=database) as gate:
        id = gate.decide("pay", CALL).approval_id
    receiver.next()
    guard("approvals", "approve", id, "--approver", "max", "--store", database)
    with Guard(receiver.policy, store=database):
        assert receiver.next()[1]["type"] == "approval.answered"


def test_erasure_takes_what_has_not_been_sent(database, receiver):
    receiver.status = 503
    with Guard(receiver.policy, store=database) as gate:
        gate.decide("pay", CALL, user="ann")
        gate.decide("pay", CALL, user="bob")
    guard("audit", "erase", "--user", "ann", "--yes", "--store", database)
    with Guard(store=database) as gate:
        assert [json.loads(row.body)["data"]["user"] for row in unsent(gate)] == ["bob"]


def test_a_reloaded_policy_gets_what_the_old_url_missed(tmp_path, receiver):
    file, text = tmp_path / "policy.json", json.dumps(receiver.policy)
    file.write_text(text.replace("/in", "/typo"))
    receiver.status = 404
    with Guard.from_file(file, store="memory") as gate:
        gate.decide("pay", CALL)
        missed = receiver.next()
        file.write_text(text)
        assert "error" not in gate.handle({"op": "config_reload"})
        receiver.status = 200
        assert receiver.next() == missed
        gate.decide("pay", {})
        while receiver.next() == missed:
            pass


@pytest.mark.parametrize("is_same_secret", [True, False])
def test_so_does_a_restarted_one(tmp_path, database, receiver, monkeypatch, caplog, is_same_secret):
    file, text = tmp_path / "policy.json", json.dumps(receiver.policy)
    file.write_text(text.replace("/in", "/typo"))
    receiver.status = 404
    with Guard.from_file(file, store=database) as gate:
        id = gate.decide("pay", CALL).approval_id
        receiver.next()
    assert core_of(gate).runtime.metrics.totals().webhooks[1] >= 1
    file.write_text(text)
    receiver.status, receiver.posts = 200, queue.Queue()
    if not is_same_secret:
        monkeypatch.setenv("HOOK", b64encode(b"another team" * 2).decode())
    with Guard.from_file(file, store=database) as gate:
        gate.approve(id, "max")
        types = {receiver.next()[1]["type"] for _ in range(2 * is_same_secret)}
    assert len(types) == 2 * is_same_secret
    assert receiver.posts.empty()
    assert ("with another URL" in caplog.text) != is_same_secret


def test_but_not_from_a_url_that_another_policy_uses(tmp_path, database, receiver):
    ours, theirs, text = tmp_path / "a.json", tmp_path / "b.json", json.dumps(receiver.policy)
    receiver.status = 404
    for file in (ours, theirs):
        file.write_text(text)
        with Guard.from_file(file, store=database) as gate:
            gate.decide("pay", CALL)
    ours.write_text(text.replace("/in", "/new"))
    receiver.status = 200
    with Guard.from_file(ours, store=database) as gate:
        gate.approve(gate.decide("pay", CALL).approval_id, "max")
    with Guard(store=database) as gate:
        assert len(unsent(gate)) == 2


def test_deliveries_and_failures_are_counted(make, receiver):
    receiver.status = 500
    gate = make(receiver.policy, "memory")
    gate.decide("pay", CALL)
    receiver.next()
    receiver.status = 200
    receiver.next()
    core_of(gate).runtime.notifier.close()
    assert gate.handle({"op": "metrics"})["webhooks"] == {
        "delivered": 1,
        "failed": 1,
        "abandoned": 0,
    }
    text = gate.handle({"op": "metrics_prometheus"})["text"]
    assert 'sealguard_webhooks_total{result="failed"} 1' in text


def test_checking_a_policy_needs_no_secret(tmp_path, receiver, monkeypatch):
    monkeypatch.delenv("HOOK")
    file, text = tmp_path / "policy.yaml", json.dumps(receiver.policy)
    file.write_text(text)
    guard("validate", file)
    guard("analyze", "diff", file, file)
    for good, bad in (("http:", "ftp:"), ("HOOK", SECRET)):
        file.write_text(text.replace(good, bad))
        assert CliRunner().invoke(main, ["validate", str(file)]).exit_code == 1


def test_a_policys_tests_send_nothing_and_need_no_secret(tmp_path, receiver, monkeypatch):
    (tmp_path / "policy.yaml").write_text(json.dumps(receiver.policy))
    case = {"name": "asks", "tool": "pay", "expect": "step_up"}
    (tmp_path / "cases.yaml").write_text(
        json.dumps({"guard_test": 1, "policy": "policy.yaml", "cases": [case]})
    )
    guard("test", tmp_path / "cases.yaml")
    monkeypatch.delenv("HOOK")
    guard("test", tmp_path / "cases.yaml")
    assert receiver.posts.empty()


@pytest.mark.parametrize("value", ["", "whsec_c2hvcnQ=", "not base64 at all!!!!!!!!!!!!!!!!"])
def test_a_missing_or_bad_secret_is_a_load_error(receiver, monkeypatch, value):
    monkeypatch.setenv("HOOK", value)
    with pytest.raises(PolicyError, match="HOOK") as refused:
        Guard(receiver.policy)
    assert not value or value not in str(refused.value)
