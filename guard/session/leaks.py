"""The secrets that tools have returned in a session, of which only fingerprints are kept."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from guard.common.errors import InvalidInputError
from guard.common.lanes import lane_for, needs
from guard.common.lazy import lazy
from guard.redaction.copies import Carriers, texts_of
from guard.session.fingerprints import Finder, Fingerprint, fingerprint
from guard.session.provenance import holder_of, readings_of, values_at
from guard.session.secrecy import any_key, is_forgotten
from guard.session.sessions import StoredSession
from guard.store import Transaction, rows
from guard.store.keys import Key
from guard.store.rows import SecretsBody, StoredCall
from worldstate_providers.exact import Data

MOST_SECRETS = 10_000
NO_RESULT: Any = object()
"""The host has said how a call ended, but not what it returned."""


def expect(
    transaction: Transaction, session: StoredSession, call: StoredCall, paths: list[str]
) -> None:
    """Until its result is in, a call may have shown the agent secrets that are not yet known."""
    holder, expires = holder_of(session)
    body = SecretsBody(call=call.id, tool=call.body["tool"], paths=paths)
    transaction.put(rows.SECRETS, rows.Secrets(call.seq, holder, expires, body))


class HeldSecrets:
    """What one transaction can tell of the secrets that an agent has seen."""

    def __init__(self, transaction: Transaction, held: list[rows.Secrets]) -> None:
        self._transaction, self._held = transaction, held

    @classmethod
    def of(cls, transaction: Transaction, session: StoredSession) -> "HeldSecrets":
        return cls(transaction, transaction.find(rows.SECRETS_BY_HOLDER, holder_of(session)[0]))

    def summary(self, own_call: int) -> dict[str, Any]:
        """How many `calls` have returned secrets, and why there may be others, if there may."""
        doubts = (self._doubt(each) for each in self._held if each.seq != own_call)
        calls = sum(bool(each.body.get("known")) for each in self._held)
        return {"calls": calls, "doubt": next(filter(None, doubts), None)}

    def origin(self, value: Data) -> dict[str, str] | None:
        """The call that returned a secret which the value holds."""
        for digest in filter(None, (e.find(t) for e in self._finders for t in texts_of(value))):
            body = next(
                e.body for e in self._held for it in e.body.get("known", ()) if digest in it
            )
            return {"call": body["call"], "tool": body["tool"]}
        return None

    def carriers(self, value: Data) -> Carriers:
        """The texts, numbers and keys to hide, so that the value shows no secret."""
        groups = texts_of(value) if self._finders else ()
        return Carriers(text for e in self._finders for each in groups for text in e.carriers(each))

    def in_arguments(self, arguments: Mapping[str, Data]) -> Carriers:
        carriers = self.carriers(dict(arguments))
        if not carriers.isdisjoint(arguments):
            raise InvalidInputError("an argument's name holds a secret")
        return carriers

    def _doubt(self, held: rows.Secrets) -> str | None:
        body, tool = held.body, held.body["tool"]
        if unread := body.get("unread"):
            return f"the secrets of {tool} are not known: {unread}"
        if "known" in body:
            is_lost = body["known"] and not self._key(body)
            return f"the key to the secrets of {tool} is lost" if is_lost else None
        call = self._transaction.get(rows.CALLS, held.seq)
        return None if call and call.status == "released" else f"{tool} has no result yet"

    def _key(self, body: SecretsBody) -> Key | None:
        transaction, name = self._transaction, body["key"]
        if not (key := transaction.keys.named(name)) and not is_forgotten(transaction, name):
            raise transaction.keys.missing()
        return key

    @lazy
    def _finders(self) -> list[Finder]:
        known = defaultdict[bytes, list[Fingerprint]](list)
        for body in (each.body for each in self._held if each.body.get("known")):
            if key := self._key(body):
                known[key.secret or self._transaction.salt] += body["known"]
        needs(lane_for(16 * sum(map(len, known.values()))))
        return [Finder(*each) for each in known.items()]


def learn(
    transaction: Transaction, call: StoredCall, paths: list[str], status: str, result: Any
) -> Carriers | None:
    """Notes a result's secrets. Gives what to hide of it, or None if none of it may be kept."""
    own = transaction.get(rows.SECRETS, call.seq)
    holder = own.holder if own else _holder_of_call(transaction, call)
    held = [*transaction.find(rows.SECRETS_BY_HOLDER, holder)] if holder else []
    result = None if result is NO_RESULT and status == "failed" else result
    if paths := sorted({*paths, *(own.body["paths"] if own else ())}):
        body = own.body.copy() if own else SecretsBody(call=call.id, tool=call.tool, paths=paths)
        try:
            body["key"], body["known"] = _known(
                transaction, _secrets(result, paths, status), held, body
            )
            body["unread"] = None
        except _UnreadError as error:
            body["unread"] = str(error)
        if own:
            transaction.update(rows.SECRETS, call.seq, body=body)
        if body["unread"] or status != "succeeded":  # An error's text has no fields to mask.
            return None
        held.append(rows.Secrets(call.seq, "", None, body))
    return HeldSecrets(transaction, held).carriers(None if result is NO_RESULT else result)


