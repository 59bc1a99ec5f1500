"""MariaDB on loopback, and a company's own way into a database of any kind."""

import getpass
import itertools
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

from tests.store.servers import free_port

PASSWORD = "hunter2"


class MariaDB:
    program = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")

    def __init__(self, folder):
        self._folder, self._numbers, self.port = folder, itertools.count(), free_port()
        self._options = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        self._options += ["--innodb-log-file-size=4M", "--innodb-flush-method=nosync"]
        install = ["mariadb-install-db", *self._options, "--auth-root-authentication-method=normal"]
        subprocess.run([*install, "--skip-test-db"], check=True, capture_output=True)

    @classmethod
    @contextmanager
    def running(cls):
        with tempfile.TemporaryDirectory() as folder:
            (server := cls(folder)).start()
            try:
                server._as_root(f"CREATE USER shop@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'")
                server._as_root("GRANT ALL ON *.* TO shop@'127.0.0.1'")
                yield server
            finally:
                server.stop()

    def start(self):
        import pymysql

        listen = ["--bind-address=127.0.0.1", f"--port={self.port}", "--skip-name-resolve"]
        command = [self.program, *self._options, *listen, f"--socket={self._folder}/socket"]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        for _ in range(1200):
            with suppress(pymysql.OperationalError):
                return self._as_root("DO 1")
            assert self._process.poll() is None, "MariaDB did not start"
            time.sleep(0.05)
        self.stop()
        raise AssertionError("MariaDB did not start")

    def stop(self):
        """As a crash would."""
        self._process.kill()
        self._process.wait()

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        self._as_root(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return f"mysql://shop:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def _as_root(self, statement):
        import pymysql

        with pymysql.connect(unix_socket=f"{self._folder}/socket", user="root") as root:
            root.query(statement)


class Shop:
    def __init__(self, kind, url):
        from sqlalchemy import NullPool, create_engine

        self.kind, self.url = kind, url
        url = url.replace("postgresql:", "postgresql+psycopg:").replace("mysql:", "mysql+pymysql:")
        self._engine = create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT")
        self._connection = self._engine.connect()

    def run(self, *statements, **values):
        """The last statement's rows."""
        from sqlalchemy import text

        for statement in statements:
            result = self._connection.execute(text(statement), values)
        return result.fetchall() if result.returns_rows else None

    def close(self):
        self._connection.invalidate()
