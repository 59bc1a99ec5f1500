"""One decision from end to end: read, gather, measure and solve, record, answer."""

import logging
import os
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, Protocol

from guard.api.decision import Decision
from guard.common.errors import GuardError, InvalidInputError, LimitError, RefusedError, StoreError
from guard.common.limits import Limits
from guard.common.programs import Solves, shipped_programs
from guard.engine.case import Case, Fault
from guard.engine.evaluation import Evaluation, evaluate, failure
from guard.engine.redaction import reads_hidden, redact
from guard.engine.request import (
    DEFAULT_AGENT,
    Request,
    VerifyRequest,
    case_id_in,
    empty_case,
    read_body,
    read_case,
)
from guard.evidence.gathering import AnswerCache, Gathering, wanted
from guard.evidence.sources import Sources
from guard.evidence.standing import Standing, StandingWorlds
from guard.evidence.steps import Steps
from guard.policy.lifetime import require_no_store_needed
from guard.policy.model import Policy
from guard.redaction.arguments import split
from guard.redaction.copies import Copies
from guard.redaction.withheld import Withheld
from guard.runtime.audit_log import AuditLog
from guard.runtime.clock import Clock
from guard.runtime.metrics import Metrics, unknown_predicates
from guard.runtime.recent_calls import RecentCalls
from guard.session.budget_uses import read_uses
from guard.session.carry_over import carry_over
from guard.session.ledger import Ledger
from guard.session.results import allowed_call, release
from guard.session.sessions import Sessions
from guard.store import Transaction, open_store
from guard.store.rows import StoredCall
from worldstate_providers import Provider
from worldstate_providers.exact import Copier

NO_POLICY = "# Stands in until the policy_provider has answered.\nversion: none\nagents: []\n"

_LOG = logging.getLogger("guard")
_CANCELLED = Fault("cancelled", "the host cancelled the request")
_UNSEEN = Fault("invalid_input", "only the process that decided the call knows what was redacted")
_NO_STANDING = Standing()


class Event(Protocol):
    def is_set(self) -> bool: ...


@dataclass(slots=True)
class RequestContext:
    """One request on its way to an answer."""

    request: Request
    started: float
    size: int = 0
    event: Event | None = None
    revalidates: str | None = None
    """The id of the allowed call that is being decided again."""
    unseen: Withheld | None = None
    """Redacted arguments that a revalidation has to do without."""
    standing: Standing = _NO_STANDING
    gathering: Gathering | None = None


