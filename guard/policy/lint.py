"""Finds what a policy may say, but its author is unlikely to mean."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import product

from guard.common.errors import Problem, did_you_mean
from guard.conditions import nodes
from guard.conditions.defines import Head
from guard.conditions.functions import FUNCTIONS
from guard.globs import is_glob, name_matcher
from guard.globs.syntax import WILDCARD, alternatives
from guard.policy.entry import Agent, Condition, Entry
from guard.policy.model import Policy
from worldstate_providers.documents import Path
from worldstate_providers.exact import dumps

_matcher = lru_cache(maxsize=4096)(name_matcher)

_FIXED = (
    *(nodes.Constant, nodes.Variable, nodes.Defined, nodes.Access, nodes.Method, nodes.Not),
    *(nodes.Junction, nodes.Choice, nodes.Operation, nodes.Minus, nodes.Pair, nodes.Display),
    *(nodes.Loop, nodes.Comprehension, nodes.Quantifier),
)
"""The nodes whose value depends on their children alone."""
_TAKES_VALUES = (nodes.Operation, nodes.Display, nodes.Claim, nodes.Function, nodes.Method)
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def lint(policy: Policy) -> list[Problem]:
    """Warnings, in the order of the file."""
    neighbours = _Neighbours(policy)
    found = [*_unused_names(policy), *_idle_agents(policy)]
    undeclared = _Undeclared(policy)
    for agent, entry in own_entries(policy):
        # The search is costly among globs, and an entry that grants needs none.
        stands_alone = entry.can_grant
        others = [entry] if agent is None or stands_alone else neighbours.of(agent, entry)
        found += _idle_parts(policy, entry, others)
        if agent is not None:
            found += _overruled(policy, entry, neighbours.denials(agent))
        for condition in entry.conditions:
            found += _fixed_truth(policy, condition)
            found += undeclared.in_(condition)
            found += undeclared.beneath(condition)
            found += _anyones_history(policy, condition)
        found += _self_defeating(policy, entry)
    return sorted(set(found))


def own_entries(policy: Policy) -> Iterator[tuple[Agent | None, Entry]]:
    """The entries that the file holds, and not the starter. The `default` has no agent."""
    for agent in policy.agents:
        if not (policy.starter and agent.grants):
            yield from ((agent, entry) for entry in agent.entries)
    if policy.default and policy.source.data.get("default"):
        yield None, policy.default


def matches(glob: str, name: str) -> bool:
    return _matcher(glob)(name) if is_glob(glob) else glob == name


def expressions_in(value: object) -> Iterator[nodes.Node]:
    """The expressions in a part of a loaded policy, whichever of its fields hold them."""
    if isinstance(value, nodes.Node):
        yield value
        return
    parts: Iterable[object] = ()
    if isinstance(value, Agent):
        parts = value.entries
    elif isinstance(value, Mapping):
        parts = value.values()
    elif isinstance(value, tuple):
        parts = value
    elif dataclasses.is_dataclass(value):
        parts = (getattr(value, field.name) for field in dataclasses.fields(value))
    for part in parts:
        yield from expressions_in(part)


def _may_overlap(first: str, second: str) -> bool:
    """Whether a name might match both. Two true globs are compared by their fixed ends only."""
    for one, other in product(alternatives(first), alternatives(second)):
        if not is_glob(one) or not is_glob(other):
            if matches(one, other) if is_glob(one) else matches(other, one):
                return True
            continue
        (start, *_, end), (other_start, *_, other_end) = map(WILDCARD.split, (one, other))
        if (start.startswith(other_start) or other_start.startswith(start)) and (
            end.endswith(other_end) or other_end.endswith(end)
        ):
            return True
    return False


class _Neighbours:
    """Finds the entries that may apply to a call together with a given one."""

    def __init__(self, policy: Policy) -> None:
        self._agents = policy.agents
        self._globbed = [agent for agent in policy.agents if is_glob(agent.id)]
        self._by_id: dict[str, list[Agent]] = defaultdict(list)
        self._denials: dict[Agent, list[Entry]] = {}
        for agent in policy.agents:
            self._by_id[agent.id].append(agent)
            self._denials[agent] = [entry for entry in agent.entries if entry.always_denies]

    def of(self, agent: Agent, entry: Entry) -> list[Entry]:
        found: list[Entry] = []
        for peer in self._peers(agent):
            for name in alternatives(entry.name or ""):
                if is_glob(name):
                    found += (each for each in peer.entries if _may_overlap(name, each.name or ""))
                else:
                    found += peer.entries_for(name)
        return found

    def denials(self, agent: Agent) -> list[Entry]:
        """The entries that deny their tools outright to everyone whom `agent` stands for."""
        covering = (peer for peer in self._peers(agent) if _covers(peer.id, agent.id))
        return [entry for peer in covering for entry in self._denials[peer]]

    def _peers(self, agent: Agent) -> list[Agent]:
        others = self._agents if is_glob(agent.id) else [*self._by_id[agent.id], *self._globbed]
        return [other for other in others if other is agent or _may_overlap(agent.id, other.id)]


def _covers(glob: str, other: str) -> bool:
    if glob in (other, "*", "**"):
        return True
    return all(not is_glob(name) and matches(glob, name) for name in alternatives(other))


def _idle_parts(policy: Policy, entry: Entry, others: list[Entry]) -> Iterator[Problem]:
    problem = policy.source.problem
    subject = "the default" if entry.name is None else repr(entry.name)
    has_checks = bool(entry.conditions or entry.constraints)
    if entry.always_denies:
        if has_checks or entry.globs:
            message = f"`action: deny` denies every call of {subject}, whatever its other keys say"
            hint = "to deny only some calls, write `action: allow` with `forbid_if` or `deny`"
            yield problem((*entry.path, "action"), message, hint)
    elif not any(other.can_grant for other in [*others, *filter(None, [policy.default])]):
        consequence = "its conditions never let a call through" if has_checks else "it is denied"
        hint = "add `action: allow`, or an `allow` glob"
        hint = hint if entry.grants else "a file with `grants: false` can only narrow a grant"
        yield problem((*entry.path, "name"), f"nothing grants {subject}, so {consequence}", hint)


def _overruled(policy: Policy, entry: Entry, denials: list[Entry]) -> Iterator[Problem]:
    for denial in denials if entry.can_grant else ():
        if _covers(denial.name or "", entry.name or ""):
            message = f"{entry.name!r} is granted here, but always denied at {denial.at}"
            hint = "order doesn't matter and deny wins; tools with no entry already get `default`"
            yield policy.source.problem((*entry.path, "name"), message, hint)
            return


def _idle_agents(policy: Policy) -> Iterator[Problem]:
    if not policy.agents:
        message = "`agents` is empty, so every call is denied"
        yield policy.source.problem(("agents",), message, key=True)


def _is_fixed(root: nodes.Node) -> bool:
    return all(
        isinstance(node, _FIXED) or (isinstance(node, nodes.Function) and node.name in FUNCTIONS)
        for node in nodes.descendants(root)
    )


def _fixed_truth(policy: Policy, condition: Condition) -> Iterator[Problem]:
    path = (*condition.path, "when")
    if _is_fixed(condition.node):
        message = f"`{condition.node}` is constant: it reads nothing of the call and no claim"
        yield policy.source.problem(path, message, "an argument is written `args.NAME`, unquoted")
        return
    for node in nodes.descendants(condition.node):
        if isinstance(node, nodes.Junction) and not node.has_fallback:
            for fixed in filter(_is_fixed_in_loops, node.operands):
                word = "and" if node.needs_all else "or"
                message = f"`{fixed}` is constant, and stands alone beside `{word}`"
                hint = 'to test for one of several values, write `x in ["a", "b"]`'
                yield policy.source.problem(path, message, hint)
        elif _compares_with_itself(node):
            yield policy.source.problem(path, f"`{node}` compares a value with itself")


def _is_fixed_in_loops(node: nodes.Node) -> bool:
    """An operand may read the variable of a loop that stands outside it."""
    return _is_fixed(node) and not any(
        isinstance(each, nodes.Variable) for each in nodes.descendants(node)
    )


def _compares_with_itself(node: nodes.Node) -> bool:
    return (
        isinstance(node, nodes.Operation)
        and node.operator in _COMPARISONS
        and str(node.left) == str(node.right)
    )


def _self_defeating(policy: Policy, entry: Entry) -> Iterator[Problem]:
    required = {str(each.node) for each in entry.conditions if each.kind == "precondition"}
    for condition in entry.conditions:
        if condition.kind == "forbid_if" and str(condition.node) in required:
            message = f"`{condition.node}` is both required and forbidden, so no call can pass"
            yield policy.source.problem((*condition.path, "when"), message)


def _anyones_history(policy: Policy, condition: Condition) -> Iterator[Problem]:
    parts = list(nodes.descendants(condition.node)) if condition.kind == "precondition" else []
    is_tied = any(
        isinstance(part, nodes.SessionField)
        or (isinstance(part, nodes.CallPart) and part.name in ("user", "args"))
        for part in parts
    )
    for part in () if is_tied else parts:
        if isinstance(part, nodes.History) and part.succeeded and not part.in_session:
            message = f"`{part}` counts any user's call, in any session"
            hint = "match an argument of this call, compare `user`, or use `session.done`"
            yield policy.source.problem((*condition.path, "when"), message, hint)


class _Undeclared:
    """Without a `claims` key, any slip in a precondition is read as the name of a claim."""

    def __init__(self, policy: Policy) -> None:
        self._policy, vocabulary = policy, policy.vocabulary
        self._known = {*vocabulary.declarations, *vocabulary.routed}
        self._known |= {predicate for predicate, _ in policy.standing.by_atom}
        self._known |= {rule.conclusion.predicate for rule in policy.rules.rules}
        self._names = {*self._known, *(Head.of(key).name for key in policy.spec.define)}

    def in_(self, condition: Condition) -> Iterator[Problem]:
        for node in nodes.descendants(condition.node):
            for operand in node.children() if isinstance(node, _TAKES_VALUES) else ():
                if (
                    isinstance(operand, nodes.Claim)
                    and not operand.arguments
                    and operand.predicate not in self._known
                ):
                    yield self._bare_name(operand.predicate, (*condition.path, "when"))

    def beneath(self, condition: Condition) -> Iterator[Problem]:
        """A misspelt premise never holds, so the prohibition above it never fires."""
        if condition.kind == "precondition":
            return
        claims = (
            each for each in nodes.descendants(condition.node) if isinstance(each, nodes.Claim)
        )
        premises = {name for each in claims for name in self._policy.rules.beneath(each.predicate)}
        for name in sorted(premises - self._known):
            message = f"`{condition.kind}` rests on the undeclared premise {name!r}"
            hint = "declare your predicates under `claims`, so that a typo is an error"
            yield self._policy.source.problem((*condition.path, "when"), message, hint)

    def _bare_name(self, predicate: str, path: Path) -> Problem:
        name = self._policy.vocabulary.spellings.get(predicate, predicate)
        hint = did_you_mean(name, self._names) or (
            f'write args.{name} for an argument or "{name}" for text, or declare it under `claims`'
        )
        return self._policy.source.problem(path, f"{name!r} is read as an undeclared claim", hint)


def _unused_names(policy: Policy) -> Iterator[Problem]:
    used = [node for root in expressions_in(policy) for node in nodes.descendants(root)]
    defines = {node.name for node in used if isinstance(node, nodes.Defined)}
    predicates = {node.predicate for node in used if isinstance(node, nodes.Claim)}
    for rule in policy.rules.rules:
        predicates |= {pattern.predicate for pattern in (*rule.premises, rule.conclusion)}
    source, source_text = policy.source, cache(lambda: dumps(policy.source.data))
    for key in source.data.get("define", ()):
        name, parameters = Head.of(key)
        # One with parameters is written out where it is used, and leaves no node of its name.
        if name not in defines and (parameters is None or source_text().count(f"{name}(") < 2):
            yield source.problem(("define", key), f"{name!r} is defined but not used", key=True)
    for key, verb in (("claims", "declared"), ("evidence_routes", "routed")):
        for name in source.data.get(key, ()):
            if policy.vocabulary.predicate(name) not in predicates:
                message = f"the claim {name!r} is {verb}, but no condition or rule reads it"
                hint = "it has no effect until `preconditions`, `forbid_if` or `ask_if` names it"
                yield source.problem((key, name), message, hint, key=True)
    spent = {budget for _, entry in own_entries(policy) for budget in entry.spend}
    for name in source.data.get("budgets", ()):
        if name not in spent:
            hint = f"add `spend: {{{name}: args.amount}}`, or `{{{name}: 1}}` to count calls"
            message = f"no entry spends from the budget {name!r}, so it limits nothing"
            yield source.problem(("budgets", name), message, hint, key=True)
