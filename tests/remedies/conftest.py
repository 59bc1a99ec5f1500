import pytest


@pytest.fixture(autouse=True)
def no_search_fails(caplog):
    """A search that fails only logs, and would pass for one that found nothing."""
    yield
    assert [record.getMessage() for record in caplog.get_records("call")] == []
