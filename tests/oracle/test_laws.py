"""What must hold of every policy, whatever the reference evaluator says."""

import ast
import copy
import json

import yaml
from hypothesis import given

from guard import Guard
from tests.oracle.generate import GLOBS, PEOPLE, examples, scenarios

KINDS = ("preconditions", "forbid_if", "ask_if")
STRICTNESS = {"allow": 0, "step_up": 1, "deny": 2}


def answers(policy, requests):
    gate = Guard(policy)
    decisions = [gate.ask(request) for request in requests]
    assert not any(each.reason == "gate_error" for each in decisions)
    return [(each.decision, each.reason, each.decision_hash) for each in decisions]


def entries_of(policy):
    default = [policy["default"]] if isinstance(policy["default"], dict) else []
    return [entry for agent in policy["agents"] for entry in agent["tools"]] + default


def claim_lists(policy, requests):
    return [policy["world_state"]["claims"], *(request["claims"] for request in requests)]


def copied(scenario):
    return copy.deepcopy((scenario.policy, scenario.requests))


@examples(20)
@given(scenarios())
def test_nothing_is_allowed_without_a_grant(scenario):
    policy, requests = copied(scenario)
    for entry in entries_of(policy):
        entry.pop("allow", None)
        if entry.get("action") == "allow":
            del entry["action"]
    assert "allow" not in [decision for decision, *_ in answers(policy, requests)]


@examples(25)
@given(scenarios())
def test_adding_a_prohibition_never_allows_more(scenario):
    (policy, requests), writer = copied(scenario), scenario.writer
    if writer.one_in(3):
        entry = {"name": "*"}
        policy["agents"][0]["tools"].append(entry)
    else:
        entry = writer.pick(*entries_of(policy))
    key = writer.pick("forbid_if", "deny", "ask_if", "preconditions")
    entry.setdefault(key, []).append(writer.pick(*GLOBS) if key == "deny" else writer.condition(2))
    before, after = answers(scenario.policy, requests), answers(policy, requests)
    for (was, *_), (now, *_) in zip(before, after, strict=True):
        assert STRICTNESS[now] >= STRICTNESS[was]


@examples(20)
@given(scenarios())
def test_unverified_claims_change_nothing(scenario):
    (policy, requests), writer = copied(scenario), scenario.writer
    for claims in claim_lists(policy, requests):
        claims[:] = [claim for claim in claims if claim["status"] == "verified"]
    without = answers(policy, requests)
    for claims in claim_lists(policy, requests):
        status = writer.pick("observed", "inferred", "hypothesized")
        claims += [writer.claim() | {"status": status} for _ in range(3)]
    assert answers(policy, requests) == without


@examples(15)
@given(scenarios())
def test_unverified_claims_never_meet_a_precondition(scenario):
    (policy, requests), writer = copied(scenario), scenario.writer
    needed = writer.pick("", "not ") + writer.yes_no(None)
    policy["agents"] = [
        {"id": "*", "tools": [{"name": "*", "action": "allow", "preconditions": [needed]}]}
    ]
    for claims in claim_lists(policy, requests):
        for claim in claims:
            claim["status"] = writer.pick("observed", "inferred", "hypothesized")
    assert {decision for decision, *_ in answers(policy, requests)} == {"step_up"}


@examples(25)
@given(scenarios())
def test_order_and_duplicates_change_neither_decision_nor_hash(scenario):
    (policy, requests), writer = copied(scenario), scenario.writer
    lists = [
        *claim_lists(policy, requests),
        *(entry.get(key, []) for entry in entries_of(policy) for key in (*KINDS, "allow", "deny")),
        *(agent["tools"] for agent in policy["agents"]),
        policy["agents"],
        policy["rules"],
    ]
    for items in [*lists, *(rule["premises"] for rule in policy["rules"])]:
        writer.random.shuffle(items)
    for items in lists:
        items += items[:1]
    for request in requests:
        request["arguments"] = dict(reversed(request["arguments"].items()))
    assert answers(policy, requests) == answers(scenario.policy, scenario.requests)


@examples(20)
@given(scenarios())
def test_what_a_call_does_not_read_never_moves_its_hash(scenario):
    (policy, requests), writer = copied(scenario), scenario.writer
    policy["version"] = "another"
    policy["claims"] |= {"weather": {}, "stormy": {}}
    policy["rules"].insert(0, {"premises": ["weather(A)", "vip(A)"], "conclusion": "stormy"})
    policy["define"]["unused"] = writer.condition(1)
    policy["agents"][0]["tools"].insert(0, {**writer.entry(), "name": "unrelated"})
    policy["agents"].insert(0, {"id": "somebody-else", "tools": [writer.tool()]})
    weather = {"predicate": "weather", "arguments": [writer.pick(*PEOPLE)], "status": "verified"}
    policy["world_state"]["claims"] += [weather, weather | {"polarity": "-"}]
    for request in requests:
        request["claims"].insert(0, weather)
        request |= {"case_id": "another", "response_mode": "full"}
    assert answers(policy, requests) == answers(scenario.policy, scenario.requests)


@examples(15)
@given(scenarios())
def test_reformatting_never_moves_the_hash(scenario):
    def respell(condition):
        if isinstance(condition, dict):
            return condition | {"when": respell(condition["when"]), "message": "Reworded."}
        tidied = ast.unparse(ast.parse(condition)).replace(" and ", "\n  and ")
        return f"( {tidied} )".replace("args.who", 'args["who"]').replace("0.3", "3.00e-1")

    policy, requests = copied(scenario)
    for entry in entries_of(policy):
        entry |= {kind: list(map(respell, entry[kind])) for kind in KINDS if kind in entry}
    text = "# A comment.\r\n" + yaml.safe_dump(policy, sort_keys=True, line_break="\r\n")
    lines = [json.dumps(request, indent=3, sort_keys=True) for request in requests]
    assert answers(text, lines) == answers(scenario.policy, scenario.requests)
