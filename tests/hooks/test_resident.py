"""The installed command, and the resident gate behind it."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from guard.integrations.hooks import client
from tests.hooks import residents
from tests.hooks.test_events import records

pytestmark = residents.on_linux

ROUTED = """
claims: {cleared: {}}
evidence_routes:
  cleared:
    {type: http, endpoint: "URL", headers_from_env: {X-Token: SHOP_TOKEN}, timeout_seconds: 15}
agents: [{id: "*", tools: [{name: post, action: allow, preconditions: [cleared]}]}]
"""


@pytest.fixture(autouse=True)
def home(tmp_path):
    yield tmp_path
    residents.end_all(tmp_path)


def start(host, call, *options, script=client.__file__, flags=(), **variables):
    words = [host.name, f"--policy={host.policy}", f"--store={host.store}", "--user=ann", *options]
    process = subprocess.Popen(
        [sys.executable, "-E", "-P", "-S", *flags, script, *words],
        env=os.environ | variables,
        text=True,
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
    )
    with process.stdin:
        process.stdin.write(host.event("PreToolUse", **call))
    process.stdin = None
    return process


def outcome(process):
    out, err = process.communicate(timeout=60)
    if process.returncode:
        assert (process.returncode, out) == (2, "")
        return err
    return json.loads(out)["hookSpecificOutput"]["permissionDecision"] if out else "silent"


def verdict(host, tool, *options, **more):
    return outcome(start(host, host.call(tool), *options, **more))


def pay(host, amount):
    return start(host, host.call("pay", amount=amount))


def imported_by_hook(host, **more):
    process = start(host, host.call("post"), flags=["-Ximporttime"], **more)
    out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (0, "")
    return {line.rpartition("|")[2].strip() for line in err.splitlines()}


@contextmanager
def route(on_request):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            claims = [{"predicate": "cleared", "status": "verified"}] * on_request(self.headers)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"claims": claims}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield ROUTED.replace("URL", f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def copy_of_package(folder):
    root = Path(client.__file__).parents[3]
    for name in ("guard", "rules", "worldstate_providers"):
        shutil.copytree(root / name, folder / name)
    return folder / "guard/integrations/hooks/client.py"


def test_racing_hooks_start_one_gate_and_share_one_budget(claude, home):
    script, line = copy_of_package(home / "package"), "        serve()"
    counted = f"        with open({str(home / 'starts')!r}, 'a') as file: file.write('.')"
    script.write_text(script.read_text().replace(line, f"{counted}\n{line}"))
    racing = [start(claude, claude.call("pay", amount=30), script=script) for _ in range(6)]
    said = [outcome(each) for each in racing]
    assert sorted(said) == ["deny"] * 3 + ["silent"] * 3
    assert (len(residents.process_ids(home)), (home / "starts").read_text()) == (1, ".")
    imported = imported_by_hook(claude, script=script)
    assert not imported & {"guard", "json", "re", "site", "socket", "subprocess"}
    [path] = residents.sockets(home)
    assert [each.stat().st_mode & 0o777 for each in (path.parent, path)] == [0o700, 0o600]
    assert list(path.parent.iterdir()) == [path]


def test_it_follows_policies_and_stores(claude, codex, home):
    codex.policy, codex.store = home / "other.yaml", f"sqlite:///{home}/other.db"
    codex.policy.write_text("include: [parts/*.yaml]")
    (home / "parts").mkdir()
    (home / "parts/a.yaml").write_text("agents: [{id: '*', tools: [{name: go, action: allow}]}]")
    assert [verdict(claude, "go"), verdict(codex, "go")] == ["deny", "silent"]
    first = residents.process_ids(home)
    (home / "parts/b.yaml").write_text("agents: [{id: '*', tools: [{name: go, action: deny}]}]")
    assert verdict(codex, "go") == "deny"
    (home / "parts/b.yaml").write_text("agnets: []")
    assert "unknown key 'agnets'" in verdict(codex, "go")
    assert [outcome(pay(claude, 50)) for _ in range(3)] == ["silent", "silent", "deny"]
    (home / "hooks.db").unlink()
    assert outcome(pay(claude, 50)) == "silent"
    assert len(records(claude, "decision")) == 1
    assert residents.process_ids(home) == first


def test_a_route_reads_the_environment_of_each_hook(claude):
    with route(lambda headers: headers["X-Token"] == "good") as policy:
        claude.policy.write_text(policy)
        tokens = [{"SHOP_TOKEN": "good"}, {"SHOP_TOKEN": "bad"}, {}, {"SHOP_TOKEN": "good"}]
        said = [verdict(claude, "post", **each) for each in tokens]
    assert said == ["silent", "deny", "deny", "silent"]


def test_a_stopped_gate_is_replaced_and_a_killed_one_too(claude, home):
    assert outcome(pay(claude, 50)) == "silent"
    [stopped] = residents.process_ids(home)
    os.kill(stopped, signal.SIGSTOP)
    try:
        assert outcome(pay(claude, 40)) == "silent"
    finally:
        os.kill(stopped, signal.SIGCONT)
    assert residents.has_ended(stopped)
    os.kill(*residents.process_ids(home), signal.SIGKILL)
    assert [outcome(pay(claude, each)) for each in (11, 10)] == ["deny", "silent"]


def test_a_gate_killed_in_mid_decision_leaves_it_to_the_hook(claude, home):
    def kill(_):
        for each in residents.process_ids(home):
            os.kill(each, signal.SIGKILL)
        return False

    with route(kill) as policy:
        claude.policy.write_text(policy)
        assert verdict(claude, "post", SHOP_TOKEN="a") == "deny"


def test_an_event_that_is_decided_again_is_spent_once(claude):
    call = claude.call("pay", amount=50)
    assert [outcome(start(claude, call)), claude.before(call)] == ["silent", "silent"]
    assert [outcome(pay(claude, each)) for each in (50, 1)] == ["silent", "deny"]


@pytest.mark.parametrize("idle", ["", "0"], ids=["resident", "alone"])
def test_a_locked_store_blocks_the_call_in_time_and_spends_nothing(claude, idle, monkeypatch):
    monkeypatch.setenv(client.IDLE_VARIABLE, idle)
    assert outcome(pay(claude, 50)) == "silent"
    with closing(sqlite3.connect(claude.store.removeprefix("sqlite:///"))) as database:
        database.execute("BEGIN IMMEDIATE")
        late = start(claude, claude.call("pay", amount=50), "--deadline=1")
        assert "no decision within 1 seconds" in outcome(late)
    assert [outcome(pay(claude, each)) for each in (0, 50, 1)] == ["silent", "silent", "deny"]


def test_a_slow_route_blocks_its_call_and_no_other(claude, codex, home):
    codex.policy = home / "routed.yaml"
    asked, done = threading.Event(), threading.Event()
    assert verdict(claude, "post") == "silent"
    with route(lambda _: asked.set() or done.wait(30)) as policy:
        codex.policy.write_text(policy)
        slow = start(codex, codex.call("post"), "--deadline=3", SHOP_TOKEN="a")
        assert asked.wait(30)
        assert verdict(claude, "post") == "silent"
        assert "no decision within" in outcome(slow)
        done.set()


def test_the_command_of_the_first_release_has_the_deadline_too(claude):
    command = [sys.executable, "-m", "guard", *claude.words(), "--deadline=1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.wait(30) == 2
        assert b"no decision within" in process.stderr.read()


def test_it_serves_nobody_who_cannot_write_to_its_folder(claude, home):
    assert verdict(claude, "post") == "silent"
    [path] = residents.sockets(home)
    for shows_a_file in (False, True):
        nonce = os.urandom(client.NONCE_BYTES)
        with chdir(path.parent), socket.socket(socket.AF_UNIX) as peer:
            peer.connect(path.name)
            if shows_a_file:  # As one would who had seen a real hook's.
                client.create(client.proof_file(str(path), 0, nonce))
            peer.sendall(nonce)
            assert len(peer.recv(99)) == client.NONCE_BYTES * shows_a_file
            with pytest.raises(ConnectionError):  # noqa: PT012
                client.send(peer, client.identity())
                client.receive(peer)


def test_a_listener_that_does_not_prove_itself_is_told_nothing(claude):
    (path := Path(client.address())).parent.mkdir(0o700, parents=True)
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as pool:
        client.in_folder_of(str(path), listener.bind)
        listener.listen()

        def pretend():
            with listener, listener.accept()[0] as peer:
                peer.sendall(peer.recv(99))
                return peer.recv(99)

        heard = pool.submit(pretend)
        assert (verdict(claude, "launch"), heard.result()) == ("deny", b"")


def test_a_folder_that_others_can_use_gets_no_gate(claude, home):
    (folder := Path(client.private_folder())).mkdir(parents=True)
    folder.chmod(0o777)
    assert (verdict(claude, "launch"), list(folder.iterdir())) == ("deny", [])


def test_it_exits_when_idle(claude, home):
    assert verdict(claude, "post", **{client.IDLE_VARIABLE: "2"}) == "silent"
    assert residents.has_ended(*residents.process_ids(home))
    assert residents.sockets(home) == []


def test_it_follows_an_upgrade(claude, home):
    script = copy_of_package(home / "package")
    assert verdict(claude, "launch", script=script) == "deny"
    [old] = residents.process_ids(home)
    handler = script.with_name("handler.py")
    handler.write_text(handler.read_text().replace('_verdict("deny"', '_verdict("new"'))
    assert verdict(claude, "launch", script=script) == "new"
    assert residents.has_ended(old)


def test_it_needs_no_unix_sockets_and_no_fork(claude, home):
    script = copy_of_package(home / "package")
    script.write_text(script.read_text().replace('hasattr(_socket, "AF_UNIX")', "False"))
    assert "fork" not in script.read_text() + script.with_name("resident.py").read_text()
    assert verdict(claude, "launch", script=script) == "deny"
    assert "guard" not in imported_by_hook(claude, script=script)
    [path] = residents.sockets(home)
    address = "127.0.0.1", int.from_bytes(path.read_bytes())
    with socket.create_connection(address) as stranger:
        stranger.sendall(bytes(client.NONCE_BYTES))
        assert stranger.recv(99) == b""
