"""A read-only connection to each kind of database, and how its columns are to be read."""

import math
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeAlias

from sqlalchemy import URL, Engine, NullPool, create_engine, text

from worldstate_providers.claims import Scalar
from worldstate_providers.exact import TooLargeError
from worldstate_providers.lookup import as_text
from worldstate_providers.pool import HungUpError
from worldstate_providers.protocol import ProviderError
from worldstate_providers.sql.settings import Statement
from worldstate_providers.sql.values import as_boolean, as_json

_HUGE_ROW = "a row is far larger than `max_reply_bytes`"
Reader: TypeAlias = Callable[[Any], Any] | None


class Result(NamedTuple):
    names: list[str]
    rows: Iterable[Sequence[Any]]
    readers: Callable[[], Sequence[Reader]] = tuple
    """For each column, what mends the driver's value. It is called once the rows have been read."""


class UnfitError(Exception):
    """A value is not of the type that the query needs. The connection is still good."""


class Database:
    """By the SQL standard, for a database with no class of its own."""

    driver: ClassVar[str | None] = None
    to_the_letter = ""
    """Follows a parameter, if the database would otherwise take other spellings for it."""

    def __init__(self, engine: Engine, timeout: float) -> None:
        self._dialect, self._timeout = engine.dialect, timeout
        self._compiled: dict[tuple[Statement, str], tuple[str, list[str] | None]] = {}
        self._readers: dict[tuple[Statement, Any], Sequence[Reader]] = {}
        pooled = engine.raw_connection()
        self._connection: Any = pooled.dbapi_connection
        pooled.detach()
        self._socket: Any = None
        try:
            self._cursor: Any = self._prepare()
        except BaseException:
            self.close()
            raise

    @classmethod
    def engine(cls, url: URL, timeout: float) -> Engine:
        return create_engine(url, poolclass=NullPool)

    def abort(self) -> None:
        if self._socket:
            self._socket.shutdown(socket.SHUT_RDWR)
        else:
            self._connection.cancel()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._connection.close()

    def has_hung_up(self, error: Exception) -> bool:
        if isinstance(error, ConnectionError):
            return True
        return self._dialect.is_disconnect(error, self._connection, None)  # type: ignore[arg-type]

    def bind(self, argument: Scalar) -> Any:
        """As text, which the database reads as the column's type: 17 and "17" are one claim."""
        return as_text(argument)

    def select(self, statement: Statement, values: list[Any], suffix: str, most: int) -> Result:
        """`suffix` follows each parameter. Rows are read only as they are needed, and where the
        database allows it, one of more than `most` bytes is never received.
        """
        self._cursor.execute("SET TRANSACTION READ ONLY")
        self._cursor.execute(*self._compile(statement, values, suffix))

        def rows() -> Iterable[Sequence[Any]]:
            yield from iter(self._cursor.fetchone, None)
            self._connection.rollback()

        return Result(self._names(), rows())

    def _prepare(self) -> Any:
        return self._connection.cursor()

    def _compile(self, statement: Statement, values: list[Any], suffix: str) -> tuple[str, Any]:
        """Each use of a parameter is bound apart, and so may have a type of its own."""
        if (compiled := self._compiled.get(key := (statement, suffix))) is None:
            first, *others = (each.replace(":", r"\:") for each in statement.texts)
            query = first + "".join(f":p{at}{suffix} {each}" for at, each in enumerate(others))
            made = text(query).compile(dialect=self._dialect)
            compiled = self._compiled[key] = made.string, made.positiontup
        bound = {f"p{at}": values[place] for at, place in enumerate(statement.places)}
        return compiled[0], bound if compiled[1] is None else [bound[each] for each in compiled[1]]

    def _result(
        self, statement: Statement, rows: Iterable[Any], find: Callable[[], Sequence[Reader]]
    ) -> Result:
        """`find` is asked once for each shape of result."""
        key, known = (statement, self._cursor.description), self._readers
        return Result(self._names(), rows, lambda: known.get(key) or known.setdefault(key, find()))

    def _names(self) -> list[str]:
        return [column[0] for column in self._cursor.description]

    def _watch(self, descriptor: int) -> None:
        """A copy of the socket, since the driver may close its own just as this one is cut."""
        self._socket = socket.socket(fileno=socket.dup(descriptor))
        self._socket.settimeout(self._timeout)


