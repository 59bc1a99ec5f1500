"""One attempt at a decision, on the evidence so far: measure, solve, and make the outcome."""

import threading
from functools import partial
from typing import TYPE_CHECKING

from msgspec import structs

from guard.common.errors import RefusedError
from guard.engine.case import Case, Fault
from guard.engine.evaluation import Evaluation, evaluate, measure, plan_of
from guard.engine.redaction import observed_keys, reads_hidden, redact
from guard.engine.request import (
    DEFAULT_AGENT,
    VerifyRequest,
)
from guard.evidence.standing import PUT_OFF
from guard.policy.lifetime import require_own_limits
from guard.policy.model import Policy
from guard.runtime.clock import Clock
from guard.runtime.outcome import Outcome, Remedies, RequestContext
from guard.runtime.recorder import Recorder
from guard.session.approvals import lacks_before_asking
from guard.session.attached import put_into
from guard.session.history_index import file
from guard.session.ledger import Ledger
from guard.session.results import allowed_call
from guard.session.sessions import Sessions
from guard.store import Store, Transaction

if TYPE_CHECKING:
    from guard.solver import Solver

_CANCELLED = Fault("cancelled", "the host cancelled the request")
_UNSEEN = Fault("invalid_input", "only the process that decided the call knows what was redacted")


