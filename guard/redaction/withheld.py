"""The places in a call's arguments from which something was withheld.

They form a tree with the shape of the arguments, such as `{"items": {"0": {"card": "removed"}}}`.
A list of paths would repeat a long key for everything beneath it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias

from worldstate_providers.spelling import plain_text

Withheld: TypeAlias = Mapping[str, Any]
"""By key or index, another tree or one of the three words below."""

REMOVED = "removed"
"""The key is left out of its object."""
MASKED = "masked"
"""The secret had no key of its own, and `MASK` stands in its place."""
COPY = "copy"
"""A secret from another place was repeated here, and `MASK` stands in its place."""
MASK = "[redacted]"

_MOST_LISTED, _LONGEST_KEY = 100, 100


def whole(names: Iterable[str]) -> Withheld:
    """These top-level arguments."""
    return dict.fromkeys(names, REMOVED)


def touches(withheld: Withheld, keys: Sequence[str]) -> bool:
    """Whether something at, in or around these keys is withheld, in any case of them."""
    if not keys:
        return bool(withheld)
    wanted = plain_text(keys[0])
    return any(
        MASK in key  # The key was a copy of a secret, and may have been any.
        or (plain_text(key) == wanted and (isinstance(inner, str) or touches(inner, keys[1:])))
        for key, inner in withheld.items()
    )


def ways(withheld: Withheld) -> set[str]:
    """Which of the three words the tree has."""
    return {
        way
        for inner in withheld.values()
        for way in ([inner] if isinstance(inner, str) else ways(inner))
    }


def last_keys(withheld: Withheld) -> Iterator[str]:
    """The key or index at which each path ends."""
    for key, inner in withheld.items():
        yield from [key] if isinstance(inner, str) else last_keys(inner)


def filled(shown: Any, withheld: Withheld | str, filler: Any, only: str | None = None) -> Any:
    """The shown value with `filler` at each place, or at each that was withheld in one way."""
    if isinstance(withheld, str):
        return filler if only in (None, withheld) else shown
    if isinstance(shown, list):
        return [
            filled(item, withheld[str(at)], filler, only) if str(at) in withheld else item
            for at, item in enumerate(shown)
        ]
    if not isinstance(shown, dict):
        return shown
    return shown | {key: filled(shown.get(key), at, filler, only) for key, at in withheld.items()}


def originals(value: Any, withheld: Withheld | str) -> Iterator[Any]:
    """What stood at each place in the real arguments."""
    if isinstance(withheld, str) or any(MASK in key for key in withheld):
        yield value
        return
    for key, inner in withheld.items():
        yield from originals(value[int(key) if isinstance(value, list) else key], inner)


def listed(withheld: Withheld) -> list[str]:
    """The paths, for people. Past a hundred, only the arguments that they are in."""
    paths = list(islice(_paths(withheld, ""), _MOST_LISTED + 1))
    return sorted(withheld if len(paths) > _MOST_LISTED else paths)


def _paths(withheld: Withheld, start: str) -> Iterator[str]:
    for key, inner in withheld.items():
        step = key if not start else f"[{key}]" if key.isdigit() else f".{key[:_LONGEST_KEY]}"
        if isinstance(inner, str):
            yield start + step
        else:
            yield from _paths(inner, start + step[:_LONGEST_KEY])
