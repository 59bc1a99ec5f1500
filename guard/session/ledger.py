"""One decision's dealings with the store, all inside one transaction."""

from collections.abc import Container, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import structs, to_builtins

from guard.claims.signatures import said_in, tokens_of, unsigned
from guard.common.lazy import lazy
from guard.engine.case import Call, Case
from guard.engine.encode.approvals import needs_of, shown_as
from guard.engine.evaluation import Evaluation, evaluate, plan_of
from guard.engine.explain.findings import Finding
from guard.engine.lookups import CallCount, Count, EarlierCalls, HistoryQuery, Lookups
from guard.engine.reads import claim_data, claim_states, stored_claims
from guard.engine.record import call_data
from guard.engine.redaction import Secrets, split_call
from guard.redaction.withheld import Withheld, listed, originals
from guard.session import leaks, provenance
from guard.session.approvals import Approval, Approvals, lacks_before_asking
from guard.session.budget_uses import add_use
from guard.session.budgets import Pots
from guard.session.call_ids import CallIdClaim
from guard.session.dates import NO_DOUBTS, Doubts, is_ahead
from guard.session.figures import figures
from guard.session.history import History
from guard.session.history_index import file, hide
from guard.session.notifications import add_notification, receiver_of
from guard.session.passed import Passed, passed_text
from guard.session.renames import names_of, renamed_pots
from guard.session.results import part_digests
from guard.session.secrecy import any_key, redacted_keys
from guard.session.sessions import StoredSession, goal_of
from guard.store import Transaction, rows
from guard.store.keys import NO_KEY, Key
from guard.store.rows import CallBody, Origin, StoredCall, StoredRequest
from worldstate_providers.exact import Data
from worldstate_providers.spelling import plain

# Without sessions, all of one agent's requests for one user share a queue.
_MOST_PENDING_WITHOUT_SESSION = 1000
_BARE_REQUEST = StoredRequest(
    conditions={}, claims=[], rules=[], is_masked=False, is_whole=True, read={}
)


