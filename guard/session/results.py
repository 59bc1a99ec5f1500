"""Settles an allowed call with what came of it."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from guard.common.errors import RefusedError
from guard.common.wording import brief, spell
from guard.conditions.tokens import leaves
from guard.engine.redaction import Secrets
from guard.policy.model import Policy
from guard.policy.plan import Plan
from guard.redaction.arguments import split
from guard.redaction.withheld import MASK, REMOVED, Withheld
from guard.session.budgets import Pots
from guard.session.call_ids import call_with_id
from guard.session.history_index import file, key_names
from guard.session.leaks import NO_RESULT, learn
from guard.session.provenance import record_returned
from guard.session.renames import stored_tool
from guard.session.secrecy import any_key
from guard.store import Transaction, rows
from guard.store.keys import Key
from guard.store.rows import StoredCall
from worldstate_providers.exact import dumps, encode_normalised
from worldstate_providers.spelling import plain, plain_text

_WORD = re.compile(r"[^\W_]+")
_GROUPED_DIGITS = re.compile(r"[0-9]++(?:[ -][0-9]++)*+")
_UNSPACED = re.compile(r"[^\s\"'<>()\[\]{},;=]+")
# Anything shorter, such as a card's month, would turn up by chance.
_SHORTEST_PART = 4
_LONGEST_HELD = 8192
_UNKEPT = object()


@dataclass(frozen=True)
class Receipt:
    """That a call's result is on record."""

    decision_id: str
    status: str
    external_execution_id: str | None
    recorded_at: str
    result_digest: str
    """Salted, because a result may be as private as it is easy to guess."""

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def allowed_call(transaction: Transaction, decision_id: str) -> StoredCall:
    is_id = decision_id.isascii() and decision_id.isalnum()
    if call := call_with_id(transaction, decision_id) if is_id else None:
        return call
    raise RefusedError("unknown_decision", f"no allowed call has the id {brief(decision_id)}")


def stored_request(transaction: Transaction, call: StoredCall) -> rows.StoredRequest:
    whole = transaction.get(rows.CALLS, call.seq, whole=True)
    request = whole and whole.request
    assert request
    return request


def release(transaction: Transaction, call: StoredCall, status: str) -> None:
    """Takes a call that did not run out of history and budgets."""
    _set_status(transaction, call, status)
    Pots(transaction, {}).release(call.seq)


def _set_status(
    transaction: Transaction, call: StoredCall, status: str, *, seals: bool = False, **columns: Any
) -> None:
    """Once no result can come, digests are kept only for the keys of history.

    Under a policy with `seals`, any argument may be one.
    """
    if call.body["hidden"] and status != "unknown":
        keys = key_names(stored_tool(transaction, call.tool))
        hidden = {
            name: digests if status == "succeeded" and (seals or plain_text(name) in keys) else []
            for name, digests in call.body["hidden"].items()
        }
        columns["body"] = {**call.body, "hidden": hidden, "hidden_parts": []}
    finished = transaction.next_seq() if status in ("succeeded", "failed") else None
    transaction.update(rows.CALLS, call.seq, status=status, finished=finished, **columns)
    file(transaction, replace(call, status=status, finished=finished))


def settle(
    transaction: Transaction,
    call: StoredCall,
    status: str,
    result: Any,
    execution_id: str | None,
    now: datetime,
    secrets: Secrets | None,
    policy: Policy,
) -> tuple[Receipt, bool]:
    """Returns the receipt, and whether it is new: a host may send the same result twice."""
    if is_erased := "erased" in call.body:
        result, execution_id = NO_RESULT, None
    given, result = result, None if result is NO_RESULT else result
    encoded = encode_normalised(result)
    digest = transaction.digest("result", Raw(encoded))
    settled = (
        None if call.status == "started" else transaction.get(rows.CALLS, call.seq, whole=True)
    )
    if settled and (old := settled.receipt):
        is_alike = (old["status"], old["external_execution_id"]) == (status, execution_id)
        if is_alike and transaction.keys.matches(old["result_digest"], digest):
            return Receipt(**old), False
    if call.status not in ("started", "unknown") or call.status == status:
        raise RefusedError("already_settled", f"the call is already recorded as {call.status}")
    seals, text = bool(policy.spec.seal_keys), None
    # A database may serve a later policy, which reads what this one doesn't.
    is_read = transaction.is_durable or (
        policy.reads_results and (seals or stored_tool(transaction, call.tool).indexes)
    )
    is_trusted = status == "succeeded" and call.session and call.body["trusted"]
    kept = (
        _without_returned(transaction, call, status, given, policy)
        if policy.has_secrets
        else result
    )
    if (is_read or is_trusted) and not is_erased:
        if kept is not _UNKEPT:
            kept = _without_secrets(transaction, kept, call, secrets, policy)
        if kept is not result:
            digest = any_key(transaction).over(digest)
        if is_trusted:
            shown = None if kept is _UNKEPT else kept
            record_returned(transaction, call, result, shown, is_long=len(encoded) > _LONGEST_HELD)
        if is_read and status != "failed" and kept is not _UNKEPT:
            text = encoded.decode() if kept is result else dumps(kept)
    receipt: rows.Receipt = {
        "decision_id": call.id,
        "status": status,
        "external_execution_id": execution_id,
        "recorded_at": now.isoformat(),
        "result_digest": digest,
    }
    _set_status(transaction, call, status, seals=seals, result=text, receipt=receipt)
    if status == "failed":
        Pots(transaction, {}).release(call.seq)
    return Receipt(**receipt), True


