"""A quick run of `tests.analysis.brute`, and a check that it would notice a false proof."""

from collections import Counter

import pytest

from guard.analysis.answer import Answer
from guard.analysis.realize import Realizer
from tests.analysis.brute import proofs
from tests.analysis.brute.policies import THEMES, Draft
from tests.analysis.brute.proofs import PROOFS, Refuted


@pytest.fixture(autouse=True)
def without_witnesses(monkeypatch):
    """No proof rests on the search for them, which takes most of the time."""
    monkeypatch.setattr(Realizer, "realize", lambda *_: None)


@pytest.mark.parametrize(
    ("name", "proof"),
    [("diff", "diff none"), ("check", "check never_matters"), ("reach", "reach none")],
)
def test_no_proof_is_refuted(name, proof):
    met = Counter()
    themes = list(dict.fromkeys(THEMES))
    for seed in range(0, len(themes), 2):
        met.update(PROOFS[name](Draft(seed, themes[seed : seed + 2]), seed))
    assert met[proof] >= 3


def test_no_bound_is_passed():
    drafts = (Draft(seed, ["budgets", each]) for seed, each in enumerate(["seals", "observe"] * 4))
    met = Counter(
        each for seed, draft in enumerate(drafts) for each in proofs.of_spend(draft, seed)
    )
    assert met["spend bound"] >= 3


@pytest.mark.parametrize(
    ("name", "function"), [("diff", "diff"), ("reach", "reach"), ("spend", "max_spend")]
)
def test_a_false_proof_is_noticed(name, function, monkeypatch):
    monkeypatch.setattr(proofs, function, lambda *_: Answer("none", "", details={"at_most": 0}))
    drafts = (Draft(seed, ["budgets"]) for seed in range(10))
    with pytest.raises(Refuted):
        [each for draft in drafts for each in PROOFS[name](draft, 0)]
