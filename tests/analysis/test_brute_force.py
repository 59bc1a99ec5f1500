"""On generated policies, no proof contradicts the real gate, and every witness replays."""

import os
from collections import Counter
from copy import deepcopy
from datetime import UTC, datetime
from decimal import Decimal
from itertools import product
from random import Random

from guard import Guard, PolicyError
from guard.analysis.check import check
from guard.analysis.diff import diff
from guard.analysis.reach import Hijack, reach
from guard.analysis.spend import max_spend
from tests.analysis import support
from tests.analysis.support import KINDS, RANK, TOOLS, loaded, replayed

# For a longer hunt, as in ANALYSIS_ROUNDS=20.
ROUNDS = int(os.environ.get("ANALYSIS_ROUNDS", "1"))
MISSING = object()
ARGUMENTS = {
    "n": [MISSING, 0, 1, Decimal("1.5"), 2, 3, "1", "x"],
    "s": [MISSING, "a", "ab", "b", "abc", 1],
    "xs": [MISSING, [], [1], [2], [2, 1], [3, "x"]],
}
CLAIMS = {"p": ("p", []), "r": ("r", []), "q(": ("q", ["a"])}
LEAVINGS = [
    {"returns": {"labels": ["red", "blue"]}},
    {"returns": {"labels": ["red", "blue"], "trusted": ["$.id"]}},
    {"returns": {"labels": ["red"]}},
    {"spend": {"pot": "1"}},
]
DEPTH = 3


def calls_for(*policies, most=150):
    """Every mix of the values that the policies read, or a sample if there are too many."""
    entries = [policy["agents"][0]["tools"] for policy in policies]
    text = (
        str(entries)
        + str([policy["rules"] for policy in policies])
        + " args.s" * ("argument" in str(entries))
    )
    names = [name for name in ARGUMENTS if f"args.{name}" in text]
    mixes = list(product(*map(ARGUMENTS.get, names), *[[None, "+", "-"]] * len(CLAIMS)))
    for mix in Random(0).sample(mixes, min(most, len(mixes))):
        arguments = {n: value for n, value in zip(names, mix, strict=False) if value is not MISSING}
        claims = [
            {"predicate": name, "arguments": about, "polarity": sign, "status": "verified"}
            for (name, about), sign in zip(CLAIMS.values(), mix[len(names) :], strict=True)
            if sign
        ]
        yield {"arguments": arguments, "claims": claims, "agent_id": "bot", "dry_run": True}


def decisions(policy, calls):
    gate = Guard(policy, store="memory")
    return [gate.decide("send", **call) for call in calls]


def test_diff(tmp_path):
    verdicts = Counter()
    for seed in range(24 * ROUNDS):
        random = Random(seed)
        old = support.call_policy(random)
        new = support.edited(random, old)
        answer = diff(loaded(old), loaded(new))
        verdicts[answer.verdict] += 1
        if answer.verdict == "none":
            calls = list(calls_for(old, new))
            for call, was, now in zip(
                calls, decisions(old, calls), decisions(new, calls), strict=True
            ):
                if "conflict" not in (was.reason, now.reason):
                    assert RANK[now.decision] <= RANK[was.decision], (seed, call)
        for witness in answer.witnesses().values():
            support.assert_more_lenient(witness, old, new, tmp_path)
        assert answer.verdict != "possible" or answer.depends_on
    assert min(verdicts["none"], verdicts["confirmed"]) > 2 * verdicts["possible"]


def test_check(tmp_path):
    codes = Counter()
    for seed in range(16 * ROUNDS):
        policy = support.call_policy(Random(seed))
        for entry in policy["agents"][0]["tools"]:
            for kind in KINDS:
                entry[kind] = [
                    {"when": each, "id": kind + entry["name"]} for each in entry.get(kind, ())
                ]
        answer = check(loaded(policy), datetime.now(UTC))
        calls = list(calls_for(policy, most=120))
        before = decisions(policy, calls)
        found = {each.details["code"] for each in answer.findings}
        codes.update(found)
        if "never_allowed" in found:
            assert not {each.reason for each in before} & {"allowed", "approval_required"}, seed
        if "needs_no_evidence" not in found:
            unaided = [{**call, "claims": []} for call in calls]
            assert not any(each.execution_allowed for each in decisions(policy, unaided)), seed
        for entry, kind in product(policy["agents"][0]["tools"], KINDS):
            if any(f"`{kind}{entry['name']}`" in each.summary for each in answer.findings):
                kept, entry[kind] = entry[kind], []
                for was, now in zip(before, decisions(policy, calls), strict=True):
                    assert was.reason == "conflict" or was.decision == now.decision, seed
                entry[kind] = kept
        for witness in answer.witnesses().values():
            assert not replayed(witness, policy, tmp_path).mismatches
    assert len(codes) == 3


