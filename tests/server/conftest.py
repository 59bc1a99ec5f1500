import pytest

from tests.server.support import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), "--max-body", "65536") as running:
        yield running
