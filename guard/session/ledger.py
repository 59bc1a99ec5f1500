"""One decision's dealings with the store, all inside one transaction."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from guard.common.errors import InvalidInputError
from guard.engine.case import Call, Case
from guard.engine.encode.approvals import shown_as
from guard.engine.evaluation import Evaluation, evaluate
from guard.engine.explain.findings import Finding
from guard.engine.lookups import Lookups
from guard.engine.reads import claim_data, claim_states
from guard.engine.record import call_data
from guard.engine.redaction import Secrets, split_call
from guard.redaction.withheld import listed, originals
from guard.session import provenance
from guard.session.approvals import Approval, Approvals
from guard.session.budget_uses import add_use
from guard.session.budgets import Pots
from guard.session.carry_over import Use
from guard.session.figures import figures
from guard.session.history import History, StoredCall
from guard.session.results import part_digests
from guard.session.sessions import StoredSession, goal_of
from guard.store import Transaction, microseconds

# Without sessions, all of one agent's requests for one user share a queue.
_MOST_PENDING_WITHOUT_SESSION = 1000
_CALL_IDS_KEPT = timedelta(days=30)
_SWEPT_AT_ONCE = 20


class Ledger:
    def __init__(
        self, transaction: Transaction, case: Case, session: StoredSession | None, now: datetime
    ) -> None:
        assert case.call is not None
        self._transaction, self._case, self._session = transaction, case, session
        self._call: Call = case.call
        self._uid = session.uid if session else None
        self._history, self._pots = History(transaction), Pots(transaction, case.policy.budgets)
        self._approvals, self._now = Approvals(transaction, now), now
        self._approval: Approval | None = None
        self._call_key: str | None = None
        self.earlier: StoredCall | None = None
        """The same call, allowed and still without a result. It doesn't count against itself."""

    def recall(self) -> Lookups:
        return Lookups(self._look_up)

    def claim_call_id(self, call_id: str, *, keep: bool) -> None:
        key = self._call_key = self._transaction.digest(self._call.agent_id, self._uid, call_id)
        row = self._transaction.first(
            "SELECT binding, decision_id FROM call_ids WHERE digest = ?", key
        )
        if row is None:
            if keep:
                self._add_call_id(key)
        elif row[0] != self._binding():
            raise InvalidInputError("the call_id was used for another call")
        elif row[1] and (call := self._history.get(row[1])) and call.status == "started":
            self.earlier = call

    def with_approval(self, evaluation: Evaluation) -> Evaluation:
        """Offer the solver each approval on file for the call, until it accepts one."""
        case, offers = evaluation.case, list[tuple[Approval | None, Any]]()
        if self.earlier and self.earlier.body["approval"]:
            offers.append((None, self.earlier.body["approval"]))
        asking = self._asking_entries(evaluation)
        may_vary = frozenset.intersection(*asking) if asking else frozenset()
        on_file = self._approvals.covering(
            self._binding(), self._queue(), self._identity(), may_vary, case.world.now
        )
        for approval, repeated in on_file:
            offer = {name: approval[name] for name in ("id", "approvers", "shown", "figures")}
            offers.append((approval, {**offer, "repeated": repeated}))
        for on_record, offer in offers:
            varying = may_vary if offer["repeated"] else frozenset()
            today = figures(self._transaction, evaluation, varying)
            if not today.items() <= offer["figures"].items():
                continue
            approved = evaluate(replace(case, approval=offer), evaluation.solver)
            if approved.decision == "allow":
                self._approval = on_record
                return approved
        return evaluation

    def ask_approval(
        self, full: Evaluation, shown: Evaluation, findings: list[Finding], decision_id: str
    ) -> str | None:
        settings, table = self._case.policy.spec.sessions, full.table
        details = {
            **self._identity(),
            "session": self._session and self._session.id,
            "arguments": _arguments(shown),
            "redacted": listed(shown.case.withheld),
            "findings": [finding.to_dict() for finding in findings],
            "shown": sorted({shown_as(table, about) for _, about in full.model["finding"]}),
            "figures": figures(self._transaction, full),
            "roles": sorted(
                map(sorted, {each.approvers for each in table.entries if each.approvers})
            ),
            "decision_id": decision_id,
            "asked_at": full.case.world.now.isoformat(),
        }
        most = settings.max_pending_approvals if self._session else _MOST_PENDING_WITHOUT_SESSION
        return self._approvals.ask(
            self._binding(), self._queue(), details, settings.approval_timeout, most
        )

    def reserve(self, full: Evaluation, shown: Evaluation, decision_id: str) -> None:
        """Make the allow count: against budgets, in history, on the session's labels."""
        if call := self.earlier:
            # Today's evidence may give another amount.
            self._pots.release(call.seq)
            # The call is about to run now, and a cooling-off period must start from then.
            approval = full.case.approval if self._approval else call.body["approval"]
            self._history.amend(call, approval=approval, time=full.case.world.now.isoformat())
        else:
            call = self._add_call(full, shown, decision_id)
        for pot, amount, _ in full.table.spending.values():
            self._pots.reserve(call.seq, pot, amount, full.case.world.now)
        for name in {pot["budget"] for pot, _, _ in full.table.spending.values()}:
            budget = self._case.policy.budgets[name]
            add_use(self._transaction, Use.of(name, budget, self._call.agent_id, self._call.tool))
        if self._session:
            labels = {label for entry in full.table.entries for label in entry.labels}
            provenance.mark(self._transaction, self._session, call.seq, labels)
        if self._approval:
            self._approvals.use(self._approval)
        if self._call_key:
            statement = "UPDATE call_ids SET decision_id = ?, expires = ? WHERE digest = ?"
            self._transaction.run(statement, call.id, self._call_id_expiry(), self._call_key)

    def _add_call_id(self, key: str) -> None:
        """Each new id clears away more than it adds, so no timer is needed."""
        self._transaction.run(
            "DELETE FROM call_ids WHERE digest IN"
            " (SELECT digest FROM call_ids WHERE expires < ? ORDER BY expires LIMIT ?)",
            *(microseconds(self._now), _SWEPT_AT_ONCE),
        )
        row = key, self._binding(), self._call_id_expiry()
        self._transaction.run("INSERT INTO call_ids VALUES (?, ?, NULL, ?)", *row)

    def _call_id_expiry(self) -> int:
        return microseconds(self._now + _CALL_IDS_KEPT)

    def _add_call(self, full: Evaluation, shown: Evaluation, decision_id: str) -> StoredCall:
        call, visible, world = self._call, _arguments(shown), full.case.world
        withheld = shown.case.withheld
        hidden = {name: call.arguments[name] for name in withheld}
        values = split_call(full.case).secrets if withheld else []
        body = {
            "tool": call.tool,
            "known_as": self._case.policy.plan(call.agent_id, call.tool).known_as,
            "args": visible,
            "hidden": {name: self._history.hide(value) for name, value in hidden.items()},
            "hidden_parts": part_digests(self._transaction, values),
            **({"withheld": withheld} if withheld else {}),
            "agent": call.agent_id,
            "user": call.user,
            "session": self._session and self._session.id,
            "time": world.now.isoformat(),
            "trusted": sorted({path for entry in full.table.entries for path in entry.trusted}),
            "approval": full.case.approval,
        }
        claims = list(map(claim_data, world.own_claims()))
        secrets = Secrets(values)
        kept = [claim for claim in claims if not hidden or not secrets.among(claim)]
        shown_call = shown.case.call or call
        request = {
            "conditions": call_data(shown_call)["conditions"],
            "claims": kept,
            "rules": [rule.model_dump() for rule in shown.case.own_rules],
            "is_masked": shown_call.conditions != call.conditions
            or shown.case.own_rules != full.case.own_rules,
            "is_whole": len(kept) == len(claims),
            "read": claim_states(shown),
        }
        unseen = [*values, *originals(call.arguments, withheld)]
        passed = self._uid and provenance.passed_text(self._transaction, visible, unseen)
        return self._history.add(decision_id, self._uid, body, request, passed)

    def _look_up(self, kind: str, *query: Any) -> Any:
        own, transaction = self.earlier.seq if self.earlier else 0, self._transaction
        if kind == "spent":
            pot, since = query
            return self._pots.spent(pot, since and datetime.fromisoformat(since), own)
        if kind == "history":
            tool, keys, options = query
            return self._history.matching(
                tool,
                keys,
                session=self._uid if options["session"] else None,
                succeeded=options["succeeded"],
                results=options["results"],
                less_call=own,
                most=self._case.limits.history_calls,
            )
        assert self._session is not None
        if kind == "label":
            return provenance.marked(transaction, self._session, query[0], own)
        if kind == "returned":
            return provenance.returned(transaction, self._session, query[0])
        return goal_of(transaction, self._session)

    def _asking_entries(self, evaluation: Evaluation) -> list[frozenset[str]]:
        """For each entry that asks for the approval, the arguments that it lets vary."""
        table, found = evaluation.table, []
        for _, (kind, number) in evaluation.model["finding"]:
            owner = (
                str(number) if kind == "entry" else table.conditions[number][0].partition("/")[0]
            )
            found.append(table.entries[int(owner)].may_vary if owner.isdigit() else frozenset())
        return found

    def _identity(self) -> dict[str, Any]:
        call, digest = self._call, self._transaction.digest
        digests = {name: digest(value) for name, value in call.arguments.items()}
        return {"agent_id": call.agent_id, "user": call.user, "tool": call.tool, "digests": digests}

    def _binding(self) -> str:
        return self._transaction.digest(self._uid, *self._call[:4])

    def _queue(self) -> str:
        return self._uid or self._transaction.digest(self._call.agent_id, self._call.user)


def _arguments(evaluation: Evaluation) -> dict[str, Any]:
    return evaluation.case.call.arguments if evaluation.case.call else {}