class SQLite(Database):
    """The file is opened read-only, which also keeps it from being created."""

    driver = "sqlite+pysqlite"
    _READERS: ClassVar = {"JSON": as_json, "JSONB": as_json, "BOOL": as_boolean}
    _READERS |= {"BOOLEAN": as_boolean}
    _LOCK_SECONDS = 0.05
    """A wait for a lock can't be interrupted, so it is made of short ones."""
    _LEAST_LENGTH = 2**26
    """Its limit is also on the values that a query only looks into."""

    @classmethod
    def engine(cls, url: URL, timeout: float) -> Engine:
        def connect() -> Any:
            address = f"{Path(url.database or '').as_uri()}?mode=ro"
            options = {"uri": True, "check_same_thread": False, "isolation_level": None}
            return made.dialect.loaded_dbapi.connect(address, cls._LOCK_SECONDS, **options)

        return (made := create_engine(url.set(query={}), poolclass=NullPool, creator=connect))

    def __init__(self, engine: Engine, timeout: float) -> None:
        self._file = Path(engine.url.database or "")
        if not (inode := self._inode()):
            raise ProviderError(f"the SQLite file {self._file.name} is missing")
        self._opened, self._is_aborted = inode, False
        super().__init__(engine, timeout)

    def abort(self) -> None:
        self._is_aborted = True
        self._connection.interrupt()

    def bind(self, argument: Scalar) -> Any:
        """A column without a type, or an expression, takes no text for a number."""
        if type(argument) in (int, Decimal) and abs(number := Decimal(argument)) < 2**63:
            if number == int(number):
                return int(number)
            if Decimal(repr(float(number))) == number:
                return float(number)
        return as_text(argument)

    def select(self, statement: Statement, values: list[Any], suffix: str, most: int) -> Result:
        if self._inode() != self._opened:
            raise HungUpError("the SQLite file has been replaced")
        length = min(max(most, self._LEAST_LENGTH), 2**30)
        self._connection.setlimit(self._dialect.loaded_dbapi.SQLITE_LIMIT_LENGTH, length)
        self._run(*self._compile(statement, values, suffix))
        return self._result(statement, self._cursor, lambda: self._declared(statement))

    def _run(self, query: str, values: Any = ()) -> Any:
        sqlite = self._dialect.loaded_dbapi
        while True:
            try:
                return self._cursor.execute(query, values)
            except sqlite.OperationalError as error:
                if self._is_aborted or error.sqlite_errorcode & 0xFF != sqlite.SQLITE_BUSY:
                    raise

    def _declared(self, statement: Statement) -> list[Reader]:
        """Python's driver doesn't tell the declared types of a query's columns, but a view does."""
        run = self._run
        run(f"CREATE TEMP VIEW sealguard_columns AS {' NULL '.join(statement.texts)}")
        columns = run("PRAGMA temp.table_info(sealguard_columns)").fetchall()
        run("DROP VIEW temp.sealguard_columns")
        return [self._READERS.get(column[2].upper()) for column in columns]

    def _inode(self) -> tuple[int, int] | None:
        try:
            status = self._file.stat()
        except FileNotFoundError:
            return None
        return status.st_dev, status.st_ino


