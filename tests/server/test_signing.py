"""The checkpoints that `guard serve` signs by itself."""

import json
import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from guard import Guard, InvalidInputError, SigningKey
from guard.cli import main
from guard.server import signing
from guard.server.signing import Signing
from tests.server.support import Server


def audit(*words):
    return CliRunner().invoke(main, ["audit", *map(str, words)], catch_exceptions=False)


def decide(store, times=1):
    with Guard("agents: [{id: '*', tools: [{name: read, action: allow}]}]", store=store) as gate:
        assert all(gate.decide("read", {}).decision == "allow" for _ in range(times))


def checkpoints(store):
    return audit("list", "--store", store, "--kind", "checkpoint", "--json").stdout.splitlines()


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def node(store, *destinations, key=None, seconds=3600):
    """Gives its public key."""
    with closing(Signing(store, key, seconds, [*map(str, destinations)])) as running:
        said = list(running.start())
        yield said and said[0].split()[2]


def run_sql(folder, sql):
    with closing(sqlite3.connect(folder / "guard.db")) as database, database:
        database.execute(sql)


@pytest.fixture
def log(tmp_path):
    decide(store := f"sqlite:///{tmp_path}/guard.db?synchronous=normal", 2)
    return store


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_server_signs_at_shutdown_with_no_setup(tmp_path, workers):
    kept = tmp_path / "kept.jsonl"
    with Server(tmp_path, "--workers", workers, "--checkpoint-to", kept) as server:
        _, said = server.process.stdout.readline(), server.process.stdout.readline()
        server.ask("/authorize", {"agent_id": "support", "tool": "read"})
    file = tmp_path / "guard.db.audit.pem"
    key = SigningKey.load(file).public_key
    assert said == f"Audit key: {key} (private key in {file})\n"
    assert file.stat().st_mode & 0o077 == 0
    assert len(kept.read_text().splitlines()) == 1
    store = f"sqlite:///{tmp_path}/guard.db"
    assert not audit(
        "verify", "--store", store, "--key", key, "--checkpoint", kept, "--strict"
    ).exit_code


def test_nodes_sign_only_what_is_new_and_any_one_key_verifies(log, tmp_path):
    SigningKey.generate().save(other := tmp_path / "other.pem")
    with node(log, seconds=0.02) as first, node(log, key=other, seconds=0.02) as second:
        eventually(lambda: len(checkpoints(log)) == 2)
        time.sleep(0.2)
    with node(log) as again:
        assert again == first != second
    assert len(checkpoints(log)) == 2
    for key in (first, second):
        assert audit("verify", "--store", log, "--key", key, "--strict").exit_code == 0
    stranger = SigningKey.generate().public_key
    assert "unsigned" in audit("verify", "--store", log, "--key", stranger).stdout
    assert audit("verify", "--store", log, "--key", stranger).exit_code == 1


def test_an_auditors_own_signer_works_beside_a_server(log, tmp_path):
    (key := SigningKey.generate()).save(file := tmp_path / "auditor.pem")
    for _ in range(2):
        with node(log):
            decide(log)
            assert audit("checkpoint", "--store", log, "--key", file).exit_code == 0
    assert audit("verify", "--store", log, "--key", key.public_key, "--strict").exit_code == 0


@pytest.mark.parametrize(
    ("damage", "more"),
    [
        ("DELETE FROM audit WHERE seq > 4", 0),
        ("DELETE FROM audit WHERE seq > 4", 3),
        ("DELETE FROM audit", 0),
    ],
)
def test_a_log_that_no_longer_extends_the_last_checkpoint_is_not_signed(
    log, tmp_path, caplog, damage, more
):
    with node(log):
        pass
    run_sql(tmp_path, damage)
    decide(log, more)
    with node(log):
        pass
    assert not checkpoints(log)
    assert "is not being signed" in caplog.text
    assert "guard.db.checkpoint aside" in caplog.text


def test_an_edited_record_is_not_signed(log, tmp_path, caplog):
    run_sql(tmp_path, """UPDATE audit SET body = replace(body, '"read"', '"x"') WHERE seq = 5""")
    with node(log):
        pass
    assert not checkpoints(log)
    assert "seq 5" in caplog.text


def test_a_pruned_log_is_signed_on(log, tmp_path):
    with node(log):
        pass
    words = ["store", "prune", "--store", log, "--before", "now", "--archive", f"{tmp_path}/a"]
    assert CliRunner().invoke(main, words).exit_code == 0
    with node(log) as key:
        decide(log)
    assert audit("verify", "--store", log, "--key", key, "--strict").exit_code == 0


def test_a_folder_that_cannot_be_written(log, tmp_path, caplog, monkeypatch):
    (blocked := tmp_path / "file").touch()  # Root could write to a folder with no permissions.
    monkeypatch.setattr(signing, "_files_for", lambda *_: (blocked / "key", blocked / "last"))
    with node(log) as key:
        assert not key
    assert "will not be signed: can't write" in caplog.text
    assert "--audit-key" in caplog.text
    SigningKey.generate().save(file := tmp_path / "given.pem")
    with node(log, key=file):
        pass
    assert len(checkpoints(log)) == 1


@pytest.fixture
def auditor():
    state = SimpleNamespace(status=503, tries=0, kept=b"")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["content-length"])), state.status
            state.kept += body * (status == 204)
            state.tries += 1
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        state.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        yield state
        server.shutdown()


def test_a_url_is_tried_until_it_takes_each_checkpoint(log, tmp_path, auditor, caplog):
    with node(log, auditor.url, seconds=0.02) as key:
        eventually(lambda: auditor.tries)
        decide(log)
        eventually(lambda: len(checkpoints(log)) == 2)
        auditor.status = 204
    assert [json.loads(line)["seq"] for line in auditor.kept.splitlines()] == [5, 7]
    assert "it answered 503" in caplog.text
    assert "secret-path" not in caplog.text
    (kept := tmp_path / "kept").write_bytes(auditor.kept)
    assert audit("verify", "--store", log, "--key", key, "--checkpoint", kept).exit_code == 0


def test_the_next_start_sends_what_never_arrived(log, tmp_path, caplog):
    with node(log, kept := tmp_path / "share" / "kept"):
        pass
    assert "did not reach" in caplog.text
    kept.parent.mkdir()
    with node(log, kept):
        pass
    assert json.loads(kept.read_text())["seq"] == 5


@pytest.mark.parametrize(
    ("store", "seconds", "destination", "said"),
    [
        ("memory", 60, "kept", "keeps no log"),
        ("sqlite:///x.db", 0, "kept", "is 0"),
        ("sqlite:///x.db", 60, "ftp://127.0.0.1/x", "http"),
        ("sqlite:///x.db", 60, ".", "is a folder"),
    ],
)
def test_mistakes_stop_the_start(store, seconds, destination, said):
    with pytest.raises(InvalidInputError, match=said):
        Signing(store, None, seconds, [destination])


def test_postgresql_keeps_its_key_in_the_data_folder(postgresql, tmp_path, monkeypatch, caplog):
    stores = postgresql.new_database(), postgresql.new_database()
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))
    decide(stores[0])
    with node(stores[0]) as key:
        assert not key
    assert "will not be signed: can't write" in caplog.text
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    for store in stores * 2:
        decide(store)
        with node(store, seconds=0.02) as key, node(store, seconds=0.02) as same:
            decide(store, 30)
        assert key == same
        assert audit("verify", "--store", store, "--key", key, "--strict").exit_code == 0
    assert "is not being signed" not in caplog.text
