"""These checks run in the frameworks' environments. ../test_frameworks.py starts them."""

import pytest


@pytest.fixture
def shop(tmp_path):
    from shop import CONNECTIONS, Shop

    made = Shop(tmp_path / "guard.db")
    with made.gate:
        yield made
    assert not CONNECTIONS
