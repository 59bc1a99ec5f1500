"""A policy from an HTTP server, and from a real Redis."""

import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest
from click.testing import CliRunner

from guard import Guard, PolicyError
from guard.cli import main
from tests.conftest import missing_server
from tests.governance.support import SHOP, ask, events, eventually, refund, refusal, shop, status

REGISTERED = [{"predicate": "tool_profile_registered", "arguments": ["x"], "status": "verified"}]


def supplied(type, endpoint, **more):
    settings = {"type": type, "endpoint": endpoint, "poll_seconds": 0.05, "timeout_seconds": 30}
    return {"policy_provider": settings | more}


def error_of(gate):
    return (status(gate)["last_error"] or {}).get("message", "")


def test_http(service, monkeypatch):
    monkeypatch.setenv("POLICY_TOKEN", "Bearer sesame")
    service.status = 503
    with Guard(
        supplied("http", service.url, headers_from_env={"Authorization": "POLICY_TOKEN"})
    ) as gate:
        assert Guard().decide("x", claims=REGISTERED).decision == "allow"
        assert gate.decide("x", claims=REGISTERED).reason == "gate_error"
        assert not status(gate)["loaded"]
        assert "503" in error_of(gate)
        service.body, service.status = SHOP, 200
        eventually(lambda: refund(gate, 50).execution_allowed)
        for body, said in [("", "empty"), ("<html>: [", "YAML"), ('{"error": 1}', "error")]:
            service.body = body
            eventually(lambda said=said: said in error_of(gate))
            assert refund(gate, 50).policy_version == "v1"
        service.body = shop("v2", 10)
        eventually(lambda: refund(gate, 50).reason == "forbidden")
        eventually(lambda: not error_of(gate))
        assert refusal(gate, "config_rollback", version="v1") == "read_only"
        kinds = [kind for kind, _ in events(gate)]
        assert kinds == ["refused", "loaded", "refused", "refused", "refused", "loaded"]
    assert {(verb, sent["authorization"]) for verb, sent in service.seen} == {
        ("GET", "Bearer sesame")
    }


def test_the_files_own_keys_hold(service):
    service.body = SHOP
    with Guard({**supplied("http", service.url), "tool_aliases": {"find": "lookup"}}) as gate:
        assert gate.decide("find").decision == "allow"
        for key in ("tool_aliases", "policy_provider"):
            service.body = f"{SHOP}{key}: {{}}\n"
            eventually(lambda key=key: f"`{key}` is set by the file" in error_of(gate))


def test_validate_does_not_pass_a_policy_that_it_has_not_seen(service, policy):
    policy.write_text(f"policy_provider: {{type: http, endpoint: '{service.url}'}}")
    service.status = 404
    result = CliRunner().invoke(main, ["validate", str(policy)])
    assert result.exit_code != 0
    assert "status 404" in result.output


def test_a_watched_file_may_take_up_a_provider_and_drop_it(service, policy):
    service.body = shop("remote")
    with Guard.from_file(policy, watch=True) as gate:
        policy.write_text(f"policy_provider: {{type: http, endpoint: '{service.url}'}}")
        assert ask(gate, "config_reload")["version"] == "remote"
        policy.write_text(SHOP)
        assert ask(gate, "config_reload")["source"] == "file"
        assert refund(gate, 1).policy_version == "v1"


@pytest.mark.parametrize(
    ("type", "endpoint", "said"),
    [
        ("http", "file:///policy.yaml", "http://"),
        ("redis", "redis://:secret@127.0.0.1", "password_from_env"),
        ("redis", "unix:///redis.sock", "redis://"),
        ("ftp", "x", "'http' or 'redis'"),
    ],
)
def test_a_mistake_in_the_file_is_raised(type, endpoint, said):
    with pytest.raises(PolicyError, match=said) as raised:
        Guard(supplied(type, endpoint))
    assert "secret" not in str(raised.value)


@contextmanager
def redis_server(port, folder):
    import redis

    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", "sesame"]
    with subprocess.Popen(["redis-server", *options], cwd=folder, stdout=subprocess.DEVNULL) as run:
        try:
            with redis.Redis("127.0.0.1", port, password="sesame") as client:

                def is_up():
                    with suppress(redis.ConnectionError):
                        return client.ping()

                eventually(is_up)
                yield client
        finally:
            run.terminate()


def test_redis(tmp_path, monkeypatch):
    if not shutil.which("redis-server"):
        missing_server("redis-server is not installed")
    monkeypatch.setenv("REDIS_PASSWORD", "sesame")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = {"key": "shop", "password_from_env": "REDIS_PASSWORD"}
    with Guard(supplied("redis", f"redis://127.0.0.1:{port}/0", **settings)) as gate:
        assert refund(gate, 50).reason == "gate_error"
        with redis_server(port, tmp_path) as client:
            eventually(lambda: "nothing under the key" in error_of(gate))
            client.set("shop", SHOP)
            eventually(lambda: refund(gate, 50).execution_allowed)
        eventually(lambda: "could not be read" in error_of(gate))
        assert refund(gate, 50).execution_allowed
        with redis_server(port, tmp_path) as client:
            client.set("shop", shop("v2", 10))
            eventually(lambda: refund(gate, 50).reason == "forbidden")
