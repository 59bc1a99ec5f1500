"""What the framework adapters share, checked without a framework."""

import importlib
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from guard import Guard
from guard.integrations._frameworks import Gatekeeper, NotRunError, ToolCall

POLICY = """
budgets: {refunds: {limit: 100}}
agents:
  - id: "*"
    tools: [{name: refund, action: allow, spend: {refunds: args.amount}}]
"""


@pytest.mark.parametrize("threads", [1, 8])
def test_calls_that_share_an_id_and_have_no_result_each_pay(store, threads):
    def admitted(_):
        try:
            return keeper.admit(ToolCall("refund", {"amount": 25}, "same")).decision_id
        except NotRunError:
            return None

    with Guard(POLICY, store=store) as gate, ThreadPoolExecutor(threads) as pool:
        keeper = Gatekeeper(gate.session(), ())
        runs = list(filter(None, pool.map(admitted, range(16))))
    assert len(runs) == len(set(runs)) == 4


def test_a_failing_approval_callback_runs_nothing_and_tells_nothing():
    def on_approval(decision):
        raise RuntimeError("a private detail")

    with Guard(POLICY.replace("action: allow", "action: ask"), store="memory") as gate:
        keeper = Gatekeeper(gate.session(), (), on_approval)
        with pytest.raises(NotRunError, match=r"^The call was not run, .* checked\.$"):
            keeper.admit(ToolCall("refund", {"amount": 25}))


@pytest.mark.parametrize(
    ("extra", "package"),
    [
        ("langchain", "langchain"),
        ("openai-agents", "agents"),
        ("pydantic-ai", "pydantic_ai"),
        ("autogen", "autogen_core"),
        ("crewai", "crewai"),
    ],
)
def test_a_missing_framework_names_its_extra(extra, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf"sealguard\[{extra}\]"):
        importlib.import_module(f"guard.integrations.{extra.replace('-', '_')}")
