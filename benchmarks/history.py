"""Decisions that read a budget and history, after 100 and 100,000 earlier calls."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count

from benchmarks.timing import Row, Times, expect
from guard import Guard
from tests.sessions import long_history
from tests.store.servers import PostgreSQL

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


def words(name: str, new_store: Callable[[], str], earlier: int = 100_000) -> Iterator[Row]:
    """A rule with `since`, and of the others with such words the one that slows most."""
    for share_key in (True, False):
        with ExitStack() as stack:
            gates = [
                stack.enter_context(Guard(long_history.POLICY, store=new_store())) for _ in "ab"
            ]
            for gate, calls in zip(gates, (100, earlier), strict=True):
                long_history.fill(gate, calls, share_key=share_key)
            found = []
            for rule in long_history.RULES:
                few, many = times = Times(), Times()
                for _ in range(MEASURED // 2):
                    for gate, each in zip(gates, times, strict=True):
                        expect(each.of(long_history.ask, gate, rule).execution_allowed, rule)
                keys = "one key" if share_key else "other keys"
                work = f"`{rule}` after {earlier:,} calls under {keys}, {name}"
                found.append(Row.of(work, many, "after 100:", few, 1.5))
        yield from (found[0], max(found[1:], key=lambda each: each.ratio))


def run() -> Iterator[Row]:
    yield compare("in memory", Guard(POLICY, store="memory"), Guard(POLICY, store="memory"))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stores = (f"sqlite:///{folder}/{name}.db?synchronous=normal" for name in ("few", "many"))
        few, many = (stack.enter_context(Guard(POLICY, store=store)) for store in stores)
        yield compare("SQLite with audit", few, many)
        yield from words("in memory", lambda: "memory")
        files = (f"sqlite:///{folder}/{number}.db?synchronous=normal" for number in count())
        yield from words("SQLite", files.__next__)
        if PostgreSQL.programs:
            yield from words("PostgreSQL", stack.enter_context(PostgreSQL.running()).new_database)
        else:
            print("Skipped history's rows on PostgreSQL: it is not installed.", file=sys.stderr)
