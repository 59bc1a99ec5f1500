from contextlib import ExitStack

import pytest

from guard import Guard
from tests.sessions.support import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def database(tmp_path):
    """A durable store, for tests that run no SQL which other tests don't run on PostgreSQL."""
    return f"sqlite:///{tmp_path}/guard.db?synchronous=normal"


@pytest.fixture
def make(clock):
    """Makes gates that go by the test's clock, and closes them."""
    with ExitStack() as stack:

        def made(policy, store="memory", **options):
            return stack.enter_context(Guard(policy, clock=clock, store=store, **options))

        yield made
