"""AuthZEN 1.0: the working group's vectors, and the mapping onto `decide`."""

import json
import shutil
from pathlib import Path

import pytest

from guard.server.authzen import DISCOVERY, EVALUATION, EVALUATIONS
from tests.server.support import AUDITOR, Server, refusal

ROOT = Path(__file__).parents[2]
VECTORS = ROOT.parent / "shared" / "cases" / "authzen"
ASKED = {
    "subject": {"type": "user", "id": "ann"},
    "action": {"name": "mine"},
    "resource": {"type": "record", "id": "1"},
    "context": {"agent": "support"},
}


def tool_call(tool, **arguments):
    return {
        "subject": {"type": "agent", "id": "support"},
        "action": {"name": "tools/call"},
        "resource": {"type": "tool", "id": tool, "properties": arguments},
    }


def decisions(answer):
    return [each["decision"] for each in answer["evaluations"]]


def test_the_todo_scenario_passes_the_interop_vectors(tmp_path):
    if not VECTORS.exists():
        pytest.skip(f"the AuthZEN vectors are not in {VECTORS}")
    vectors = json.loads((VECTORS / "decisions.json").read_text())
    claims = [
        {"predicate": "account", "arguments": [user], "value": account, "status": "verified"}
        for user, account in json.loads((VECTORS / "users.json").read_text()).items()
    ]
    (tmp_path / "users.yaml").write_text(json.dumps({"claims": claims}))
    shutil.copy(ROOT / "scenarios" / "authzen_todo" / "policy.yaml", tmp_path)
    assert (len(vectors["evaluation"]), len(vectors["evaluations"])) == (40, 3)
    with Server(tmp_path, policy=tmp_path / "policy.yaml") as server:
        for each in vectors["evaluation"]:
            answer = server.ask(EVALUATION, each["request"])
            assert answer["decision"] is each["expected"], each
            assert answer["context"]["decision"] in ("allow", "deny")
        for each in vectors["evaluations"]:
            expected = decisions({"evaluations": each["expected"]})
            assert decisions(server.ask(EVALUATIONS, each["request"])) == expected


def test_the_subject_is_the_user_and_unknown_keys_are_ignored(server):
    assert server.ask(EVALUATION, {**ASKED, "future": {}})["decision"] is True
    bob = {"type": "user", "id": "bob", "future": 1}
    assert server.ask(EVALUATION, {**ASKED, "subject": bob})["decision"] is False


def test_a_tool_call_has_the_hash_of_a_decide(server):
    call = {"agent_id": "support", "tool": "exact", "arguments": {"a": 0.1, "b": 0.2}}
    context = server.ask(EVALUATION, tool_call("exact", a=0.1, b=0.2))["context"]
    assert context["decision_hash"] == server.ask("decide", call)["decision_hash"]


def test_arguments_in_the_wrong_place_are_not_passed_over(server):
    asked = {**tool_call("read"), "action": {"name": "tools/call", "properties": {"path": ".env"}}}
    assert refusal(server.post(EVALUATION, asked)) == (400, "invalid_input")


def test_a_step_up_is_false_until_it_is_approved(server):
    asked = {**tool_call("wire"), "context": {"user": "ann"}}
    first = server.ask(EVALUATION, asked)
    assert (first["decision"], first["context"]["decision"]) == (False, "step_up")
    approval = {"approval_id": first["context"]["approval_id"], "approver": "m", "roles": "manager"}
    server.ask("approve", approval)
    assert server.ask(EVALUATION, asked)["decision"] is True


@pytest.mark.parametrize(
    ("semantic", "dry_run", "expected"),
    [
        ("execute_all", False, [True, False, True]),
        ("execute_all", True, [True, True, True]),
        ("deny_on_first_deny", False, [True, False]),
        ("permit_on_first_permit", False, [True]),
    ],
)
def test_a_batch_spends_in_order(server, semantic, dry_run, expected):
    batch = {
        "context": {"dry_run": dry_run},
        "options": {"evaluations_semantic": semantic},
        "evaluations": [
            tool_call("pay", pot=f"{semantic}-{dry_run}", amount=n) for n in (60, 60, 40)
        ],
    }
    assert decisions(server.ask(EVALUATIONS, batch)) == expected


def test_a_bad_evaluation_fails_alone_and_an_empty_batch_is_one_evaluation(server):
    answer = server.ask(EVALUATIONS, {**ASKED, "evaluations": [{"resource": {"id": "2"}}, {}]})
    assert decisions(answer) == [False, True]
    assert answer["evaluations"][0]["context"]["error"]["status"] == 400
    assert server.ask(EVALUATIONS, {**ASKED, "evaluations": []})["decision"] is True
    too_many = server.post(EVALUATIONS, {**ASKED, "evaluations": [{}] * 101})
    assert refusal(too_many) == (413, "limit_reached")


@pytest.mark.parametrize("path", [EVALUATION, EVALUATIONS])
def test_a_bad_request_is_an_http_error_that_echoes_the_id(server, path):
    for body in [
        {},
        {**ASKED, "subject": "ann"},
        {**ASKED, "subject": {"id": "ann"}},
        {**ASKED, "action": {"name": 123}},
        {**ASKED, "context": []},
    ]:
        response = server.post(path, body, headers={"X-Request-ID": "r-1"})
        assert refusal(response) == (400, "invalid_input")
        assert response.headers["X-Request-ID"] == "r-1"
    assert server.post(path, content=json.dumps(ASKED)).status_code == 400
    assert server.post(path, ASKED, AUDITOR).status_code == 403


def test_discovery_names_the_endpoints(server):
    assert server.client.get(DISCOVERY).json() == {
        "policy_decision_point": server.url,
        "access_evaluation_endpoint": server.url + EVALUATION,
        "access_evaluations_endpoint": server.url + EVALUATIONS,
    }
