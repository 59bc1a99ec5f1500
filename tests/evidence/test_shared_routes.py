"""A team's question to a route gets nobody an answer that their own would not have got."""

import pytest
from click.testing import CliRunner

from guard.cli import main
from tests.evidence.support import route
from tests.evidence.test_sql import sql
from tests.includes.support import gate_of, narrowed, tools
from tests.providers.servers import verified

RULES = [{"premises": ["p(X)"], "conclusion": "q(X)"}]


@pytest.fixture
def reasons(tmp_path, serve):
    """Without the team and with it, if the service knows of `p` only in the given spellings."""

    def decide(base, team, *known):
        def to_the_letter(exchange):
            asked = [(each["predicate"], *each["arguments"]) for each in exchange.body["literals"]]
            claims = [verified("p", it) for name, it in asked if name == "p" and it in known]
            names = [{**verified(*each), "value": "Eve"} for each in asked if each[0] == "name"]
            return {"claims": claims + names}

        decide.server = server = serve(to_the_letter)
        routes = {"p": route(server), "name": route(server)}
        policy = tools({"name": "act", "action": "allow", **base}, evidence_routes=routes)
        policy |= {"rules": RULES}
        trees = {"policy.yaml": policy}, narrowed(policy, tools({"name": "act", **team}))
        gates = (gate_of(tmp_path / str(at), tree) for at, tree in enumerate(trees))
        return [gate.decide("act", {"id": 17}, agent_id="bot").reason for gate in gates]

    return decide


@pytest.mark.parametrize(
    ("needed", "team", "known"),
    [
        ("p(args.id)", {"preconditions": ['p("17")']}, "17"),
        ('p("gold")', {"preconditions": ['p("Gold")']}, "Gold"),
        ("p(args.id)", {"forbid_if": ['p(args.id) and not p("17")']}, "17"),
        ("q(args.id)", {"preconditions": ['p("17")']}, "17"),
        ('q("Gold")', {"preconditions": ['q("gold")']}, "gold"),
        ('q("gold")', {"preconditions": ['q("Gold")']}, "Gold"),
    ],
)
def test_its_spelling_satisfies_no_other_condition(reasons, needed, team, known):
    assert "allowed" not in reasons({"preconditions": [needed]}, team, known)


def test_nor_does_its_question_of_an_earlier_round(reasons):
    base, team = {"forbid_if": ["p(name(args.id))"]}, {"forbid_if": ['p("eve")']}
    assert reasons(base, team, "Eve") == ["forbidden", "evidence_unavailable"]


def test_answers_that_agree_count(reasons):
    base, team = {"preconditions": ["p(args.id)"]}, {"preconditions": ['p("17")']}
    assert reasons(base, team, 17, "17") == ["allowed"] * 2


def test_one_question_is_put_once(reasons):
    needs = {"preconditions": ["p(args.id)"]}
    assert reasons(needs, needs, 17) == ["allowed"] * 2
    assert len(reasons.server.bodies) == 2


@pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
def test_a_claim_that_is_taken_back_replays(tmp_path, shop):
    """SQLite finds `true` as 1 only for a claim that can do nothing but stop the call."""
    shop.run("CREATE TABLE flags (flag boolean)", "INSERT INTO flags VALUES (1)")
    routes = {"p": sql("SELECT 1 AS one FROM flags WHERE flag = :id")}
    entry = {"name": "act", "action": "allow", "forbid_if": ["p(args.id)"], "spend": {"b": 1}}
    base = tools(entry, evidence_routes=routes, budgets={"b": {"limit": 1}})
    team = tools({"name": "act", "preconditions": ["p(args.id) or not p(args.id)"]})
    with gate_of(
        tmp_path, narrowed(base, team), store=(store := f"sqlite:///{tmp_path}/g")
    ) as gate:
        answers = [gate.decide("act", {"id": each}, agent_id="bot") for each in (True, 5)]
    assert [each.reason for each in answers] == ["evidence_unavailable", "allowed"]
    for command in (["replay"], ["verify", "--proofs"]):
        result = CliRunner().invoke(main, ["audit", *command, "--store", store])
        assert result.exit_code == 0, result.output
