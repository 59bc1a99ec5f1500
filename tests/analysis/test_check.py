from datetime import UTC, datetime

import pytest

from guard import Guard
from guard.analysis.check import check
from tests.analysis.support import loaded, one_agent

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def tool(name, *conditions, **keys):
    return {"name": name, "action": "allow", "preconditions": list(conditions), **keys}


def found(policy, code):
    return [each for each in check(loaded(policy), NOW).findings if each.details["code"] == code]


def tools(policy, code):
    return [each.details["tool"] for each in found(policy, code)]


def test_tools_that_can_never_be_allowed():
    policy = one_agent(
        tool("narrow", "args.n > 5", forbid_if=["args.n > 4"]),
        tool("torn", "p", "not p"),
        tool("overruled"),
        tool("over*", action="deny"),
        tool("asked", action="ask"),
        tool("file_*"),
        tool("file_erase", action="deny"),
    )
    assert tools(policy, "never_allowed") == ["narrow", "torn", "overruled"]


def test_conditions_that_never_matter():
    policy = one_agent(
        tool("a", "args.n < 5", "args.n < 9", ask_if=["args.n > 7"]),
        {"name": "{a,b}", "preconditions": ["args.n < 8"]},
        tool("b"),
    )
    idle = [each.summary.split("`")[1] for each in found(policy, "never_matters")]
    assert idle == ["args.n < 9", "args.n > 7"]


def test_writes_that_need_no_evidence():
    policy = one_agent(
        tool("get_update"),
        tool("deleteFile", "args.n < 5", forbid_if=["locked"]),
        tool("send_mail", "from_goal(args.to)"),
        tool("pay", "user_authenticated"),
        tool("refund", "done.pay()"),
        tool("drop", action="ask"),
        claims={"locked": {}, "user_authenticated": {}},
    )
    assert tools(policy, "needs_no_evidence") == ["deleteFile"]


def test_conflicts_in_a_standing_world_from_a_file(tmp_path):
    (tmp_path / "world.yaml").write_text("""
        claims:
          - {predicate: staff, arguments: [ann], status: verified}
          - {predicate: cleared, arguments: [ann], polarity: "-", status: verified}
          - {predicate: staff, arguments: [bo], status: verified}
          - {predicate: grade, value: 1, status: verified}
          - {predicate: grade, value: 2, status: verified}
    """)
    (tmp_path / "policy.yaml").write_text("""
        world_state: {type: file, path: world.yaml}
        rules: [{premises: ["staff(X)"], conclusion: "cleared(X)"}]
        agents: []
    """)
    answer = check(Guard.from_file(tmp_path / "policy.yaml")._core.policy, NOW)
    assert sorted(each.summary for each in answer.findings) == [
        'The standing claims conflict over cleared("ann").',
        "The standing claims conflict over grade.",
    ]


def test_the_fewest_sources_whose_lie_is_enough():
    policy = one_agent(
        tool("both", "known", "order(args.id).total > 5"),
        tool("either", "(known and paid) or (paid and order(args.id).total > 5)"),
        tool("derived", "good"),
        tool("routed", "remote"),
        tool("free"),
        claims={
            "known": {"sources": ["login"]},
            "order": {"sources": ["shop"]},
            "paid": {"sources": ["shop", "bank"]},
        },
        rules=[{"premises": ["known", "paid"], "conclusion": "good"}],
        evidence_routes={"remote": {"type": "http", "endpoint": "http://127.0.0.1:1/ask?key=k"}},
    )
    lies = check(loaded(policy), NOW).details["lies"]
    sources = {each["tool"]: each["sources"] for each in lies}
    assert sources.pop("derived") in (["bank", "login"], ["login", "shop"])
    assert sources == {
        "both": ["login", "shop"],
        "either": ["shop"],
        "routed": ["the route http://127.0.0.1:1/ask"],
        "free": [],
    }
    assert {each["verdict"] for each in lies} == {"confirmed"}


@pytest.mark.parametrize(
    ("verbs", "verdict"), [(["SELECT"], "none"), (["SELECT", "DELETE"], "confirmed")]
)
def test_a_tool_that_can_only_select_is_no_write(verbs, verdict):
    entry = {"name": "run_sql", "action": "allow", "constraints": {"sql": {"verbs": verbs}}}
    assert check(loaded(one_agent(entry)), NOW).verdict == verdict
