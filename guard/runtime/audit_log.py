"""Writes decisions and events to the audit log, if the store keeps one."""

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from guard.common.cache import BoundedCache
from guard.common.lazy import lazy
from guard.common.programs import Answer, Programs
from guard.engine.case import Case
from guard.engine.explain.derivation import outline_of
from guard.engine.record import case_data, policy_data
from guard.policy.model import Policy
from guard.runtime.listings import Listings
from guard.runtime.outcome import Outcome
from guard.session.renames import link_aliases
from guard.session.sessions import StoredSession
from guard.store import Transaction, chain, rows

_MOST_UNKNOWN = 20
_REMEMBERED_ARTIFACTS = 100_000


class AuditLog:
    """The records of one policy's decisions."""

    def __init__(self, policy: Policy, programs: Programs, *, is_kept: bool) -> None:
        self._policy, self._programs, self.is_kept = policy, programs, is_kept

    def add_decision(self, transaction: Transaction, outcome: Outcome) -> chain.Entry | None:
        """Call it after all else that the transaction does. Raises `LimitError`."""
        if not self.is_kept:
            return None
        evaluation, report = outcome.redacted, outcome.report
        entries: list[chain.Entry] = []
        case, outline = evaluation.case, self._outlines.get(evaluation.answer)
        if outline is None or not self._logged.get(outline):
            outline = self._add_artifacts(evaluation.answer, entries)

        ledger = transaction.ledger()
        ledger["decision"], ledger["reason"] = outcome.verdict
        ledger["decision_id"], ledger["now"] = outcome.decision_id, case.world.now.isoformat()
        ledger["policy"], ledger["outline"] = self._policy_name, outline
        for name, value in (
            ("dry_run", outcome.dry_run),
            ("ran_anyway", outcome.counts and outcome.verdict[0] != "allow"),
            ("approval_id", outcome.approval_id),
            ("under_approval", case.approval and case.approval["id"]),
            ("revalidates", outcome.context and outcome.context.options.revalidates),
            ("repeats", outcome.repeats),
        ):
            if value:
                ledger[name] = value

        data = case_data(evaluation, report.claims_read)
        if "recalled" in data:
            data["recalled"] = self._listings.shortened(case, transaction, entries)
        body: dict[str, Any] = {"case": data, "answer": self._answer(outcome)}
        if case.session and case.session.seals and '["goal"]' in case.lookups.answers:
            body["goal_salt"] = _goal_salt(transaction, case.session.id)
        if outcome.case_id is not None:
            body["case_id"] = outcome.case_id
        if outcome.trace:
            body["trace_id"] = outcome.trace.id
        if unknown := unknown_predicates(case):
            body["unknown_predicates"] = unknown
        transaction.append(*entries, entry := chain.entry("decision", ledger, body))
        return entry

    def add_event(self, transaction: Transaction, kind: str, **fields: Any) -> None:
        if self.is_kept:
            public = {name: fields.pop(name) for name in fields.keys() & chain.LEDGER_FIELDS}
            transaction.append(chain.entry(kind, transaction.ledger() | public, fields))

    def add_renames(self, transaction: Transaction) -> None:
        """They outlive the policy, so it is logged with them, even if it never decides a call."""
        link_aliases(transaction, self._policy)
        transaction.append(chain.named("policy", self._policy_name, policy_data(self._policy)))

    def _answer(self, outcome: Outcome) -> dict[str, Any]:
        report = outcome.report
        answer: dict[str, Any] = {
            "decision_hash": report.decision_hash,
            "input_digest": report.input_digest,
            "policy_version": self._policy.version,
        }
        if outcome.world_version is not None:
            answer["world_version"] = outcome.world_version
        if findings := report.summary.findings:
            answer["findings"] = [finding.to_dict() for finding in findings]
            answer["missing"] = report.summary.missing
        if outcome.redacted.answer.observed and report.observed:
            answer["observed"] = report.observed.to_dict()
        return answer

    def _add_artifacts(self, answer: Answer, entries: list[chain.Entry]) -> str:
        """Those that this process has not yet seen committed. Gives the outline's name."""
        programs = self._programs_name
        outline = {"programs": programs, "steps": outline_of(answer)}
        self._outlines[answer] = outline_name = chain.name_of("outline", outline)
        for kind, name, content in (
            ("policy", self._policy_name, policy_data(self._policy)),
            ("programs", programs, vars(self._programs)),
            ("outline", outline_name, outline),
        ):
            if not self._logged.get(name):
                entries.append(entry := chain.named(kind, name, content))
                entry.on_commit = partial(self._logged.put, name, True, 1)
        return outline_name

    @lazy
    def _policy_name(self) -> str:
        return chain.name_of("policy", policy_data(self._policy))

    @lazy
    def _programs_name(self) -> str:
        return chain.name_of("programs", vars(self._programs))

    _outlines = lazy(lambda _: WeakKeyDictionary[Answer, str]())
    _logged = lazy(lambda _: BoundedCache[str, bool](_REMEMBERED_ARTIFACTS))
    _listings = lazy(lambda _: Listings())


def _goal_salt(transaction: Transaction, session_id: str) -> str | None:
    """With it, an auditor can tell that the goal which was read is the one that was sealed."""
    row = transaction.get(rows.SESSIONS, transaction.digest("session", session_id))
    return StoredSession.of(row).seals()[0].goal_salt if row else None


def unknown_predicates(case: Case) -> list[tuple[str, int]]:
    """The names and arities of the request's claims that the policy has no word for."""
    known = case.policy.vocabulary.spellings
    found = {
        (predicate, len(arguments))
        for layer in case.world.layers
        if layer.is_hosts
        for predicate, arguments in layer.by_atom
        if predicate not in known
    }
    return sorted(found)[:_MOST_UNKNOWN]
