"""Evidence that kept a rule from firing was read all the same."""

import json

import pytest

from guard import Guard
from tests.evidence.support import policy
from tests.providers.servers import verified
from worldstate_providers import CallableProvider

CARD = "4111222233334444"
RULES = [
    {"premises": ["sanctioned(U)"], "conclusion": "blocked(U)"},
    {"premises": ["holds(U, A)", "listed(A)"], "conclusion": "blocked(U)"},
    {"premises": ["manages(A, B)"], "conclusion": "above(A, B)"},
    {"premises": ["manages(A, B)", "above(B, C)"], "conclusion": "above(A, C)"},
]
FORBIDS = {"forbid_if": ["blocked(user)"]}
DENIAL = verified("sanctioned", "ann", polarity="-")
BOTH = ['blocked("ann")', 'sanctioned("ann")']


def routed(answer, entry=FORBIDS, **options):
    provider = CallableProvider(lambda query: list(answer), ["sanctioned"])
    return Guard(policy(entry, rules=RULES), providers=[provider], **options)


@pytest.mark.parametrize("before", [[], [DENIAL]], ids=["silence", "denial"])
def test_a_routed_premise_that_flips_is_named(store, before):
    answer = list(before)
    with routed(answer, store=store) as gate:
        decision = gate.decide("act", user="ann")
        assert [read["literal"] for read in decision.read_set] == BOTH
        assert gate.revalidate(decision.decision_id).changed == []
        answer[:] = [verified("sanctioned", "ann")]
        again = gate.revalidate(decision.decision_id)
    assert (again.valid, again.changed) == (False, BOTH)


def test_the_digest_tells_a_denial_from_silence():
    now = "2030-01-01T00:00:00Z"
    decisions = [routed(each).decide("act", user="ann", now=now) for each in ([], [], [DENIAL])]
    first, same, other = (decision.input_digest for decision in decisions)
    assert first == same != other
    assert len({decision.decision_hash for decision in decisions}) == 1


def test_redaction_sees_it():
    gate = routed([{**DENIAL, "source": f"check of {CARD}"}], {**FORBIDS, "redact": ["card"]})
    decision = gate.decide("act", {"card": CARD}, user="ann")
    assert decision.execution_allowed
    assert CARD not in str(decision.to_dict(full=True))


@pytest.mark.parametrize(
    ("entry", "before", "after", "changed"),
    [
        (FORBIDS, [], [("sanctioned", "ann")], BOTH),
        (FORBIDS, [], [("sanctioned", "bob")], []),
        (FORBIDS, [("listed", "x")], [("listed", "x"), ("holds", "ann", "x")], ['blocked("ann")']),
        (
            {"preconditions": ['above(user, "bo")']},
            [("manages", "ann", "max"), ("manages", "max", "bo")],
            [("manages", "max", "bo")],
            ['above("ann", "bo")', 'manages("ann", "max")'],
        ),
    ],
)
def test_a_derived_claim_changes_with_a_standing_file(tmp_path, entry, before, after, changed):
    def write(claims):
        file.write_text(json.dumps({"claims": [verified(*each) for each in claims]}))

    file = tmp_path / "world.json"
    write(before)
    gate = Guard(policy(entry, rules=RULES, world_state={"type": "file", "path": str(file)}))
    decision = gate.decide("act", user="ann")
    write(after)
    again = gate.revalidate(decision.decision_id)
    assert (again.valid, again.changed) == (not changed, changed)


def test_a_wide_search_does_not_fill_the_read_set():
    staff = [verified("manages", "ann", f"clerk-{number}") for number in range(200)]
    # With so many above one person, the search goes down from ann and not up from bo.
    staff += [verified("manages", f"boss-{number}", "zed") for number in range(2000)]
    gate = Guard(policy({"forbid_if": ['above(user, "bo")']}, rules=RULES))
    decision = gate.decide("act", user="ann", claims=staff)
    assert decision.execution_allowed
    assert len(decision.read_set) == 101
