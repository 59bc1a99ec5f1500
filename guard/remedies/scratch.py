"""The store as it would be after some calls. Each look at it is a transaction never committed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from guard.common.lazy import lazy
from guard.engine.case import Case
from guard.engine.evaluation import Evaluation
from guard.engine.lookups import Lookups, Query
from guard.engine.redaction import redact
from guard.session.ledger import Ledger
from guard.session.results import allowed_call, settle
from guard.session.sessions import Sessions, StoredSession
from guard.store import Store, Transaction, Unprepared


class Scratch:
    """A store in memory is locked for one lookup at a time, so no decision waits for long."""

    def __init__(
        self,
        store: Store,
        clock: Callable[[], datetime],
        case: Case,
        made: tuple[tuple[Evaluation, Evaluation], ...] = (),
    ) -> None:
        self._store, self._clock, self._case, self._made = store, clock, case, made
        self.recall = Lookups(self._look_up)

    def after(self, allowed: Evaluation) -> "Scratch":
        """With this call made too, and recorded as a success without a result."""
        made = (*self._made, (allowed, redact(allowed)))
        return Scratch(self._store, self._clock, self._case, made)

    def with_approval_on_file(self, evaluation: Evaluation) -> Evaluation:
        case = evaluation.case
        case.lookups.close()  # A further lookup would wait for this very transaction.
        now = self._clock() + (case.world.now - self._case.world.now)
        with self._transaction() as transaction:
            return Ledger(transaction, case, self.session, now).with_approval(evaluation)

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
                    return query.put_to(
                        Ledger(transaction, self._case, self.session, self._clock())
                    )
            except Unprepared as unprepared:
                unprepared.job(self._store)

    @contextmanager
    def _transaction(self) -> Iterator[Transaction]:
        session, now = self.session, self._clock()
        with self._store.reading() as transaction:
            for number, (full, shown) in enumerate(self._made):
                id = f"supposed{number}"
                Ledger(transaction, full.case, session, now).reserve(full, shown, id)
                call = allowed_call(transaction, id)
                settle(transaction, call, "succeeded", None, None, now, None, self._case.policy)
            yield transaction
