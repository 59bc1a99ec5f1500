"""The store's answers as the audit log holds them, so that no record grows with the past.

An earlier call is named by its id, and a reader takes it from the record that allowed it. Its
result is logged once. A long list is logged as a change to the one that was last logged for the
same query.
"""

from collections.abc import Callable, Mapping
from functools import partial
from hashlib import blake2b
from typing import Any, NamedTuple, TypeAlias

from guard.common.cache import BoundedCache
from guard.engine.case import Case
from guard.store import Transaction, chain
from worldstate_providers.exact import encode_normalised

Content: TypeAlias = Callable[[str, str], Any]
"""Gives what the log holds under a kind and a name."""

_OWN = ("args", "agent", "user", "session")
"""What the record that allowed a call has of it."""
_LEFT_OUT = frozenset({"id", "result", *_OWN})
_MOST_INLINE_BYTES = 256
_LOOKED_BACK = 32
_REMEMBERED_BYTES = 32 * 1024 * 1024
_REMEMBERED_NAMES = 100_000


class NotLoggedError(ValueError):
    """A decision refers to something that no sound record before it holds."""


class ErasedError(NotLoggedError):
    """The record that held it is erased."""


class _Listing(NamedTuple):
    name: str | None
    items: list[bytes]


class Listings:
    """Shortens answers. The store drops what it hands over a second time."""

    def __init__(self) -> None:
        self._latest = BoundedCache[str, _Listing](_REMEMBERED_BYTES)
        self._logged = BoundedCache[str, bool](_REMEMBERED_NAMES)

    def shortened(
        self, case: Case, transaction: Transaction, entries: list[chain.Entry]
    ) -> dict[str, Any]:
        """Adds to `entries` the records that the shortened answers refer to."""
        found = dict(case.lookups.answers)
        for query, answer in case.lookups.answers.items():
            if type(answer) is list and answer:
                items = [self._item(each, transaction, entries) for each in answer]
                # Each session has its own answer to the same words.
                is_own = query == '["goal"]' or '"session":true' in query
                key = f"{query} {case.session.id}" if is_own and case.session else query
                found[query] = self._list(key, items, transaction, entries)
        return found

    def _item(self, item: Any, transaction: Transaction, entries: list[chain.Entry]) -> Any:
        if type(item) is not dict or "id" not in item or "args" not in item:
            return item
        call = {key: value for key, value in item.items() if key not in _LEFT_OUT}
        call["$call"] = item["id"]
        if item.get("unlogged"):  # Its own record went when release 0.1.0 started a new log.
            own = {key: item[key] for key in _OWN if key in item}
            self._add("call", item["id"], own, item["id"], entries)
        if (result := item.get("result")) is not None:
            # Keyed, because the name outlives an erased result and must not help to guess it.
            call["$result"] = name = transaction.digest(item["id"], result)[:32]
            self._add("result", name, result, item["id"], entries)
        elif "result" in item:
            call["result"] = None
        return call

    def _add(self, kind: str, name: str, content: Any, id: str, entries: list[chain.Entry]) -> None:
        if not self._logged.get(name):
            entries.append(entry := chain.named(kind, name, content, decision_id=id))
            entry.on_commit = partial(self._logged.put, name, True, 1)

    def _list(
        self, query: str, items: list[Any], transaction: Transaction, entries: list[chain.Entry]
    ) -> Any:
        texts = list(map(encode_normalised, items))
        if (size := sum(map(len, texts))) <= _MOST_INLINE_BYTES:
            return items
        base, earlier = self._latest.get(query) or _longest_logged(texts, transaction)
        if texts == earlier:
            return {"$listing": base}
        start = _common(texts, earlier)
        end = _common(texts[start:][::-1], earlier[start:][::-1])
        between, name = items[start : len(items) - end], _name(_hash_of(texts), transaction)
        change = {"of": base if start or end else None, "first": start, "last": end}
        entries.append(entry := chain.named("listing", name, {**change, "items": between}))
        size += len(query) + 50 * len(texts)
        entry.on_commit = partial(self._latest.put, query, _Listing(name, texts), size)
        return {"$listing": name}


def _longest_logged(texts: list[bytes], transaction: Transaction) -> _Listing:
    """What another process has logged of the list, before its last few items came."""
    first = max(len(texts) - _LOOKED_BACK, 0)
    hash, lengths = _hash_of(texts[:first]), {}
    for length in range(first + 1, len(texts)):
        hash.update(texts[length - 1] + b",")
        lengths[_name(hash, transaction)] = length
    found = transaction.logged_among(list(lengths)) if lengths else ()
    name = max(found, key=lengths.__getitem__, default=None)
    return _Listing(name, texts[: lengths[name]] if name else [])


def _hash_of(texts: list[bytes]) -> blake2b:
    return blake2b(b",".join([*texts, b""]))


def _name(hash: blake2b, transaction: Transaction) -> str:
    return transaction.digest("listing", hash.hexdigest())[:32]


def _common(ours: list[bytes], theirs: list[bytes]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
    return next(differing, min(len(ours), len(theirs)))


class ListingReader:
    """Gives back the answers as they were."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._lists = BoundedCache[str, list[Any]](_REMEMBERED_BYTES)

    def whole(self, answer: Any) -> Any:
        answer = self.items(answer)
        return list(map(self._item, answer)) if type(answer) is list else answer

    def items(self, answer: Any) -> Any:
        """With each earlier call still named by its id."""
        is_named = type(answer) is dict and "$listing" in answer
        return self._list(answer["$listing"]) if is_named else answer

    def _list(self, wanted: str) -> list[Any]:
        changes: dict[str, Any] = {}
        name = wanted
        while name and self._lists.get(name) is None:
            if name in changes:  # It was logged again after its first record was archived.
                raise NotLoggedError(f"no sound record before it holds the listing {name[:32]}")
            changes[name] = self._content("listing", name)
            name = changes[name]["of"]
        items = [*(self._lists.get(name) or ())]
        for change in reversed(changes.values()):
            items[change["first"] : max(len(items) - change["last"], 0)] = change["items"]
        self._lists.put(wanted, items, 1 + sum(len(e) if type(e) is str else 400 for e in items))
        return items

    def _item(self, item: Any) -> Any:
        if type(item) is not dict or "$call" not in item:
            return item
        call = {key: value for key, value in item.items() if not key.startswith("$")}
        if "$result" in item:
            call["result"] = self._content("result", item["$result"])
        call |= {"id": item["$call"], **self._content("call", item["$call"])}
        return dict(sorted(call.items()))


def listed_as(case: Mapping[str, Any]) -> dict[str, Any]:
    """What a listed call takes from the case that its own record holds."""
    call, session = case["call"], case["session"]
    own = {
        "args": call["arguments"],
        "agent": call["agent_id"],
        "session": session and session["id"],
    }
    return own | ({"user": call["user"]} if call["user"] else {})
