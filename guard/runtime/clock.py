"""The gate's time, which never runs backwards: that would revive whatever had expired."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from guard.engine.case import Fault
from guard.engine.evaluation import Evaluation
from guard.engine.reads import grounds_read
from guard.store import Store, Transaction, rows

_TOLERATED_STEP = timedelta(minutes=1)


class Clock:
    """When its source steps back, it stands still until the source has caught up.

    Nothing expires meanwhile, so after a large step a call that depends on the time must wait.
    """

    def __init__(self, source: Callable[[], datetime] | None, store: Store) -> None:
        """With no `source` it reads the system's clock, whose latest time the store remembers."""
        self.may_step_back = False
        self.is_behind = False
        self._source = source or self._system_time
        self._latest = datetime.min.replace(tzinfo=UTC)
        self._started_at = time.time() - time.monotonic()
        self._is_stored, self._stored_second = source is None and store.is_durable, 0
        if self._is_stored:
            with store.reading() as reader:
                self._stored_second = _stored_second(reader)
            self._latest = datetime.fromtimestamp(self._stored_second, UTC)

    def __call__(self) -> datetime:
        now, latest = self._source(), self._latest
        if now >= latest or self.may_step_back:
            self._latest, self.is_behind = now, False
            return now
        self.is_behind = latest - now > _TOLERATED_STEP
        return latest

    def doubt(self, evaluation: Evaluation) -> list[Fault]:
        """The fault of a decision that depends on the time, while that isn't known."""
        latest = self()
        if not self.is_behind or not _depends_on_time(evaluation):
            return []
        until = latest.astimezone(UTC).isoformat(timespec="seconds")
        message = f"the clock has stepped back, and this call must wait until it shows {until}"
        return [Fault("gate_error", message)]

    def remember(self, transaction: Transaction) -> None:
        """Tell the processes that start later, at most once a second."""
        if self._is_stored and (second := int(time.time())) > self._stored_second:
            if second > _stored_second(transaction):
                transaction.put(rows.SETTINGS, rows.Setting("clock", str(second)))
            self._stored_second = second

    def _system_time(self) -> datetime:
        # A step may be shorter than the time since the last reading, and then only this shows it.
        started_at = time.time() - (elapsed := time.monotonic())
        if started_at < self._started_at - 1:
            unstepped = datetime.fromtimestamp(self._started_at + elapsed, UTC)
            self._latest = max(self._latest, unstepped)
        self._started_at = started_at
        return datetime.now(UTC)


def can_expire(evaluation: Evaluation) -> bool:
    """Whether the mere passing of time could take an allow away. It only frees a budget."""
    case, plan, world = evaluation.case, evaluation.table.plan, evaluation.case.world
    # An earlier call has an `age`.
    if (case.session and case.session.seals) or (plan and (plan.reads_clock or plan.reads_history)):
        return True
    for ground in grounds_read(evaluation):
        declared = world.vocabulary.declarations.get(ground.atom[0])
        is_dated = declared is not None and declared.max_age is not None
        if is_dated or any(claim.expires_at for _, claim in world.claims(ground.atom)):
            return True
    return False


def _stored_second(transaction: Transaction) -> int:
    return int(row.value) if (row := transaction.get(rows.SETTINGS, "clock")) else 0


def _depends_on_time(evaluation: Evaluation) -> bool:
    """Whether it reads the time, or an allow would leave a date that later calls read."""
    policy, call = evaluation.case.policy, evaluation.case.call
    is_stateful = call is not None and policy.plan(call.agent_id, call.tool).is_stateful
    return is_stateful or evaluation.reason == "approval_required" or can_expire(evaluation)
