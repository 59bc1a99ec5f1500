"""Makes texts that a regular expression matches."""

import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from random import Random
from re import _parser  # type: ignore[attr-defined]  # The only parser that shows its tree.
from typing import Any

_TEXTS = 40
_MOST_TEXTS = 200
_LONGEST = 2000
_CHARACTERS = "xa1 ./-_A@:"
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


@lru_cache(maxsize=256)
def texts_matching(pattern: str) -> list[str]:
    """Guesses, the shortest first. Python reads nearly all of RE2's syntax in the same way."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = _parser.parse(pattern.replace(r"\z", r"\Z"))
    except (re.error, RecursionError, OverflowError):
        return re.findall(r"\w+", pattern)
    writer = _Writer()
    tries = range(min(_TEXTS + len(pattern) // 8, _MOST_TEXTS))
    return sorted(
        dict.fromkeys("".join(islice(writer.text(tree), _LONGEST)) for _ in tries), key=len
    )


class _Writer:
    def __init__(self) -> None:
        self._random, self._turns = Random(0), dict[int, int]()

    def text(self, tree: Any, most: int = _LONGEST) -> Iterator[str]:
        for code, part in tree:
            match code.name:
                case "LITERAL":
                    yield chr(part)
                case "ANY" | "NOT_LITERAL":
                    yield "y" if part == ord("x") else "x"
                case "IN":
                    yield self._member(part)
                case "SUBPATTERN":
                    yield from self.text(part[-1], most)
                case "BRANCH":
                    yield from self.text(self._in_turn(part[1]), most)
                case "MAX_REPEAT" | "MIN_REPEAT":
                    low, high, body = part
                    more = self._random.choice([0, 0, 0, 1, 1, high - low if high < 200 else 2])
                    for _ in range(count := min(low + more, high, most)):
                        yield from self.text(body, most // count)

    def _in_turn(self, branches: list[Any]) -> Any:
        """Mostly each in its turn, so that few texts cover them all."""
        turn = self._turns[id(branches)] = self._turns.get(id(branches), -1) + 1
        is_first_round = turn < len(branches)
        return branches[turn] if is_first_round else self._random.choice(branches)

    def _member(self, items: list[Any]) -> str:
        named = [
            chr(e if code.name == "LITERAL" else e[0]) for code, e in items if _is_spelled(code)
        ]
        is_negated = items[0][0].name == "NEGATE"
        fitting = [e for e in (*named, *_CHARACTERS) if _is_among(e, items) != is_negated] or ["~"]
        return fitting[0] if self._random.random() < 0.5 else self._random.choice(fitting)


def _is_spelled(code: Any) -> bool:
    return code.name in ("LITERAL", "RANGE")


def _is_among(character: str, items: list[Any]) -> bool:
    for code, part in items:
        if _is_spelled(code):
            low, high = (part, part) if code.name == "LITERAL" else part
            if low <= ord(character) <= high:
                return True
        elif code.name == "CATEGORY":
            is_member = re.match(_CATEGORIES[part.name.rpartition("_")[2]], character)
            if bool(is_member) != ("NOT" in part.name):
                return True
    return False
