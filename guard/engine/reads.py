"""All that a decision read, as plain data."""

from hashlib import sha256
from typing import Any

from guard.claims.world import World
from guard.engine.evaluation import Evaluation
from worldstate_providers import Claim
from worldstate_providers.exact import dumps


def read_set(evaluation: Evaluation) -> list[dict[str, Any]]:
    """One item for each claim that was looked up, whether or not anybody had made it."""
    world, sheet = evaluation.case.world, evaluation.sheet
    notes = dict.fromkeys(sheet.doubts, "") | world.notes
    return [
        {
            "literal": world.vocabulary.write(ground),
            "predicate": ground.atom[0],
            "arguments": list(ground.arguments),
            "claims": _claims(world, ground.atom),
            "notes": {
                note: notes[ground.atom, note] for note in _NOTES if (ground.atom, note) in notes
            },
        }
        for ground in sheet.grounds
    ]


_NOTES = ("answered", "unavailable", "strayed", "malformed", "unaskable", "respelt")


def _claims(world: World, atom: Any) -> list[dict[str, Any]]:
    """Sorted and distinct, because neither order nor repetition means anything."""
    found = ({"origin": origin, **claim_data(claim)} for origin, claim in world.claims(atom))
    distinct = {dumps(claim, sort_keys=True): claim for claim in found}
    return [distinct[key] for key in sorted(distinct)]


def claim_data(claim: Claim) -> dict[str, Any]:
    data = {**claim.__dict__, "arguments": list(claim.arguments)}
    for name in ("observed_at", "expires_at"):
        data[name] = data[name] and data[name].isoformat()
    return {name: value for name, value in data.items() if value is not None}


def claim_states(evaluation: Evaluation) -> dict[str, list[str]]:
    """For each atom read, its literal and a digest of what its claims amounted to."""
    world, states = evaluation.case.world, {}
    for ground in evaluation.sheet.grounds:
        signs, values, _ = world.support(ground.atom)
        text = dumps([signs, values], sort_keys=True, normalised=True)
        states[dumps(ground.atom)] = [
            world.vocabulary.write(ground),
            sha256(text.encode()).hexdigest(),
        ]
    return states
