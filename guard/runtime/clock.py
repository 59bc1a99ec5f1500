"""The gate's time. It runs backwards only to undo a leap ahead, and then revives nothing."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from weakref import WeakKeyDictionary

from guard.engine.case import Fault
from guard.engine.evaluation import Evaluation
from guard.engine.reads import grounds_read
from guard.policy.model import Policy
from guard.session.dates import FAR, Doubts, Leap
from guard.store import Store, Transaction, microseconds, rows
from worldstate_providers.exact import dumps, reload

_TOLERATED_STEP = timedelta(minutes=1)
_STEP_DOUBTED_SECONDS = 3600
_SKEW_TRUSTED_SECONDS = 60
_LONGEST_DOUBT = timedelta(days=30)
_NEVER = datetime.fromtimestamp(0, UTC)
_NO_TIME = timedelta()
_READS_DATES = WeakKeyDictionary[Policy, bool]()
_LAST = datetime(9999, 1, 1, tzinfo=UTC)


class Clock:
    """When its source steps back, it stands still until the source has caught up.

    Nothing expires meanwhile, so a call that rests on an expiry must wait. But a source that leaps
    ahead, and soon comes back to no earlier than it leapt from, has been put right.
    """

    def __init__(self, source: Callable[[], datetime] | None, store: Store) -> None:
        """With no `source` it reads the system's clock, whose latest time the store remembers."""
        self.may_step_back = False
        self.doubts = Doubts()
        self.is_unsure = False
        """Whether `doubt` may have anything to say."""
        self._store, self._source = store, source or self._system_time
        self._latest, self._behind = _NEVER, _NO_TIME
        self._calm_until = _NEVER
        """Until then, a reading that goes forward has nothing to be weighed against."""
        self._started_at, self._read_at = time.time() - time.monotonic(), time.monotonic()
        self._asleep, self._stepped, self._stepped_at = _time_asleep(), _NO_TIME, 0.0
        self._skew = _NO_TIME if source else self._skew_from_server()
        self._skewed_at = self._read_at
        self._is_stored, self._stored_second = source is None and store.is_durable, 0
        self._stored_doubts: object = None
        self._abandoned_second = 0
        if self._is_stored:
            with store.reading() as reader:
                self._recall(reader)

    def __call__(self) -> datetime:
        now, latest = self._source(), self._latest
        if not latest <= now < self._calm_until:
            return now if self.may_step_back else self._weighed(now, latest)
        self._latest = now
        return now

    def _weighed(self, now: datetime, latest: datetime) -> datetime:
        doubts, back = self.doubts, microseconds(latest) - microseconds(now)
        if now - latest > FAR:
            self._leap(latest, now)
        elif latest - now > _TOLERATED_STEP:
            earliest, far = microseconds(now + _TOLERATED_STEP), FAR // timedelta.resolution
            for place, (start, end, _) in enumerate(doubts.leaps):
                if start <= earliest and back > min(far, (end - start) // 2):
                    self._abandoned_second = int(latest.timestamp())
                    doubts.leaps, latest = doubts.leaps[:place], now
                    break
        latest = self._latest = max(now, latest)
        at = microseconds(latest)
        doubts.leaps = tuple(each for each in doubts.leaps if each.believed_at > at)
        if min(doubts.lapsed, default=at) < (past := doubts.surely_past(latest)):
            doubts.lapsed = frozenset(each for each in doubts.lapsed if each >= past)
        self._behind = behind = latest - now if latest - now > _TOLERATED_STEP else _NO_TIME
        doubts.lag = max(self._stepped, behind if behind <= FAR else _NO_TIME)
        self.is_unsure = bool(behind or doubts.lapsed or any(each.start for each in doubts.leaps))
        waits = [timedelta(microseconds=each.believed_at - at) for each in doubts.leaps]
        self._calm_until = (
            _NEVER if behind or doubts.lag else min(latest, _LAST) + min([FAR, *waits])
        )
        return latest

    def _leap(self, start: datetime, end: datetime) -> None:
        """A first reading has nothing to be compared with, and is doubted only briefly."""
        doubt = _TOLERATED_STEP if start == _NEVER else min((end - start) / 10, _LONGEST_DOUBT)
        self.doubts.leaps += (Leap(*map(microseconds, (start, end, min(end, _LAST) + doubt))),)

    def doubt(self, evaluation: Evaluation) -> list[Fault]:
        """The fault of a decision that depends on the time, while that isn't known."""
        if self._behind and _depends_on_time(evaluation, is_far_behind=self._behind > FAR):
            until = self._latest.astimezone(UTC).isoformat(timespec="seconds")
            message = f"the clock has stepped back, and this call must wait until it shows {until}"
            return [Fault("gate_error", message)]
        now, ends = microseconds(self._latest), map(microseconds, _deadlines(evaluation))
        if [end for end in ends if self.doubts.has_passed(end, now) and end > now]:
            return [Fault("gate_error", "a claim expired before the clock was put back")]
        return []

    def remember(self, transaction: Transaction) -> None:
        """Tell the processes that start later, at most once a second."""
        if not self._is_stored:
            return
        second, doubts = int(self._latest.timestamp()), (self.doubts.leaps, self.doubts.lapsed)
        if second == self._stored_second and doubts == self._stored_doubts:
            return
        if (_setting(transaction, "clock") or 0) <= max(second, self._abandoned_second):
            transaction.put(rows.SETTINGS, rows.Setting("clock", str(second)))
            # Again and again while there are any, since a transaction may not be committed.
            if any(doubts) or doubts != self._stored_doubts:
                said = dumps({"leaps": doubts[0], "lapsed": sorted(doubts[1])})
                transaction.put(rows.SETTINGS, rows.Setting("clock_doubts", said))
        self._stored_second, self._stored_doubts = second, doubts

    def _recall(self, reader: Transaction) -> None:
        self._latest = datetime.fromtimestamp(_setting(reader, "clock") or 0, UTC)
        if said := _setting(reader, "clock_doubts"):
            self.doubts.leaps = tuple(Leap(*each) for each in said["leaps"])
            self.doubts.lapsed = frozenset(said["lapsed"])
            self._stored_doubts = self.doubts.leaps, self.doubts.lapsed
        elif self._latest > _NEVER:  # Release 0.1.0 didn't say how it came by its time.
            self._leap(_NEVER, self._latest)

    def _system_time(self) -> datetime:
        """The monotonic clock shows a step, even one that is shorter than a pause between calls."""
        started_at = time.time() - (elapsed := time.monotonic())
        # It may be the server's clock that was wrong, and has been put right.
        is_due = self._skew and elapsed - self._skewed_at > _SKEW_TRUSTED_SECONDS
        if is_due or abs(started_at - self._started_at) > 1 or elapsed - self._read_at > 3600:
            self._after_pause(started_at, elapsed)
        self._started_at, self._read_at = started_at, elapsed
        if self._stepped and elapsed - self._stepped_at > _STEP_DOUBTED_SECONDS:
            self._stepped = _NO_TIME
        return datetime.now(UTC) + self._skew if self._skew else datetime.now(UTC)

    def _after_pause(self, started_at: float, elapsed: float) -> None:
        skew, asleep = self._skew_from_server(), _time_asleep()
        unstepped = self._started_at + elapsed + max(0, asleep - self._asleep)
        expected = datetime.fromtimestamp(unstepped, UTC) + self._skew
        now = datetime.fromtimestamp(started_at + elapsed, UTC) + skew
        self._skew, self._skewed_at, self._asleep, self._calm_until = skew, elapsed, asleep, _NEVER
        if self._latest == _NEVER:
            self._leap(_NEVER, expected)
        if abs(step := now - expected) > _TOLERATED_STEP:
            self._stepped, self._stepped_at = max(self._stepped + step, _NO_TIME), elapsed
        if step > _TOLERATED_STEP and now > self._latest:
            self._leap(max(self._latest, expected), now)
        self._latest = max(self._latest, expected, now)

    def _skew_from_server(self) -> timedelta:
        """Nodes that share a server go by its clock, so one whose own is wrong does no harm."""
        theirs = self._store.time()
        skew = timedelta(seconds=0 if theirs is None else theirs - time.time())
        return skew if abs(skew) > _TOLERATED_STEP else _NO_TIME


def _time_asleep() -> float:
    """The monotonic clock stops while the machine is suspended, which is no step."""
    if sys.platform == "win32":
        return 0
    clock = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
    return time.clock_gettime(clock) - time.monotonic()


def _setting(transaction: Transaction, name: str) -> Any:
    return reload(row.value) if (row := transaction.get(rows.SETTINGS, name)) else None


def can_expire(evaluation: Evaluation) -> bool:
    """Whether the mere passing of time could take an allow away. It only frees a budget."""
    case, plan = evaluation.case, evaluation.table.plan
    if (case.session and case.session.seals) or (plan and plan.reads_clock):
        return True
    if plan and plan.reads_history and _reads_dates(case.policy):
        return True
    return any(_deadlines(evaluation))


def _reads_dates(policy: Policy) -> bool:
    """Whether a condition may read when an earlier call was made."""
    if (found := _READS_DATES.get(policy)) is None:
        names_one = policy.remembered and re.search(
            r"\b(?:age|time|within)\b", dumps(policy.source.data)
        )
        found = _READS_DATES[policy] = bool(policy.spec.seal_keys or names_one)
    return found


def _deadlines(evaluation: Evaluation) -> Iterator[datetime]:
    """When each of the claims that were read stops counting."""
    world = evaluation.case.world
    for ground in grounds_read(evaluation):
        declared = world.vocabulary.declarations.get(ground.atom[0])
        for _, claim in world.claims(ground.atom):
            if claim.expires_at:
                yield claim.expires_at
            if declared and declared.max_age is not None and claim.observed_at:
                yield claim.observed_at + min(declared.max_age, _LAST - claim.observed_at)


def _depends_on_time(evaluation: Evaluation, *, is_far_behind: bool) -> bool:
    """Whether it reads the time, or an allow would leave a date that matters to later calls.

    A spend that is dated up to a day ahead only counts for that much longer.
    """
    policy, call = evaluation.case.policy, evaluation.case.call
    is_stateful = call is not None and policy.plan(call.agent_id, call.tool).is_stateful
    if is_stateful and (is_far_behind or _reads_dates(policy)):
        return True
    return evaluation.reason == "approval_required" or can_expire(evaluation)
