"""One decision from end to end: read, gather, measure, solve, record, and only then answer."""

import os
import threading
from collections.abc import Callable, Iterable
from copy import copy
from datetime import datetime
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

from guard.common.errors import GuardError, LimitError, RefusedError, StoreError
from guard.common.lanes import Lane, attempt, here
from guard.common.limits import Limits
from guard.common.programs import shipped_programs
from guard.common.tracing import Trace, start_trace
from guard.engine.case import Case, Fault
from guard.engine.evaluation import Evaluation, evaluate
from guard.engine.redaction import redact
from guard.engine.request import (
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
from guard.policy.lifetime import require_no_store_needed
from guard.policy.model import Policy
from guard.runtime import refusals
from guard.runtime.attempts import Attempts
from guard.runtime.audit_log import AuditLog
from guard.runtime.clock import Clock, can_expire
from guard.runtime.metrics import Metrics
from guard.runtime.notifier import Notifier
from guard.runtime.outcome import NO_OPTIONS, Options, Outcome, RequestContext
from guard.runtime.recent_calls import RecentCalls
from guard.runtime.recorder import Recorder
from guard.runtime.spans import in_span
from guard.runtime.waiters import Waiters
from guard.session.budget_uses import read_uses
from guard.session.carry_over import carry_over
from guard.session.history_index import announce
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
        is_quiet: bool = False,
    ) -> None:
        """A quiet one only tries calls out. It makes no span, and needs no secret for webhooks."""
        # The command line imports the gate, and `guard audit verify` must run without clingo.
        from guard.solver import Solver

        self.limits, self._providers = limits, tuple(providers)
        self.solver = solver or Solver(shipped_programs(), limits.memo_facts)
        sources = Sources(policy, self._providers)
        self.store, self._has_chosen_store = open_store(store), store is not None
        self.clock, self.metrics = Clock(clock, self.store), Metrics()
        self.recent = RecentCalls(self.store)
        self.notifier = None if is_quiet else Notifier(self.store, self.metrics)
        self._is_quiet = is_quiet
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
        if self._is_quiet:
            return self._decide(model, body, options, None)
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
                    deciding = partial(self._attempts.in_store, context, case)
                    evaluation, outcome = yield from self.store.transact(deciding)
                elif here.lane is Lane.HEAVY:
                    evaluation, outcome = self._attempts.decide(context, case, None)
                else:
                    evaluation, outcome = yield from attempt(
                        self._attempts.decide, context, case, None
                    )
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
        allowed, ledger = evaluate(case, self.solver), Ledger(transaction, case, None, self.clock())
        ledger.reserve(allowed, redact(allowed), decision_id, self.recent.serial(decision_id))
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
        if policy.spec.approvals.notify:
            from guard.runtime.webhooks import Receiver

            self._receiver = Receiver(policy, is_sent_to=not self._is_quiet)
        audit_log = AuditLog(policy, self.solver.programs, is_kept=self.store.is_durable)
        if policy.tool_aliases and audit_log.is_kept:
            self.store.run(audit_log.add_renames)
        announce(self.store, policy)
        self.policy, self._sources = policy, sources
        self._standing, self._answers = StandingWorlds(sources.standing), AnswerCache()
        self.audit_log = audit_log
        self.recorder = Recorder(self.store, self.clock, self.audit_log)
        self._attempts = Attempts(
            policy, self.solver, self.store, self.clock, self.recorder, self.may_hold_rejection
        )
        self.awaits_policy = policy.text == NO_POLICY or bool(policy.spec.policy_provider)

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

    def _store_calls(self, decision_ids: list[str], transaction: Transaction) -> None:
        for decision_id in decision_ids:
            self.stored_call(transaction, decision_id)

    def _remember(self, outcome: Outcome, size: int, is_stored: bool) -> None:
        is_put_off = outcome.counts and not is_stored
        has_secrets = outcome.counts and outcome.redacted is not outcome.unredacted
        self.recent.add(outcome, size, is_needed=is_put_off or has_secrets)
        if is_put_off and self.keeps_every_call:  # The policy has just been replaced.
            self.store.run(partial(self._store_calls, [outcome.decision_id]))
