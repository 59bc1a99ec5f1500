"""Indexes the claims that a source gives, away from quick calls if they are many."""

import threading

from guard.claims.index import ClaimIndex
from guard.claims.vocabulary import Vocabulary
from guard.common.forking import PerProcess
from guard.common.lanes import Lane, lane_for, needs
from worldstate_providers import WorldState

_BYTES_A_CLAIM = 100


def lane_for_claims(count: int) -> Lane:
    return lane_for(_BYTES_A_CLAIM * count)


class Indexer:
    """Indexes each state of one source once, however many calls are waiting for it."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._last: tuple[WorldState, ClaimIndex] | None = None
        self._lock = PerProcess(threading.Lock)

    def of(self, state: WorldState, vocabulary: Vocabulary) -> ClaimIndex:
        if not ((last := self._last) and last[0] is state):
            needs(max(Lane.THREAD, lane_for_claims(len(state.all_claims()))))
            with self._lock():
                if not ((last := self._last) and last[0] is state):
                    index = ClaimIndex(state.all_claims(), vocabulary, self._origin)
                    last = self._last = state, index
        return last[1]
