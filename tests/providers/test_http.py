import gzip
import traceback
from decimal import Decimal

import pytest

from tests.providers.servers import refusing_url, verified
from worldstate_providers import HttpProvider, Literal, ProviderError, Query

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
SECRET = "hunter2"


def test_the_wire_format_keeps_numbers_exact(serve, fetch):
    number = Decimal("12345678901234567890.123456789")
    server = serve(lambda _: {"version": 7, "claims": [verified("total", value=number)]})
    literal = Literal(predicate="Total", arguments=["Ünï", number, True], polarity="-")
    query = Query((literal,), "c1", {"arguments": {"amount": 2**70}})
    state = fetch(HttpProvider(server.url + "?shop=1", ["total"]), query)
    assert (state.version, state.claims[0].value) == ("7", number)
    [request] = server.requests
    assert (request.path, request.headers["Content-Type"]) == (
        "/evidence?shop=1",
        "application/json",
    )
    assert request.body == {
        "literals": [{"predicate": "Total", "arguments": ["Ünï", number, True]}],
        "case_id": "c1",
        "context": {"arguments": {"amount": 2**70}},
    }


def test_an_unchanged_standing_world_is_the_same_object(serve, fetch):
    reply = {"claims": [], "rules": [{"premises": ["p"], "conclusion": "q"}]}
    server = serve(lambda _: reply)
    provider = HttpProvider(server.url)
    first = fetch(provider)
    assert first.rules
    assert fetch(provider) is first
    reply["claims"] = [verified("p", number) for number in range(1000)]
    assert len(fetch(provider).claims) == 1000
    assert server.bodies == [{"literals": [], "case_id": None, "context": {}}] * 3


