"""The store as it would be after some calls. Each look at it is a transaction never committed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any

from msgspec.structs import replace

from guard.common.lazy import lazy
from guard.engine.evaluation import Evaluation, measure
from guard.engine.explain.trial import SUPPOSED
from guard.engine.lookups import Lookups, Query
from guard.engine.redaction import redact
from guard.session.ledger import Ledger
from guard.session.results import allowed_call, settle
from guard.session.sessions import Sessions, StoredSession
from guard.store import Store, Transaction, Unprepared

_FEW_LOOKUPS = 16


class Scratch:
    """A store in memory is locked for one lookup at a time, so no decision waits for long."""

    def __init__(
        self,
        store: Store,
        clock: Callable[[], datetime],
        refused: Evaluation,
        made: tuple[tuple[Evaluation, Evaluation], ...] = (),
    ) -> None:
        self._store, self._clock, self._refused, self._made = store, clock, refused, made
        self._case, self.recall = refused.case, Lookups(self._look_up)
        self._kept: Transaction | None = None
        """A database's transaction holds nothing open, so one serves every lookup."""

    def after(self, allowed: Evaluation) -> "Scratch":
        """With this call made too, and recorded as a success without a result."""
        made = (*self._made, (allowed, redact(allowed)))
        return Scratch(self._store, self._clock, self._refused, made)

    def with_answers_on_file(self, evaluation: Evaluation) -> Evaluation:
        case = evaluation.case
        case.lookups.close()  # A further lookup would wait for this very transaction.
        now = self._clock() + (case.world.now - self._case.world.now)
        with self._transaction() as transaction:
            ledger = Ledger(transaction, case, self.session, now)
            is_allowed = evaluation.decision == "allow"  # Perhaps by a supposed approval.
            return (ledger.with_rejection if is_allowed else ledger.with_answers)(evaluation)

    @lazy
    def session(self) -> StoredSession | None:
        session = None
        if view := self._case.session:
            with self._store.reading() as transaction:
                session = Sessions(transaction, self._case.policy, self._clock()).use(view.id)
        return session

    def _look_up(self, query: Query[Any]) -> object:
        while True:
            try:
                with self._transaction() as transaction:
                    ledger = Ledger(transaction, self._case, self.session, self._clock())
                    # A search that asks so much is going through one of the call's lists.
                    if len(self.recall.answers) == _FEW_LOOKUPS:
                        transaction.prefetch(partial(self._measure, ledger))
                    return _without_supposed_results(query.put_to(ledger))
            except Unprepared as unprepared:
                self._kept = None
                unprepared.job(self._store)

    def _measure(self, ledger: Ledger) -> None:
        measure(replace(self._case, lookups=ledger.recall()), self._refused.solver)

    @contextmanager
    def _transaction(self) -> Iterator[Transaction]:
        if self._kept:
            yield self._kept
            return
        session, now = self.session, self._clock()
        with self._store.reading() as transaction:
            for number, (full, shown) in enumerate(self._made):
                id = f"{SUPPOSED}{number}"
                Ledger(transaction, full.case, session, now).reserve(full, shown, id)
                call = allowed_call(transaction, id)
                settle(transaction, call, "succeeded", None, None, now, None, self._case.policy)
            self._kept = transaction if self._store.is_durable else None
            yield transaction


def _without_supposed_results(answer: Any) -> Any:
    """Nobody knows what a call will return, and null would pass for a result."""
    for call in answer if type(answer) is list else ():
        if type(call) is dict and "result" in call and call["id"].startswith(SUPPOSED):
            call["unkept"] = True
    return answer
