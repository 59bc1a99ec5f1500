"""A decision's case as plain data for the audit log, and the same case read back from it."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from functools import lru_cache
from typing import Any

from msgspec import convert

from guard.claims.index import ClaimIndex
from guard.claims.signatures import Tokens, tokens_of
from guard.claims.usual import AnyClaim, UsualClaim
from guard.claims.vocabulary import Atom, Ground
from guard.claims.world import World
from guard.common.limits import Limits
from guard.conditions import nodes
from guard.engine.case import Call, Case, Fault, SessionView
from guard.engine.evaluation import Evaluation
from guard.engine.lookups import Lookups
from guard.engine.reads import ClaimsRead, claims_read
from guard.engine.request import Action, own_conditions, with_rules
from guard.policy.entry import Condition
from guard.policy.files import Files
from guard.policy.load import load_policy
from guard.policy.model import Policy
from guard.redaction.withheld import Withheld, whole
from worldstate_providers import Claim, Rule
from worldstate_providers.accents import both_forms
from worldstate_providers.exact import Copier, dumps, reload

# What was accepted once is read back, whatever the limits were then.
_ROOMY = Limits(request_bytes=2**40, request_depth=200, policy_bytes=2**40)
_USUAL_LIMITS = Limits()
_NO_TOKENS = Tokens(())
_BARE_CLAIM = {"predicate", "arguments", "polarity", "status"}
_USUAL_CLAIM = {"polarity": "+", "status": "verified"}
_NO_DETAILS = dict.fromkeys(Claim.model_fields.keys() - {"predicate", "arguments", *_USUAL_CLAIM})


def policy_data(policy: Policy) -> dict[str, Any]:
    files = policy.files
    return {
        "name": policy.source.name,
        **({"text": policy.text} if files.is_single else {"files": files.to_data()}),
        "starter": policy.starter,
        "provided": policy.provided,
        "edition": policy.edition,
    }


def policy_from(data: Mapping[str, Any]) -> Policy:
    """Reaches no route, and needs none of the host's own kinds of constraint."""
    return load_policy(
        Files.of_data(data["files"]) if "files" in data else data["text"],
        data["name"],
        _ROOMY,
        provided=data["provided"],
        starter=data["starter"],
        is_replay=True,
        edition=data.get("edition", 1),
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


def case_data(evaluation: Evaluation, read: list[ClaimsRead]) -> dict[str, Any]:
    """All that the decision read but the clock, ready to encode. `whole_case` reads it back."""
    case, table = evaluation.case, evaluation.table
    data: dict[str, Any] = {}
    if call := case.call:
        data["call"] = own = {"agent_id": call[0], "tool": call[1], "arguments": call[2]}
        if call.user is not None:
            own["user"] = call.user
        if call.conditions:
            own["conditions"] = call_data(call)["conditions"]
    recorded = {**table.linked, **case.recorded}
    for key, bound, violations in table.checks:
        if violations is None or not bound.constraint.replayable:
            recorded.setdefault(key, violations and list(violations))
    if read:
        signed: list[Atom] = []
        data["read_set"] = _read_data(read, signed)
        if signed:
            claims = (claim for atom in set(signed) for _, claim in case.world.claims(atom))
            data["signed_claims"] = sorted(each.token for each in tokens_of(claims))
    if rules := case.world.added_rules:
        data["rules"] = [rule.model_dump() for rule in rules]
    if case.session:
        data["session"] = case.session._asdict()
    if table.faults:
        data["faults"] = [fault._asdict() for fault in table.faults]
    for name, value in (
        ("recalled", case.lookups.answers),
        ("approval", case.approval),
        ("recorded", recorded),
        ("limits", _changed(case.limits)),
        ("gate_failed", evaluation.has_failed),
        ("withheld", case.withheld),
    ):
        if value:
            data[name] = value
    return data


def _read_data(read: list[ClaimsRead], signed: list[Atom]) -> list[Any]:
    """Each literal, its claims and any notes. A claim that only verifies it is just its origin.

    Adds to `signed` the atoms that have a signed claim.
    """
    usual: dict[str, Any] = {**_USUAL_CLAIM, **_NO_DETAILS}
    data: list[Any] = []
    for each in read:
        usual["predicate"] = predicate = each.ground.atom[0]
        usual["arguments"] = arguments = each.ground.arguments
        claims: list[Any] = []
        for origin, fields in each.claims:
            # As text too, because Python takes 1 and True for equal.
            is_same = (own := fields["arguments"]) is arguments or repr(own) == repr(arguments)
            if is_same and fields == usual:
                claims.append(origin)
                continue
            claims.append(claim := {"origin": origin})
            for name, value in fields.items():
                if value != usual.get(name) or (name == "arguments" and not is_same):
                    claim[name] = value.isoformat() if type(value) is datetime else value
            signed += [each.ground.atom] if "signed" in fields else ()
        data.append([predicate, arguments, claims, each.notes][: 4 if each.notes else 3])
    return data


def whole_case(data: Mapping[str, Any], now: str) -> dict[str, Any]:
    """With all that `case_data` leaves out for being usual."""
    read_set: list[dict[str, Any]] = []
    for predicate, arguments, claims, *notes in data.get("read_set", ()):
        literal = {"predicate": predicate, "arguments": arguments}
        given = ({"origin": each} if type(each) is str else each for each in claims)
        whole = [literal | _USUAL_CLAIM | claim for claim in given]
        read_set.append(literal | {"claims": whole, "notes": notes[0] if notes else {}})
    return {
        **{"rules": [], "session": None, "recalled": {}, "approval": None, "faults": []},
        **{"recorded": {}, "limits": {}, "gate_failed": False, **data},
        "call": {"user": None, "conditions": {}, **data["call"]} if "call" in data else None,
        "now": now,
        "read_set": read_set,
    }


def as_logged(evaluation: Evaluation) -> dict[str, Any]:
    """The case as a reader of the log would have it."""
    data = reload(dumps(case_data(evaluation, claims_read(evaluation))))
    return whole_case(data, evaluation.case.world.now.isoformat())


def withheld_in(data: Mapping[str, Any], policy: Policy) -> Withheld:
    """A record of edition 1 doesn't say, so it may lack any argument that `redact` named."""
    if policy.edition > 1 or not (call := data["call"]):
        return dict(data.get("withheld", {}))
    entries = policy.plan(call["agent_id"], call["tool"]).entries
    entries = entries or tuple(e for each in policy.agents for e in each.entries_for(call["tool"]))
    return whole(form for each in entries for name in each.redact for form in both_forms(name))


@lru_cache(maxsize=8)
def _changed(limits: Limits) -> dict[str, int]:
    return dict(asdict(limits).items() - asdict(Limits()).items())


def case_from(data: Mapping[str, Any], policy: Policy) -> Case:
    vocabulary = policy.vocabulary
    claims: dict[str, list[AnyClaim]] = defaultdict(list)
    notes: dict[tuple[Atom, str], str] = {}
    looked_up, signed = [], data.get("signed_claims")
    tokens = Tokens(signed) if signed else _NO_TOKENS
    for read in data["read_set"]:
        atom = vocabulary.atom(read["predicate"], read["arguments"])
        looked_up.append(Ground(atom, read["arguments"]))
        for note, detail in read["notes"].items():
            notes[atom, note] = detail
        for claim in map(dict, read["claims"]):
            claims[claim.pop("origin")].append(_claim_from(claim, tokens))
    # The policy's own standing claims are read from the policy, not taken on the record's word.
    claims.pop(policy.standing.origin, None)
    layers = [policy.standing] if policy.standing.by_atom else []
    layers += [ClaimIndex(each, vocabulary, origin) for origin, each in claims.items()]
    rules = tuple(map(Rule.model_validate, data["rules"]))
    now = datetime.fromisoformat(data["now"])
    call = None
    if given := data["call"]:
        action = given["conditions"] and {"tool": given["tool"], **given["conditions"]}
        own = own_conditions(policy, Action.model_validate(action)) if action else ()
        call = Call(**{**given, "conditions": own})
    return Case(
        policy,
        Limits(**data["limits"]) if data["limits"] else _USUAL_LIMITS,
        call,
        World(vocabulary, with_rules(policy, rules), layers, now, notes, rules),
        faults=tuple(Fault(**fault) for fault in data["faults"]),
        recorded=data["recorded"],
        session=data["session"] and SessionView(**data["session"]),
        approval=data["approval"],
        lookups=Lookups(None, data["recalled"]),
        looked_up=looked_up,
        withheld=withheld_in(data, policy),
    )


def _claim_from(fields: dict[str, Any], tokens: Tokens) -> AnyClaim:
    if fields.keys() == _BARE_CLAIM:
        with suppress(ValueError):
            return convert(fields, UsualClaim)
    token_id, roomy = fields.pop("signed", None), Copier(_ROOMY.request_bytes, _ROOMY.request_depth)
    logged = Claim.model_validate(fields, context=roomy)
    return logged if token_id is None else tokens.claim(logged, token_id)
