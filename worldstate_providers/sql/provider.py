"""Runs a route's query for each claim that is asked for."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from worldstate_providers.exact import Copier, DataError, TooLargeError
from worldstate_providers.lookup import Arguments, LookupProvider, LookupQuery, Unfit, Use, as_text
from worldstate_providers.pool import HungUpError, Pool
from worldstate_providers.protocol import ProviderError, Query
from worldstate_providers.sql.databases import DATABASES, Database, Result, SQLite, UnfitError
from worldstate_providers.sql.settings import check_url, read_query, sqlite_path
from worldstate_providers.sql.values import as_data, as_json

MAX_CONNECTIONS = 10
_NUMERIC = re.compile(
    r"\s*+[-+]?(0[xob][0-9a-f_]++|[0-9_]*+\.?[0-9]*+(e[-+]?[0-9]*+)?)\s*+", re.IGNORECASE
)
# With more digits, a fraction may be rounded to a whole number.
_USUAL_NUMBER = re.compile(r"0|-?[1-9][0-9]*|(?=.{,16}\Z)-?(0|[1-9][0-9]*)\.[0-9]*[1-9]")
_UUID = re.compile(r"\{?((?:-*[0-9a-f]){32})\}?", re.IGNORECASE)


class _Server:
    """The connections to one database, which all its routes share."""

    def __init__(self, url: str, folder: Path, timeout: float, name: str) -> None:
        """Raises `ValueError`, and connects to nothing."""
        self.name, self._timeout = name, timeout
        parsed = _parse(url, folder)
        self.kind = DATABASES.get(parsed.get_backend_name().lower(), Database)
        given = parsed.query.items()
        self._secrets = [parsed.password, *(each for key, each in given if "passw" in key)]
        try:
            parsed = parsed.set(drivername=self.kind.driver or parsed.drivername)
            self._engine = self.kind.engine(parsed, timeout)
        except ImportError as error:
            hint = "pip install 'sealguard[sql,postgres]'"
            raise ValueError(f"the driver {error.name} is not installed: {hint}") from None
        except (ArgumentError, TypeError, ValueError):
            raise ValueError("SQLAlchemy doesn't know the URL's scheme or options") from None
        self.pool = Pool(self._connect, MAX_CONNECTIONS, timeout, name)

    def failure(
        self, fault: str, error: BaseException, kind: type[ProviderError] = ProviderError
    ) -> ProviderError:
        failure, words = kind(f"{self.name} {fault}"), str(error)
        for secret in filter(None, self._secrets):
            words = words.replace(str(secret), "***")
        failure.detail = words.strip()[:1000]
        return failure

    def _connect(self) -> Database:
        try:
            return self.kind(self._engine, self._timeout)
        except ProviderError:
            raise
        except Exception as error:
            cause = getattr(error, "orig", None) or error
            failure = self.failure(f"could not be reached ({type(cause).__name__})", cause)
        raise failure  # Out here, it doesn't carry the driver's exception along.


_SERVERS = WeakValueDictionary[tuple[str, Path, float, str], _Server]()


def _parse(url: str, folder: Path) -> URL:
    check_url(url, is_public=False)
    if path := sqlite_path(url):
        return URL.create("sqlite", database=str(folder / path))
    with suppress(ArgumentError, ValueError):
        parsed = make_url(url.strip())
        if "@" not in f"{parsed.host}{parsed.database}":  # That would be the end of a password.
            return parsed
    raise ValueError("the URL is not valid; in a password, write @ as %40 and / as %2F")


class SqlProvider(LookupProvider[Database]):
    def __init__(
        self,
        predicate: str,
        query: str,
        parameters: Sequence[str],
        *,
        source: str | None,
        label: str,
        url: str | None,
        url_from_env: str | None,
        folder: Path,
        max_rows: int | None,
        json_columns: Collection[str],
        timeout: float,
        max_bytes: int,
    ) -> None:
        """Without `max_rows`, a claim's value is one row and not a list."""
        super().__init__(predicate, parameters, source or label[:256])
        self._statement = read_query(query, parameters)
        self._url, self._variable, self._folder = url, url_from_env, folder
        self._name = f"the database in {url_from_env}" if url_from_env else f"the database {label}"
        self._max_rows, self._json_columns = max_rows, json_columns
        self._timeout, self._max_bytes = timeout, max_bytes
        self._last: tuple[str, _Server] | None = None
        # Importing the driver shouldn't count against a deadline. The variable may be set later.
        with suppress(*[ValueError] * (not url)):
            self._server()

    def close(self) -> None:
        if self._last:
            self._last[1].pool.close()

    def _server(self) -> _Server:
        if not (url := self._url or os.environ.get(self._variable or "", "").strip()):
            raise ValueError("the environment variable is not set or empty")
        if not ((last := self._last) and last[0] == url):
            key = url, self._folder, self._timeout, self._name
            last = self._last = url, _SERVERS.get(key) or _SERVERS.setdefault(key, _Server(*key))
        return last[1]

    def _key(self, arguments: Arguments) -> object:
        return tuple((type(each), each) for each in arguments)

    def _works(
        self, asked: list[Arguments], query: Query
    ) -> tuple[Pool[Database], list[Callable[[Database], list[Any]]]]:
        try:
            server = self._server()
        except ValueError as error:
            raise ProviderError(f"{self._name} can't be used: {error}") from None
        if not self._statement.is_select:
            raise ProviderError(f"the query of {self._predicate} is not a read-only SELECT")
        # A file has no round trips to overlap.
        batches = [asked] if server.kind is SQLite else [[each] for each in asked]
        use = query.use if isinstance(query, LookupQuery) else Use()
        return server.pool, [partial(self._batch, server, use, each) for each in batches]

    def _batch(
        self, server: _Server, use: Use, asked: list[Arguments], database: Database
    ) -> list[Any]:
        try:
            return [self._answer(server, use, each, database) for each in asked]
        except ProviderError:
            raise
        except TooLargeError as error:
            failure = ProviderError(f"the answer of {self._name} is past a limit: {error}")
        except DataError as error:
            failure = server.failure("gave a value that is not JSON data", error)
        except Exception as error:
            if database.has_hung_up(error):
                failure = server.failure("closed the connection", error, HungUpError)
            else:
                failure = server.failure(f"refused the query ({type(error).__name__})", error)
        raise failure

    def _answer(self, server: _Server, use: Use, asked: Arguments, database: Database) -> Any:
        """A database takes many spellings for one value. That may stop a call, but grants none."""
        exactly = database.to_the_letter if use.grants and not use.ignores_case else ""
        try:
            if not use.grants:  # Most databases keep true as 1.
                asked = tuple(int(each) if type(each) is bool else each for each in asked)
            found = self._select(database, asked, exactly)
            if found is None:
                is_respelt = use.stops and exactly and self._select(database, asked, "")
            else:
                is_respelt = use.grants and self._is_converted(database, asked, exactly)
        except UnfitError as error:
            return Unfit(server.failure("can't read an argument as its column's type", error))
        if is_respelt:
            fault = f"{self._name} spells an argument of {self._predicate} otherwise"
            return Unfit(ProviderError(fault), has_record=True)
        return found

    def _is_converted(self, database: Database, asked: Arguments, suffix: str) -> bool:
        """Whether a text such as "017" has matched as a number or a UUID, and not as itself."""
        for at, argument in enumerate(asked):
            for decoy in _decoys(as_text(argument)):
                with suppress(UnfitError):
                    if self._select(database, (*asked[:at], decoy, *asked[at + 1 :]), suffix):
                        return True
        return False

    def _select(self, database: Database, arguments: Arguments, suffix: str) -> Any:
        values, most = list(map(database.bind, arguments)), self._max_rows or 1
        on_the_wire = 4 * self._max_bytes + 2**20  # With room for quoting and the columns' names.
        rows = self._read(database.select(self._statement, values, suffix, on_the_wire), most)
        return None if not rows else rows if self._max_rows else rows[0]

    def _read(self, result: Result, most: int) -> list[Any]:
        names, query = result.names, f"the query of {self._predicate}"
        if len(set(names)) < len(names):
            raise ProviderError(f"{query} gives two columns one name; rename one with AS")
        rows: list[Sequence[Any]] = []
        size = 0
        for cells in result.rows:
            if len(rows) == most:
                fault = (
                    f"over {most} rows" if self._max_rows else "several rows, without `rows: many`"
                )
                raise ProviderError(f"{query} gave {fault}")
            size += sum(len(each) for each in cells if isinstance(each, (str, bytes)))
            if size > self._max_bytes:
                raise TooLargeError(f"the data is larger than {self._max_bytes} bytes")
            rows.append(cells)
        readers = dict(zip(names, result.readers(), strict=False))
        for name in self._json_columns:
            if name not in names:
                raise ProviderError(f"{query} gives no column {name}, which `json_columns` names")
            readers[name] = as_json

        def read(name: str, cell: Any) -> Any:
            return as_data(mend(cell) if cell is not None and (mend := readers.get(name)) else cell)

        records = [dict(zip(names, map(read, names, cells), strict=True)) for cells in rows]
        return Copier(self._max_bytes).copy(records)  # type: ignore[no-any-return]


def _decoys(text: str) -> Iterator[str]:
    """For an unusual spelling of a number or a UUID, another that no column of text would hold."""
    if (uuid := _UUID.fullmatch(text)) and [*map(len, text.split("-"))] != [8, 4, 4, 4, 12]:
        yield "-".join(re.findall("....", uuid[1].replace("-", "")))
    if _NUMERIC.fullmatch(text) and not _USUAL_NUMBER.fullmatch(text):
        yield f"  {text}"
