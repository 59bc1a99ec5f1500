"""PostgreSQL and PgBouncer on loopback, and a proxy that stands for the network before them."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

# Neither server will run as root.
_USER = "postgres" if os.geteuid() == 0 else None
_FOUND = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def at_port(url, port):
    return url.replace(f":{urlsplit(url).port}/", f":{port}/")


@contextmanager
def _folder():
    with tempfile.TemporaryDirectory() as folder:
        if _USER:
            shutil.chown(folder, _USER)
        yield Path(folder)


class PostgreSQL:
    programs = next((Path(each).parent for each in _FOUND if each), None)

    def __init__(self, folder, fsync):
        self._folder, self._fsync, self._numbers = folder, fsync, itertools.count()
        self.port = free_port()
        self._run("initdb", "--auth=trust", "--username=guard", "--encoding=UTF8", "--no-sync")

    @classmethod
    @contextmanager
    def running(cls, fsync="off"):
        with _folder() as folder:
            (server := cls(folder, fsync)).start()
            try:
                yield server
            finally:
                server.stop()

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def stop(self):
        """As a crash would."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        import psycopg

        server, name = f"postgresql://guard@127.0.0.1:{self.port}", f"test_{next(self._numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self.programs / program, "--pgdata=data", *arguments]
        subprocess.run(command, cwd=self._folder, user=_USER, check=True, capture_output=True)


@contextmanager
def pgbouncer(url, connections):
    """The URL of the same database through PgBouncer, in transaction mode."""
    port = free_port()
    with _folder() as folder:
        (folder / "users").write_text('"guard" ""\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={urlsplit(url).port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            f"default_pool_size = {connections}\nserver_round_robin = 1\n"
        )
        with subprocess.Popen(
            [PGBOUNCER, "-q", "pgbouncer.ini"], cwd=folder, user=_USER
        ) as process:
            try:
                while True:
                    assert process.poll() is None, "PgBouncer did not start"
                    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.02)
                yield at_port(url, port)
            finally:
                process.kill()


class Proxy:
    """Delays what it passes on, counts round trips, and breaks connections when it is told to.

    Each commit takes the next of `faults`: "request" loses it, "answer" loses its answer, and
    "late" cuts the client off and keeps the commit back until `deliver` is set.
    """

    def __init__(self, url, delay=0):
        self._server, self._delay = ("127.0.0.1", urlsplit(url).port), delay / 2
        self._listener, self._sockets = socket.create_server(("127.0.0.1", 0)), set()
        self.url = at_port(url, self._listener.getsockname()[1]) + "?sslmode=disable"
        self.sent, self.faults, self.deliver = deque(maxlen=10_000), deque(), threading.Event()
        """`sent` has the start of each round trip's request."""
        self.is_silent = self.is_cut = self.stays_cut = False
        """With `stays_cut`, a fault sets `is_cut`, under which no connection is taken."""
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.deliver.set()
        self.cut()
        _end(self._listener)

    def cut(self):
        self.is_cut = True
        for each in list(self._sockets):
            _end(each)

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                try:
                    server = None if self.is_cut else socket.create_connection(self._server)
                except OSError:
                    server = None
                if not server:
                    _end(client)
                    continue
                state = {"is_answered": True, "fault": None}
                for ends in ((client, server, True), (server, client, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.add(ends[0])
                    threading.Thread(target=self._pass, args=[*ends, state], daemon=True).start()

    def _pass(self, source, target, is_request, state):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                if self.is_silent:
                    continue
                if is_request and state["is_answered"]:
                    self.sent.append(data[:1000])
                    with suppress(IndexError):
                        is_commit = b"FROM sealguard_commit" in data
                        state["fault"] = self.faults.popleft() if is_commit else None
                state["is_answered"] = not is_request
                if state["fault"] in (("request", "late") if is_request else ("answer",)):
                    if self.stays_cut:
                        self.is_cut = True
                    if state["fault"] == "late":
                        _end(source)
                        self.deliver.wait(60)
                        target.sendall(data)
                        time.sleep(0.2)
                    break
                time.sleep(self._delay)
                target.sendall(data)
        for each in (source, target):
            self._sockets.discard(each)
            _end(each)
        source.close()


def _end(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
