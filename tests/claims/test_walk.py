"""The walk back through the rules: its counted cost, its limit, and what it must not lose."""

from datetime import UTC, datetime
from itertools import pairwise, permutations

import pytest

from guard import Claim, Guard, Limits, PolicyError
from guard.claims.index import ClaimIndex
from guard.claims.rules import RuleSet, make_rule, read_pattern
from guard.claims.vocabulary import Ground, Vocabulary
from guard.claims.walk import Walk
from guard.claims.world import World

DIRECT = (["manages(A, B)"], "above(A, B)")
RECURSIONS = {
    "right": (["manages(A, B)", "above(B, C)"], "above(A, C)"),
    "left": (["above(A, B)", "manages(B, C)"], "above(A, C)"),
    "transitive": (["above(A, B)", "above(B, C)"], "above(A, C)"),
    "transitive, reversed": (["above(B, C)", "above(A, B)"], "above(A, C)"),
}
TREE_SIZE = 100_000


def claim(predicate, *arguments, **more):
    return {"predicate": predicate, "arguments": list(arguments), "status": "verified", **more}


def gate_for(rules, condition, standing=(), declared=None, kind="preconditions", **limits):
    policy = {
        "rules": [{"premises": list(body), "conclusion": head} for body, head in rules],
        "world_state": {"claims": list(standing)},
        "agents": [{"id": "*", "tools": [{"name": "act", "action": "allow", kind: [condition]}]}],
    }
    return Guard(policy | ({"claims": declared} if declared else {}), limits=Limits(**limits))


def links(pairs):
    """Indexed directly: as a policy's text, a large tree would take seconds to load."""
    first = Claim(predicate="manages", status="verified")
    claims = (first.model_copy(update={"arguments": pair}) for pair in pairs)
    return ClaimIndex(claims, Vocabulary(), "world_state")


def walk(index, recursion, upper, lower):
    """The steps taken, and whether an instance concludes the atom."""

    def pattern(text):
        return read_pattern(text, lambda name, _: name)

    rules = [
        make_rule(None, map(pattern, body), pattern(head), None)
        for body, head in (DIRECT, RECURSIONS[recursion])
    ]
    world, steps = World(Vocabulary(), RuleSet(rules), [index], datetime.now(UTC)), []
    root = Ground(world.vocabulary.atom("above", (upper, lower)), (upper, lower))
    reach = Walk(world, steps.append).reach(root)
    return sum(steps), any(each.conclusion == root.atom for each in reach.instances)


@pytest.mark.parametrize("recursion", RECURSIONS)
def test_steps_grow_in_line_with_a_chain(recursion):
    short, long = (walk(links(pairwise(range(n + 1))), recursion, 0, n) for n in (100, 400))
    assert (short[1], long[1]) == (True, True)
    assert long[0] <= 4.2 * short[0]