class PostgreSQL(Database):
    """Each query has a transaction of its own, in one round trip. Nothing is set for the session,
    which a pooler such as PgBouncer would lend to others.
    """

    driver = "postgresql+psycopg"
    _TEXT, _INTERVAL = 25, 1186
    _UNFIT = ("22P02", "22003", "22007", "22008")
    _TOO_LARGE = "sealguard_row is too large"
    # libpq takes in a row whole, so the server measures it first. The cast fails, and the offset
    # keeps the test from rows that the query leaves out.
    _CAPPED = (
        "SELECT * FROM (SELECT * FROM ({0}\n) AS q OFFSET 0) AS sealguard_row WHERE CASE"
        " WHEN octet_length(sealguard_row::text) <= {1} THEN true"
        " ELSE ('{2}' || left(sealguard_row::text, 0))::boolean END"
    )

    @classmethod
    def engine(cls, url: URL, timeout: float) -> Engine:
        own = {"connect_timeout": math.ceil(timeout), "prepare_threshold": None}
        return create_engine(
            url,
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
            json_deserializer=as_json,
            paramstyle="numeric_dollar",
            connect_args={**own, "client_encoding": "utf8"},
        )

    def _prepare(self) -> None:
        """It works on libpq's own pipeline, since psycopg's takes longer than a query."""
        self._watch(self._connection.fileno())
        self._psycopg, self._libpq = self._dialect.loaded_dbapi, self._connection.pgconn
        adapters = self._connection.adapters
        # A timedelta would take a month for 30 days.
        adapters.register_loader(self._INTERVAL, adapters.get_loader(self._TEXT, 0))
        self._loading = self._psycopg.adapt.Transformer(self._connection)
        self._limit = b"SET LOCAL statement_timeout = %d" % math.ceil(self._timeout * 1000)
        self._libpq.enter_pipeline_mode()

    def select(self, statement: Statement, values: list[Any], suffix: str, most: int) -> Result:
        query, bound = self._compile(statement, values, suffix)
        if any("\0" in each for each in bound):  # libpq would send only what comes before it.
            raise UnfitError("text can't hold NUL")
        send = self._libpq.send_query_params
        send(b"BEGIN READ ONLY", None)
        send(self._limit, None)
        send(
            self._CAPPED.format(query, most, self._TOO_LARGE).encode(),
            [each.encode() for each in bound],
        )
        send(b"ROLLBACK", None)
        self._sync()
        for _ in range(4):  # Each statement has a result, and then None.
            self._next()
        self._libpq.set_single_row_mode()
        first = self._next()
        self._loading.set_pgresult(first)
        return Result([first.fname(at).decode() for at in range(first.nfields)], self._rows(first))

    def _rows(self, result: Any) -> Iterable[Sequence[Any]]:
        while result.ntuples:
            self._loading.set_pgresult(result, set_loaders=False)
            yield self._loading.load_row(0, tuple)
            result = self._next()
        self._finish()

    def _sync(self) -> None:
        self._libpq.pipeline_sync()
        while self._libpq.flush():
            time.sleep(0.001)

    def _finish(self) -> None:
        end = self._psycopg.pq.ExecStatus.PIPELINE_SYNC
        while (result := self._next()) is None or result.status != end:
            if self._connection.closed:
                raise self._psycopg.OperationalError("the connection is lost")

    def _next(self) -> Any:
        while self._libpq.is_busy():
            self._socket.recv(1, socket.MSG_PEEK)  # Waits until there is something to read.
            self._libpq.consume_input()
        result, pq = self._libpq.get_result(), self._psycopg.pq
        if result is None or result.status != pq.ExecStatus.FATAL_ERROR:
            return result
        state, context = (
            (result.error_field(each) or b"").decode()
            for each in (pq.DiagnosticField.SQLSTATE, pq.DiagnosticField.CONTEXT)
        )
        words = result.error_message.decode(errors="replace")
        if self._TOO_LARGE in words and state in self._UNFIT:
            raise TooLargeError(_HUGE_ROW)
        # Only an argument's fault names the parameter. Any other is about the table's data.
        if state in self._UNFIT and "$" in context:
            self._finish()
            self._libpq.send_query_params(b"ROLLBACK", None)
            self._sync()
            self._finish()
            raise UnfitError(words)
        if not state or state.startswith(("08", "57P")):
            raise ConnectionError(words)
        try:
            kind = self._psycopg.errors.lookup(state)
        except KeyError:
            kind = self._psycopg.DatabaseError
        raise kind(words)