class Runtime:
    def __init__(
        self,
        policy: Policy,
        limits: Limits,
        store: str | None,
        providers: Iterable[Provider],
        clock: Callable[[], datetime] | None,
    ) -> None:
        # The command line imports the gate, and `guard audit verify` must run without clingo.
        from guard.solver import Solver

        self.limits, self._providers = limits, tuple(providers)
        self.solver = Solver(shipped_programs(), limits.memo_facts)
        sources = Sources(policy, self._providers)
        self.store, self._has_chosen_store = open_store(store), store is not None
        self.clock = Clock(clock, self.store)
        self.recent, self.traffic = RecentCalls(), Metrics(keeps_latest=not self.store.is_durable)
        self.keeps_every_call = self.store.is_durable
        """Whether an allowed call is stored even if this policy will never look it up."""
        try:
            self._take(self.fitted(policy, None), sources)
        except GuardError:
            sources.close()
            self.store.close()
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
        other, policy = copy(self), self.fitted(policy, self.policy)
        other._take(policy, Sources(policy, self._providers))
        other.keeps_every_call = True
        return other

    def _take(self, policy: Policy, sources: Sources) -> None:
        self.policy, self._sources = policy, sources
        self._standing, self._answers = StandingWorlds(sources.standing), AnswerCache()
        self.audit_log = AuditLog(policy, self.solver.programs, is_kept=self.store.is_durable)
        self.awaits_policy = policy.text == NO_POLICY or bool(policy.spec.policy_provider)

    def retire(self) -> None:
        """Let go of what is this policy's own. Decisions under way still finish."""
        self._sources.close()

    def close(self) -> None:
        self.retire()
        self.store.close()

    def answer(
        self, model: type[Request], body: Mapping[str, Any], event: Event | None = None
    ) -> Steps[Decision]:
        started = time.perf_counter()
        # The body's own braces are its first level.
        allowance = Copier(self.limits.request_bytes, self.limits.request_depth - 1)
        try:
            request = read_body(model, body, allowance)
        except Exception as error:
            return self.refuse(error, body, verifies=model is VerifyRequest)
        return (yield from self.decide(RequestContext(request, started, allowance.used, event)))

    def decide(self, asking: RequestContext) -> Steps[Decision]:
        request, case, misses = asking.request, None, self.solver.misses
        try:
            if self.awaits_policy:
                raise GuardError("the policy_provider has not yet supplied a good policy")
            case = read_case(request, self.policy, self.limits, request.now or self.clock())
            afresh = asking.revalidates is not None
            if self._sources.standing:
                asking.standing = yield from self._standing.add_to(case, afresh=afresh)
            while not isinstance(outcome := self._attempt(asking, case), Decision):
                if asking.gathering is None:
                    asking.gathering = Gathering(self._sources, self._answers, afresh=afresh)
                try:
                    yield from asking.gathering.round(outcome, request.case_id)
                except LimitError as error:
                    case.faults += (Fault(error.code, str(error), halts=True),)
        except Exception as error:
            if asking.revalidates and isinstance(error, GuardError):
                raise
            body = {key: getattr(request, key) for key in ("case_id", "response_mode", "dry_run")}
            refusal = _without_secrets(error, request, self.policy)
            return self.refuse(refusal, body, verifies=isinstance(request, VerifyRequest))
        if not asking.revalidates:
            seconds = time.perf_counter() - asking.started
            self.traffic.count(outcome, seconds, asking.size, self.solver.misses == misses)
        return outcome

    def refuse(self, error: Exception, body: object, *, verifies: bool = False) -> Decision:
        """The answer to a request that can't be read, or that the gate failed on."""
        started, misses = time.perf_counter(), self.solver.misses
        case = empty_case(self.policy, self.limits)
        full = isinstance(body, Mapping) and body.get("response_mode") == "full"
        options: dict[str, Any] = {"case_id": case_id_in(body), "verifies": verifies, "full": full}
        options["dry_run"] = is_dry = isinstance(body, Mapping) and body.get("dry_run") is True
        try:
            if isinstance(error, (InvalidInputError, LimitError, RefusedError)):
                code = error.code if isinstance(error, LimitError) else InvalidInputError.code
                evaluation = evaluate(replace(case, faults=(Fault(code, str(error)),)), self.solver)
            else:
                evaluation = _failure(case, error, self.solver)
            decision = Decision(evaluation, **options)
            if self.audit_log.is_kept and not isinstance(error, StoreError):
                record = self.audit_log.decision_record(decision, evaluation)
                with self.store.transaction() as transaction:
                    decision.audit = self.audit_log.add_decision(
                        transaction, record, dry_run=is_dry
                    )
        except Exception as second_error:
            decision = Decision(_failure(case, second_error, self.solver), **options)
        is_memo_hit = self.solver.misses == misses and not decision._evaluation.has_failed
        self.traffic.count(decision, time.perf_counter() - started, 0, is_memo_hit)
        return decision

    def stored_call(self, transaction: Transaction, decision_id: str) -> StoredCall:
        """An allowed call, written down now if that was put off."""
        try:
            return allowed_call(transaction, decision_id)
        except RefusedError:
            if self.store.is_durable or not (case := self.recent.get(decision_id)):
                raise
        full = evaluate(case, self.solver)
        Ledger(transaction, case, None, self.clock()).reserve(full, redact(full), decision_id)
        return allowed_call(transaction, decision_id)

    def _attempt(self, asking: RequestContext, case: Case) -> Decision | Evaluation:
        """The decision, or an evaluation that wants evidence: no route is asked under the lock."""
        request, call = asking.request, case.call
        assert call is not None
        needs_store = request.session or request.call_id or asking.revalidates
        if needs_store or self.policy.plan(call.agent_id, call.tool).is_stateful:
            return self._attempt_in_store(asking, case)
        full = self._evaluate(asking, case)
        if request.auto_repair and "wanted" in full.model:
            return full
        if full.reason == "approval_required":
            return self._attempt_in_store(asking, case)

        decision, shown = self._decision(asking, full)
        counts = decision.execution_allowed and not request.dry_run
        is_stored = self.keeps_every_call
        if is_stored and (counts or self.audit_log.is_kept):
            record = self._record(decision, shown)
            with self.store.transaction() as transaction:
                if counts:
                    ledger = Ledger(transaction, case, None, self.clock())
                    ledger.reserve(full, shown, decision.decision_id)
                self.clock.remember(transaction)
                link = self.audit_log.add_decision(transaction, record, dry_run=request.dry_run)
            decision.audit = link
        if counts and (shown is not full or not is_stored):
            self.recent.add(decision.decision_id, full.case, asking.size)
            if self.keeps_every_call and not is_stored:  # The policy has just been replaced.
                with self.store.transaction() as transaction:
                    self.stored_call(transaction, decision.decision_id)
        return decision

    def _attempt_in_store(self, asking: RequestContext, case: Case) -> Decision | Evaluation:
        request = asking.request
        with self.store.transaction() as transaction:
            ledger, case = self._open_ledger(transaction, asking, case)
            try:
                full = self._evaluate(asking, case)
                if request.auto_repair and wanted(full):
                    return full
                if full.reason == "approval_required":
                    full = ledger.with_approval(full)
            finally:
                case.lookups.close()
            decision, shown = self._decision(asking, full)
            earlier = ledger.earlier.id if ledger.earlier else None
            if request.dry_run:
                pass
            elif decision.execution_allowed:
                decision.decision_id = earlier or decision.decision_id
                ledger.reserve(full, shown, decision.decision_id)
            elif asking.revalidates and ledger.earlier:
                release(transaction, ledger.earlier, "released")
            elif decision.reason == "approval_required":
                asked = ledger.ask_approval(full, shown, decision.findings, decision.decision_id)
                decision.approval_id = asked
            self.clock.remember(transaction)
            link = self.audit_log.add_decision(
                transaction,
                self._record(decision, shown),
                dry_run=request.dry_run,
                approval_id=decision.approval_id,
                **{"revalidates" if asking.revalidates else "repeats": earlier},
            )
        decision.audit, decision.repeats = link, None if asking.revalidates else earlier
        if decision.execution_allowed and not request.dry_run and shown is not full:
            self.recent.add(decision.decision_id, full.case, asking.size)
        return decision

    def _record(self, decision: Decision, shown: Evaluation) -> dict[str, Any] | None:
        record = self.audit_log.decision_record(decision, shown)
        if record and (unknown := unknown_predicates(shown.case)):
            record["unknown_predicates"] = unknown
        return record

    def _open_ledger(
        self, transaction: Transaction, asking: RequestContext, case: Case
    ) -> tuple[Ledger, Case]:
        request, call, now, session = asking.request, case.call, self.clock(), None
        assert call is not None
        case = replace(case)
        earlier = allowed_call(transaction, asking.revalidates) if asking.revalidates else None
        if earlier and earlier.status != "started":
            raise RefusedError("already_settled", f"the call is already {earlier.status}")
        if request.session:
            sessions = Sessions(transaction, self.policy, now)
            session = sessions.use(request.session)
            if earlier and earlier.session != session.uid:
                raise RefusedError("unknown_session", "the call's session has ended")
            agent_id, user = session.caller(request.agent_id, request.user)
            case.call = call._replace(agent_id=agent_id or DEFAULT_AGENT, user=user)
            case.session = sessions.view(session, request.now or now)
        ledger = Ledger(transaction, case, session, now)
        if earlier:
            ledger.earlier = earlier
        elif request.call_id:
            ledger.claim_call_id(request.call_id, keep=not request.dry_run)
        case.lookups = ledger.recall()
        return ledger, case

    def _evaluate(self, asking: RequestContext, case: Case) -> Evaluation:
        request = asking.request
        if asking.gathering or request.session or case.lookups.source or self._sources.standing:
            # Time has passed, waiting for a route or for the lock, and a claim may have expired.
            case.world.now = request.now or self.clock()
        if request.cancelled or (asking.event and asking.event.is_set()):
            case = replace(case, faults=(*case.faults, _CANCELLED))
        evaluation = evaluate(case, self.solver)
        faults = self.clock.doubt(evaluation) if self.clock.is_behind else []
        if asking.standing.failure and evaluation.table.atoms:
            message = f"the standing world can't be fetched: {asking.standing.failure}"
            faults.append(Fault("evidence_unavailable", message))
        if asking.unseen and reads_hidden(evaluation.table, asking.unseen):
            faults.append(_UNSEEN)
        return (
            evaluate(replace(case, faults=(*case.faults, *faults)), self.solver)
            if faults
            else evaluation
        )

    def _decision(self, asking: RequestContext, full: Evaluation) -> tuple[Decision, Evaluation]:
        request, shown = asking.request, redact(full)
        state = request.world_state if isinstance(request, VerifyRequest) else None
        version = (state and state.version) or asking.standing.version or self.policy.world_version
        if version is None and asking.gathering:
            version = ", ".join(sorted(asking.gathering.versions)) or None
        decision = Decision(
            shown,
            case_id=request.case_id,
            world_version=version,
            verifies=isinstance(request, VerifyRequest) and not asking.revalidates,
            full=request.response_mode == "full",
            seconds=time.perf_counter() - asking.started,
            dry_run=request.dry_run,
        )
        if not decision.execution_allowed:
            decision._find_remedies = partial(self._remedies, full, asking.size)
        return decision, shown

    def _remedies(self, refused: Evaluation, size: int) -> list[list[dict[str, Any]]]:
        from guard.remedies import find_remedies

        return find_remedies(refused, self.store, self.clock, size)


def _without_secrets(error: Exception, request: Request, policy: Policy) -> Exception:
    """The complaint about an action's own literal or rule quotes it, and it may spell a secret."""
    if isinstance(error, InvalidInputError) and isinstance(request, VerifyRequest):
        tool, arguments = request.action.tool, request.action.arguments
        names = policy.plan(request.agent_id or DEFAULT_AGENT, policy.tool_aliases.get(tool, tool))
        if type(arguments) is dict:
            copies = Copies(split(arguments, names.redact, copies=False).secrets)
            return InvalidInputError(copies.masked(str(error)))
    return error


def _failure(case: Case, error: Exception, solver: Solves) -> Evaluation:
    # Only the gate's own messages are known to hold nothing from the call.
    is_own = isinstance(error, GuardError)
    trace = "" if is_own else "\n" + "".join(traceback.format_tb(error.__traceback__))
    _LOG.error("the gate failed: %s%s", error if is_own else type(error), trace)
    message = str(error) if is_own else f"the gate raised {type(error).__name__}"
    return failure(case, message, solver)
