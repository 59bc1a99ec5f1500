"""All that a decision read, as plain data."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from guard.claims.usual import AnyClaim, fields_of
from guard.claims.vocabulary import Atom, Ground
from guard.claims.walk import Reach
from guard.claims.world import World, fingerprint, state_digest
from guard.conditions.fields import UNREAD, Fields, Path, cut, is_cut
from guard.conditions.values import identity
from guard.engine.case import Case
from guard.engine.evaluation import Evaluation
from worldstate_providers.exact import dumps, encode_normalised, reload

_MOST_INCIDENTAL = 100
_NOTES = (
    *("answered", "unavailable", "strayed", "malformed", "unaskable", "respelt"),
    *("near_miss", "other_spelling", "unsound"),
)


def grounds_read(evaluation: Evaluation) -> list[Ground]:
    """The atoms that the solver was given, and then the premises of rules that came to nothing."""
    table, tried = evaluation.table, evaluation.case.looked_up
    if tried is None:
        tried = _tried(evaluation.case.world, table.reaches) if table.reaches else ()
    if not tried:
        return table.grounds
    return [*table.grounds, *(ground for ground in tried if ground.atom not in table.atoms)]


def _tried(world: World, reaches: Iterable[Reach]) -> list[Ground]:
    """Every route's answer and every denial is kept: without one, a replay would be in doubt.

    The other whole literals change no replay, and a long chain of rules may try thousands.
    """
    needed: dict[Atom, Ground] = {}
    incidental: set[Atom] = set()
    for reach in reaches:
        for atom, ground in reach.routed.items():
            needed.setdefault(atom, ground)
        for predicate, positive, keys, _ in reach.goals:
            if None not in keys and predicate not in world.rules.derived:
                incidental.add((predicate, tuple(key for key in keys if key is not None)))
            contrary = ("negative" if positive else "positive",)
            for layer in world.layers:
                for atom in layer.matching(predicate, keys):
                    if world.support(atom).signs == contrary:
                        needed.setdefault(atom, Ground(atom, atom[1]))
    atoms = sorted({*needed, *sorted(incidental - needed.keys())[:_MOST_INCIDENTAL]})
    return [needed.get(atom) or Ground(atom, atom[1]) for atom in atoms]


class ClaimsRead(Struct, array_like=True):
    """A literal that was looked up, whether or not anybody had claimed it."""

    ground: Ground
    claims: list[tuple[str, dict[str, Any]]]
    """Each with its origin. Sorted and distinct: neither order nor repetition means anything."""
    notes: dict[str, str]


def claims_read(evaluation: Evaluation) -> list[ClaimsRead]:
    world, found = evaluation.case.world, []
    notes = evaluation.table.doubts | world.notes
    for ground in grounds_read(evaluation):
        atom, claims = ground.atom, []
        for layer in world.layers:
            for claim in layer.by_atom.get(atom, ()):
                claims.append((layer.origin, fields_of(claim)))
        if len(claims) > 1:
            distinct = {encode_normalised(each): each for each in claims}
            claims = [distinct[key] for key in sorted(distinct)]
        own = {note: notes[atom, note] for note in _NOTES if (atom, note) in notes} if notes else {}
        found.append(ClaimsRead(ground, claims, own))
    return found


def fields_of_plan(case: Case) -> Fields:
    """What the call's policy and seals can read of claims, whichever way the call goes."""
    assert case.call is not None
    plan = case.policy.plan(case.call.agent_id, case.call.tool)
    return (plan.under(case.session.seals) if case.session and case.session.seals else plan).fields


def without_unread(read: list[ClaimsRead], case: Case) -> list[ClaimsRead]:
    """Cuts the values of unsigned claims down to the fields that can be read, in place."""
    for each in read:
        for _, claim in each.claims:
            if type(claim["value"]) is dict:
                _cut_claims(each, case)
                break
    return read