def allowed_runs(policy):
    """Every run of allowed calls, up to the depth, each on a gate with nothing in its store."""
    first = Guard(policy, store="memory")
    claim = {"predicate": "p", "status": "verified"}
    signs = [[], [claim], [claim | {"polarity": "-"}]]

    def after(run):
        gate = Guard(policy, store="memory")
        runtime = gate._core.runtime
        runtime.solver = runtime._attempts.solver = first._core.runtime.solver
        gate.session(agent_id="bot", session="s")
        for tool, n, claims in run:
            decision = gate.decide(tool, {"n": n}, session="s", claims=claims)
            gate.record_result(decision.decision_id, "succeeded", {"id": 3 - n})
        return gate

    runs = [()]
    for run in runs:
        gate = after(run)
        for tool, n in product(TOOLS, (1, 2)):
            for claims in signs:
                asked = gate.decide(tool, {"n": n}, session="s", claims=claims, dry_run=True)
                if asked.execution_allowed:
                    yield (longer := (*run, (tool, n, claims)))
                    runs += [longer] * (len(longer) < DEPTH)
                    break


def spent_by(run, policy):
    amounts = {
        each["name"]: each.get("spend", {}).get("pot") for each in policy["agents"][0]["tools"]
    }
    return sum({None: 0, "1": 1, "args.n": n}[amounts[tool]] for tool, n, _ in run)


def test_reach(tmp_path):
    verdicts = Counter()
    for seed in range(10 * ROUNDS):
        policy = support.session_policy(Random(seed))
        runs, model = list(allowed_runs(policy)), loaded(policy)
        for label in (None, "red"):
            answer = reach(Hijack(model, "send", after_label=label, depth=DEPTH))
            verdicts[answer.verdict] += 1
            lengths = [
                len(run)
                for run in runs
                if run[-1][0] == "send" and (not label or "look" in [call[0] for call in run])
            ]
            assert not (lengths and answer.verdict == "none"), seed
            if answer.verdict == "confirmed":
                assert not replayed(answer.witness, policy, tmp_path).mismatches
                assert answer.depends_on or len(answer.witness.calls) <= min(
                    lengths, default=DEPTH
                ), seed
        answer = max_spend(Hijack(model, depth=DEPTH), "pot")
        verdicts["spend " + answer.verdict] += 1
        assert (
            max((spent_by(run, policy) for run in runs), default=0) <= answer.details["at_most"]
        ), seed
        if witness := answer.witness:
            assert not replayed(witness, policy, tmp_path).mismatches
            run = [(c["tool"], c["arguments"].get("n"), None) for c in witness.calls]
            assert spent_by(run, policy) == answer.details["at_least"], seed
    assert min(verdicts["none"], verdicts["confirmed"]) > verdicts["possible"]


def test_diff_of_what_calls_leave_behind(tmp_path):
    verdicts = Counter()
    for seed in range(4 * ROUNDS):
        old = support.session_policy(random := Random(seed))
        new = deepcopy(old)
        random.choice(new["agents"][0]["tools"]).update(random.choice(LEAVINGS))
        for one, other in ((old, new), (new, old)):
            try:
                answer = diff(loaded(one), loaded(other))
            except PolicyError:  # No tool sets a label that a condition reads.
                break
            verdicts[answer.verdict] += 1
            if answer.verdict == "none":
                before, after = (
                    {str([c[:2] for c in run]) for run in allowed_runs(each)}
                    for each in (one, other)
                )
                assert after <= before, seed
            for witness in answer.witnesses().values():
                support.assert_more_lenient(witness, one, other, tmp_path)
    assert verdicts["none"]
    assert verdicts["confirmed"]
