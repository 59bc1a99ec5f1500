"""A decision's record, read for the ledger check."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from guard.audit.artifacts import Artifacts
from guard.audit.checker_facts import Leaves
from guard.audit.ledger.books import Books, key_of
from guard.audit.ledger.calls import Call, Made
from guard.audit.records import Entry, Record
from guard.common.lazy import lazy
from guard.conditions import nodes
from guard.conditions.values import Unusable
from guard.engine.encode.table import FactTable
from guard.engine.evaluation import measure, plan_of
from guard.engine.lookups import Query, Spent
from guard.engine.record import case_from, withheld_in
from guard.engine.redaction import reads_argument
from guard.policy.plan import Plan
from guard.redaction.withheld import Withheld
from guard.runtime.listings import NotLoggedError
from guard.store import microseconds
from worldstate_providers.exact import reload


class Decided:
    own: Call | None = None
    """The earlier allow of the same call, which it repeats or revalidates."""
    made: Made | None = None
    lacks_calls = False
    """Whether `table` was measured without a list whose calls are archived or erased."""

    def __init__(self, entry: Entry, artifacts: Artifacts) -> None:
        self.record = record = entry.record
        self.seq, self.artifacts = entry.seq, artifacts
        self.policy = artifacts.policy(record["policy"])
        self.case: Record | None = None if entry.withheld else record["case"]
        """None if it is erased."""
        self.time: str = (self.case or record)["now"]
        self.is_allowed = (record["answer"] if self.case else record)["decision"] == "allow"
        self.counts = self.is_allowed or bool(record.get("ran_anyway"))
        self.earlier_id: str | None = record.get("revalidates") or record.get("repeats")
        approval = self.case and self.case["approval"]
        self.approval_id: str | None = approval["id"] if approval else record.get("under_approval")

    @lazy
    def now(self) -> datetime:
        return datetime.fromisoformat(self.time)

    @property
    def moment(self) -> int:
        return microseconds(self.now)

    @property
    def call_seq(self) -> int:
        return self.own.seq if self.own else self.seq

    @lazy
    def withheld(self) -> Withheld:
        return withheld_in(self.case, self.policy) if self.case else {}

    @lazy
    def plan(self) -> Plan:
        """With the entries of the session's seals."""
        assert self.case is not None
        call, session = self.case["call"], self.case["session"]
        plan = self.policy.plan(call["agent_id"], call["tool"])
        return plan.under(session["seals"]) if session and session["seals"] else plan

    def is_same_as(self, other: Made, books: Books, may_vary: Iterable[str] = ()) -> bool:
        """Whether it is that call, as far as both show: policies differ in what they redact."""
        assert self.made is not None
        unseen = {*may_vary, *other.withheld, *self.made.withheld}
        ours, theirs = (
            key_of(
                e.agent,
                e.user,
                e.session,
                {n: v for n, v in e.arguments.items() if n not in unseen},
            )
            for e in (self.made, other)
        )
        return ours == theirs and other.tool in books.names_of(self.policy, self.made.tool)

    def answers(self, *tags: str) -> Iterator[tuple[list[Any], Any]]:
        """The questions of these kinds that it put to the store, each with its answer."""
        return (each for each in self._answers if each[0][0] in tags)

    @lazy
    def _answers(self) -> list[tuple[list[Any], Any]]:
        return [(reload(q), it) for q, it in self.case["recalled"].items()] if self.case else []

    @lazy
    def table(self) -> FactTable:
        """The call, measured again. This is what ties a spend to the call's own arguments."""
        assert self.case is not None
        data = {**self.case, "recalled": dict(self._whole_answers())}
        case = case_from(data, self.policy)
        if case.recorded and case.call:
            # Any call may be said to have had a password. That must not hide what it spent.
            planned = plan_of(case, case.call).conditions
            shown = {e.key for e in planned if _is_shown_spend(e.condition.node, case.withheld)}
            case.recorded = {key: it for key, it in case.recorded.items() if key not in shown}
            case.lookups.source = _nothing_spent
        return measure(case, Leaves())

    def _whole_answers(self) -> Iterator[tuple[str, Any]]:
        assert self.case is not None
        for query, answer in self.case["recalled"].items():
            try:
                yield query, self.artifacts.listings.whole(answer)
            except NotLoggedError:
                self.lacks_calls = True


def _is_shown_spend(root: nodes.Node, withheld: Withheld) -> bool:
    if not isinstance(root, nodes.Spend) or reads_argument(root, withheld):
        return False
    return not any(
        e.has(nodes.Claim) or any(map(e.has, nodes.REMEMBERING)) for e in root.children()
    )


def _nothing_spent(query: Query[Any]) -> int:
    if isinstance(query, Spent):
        return 0
    raise Unusable("this was not looked up when the call was decided")
