"""Decides a recorded call under another policy, and says when the record isn't enough for that."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from guard.claims.index import ClaimIndex
from guard.common.errors import GuardError
from guard.common.programs import Solves
from guard.conditions import nodes
from guard.conditions.fields import covers, is_cut
from guard.conditions.values import Unusable
from guard.constraints import Constraint, Violation
from guard.engine.case import Case
from guard.engine.evaluation import Evaluation, evaluate
from guard.engine.lookups import Lookups, Query
from guard.engine.reads import fields_of_plan
from guard.engine.record import case_from, withheld_in
from guard.engine.redaction import reads_hidden
from guard.evidence.gathering import wanted
from guard.governance.recorded import Recorded
from guard.policy.entry import Agent, BoundConstraint, Entry
from guard.policy.model import Policy
from guard.policy.plan import record_key
from guard.policy.spec.sources import SourceSpec
from guard.redaction.withheld import listed
from guard.store.chain import canonical
from worldstate_providers.exact import reload

_STATE = {
    "history": "earlier calls",
    "count": "earlier calls",
    "spent": "a budget's total",
    "goal": "the session's goal",
    "returned": "trusted results",
    "label": "the session's labels",
    **dict.fromkeys(("secrets", "leak"), "the session's secrets"),
}
_MEANINGS = ("aliases", "claims", "world_state", "evidence_routes", "rules", "define", "programs")
_DENIED_BY_NAME = ("unknown_agent", "unknown_tool")
_DENIED_BY_CALL = ("forbidden", "out_of_scope", "precondition_contradicted")


class Lack(NamedTuple):
    kind: str
    """evidence, state, redacted_argument, constraint or request."""
    detail: str


class Verdict(NamedTuple):
    evaluation: Evaluation | None
    lacks: list[Lack]
    """With any, the evaluation is only what would come of knowing none of them."""


class Judge:
    """Reads nothing but the record: no store, route or file."""

    def __init__(self, policy: Policy, solver: Solves) -> None:
        self.policy, self._solver = without_outside_checks(policy), solver
        self._since = lru_cache(8)(lambda old: _Differences(old, self.policy))

    def judge(self, record: Recorded) -> Verdict:
        missed: list[str] = []

        def look_up(query: Query[Any]) -> Any:
            missed.append(str(query.__struct_config__.tag))
            raise Unusable("this was not recorded")

        since, data = self._since(record.policy), record.case
        try:
            case = self._case(record, since)
            case.lookups = Lookups(look_up, data["recalled"])
            evaluation = evaluate(case, self._solver)
        except GuardError as error:
            return Verdict(None, [Lack("request", f"it doesn't fit the policy: {error}")])
        case.lookups.close()
        kinds = {reload(key)[0] for key in case.lookups.answers} & since.state | {*missed}
        of_call = [*_call_lacks(record, evaluation, since)]
        lacks = [
            *of_call,
            *_evidence_lacks(record, evaluation, since),
            *_field_lacks(record, evaluation),
            *(Lack("state", _STATE[kind]) for kind in sorted(kinds)),
        ]
        if lacks and _is_denied_anyway(evaluation, of_call):
            lacks = []
        return Verdict(evaluation, list(dict.fromkeys(lacks)))

    def _case(self, record: Recorded, since: "_Differences") -> Case:
        data, policy = record.case, self.policy
        tool = policy.tool_aliases.get(data["call"]["tool"], data["call"]["tool"])
        faults = [each for each in data["faults"] if each["code"] == "cancelled"]
        case = case_from({**data, "call": {**data["call"], "tool": tool}, "faults": faults}, policy)
        if record.all_claims is not None:
            others = (layer for layer in case.world.layers if layer.origin != "request")
            sent = ClaimIndex(record.all_claims, policy.vocabulary, "request")
            case.world.layers = [*others, sent]
        case.recorded = {}
        # A seal's entries are numbered after the policy's, where a default may or may not stand.
        if data["recorded"] and not (case.session and case.session.seals):
            agent_id = data["call"]["agent_id"]
            made = _measurements(record.policy, agent_id, data["call"]["tool"])
            known = {what: data["recorded"][key] for key, what in made if key in data["recorded"]}
            case.recorded = {
                key: known[what]
                for key, what in _measurements(policy, agent_id, tool)
                if what in known and (since.means_the_same or what[0] != "condition")
            }
        return case


class _Differences:
    """What the policy of a record and the policy on trial don't have in common."""

    def __init__(self, old: Policy, new: Policy) -> None:
        self._old, self._new = old, new
        self.state = {kind for kind in _STATE if _writers(old, kind) != _writers(new, kind)}
        self.tools = {
            tool
            for alias, tool in old.tool_aliases.items()
            if new.tool_aliases.get(alias, alias) != new.tool_aliases.get(tool, tool)
        }
        self.means_the_same = not self.state and all(map(self.is_same, _MEANINGS))
        worlds = old.spec.world_state, new.spec.world_state
        self.has_world_source = any(isinstance(each, SourceSpec) for each in worlds)
        self.is_derivation_same = all(map(self.is_same, ("rules", "claims", "world_state")))
        self.is_sourced_alike = lru_cache(None)(self._is_sourced_alike)

    def is_same(self, key: str) -> bool:
        return bool(getattr(self._old.spec, key) == getattr(self._new.spec, key))

    def _is_sourced_alike(self, predicate: str) -> bool:
        """Whether the same claims would have been found for it."""
        if self.has_world_source and not self.is_same("world_state"):
            return False
        return _footing(self._old, predicate) == _footing(self._new, predicate)


