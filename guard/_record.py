"""A decision's case as plain data for the audit log, and the same case read back from it."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from typing import Any

from guard._errors import LimitError
from guard._limits import Limits
from guard._requests import Action, own_conditions, with_rules
from guard.claims.index import ClaimIndex
from guard.claims.vocabulary import Atom
from guard.claims.walk import Walk
from guard.claims.world import Support, World
from guard.conditions import nodes
from guard.engine.case import Call, Case, Fault, SessionView
from guard.engine.evaluation import Evaluation
from guard.engine.reads import claim_data, read_set
from guard.engine.recall import Recall
from guard.policy.load import load_policy
from guard.policy.model import Condition, Policy
from worldstate_providers import Claim, Rule
from worldstate_providers.exact import Copier

_READS_AN_ATOM = ("claim", "lacks", "reads", "own")
_MOST_WALKS = 4
_DEFAULT_LIMITS = asdict(Limits())
# What was accepted once is read back, whatever the limits were then.
_ROOMY = Limits(request_bytes=2**40, request_depth=200, policy_bytes=2**40)


def policy_data(policy: Policy) -> dict[str, Any]:
    return {
        "name": policy.source.name,
        "text": policy.text,
        "starter": policy.starter,
        "provided": policy.provided,
    }


def policy_from(data: Mapping[str, Any]) -> Policy:
    """Reaches no route, and needs none of the host's own kinds of constraint."""
    return load_policy(
        data["text"],
        data["name"],
        _ROOMY,
        provided=data["provided"],
        starter=data["starter"],
        is_replay=True,
    )


def call_data(call: Call) -> dict[str, Any]:
    conditions: dict[str, Any] = {"preconditions": [], "policy": {"forbid_if": []}}
    for each in call.conditions:
        is_required = each.kind == "precondition"
        listed = conditions["preconditions"] if is_required else conditions["policy"]["forbid_if"]
        listed.append(_literal_data(each))
    return {**call._asdict(), "conditions": conditions if call.conditions else {}}


def _literal_data(condition: Condition) -> dict[str, Any]:
    *_, claim = (
        each for each in nodes.descendants(condition.node) if isinstance(each, nodes.Claim)
    )
    return {
        "predicate": claim.predicate,
        "arguments": [each.value for each in claim.arguments if isinstance(each, nodes.Constant)],
        "polarity": "+" if claim is condition.node else "-",
    }


def case_data(evaluation: Evaluation) -> dict[str, Any]:
    """All that the decision read, the clock included."""
    case, sheet = evaluation.case, evaluation.sheet
    unrepeatable = {
        key: violations and list(violations)
        for key, bound, violations in sheet.checks
        if violations is None or not bound.constraint.replayable
    }
    limits = asdict(case.limits) if case.limits != Limits() else {}
    return {
        "call": case.call and call_data(case.call),
        "now": case.world.now.isoformat(),
        "read_set": read_set(evaluation),
        "ruled_out": _ruled_out(evaluation),
        "rules": [rule.model_dump() for rule in case.world.added_rules],
        "session": case.session and case.session._asdict(),
        "recalled": case.recall.answers,
        "approval": case.approval,
        "faults": [fault._asdict() for fault in sheet.faults],
        "recorded": {**unrepeatable, **case.recorded},
        "limits": {name: value for name, value in limits.items() if value != _DEFAULT_LIMITS[name]},
        "gate_failed": evaluation.has_failed,
    }


def _ruled_out(evaluation: Evaluation) -> list[dict[str, Any]]:
    """The evidence that kept rules from firing, such as a route's answer that it knows nothing.

    It is in no rule instance, and so not in the read set. Without it, a replay would find those
    premises unasked or stale, and so in doubt.
    """
    case, sheet, world = evaluation.case, evaluation.sheet, evaluation.case.world
    if not world.rules.derived or not (world.vocabulary.routed or case.policy.standing.by_atom):
        return []
    read = (sheet.grounds[fact[-1]] for fact in sheet.facts if fact[0] in _READS_AN_ATOM)
    roots = {ground.atom: ground for ground in read if ground.atom[0] in world.rules.derived}
    found: dict[Atom, list[tuple[str, Claim]]] = {}
    count, steps_left = -1, _MOST_WALKS * case.limits.walking_steps

    def spend(steps: int) -> None:
        nonlocal steps_left
        if (steps_left := steps_left - steps) < 0:
            raise LimitError

    # The decision stands either way; past the limit, it is its replay that may report a fault.
    with suppress(LimitError):
        while roots and count < len(found):
            count, walk = len(found), Walk(_AsLogged(evaluation, found), spend)
            for root in roots.values():
                walk.reach(root)
    return [
        {
            "predicate": atom[0],
            "arguments": list(atom[1]),
            "claims": [{"origin": origin, **claim_data(claim)} for origin, claim in claims],
            "notes": {"answered": ""} if (atom, "answered") in world.notes else {},
        }
        for atom, claims in sorted(found.items())
    ]


