"""One name for each way in which a set of globs can match, so that a few callers stand for all."""

import re
from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import count
from typing import Any, NamedTuple, TypeAlias

from guard.common.errors import LimitError
from guard.conditions.nodes import CallPart, Node, descendants
from guard.globs import is_glob, name_matcher
from guard.globs.syntax import TOKEN
from guard.policy.entry import Entry
from guard.policy.model import Policy

_MOST_CALLERS = 20_000
_MOST_STATES = 100_000
_MOST_SPELLED = 1000
_RUN, _ONE = "**", "??"

_Rest: TypeAlias = tuple[Any, ...]
"""What a glob has still to match: characters, wildcards, classes and tuples of alternatives."""
_State: TypeAlias = frozenset[tuple[int, _Rest]]


class Caller(NamedTuple):
    agent: str
    tool: str
    known: frozenset[str]
    """Which of `agent` and `tool` stand only for themselves, and not for a class of names."""


def agents_of(policies: Sequence[Policy]) -> dict[str, bool]:
    """The agents that may act under some policy, each with whether it is alone in its class."""
    agents = [agent for policy in policies for agent in policy.agents]
    owners = ((policy, agent) for policy in policies for agent in policy.agents)
    read = [
        a.id for policy, a in owners if any(reads_call_part(policy, e, "agent") for e in a.entries)
    ]
    names = _with_respellings([agent.id for agent in agents], "some-agent", read)
    lets_strangers = any(policy.spec.mode == "observe" for policy in policies)
    known = (name for name in names if lets_strangers or any(a.matches(name) for a in agents))
    return {name: names[name] for name in known}


def callers(
    policies: Sequence[Policy], agents: dict[str, bool] | None = None, more: Sequence[str] = ()
) -> list[Caller]:
    """Tools are told apart by `more` globs too. An alias that every policy shares is left out."""
    aliases, found = [policy.tool_aliases for policy in policies], []
    alike = {alias for alias, _ in aliases[0].items() & aliases[-1].items()}
    named: list[str] = []
    for policy, names in zip(policies, aliases, strict=True):
        named += map(escaped, [*names, *names.values(), *sorted(policy.remembered)])
    for agent, is_sole_agent in (agents or agents_of(policies)).items():
        own = [(p, e) for p in policies for a in p.agents if a.matches(agent) for e in a.entries]
        globs = [entry.name or "" for _, entry in own]
        # Only a wildcard, the default or observing lets a respelt name run.
        is_open = any(p.default or p.plan(agent, "").is_observed for p in policies)
        is_open |= any(entry.can_grant and not _spelled_out(entry.name or "") for _, entry in own)
        read = [e.name or "" for p, e in own if is_open and reads_call_part(p, e, "tool")]
        for tool, is_sole in _with_respellings([*globs, *more, *named], "other_tool", read).items():
            known = frozenset(["agent"] * is_sole_agent + ["tool"] * is_sole)
            found += [] if tool in alike else [Caller(agent, tool, known)]
        if len(found) > _MOST_CALLERS:
            raise LimitError(f"there are more than {_MOST_CALLERS} pairs of agent and tool")
    return found


def _with_respellings(globs: list[str], stranger: str, read: list[str]) -> dict[str, bool]:
    """Also the respelt names that no other stands for.

    `Get*` grants `Get_x`, which an entry for `get_x` then restricts. And the entries for the globs
    that are `read` have conditions on the name itself, which see it as it is spelled.
    """
    names, globs = representatives(globs, stranger), list(dict.fromkeys(globs))
    is_mixed = any(each != each.lower() for each in globs) and not all(map(_spelled_out, globs))
    if not (is_mixed or read):
        return names

    def matching(patterns: Iterable[str], name: str) -> tuple[bool, ...]:
        return tuple(name_matcher(e)(name) if is_glob(e) else e == name for e in patterns)

    classes = {matching(globs, name) for name in names}
    for name in representatives([*globs, *map(_caseless, globs if is_mixed else read)], stranger):
        is_apart = (
            any(matching(globs, name)) and matching(map(_caseless, globs), name) not in classes
        )
        if is_apart or matching(map(_caseless, read), name) != matching(read, name):
            names.setdefault(name, False)
    return names


def reads_call_part(policy: Policy, entry: Entry, part: str) -> bool:
    roots = [*(each.node for each in entry.conditions), *entry.spend.values()]
    for budget in map(policy.budgets.__getitem__, entry.spend):
        roots += [each for each in (*budget.per, budget.limit) if isinstance(each, Node)]
    parts = (each for root in roots for each in descendants(root))
    return any(isinstance(each, CallPart) and each.name == part for each in parts)


