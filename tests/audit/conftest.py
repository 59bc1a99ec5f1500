import copy
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from guard import Guard
from guard.cli import main
from tests.audit.logs import SMALL_POLICY, as_text, as_version_1, write_busy_log
from worldstate_providers.exact import reload


def _audit(*arguments, input=None):
    text = as_text(input) if isinstance(input, list) else input
    words = ["audit", *map(str, arguments)]
    return CliRunner().invoke(main, words, input=text, catch_exceptions=False)


def _export(store):
    return list(map(reload, _audit("export", "--store", store).stdout.splitlines()))


@pytest.fixture
def audit():
    """Runs `guard audit` in this process. A list of records as `input` is sent as an export."""
    return _audit


@pytest.fixture
def export():
    return _export


@pytest.fixture(scope="session")
def busy(tmp_path_factory):
    """A store with every kind of record, its export, and the decisions in it by name."""
    folder = tmp_path_factory.mktemp("busy")
    store = f"sqlite:///{folder}/guard.db?synchronous=normal"
    made = write_busy_log(store)
    (file := folder / "log.jsonl").write_text(_audit("export", "--store", store).stdout, "utf-8")
    return SimpleNamespace(store=store, file=file, made=made, records=_export(store))


@pytest.fixture
def pay():
    """Adds one decision to a store for each amount. Past 100, it is a denial."""

    def decide(store, *amounts):
        with Guard(SMALL_POLICY, store=store) as gate:
            return [gate.decide("pay", {"amount": amount}) for amount in amounts]

    return decide


@pytest.fixture(scope="session")
def _small(tmp_path_factory):
    store = f"sqlite:///{tmp_path_factory.mktemp('small')}/guard.db?synchronous=normal"
    with Guard(SMALL_POLICY, store=store) as gate:
        for amount in (1, 2, 300, 4):
            gate.decide("pay", {"amount": amount})
    return as_version_1(store), _export(store)


@pytest.fixture
def records(_small):
    """An export of version 1 to tamper with: policy, programs, allow, allow, deny, allow."""
    return copy.deepcopy(_small[0])


@pytest.fixture
def parts(_small):
    """The same in version 2: policy, programs, outline, allow, allow, outline, deny, allow."""
    return copy.deepcopy(_small[1])
