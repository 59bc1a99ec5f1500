import subprocess
import sys

import httpx
import pytest

from tests.providers.servers import PATIENCE
from worldstate_providers import FileProvider, HttpProvider, Literal, ProviderError, Query

COMMAND = [sys.executable, "-m", "worldstate_providers.example_service"]
WORLD = """
version: w-1
claims:
  - {predicate: order, arguments: [17], value: {total: 0.10}, status: verified,
     observed_at: 2026-01-31T09:30:00+02:00}
  - {predicate: order, arguments: [18], polarity: "-", status: verified}
rules:
  - {premises: [p, {predicate: q}], conclusion: r}
"""


@pytest.fixture
def world(tmp_path):
    (tmp_path / "world.yaml").write_text(WORLD)
    return tmp_path / "world.yaml"


@pytest.fixture
def url(world):
    command = [*COMMAND, world, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        try:
            yield service.stdout.readline().split()[-1]
        finally:
            service.terminate()


def test_it_serves_the_file_as_it_now_is(world, url):
    assert url.startswith("http://127.0.0.1:")
    state, route = FileProvider(world).fetch(Query()), HttpProvider(url, ["order"])
    assert HttpProvider(url).fetch(Query()) == state
    for order, claims in [("17", state.claims[:1]), (18, state.claims[1:]), (19, ())]:
        query = Query((Literal(predicate="order", arguments=[order]),))
        assert route.fetch(query).claims == claims
    world.write_text("claims: [")
    with pytest.raises(ProviderError, match="status 503"):
        route.fetch(query)
    world.write_text("{version: w-2, claims: []}")
    assert route.fetch(query).version == "w-2"


def test_it_refuses_a_bad_request(url):
    for body in (b"", b"[]", b"{}", b'{"literals": [1]}'):
        assert httpx.post(url, content=body, trust_env=False).status_code == 400


def test_it_does_not_start_on_a_missing_file(tmp_path):
    command = [*COMMAND, tmp_path / "missing.yaml", "--port", "0"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert run.returncode == 1
    assert run.stderr.endswith("missing.yaml can't be read: No such file or directory\n")
