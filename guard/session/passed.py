"""What a session's calls have handed to their tools, and whether a value is among it."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from operator import mod
from typing import Any

from guard.common.errors import LimitError
from guard.common.lanes import Lane, lane_for, needs
from guard.common.lazy import lazy
from guard.common.limits import Limits
from guard.conditions.tokens import canonical, goal_text, leaves
from guard.session import echoes
from guard.session.secrecy import is_forgotten
from guard.session.sessions import StoredSession, goal_of
from guard.session.sketches import Sketch, hashes
from guard.store import Transaction, rows
from guard.store.keys import Key
from worldstate_providers.exact import Data

_MOST_SUSPECTS = 50
_CHARACTERS_PER_STEP = 1024
_COST_OF_A_LINE, _COST_OF_A_SKETCH = 64, 256
_LONGEST_SOUGHT = 64
_SCANS_PER_INDEXING = 64
_GRAM, _SLOTS_PER_GRAM = 8, 16


def passed_text(
    transaction: Transaction, key: Key, visible: Mapping[str, Data], hidden: list[Data]
) -> Callable[[], str]:
    """Gives all that a call handed to its tool, in a form that can be searched."""
    if not hidden:
        return partial(_searchable, visible, ())
    unseen = set(_texts(hidden))
    words = {word for text in _passed(visible) for word in echoes.words_of(text)}
    secrets = {part for text in unseen for part in echoes.parts_of_secret(text)}
    secrets.update(*(echoes.outline_of_phrase(text, words) for text in unseen))
    lines = [_hidden(transaction, key, part) for part in secrets]
    if runs := set().union(*map(echoes.long_runs, unseen)):
        lines.append(Sketch.of(runs, key.secret or transaction.salt).line())
    return partial(_searchable, visible, [*lines, rows.KEY_LINE + key.fingerprint])


def _searchable(visible: Mapping[str, Data], digests: Iterable[str]) -> str:
    return "\n".join([*map(echoes.searchable, dict.fromkeys(_passed(visible))), *digests])


class Passed:
    """Searches a session's passed texts for the values that one decision asks about.

    It scans them for the first few, and indexes them for the rest, so that its work is linear.
    """

    def __init__(self, transaction: Transaction, session: StoredSession, limits: Limits) -> None:
        self._transaction, self._session = transaction, session
        self._most_work, self._work = limits.measuring_steps * _CHARACTERS_PER_STEP, 0
        self._index: _Index | None = None
        self._sources: dict[int, dict[str, list[str]]] = {}
        self._of_goal: dict[str, bool] = {}

    @lazy
    def _lines(self) -> list[tuple[int, str]]:
        """Each with its call's seq."""
        texts = self._transaction.passed(self._session.uid)
        needs(lane_for(sum(len(text) for _, text in texts) // _COST_OF_A_LINE))
        return [(seq, line) for seq, text in texts for line in text.split("\n")]

    @lazy
    def _size(self) -> int:
        return _size_of(self._lines)

    @lazy
    def _secrets(self) -> dict[str, set[int]]:
        """The calls that have each digest."""
        found = defaultdict[str, set[int]](set)
        for seq, line in self._lines:
            if line[4:5] == "#":
                found[line].add(seq)
        return found

    @lazy
    def _keys(self) -> dict[str, int]:
        """The fingerprint of each key that the digests are under, with the first call to use it."""
        lines = (line for line in self._secrets if line.startswith(rows.KEY_LINE))
        return {line.removeprefix(rows.KEY_LINE): min(self._secrets[line]) for line in lines}

    @lazy
    def _sketches(self) -> list[tuple[int, Sketch]]:
        """Each with the first call to have it."""
        return [(min(seqs), it) for e, seqs in self._secrets.items() if (it := Sketch.read(e))]

    @lazy
    def _first_erased(self) -> int | None:
        return min((seq for seq, line in self._lines if line == rows.ERASED_LINE), default=None)

    def is_erased(self, last_call: int) -> bool:
        return self._first_erased is not None and self._first_erased <= last_call

    def holds(self, value: str, last_call: int) -> bool:
        for name in (name for name, first in self._keys.items() if first <= last_call):
            key = self._transaction.keys.named(name)
            if not (key or is_forgotten(self._transaction, name)):
                raise self._transaction.keys.missing()
            if not key or self._may_be_in_secret(key, value, last_call):
                return True
        calls, carriers = set[int](), set[str]()
        for sign in echoes.signs(value):
            for seq, line in (
                e for e in self._candidates(sign) if sign in e[1] and e[0] <= last_call
            ):
                calls.add(seq)
                carriers.update(texts := self._sources_of(seq, line))
                # Looking up the user's own "John Smith" does not spoil the handle john.smith.
                is_many = max(len(calls), len(carriers)) > _MOST_SUSPECTS
                if is_many or not all(map(self._is_of_goal, texts)):
                    return True
        return False

    def _may_be_in_secret(self, key: Key, value: str, last_call: int) -> bool:
        """True wherever the text itself would have spoilt the value, and seldom elsewhere."""

        def calls_with(*parts: str) -> set[int]:
            found = (self._secrets.get(_hidden(self._transaction, key, e), ()) for e in parts)
            calls = set[int]().union(*found)
            self._spend(_COST_OF_A_LINE * len(calls))
            return calls

        calls = calls_with(echoes.skeleton(value))
        if not echoes.is_distinctive(value, as_words=True):
            words = sorted(set(echoes.words_of(value)))
            each = [calls_with(*echoes.outlines(word)) for word in words]
            calls.update(set.intersection(*each) if each else ())
        for run in echoes.long_runs(value) if echoes.is_distinctive(value) else ():
            self._spend(_COST_OF_A_SKETCH * len(self._sketches))
            sought = hashes([run[:_LONGEST_SOUGHT]], key.secret or self._transaction.salt)
            calls.update(seq for seq, sketch in self._sketches if sketch.may_hold(sought))
        return any(seq <= last_call for seq in calls)

    def _candidates(self, sign: str) -> Sequence[tuple[int, str]]:
        if self._index is None and self._work > _SCANS_PER_INDEXING * self._size:
            needs(Lane.HEAVY)
            self._index = _Index(self._lines)
        found = self._index.candidates(sign) if self._index else self._lines
        self._spend(self._size if found is self._lines else _size_of(found))
        return found

    def _sources_of(self, seq: int, line: str) -> list[str]:
        """The call's own texts behind a line. Only the line is known of a digest."""
        if seq not in self._sources:
            self._sources[seq] = found = defaultdict[str, list[str]](list)
            call = self._transaction.get(rows.CALLS, seq)
            for text in dict.fromkeys(_passed(call.body["args"])) if call else ():
                needs(lane_for(len(text)))
                found[echoes.searchable(text)].append(text)
        return self._sources[seq][line]

    def _is_of_goal(self, text: str) -> bool:
        if text not in self._of_goal:
            self._of_goal[text] = goal_text(self._goal).has(text)
        return self._of_goal[text]

    @lazy
    def _goal(self) -> tuple[str, ...]:
        return tuple(goal_of(self._transaction, self._session))

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > self._most_work:
            raise LimitError("searching the session's earlier arguments takes too many steps")


class _Index:
    """Rules out most of the lines that can't hold a sign."""

    def __init__(self, lines: list[tuple[int, str]]) -> None:
        self._lines, self._by_word = lines, defaultdict[str, list[tuple[int, str]]](list)
        for each in lines:
            for word in set(_words(each[1])):
                self._by_word[word].append(each)
        # A sign with no space in it may start anywhere, so a Bloom filter has each run of bytes.
        bare = "".join(line.partition("=")[2] for _, line in lines).encode()
        self._filter = bytearray(_SLOTS_PER_GRAM * len(bare) + 1)
        deque(map(self._filter.__setitem__, self._slots(bare), repeat(1)), maxlen=0)

    def candidates(self, sign: str) -> Sequence[tuple[int, str]]:
        if sign[0] in " =":
            found = (self._by_word.get(word, []) for word in _words(sign))
            return min(found, key=len, default=self._lines)
        return self._lines if all(map(self._filter.__getitem__, self._slots(sign.encode()))) else ()

    def _slots(self, text: bytes) -> Iterator[int]:
        view = memoryview(text)
        for start in range(min(_GRAM, len(text) - _GRAM + 1)):
            grams = view[start : len(text) - (len(text) - start) % _GRAM].cast("Q")
            yield from map(mod, grams, repeat(len(self._filter)))


def _size_of(lines: Sequence[tuple[int, str]]) -> int:
    return sum(len(line) + _COST_OF_A_LINE for _, line in lines)


def _words(text: str) -> list[str]:
    return text.replace("=", " ").split()


def _passed(arguments: Mapping[str, Any]) -> Iterator[str]:
    """An argument's name is the tool's own word, unless it is plainly an address."""
    return _texts([*leaves(dict.fromkeys(arguments)), *arguments.values()])


def _texts(value: Any) -> Iterator[str]:
    """Every value and every key, as text."""
    if isinstance(value, (dict, list)):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None:
        yield value if isinstance(value, str) else canonical(value)


def _hidden(transaction: Transaction, key: Key, skeleton: str) -> str:
    """In groups too short for a sign to match by chance."""
    digest = key.over(transaction.digest("passed", skeleton))
    return "#".join(digest[at : at + 4] for at in range(0, 32, 4))
