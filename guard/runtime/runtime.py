"""One decision from end to end: read, gather, measure, solve, record, and only then answer."""

import os
import threading
from collections.abc import Callable, Iterable
from copy import copy
from datetime import datetime
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

from msgspec import structs

from guard.common.errors import GuardError, LimitError, RefusedError, StoreError
from guard.common.lanes import Lane, attempt, here
from guard.common.limits import Limits
from guard.common.programs import shipped_programs
from guard.common.tracing import Trace, start_trace
from guard.engine.case import Case, Fault
from guard.engine.evaluation import Evaluation, evaluate, measure, plan_of
from guard.engine.redaction import observed_keys, reads_hidden, redact
from guard.engine.request import (
    DEFAULT_AGENT,
    BodyT,
    Request,
    VerifyRequest,
    empty_case,
    read_body,
    read_case,
    read_request,
)
from guard.evidence.gathering import AnswerCache, Gathering
from guard.evidence.sources import Sources
from guard.evidence.standing import PUT_OFF, StandingWorlds
from guard.evidence.steps import Steps, Undo
from guard.policy.lifetime import require_no_store_needed, require_own_limits
from guard.policy.model import Policy
from guard.runtime import refusals
from guard.runtime.audit_log import AuditLog
from guard.runtime.clock import Clock, can_expire
from guard.runtime.metrics import Metrics
from guard.runtime.notifier import Notifier
from guard.runtime.outcome import NO_OPTIONS, Options, Outcome, Remedies, RequestContext
from guard.runtime.recent_calls import RecentCalls
from guard.runtime.recorder import Recorder
from guard.runtime.spans import in_span
from guard.runtime.waiters import Waiters
from guard.session.attached import put_into
from guard.session.budget_uses import read_uses
from guard.session.carry_over import carry_over
from guard.session.history_index import announce, file
from guard.session.ledger import Ledger
from guard.session.results import allowed_call
from guard.session.sessions import Sessions
from guard.store import Transaction, open_store
from guard.store.rows import StoredCall
from worldstate_providers import Provider
from worldstate_providers.exact import copier_for

if TYPE_CHECKING:
    from guard.solver import Solver

NO_POLICY = "# Stands in until the policy_provider has answered.\nversion: none\nagents: []\n"

_CANCELLED = Fault("cancelled", "the host cancelled the request")
_UNSEEN = Fault("invalid_input", "only the process that decided the call knows what was redacted")


