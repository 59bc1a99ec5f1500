import pytest

from tests.mcp_gate.scripted import wired
from tests.mcp_gate.support import Place

POLICY = """
budgets:
  money: {limit: 100}
agents:
  - id: "*"
    tools:
      - {name: lookup, action: allow, returns: {trusted: ["$.account"]}}
      - {name: prompts/get, action: allow}
      - {name: wipe, action: deny}
      - name: pay
        action: allow
        preconditions: [trusted(args.get("to"))]
        ask_if: [args.amount > 10]
        spend: {money: args.amount}
        redact: [pin]
      - {name: refund, action: ask, approvers: [manager]}
      - {name: survey, action: allow, ask_if: ['args.get("long", false)'], spend: {money: 1}}
      - {name: slow, action: allow, spend: {money: 1}}
      - {name: broken, action: allow, spend: {money: 1}}
      - {name: crash, action: allow, spend: {money: 1}}
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path, POLICY)


@pytest.fixture
async def wire(place):
    async with wired(place) as wire:
        yield wire