def _holder_of_call(transaction: Transaction, call: StoredCall) -> str | None:
    """None if it had no session, or that has ended."""
    sessions = transaction.find(rows.SESSIONS_BY_UID, call.session) if call.session else []
    return holder_of(StoredSession.of(sessions[0]))[0] if sessions else None


class _UnreadError(Exception):
    """Why a result's secrets can't be told."""


def _secrets(result: Any, paths: list[str], status: str) -> Iterator[str]:
    if result is NO_RESULT:
        raise _UnreadError("its result was not recorded")
    readings = [result] if paths == ["$"] else readings_of(result)
    found = [_values_at(path, readings) for path in paths]
    if not all(found):
        blocks = _blocks(readings[-1])
        others = _other_shapes(readings, blocks)
        found = [each or _values_at(path, others) for path, each in zip(paths, found, strict=True)]
        if status == "succeeded" and not any(found) and str in map(type, blocks):
            raise _UnreadError("its result is text, in which no field can be found")
    yield from texts_of(found)[0]


def _values_at(path: str, readings: list[Any]) -> list[Data]:
    return [value for each in readings for value in values_at(path, each)]


def _blocks(result: Any) -> list[Any]:
    """What each item of a list stands for. An MCP server sends each as a text of its own."""
    return [readings_of([e] if _is_text_block(e) else e)[-1] for e in _listed(result)]


def _is_text_block(item: Any) -> bool:
    return type(item) is dict and item.get("type") == "text" and type(item.get("text")) is str


def _listed(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


def _other_shapes(readings: list[Any], blocks: list[Any]) -> list[Any]:
    """Where a path that finds nothing may have been meant: too many secrets are the safe error.

    One record may come in place of a list or the reverse, or as JSON in a text such as `stdout`.
    """
    texts = dict.fromkeys(e for e in texts_of(readings)[0] if e.lstrip().startswith(("{", "[")))
    inner = (each for text in texts for each in readings_of(text)[1:])
    return [[each for each in blocks if type(each) is not str], *blocks, *inner]


def _known(
    transaction: Transaction, secrets: Iterable[str], held: list[rows.Secrets], own: SecretsBody
) -> tuple[str, list[Any]]:
    """A key, and the fingerprints under it, with any from while the call's outcome was unknown."""
    earlier = own.get("known", [])
    if not (key := transaction.keys.named(own["key"]) if earlier else any_key(transaction)):
        raise transaction.keys.missing()
    made = (fingerprint(each, key.secret or transaction.salt) for each in dict.fromkeys(secrets))
    seen = {tuple(each) for row in held for each in row.body.get("known", ())}
    new = [list(each) for each in dict.fromkeys(made) if each and each not in seen]
    if len(seen) + len(new) > MOST_SECRETS:
        raise _UnreadError(f"a session holds at most {MOST_SECRETS}")
    return key.fingerprint, [*earlier, *new]
