"""Threads that queue for the store share a commit, and none hears of success without it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from guard import StoreError
from guard.store import SqlStore


@pytest.fixture
def stores(store):
    """One to write through, and one that sees only what is committed."""
    with closing(SqlStore(store)) as writer, closing(SqlStore(store)) as observer:
        yield writer, observer


def written(store):
    return {name for (name,) in store.read("SELECT id FROM revoked_seals")}


def queue_up(store, *works):
    """Run each work in a transaction that the next is queued behind. Gives what each raised."""

    def member(at):
        with store.transaction() as transaction:
            if at == 0:
                store._queued.pop()
            if at + 1 < len(works):
                futures[at + 1] = threads.submit(member, at + 1)
                while not store._queued:
                    time.sleep(0.001)
            works[at](transaction)

    with ThreadPoolExecutor(len(works)) as threads, pytest.MonkeyPatch.context() as patch:
        patch.setattr("guard.store.sql._HAND_OVER_SECONDS", 60)
        store._queued.append(None)  # The first opens a group only if it sees a queue.
        futures = {}
        futures[0] = threads.submit(member, 0)
        return [futures[at].exception(60) for at in range(len(works))]


def write(name, then=None):
    def work(transaction):
        transaction.run("INSERT INTO revoked_seals VALUES (?)", name)
        if then:
            then(transaction)

    return work


def test_a_group_commits_once_and_a_member_that_raises_is_undone_alone(stores):
    (writer, observer), seen = stores, []
    raised = queue_up(
        writer,
        write("a"),
        write("b", lambda _: 1 / 0),
        write("c", lambda _: seen.append(written(observer))),
    )
    assert [type(each) for each in raised] == [type(None), ZeroDivisionError, type(None)]
    assert (seen, written(observer)) == ([set()], {"a", "c"})


@pytest.mark.parametrize("statement", ["INSERT INTO nowhere VALUES (1)", "ROLLBACK"])
def test_a_failure_of_the_database_fails_all_who_came_before(stores, statement):
    """SQLite rolls a whole transaction back by itself when the disk is full."""
    writer, observer = stores
    raised = queue_up(writer, write("a"), write("b", lambda each: each.run(statement)), write("c"))
    assert [type(each) for each in raised] == [StoreError, StoreError, type(None)]
    assert written(observer) == {"c"}


def test_a_commit_that_fails_fails_every_member(postgresql):
    def break_the_commit(transaction):
        transaction.run("CREATE TABLE late (n INTEGER UNIQUE DEFERRABLE INITIALLY DEFERRED)")
        transaction.run("INSERT INTO late VALUES (1), (1)")

    with closing(SqlStore(postgresql.new_database())) as store:
        raised = queue_up(store, write("a"), break_the_commit, write("c"))
        assert [type(each) for each in raised] == [StoreError] * 3
        assert written(store) == set()


def test_a_member_commits_by_itself_if_the_next_gives_up(stores):
    writer, observer = stores
    writer._queued.append(None)
    with writer.transaction() as transaction:
        write("a")(transaction)
    assert written(observer) == {"a"}


def test_whoever_returns_is_committed(stores):
    writer, observer = stores

    def write_and_look(name):
        with writer.transaction() as transaction:
            write(name)(transaction)
        return name in written(observer)

    with ThreadPoolExecutor(16) as threads:
        assert all(threads.map(write_and_look, map(str, range(200))))
