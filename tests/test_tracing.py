"""Spans from OpenTelemetry's real SDK, and `traceparent` without it."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from guard import Guard
from guard.cli import main
from tests.sessions.support import policy, verified
from worldstate_providers import WorldState

POLICY = policy({"name": "refund", "preconditions": ["paid(args.order)"]})
PARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


class Shop:
    predicates = ("paid",)

    def __init__(self):
        self.traceparents = []

    def fetch(self, query):
        self.traceparents.append(query.traceparent)
        if query.literals[0].arguments != ("17",):
            raise OSError("the password is hunter2")
        return WorldState.model_validate({"claims": [verified("paid", "17")]})

    async def afetch(self, query):
        return self.fetch(query)


@pytest.fixture
def spans(monkeypatch):
    """The API lets a process set its provider only once."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return exporter.get_finished_spans


@pytest.mark.parametrize("is_async", [False, True])
def test_a_decision_and_its_route_join_the_current_trace(spans, is_async):
    gate = Guard(POLICY, providers=[shop := Shop()])
    with trace.get_tracer("host").start_as_current_span("turn"):
        call = "refund", {"order": "17"}
        decision = asyncio.run(gate.adecide(*call)) if is_async else gate.decide(*call, user="ann")
    route, decided, turn = spans()
    assert (route.name, decided.name) == ("sealguard.route", "sealguard.decide")
    assert (route.parent, decided.parent) == (decided.context, turn.context)
    assert route.attributes == {"sealguard.route": "paid"}
    assert decided.attributes == {
        "sealguard.decision": "allow",
        "sealguard.reason": "allowed",
        "sealguard.decision_id": decision.decision_id,
        "sealguard.policy_version": decision.policy_version,
        "sealguard.dry_run": False,
        "gen_ai.tool.name": "refund",
        "gen_ai.agent.id": "default",
    }
    ids = f"{turn.context.trace_id:032x}-{route.context.span_id:016x}"
    assert [each[3:-3] for each in shop.traceparents] == [ids]


def test_a_failed_route_is_an_error_that_quotes_nothing(spans):
    call = {"tool": "refund", "arguments": {"order": "18"}, "traceparent": PARENT}
    assert Guard(POLICY, providers=[Shop()]).handle(call)["reason"] == "evidence_unavailable"
    route, decided = spans()
    assert f"00-{decided.parent.trace_id:032x}-{decided.parent.span_id:016x}-01" == PARENT
    assert (route.status.is_ok, decided.status.is_ok) == (False, True)
    assert route.attributes["error.type"] == "OSError"
    assert "hunter2" not in route.to_json()


def test_a_request_that_cannot_be_read_has_a_span(spans):
    Guard(POLICY).handle({"tool": 7})
    assert [each.attributes["sealguard.reason"] for each in spans()] == ["invalid_input"]


def test_without_the_sdk_the_traceparent_is_passed_on_and_moves_no_hash():
    gate, call = Guard(POLICY, providers=[shop := Shop()]), {"tool": "refund"}
    call["arguments"] = {"order": "17"}
    plain, traced = gate.handle(call), gate.handle(call | {"traceparent": PARENT})
    assert shop.traceparents == [None, PARENT]
    assert plain["decision_hash"] == traced["decision_hash"]


def test_the_gate_never_imports_opentelemetry_by_itself():
    code = f"""import sys, guard
guard.Guard().handle({{"tool": "a", "traceparent": "{PARENT}"}})
print("opentelemetry" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_calls_that_are_only_tried_out_make_no_spans(spans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, action in (("policy", "allow"), ("old", "deny")):
        Path(f"{name}.yaml").write_text(json.dumps(policy({"name": "pay", "action": action})))
    Path("cases.yaml").write_text("{guard_test: 1, cases: [{decide: pay, expect: allow}]}")
    assert "1 passed" in CliRunner().invoke(main, "test cases.yaml").output
    assert "confirmed" in CliRunner().invoke(main, "analyze diff old.yaml policy.yaml").output
    assert spans() == ()
    CliRunner().invoke(main, "check --policy policy.yaml", input='{"tool": "pay"}\n')
    assert [each.name for each in spans()] == ["sealguard.decide"]