def _without_returned(
    transaction: Transaction, call: StoredCall, status: str, result: Any, policy: Policy
) -> Any:
    """Without the secrets that it or an earlier result of the session has brought."""
    paths = _plan_of(call, policy).secret
    if (carriers := learn(transaction, call, paths, status, result)) is None:
        return _UNKEPT
    result = None if result is NO_RESULT else result
    return _scrubbed(result, lambda leaf: carriers.masked(leaf) is MASK) if carriers else result


def _plan_of(call: StoredCall, policy: Policy) -> Plan:
    tool = call.body["tool"]
    return policy.plan(call.body["agent"], policy.tool_aliases.get(tool, tool))


def _without_secrets(
    transaction: Transaction, result: Any, call: StoredCall, secrets: Secrets | None, policy: Policy
) -> Any:
    """With no key to recognise an echo by, nothing of a result can be kept."""
    if call.body["hidden"] and result is not None:
        if not (key := transaction.keys.named(call.body["key"])):
            return _UNKEPT
        result = _without_echoes(transaction, key, result, call, secrets)
    return _without_named_secrets(result, policy, call)


def _without_echoes(
    transaction: Transaction, key: Key, result: Any, call: StoredCall, secrets: Secrets | None
) -> Any:
    """A tool may echo a redacted argument, and history would then show it to later decisions."""
    hidden = {digests[1] for digests in call.body["hidden"].values()}
    parts = set(call.body["hidden_parts"])
    return _scrubbed(
        result,
        lambda leaf: (
            key.over(transaction.digest(plain(leaf))) in hidden
            or bool(secrets and secrets.among(leaf))
            or not parts.isdisjoint(_digests(transaction, key, _pieces(leaf)))
        ),
    )


def _without_named_secrets(result: Any, policy: Policy, call: StoredCall) -> Any:
    """A login returns a token. Such a field is stored only if a condition picks it by name."""
    redacted, withheld, _ = split({"": result}, _plan_of(call, policy).redact, copies=False)
    if not withheld:
        return result
    text = dumps(policy.source.data) if policy.reads_results else ""

    def merged(real: Any, kept: Any, marks: Withheld) -> Any:
        for name, inner in marks.items():
            key = int(name) if isinstance(real, list) else name
            if not isinstance(inner, str):
                merged(real[key], kept[key], inner)
            elif name and key == name and any(mark + name in text for mark in (".", "'", '\\"')):
                kept[key] = real[key]
            elif inner == REMOVED:
                kept[key] = MASK
        return kept

    return merged({"": result}, redacted, withheld)[""]


def part_digests(transaction: Transaction, key: Key, hidden: list[Any]) -> list[str]:
    """Lets a process that never saw the redacted arguments find their values in a result."""
    texts = (_text(leaf) for leaf in leaves(hidden) if not isinstance(leaf, bool))
    return sorted(set(_digests(transaction, key, texts)))


def _digests(transaction: Transaction, key: Key, texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        if len(bare := "".join(_WORD.findall(text.casefold()))) >= _SHORTEST_PART:
            yield key.over(transaction.digest("part", bare))


def _pieces(leaf: Any) -> set[str]:
    if leaf is None:
        return set()
    text = _text(leaf)
    return {text}.union(*(each.findall(text) for each in (_WORD, _GROUPED_DIGITS, _UNSPACED)))


def _text(leaf: Any) -> str:
    return leaf if isinstance(leaf, str) else spell(leaf)


def _scrubbed(value: Any, is_secret: Callable[[Any], bool]) -> Any:
    if isinstance(value, list):
        return [_scrubbed(item, is_secret) for item in value]
    if isinstance(value, dict):
        return {
            _scrubbed(key, is_secret): _scrubbed(item, is_secret) for key, item in value.items()
        }
    return MASK if is_secret(value) else value
