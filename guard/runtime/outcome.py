"""A request on its way through the runtime, and what comes of it."""

import os
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from msgspec import Struct

from guard.common.lazy import lazy
from guard.common.tracing import Trace
from guard.engine.case import Fault
from guard.engine.evaluation import Evaluation
from guard.engine.explain.report import Report
from guard.engine.request import Request
from guard.evidence.gathering import Gathering
from guard.evidence.standing import Standing
from guard.redaction.withheld import Withheld
from guard.store.chain import Link

Remedies: TypeAlias = list[list[dict[str, Any]]]


class Event(Protocol):
    def is_set(self) -> bool: ...


class Options(Struct, frozen=True):
    """What a front end may say about a request, and the request's body may not."""

    cancelled: Event | None = None
    revalidates: str | None = None
    """The id of the allowed call that is being decided again."""
    unseen: Withheld | None = None
    """Redacted arguments that a revalidation has to do without."""
    has_run: bool = False
    """The call counts even if refused: leaving it out would let later calls spend its amount."""
    may_ask: bool = False
    """Whether the call will be decided again if it is given an approval to wait for."""
    session_uid: str | None = None
    """The session that a credential is for. A later one with the same id won't do."""
    fault: Fault | None = None
    """Why the front end can't pass the call on. It is refused, and logged with its arguments."""


NO_OPTIONS = Options()


class RequestContext(Struct):
    """One request that has been read, and the evidence gathered for it so far."""

    request: Request
    options: Options
    size: int
    trace: Trace | None = None
    standing: Standing | None = None
    gathering: Gathering | None = None
    allowed: str | None = None
    """The id of a new allow, from the moment that it may be in the store."""

    def wants_evidence(self, evaluation: Evaluation) -> bool:
        """Whether a route is to be asked before the evaluation counts."""
        if self.gathering and "wanted" not in evaluation.answer.model:
            return bool(self.gathering.unconfirmed(evaluation))
        return self.request.auto_repair and "wanted" in evaluation.answer.model


class Outcome:
    """One decision, as the runtime and the tools see it. A host sees it through `Decision`."""

    context: RequestContext | None = None
    """None if the request couldn't be read, or the gate failed on it."""
    trace: Trace | None = None
    world_version: str | None = None
    seconds = 0.0
    repeats: str | None = None
    approval_id: str | None = None
    find_link: Callable[[], Link | None] | None = None
    counts = False
    """Whether the call counts against budgets and in history."""
    store_mark: int | None = None
    """The state in which this decision left the store."""
    find_remedies: Callable[[], Remedies] = list

    def __init__(
        self,
        unredacted: Evaluation,
        redacted: Evaluation,
        case_id: str | int | None = None,
        dry_run: bool = False,
        is_full: bool = False,
        verifies: bool = False,
    ) -> None:
        """Only `redacted` may be shown or stored."""
        self.unredacted, self.redacted = unredacted, redacted
        self.case_id, self.dry_run = case_id, dry_run
        self.is_full, self.verifies = is_full, verifies
        self.decision_id = os.urandom(16).hex()
        self.verdict = redacted.answer.verdict

    @lazy
    def report(self) -> Report:
        report = Report(self.redacted)
        report.unredacted = self.unredacted
        return report

    @property
    def audit(self) -> dict[str, Any] | None:
        """On PostgreSQL, the first use waits for the record to be chained."""
        link = self.find_link and self.find_link()
        return link._asdict() if link else None
