"""Counts a call that has run, though the gate would not allow it now."""

from collections.abc import Mapping
from typing import Any

from guard import Decision, Guard
from guard.engine.evaluation import evaluate
from guard.engine.redaction import redact
from guard.engine.request import DecideRequest, read_case
from guard.runtime.runtime import RequestContext


def count_overrun(gate: Guard, request: Mapping[str, Any], refusal: Decision) -> None:
    """Enters the call in budgets, history and labels. The log keeps the refusal as it was.

    While the user reads a prompt, another session may empty the budget. The call runs on their
    yes all the same, and leaving it out would let later calls spend the amount again.
    """
    runtime, body = gate._runtime, gate._protocol.read(DecideRequest, request)
    case = read_case(body, gate._policy, runtime.limits, runtime.clock())
    with runtime.store.transaction() as transaction:
        ledger, case = runtime._open_ledger(transaction, RequestContext(body, 0), case)
        try:
            full = evaluate(case, runtime.solver)
        finally:
            case.lookups.close()
        # The refusal had the evidence that an amount may need, but not the redacted arguments.
        full.table.spending.update(refusal._evaluation.table.spending)
        ledger.reserve(full, redact(full), refusal.decision_id)
