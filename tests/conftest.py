"""Stores for the tests: a SQLite file, and database servers that they start themselves."""

import os
from contextlib import closing

import pytest

from tests.providers.databases import MariaDB, Shop
from tests.store.servers import PostgreSQL


def missing_server(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def postgresql(tmp_path_factory):
    if not PostgreSQL.programs:
        missing_server("PostgreSQL is not installed")
    with PostgreSQL.running() as server, pytest.MonkeyPatch.context() as patch:
        # Where a gate makes the key of a store on a server.
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield server


@pytest.fixture(scope="session")
def mariadb():
    if not MariaDB.program:
        missing_server("MariaDB is not installed")
    with MariaDB.running() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql", "mariadb"])
def shop(request, tmp_path, monkeypatch):
    """An empty database of each kind, whose URL is in SHOP_DB."""
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path}/shop.db"
    else:
        url = request.getfixturevalue(request.param).new_database()
    monkeypatch.setenv("SHOP_DB", url)
    with closing(Shop(request.param, url)) as database:
        yield database


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """The URL of an empty, durable store."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    return request.getfixturevalue("postgresql").new_database()
