"""Synonyms that real traffic suggests, and the text of a policy that has accepted some."""

import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

from guard.common.errors import InvalidInputError, RefusedError, did_you_mean
from guard.globs import is_glob
from guard.governance.recorded import Recorded
from guard.governance.texts import set_value
from guard.policy.model import Policy

_LEAST_SIMILARITY = 0.7
_LONGEST_NAME = 128
_SHORTEST_STEM = 4
_MOST_LISTED = 100
_MOST_EXAMPLES = 3
_KEYS = {"predicate": "aliases", "tool": "tool_aliases"}


def candidates(records: Iterable[Recorded], policy: Policy) -> list[dict[str, Any]]:
    """Most often met first. A likeness of names is no proof of a likeness of meaning."""
    found: dict[tuple[str, str, str], dict[str, Any]] = {}
    tools = _tools(policy)

    @lru_cache(None)
    def nearest_tool(name: str) -> str | None:
        nearest = max(sorted(tools), key=lambda tool: similarity(name, tool), default=None)
        return None if name in tools or name in policy.tool_aliases else nearest

    for record in records:
        call = record.case["call"]
        pairs = {("predicate", *pair) for pair in _predicate_pairs(record, policy)}
        entries = policy.plan(call["agent_id"], call["tool"]).entries
        is_unknown = not any(entry.name and entry.can_grant for entry in entries)
        if is_unknown and (tool := nearest_tool(call["tool"])):
            pairs.add(("tool", call["tool"], tool))
        for kind, alias, target in pairs:
            if (score := similarity(alias, target)) < _LEAST_SIMILARITY:
                continue
            first = {"kind": kind, "alias": alias, "target": target, "similarity": round(score, 2)}
            seen = {"count": 0, "last_seen": record.case["now"], "decision_ids": []}
            item = found.setdefault((kind, alias, target), first | seen)
            item["count"] += 1
            item["decision_ids"] = [*item["decision_ids"], record.decision_id][:_MOST_EXAMPLES]
    order = sorted(found, key=lambda key: (-found[key]["count"], -found[key]["similarity"], key))
    return [found[key] for key in order[:_MOST_LISTED]]


def _predicate_pairs(record: Recorded, policy: Policy) -> Iterator[tuple[str, str]]:
    words = policy.vocabulary
    for sent, arity in record.unknown_predicates:
        if words.predicate(sent) in words.spellings:
            continue
        for read in record.case["read_set"]:
            target = words.spellings.get(read["predicate"])
            if target and not read["claims"] and len(read["arguments"]) == arity:
                yield sent, target


@lru_cache(4096)
def similarity(first: str, second: str) -> float:
    """From 0 to 1. A shared stem is enough, as in `auth_ok` and `user_authenticated`."""
    if max(len(first), len(second)) > _LONGEST_NAME:
        return 0
    left, right = _words(first), _words(second)
    shares_stem = any(
        min(len(a), len(b)) >= _SHORTEST_STEM and (a.startswith(b) or b.startswith(a))
        for a in left
        for b in right
    )
    ratio = SequenceMatcher(None, "".join(left), "".join(right)).ratio()
    return max(ratio, _LEAST_SIMILARITY * shares_stem)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _tools(policy: Policy) -> set[str]:
    names = (entry.name or "" for agent in policy.agents for entry in agent.entries)
    return {name for name in names if not is_glob(name)}


def with_aliases(policy: Policy, aliases: Mapping[str, str], kind: str | None, version: str) -> str:
    """The new text of its first file."""
    if version == policy.version:
        raise InvalidInputError(f"new_version: {version!r} is the version in force")
    text = policy.text
    for alias, target in aliases.items():
        text = set_value(text, (_KEYS[_kind_of(policy, alias, target, kind)], alias), target)
    return set_value(text, ("version",), version)


def _kind_of(policy: Policy, alias: str, target: str, kind: str | None) -> str:
    words, tools = policy.vocabulary, _tools(policy) | policy.tool_aliases.keys()

    def kinds_of(name: str) -> list[str]:
        known = {"predicate": words.predicate(name) in words.spellings, "tool": name in tools}
        return [each for each in known if known[each] and kind in (None, each)]

    if not (kinds := kinds_of(target)):
        near = did_you_mean(target, {*words.spellings.values(), *tools})
        message = f"the policy has no {kind or 'predicate or tool'} {target!r}"
        raise InvalidInputError(f"{message} ({near})" if near else message)
    if len(kinds) > 1:
        raise InvalidInputError(f"{target!r} is both a predicate and a tool; say which kind")
    if kinds[0] in kinds_of(alias):
        raise RefusedError("name_in_use", f"{alias!r} already means something in the policy")
    return kinds[0]
