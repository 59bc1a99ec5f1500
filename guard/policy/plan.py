"""All that can be worked out about an agent's calls to a tool before one is made.

Deciding, proofs, analysis and tool visibility share it. Each part is built on first use.
"""

import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from guard.common.cache import BoundedCache
from guard.common.errors import PolicyError
from guard.common.lazy import fresh, lazy, shared
from guard.common.programs import Fact
from guard.conditions.fields import Fields, fields_read
from guard.conditions.functions import LATER_FUNCTIONS
from guard.conditions.kinds import SCALARS, UNTOLD, kind_of
from guard.conditions.logic import Measurement, Tree, measurements
from guard.conditions.nodes import REMEMBERING, Claim, Function, History, Node, Spend, descendants
from guard.policy.checks import Checks
from guard.policy.entry import BoundConstraint, Condition, ConditionKind, Entry
from guard.redaction.names import SecretNames
from worldstate_providers.exact import dumps

if TYPE_CHECKING:
    from guard.policy.model import Policy

Seals: TypeAlias = Sequence[Mapping[str, Any]]
"""From the root down: each one's `id`, `agent_id`, `tools`, `budgets`, and `flaw` or null."""

_Amounts: TypeAlias = dict[str, dict[str, Node]]
"""By budget, and then by their text."""

_ASKING = "ask_if", "soft_budget"
_FACTS_PER_PLAN = 100


def record_key(owner: int | str, part: str, at: int | None = None) -> str:
    """The name of a measurement in the audit log, such as `3/conditions/1`. Nothing parses it."""
    return f"{owner}/{part}" if at is None else f"{owner}/{part}/{at}"


class PlannedCondition(NamedTuple):
    key: str
    condition: Condition
    entry: Entry | None
    """None for a budget's, or the request's own."""
    measurements: tuple[Measurement, ...]
    tags: tuple[str, ...] = ()
    """They say when the rules ignore it; see rules/observe.lp."""

    @property
    def is_observed(self) -> bool:
        return "observed" in self.tags


class Scope(NamedTuple):
    entries: list[Entry]
    """The policy's and then the seals', each at its number."""
    facts: list[Fact]
    """All that is the same for every call, but for the conditions' logic."""
    seal_flaws: list[str | None]
    globbed: list[tuple[int, Entry]]
    constraints: list[tuple[str, BoundConstraint]]


