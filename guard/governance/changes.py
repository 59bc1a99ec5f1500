"""The changes between two policies, each small enough to be accepted alone."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from guard.conditions.parse import BUILT_IN
from guard.governance.risks import RISKS, risk_of
from guard.policy.model import Policy
from guard.policy.source import Source
from guard.store.chain import canonical, digest_of
from worldstate_providers.documents import Path

_BY_KEY = {"aliases", "tool_aliases", "claims", "evidence_routes", "define", "budgets", "programs"}
_BY_KEY |= {"sessions", "waivers"}
_CONDITIONS = ("preconditions", "forbid_if", "ask_if")
# A draft's author could find two values that share a short id, and swap them after the review.
_ID_DIGITS = 32

_Parts = dict[tuple[str, int], "_Part"]


class Change(NamedTuple):
    id: str
    """Covers the place and both values, and no line number."""
    kind: str
    where: str
    before: Any
    after: Any
    risk: str
    why: str
    line: int
    """In the new text, or for a removal in the old."""
    path: Path
    file: str


@dataclass
class _Part:
    """A piece of a policy. Its own pieces go by what they are, because order means nothing."""

    topic: str
    value: Any
    path: Path
    parts: _Parts | None = None
    _counts: Counter[str] = field(default_factory=Counter)

    def add(self, name: str, topic: str, value: Any, *steps: str | int) -> "_Part":
        self._counts[name] += 1
        self.parts = self.parts or {}
        part = self.parts[name, self._counts[name]] = _Part(topic, value, (*self.path, *steps))
        return part


def changes_between(old: Policy, new: Policy) -> list[Change]:
    """Riskiest first."""
    found, is_single = [], old.files.is_single and new.files.is_single
    olds, news = ({it.name: it for it in each.source.each_file()} for each in (old, new))
    if is_single:
        olds = {new.source.name: old.source}
    for file in olds | news:
        sides = (_parts_of(old, olds.get(file)), _parts_of(new, news.get(file)))
        for names, before, after in _differences(() if is_single else ((file, 1),), *sides):
            part, source = (after, news.get(file)) if after else (before, olds.get(file))
            assert part is not None
            kind = "changed" if before and after else "added" if after else "removed"
            was, now = values = [each and each.value for each in (before, after)]
            where = " > ".join(name if count == 1 else f"{name} #{count}" for name, count in names)
            risk, why = risk_of(part.topic, kind, was, now)
            line = source.problem(part.path, "", key=True).line if source else 1
            id = digest_of([names, kind, values])[:_ID_DIGITS]
            found.append(Change(id, kind, where, was, now, risk, why, line, part.path, file))
    return sorted(found, key=lambda it: (RISKS.index(it.risk), it.file, it.line, it.where))


def _differences(
    names: tuple[tuple[str, int], ...], old: _Part | None, new: _Part | None
) -> Iterator[tuple[tuple[tuple[str, int], ...], _Part | None, _Part | None]]:
    if old and new and old.parts is not None and new.parts is not None:
        olds = _with_rewritten(old.parts, new.parts)
        for name in olds | new.parts:
            yield from _differences((*names, name), olds.get(name), new.parts.get(name))
    elif not (old and new) or canonical(old.value) != canonical(new.value):
        yield names, old, new


def _with_rewritten(old: _Parts, new: _Parts) -> _Parts:
    """If a list of conditions loses one and gains one, the old goes under the new one's name."""
    renamed = dict(old)
    for key in _CONDITIONS:
        lost, gained = (
            [name for name in ours.keys() - theirs.keys() if name[0].startswith(f"{key} > ")]
            for ours, theirs in ((old, new), (new, old))
        )
        if len(lost) == len(gained) == 1:
            renamed[gained[0]] = renamed.pop(lost[0])
    return renamed


def _parts_of(policy: Policy, file: Source | None) -> _Part:
    root = _Part("policy", None, (), {})
    if file is None:
        return root
    if policy.starter and file.name == policy.files.root:
        root.add("the starter's entries", "starter", "in force")
    for key, value in file.data.items():
        if key in _BY_KEY:
            for name, each in value.items():
                is_shadowing = key == "claims" and name.strip().casefold() in BUILT_IN
                root.add(f"{key} > {name}", "function" if is_shadowing else key, each, key, name)
        elif key == "rules":
            for at, rule in enumerate(value):
                root.add(f"rules > {rule.get('rule_id') or canonical(rule)}", key, rule, key, at)
        elif key == "agents":
            for at, agent in enumerate(value):
                _add_agent(root.add(f"agent {agent['id']}", "agent", agent, key, at), agent)
        else:
            root.add(key, key, value, key)
    return root


def _add_agent(part: _Part, agent: Mapping[str, Any]) -> None:
    part.parts = {}
    for key in agent.keys() - {"id", "tools"}:
        part.add(key, key, agent[key], key)
    for at, tool in enumerate(agent.get("tools", ())):
        entry = part.add(f"tool {tool['name']}", "entry", tool, "tools", at)
        entry.parts = {}
        for key, value in tool.items():
            if key in _CONDITIONS:
                for index, each in enumerate(value):
                    entry.add(f"{key} > {_name_of(each)}", "condition", each, key, index)
            elif key in ("constraints", "spend"):
                for name, each in value.items():
                    entry.add(f"{key} > {name}", key, each, key, name)
            elif key != "name":
                entry.add(key, key, value, key)


def _name_of(condition: Any) -> str:
    if isinstance(condition, dict):
        condition = condition.get("id") or condition.get("when", condition)
    return condition if isinstance(condition, str) else canonical(condition)
