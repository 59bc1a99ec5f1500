"""The server as a process: starting, workers, TLS, shutdown, and two of them on one database."""

import select
import socket
import sqlite3
import ssl
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import psycopg
import pytest
import trustme
from prometheus_client.parser import text_string_to_metric_families

from tests.server.support import HOST, Server, answer_on, held_route, refusal
from worldstate_providers.transport import MAX_CONNECTIONS

READ = {"agent_id": "support", "tool": "read"}


def test_without_a_token_one_is_generated(tmp_path):
    with Server(tmp_path, token=None) as server:
        assert len(server.token) >= 32
        assert server.ask("decide", READ)["decision"] == "allow"
        assert server.post("decide", READ, HOST).status_code == 401


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--policy junk", "junk:1:1"),
        ("--token=", "a token is 1 to"),
        ("--tls-cert junk", "the TLS files must be PEM"),
        ("--tls-client-ca junk", "need --tls-cert"),
        ("--workers 2", "can't share a store in memory"),
        ("--spiffe-bundle junk", "SVIDs need --trust-domain"),
        ("--spiffe-bundle junk --trust-domain a.example", "junk is not a SPIFFE bundle"),
        ("--port {taken}", "can't listen on port"),
    ],
)
def test_a_bad_start_is_explained(tmp_path, options, message):
    (tmp_path / "junk").write_text("junk")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [sys.executable, "-m", "guard", "serve", "--store=sqlite:///:memory:"]
        command += [] if "--port" in options else ["--port=0"]
        command += options.format(taken=taken.getsockname()[1]).split()
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert message in ended.stderr


def test_tls_with_client_certificates(tmp_path):
    authority, anonymous, known = trustme.CA(), *(ssl.create_default_context() for _ in range(2))
    chain, roots = tmp_path / "server.pem", tmp_path / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(chain)
    authority.cert_pem.write_to_path(roots)
    authority.configure_trust(anonymous)
    authority.configure_trust(known)
    authority.issue_cert("client.example").configure_cert(known)
    with Server(tmp_path, "--tls-cert", chain, "--tls-client-ca", roots, verify=known) as server:
        assert server.url.startswith("https://")
        assert server.ask("decide", READ)["decision"] == "allow"
        with pytest.raises(httpx.TransportError):
            httpx.get(f"{server.url}/healthz", verify=anonymous, trust_env=False, timeout=60)


def test_workers_share_tokens_and_add_up_their_metrics(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    fresh = {"Connection": "close"}
    with Server(tmp_path, "--workers", "2") as server, ThreadPoolExecutor(8) as threads:
        agent, sent, deadline = server.agent(), 0, time.monotonic() + 120

        def decide(_):
            return server.ask("decide", {"tool": "read"}, agent, headers=fresh)["decision"]

        def counted():
            text = server.client.get("/metrics", headers=fresh).text
            families = {each.name: each for each in text_string_to_metric_families(text)}
            return [each.value for each in families["sealguard_decisions"].samples]

        # Each worker that has answered keeps a file of counters.
        while sent < 64 or len(list(tmp_path.glob("sealguard-metrics-*/counter_*"))) < 2:
            assert time.monotonic() < deadline, "only one worker ever answered"
            assert set(threads.map(decide, range(16))) == {"allow"}
            sent += 16
        while counted() != [sent]:
            assert time.monotonic() < deadline, "the workers' counts never added up"
        assert [counted() for _ in range(6)] == [[sent]] * 6
    assert server.process.returncode == 0
    assert not list(tmp_path.glob("sealguard-metrics-*"))


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_slow_route_stalls_nothing_and_is_waited_for_at_shutdown(tmp_path, workers):
    """More calls wait than there are threads to decide, and than one route has connections."""
    tools = ["slow"] * (MAX_CONNECTIONS + 8) + ["slow_too"] * 8
    with (
        held_route() as (policy, arrived, release),
        Server(tmp_path, "--workers", workers, policy=policy) as server,
        ThreadPoolExecutor(len(tools)) as threads,
        ExitStack() as on_failure,
    ):
        on_failure.callback(release.set)
        connections = [server.send({"tool": tool}) for tool in tools]
        slow = [threads.submit(answer_on, each) for each in connections]
        assert all(arrived.acquire(timeout=30) for _ in range(MAX_CONNECTIONS + 8))
        assert server.ask("decide", {"tool": "quick"}, server.agent())["decision"] == "allow"
        assert server.client.get("/healthz").json() == {"status": "ok"}
        server.process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(1.5)
        assert not any(each.done() for each in slow)
        release.set()
        assert {each.result()["decision"] for each in slow} == {"allow"}
        assert server.process.wait(60) == 0


def test_a_locked_store_holds_answers_back_but_not_the_metrics(tmp_path):
    with Server(tmp_path) as server, closing(sqlite3.connect(tmp_path / "guard.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        waiting = [server.send({**READ, "arguments": {"n": n}}) for n in range(40)]
        assert server.client.get("/metrics").status_code == 200
        assert select.select([each.sock for each in waiting], [], [], 0.5)[0] == []
        other.rollback()
        for answer in map(answer_on, waiting):
            assert answer["decision"] == "allow"
            logged = "SELECT COUNT(*) FROM audit WHERE decision_id = ?"
            assert other.execute(logged, [answer["decision_id"]]).fetchall() == [(1,)]


def test_while_the_database_is_down_nothing_is_allowed(tmp_path, postgresql):
    with Server(tmp_path, store=postgresql.new_database()) as server:
        agent = server.agent()
        postgresql.stop()
        try:
            assert refusal(server.client.get("/healthz")) == (503, "store_unavailable")
            assert refusal(server.post("decide", READ, agent)) == (503, "store_unavailable")
            assert refusal(server.post("open_session", {})) == (500, "gate_error")
            assert server.ask("decide", READ)["reason"] == "gate_error"
        finally:
            postgresql.start()
        assert server.ask("decide", {"tool": "read"}, agent)["decision"] == "allow"


def test_two_servers_hold_one_budget_while_one_is_killed(tmp_path, postgresql):
    """240 calls of 1 race for 100. A call whose answer is lost is asked again under its id."""
    store, lock, allowed, lost = postgresql.new_database(), threading.Lock(), Counter(), []
    with Server(tmp_path, store=store) as doomed, Server(tmp_path, store=store) as survivor:

        def pay(number):
            call = {"agent_id": "support", "tool": "pay", "call_id": f"call-{number}"}
            call["arguments"] = {"pot": "shared", "amount": 1, "number": number}
            server = doomed if number % 2 else survivor
            try:
                answer = server.ask("decide", call)
            except httpx.TransportError:
                assert server is doomed
                lost.append(number)
                server, answer = survivor, survivor.ask("decide", call)
            with lock:
                allowed[server] += answer["execution_allowed"]
                if allowed[doomed] == 15:
                    doomed.process.kill()
            return answer

        agent = doomed.agent()
        assert survivor.client.get("/healthz").status_code == 200
        with ThreadPoolExecutor(16) as threads:
            answers = list(threads.map(pay, range(240)))
        assert survivor.ask("decide", {"tool": "read"}, agent)["decision"] == "allow"

    assert lost
    assert 15 <= allowed[doomed] < 100
    assert Counter(each["reason"] for each in answers) == {"allowed": 100, "budget_exceeded": 140}
    with psycopg.connect(store) as connection:
        spends = connection.execute("SELECT COUNT(*), SUM(amount::numeric) FROM spends").fetchone()
    assert spends == (100, 100)
    verify = [sys.executable, "-m", "guard", "audit", "verify", "--store", store]
    subprocess.run(verify, check=True, timeout=120)