class Runtime:
    """Decides under one policy. The next policy's runtime shares its store, clock and memo."""

    def __init__(
        self,
        policy: Policy,
        limits: Limits,
        store: str | None,
        providers: Iterable[Provider] = (),
        clock: Callable[[], datetime] | None = None,
        solver: "Solver | None" = None,
        *,
        notifies: bool = True,
    ) -> None:
        """Without `notifies`, as in a policy's tests, no webhook is sent and no secret needed."""
        # The command line imports the gate, and `guard audit verify` must run without clingo.
        from guard.solver import Solver

        self.limits, self._providers = limits, tuple(providers)
        self.solver = solver or Solver(shipped_programs(), limits.memo_facts)
        sources = Sources(policy, self._providers)
        self.store, self._has_chosen_store = open_store(store), store is not None
        self.clock, self.metrics = Clock(clock, self.store), Metrics()
        self.recent = RecentCalls(keeps_latest=not self.store.is_durable)
        self.notifier = Notifier(self.store) if notifies else None
        self.waiters = Waiters(self.store, self.clock)
        self.may_hold_rejection = threading.Event()
        """Until it is set, a call that needs no approval doesn't look for one in the store."""
        if self.store.is_durable:
            self.may_hold_rejection.set()
        self.keeps_every_call = self.store.is_durable
        """Whether an allowed call is stored even if this policy will never look it up."""
        try:
            self._take(self.fitted(policy, None), sources)
            self.notify()
        except GuardError:
            sources.close()
            self.store.close()
            raise

    def decide(
        self, model: type[Request], body: Any, options: Options = NO_OPTIONS
    ) -> Steps[Outcome]:
        """Answer a request, which may have been read already. Only a revalidation raises."""
        name = "sealguard.revalidate" if options.revalidates else "sealguard.decide"
        trace = start_trace(name, body.get("traceparent") if isinstance(body, dict) else None)
        steps = self._decide(model, body, options, trace)
        return in_span(trace, steps) if trace else steps

    def _decide(
        self, model: type[Request], body: Any, options: Options, trace: Trace | None
    ) -> Steps[Outcome]:
        started, misses, request, context = perf_counter(), self.solver.misses, None, None
        try:
            # 1. Read the call.
            request, size = read_request(model, body, self.limits)
            if self.awaits_policy:
                raise GuardError("the policy_provider has not yet supplied a good policy")
            context = RequestContext(request, options, size, trace)
            case = read_case(request, self.policy, self.limits, request.now or self.clock())
            if options.fault:
                case.faults += (options.fault,)

            # 2. Gather what its conditions read: the standing world, the store and the routes.
            if self._sources.standing:
                afresh = options.revalidates is not None
                context.standing = yield from self._standing.add_to(case, afresh=afresh)
            call = case.call
            assert call is not None
            needs_store = bool(request.session or request.call_id or options.revalidates)
            if not needs_store:
                plan = self.policy.plan(call.agent_id, call.tool)
                needs_store = plan.is_stateful or (
                    plan.may_stop_asking and self.may_hold_rejection.is_set()
                )
            while True:
                # 3. Measure in Python, 4. solve in clingo, and 5. record, in one transaction.
                if needs_store:
                    yield Undo(self.recorder.take_back, context)
                    deciding = partial(self._decide_in_store, context, case)
                    evaluation, outcome = yield from self.store.transact(deciding)
                elif here.lane is Lane.HEAVY:
                    evaluation, outcome = self._decide_on(context, case, None)
                else:
                    evaluation, outcome = yield from attempt(self._decide_on, context, case, None)
                if outcome:
                    break
                if context.standing is PUT_OFF and evaluation.table.atoms:
                    context.standing = yield from self._standing.add_to(case, waits=True)
                elif context.wants_evidence(evaluation):
                    # Back to step 2. No route is asked inside a transaction.
                    yield from self._ask_routes(context, case, evaluation)
                else:
                    needs_store = True  # An approval may be on file.
            outcome.seconds = perf_counter() - started
            # 5. A call that read nothing from the store may still have to be written to it.
            is_stored = needs_store or self.audit_log.is_kept
            is_stored = is_stored or (outcome.counts and self.keeps_every_call)
            if is_stored and not needs_store:
                yield Undo(self.recorder.take_back, context)
                yield from self.store.transact(partial(self.recorder.record, outcome, None))
            if outcome.approval_id and self.notifier:
                self.notifier.wake()
            if outcome.is_full and outcome.find_link:
                yield from attempt(outcome.find_link)
            if not options.revalidates:
                self._remember(outcome, context.size, is_stored)
                self.metrics.count(outcome, perf_counter() - started, self.solver.misses == misses)
        except Exception as error:
            if options.revalidates and isinstance(error, GuardError):
                raise
            masked = refusals.without_secrets(error, request, self.policy)
            yield Lane.THREAD
            if context and not isinstance(error, StoreError):  # Then the store sees to it.
                self.recorder.take_back(context)
            return self.refuse(masked, request or body, trace, verifies=model is VerifyRequest)
        return outcome

    def refuse(
        self, error: Exception, body: object, trace: Trace | None = None, *, verifies: bool = False
    ) -> Outcome:
        """The answer to a request that can't be read, or that the gate failed on."""
        started, misses = perf_counter(), self.solver.misses
        case = empty_case(self.policy, self.limits)
        try:
            outcome = refusals.outcome(refusals.evaluated(error, case, self.solver), body, verifies)
            outcome.trace = trace
            if self.audit_log.is_kept and not isinstance(error, StoreError):
                self.store.run(partial(self.recorder.record, outcome, None))
        except Exception as second_error:
            failure = refusals.failed(second_error, case, self.solver)
            outcome = refusals.outcome(failure, body, verifies)
        is_memo_hit = self.solver.misses == misses and not outcome.redacted.has_failed
        self.metrics.count(outcome, perf_counter() - started, is_memo_hit)
        return outcome

    def withdraw(self, decision_id: str, run_id: str | None = None) -> None:
        self.recorder.withdraw(decision_id, run_id)

    def may_have_changed(self, allowed: Outcome) -> bool:
        """Whether deciding an allowed call again, just now, could give another answer."""
        context, evaluation = allowed.context, allowed.unredacted
        return bool(
            context is None
            or allowed.store_mark is None
            or context.gathering
            or context.standing
            or evaluation.case.policy is not self.policy
            or evaluation.case.approval
            or can_expire(evaluation)
            or not self.store.is_unchanged_since(allowed.store_mark)
        )

    def read(self, model: type[BodyT], body: object) -> BodyT:
        """The body of any other operation, within the limits on a request."""
        limits = self.limits
        return read_body(
            model, body, copier_for(body, limits.request_bytes, limits.request_depth - 1)
        )

    def sessions(self, transaction: Transaction) -> Sessions:
        return Sessions(transaction, self.policy, self.clock(), self.clock.doubts)

    def stored_call(self, transaction: Transaction, decision_id: str) -> StoredCall:
        """An allowed call, written down now if that was put off."""
        try:
            return allowed_call(transaction, decision_id)
        except RefusedError:
            if self.store.is_durable or not (case := self.recent.get(decision_id)):
                raise
        allowed = evaluate(case, self.solver)
        Ledger(transaction, case, None, self.clock()).reserve(allowed, redact(allowed), decision_id)
        return allowed_call(transaction, decision_id)

    def keep_every_call(self) -> None:
        """Store each allowed call, those put off so far too: the next policy may look them up."""
        if self.keeps_every_call:
            return
        self.keeps_every_call = True  # From now on, so that no call slips in between.
        try:
            self.store.run(partial(self._store_calls, self.recent.allowed_ids()))
        except BaseException:
            self.keeps_every_call = False
            raise

    def fitted(self, policy: Policy, earlier: Policy | None) -> Policy:
        """The policy as it reads this store. Raises `PolicyError` if a limit would be forgotten."""
        if not self._has_chosen_store:
            require_no_store_needed(policy)
        if not policy.budgets:
            return policy
        uses = read_uses(self.store) if earlier or self.store.is_durable else []
        file = os.path.abspath(policy.source.file)  # noqa: PTH100
        # Unlike `Path.is_file`, this takes a name that could be no file's.
        return carry_over(policy, uses, file if os.path.isfile(file) else None, earlier)  # noqa: PTH113

    def under(self, policy: Policy) -> "Runtime":
        """One for another policy, with the same state. Raises `PolicyError`."""
        other: Runtime = copy(self)
        policy = self.fitted(policy, self.policy)
        other._take(policy, Sources(policy, self._providers))
        other.keeps_every_call = True
        return other

    def read_files(self) -> None:
        """Index the policy's world files before it is in force, so that no call waits for that."""
        self._sources.read_files()
        self._standing.read_files(self.policy.vocabulary)

    def notify(self) -> None:
        """Send webhooks as this policy says, now that it is in force."""
        if self.notifier:
            self.notifier.send_to(self._receiver)

    def retire(self) -> None:
        """Let go of what is this policy's own. Decisions under way still finish."""
        self._sources.close()

    def close(self) -> None:
        self.retire()
        self.waiters.close()
        if self.notifier:
            self.notifier.close()
        self.store.close()

    def _take(self, policy: Policy, sources: Sources) -> None:
        self._receiver = None
        if self.notifier and policy.spec.approvals.notify:
            from guard.runtime.webhooks import Receiver

            self._receiver = Receiver(policy)
        audit_log = AuditLog(policy, self.solver.programs, is_kept=self.store.is_durable)
        if policy.tool_aliases and audit_log.is_kept:
            self.store.run(audit_log.add_renames)
        announce(self.store, policy)
        self.policy, self._sources = policy, sources
        self._standing, self._answers = StandingWorlds(sources.standing), AnswerCache()
        self.audit_log = audit_log
        self.recorder = Recorder(self.store, self.clock, self.audit_log)
        self.awaits_policy = policy.text == NO_POLICY or bool(policy.spec.policy_provider)

    def _decide_in_store(
        self, context: RequestContext, case: Case, transaction: Transaction
    ) -> tuple[Evaluation, Outcome | None]:
        """One attempt. It is made again if another transaction changes what it has read."""
        ledger = self._open_ledger(transaction, context, case)
        if transaction.is_remote and case.call and plan_of(case, case.call).is_stateful:
            transaction.prefetch(partial(self._rehearse, case, ledger, transaction))
        case.lookups = ledger.recall()
        evaluation, outcome = self._decide_on(context, case, ledger)
        if outcome:
            self.recorder.record(outcome, ledger, transaction)
        return evaluation, outcome

    def _rehearse(self, case: Case, ledger: Ledger, transaction: Transaction) -> None:
        if earlier := ledger.earlier:  # It is going to be filed again.
            transaction.prefetch(partial(file, transaction, earlier))
        measure(structs.replace(case, lookups=ledger.recall()), self.solver)

    def _decide_on(
        self, context: RequestContext, case: Case, ledger: Ledger | None
    ) -> tuple[Evaluation, Outcome | None]:
        """There is no outcome while evidence is wanted, or an approval has to be looked for."""
        evaluation = self._evaluate(context, case, ledger)
        if context.standing is PUT_OFF and evaluation.table.atoms:
            return evaluation, None
        if context.wants_evidence(evaluation):
            return evaluation, None
        if not ledger and evaluation.reason == "approval_required":
            return evaluation, None
        return evaluation, self._outcome(context, evaluation, ledger)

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

    def _ask_routes(self, context: RequestContext, case: Case, wanting: Evaluation) -> Steps[None]:
        if context.gathering is None:
            afresh = context.options.revalidates is not None
            context.gathering = Gathering(
                self._sources, self._answers, context.trace, afresh=afresh
            )
        try:
            yield from context.gathering.round(wanting, context.request.case_id)
        except LimitError as error:
            case.faults += (Fault(error.code, str(error), halts=True),)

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

    def _store_calls(self, decision_ids: list[str], transaction: Transaction) -> None:
        for decision_id in decision_ids:
            self.stored_call(transaction, decision_id)

    def _remember(self, outcome: Outcome, size: int, is_stored: bool) -> None:
        is_put_off = outcome.counts and not is_stored
        has_secrets = outcome.counts and outcome.redacted is not outcome.unredacted
        self.recent.add(outcome, size, is_needed=is_put_off or has_secrets)
        if is_put_off and self.keeps_every_call:  # The policy has just been replaced.
            self.store.run(partial(self._store_calls, [outcome.decision_id]))

    def _remedies(self, refused: Evaluation, size: int) -> Remedies:
        from guard.remedies import find_remedies

        return find_remedies(refused, self.store, self.clock, size)