def _footing(policy: Policy, predicate: str) -> tuple[Any, ...]:
    words = policy.vocabulary
    return (
        words.predicate(predicate),
        {alias for alias, name in words.aliases.items() if name == predicate},
        predicate in words.case_sensitive,
        predicate in words.case_blind,
        words.exact_places.get(predicate),
        predicate in words.routed,
        [r for n, r in policy.spec.evidence_routes.items() if words.predicate(n) == predicate],
    )


def _writers(policy: Policy, kind: str) -> set[str]:
    """The entries that write this kind of state. With others, other things would be on record."""
    placed = [(agent.id, entry) for agent in policy.agents for entry in agent.entries]
    placed += [("", policy.default)] if policy.default else []
    found = set()
    for agent, entry in placed:
        spends = [f"{name} {amount}" for name, amount in entry.spend.items()]
        writes = {
            "spent": spends,
            "label": entry.labels,
            "returned": entry.trusted,
            "secrets": entry.secret,
        }.get(kind, ())
        found |= {canonical([agent, entry.name, each]) for each in writes}
    return found


def _measurements(
    policy: Policy, agent_id: str, tool: str
) -> Iterator[tuple[str, tuple[str, str]]]:
    """The key under which each is recorded, and what it measures."""
    for number, entry in enumerate(policy.plan(agent_id, tool).entries):
        if globs := {word: each.globs for word, each in entry.globs.items()}:
            yield record_key(number, "globs"), ("globs", repr([globs, entry.argument]))
            yield record_key(number, "links"), ("links", repr([globs, entry.argument]))
        for at, each in enumerate(entry.conditions):
            yield record_key(number, "conditions", at), ("condition", f"{each.kind} {each.node}")
        for at, bound in enumerate(entry.constraints):
            yield (
                record_key(number, "constraints", at),
                ("constraint", f"{bound.kind} {_settings_of(bound.constraint)}"),
            )


def _call_lacks(record: Recorded, evaluation: Evaluation, since: _Differences) -> Iterator[Lack]:
    call, case, table = record.case["call"], evaluation.case, evaluation.table
    if call["tool"] in since.tools:
        yield Lack("request", f"the name under which {call['tool']} was called")
    for fault in record.case["faults"]:
        if fault["code"] != "cancelled":
            yield Lack("request", f"it was cut short by {fault['code']}")
    if case.session and case.session.seals and not since.is_same("seal_keys"):
        yield Lack("request", "the keys that signed the session's seals")
    for key, bound, _ in table.checks:
        if key not in case.recorded and not bound.constraint.replayable:
            yield Lack("constraint", f"the {bound.kind} constraint at {bound.at}")
    if _has_lost_a_link(record, case):
        yield Lack("constraint", "where a symbolic link in the call's path leads")
    hidden = withheld_in(record.case, record.policy)
    if hidden and reads_hidden(table, hidden, case.recorded):
        yield Lack("redacted_argument", ", ".join(listed(hidden)))


