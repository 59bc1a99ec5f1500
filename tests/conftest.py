"""Stores for the tests: a SQLite file, and a PostgreSQL server that they start themselves."""

import os

import pytest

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


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """The URL of an empty, durable store."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    return request.getfixturevalue("postgresql").new_database()