class Attempts:
    """Makes them under one policy. None waits for a source, so each fits in a transaction."""

    def __init__(
        self,
        policy: Policy,
        solver: "Solver",
        store: Store,
        clock: Clock,
        recorder: Recorder,
        may_hold_rejection: threading.Event,
    ) -> None:
        self.policy, self.solver, self.store, self.clock = policy, solver, store, clock
        self.recorder, self.may_hold_rejection = recorder, may_hold_rejection

    def in_store(
        self, context: RequestContext, case: Case, transaction: Transaction
    ) -> tuple[Evaluation, Outcome | None]:
        """One attempt. It is made again if another transaction changes what it has read."""
        ledger = self._open_ledger(transaction, context, case)
        if transaction.is_remote and case.call and plan_of(case, case.call).is_stateful:
            transaction.prefetch(partial(self._rehearse, case, ledger, transaction))
        case.lookups = ledger.recall()
        evaluation, outcome = self.decide(context, case, ledger)
        if outcome:
            self.recorder.record(outcome, ledger, transaction)
        return evaluation, outcome

    def decide(
        self, context: RequestContext, case: Case, ledger: Ledger | None
    ) -> tuple[Evaluation, Outcome | None]:
        """There is no outcome while evidence is wanted, or an approval has to be looked for."""
        evaluation = self._evaluate(context, case, ledger)
        if context.standing is PUT_OFF and evaluation.table.atoms:
            return evaluation, None
        if context.wants_evidence(evaluation):
            return evaluation, None
        if not ledger and (reason := evaluation.reason) != "allowed":
            may_be_rejected = self.may_hold_rejection.is_set() and lacks_before_asking(evaluation)
            if reason == "approval_required" or may_be_rejected:
                return evaluation, None
        return evaluation, self._outcome(context, evaluation, ledger)

    def _rehearse(self, case: Case, ledger: Ledger, transaction: Transaction) -> None:
        if earlier := ledger.earlier:  # It is going to be filed again.
            transaction.prefetch(partial(file, transaction, earlier))
        measure(structs.replace(case, lookups=ledger.recall()), self.solver)

    def _open_ledger(self, transaction: Transaction, context: RequestContext, case: Case) -> Ledger:
        """Puts the session into the case, and finds an earlier allow of the same call."""
        request, revalidates = context.request, context.options.revalidates
        call, now, session = case.call, self.clock(), None
        assert call is not None
        # Time has passed, waiting for the store, and a claim may have expired.
        case.world.now = request.now or now
        earlier = allowed_call(transaction, revalidates) if revalidates else None
        if earlier and earlier.status != "started":
            raise RefusedError("already_settled", f"the call is already {earlier.status}")
        if request.session:
            sessions = Sessions(transaction, self.policy, now, self.clock.doubts)
            session = sessions.use(request.session)
            if earlier and earlier.session != session.uid:
                raise RefusedError("unknown_session", "the call's session has ended")
            if earlier and session.user not in (None, earlier.body["user"]):
                raise RefusedError("unknown_session", "the session has since been given a user")
            if context.options.session_uid not in (None, session.uid):
                raise RefusedError("unknown_session", "the credential's session has ended")
            agent_id, user = session.caller(request.agent_id, request.user)
            case.call = call._replace(agent_id=agent_id or DEFAULT_AGENT, user=user)
            case.session = sessions.view(session, case.world.now)
            put_into(case, session.claims)
        if self.store.is_copy:
            require_own_limits(self.policy, is_sealed=bool(session and session.seal))
        ledger = Ledger(transaction, case, session, now, self.clock.doubts)
        if session and self.policy.has_secrets:
            ledger.find_secrets()
        if earlier:
            ledger.earlier = earlier
        elif request.call_id:
            ledger.claim_call_id(request.call_id, keep=not request.dry_run)
        return ledger

    def _evaluate(self, context: RequestContext, case: Case, ledger: Ledger | None) -> Evaluation:
        request, options, standing = context.request, context.options, context.standing
        if not ledger and (standing or context.gathering):
            case.world.now = request.now or self.clock()  # A source has kept the call waiting.
        if request.cancelled or (options.cancelled and options.cancelled.is_set()):
            case = structs.replace(case, faults=(*case.faults, _CANCELLED))
        try:
            evaluation = evaluate(case, self.solver)
            faults = self.clock.doubt(evaluation) if self.clock.is_unsure else []
            if standing and standing.failure and evaluation.table.atoms:
                message = f"the standing world can't be fetched: {standing.failure}"
                is_observed = "claims_ignored" in evaluation.model
                faults.append(Fault("evidence_unavailable", message, is_observed=is_observed))
            if options.unseen and reads_hidden(evaluation.table, options.unseen):
                is_observed = not reads_hidden(
                    evaluation.table, options.unseen, observed_keys(evaluation.table)
                )
                faults.append(_UNSEEN._replace(is_observed=is_observed))
            if faults:
                evaluation = evaluate(
                    structs.replace(case, faults=(*case.faults, *faults)), self.solver
                )
            is_final = not (ledger and context.wants_evidence(evaluation))
            if not (ledger and is_final):
                return evaluation
            may_matter = evaluation.decision != "allow" or self.may_hold_rejection.is_set()
            return ledger.with_answers(evaluation) if may_matter else evaluation
        finally:
            if ledger:
                case.lookups.close()

    def _outcome(
        self, context: RequestContext, evaluation: Evaluation, ledger: Ledger | None
    ) -> Outcome:
        request, is_first = context.request, context.options.revalidates is None
        is_full = request.response_mode == "full"
        outcome = Outcome(evaluation, redact(evaluation), request.case_id, request.dry_run, is_full)
        outcome.context, outcome.trace, version = context, context.trace, None
        if type(request) is VerifyRequest:
            outcome.verifies = is_first
            version = request.world_state.version if request.world_state else None
        if context.standing:
            version = version or context.standing.version
        version = version or self.policy.world_version
        if version is None and context.gathering:
            version = ", ".join(sorted(context.gathering.versions)) or None
        outcome.world_version = version
        if outcome.verdict[0] == "allow":
            outcome.counts = not request.dry_run
        else:
            outcome.find_remedies = partial(self._remedies, evaluation, context.size)
        if ledger and ledger.earlier:
            outcome.repeats = ledger.earlier.id if is_first else None
            if outcome.counts:
                outcome.decision_id = ledger.earlier.id
        return outcome

    def _remedies(self, refused: Evaluation, size: int) -> Remedies:
        from guard.remedies import find_remedies

        return find_remedies(refused, self.store, self.clock, size)