class _AsLogged(World):
    """The world as a replay will see it. It notes each doubt that the real world had settled.

    Starting from what is logged already keeps redacted values out of the atoms that it meets.
    """

    def __init__(self, evaluation: Evaluation, found: dict[Atom, list[tuple[str, Claim]]]) -> None:
        case, real = evaluation.case, evaluation.case.world
        self._real, self._found, self._standing = real, found, case.policy.standing
        call = case.call
        self._redacts = bool(call and case.policy.slice(call.agent_id, call.tool).redact)
        self._logged = ClaimIndex((), real.vocabulary, "logged")
        super().__init__(real.vocabulary, real.rules, [self._standing, self._logged], real.now)
        for atom in (*evaluation.sheet.atoms, *found):
            self._learn(atom)

    def support(self, atom: Atom) -> Support:
        if super().support(atom).doubts and not self._real.support(atom).doubts:
            self._found[atom] = [
                (origin, self._without_secrets(atom, claim))
                for origin, claim in self._learn(atom)
                if claim.status == "verified" and not self.flaw(atom[0], claim)
            ]
        return super().support(atom)

    def _learn(self, atom: Atom) -> list[tuple[str, Claim]]:
        claims = [each for each in self._real.claims(atom) if each[0] != self._standing.origin]
        if claims:
            self._logged.by_atom[atom] = [claim for _, claim in claims]
        if (atom, "answered") in self._real.notes:
            self.notes[atom, "answered"] = ""
        return claims

    def _without_secrets(self, atom: Atom, claim: Claim) -> Claim:
        """Redaction never looked at these claims, so they keep only what makes them count."""
        if not self._redacts:
            return claim
        declared = self.vocabulary.declarations.get(atom[0])
        source = claim.source if declared and declared.sources is not None else None
        value = False if claim.value is False else None
        return claim.model_copy(update={"source": source, "value": value})


def case_from(data: Mapping[str, Any], policy: Policy) -> Case:
    vocabulary, roomy = policy.vocabulary, Copier(_ROOMY.request_bytes, _ROOMY.request_depth)
    claims: dict[str, list[Claim]] = defaultdict(list)
    notes: dict[tuple[Atom, str], str] = {}
    for read in (*data["read_set"], *data.get("ruled_out", ())):
        atom = vocabulary.atom(read["predicate"], read["arguments"])
        notes |= {(atom, note): detail for note, detail in read["notes"].items()}
        for claim in map(dict, read["claims"]):
            claims[claim.pop("origin")].append(Claim.model_validate(claim, context=roomy))
    # The policy's own standing claims are read from the policy, not taken on the record's word.
    claims.pop(policy.standing.origin, None)
    layers = [policy.standing, *(ClaimIndex(each, vocabulary, key) for key, each in claims.items())]
    rules = tuple(map(Rule.model_validate, data["rules"]))
    now = datetime.fromisoformat(data["now"])
    call = None
    if given := data["call"]:
        action = Action.model_validate({"tool": given["tool"], **given["conditions"]})
        call = Call(**{**given, "conditions": own_conditions(policy, action)})
    return Case(
        policy,
        Limits(**data["limits"]),
        call,
        World(vocabulary, with_rules(policy, rules), layers, now, notes, rules),
        faults=tuple(Fault(**fault) for fault in data["faults"]),
        recorded=data["recorded"],
        session=data["session"] and SessionView(**data["session"]),
        approval=data["approval"],
        recall=Recall(None, data["recalled"]),
    )