def _caseless(glob: str) -> str:
    def either(token: re.Match[str]) -> str:
        return f"[{token[0].lower()}{token[0].upper()}]" if token[0].isalpha() else token[0]

    return re.sub(r"\[[^]]*\]|[A-Za-z]", either, glob)


def escaped(text: str) -> str:
    return "".join(f"[{each}]" if each in "*?[{" else each for each in text)


def unused(text: str, filler: str, taken: Container[str]) -> str:
    return next(each for at in count() if (each := text + filler * at) not in taken)


def representatives(globs: Iterable[str], stranger: str) -> dict[str, bool]:
    """Each name, with whether it is the only one of its class. `stranger` is tried first."""
    patterns = list(dict.fromkeys(globs))
    spelled = {name: True for glob in patterns for name in _spelled_out(glob)}
    open_ended = [glob for glob in patterns if not _spelled_out(glob)]
    if not open_ended:
        return {**spelled, unused(stranger, "_", spelled): False}

    rests = [*map(_parse, open_ended), *map(tuple, spelled)]
    start = _settled(enumerate(rests))
    classes: dict[frozenset[int], str] = {}
    # These read better than the shortest name of their class.
    for name in (stranger, *(re.sub(r"\*+", "other", glob) for glob in open_ended)):
        if not is_glob(name):
            classes.setdefault(_accepted(reduce(_after, name, start)), name)
    queue, seen = deque([(start, "")]), set[_State]()
    while queue:
        state, name = queue.popleft()
        for character in _telling(state):
            if (following := _after(state, character)) not in seen:
                seen.add(following)
                classes.setdefault(_accepted(following), name + character)
                queue.append((following, name + character))
        if len(seen) > _MOST_STATES:
            raise LimitError("the globs overlap in too many ways to list")
    return {**spelled, **{name: False for name in classes.values() if name not in spelled}}


def _spelled_out(glob: str) -> list[str]:
    """Every name that matches, if the glob only lists some."""
    if not is_glob(glob):
        return [glob]
    names = [""]
    for token in _parse(glob):
        choices = token if isinstance(token, tuple) else ((token,),)
        if any(type(each) is not str or len(each) > 1 for choice in choices for each in choice):
            return []
        names = [name + "".join(choice) for name in names for choice in choices]
        if len(names) > _MOST_SPELLED:
            return []
    return names


def _parse(glob: str) -> _Rest:
    rest: list[Any] = []
    for found in TOKEN.finditer(glob):
        token = found[0]
        if token.startswith("**") and token.endswith("/"):
            starts_segment = found.start() == 0 or glob[found.start() - 1] == "/"
            rest += [((), (_RUN, "/"))] if starts_segment else [_RUN, "/"]
        elif token[0] in "*?":
            rest.append(_RUN if token[0] == "*" else _ONE)
        elif len(token) > 2 and token[0] == "[":
            rest.append(token)
        elif len(token) > 2 and token[0] == "{":
            rest.append(tuple(map(_parse, token[1:-1].split(","))))
        else:
            rest += token
    return tuple(rest)


def _settled(items: Iterable[tuple[int, _Rest]]) -> _State:
    """With every move made that takes no character."""
    found, stack = set(), list(items)
    while stack:
        glob, rest = item = stack.pop()
        if rest and isinstance(rest[0], tuple):
            stack += [(glob, choice + rest[1:]) for choice in rest[0]]
        elif item not in found:
            found.add(item)
            stack += [(glob, rest[1:])] if rest and rest[0] == _RUN else []
    return frozenset(found)


def _after(state: _State, character: str) -> _State:
    return _settled(
        (glob, rest if rest[0] == _RUN else rest[1:])
        for glob, rest in state
        if rest and _takes(rest[0], character)
    )


@lru_cache(maxsize=4096)
def _takes(token: str, character: str) -> bool:
    return name_matcher(token)(character) if len(token) > 2 else token in (character, _RUN, _ONE)


def _accepted(state: _State) -> frozenset[int]:
    return frozenset(glob for glob, rest in state if not rest)


def _telling(state: _State) -> Iterator[str]:
    """The characters that some glob singles out here, after one that none does."""
    named = set()
    for token in {rest[0] for _, rest in state if rest} - {_RUN, _ONE}:
        if len(token) == 1:
            named.add(token)
        else:
            edges = {ord(each) + step for each in token[1:-1] + "/" for step in (-1, 0, 1)}
            named |= {chr(at) for at in edges if 0 < at < 0xD800 or 0xE000 <= at <= 0x10FFFF}
    yield next(chr(at) for at in count(ord("x")) if chr(at).isalpha() and chr(at) not in named)
    yield from sorted(named, key=lambda each: (not each.isalnum(), each))