FAULTS = {
    "status": (lambda x: x.send({"claims": [], "version": SECRET}, 500), "status 500"),
    "other success": (lambda x: x.send({"claims": []}, 202), "status 202"),
    "empty": (lambda _: b"", "not valid JSON"),
    "text": (lambda _: SECRET.encode(), "not valid JSON"),
    "duplicate": (lambda _: b'{"claims": [], "hunter2": 1, "hunter2": 2}', "not valid JSON"),
    "not finite": (lambda _: b'{"claims": [], "version": NaN}', "not valid JSON"),
    "deep": (lambda _: b"[" * 99 + b"]" * 99, "nested deeper"),
    "a list": (lambda _: [], "not an object"),
    "no claims": (lambda _: {"version": SECRET}, "has no `claims`"),
    "null claims": (lambda _: {"claims": None}, "claims: expected a list"),
    "unknown key": (lambda _: {"claims": [], SECRET: 1}, "top level: unknown key"),
    "bad status": (lambda _: {"claims": [verified("p", status=SECRET)]}, r"claims\[0\].status"),
    "bad time": (lambda _: {"claims": [verified("p", expires_at=SECRET)]}, "ISO 8601"),
    "not http": (lambda x: x.send_raw(b"hunter2\r\n\r\n"), "other than HTTP"),
    "hang-up": (lambda x: x.send_raw(b""), "closed the connection"),
    "cut short": (
        lambda x: x.send_raw(OK + b'Content-Length: 99\r\n\r\n{"claims": []}'),
        "closed the connection",
    ),
    "declared large": (lambda x: x.drip(OK + b"Content-Length: 1001\r\n\r\n", b""), "larger than"),
    "endless chunks": (lambda x: x.drip(CHUNKED, b"100\r\n" + b" " * 256 + b"\r\n"), "larger than"),
    "endless body": (lambda x: x.drip(OK + b"\r\n", b" " * 256), "larger than 1000 bytes"),
    "compressed": (
        lambda x: x.send(gzip.compress(b'{"claims": []}' + b" " * 99999), Content_Encoding="gzip"),
        "compressed",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_reply_is_an_error_that_quotes_nothing(serve, fetch, fault, monkeypatch):
    respond, cause = FAULTS[fault]
    monkeypatch.setenv("TOKEN", SECRET)
    server = serve(respond)
    provider = HttpProvider(
        f"{server.url}/{SECRET}?key={SECRET}",
        max_reply_bytes=1000,
        headers_from_env={"Authorization": "TOKEN"},
    )
    with pytest.raises(ProviderError, match=cause) as raised:
        fetch(provider)
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    assert len(server.requests) == 1
    server.respond = lambda _: b'{"claims": []}'.ljust(1000)
    assert fetch(provider).claims == ()


@pytest.mark.parametrize(
    "respond",
    [
        lambda x: x.stall(),
        lambda x: x.drip(OK + b"X-Slow: ", b"a"),
        lambda x: x.drip(OK + b"Content-Length: 99999\r\n\r\n", b" "),
        lambda x: x.drip(b"", b"HTTP/1.1 102 Processing\r\n\r\n"),
    ],
    ids=["silence", "headers", "body", "interim replies"],
)
def test_the_deadline_is_total(serve, fetch, respond):
    with pytest.raises(ProviderError, match=r"did not answer within 0\.2 s"):
        fetch(HttpProvider(serve(respond).url, timeout_seconds=0.2))


def test_a_service_that_is_down(fetch):
    with refusing_url() as url, pytest.raises(ProviderError, match="Connection refused"):
        fetch(HttpProvider(url))


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_redirects_are_not_followed(serve, status):
    other = serve()
    server = serve(lambda x: x.send(b"", status, Location=other.url))
    with pytest.raises(ProviderError, match="redirects are not followed"):
        HttpProvider(server.url).fetch(Query())
    assert not other.connections


def test_proxies_and_cookies_are_ignored(serve, monkeypatch):
    proxy, server = serve(), serve(lambda x: x.send({"claims": []}, Set_Cookie="user=ann"))
    for name in ("http_proxy", "all_proxy", "no_proxy"):
        for spelling in (name, name.upper()):
            monkeypatch.setenv(spelling, "" if name == "no_proxy" else proxy.url)
    provider = HttpProvider(server.url)
    provider.fetch(Query())
    provider.fetch(Query())
    assert not proxy.connections
    assert "Cookie" not in server.requests[1].headers


def test_headers_are_read_from_the_environment_at_each_fetch(serve, monkeypatch):
    monkeypatch.delenv("ORDERS_TOKEN", raising=False)
    server = serve()
    provider = HttpProvider(server.url, headers_from_env={"Authorization": "ORDERS_TOKEN"})
    with pytest.raises(ProviderError, match=r"ORDERS_TOKEN.*is not set"):
        provider.fetch(Query())
    monkeypatch.setenv("ORDERS_TOKEN", f"{SECRET}\r\nX-Admin: 1")
    with pytest.raises(ProviderError, match="ORDERS_TOKEN") as raised:
        provider.fetch(Query())
    assert SECRET not in str(raised.value)
    for token in ("Bearer 1", "Bearer 2\n"):
        monkeypatch.setenv("ORDERS_TOKEN", token)
        provider.fetch(Query())
    assert [each.headers["Authorization"] for each in server.requests] == ["Bearer 1", "Bearer 2"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"endpoint": "ftp://127.0.0.1/"}, "must start with http"),
        ({"endpoint": "127.0.0.1/evidence"}, "must start with http"),
        ({"endpoint": "http:///evidence"}, "needs a host"),
        ({"endpoint": "http://127.0.0.1:99999/"}, "port"),
        ({"endpoint": f"http://127.0.0.1:{SECRET}/"}, "not a valid URL"),
        ({"endpoint": f"https://ann:{SECRET}@127.0.0.1/"}, "holds credentials"),
        ({"timeout_seconds": 0}, "timeout_seconds"),
        ({"timeout_seconds": float("nan")}, "timeout_seconds"),
        ({"max_reply_bytes": 0}, "max_reply_bytes"),
        ({"headers_from_env": {"Authorization": f"Bearer {SECRET}"}}, "not its value"),
        ({"headers_from_env": {"Bad Name": "TOKEN"}}, "name of a header"),
        ({"headers_from_env": {"Content-Length": "TOKEN"}}, "set by the provider"),
        ({"headers_from_env": {"X-Key": "A", "x-key": "B"}}, "twice"),
        ({"ca_bundle": "missing.pem"}, "missing.pem can't be read: No such file"),
        ({"ca_bundle": __file__}, "expected PEM"),
        ({"client_certificate": "missing.pem"}, "missing.pem .* No such file"),
        ({"client_key": "key.pem"}, "needs client_certificate"),
        ({"endpoint": "http://127.0.0.1/", "ca_bundle": "ca.pem"}, "need an https"),
    ],
)
def test_bad_settings_are_refused_at_construction(settings, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        HttpProvider(**{"endpoint": "https://127.0.0.1/", **settings})
    assert SECRET not in str(raised.value)
