import json
import os
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from tests.providers.servers import verified
from worldstate_providers import FileProvider, Literal, ProviderError, Query, file


def world(version):
    return json.dumps({"version": version, "claims": [verified("total", "a", value=0.1)]}, indent=1)


@pytest.fixture(params=["world.yaml", "world.JSON"])
def path(request, tmp_path):
    (tmp_path / request.param).write_text(world("v1"))
    return tmp_path / request.param


def test_an_unchanged_file_gives_the_same_object(path, fetch):
    provider = FileProvider(path)
    first = fetch(provider)
    assert first.claims[0].value == Decimal("0.1")
    path.write_text(world("v1"))
    assert fetch(provider) is first


def test_threads_share_one_reading(path):
    with ThreadPoolExecutor(8) as pool:
        states = list(pool.map(FileProvider(path).fetch, [Query()] * 32))
    assert len(set(map(id, states))) == 1


def test_an_edit_of_the_same_size_and_time_is_seen(path):
    provider, before = FileProvider(path), path.stat()
    for digit in range(10):
        path.write_text(world(f"v{digit}"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert provider.fetch(Query()).version == f"v{digit}"


def test_an_edit_is_seen_where_the_file_systems_clock_has_not_ticked(path, monkeypatch):
    monkeypatch.setattr(FileProvider, "_stamp", lambda _: (1,))
    provider = FileProvider(path)
    assert provider.fetch(Query()).version == "v1"
    path.write_text(world("v2"))
    assert provider.fetch(Query()).version == "v2"


def test_a_rename_over_a_long_unchanged_file_is_seen(path, monkeypatch):
    monkeypatch.setattr(file, "_COARSEST_TICK_SECONDS", -1)
    provider = FileProvider(path)
    assert provider.fetch(Query()) is provider.fetch(Query())
    path.with_name("next").write_text(world("v2"))
    path.with_name("next").replace(path)
    assert provider.fetch(Query()).version == "v2"


def test_a_moved_link_is_followed_from_another_working_directory(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    link, other = path.with_name("current"), path.with_name("other")
    link.symlink_to(path)
    provider = FileProvider("current")
    assert provider.fetch(Query()).version == "v1"
    monkeypatch.undo()
    other.write_text(world("v2"))
    link.unlink()
    link.symlink_to(other)
    assert provider.fetch(Query()).version == "v2"


def test_a_byte_order_mark_and_crlf_change_nothing(path):
    clean = FileProvider(path).fetch(Query())
    path.write_bytes(("\ufeff\n" + world("v1") + "\n\n").replace("\n", "\r\n").encode())
    assert FileProvider(path).fetch(Query()) == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b" \r\n", "is empty"),
        (b"{}", "is empty"),
        (b'{"claims": [', "not valid"),
        (b'{"claims": [], "claims": []}', "appears twice"),
        (b'{"claim": []}', "unknown key 'claim'"),
        (b'{"claims": null}', "claims: expected a list"),
        (b"[]", "not an object"),
        (world("v1").encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named_and_the_older_state_is_never_served(path, content, cause):
    provider = FileProvider(path)
    provider.fetch(Query())
    path.unlink() if content is None else path.write_bytes(content)
    for _ in range(2):
        with pytest.raises(ProviderError, match=cause) as raised:
            provider.fetch(Query())
        assert str(path) in str(raised.value)
    path.write_text(world("v2"))
    assert provider.fetch(Query()).version == "v2"


def test_an_oversized_file_or_a_pipe_is_refused_unread(path):
    os.truncate(path, 64 * 1024 * 1024 + 1)
    with pytest.raises(ProviderError, match="larger than"):
        FileProvider(path).fetch(Query())
    path.unlink()
    os.mkfifo(path)
    with pytest.raises(ProviderError, match="not a regular file"):
        FileProvider(path).fetch(Query())


def test_a_file_may_be_larger_than_a_request_or_a_policy(path):
    claims = [verified("note", number, value="x" * 1_000_000) for number in range(9)]
    path.write_text(json.dumps({"claims": claims}))
    assert len(FileProvider(path).fetch(Query()).claims) == 9


def test_with_predicates_it_answers_what_is_asked(path):
    provider = FileProvider(path, ["total"])
    for name, count in [("A", 1), ("b", 0)]:
        query = Query((Literal(predicate="total", arguments=[name]),))
        assert len(provider.fetch(query).claims) == count