@dataclass(frozen=True, eq=False)
class Plan:
    policy: "Policy"
    kept: BoundedCache[Hashable, Any]
    """What has been worked out from the policy's plans, bounded by the facts that it stands for."""
    agent_id: str
    tool: str
    agent_known: bool
    entries: tuple[Entry, ...]
    """Those for its name, the `default` if none of them can grant, and those for a respelling."""
    redact: SecretNames
    needs_seal: bool
    known_as: str | None
    """The name that history knows the tool by, if the call spells it otherwise."""
    is_observed: bool = False
    """Whether the agent is. Its calls then need no grant, and the `default` follows it."""
    first_stand_in: int | None = None
    """The entries from here on apply only because observation lets an unknown name through."""
    seals: Seals = ()
    own: tuple[Condition, ...] = ()
    """The conditions that a request brings."""
    skips_default: bool = False
    skips_conditions: bool = False

    checks = lazy(Checks.of)
    words = fresh(dict[str, tuple[str, str | None]])
    """What guidance says of each condition, by its key, once that has been worked out."""

    def under(self, seals: Seals) -> "Plan":
        if (plan := self.kept.get(key := (self, dumps(seals)))) is None:
            self.kept.put(
                key, plan := replace(self, seals=seals), _FACTS_PER_PLAN + len(key[1]) // 20
            )
        return plan

    def with_own(self, conditions: tuple[Condition, ...]) -> "Plan":
        return replace(self, own=conditions)

    @lazy
    def without_default(self) -> "Plan":
        return replace(self, skips_default=True)

    @lazy
    def without_conditions(self) -> "Plan":
        return replace(self, skips_conditions=True)

    @lazy
    def before_default(self) -> "Plan | None":
        """The entries that come before the default, if the rules may find that they suffice."""
        if self.skips_default or self.policy.default not in self.entries:
            return None
        named = self.entries[: self.entries.index(self.policy.default)]
        may_speak = any(entry.grants and (entry.action or entry.globs) for entry in named)
        return replace(self, entries=named, seals=()) if may_speak else None

    def observes(self, entry: Entry, condition: Condition | None = None) -> bool:
        """Whether an entry, or one of its conditions, only reports. The innermost mode wins."""
        if entry.is_sealed:
            return False
        if mode := (condition and condition.mode) or entry.mode:
            return mode == "observe"
        return self.is_observed if entry.name is None else self.policy.spec.mode == "observe"

    def observes_roles(self, entry: Entry) -> bool:
        """An observed entry's `approvers` still guard an `ask_if` of its own that is enforced."""
        asking = (each for each in entry.conditions if each.kind == "ask_if")
        return self.observes(entry) and all(self.observes(entry, each) for each in asking)

    def _tags(self, number: int, entry: Entry, is_observed: bool) -> tuple[str, ...]:
        starts = {"stand_in": self.first_stand_in, "fallback": self._first_fallback}
        tags = [tag for tag, start in starts.items() if start is not None and start <= number]
        return () if entry.is_sealed else (*["observed"] * is_observed, *tags)

    @lazy
    def _first_fallback(self) -> int | None:
        """The place of the default, if enforcing an entry before it could displace it."""
        named = self.before_default
        return len(named.entries) if named and any(map(self.observes, named.entries)) else None

    @shared
    def scope(self) -> Scope:
        entries = list(self.entries)
        if self.skips_default:
            del entries[entries.index(self.policy.default) :]  # type: ignore[arg-type]
        facts: list[Fact] = [("call",), *(("entry", number) for number in range(len(entries)))]
        facts += [("agent_known",)] * self.agent_known + [("seal_required",)] * self.needs_seal
        facts += [("agent_tag", "observed")] * self.is_observed
        flaws = [self._add_seal(at, seal, entries, facts) for at, seal in enumerate(self.seals)]
        facts += [("session_seal", len(flaws) - 1)] if flaws else []
        constraints: list[tuple[str, BoundConstraint]] = []
        for number, entry in enumerate(entries):
            facts += [("action", number, entry.action)] if entry.action else []
            facts += [("has_granting_globs", number)] * entry.has_granting_globs
            facts += [("needs_user", number)] * bool(entry.confirm)
            facts += [("only_narrows", number)] * (not entry.grants)
            tags = self._tags(number, entry, self.observes(entry))
            facts += [("entry_tag", number, tag) for tag in tags]
            if entry.approvers:
                role_tags = self._tags(number, entry, self.observes_roles(entry))
                facts += [("roles_tag", number, tag) for tag in role_tags]
            for at, bound in enumerate(entry.constraints):
                facts += [("constraint_tag", len(constraints), tag) for tag in tags]
                facts.append(("constraint", len(constraints)))
                facts += [("seal_constraint", len(constraints))] * entry.is_sealed
                constraints.append((record_key(number, "constraints", at), bound))
        globbed = [(number, entry) for number, entry in enumerate(entries) if entry.globs]
        return Scope(entries, facts, flaws, globbed, constraints)

    @lazy
    def may_ask(self) -> bool:
        """Whether a call could need approval, and so be rejected."""
        entries = (e.action == "ask" or "ask" in e.globs or e.confirm for e in self.scope.entries)
        return any(entries) or any(each.condition.kind in _ASKING for each in self.conditions)

    @lazy
    def may_stop_asking(self) -> bool:
        """Whether a call that needs approval now could later pass, but for a rejection."""
        enforced = (each.condition for each in self.conditions if not each.is_observed)
        asking = (each.node for each in enforced if each.kind in _ASKING)
        parts = (part for root in asking for part in descendants(root))
        return any(isinstance(e, (Claim, *REMEMBERING)) or e.reads_clock for e in parts)

    @lazy
    def labels(self) -> set[str]:
        """Those that an allowed call gives its session."""
        return {label for entry in self.scope.entries for label in entry.labels}

    @lazy
    def trusted(self) -> list[str]:
        """The JSONPaths of the fields that the call's result vouches for."""
        return sorted({path for entry in self.scope.entries for path in entry.trusted})

    @lazy
    def secret(self) -> list[str]:
        """The JSONPaths of the fields of the call's result that are secret."""
        return sorted({path for entry in self.scope.entries for path in entry.secret})

    @shared
    def spends(self) -> tuple[Condition, ...]:
        """One for each budget. Different amounts add up; the same one stated twice does not."""
        whole, enforced = self._amounts
        return tuple(
            self._spend(name, amounts, None if amounts == enforced.get(name) else "observe")
            for name, amounts in sorted(whole.items())
        )

    @shared
    def shares(self) -> list[Condition]:
        """The enforced entries' part of each amount that an observed entry adds to."""
        whole, enforced = self._amounts
        return [self._spend(name, it) for name, it in sorted(enforced.items()) if it != whole[name]]

    @lazy
    def _amounts(self) -> tuple[_Amounts, _Amounts]:
        """Those of all the entries, and those of the enforced ones."""
        whole: _Amounts = defaultdict(dict)
        enforced: _Amounts = defaultdict(dict)
        for entry in (*self.entries, *self.scope.entries):
            for name, amount in entry.spend.items():
                known = whole[name].setdefault(text := str(amount), amount)
                if not self.observes(entry):
                    enforced[name][text] = known
        return whole, enforced

    def _spend(self, name: str, amounts: Mapping[str, Node], mode: str | None = None) -> Condition:
        budget, path = self.policy.budgets[name], ("budgets", name)
        node = budget.spend(name, tuple(amounts[e] for e in sorted(amounts)))
        kind: ConditionKind = "soft_budget" if budget.asks else "budget"
        return Condition(kind, node, self.policy.source.at(path), name, path=path, mode=mode)

    @shared
    def conditions(self) -> list[PlannedCondition]:
        """The entries', the budgets', and last the request's own."""

        def tags(owner: int | str, entry: Entry | None, condition: Condition) -> tuple[str, ...]:
            if entry:
                return self._tags(int(owner), entry, self.observes(entry, condition))
            if condition in self.shares:
                return ("stand_in",)
            return ("observed",) * (condition.mode == "observe")

        groups: list[tuple[int | str, Entry | None, Sequence[Condition]]] = [
            *((number, entry, entry.conditions) for number, entry in enumerate(self.scope.entries)),
            ("budgets", None, (*self.spends, *self.ceilings(), *self.shares)),
            ("request", None, self.own),
        ]
        return [
            PlannedCondition(
                record_key(owner, "conditions", at),
                each,
                entry,
                measurements(each.node),
                tags(owner, entry, each),
            )
            for owner, entry, conditions in ([] if self.skips_conditions else groups)
            for at, each in enumerate(conditions)
        ]

    @lazy
    def fields(self) -> Fields:
        """What its conditions can read of claims' values."""
        return fields_read(each.condition.node for each in self.conditions)

    @lazy
    def measurements(self) -> tuple[Measurement, ...]:
        """Of all the conditions but the request's own."""
        policys = self.conditions[: len(self.conditions) - len(self.own)]
        return tuple(measure for each in policys for measure in each.measurements)

    @lazy
    def shape(self) -> str:
        """Equal for two plans whose calls give the solver the same facts for the same outcomes."""
        tree = Tree(list(self.scope.facts))
        for planned in self.conditions:
            tree.facts += condition_facts(tree.enter(planned.condition.node), planned)
        return sys.intern(repr(tree.facts))

    @lazy
    def ambiguous(self) -> set[tuple[str, int]]:
        """By name and arity, the uses of functions that could be undeclared claims just as well."""
        if "claims" in self.policy.spec.model_fields_set:
            return set()
        parts = (part for each in self.conditions for part in descendants(each.condition.node))
        return {
            (part.name, len(part.arguments))
            for part in parts
            if isinstance(part, Function) and part.name in LATER_FUNCTIONS
            if all(kind_of(each) in (UNTOLD, *SCALARS) for each in part.arguments)
        }

    @lazy
    def steps(self) -> int:
        """What measuring a call takes before any loop or long value."""
        return sum(each.condition.node.size for each in self.conditions)

    @lazy
    def reads_clock(self) -> bool:
        return any(each.condition.node.reads_clock for each in self.conditions)

    @lazy
    def _kinds(self) -> set[type[Node]]:
        return {type(part) for each in self.conditions for part in descendants(each.condition.node)}

    @property
    def reads_history(self) -> bool:
        return History in self._kinds

    @lazy
    def is_stateful(self) -> bool:
        """Whether the decision reads the store, or later decisions will read of it there."""
        is_remembered = (self.known_as or self.tool) in self.policy.remembered
        # A seal may read the history of any tool.
        has_seals = bool(self.policy.spec.seal_keys)
        return is_remembered or has_seals or not self._kinds.isdisjoint(REMEMBERING)

    def at_best(self) -> tuple[Fact, ...]:
        """The facts of a call whose arguments please every glob and constraint."""
        scope = self.scope
        return (
            *scope.facts,
            *(("kept", number) for number in range(len(scope.constraints))),
            *(
                ("matches", number, "allow" if "allow" in entry.globs else "ask")
                for number, entry in scope.globbed
                if entry.has_granting_globs
            ),
        )

    def _add_seal(
        self, number: int, seal: Mapping[str, Any], entries: list[Entry], facts: list[Fact]
    ) -> str | None:
        """Adds its entries and facts, and returns its flaw."""
        flaw, scope, narrowing = seal.get("flaw"), None, None
        try:
            scope = None if flaw else self.policy.seal_scope(seal)
        except PolicyError as error:
            flaw = f"does not fit the policy: {error.problems[0].message}"
        if scope:
            narrowing = (scope.narrowing if self.policy.edition > 1 else scope.entries_for)(
                self.tool
            )
        elif seal["agent_id"] not in (None, self.agent_id):
            # A seal that lists no tools hands down what the policy grants its own agent, no more.
            own = self.policy.plan(seal["agent_id"], self.tool)
            is_granted = own.agent_known and any(each.can_grant for each in own.entries)
            narrowing = [each.as_sealed() for each in own.entries] * is_granted
        facts += [("seal_parent", number, number - 1)] if number else []
        facts += [] if flaw else [("seal_sound", number)]
        facts += [] if narrowing is None else [("seal_narrows", number)]
        for entry in narrowing or ():
            facts.append(("seal_entry", number, len(entries)))
            entries.append(entry)
        return flaw

    def ceilings(self) -> Iterator[Condition]:
        """A call spends from every seal in the chain that has a ceiling for the budget."""
        for seal in self.seals:
            for spend in self.spends:
                node = spend.node
                assert isinstance(node, Spend)
                # A seal that was signed before a rename knows the budget by its old name.
                names = seal["budgets"].keys() & {node.budget, self.policy.budgets[node.budget].was}
                if names:
                    limit = min(seal["budgets"][name] for name in names)
                    ceiling = replace(node, per=(), seal=seal["id"], limit=limit)
                    yield replace(spend, kind="budget", node=ceiling, mode=None)


def condition_facts(number: int, planned: PlannedCondition) -> list[Fact]:
    is_sealed = bool(planned.entry and planned.entry.is_sealed)
    return [
        ("condition", number, planned.condition.kind),
        *[("seal_condition", number)] * is_sealed,
        *(("condition_tag", number, tag) for tag in planned.tags),
    ]
