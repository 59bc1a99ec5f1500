"""A decision with a budget, a keyed sum and a count, after 100 and 100,000 earlier calls."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count

from benchmarks.timing import Row, Times, expect
from guard import Guard

POLICY = """
budgets:
  refunds: {limit: 1000000000, window: 24h}
agents:
  - id: "*"
    tools:
      - name: refund
        action: allow
        preconditions:
          - sum(c.args.amount for c in started.refund(order=args.order)) + args.amount <= 100
          - len(started.refund()) < 1000000
        spend: {refunds: args.amount}
"""
MEASURED = 300
_ORDERS = count()


def refund(gate: Guard, times: Times) -> None:
    """Every call falls in the one pot and the one window, which is the hard case for a sum."""
    decision = times.of(gate.decide, "refund", {"order": f"order-{next(_ORDERS)}", "amount": 60})
    expect(decision.execution_allowed, "a first refund")


def compare(name: str, few: Guard, many: Guard) -> Row:
    first = next(_ORDERS) + 1
    for gate, earlier in [(many, 100_000), (few, 100)]:
        for _ in range(earlier):
            refund(gate, Times())
    after_few, after_many = Times(), Times()
    for _ in range(MEASURED):
        refund(few, after_few)
        refund(many, after_many)
    again = many.decide("refund", {"order": f"order-{first}", "amount": 60})
    expect(again.reason == "precondition_contradicted", "a second refund of the oldest order")
    work = f"Budget and history after 100,000 calls, {name}"
    return Row(
        work, str(after_many), f"after 100: {after_few}", after_many.median / after_few.median, 1.5
    )


def run() -> Iterator[Row]:
    yield compare("in memory", Guard(POLICY, store="memory"), Guard(POLICY, store="memory"))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stores = (f"sqlite:///{folder}/{name}.db?synchronous=normal" for name in ("few", "many"))
        few, many = (stack.enter_context(Guard(POLICY, store=store)) for store in stores)
        yield compare("SQLite with audit", few, many)