def _has_lost_a_link(record: Recorded, case: Case) -> bool:
    """Whether a link caused a refusal, by a check that the policy on trial has changed."""
    call, recorded = record.case["call"], record.case["recorded"]
    if not recorded:
        return False
    scope = record.policy.plan(call["agent_id"], call["tool"]).scope
    keys = [record_key(number, "links") for number, _ in scope.globbed] + [
        key for key, (_, each, _) in scope.constraints if each.without_links is not each
    ]
    return any(recorded.get(key) and recorded[key] not in case.recorded.values() for key in keys)


def _evidence_lacks(
    record: Recorded, evaluation: Evaluation, since: _Differences
) -> Iterator[Lack]:
    world, old = evaluation.case.world, record.policy
    words = world.vocabulary
    read = {words.atom(each["predicate"], each["arguments"]) for each in record.case["read_set"]}
    unasked = {ground.atom for ground in wanted(evaluation)}
    knows_request = record.all_claims is not None and not since.has_world_source
    if world.rules.two_signed and not (since.is_derivation_same or knows_request):
        yield Lack("evidence", "the claims over which the rules could conflict")
    for ground in evaluation.table.grounds:
        predicate = ground.atom[0]
        beneath = {predicate, *world.rules.beneath(predicate), *old.rules.beneath(predicate)}
        if knows_request and beneath.isdisjoint(words.routed | old.vocabulary.routed):
            continue
        # A record holds the premises that the old rules matched, and no others.
        is_derived = predicate in world.rules.derived or predicate in old.rules.derived
        if (
            ground.atom not in read
            or ground.atom in unasked
            or (is_derived and not since.is_derivation_same)
            or not all(map(since.is_sourced_alike, beneath))
        ):
            yield Lack("evidence", words.write(ground))


def _field_lacks(record: Recorded, evaluation: Evaluation) -> Iterator[Lack]:
    """The log has only the fields of a claim that the policy of the time could read."""
    case, data = evaluation.case, record.case
    for ground in evaluation.table.grounds:
        for _, claim in case.world.claims(ground.atom):
            if is_cut(claim.value):
                plan = record.policy.plan(data["call"]["agent_id"], data["call"]["tool"])
                plan = plan.under(case.session.seals) if case.session else plan
                kept = plan.fields.get(record.policy.vocabulary.predicate(claim.predicate), ())
                for path in sorted(map(tuple, fields_of_plan(case).get(ground.atom[0], ()))):
                    if not covers(kept, [path]):
                        name = ".".join([case.world.vocabulary.write(ground), *path])
                        yield Lack("evidence", f"{name}, which was not logged in full")


def _is_denied_anyway(evaluation: Evaluation, of_call: list[Lack]) -> bool:
    """Whether the call alone earns a denial, which no evidence or state could lift."""
    if any(lack.kind == "request" for lack in of_call):
        return False
    knows_arguments = all(lack.kind != "redacted_argument" for lack in of_call)
    for code, about in evaluation.model.get("finding", ()):
        if code in _DENIED_BY_NAME:
            return True
        if knows_arguments and code in _DENIED_BY_CALL:
            is_condition = about[0] == "condition"
            read = (
                nodes.descendants(evaluation.table.conditions[about[1]].condition.node)
                if is_condition
                else ()
            )
            if not any(isinstance(each, (nodes.Claim, *nodes.REMEMBERING)) for each in read):
                return True
    return False


class Unmeasured(Constraint):
    """Stands in for a constraint that runs the host's code."""

    settings: Any

    def violations(self, arguments: Mapping[str, Any]) -> Iterable[Violation]:
        return ()


def _settings_of(constraint: Constraint) -> Any:
    return constraint.settings if isinstance(constraint, Unmeasured) else constraint.model_dump()


def without_outside_checks(policy: Policy) -> Policy:
    """A policy that can be tried out without running the host's code, or following a link."""

    def bound(each: BoundConstraint) -> BoundConstraint:
        if each.constraint.replayable:
            return each
        return each._replace(constraint=Unmeasured(settings=_settings_of(each.constraint)))

    def entry(each: Entry) -> Entry:
        return replace(each, constraints=tuple(map(bound, each.constraints)))

    agents = tuple(
        Agent(
            it.id,
            [*map(entry, it.entries)],
            needs_seal=it.needs_seal,
            mode=it.mode,
            grants=it.grants,
        )
        for it in policy.agents
    )
    default = policy.default and entry(policy.default)
    return replace(policy, agents=agents, default=default, follows_links=False)
