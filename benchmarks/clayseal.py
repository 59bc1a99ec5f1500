"""A protected call with a budget, in memory, beside the same function wrapped by clayseal."""

from collections.abc import Callable, Iterator

from clayseal.capabilities import Guardrail, Refused

from benchmarks.timing import Row, Times, expect
from guard import Guard, PermissionDeniedError

SESSIONS = 40
CALLS = 50
CEILING = 10_000

OURS = {
    "budgets": {"refunds": {"limit": CEILING, "per": ["session.id"]}},
    "agents": [
        {
            "id": "agent",
            "tools": [{"name": "refund", "action": "allow", "spend": {"refunds": "args.amount"}}],
        }
    ],
}
GOAL = "Refund the invoices that the customer disputed."
THEIRS = {
    "version": 1,
    "goal": {"id": "refunds", "summary": GOAL},
    "expires_at": "2100-01-01T00:00:00Z",
    "tools": {"allow": ["refund"], "effects": {"refund": "transfer"}},
    "paths": {"pathless": ["refund"]},
    "budgets": {
        "value": {
            "ceilings": {"refunds": str(CEILING)},
            "tracked": {"refund": {"arg": "amount", "budget": "refunds"}},
        }
    },
}


def refund(invoice: str, amount: int) -> str:
    return f"refunded {invoice}"


def one_session(
    call: Callable[..., str], refusal: type[Exception], name: str, times: Times
) -> None:
    for serial in range(CALLS):
        invoice = f"INV-{name}-{serial}"
        result = times.of(call, invoice=invoice, amount=100 + serial)
        expect(result == f"refunded {invoice}", f"the refund of {invoice}")
    try:
        call(invoice="INV-last", amount=CEILING - 100)
    except refusal:
        return
    expect(False, "a refund past the ceiling")


def run() -> Iterator[Row]:
    gate, ours, theirs = Guard(OURS, store="memory"), Times(), Times()
    for name in map(str, range(SESSIONS)):
        with gate.session(agent_id="agent", goal=GOAL) as session:
            one_session(session.protect(refund), PermissionDeniedError, name, ours)
        wrapped = Guardrail.from_dict(THEIRS).wrap_all({"refund": refund})["refund"]
        one_session(wrapped, Refused, name, theirs)
    yield Row.of("A protected call with a budget, in memory", ours, "clayseal", theirs, 1)
