"""Small policies, and what the public gate makes of them."""

import pytest

from guard import Guard, PolicyError

NOW = "2026-03-01T12:00:00Z"
_TRUTHS = {"allowed": True, "precondition_contradicted": False}


def policy(*entries, **keys):
    """Entries are for any agent, and for the tool `t` unless they name another."""
    return {**keys, "agents": [{"id": "*", "tools": [{"name": "t", **each} for each in entries]}]}


def verified(predicate, *arguments, **more):
    return {"predicate": predicate, "arguments": list(arguments), "status": "verified", **more}


def denied(predicate, *arguments):
    return verified(predicate, *arguments, polarity="-")


def decide(kind, condition, arguments=None, *, claims=(), limits=None, user="ann", **keys):
    """`claims` go with the request, and `declared` is the policy's key of that name."""
    if "declared" in keys:
        keys["claims"] = keys.pop("declared")
    gate = Guard(policy({"action": "allow", kind: [condition]}, **keys), limits=limits)
    return gate.decide("t", arguments, claims=claims, user=user, now=NOW)


def truth(condition, arguments=None, **more):
    """True, False, or the reason for which a precondition is unknown."""
    reason = decide("preconditions", condition, arguments, **more).reason
    return _TRUTHS.get(reason, reason)


def problems(text, **options):
    with pytest.raises(PolicyError) as caught:
        Guard(text, **options)
    return caught.value.problems