class Ledger:
    """Answers what one decision looks up, and writes down what it allows or asks for."""

    def __init__(
        self,
        transaction: Transaction,
        case: Case,
        session: StoredSession | None,
        now: datetime,
        doubts: Doubts = NO_DOUBTS,
    ) -> None:
        assert case.call is not None
        self._transaction, self._case, self._session = transaction, case, session
        self._call: Call = case.call
        self._uid = session.uid if session else None
        self._now, self._doubts = now, doubts
        self._gate_time = now if case.world.now == now else None
        """None for a call that has brought a time of its own."""
        self._pots = Pots(transaction, case.policy.budgets, self._gate_time)
        self._approvals = Approvals(transaction, now, doubts)
        self._approval: Approval | None = None
        self._own_values: dict[Any, set[Any]] = {}
        self._call_id: CallIdClaim | None = None
        self._passed: Passed | None = None
        self.earlier: StoredCall | None = None
        """The same call, allowed and still without a result. It doesn't count against itself."""

    def recall(self) -> Lookups:
        self._own_values.clear()  # They may be a rehearsal's.
        self._passed = None  # A rehearsal's has seen nothing.
        return Lookups(lambda query: query.put_to(self))

    def earlier_calls(self, query: EarlierCalls) -> list[dict[str, Any]]:
        most, is_redacted = self._case.limits.history_calls, self._is_redacted(query)
        return self._history().listed(query, most, is_redacted=is_redacted)

    def call_count(self, query: CallCount) -> Count:
        return self._history().count(query, is_redacted=self._is_redacted(query))

    def _is_redacted(self, query: HistoryQuery[Any]) -> bool:
        return bool(self._redacted) and (query.tool, *sorted(query.keys)) in self._redacted

    @lazy
    def _withheld(self) -> Withheld:
        """Nothing in a store that ends with its process needs a key."""
        return split_call(self._case).withheld if self._transaction.keys.file else {}

    @lazy
    def _redacted(self) -> Container[object]:
        if not self._withheld:
            return ()
        return redacted_keys(plan_of(self._case, self._call), self._withheld)

    @lazy
    def _key(self) -> Key:
        """For the digests that bind the call as a whole."""
        return any_key(self._transaction) if self._withheld else NO_KEY

    def _history(self) -> History:
        own = self.earlier, self._gate_time, self._own_values
        return History(self._transaction, self._case.policy, self._uid, *own)

    def spent(self, pot: Mapping[str, Any], since: datetime | None) -> Decimal:
        policy, also = self._case.policy, list[Mapping[str, Any]]()
        budget = policy.budgets[pot["budget"]]
        if since and self._gate_time and self._doubts.lag:
            since = budget.since(self._now - self._doubts.lag)
        if "per" in pot and "tool" in "".join(budget.keys):
            also += renamed_pots(self._transaction, policy, self._call.tool, pot)
        is_redacted = ("per" in pot or budget.distinct) and pot["budget"] in self._redacted
        return self._pots.spent(pot, since, self._own_seq(), also, is_redacted=is_redacted)

    def goal(self) -> Sequence[str]:
        assert self._session is not None
        return goal_of(self._transaction, self._session)

    def first_returned(self, value: str) -> Origin | None:
        assert self._session is not None
        if self._passed is None:
            self._passed = Passed(self._transaction, self._session, self._case.limits)
        return provenance.returned(self._transaction, self._session, value, self._passed)

    def first_labelled(self, label: str) -> dict[str, Any] | None:
        assert self._session is not None
        return provenance.marked(self._transaction, self._session, label, self._own_seq())

    def secrets_held(self) -> dict[str, Any]:
        return self._secrets.summary(self._own_seq())

    def secret_in(self, value: Data) -> dict[str, str] | None:
        return self._secrets.origin(value)

    def find_secrets(self) -> None:
        """Marks the arguments that hold a returned secret, so that they are redacted."""
        self._case.carriers = None
        self._case.carriers = self._secrets.in_arguments(split_call(self._case).shown)

    @lazy
    def _secrets(self) -> leaks.HeldSecrets:
        assert self._session is not None
        return leaks.HeldSecrets.of(self._transaction, self._session)

    def _own_seq(self) -> int:
        return self.earlier.seq if self.earlier else 0

    def claim_call_id(self, call_id: str, *, keep: bool) -> None:
        def is_same(stored: str) -> bool:
            return any(self._transaction.keys.matches(stored, e) for e in self._bindings().values())

        agent_id, binding = self._call.agent_id, self._key.over(self._binding(self._call.tool))
        self._call_id = CallIdClaim(self._transaction, agent_id, self._uid, call_id, binding)
        self.earlier = self._call_id.earlier(self._now, self._doubts, is_same, keep=keep)

    def with_answers(self, evaluation: Evaluation) -> Evaluation:
        """As it stands once what people have said of the call is taken into account."""
        if evaluation.reason == "approval_required":
            return self._with_approval(evaluation)
        plan = evaluation.table.plan
        has_stopped_asking = plan and plan.may_stop_asking and evaluation.decision == "allow"
        if (has_stopped_asking or lacks_before_asking(evaluation)) and not self.earlier:
            return self.with_rejection(evaluation)
        return evaluation

    def _with_approval(self, evaluation: Evaluation) -> Evaluation:
        """Offer the solver each approval on file for the call, until it accepts one."""
        case = evaluation.case
        offers: list[tuple[Approval | None, Any]] = []
        if self.earlier and self.earlier.body["approval"]:
            offers.append((None, self.earlier.body["approval"]))

        def read() -> tuple[list[Approval], Evaluation]:
            return self._approvals.granted(self._queue()), self.with_rejection(evaluation)

        self._transaction.prefetch(read)
        granted, unapproved = read()
        if unapproved is not evaluation:
            granted = []  # Only a call that has used its approval keeps it.
        if not (granted or offers):
            return unapproved
        asking = self._asking_entries(evaluation)
        may_vary = frozenset.intersection(*asking) if asking else frozenset()
        on_file = self._approvals.covering(
            granted, self._bindings(), self._identity(), may_vary, case.world.now
        )
        for approval, repeated in on_file:
            offer = {name: approval[name] for name in ("id", "approvers", "shown", "figures")}
            offers.append((approval, {**offer, "repeated": repeated}))
        for on_record, offer in offers:
            varying = may_vary if offer["repeated"] else frozenset()
            today = figures(self._transaction, evaluation, varying)
            matches = self._transaction.keys.matches
            if not all(matches(offer["figures"].get(name, ""), it) for name, it in today.items()):
                continue
            approved = evaluate(structs.replace(case, approval=offer), evaluation.solver)
            if approved.decision == "allow":
                self._approval = on_record
                return approved
        return unapproved

    def with_rejection(self, evaluation: Evaluation) -> Evaluation:
        """Tell the solver of a rejection that stands against the call, if one does."""
        case, keys = evaluation.case, self._transaction.keys
        salted = [*map(self._likeness, self._names())]
        if evaluation.decision != "allow":  # What release 0.1.0 asked for has no likeness.
            salted += self._bindings().values()
        held = keys.held() if self._withheld else ()
        likenesses = [*salted, *(key.over(each) for key in held for each in salted)]
        if not (found := self._approvals.rejection(likenesses, case.world.now)):
            return evaluation
        told = {"id": found["id"], "approvers": found["approvers"][-1:], "note": found["note"]}
        return evaluate(
            structs.replace(case, approval=told | {"rejected": True}), evaluation.solver
        )

    def ask_approval(
        self,
        unredacted: Evaluation,
        redacted: Evaluation,
        findings: list[Finding],
        decision_id: str,
    ) -> str | None:
        settings, table = self._case.policy.spec.sessions, unredacted.table
        asking = [about for _, about in unredacted.model["finding"]]
        if (needs := needs_of(table, asking))["confirm"] and self._call.user is None:
            return None  # Nobody could give it.
        identity, over = self._identity(), self._key.over
        details = {
            **identity,
            "digests": {name: over(each) for name, each in identity["digests"].items()},
            "session": self._session and self._session.id,
            "arguments": _arguments(redacted),
            "redacted": listed(redacted.case.withheld),
            "findings": [finding.to_dict() for finding in findings],
            "shown": sorted({shown_as(table, about) for about in asking}),
            "figures": {k: over(it) for k, it in figures(self._transaction, unredacted).items()},
            **needs,
            "likeness": over(self._likeness(self._call.tool)),
            "receiver": receiver_of(self._transaction, self._case.policy),
            "decision_id": decision_id,
            "asked_at": unredacted.case.world.now.isoformat(),
        }
        most = settings.max_pending_approvals if self._session else _MOST_PENDING_WITHOUT_SESSION
        approval, is_new = self._approvals.ask(
            [*map(over, self._bindings().values())],
            self._queue(),
            details,
            settings.approval_timeout,
            most,
        )
        if approval and is_new:
            add_notification(self._transaction, "approval.requested", approval, self._now)
        return approval["id"] if approval else None

    def reserve(
        self, unredacted: Evaluation, redacted: Evaluation, decision_id: str, seq: int = 0
    ) -> None:
        """Make the allow count: against budgets, in history, on the session's labels.

        `seq` is the place that was kept for it, if writing it down was put off.
        """
        if call := self.earlier:
            # Today's evidence may give another amount.
            self._pots.release(call.seq)
            # The call is about to run now, and a cooling-off period must start from then.
            approval = unredacted.case.approval if self._approval else call.body["approval"]
            time = unredacted.case.world.now.isoformat()
            body = {**call.body, "approval": approval, "time": time}
            body.pop("seen", None)
            body |= {"repeated": True} if self._call_id else {}
            self._transaction.update(rows.CALLS, call.seq, body=body)
            file(self._transaction, call)
        else:
            call = self._add_call(unredacted, redacted, decision_id, seq)
        for spending in unredacted.table.taken().values():
            self._pots.reserve(call.seq, spending, unredacted.case.world.now, self._now)
            budget = self._case.policy.budgets[name := spending.pot["budget"]]
            add_use(self._transaction, name, budget, self._call.agent_id, self._call.tool)
        if self._session and (plan := unredacted.table.plan) and plan.labels:
            provenance.mark(self._transaction, self._session, call.seq, plan.labels)
        if self._session and not self.earlier and (plan := unredacted.table.plan) and plan.secret:
            leaks.expect(self._transaction, self._session, call, plan.secret)
        if self._approval:
            self._approvals.use(self._approval)
        if self._call_id:
            self._call_id.keep(call.id, self._now)

    def _add_call(
        self, unredacted: Evaluation, redacted: Evaluation, decision_id: str, seq: int
    ) -> StoredCall:
        transaction, call, withheld = self._transaction, self._call, redacted.case.withheld
        plan = unredacted.table.plan or self._case.policy.plan(call.agent_id, call.tool)
        approval = unredacted.case.approval  # A hook may report a rejected call that has run.
        body: CallBody = {
            "tool": call.tool,
            "known_as": plan.known_as,
            "args": _copied(_arguments(redacted)),
            "hidden": {},
            "hidden_parts": [],
            "agent": call.agent_id,
            "user": call.user,
            "session": self._session.id if self._session else None,
            "time": unredacted.case.world.now.isoformat(),
            "trusted": plan.trusted,
            "approval": None if approval and approval.get("rejected") else approval,
        }
        if not self._gate_time and is_ahead(unredacted.case.world.now, self._now):
            body["seen"] = self._now.isoformat()
        secrets: list[Data] = []
        unseen: list[Data] = []
        key = any_key(transaction) if withheld else NO_KEY
        if withheld:
            secrets = split_call(unredacted.case).secrets
            unseen = [*secrets, *originals(call.arguments, withheld)]
            body["hidden"] = {e: hide(transaction, key, call.arguments[e]) for e in withheld}
            body["hidden_parts"] = part_digests(transaction, key, secrets)
            body["key"] = key.fingerprint
            body["withheld"] = _copied(withheld)
        seq, tool = seq or transaction.next_seq(), plan.known_as or call.tool
        request = _request(unredacted, redacted, secrets, transaction.is_durable)
        stored = StoredCall(seq, decision_id, tool, self._uid, "started", body, request)
        passed = passed_text(transaction, key, body["args"], unseen) if self._uid else None
        transaction.add_call(stored, passed)
        file(transaction, stored, is_new=True)
        return stored

    def _asking_entries(self, evaluation: Evaluation) -> list[frozenset[str]]:
        """For each entry that asks for the approval, the arguments that it lets vary."""
        table, found = evaluation.table, []
        for _, (kind, number) in evaluation.model["finding"]:
            entry = table.entries[number] if kind == "entry" else table.conditions[number].entry
            found.append(entry.may_vary if entry else frozenset())
        return found

    def _identity(self) -> dict[str, Any]:
        call, digest = self._call, self._transaction.digest
        digests = {name: digest(value) for name, value in call.arguments.items()}
        return {"agent_id": call.agent_id, "user": call.user, "tool": call.tool, "digests": digests}

    def _binding(self, tool: str) -> str:
        call = self._call
        return self._transaction.digest(self._uid, call.agent_id, tool, call.arguments, call.user)

    def _bindings(self) -> dict[str, str]:
        """The call's digest under each name that is surely its tool's."""
        return {name: self._binding(name) for name in self._names()}

    def _names(self) -> list[str]:
        names = names_of(self._transaction, self._case.policy, self._call.tool)
        return [tool.name for tool, is_sure in names if is_sure]

    def _likeness(self, tool: str) -> str:
        """The same however the call is spelt. With no user, a session stands for one."""
        call = self._call
        given = {name: value for name, value in call.arguments.items() if value is not None}
        who = [call.agent_id, call.user, self._uid if call.user is None else None]
        return self._transaction.digest("likeness", plain([*who, tool, given]))

    def _queue(self) -> str:
        return self._uid or self._transaction.digest(self._call.agent_id, self._call.user)


