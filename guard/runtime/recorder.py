"""A decision's last step: writes what it changes, and takes back an allow that reached nobody."""

from functools import partial

from guard.common.errors import StoreError
from guard.runtime.audit_log import AuditLog
from guard.runtime.clock import Clock
from guard.runtime.outcome import NO_OPTIONS, Outcome, RequestContext
from guard.session.ledger import Ledger
from guard.session.withdrawal import release_unrun, withdraw
from guard.store import Store, Transaction


class Recorder:
    def __init__(self, store: Store, clock: Clock, audit_log: AuditLog) -> None:
        self._store, self._clock, self._audit_log = store, clock, audit_log

    def record(self, outcome: Outcome, ledger: Ledger | None, transaction: Transaction) -> None:
        """Write all that a decision changes, with its audit record."""
        context, decision_id = outcome.context, outcome.decision_id
        options = context.options if context else NO_OPTIONS
        evaluations = outcome.unredacted, outcome.redacted
        if outcome.dry_run:
            transaction.is_binding = False  # So that a long one never has to hold a key.
        elif ledger and not outcome.counts:
            if options.revalidates and ledger.earlier:
                release_unrun(transaction, ledger.earlier, self._clock())
            elif outcome.verdict[1] == "approval_required":
                findings = outcome.report.summary.findings
                outcome.approval_id = ledger.ask_approval(*evaluations, findings, decision_id)
            outcome.counts = options.has_run and not (options.may_ask and outcome.approval_id)
        if outcome.counts:
            transaction.rests_on_time = ledger is not None  # Else it would not be measured again.
            ledger = ledger or Ledger(transaction, outcome.unredacted.case, None, self._clock())
            ledger.reserve(*evaluations, decision_id)
        is_new = outcome.counts and not (options.has_run or (ledger and ledger.earlier))
        if context:
            context.allowed = decision_id if is_new else None
        outcome.store_mark = transaction.mark
        if self._audit_log.is_kept:
            transaction.undo = partial(self._release, decision_id, None) if is_new else None
            self._clock.remember(transaction)
            self._audit_log.add_decision(transaction, outcome)
            outcome.find_link = transaction.link()

    def take_back(self, context: RequestContext) -> None:
        """Withdraw whatever the request has been allowed."""
        if decision_id := context.allowed:
            context.allowed = None
            self.withdraw(decision_id)

    def withdraw(self, decision_id: str, run_id: str | None = None) -> None:
        """Release an allow whose call never ran: now, or else as soon as the store is back."""
        try:
            self._release(decision_id, run_id)
        except StoreError:
            self._store.defer(partial(self._release, decision_id, run_id))

    def _release(self, decision_id: str, run_id: str | None) -> None:
        def release(transaction: Transaction) -> None:
            if withdraw(transaction, decision_id, self._clock(), run_id):
                self._audit_log.add_event(transaction, "released", decision_id=decision_id)

        self._store.run(release)
