"""`type: rest`, and the hosts' own types of source."""

import threading
from decimal import Decimal
from typing import Literal

import pytest

from guard import Guard, PolicyError
from guard.policy.spec.sources import SourceSpec, register_source
from tests.evidence.support import policy, route
from tests.providers.servers import PATIENCE, verified
from worldstate_providers import StaticProvider

CHEAP = {"preconditions": ["item(args.id) and item(args.id).price <= 0.1"]}
FORBIDDEN = {"forbid_if": ["item(args.id)"]}


def gate_for(server, entry=CHEAP, path="/items/{id}", **keys):
    url = getattr(server, "url", server).removesuffix("/evidence") + path
    usual = {"type": "rest", "url": url, "parameters": ["id"], "value": "$.data"}
    keys = {**usual, "denied_on": [404], "timeout_seconds": PATIENCE, **keys}
    return Guard(policy(entry, evidence_routes={"item": keys}))


def shop(exchange):
    prices = {"17": "0.1", "eve": "0.10000000000000000001"}
    if price := prices.get(exchange.path.removeprefix("/items/")):
        return {"data": {"price": Decimal(price)}}
    return exchange.send(b"<h1>Not found</h1>", 404)


def test_a_record_is_the_value_and_a_listed_status_a_denial(serve, decide):
    gate = gate_for(server := serve(shop))
    reasons = [decide(gate, {"id": each}).reason for each in (17, 17.0, "eve", 18, "17")]
    assert reasons == ["allowed"] * 2 + ["precondition_contradicted"] * 2 + ["allowed"]
    assert len(server.connections) == 1


def test_no_respelling_lifts_a_prohibition(serve, decide):
    gate = gate_for(serve(shop), FORBIDDEN)
    for each in ("eve", "Eve", " EVE ", "ｅｖｅ", 17, "017", "17.0"):
        assert decide(gate, {"id": each}).reason == "forbidden"
    assert decide(gate, {"id": "Ann"}).reason == "allowed"


@pytest.mark.parametrize(
    "text",
    [
        "",
        " ",
        ".",
        "..",
        ".. ",
        "..;",
        "a/b",
        "../17",
        "//x",
        "a\\b",
        "%2e%2e",
        "a%252Fb",
        "a\r\nb",
    ],
)
def test_a_text_that_could_leave_its_segment_is_never_sent(serve, text):
    gate = gate_for(server := serve(shop), FORBIDDEN)
    assert gate.decide("act", {"id": text}).reason == "evidence_unavailable"
    assert not server.requests


def test_anything_else_is_encoded(serve):
    server = serve(shop)
    gate_for(server, path="/字 %23/{id}.json?x=1").decide("act", {"id": "#a?b=5%é;@{id}"})
    gate_for(server, path="?id={id}&all=0").decide("act", {"id": "../a&all=1 +"})
    assert [each.path for each in server.requests] == [
        "/%E5%AD%97%20%23/%23a%3Fb%3D5%25%C3%A9%3B%40%7Bid%7D.json?x=1",
        "/?id=..%2Fa%26all%3D1%20%2B&all=0",
    ]


@pytest.mark.parametrize(
    ("respond", "keys", "cause"),
    [
        (lambda x: x.send({}, 404), {"denied_on": []}, "status 404"),
        (lambda x: x.send({}, 410), {}, "status 410"),
        (lambda x: x.send(b"", 302, Location="/items/18"), {}, "redirects are not followed"),
        (lambda _: b"<html>", {}, "not valid JSON"),
        (lambda _: {"error": "none"}, {}, "nothing at $.data"),
        (lambda _: {"data": None}, {}, "null at $.data"),
        (lambda _: {"data": [1, 2]}, {"value": "$.data[*]"}, "several values"),
        (lambda _: {"data": "x" * 99}, {"max_reply_bytes": 99}, "larger than"),
        (lambda x: x.stall(), {"timeout_seconds": 0.2}, "did not answer"),
    ],
)
def test_a_bad_reply_lifts_no_prohibition(serve, decide, respond, keys, cause):
    decision = decide(gate_for(server := serve(respond), FORBIDDEN, **keys), {"id": "a"})
    assert decision.reason == "evidence_unavailable"
    assert cause in decision.findings[0].message
    assert len(server.requests) <= 1


def test_a_rounds_claims_are_fetched_at_once(serve, decide):
    everyone = threading.Barrier(5, timeout=PATIENCE / 3)
    server = serve(lambda _: {"data": everyone.wait()})
    gate = gate_for(server, {"preconditions": ["sum(item(x) for x in args.ids) == 10"]})
    assert decide(gate, {"ids": [*"abcde"]}).reason == "allowed"


def test_headers_and_the_trace_are_sent(serve, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "Bearer 1")
    server, keys = serve(lambda _: {"claims": []}), {"headers_from_env": {"X-Key": "SHOP_TOKEN"}}
    http = Guard(policy(CHEAP, evidence_routes={"item": route(server, **keys)}))
    traceparent = f"00-{'a' * 32}-{'b' * 16}-01"
    for gate in (gate_for(server, **keys), http):
        gate.handle({"tool": "act", "arguments": {"id": 1}, "traceparent": traceparent})
    sent = [(each.headers["X-Key"], each.headers["traceparent"][:35]) for each in server.requests]
    assert sent == [("Bearer 1", traceparent[:35])] * 2


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"url": "http://{id}.localhost/"}, "host or port"),
        ({"url": "http://127.0.0.1{id}"}, "host or port"),
        ({"url": "http://127.0.0.1:{id}/"}, "host or port"),
        ({"url": "{id}"}, "host or port"),
        ({"url": "http://ann:hunter2@127.0.0.1/{id}"}, "credentials"),
        ({"path": "/#{id}"}, "never sent"),
        ({"path": "/?{id}=1"}, "only be a value"),
        ({"path": "/%{id}"}, "stray"),
        ({"path": "/{id"}, "stray"),
        ({"path": "/all"}, "never uses"),
        ({"path": "/{id}/{id.__class__}"}, "`parameters` lacks"),
        ({"value": "data"}, "not a JSONPath"),
        ({"denied_on": [200]}, "status 200"),
        ({"denied_on": 503}, "status 503"),
        ({"denied_in": [404]}, "did you mean .denied_on"),
    ],
)
def test_mistakes_are_refused_at_load(keys, cause):
    with pytest.raises(PolicyError, match=cause) as raised:
        gate_for("http://127.0.0.1", **keys)
    assert "hunter2" not in str(raised.value)


def test_a_host_can_add_a_type():
    class Listed(SourceSpec):
        type: Literal["roster"]
        ids: list[int]

        def open(self, predicates, folder):
            return StaticProvider({"claims": [verified("item", n) for n in self.ids]}, predicates)

    def gate(**keys):
        return Guard(policy(FORBIDDEN, evidence_routes={"item": {"type": "roster", **keys}}))

    register_source("roster", Listed)
    assert gate(ids=[17], max_age="5s").decide("act", {"id": 17}).reason == "forbidden"
    with pytest.raises(PolicyError, match="'ids' is missing"):
        gate()
    with pytest.raises(ValueError, match="already registered"):
        register_source("sql", Listed)