def _arguments(evaluation: Evaluation) -> dict[str, Any]:
    return evaluation.case.call.arguments if evaluation.case.call else {}


def _request(
    unredacted: Evaluation, redacted: Evaluation, secrets: list[Any], is_durable: bool
) -> StoredRequest:
    case, call, redacted_call = unredacted.case, unredacted.case.call, redacted.case.call
    assert call is not None
    own, table = case.world.own_claims(), unredacted.table
    if not (own or call.conditions or case.own_rules or table.grounds or table.reaches):
        return _BARE_REQUEST
    redacted_call = redacted_call or call
    claims, tokens = list(map(claim_data, unsigned(own))), tokens_of(own)
    kept = claims
    if redacted.case.withheld:
        hidden = Secrets(secrets)
        kept = [claim for claim in claims if not hidden.among(claim)]
        tokens = [each for each in tokens if not hidden.among(said_in(each))]
    request: StoredRequest = {
        "conditions": _copied(call_data(redacted_call)["conditions"]) if call.conditions else {},
        "claims": kept,
        "signed_claims": [each.token for each in tokens],
        "rules": [rule.model_dump() for rule in redacted.case.own_rules],
        "is_masked": redacted_call.conditions != call.conditions
        or redacted.case.own_rules != case.own_rules,
        "is_whole": len(kept) == len(claims),
        "read": claim_states(redacted),
    }
    if is_durable and (paths := stored_claims(kept, case)):
        request["cut"] = paths
        if case.session and case.session.seals:
            request["sealed_under"] = case.policy.digest
    return request


def _copied(data: object) -> Any:
    """A store may keep the very object, and a host could change that through its decision."""
    return to_builtins(data, builtin_types=(Decimal,))