class MySQL(Database):
    """MariaDB too. Every transaction of the session is read-only, and its time zone is UTC."""

    driver = "mysql+pymysql"
    _TINY, _TIMESTAMP, _BIT, _JSON = 1, 7, 16, 245
    _DEPRECATED = (1287, 1681)
    _UNFIT = (1292, 1366, 1525)
    _CHECKS = (
        "SELECT 1 FROM information_schema.check_constraints"
        " WHERE constraint_schema = %s AND table_name = %s AND check_clause = %s"
    )

    @classmethod
    def engine(cls, url: URL, timeout: float) -> Engine:
        own = dict.fromkeys(("connect_timeout", "read_timeout", "write_timeout"), timeout)
        return create_engine(
            url,
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
            connect_args={**own, "charset": "utf8mb4"},
        )

    def _prepare(self) -> Any:
        self._watch(self._connection._sock.fileno())  # noqa: SLF001 (there is no other way to it)
        self._room, read = math.inf, self._connection._read_bytes  # noqa: SLF001

        def read_capped(count: int) -> Any:
            """The driver would take in a row whole, whatever its length."""
            self._room -= count
            if self._room < 0:
                raise TooLargeError(_HUGE_ROW)
            return read(count)

        self._connection._read_bytes = read_capped  # noqa: SLF001
        self._is_mariadb = "mariadb" in self._connection.get_server_info().lower()
        if self._is_mariadb:
            collation, limit = "utf8mb4_nopad_bin", f"max_statement_time = {self._timeout:f}"
        else:
            collation = "utf8mb4_0900_bin"
            limit = f"max_execution_time = {math.ceil(self._timeout * 1000)}"
        self.to_the_letter = f" COLLATE {collation}"
        # Unbuffered, so that rows past the cap are never read.
        cursor = self._connection.cursor(self._dialect.loaded_dbapi.cursors.SSCursor)
        cursor.execute("SET SESSION TRANSACTION READ ONLY")
        cursor.execute(f"SET SESSION {limit}, time_zone = '+00:00', sql_notes = 0")
        return cursor

    def close(self) -> None:
        """The driver would first read the rest of an unfinished result."""
        if result := self._connection._result:  # noqa: SLF001
            result.unbuffered_active = False
        super().close()

    def select(self, statement: Statement, values: list[Any], suffix: str, most: int) -> Result:
        self._room = most
        self._cursor.execute(*self._compile(statement, values, suffix))
        fields = self._cursor._result.fields  # noqa: SLF001 (`description` lacks the tables)
        return self._result(statement, self._rows(), lambda: list(map(self._reader, fields)))

    def _rows(self) -> Iterable[Sequence[Any]]:
        yield from self._cursor
        # It only warns that it has taken '17abc' for 17, or cut a list short.
        for _, code, words in (
            self._connection.show_warnings() if self._cursor.warning_count else ()
        ):
            if code in self._UNFIT:
                raise UnfitError(words)
            if code not in self._DEPRECATED:
                raise self._dialect.loaded_dbapi.DataError(code, words)

    def _reader(self, field: Any) -> Reader:
        if field.type_code == self._TINY and field.length == 1:
            return as_boolean
        if field.type_code == self._BIT:
            return _as_flag if field.length == 1 else int.from_bytes
        if field.type_code == self._TIMESTAMP:
            return _in_utc
        is_json = field.type_code == self._JSON
        if self._is_mariadb and field.org_table and field.type_code > self._JSON:
            # Its JSON is text with a check.
            about = field.db.decode(), field.org_table, f"json_valid(`{field.org_name}`)"
            self._cursor.execute(self._CHECKS, about)
            is_json = bool(self._cursor.fetchall())
        return as_json if is_json else None


def _as_flag(bits: bytes) -> bool:
    return any(bits)


def _in_utc(value: Any) -> Any:
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value


DATABASES: dict[str, type[Database]] = {
    "sqlite": SQLite,
    "postgresql": PostgreSQL,
    "postgres": PostgreSQL,
    "mysql": MySQL,
    "mariadb": MySQL,
}
