"""The calls that this process remembers better than its store does."""

from datetime import datetime
from itertools import count

from msgspec import Struct, json, structs

from guard.common.cache import BoundedCache
from guard.common.limits import Limits
from guard.engine.case import Case, SessionView
from guard.engine.lookups import Lookups
from guard.engine.redaction import Secrets, split_call
from guard.engine.request import DecideRequest, Request, read_case, read_request
from guard.engine.usual import UsualRequest
from guard.policy.model import Policy
from guard.runtime.outcome import Outcome
from guard.store import MemoryStore, Store
from worldstate_providers.exact import Parsed, reload

_MOST_NEEDED_BYTES = 32 * 1024 * 1024
_MOST_OTHER_BYTES = 8 * 1024 * 1024
_OVERHEAD_BYTES = 8 * 1024
_BYTES_PER_RECALLED = 512
_pack = json.Encoder(decimal_format="number").encode


class _Packed(Struct, gc=False):
    """A case that owes nothing to a source. As objects, it would slow down every later call."""

    data: bytes
    """The request, and what the store added to it."""
    policy: Policy
    limits: Limits
    now: datetime


class _Call(Struct, gc=False):
    serial: int
    decision_id: str
    redacted: Case | _Packed
    unredacted: Case | _Packed | None


class RecentCalls:
    """Keeps the allowed calls that a result or a revalidation needs, and the latest decisions.

    A call is needed if it has redacted arguments, which no store may hold, or if writing it down
    was put off because nothing will look it up. No other decision ever takes its place. The others
    are kept only where there is no audit log, for trying drafts on.
    """

    def __init__(self, store: Store) -> None:
        self._needed = BoundedCache[str, _Call](_MOST_NEEDED_BYTES)
        self._others = BoundedCache[int, _Call](_MOST_OTHER_BYTES)
        self._keeps_latest = not store.is_durable
        # Drawn from the store's own numbers, a serial keeps a call's place in its history.
        self._serials = store.serials if isinstance(store, MemoryStore) else count()

    @property
    def has_forgotten(self) -> bool:
        return self._needed.has_forgotten

    def add(self, outcome: Outcome, size: int, *, is_needed: bool) -> None:
        if not (is_needed or self._keeps_latest):
            return
        case, context = outcome.redacted.case, outcome.context
        size += _OVERHEAD_BYTES
        kept: Case | _Packed = case
        if linked := outcome.redacted.table.linked:
            kept = structs.replace(case, recorded={**linked, **case.recorded})
        elif context and not (
            context.standing or context.gathering or case.faults or case.withheld
        ):
            kept = _packed(context.request, case)
        if type(kept) is _Packed:
            size = max(size, len(kept.data))
        if recalled := case.lookups.answers:
            lists = (each for each in recalled.values() if type(each) is list)
            size += _BYTES_PER_RECALLED * sum(map(len, lists))
        call = _Call(next(self._serials), outcome.decision_id, kept, None)
        if is_needed and not self._needed.get(call.decision_id):
            call.unredacted = kept if type(kept) is _Packed else outcome.unredacted.case
            self._needed.put(call.decision_id, call, size)
        elif self._keeps_latest:
            self._others.put(call.serial, call, size)

    def get(self, decision_id: str) -> Case | None:
        """An allowed call, with its secrets."""
        call = self._needed.get(decision_id)
        return _unpacked(call.unredacted) if call and call.unredacted else None

    def serial(self, decision_id: str) -> int:
        call = self._needed.get(decision_id)
        return call.serial if call else 0

    def secrets(self, decision_id: str) -> Secrets | None:
        """What was redacted from an allowed call. A packed one had nothing."""
        call = self._needed.get(decision_id)
        case = call and call.unredacted
        return Secrets(split_call(case).secrets) if isinstance(case, Case) else None

    def allowed_ids(self) -> list[str]:
        return [decision_id for decision_id, _ in self._needed.items()]

    def latest(self) -> list[tuple[str, Case]]:
        """Ids and redacted cases, newest first, as far back as none has been forgotten."""
        calls, since = list[_Call](), 0
        for cache in (self._needed, self._others):
            calls += (kept := [call for _, call in cache.items()])
            since = max(since, kept[0].serial if kept and cache.has_forgotten else 0)
        calls.sort(key=lambda call: -call.serial)
        return [(e.decision_id, _unpacked(e.redacted)) for e in calls if e.serial >= since]


def _packed(request: Request, case: Case) -> Case | _Packed:
    if type(request) is not UsualRequest:
        return case
    assert case.call is not None
    added = case.call.agent_id, case.call.user, case.session, case.approval, case.lookups.answers
    return _Packed(_pack((request, added)), case.policy, case.limits, case.world.now)


def _unpacked(kept: Case | _Packed) -> Case:
    if isinstance(kept, Case):
        return kept
    fields, (agent_id, user, session, approval, answers) = reload(kept.data)
    request, _ = read_request(DecideRequest, Parsed(fields, len(kept.data)), kept.limits)
    case = read_case(request, kept.policy, kept.limits, kept.now)
    assert case.call is not None
    case.call, case.approval = case.call._replace(agent_id=agent_id, user=user), approval
    case.session, case.lookups = session and SessionView(*session), Lookups()
    case.lookups.answers = answers
    return case
