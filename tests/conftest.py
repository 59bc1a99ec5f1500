"""Stores for the tests: a SQLite file, and a PostgreSQL server that they start themselves."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

_DATABASES = itertools.count()


def missing_server(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


class PostgreSQL:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        self._run("initdb", "--auth=trust", "--username=guard", "--encoding=UTF8", "--no-sync")

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        import psycopg

        server, name = f"postgresql://guard@127.0.0.1:{self._port}", f"test_{next(_DATABASES)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, capture_output=True)


@pytest.fixture(scope="session")
def postgresql():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not (initdb := next(filter(None, found), None)):
        missing_server("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:
        # A server has no file beside it for the store's key.
        os.environ.setdefault("SEALGUARD_STORE_KEY", "the key of every store in these tests")
        server = PostgreSQL(Path(initdb).parent, folder)
        server.start()
        yield server
        server.stop()


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """The URL of an empty, durable store."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    return request.getfixturevalue("postgresql").new_database()