@pytest.fixture(scope="module", params=["fanning out", "fanning in"])
def tree(request):
    """Ten children a node, and a way to turn (ancestor, descendant) into the rule's order."""
    turn = tuple if request.param == "fanning out" else lambda pair: pair[::-1]
    return links(turn(((node - 1) // 10, node)) for node in range(1, TREE_SIZE + 1)), turn


@pytest.mark.parametrize("recursion", RECURSIONS)
@pytest.mark.parametrize(("ancestor", "is_above"), [(0, True), (9, True), (2, False)])
def test_a_large_tree_costs_only_the_path(tree, recursion, ancestor, is_above):
    index, turn = tree
    steps, is_concluded = walk(index, recursion, *turn((ancestor, TREE_SIZE)))
    assert is_concluded == is_above
    assert steps < 500


@pytest.mark.parametrize("recursion", RECURSIONS)
def test_the_gate_follows_a_chain_and_ends_on_a_cycle(recursion):
    standing = [claim("manages", n, (n + 1) % 12) for n in range(12)]
    gate = gate_for([DIRECT, RECURSIONS[recursion]], "above(args.a, args.b)", standing)
    assert gate.decide("act", {"a": 5, "b": 4}).reason == "allowed"
    assert gate.decide("act", {"a": 5, "b": 5}).reason == "allowed"
    assert gate.decide("act", {"a": 5, "b": 12}).reason == "precondition_not_verified"


def test_a_long_proof_needs_no_deep_recursion():
    standing = [claim("manages", *pair) for pair in pairwise(range(1101))]
    decision = gate_for([DIRECT, RECURSIONS["right"]], "above(0, 1100)", standing).decide("act")
    assert sum(step.source == "world_state" for step in decision.proof) == 1100


def test_rules_that_only_feed_each_other_give_nothing():
    rules = [(["p"], "q"), (["q"], "p")]
    assert gate_for(rules, "p").decide("act").reason == "precondition_not_verified"
    assert gate_for(rules, "p", kind="forbid_if").decide("act").reason == "allowed"


@pytest.mark.parametrize("kind", ["preconditions", "forbid_if"])
def test_an_explosive_rule_reaches_the_limit(kind):
    rules = [(["item(_)"] * 12, "crowded")]
    standing = [claim("item", n) for n in range(10)]
    decision = gate_for(rules, "crowded", standing, kind=kind, walking_steps=5000).decide("act")
    assert (decision.decision, decision.reason) == ("step_up", "limit_reached")
    assert [each.subject for each in decision.findings] == ["request"]


def test_an_explosive_rule_costs_nothing_to_a_call_that_does_not_read_it():
    rules = [(["item(_)"] * 12, "crowded")]
    standing = [claim("item", n) for n in range(10)]
    assert gate_for(rules, "item(1)", standing, walking_steps=1).decide("act").reason == "allowed"


@pytest.mark.parametrize("recursion", RECURSIONS)
def test_a_conflict_on_any_link_blocks_the_chain(recursion):
    chain = [claim("manages", *pair) for pair in pairwise(range(5))]
    for link in chain:
        standing = [*chain, link | {"polarity": "-"}]
        decision = gate_for([DIRECT, RECURSIONS[recursion]], "above(0, 4)", standing).decide("act")
        assert decision.conflicts == ['manages("{}", "{}")'.format(*link["arguments"])]


def test_unrelated_claims_do_not_change_which_conflicts_a_chain_reads():
    rules = [RECURSIONS["transitive"], (['above("a", X)', 'leads("ops", X)'], "senior")]
    chain = [claim("above", *pair) for pair in ["ax", "xy", "yb", "ab", "bd"]]
    standing = [*chain, claim("above", "x", "b", polarity="-"), claim("leads", "ops", "d")]
    # A crowd makes the walk take the join's premises in the other order.
    for crowd in ([], [claim("leads", "sales", n) for n in range(30)]):
        assert gate_for(rules, "senior", standing + crowd).decide("act").reason == "allowed"


ANY_CASE = {"case_sensitive": False}
WALLETS = {"wallet": {"case_sensitive": True}, "holds": ANY_CASE, "listed": ANY_CASE}


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_case_is_kept_through_a_chain_of_rules(order):
    rules = [(["wallet(W)"], "known(W)"), (["known(W)"], "payable(W)"), (["listed(W)"], "seen(W)")]
    standing = [claim("wallet", "0xAB"), claim("listed", "0xAB")]
    gate = gate_for(
        [rules[at] for at in order], "seen(args.to) and payable(args.to)", standing, WALLETS
    )
    assert gate.decide("act", {"to": "0xAB"}).reason == "allowed"
    assert gate.decide("act", {"to": "0xab"}).missing == ['payable("0xab")']


def test_two_spellings_in_one_call_are_two_claims():
    condition = "all(payable(each) for each in args.to)"
    gate = gate_for([(["wallet(W)"], "payable(W)")], condition, [claim("wallet", "0xAB")], WALLETS)
    for spellings in permutations(["0xAB", "0xab"]):
        assert gate.decide("act", {"to": list(spellings)}).missing == ['payable("0xab")']


@pytest.mark.parametrize("premises", list(permutations(["holds(U, W)", "wallet(W)"])))
@pytest.mark.parametrize(("held", "is_allowed"), [("0xAB", True), ("0xab", False)])
def test_a_join_checks_the_spelling_that_the_other_premise_gives(premises, held, is_allowed):
    standing = [claim("wallet", "0xAB"), claim("holds", "Ann", held)]
    gate = gate_for([(premises, "funded(U)")], "funded(user)", standing, WALLETS)
    assert gate.decide("act", user="ANN").execution_allowed == is_allowed


@pytest.mark.parametrize("premises", list(permutations(["holds(_, W)", "listed(W)", "wallet(W)"])))
def test_a_rule_whose_order_would_pick_the_spelling_is_refused(premises):
    with pytest.raises(PolicyError, match="the case of W matters"):
        gate_for([(premises, "funded")], "funded", [], WALLETS)