def _cut_claims(read: ClaimsRead, case: Case) -> None:
    """Values that differed still do, and equal ones are still equal, so conflicts replay."""
    values = [claim["value"] for _, claim in read.claims]
    if any(map(is_cut, values)):
        return
    # A replay has these whole, from the policy or a token.
    whole = {
        identity(claim["value"])
        for origin, claim in read.claims
        if origin == case.policy.standing.origin or "signed" in claim
    }
    paths, numbers = fields_of_plan(case).get(read.ground.atom[0], ()), dict[object, int]()
    for at, (origin, claim) in enumerate(read.claims):
        if (kept := cut(values[at], paths)) is not values[at]:
            same = identity(values[at]) if whole or values[1:] else None
            if same not in whole:
                kept[UNREAD] = numbers.setdefault(same, len(numbers))
                read.claims[at] = origin, {**claim, "value": kept}
    if values[1:]:
        read.claims.sort(key=encode_normalised)


def stored_claims(claims: list[dict[str, Any]], case: Case) -> dict[str, list[Path]]:
    """Cuts a request's claims for a revalidation, in place. Gives the paths of those it has cut."""
    found = {}
    for claim in claims:
        if type(value := claim.get("value")) is dict and not is_cut(value):
            predicate = case.policy.vocabulary.predicate(claim["predicate"])
            paths = sorted(map(tuple, fields_of_plan(case).get(predicate, ())))
            if (kept := cut(value, paths)) is not value:
                claim["value"] = {**kept, UNREAD: fingerprint(value)}
                found[claim["predicate"]] = paths
    return found


def read_set(evaluation: Evaluation) -> list[dict[str, Any]]:
    return [
        {
            "literal": evaluation.case.world.vocabulary.write(each.ground),
            "predicate": each.ground.atom[0],
            "arguments": list(each.ground.arguments),
            "claims": [{"origin": origin, **_as_data(claim)} for origin, claim in each.claims],
            "notes": each.notes,
        }
        for each in claims_read(evaluation)
    ]


def claim_data(claim: AnyClaim) -> dict[str, Any]:
    return _as_data(fields_of(claim))


def _as_data(fields: dict[str, Any]) -> dict[str, Any]:
    data = {**fields, "arguments": list(fields["arguments"])}
    if type(data["value"]) in (list, dict):  # A host may change what it is handed.
        data["value"] = reload(dumps(data["value"]))
    for name in ("observed_at", "expires_at"):
        data[name] = data[name] and data[name].isoformat()
    return {name: value for name, value in data.items() if value is not None}


def claim_states(evaluation: Evaluation) -> dict[str, list[str]]:
    """For each atom read, its literal and a digest of what its claims and rules amounted to."""
    world, table = evaluation.case.world, evaluation.table
    derived = defaultdict(list)
    for number, sign in evaluation.model.get("derived", ()):
        derived[table.grounds[number].atom].append(sign)
    return {
        dumps(ground.atom): [
            world.vocabulary.write(ground),
            _state(world, ground.atom, derived.get(ground.atom, ())),
        ]
        for ground in grounds_read(evaluation)
        # Only the solver can say whether a derived claim holds.
        if ground.atom in table.atoms or ground.atom[0] not in world.rules.derived
    }


def changed_since(before: Mapping[str, list[str]], evaluation: Evaluation) -> list[str]:
    """The literals, of earlier `claim_states`, that are known to say something else today."""
    world, today, changed = evaluation.case.world, claim_states(evaluation), []
    for key, (literal, state) in before.items():
        if key in today:
            changed += [literal] if today[key][1] != state else []
            continue
        # A premise that has gone is met by no rule, and so is not among today's reads.
        predicate, keys = reload(key)
        atom = predicate, tuple(keys)
        is_known = predicate not in world.rules.derived and (
            predicate not in world.vocabulary.routed or world.support(atom).signs
        )
        if is_known and evaluation.table.reaches and _state(world, atom) != state:
            changed.append(literal)
    return changed


def _state(world: World, atom: Atom, derived: Iterable[str] = ()) -> str:
    support = world.support(atom)
    signs, values = sorted({*support.signs, *derived}), support.values
    if signs == ["positive"] and len(values) == 1 and is_cut(values[0]):
        return str(values[0][UNREAD])
    return state_digest(signs, values)
