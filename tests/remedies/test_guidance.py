"""The steps that a refusal tells the agent's model."""

import re
from datetime import timedelta
from random import Random

import pytest
from click.testing import CliRunner

from guard import Guard, PolicyError, SigningKey, issue_seal
from guard.audit import replay
from guard.cli import main
from tests.remedies.support import claim
from tests.sessions.support import Clock

KEY = SigningKey.generate()
CHECKED = "done.check(po=args.po)"
FIRST, AGAIN = "run check first, with po=7", "run check again, with po=7"


class Shop:
    def __init__(self, *preconditions, check=None, top=None, store="memory", **pay):
        tools = [
            {"name": "check", "action": "allow"} | (check or {}),
            {"name": "amend", "action": "allow"},
            {"name": "pay", "action": "allow", "preconditions": list(preconditions)} | pay,
        ]
        policy = {"agents": [{"id": "*", "tools": tools}], **(top or {})}
        self.clock = Clock()
        self.gate = Guard(policy, store=store, clock=self.clock)

    def run(self, tool, result=None, status="succeeded", user="ann", **arguments):
        decision = self.gate.decide(tool, {"po": 7} | arguments, user=user)
        assert decision.execution_allowed
        if status:
            self.gate.record_result(decision.decision_id, status, result)

    def pay(self, claims=(), **arguments):
        return self.gate.decide("pay", {"po": 7} | arguments, user="ann", claims=list(claims))

    def steps(self, claims=(), **arguments):
        return steps(self.pay(claims, **arguments))


def steps(decision):
    found = re.search(r"To go on[^:]*: (.*)\.$", decision.human_readable_guidance)
    return found[1].split("; ") if found else []


@pytest.mark.parametrize(
    "condition",
    [
        CHECKED,
        "started.check(po=args.po)",
        f"len({CHECKED}) >= 1",
        f"{CHECKED}.by(user).within(hours(1))",
        f"{CHECKED}.since(started.amend(po=args.po))",
        f"any(c.result == 'low' for c in {CHECKED})",
        f"{CHECKED} or done.amend(po=args.po)",
        f"args.po == 1 or {CHECKED}",
        "last.check(po=args.po)",
        "last.check(po=args.po).args.po == 7",
        "last.check(po=args.po).result == 'low'",
        {"when": CHECKED, "message": "Check the order."},
    ],
)
def test_it_names_the_call_to_make_first(condition):
    shop = Shop(condition)
    assert shop.steps() == [FIRST]
    shop.run("check", "low")
    assert shop.pay().execution_allowed


def test_a_prohibition_that_cant_be_judged_names_its_check():
    shop = Shop(forbid_if=["last.check(po=args.po).result == 'high'"])
    assert shop.steps() == [FIRST]
    shop.run("check", "high")
    assert shop.steps() == []


@pytest.mark.parametrize(
    "condition",
    [
        f"{CHECKED}.within(hours(1))",
        f"{CHECKED}.since(started.amend(po=args.po))",
        f"any(c.age < hours(1) and c.result == 'low' for c in {CHECKED})",
        "last.check(po=args.po).age < hours(1)",
        "last.check(po=args.po).since(done.amend(po=8)).age < hours(1)",
        "last.check(po=args.po).within(hours(1)).result == 'low'",
        "last.check(po=args.po).since(done.amend(po=args.po)).result == 'low'",
    ],
)
def test_a_stale_check_is_to_be_run_again(condition):
    shop = Shop(condition)
    shop.run("check", "low")
    shop.run("amend")
    shop.clock.now += timedelta(hours=2)
    refused = shop.pay()
    assert steps(refused) in ([FIRST], [AGAIN])
    ((step,), *_) = refused.remedies
    assert (step["kind"], step["tool"], step["arguments"]) == ("call", "check", {"po": 7})
    assert ("whose result" in step["message"]) == ("result" in condition)
    shop.run("check", "low")
    assert shop.pay().execution_allowed


def test_only_the_calls_that_are_lacking_are_named():
    shop = Shop("all(done.check(po=po) for po in args.orders)", "done.amend()")
    shop.run("check", po=2)
    expected = ["run check first, with po=1", "run check first, with po=3", "run amend first"]
    assert sorted(shop.steps(orders=[1, 2, 3])) == sorted(expected)


@pytest.mark.parametrize(
    "shop",
    [
        lambda: Shop(CHECKED, check={"action": "deny"}),
        lambda: Shop(CHECKED, check={"action": None}),
        lambda: Shop(CHECKED, check={"forbid_if": ["args.po == 7"]}),
        lambda: Shop(CHECKED, check={"preconditions": ["user == 'bob'"]}),
        lambda: Shop(CHECKED, check={"deny": ["7"]}),
        lambda: Shop(CHECKED, action="deny"),
        lambda: Shop(CHECKED, forbid_if=["args.po == 7"]),
        lambda: Shop(CHECKED, forbid_if=["started.check()"]),
        lambda: Shop(CHECKED, constraints={"schema": {"required": ["other"]}}),
        lambda: Shop(CHECKED, "args.po < 5"),
        lambda: Shop(f"{CHECKED} and user == 'bob'"),
        lambda: Shop(f"{CHECKED}.by('bob')"),
        lambda: Shop(f"len({CHECKED}) >= 2"),
        lambda: Shop("done.pay(po=args.po)"),
        lambda: Shop(f"{CHECKED} and args.po != 9", redact=["po"]),
        lambda: Shop(CHECKED, check={"constraints": {"schema": {"argument": "po", "maximum": 5}}}),
        lambda: Shop(
            CHECKED, check={"constraints": {"schema": {"properties": {"po": {"const": 5}}}}}
        ),
        lambda: Shop({"when": CHECKED, "mode": "observe"}, "user == 'bob'"),
        lambda: Shop(forbid_if=[f"not {CHECKED}"]),
        lambda: Shop(ask_if=[f"not {CHECKED}"]),
    ],
)
def test_no_step_is_given_that_would_not_help(shop):
    refused = shop().pay()
    assert (refused.execution_allowed, steps(refused)) == (False, [])


def test_an_open_call_or_a_bad_result_is_not_to_be_run_over():
    shop = Shop(f"{CHECKED}.since(started.amend(po=args.po))")
    shop.run("amend", status=None)
    assert shop.steps() == []
    shop = Shop("last.check(po=args.po).result == 'low'")
    shop.run("check", "high")
    assert shop.steps() == []
    assert "whose result must" in shop.pay().remedies[0][0]["message"]
    shop.run("check", status="failed")
    assert shop.steps() == [AGAIN]
    shop.run("check", status=None)
    assert shop.steps() == []


@pytest.mark.parametrize(("tools", "expected"), [(["pay"], []), (["pay", "check"], [FIRST])])
def test_a_seal_must_admit_the_call(tools, expected):
    shop = Shop(top={"seal_keys": [KEY.public_key]})
    own = {"name": "pay", "preconditions": [{"when": CHECKED, "message": "Not {args.po}."}]}
    seal = issue_seal(KEY, goal="Pay", tools=[own, *tools[1:]], now=shop.clock.now)
    refused = shop.gate.session(seal=seal).decide("pay", {"po": 7})
    assert steps(refused) == expected
    assert "Not 7." in refused.human_readable_guidance


def test_a_key_that_comes_from_a_claim_is_not_spelled_out():
    shop = Shop("done.check(po=order(args.po).parent)")
    order = claim("order(7)", value={"parent": "P-991"})
    assert shop.steps([order]) == ["run check first, with po=order(args.po).parent"]


def test_a_key_that_comes_from_a_table_is_not_spelled_out():
    shop = Shop("done.check(po=owners[args.who])", top={"define": {"owners": {"bob": "P-991"}}})
    assert shop.steps(who="bob") == ["run check first, with po=owners[args.who]"]


@pytest.mark.parametrize("condition", [CHECKED, "last.check(po=args.po).result == 'low'"])
def test_a_redacted_key_is_written_as_the_policy_has_it(condition):
    shop = Shop(condition, redact=["po"])
    assert shop.steps(po="4111-1111") == ["run check first, with po=args.po"]
    shop.run("check", "low", po="4111-1111")
    assert shop.pay(po="4111-1111").execution_allowed


def test_a_call_is_named_though_its_other_arguments_are_yet_to_be_chosen():
    assert Shop("args.amount <= last.check(po=args.po).args.amount").steps(amount=5) == [FIRST]


@pytest.mark.parametrize("test", ["age >= days(14)", "user != user"])
def test_a_last_call_that_the_agent_cant_just_make_is_still_named(test):
    refused = Shop(f"last.check(po=args.po).{test}").pay()
    assert refused.human_readable_guidance.endswith(" Somebody has to run check first.")


def test_a_call_that_another_must_follow_comes_first():
    shop = Shop(f"{CHECKED}.since(started.amend())", "done.amend()")
    assert shop.steps() == ["run amend first", FIRST]


def test_no_call_is_named_for_an_amount_that_has_to_change():
    assert Shop("done.check(amount=args.amount)", "args.amount <= 5").steps(amount=10) == []


@pytest.mark.parametrize(("label", "expected"), [("web", []), ("other", [FIRST])])
def test_no_call_is_named_whose_label_would_stop_this_one(label, expected):
    labels = {"action": "allow", "returns": {"labels": ["web"]}}
    check = {"returns": {"labels": [label]}}
    shop = Shop(CHECKED, check=check, forbid_if=['session.saw("web")'], top={"default": labels})
    assert steps(shop.gate.session(user="ann").decide("pay", {"po": 7})) == expected


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("args.amount <= cap(user)", "(args.amount is missing)"),
        ("all(a < b for a, b in zip(args.xs, [1]))", "lengths differ: 2, 1"),
        ("all(x.n > 0 for x in args.xs)", "x.n: 1 has no"),
        ("last.amend(po=args.po).result == 1", "(a call to amend has no result yet)"),
        ("cap(user).limit > 0", None),
        ("cap(user) + args.xs > 0", None),
        ("all(x.n > 0 for x in [cap(user)])", None),
        ("all(c.args.note.n > 0 for c in started.amend())", None),
        ("table[args.po] > 0", None),
        ("args.password > 3993", None),
    ],
)
def test_it_says_what_is_wrong_with_the_input_if_that_shows_nothing_else(condition, cause):
    shop = Shop(condition, top={"define": {"table": [3993]}})
    shop.run("amend", status=None, user="bob", note=3993)
    refused = shop.pay([claim('cap("ann")', value=3993)], xs=[1, 2], password="x3993")
    assert refused.reason == "invalid_input"
    assert (cause or "") in refused.human_readable_guidance
    assert "3993" not in refused.human_readable_guidance


BUDGET = {"budgets": {"money": {"limit": "cap(user)"}}}
AMOUNTS = {"guidance": {"amounts": True}}
SPEND = {"money": "args.amount"}


@pytest.mark.parametrize(
    ("limit", "arguments", "said"),
    [
        ("cap(user)", {}, "money (args.amount is missing)."),
        ("cap(user)", {"amount": -5}, "money (the amount -5 is negative)."),
        (9, {"amount": "five"}, 'money ("five" is not a number).'),
        ("cap(user).other", {"amount": 5}, "money."),
    ],
)
def test_it_says_why_an_amount_cant_be_spent(limit, arguments, said):
    shop = Shop(top={"budgets": {"money": {"limit": limit}}}, spend=SPEND)
    cap = claim('cap("ann")', value={"other": "x3993"} if "." in str(limit) else 9)
    assert shop.pay([cap], **arguments).human_readable_guidance.endswith(said)


def test_a_policy_can_opt_in_to_amounts():
    cap = [claim('cap("ann")', value=100)]
    for top, lower in [(BUDGET, []), (BUDGET | AMOUNTS, ["lower amount to 100"])]:
        shop = Shop(CHECKED, "args.amount > 0", top=top, spend=SPEND)
        assert shop.steps(cap, amount=640) == [FIRST, *lower]
    shop.run("check")
    assert shop.pay(cap, amount=30.25).execution_allowed
    refused = shop.pay(cap, amount=70)
    assert steps(refused) == ["lower amount to 69.75"]
    assert refused.remedies[0][0]["message"] == "Lower amount to 69.75."


def test_an_amount_is_given_only_if_it_would_pass():
    schema = {"schema": {"properties": {"amount": {"minimum": 200}}}}
    assert Shop("args.amount <= 100", top=AMOUNTS, constraints=schema).steps(amount=640) == []
    assert Shop("args.amount <= 100", "args.amount > 300", top=AMOUNTS).steps(amount=640) == []
    assert Shop("args.amount <= 100", top=AMOUNTS, action="deny").steps(amount=640) == []
    asking = Shop(top=AMOUNTS, ask_if=["args.amount > 500"]).pay(amount=640)
    assert asking.human_readable_guidance.endswith("without approval: lower amount to 500.")


def test_a_replay_gives_the_same_guidance(tmp_path, monkeypatch):
    fresh = {"when": "last.check(po=args.po).age < hours(1)", "message": "{args.po} is stale."}
    store, cap = f"sqlite:///{tmp_path}/guard.db", [claim('cap("ann")', value=100)]
    shop = Shop(fresh, top=BUDGET | AMOUNTS, store=store, spend=SPEND)
    refusals = [shop.pay(cap, amount=640)]
    shop.run("check")
    shop.pay(cap, amount=30)
    shop.clock.now += timedelta(hours=2)
    refusals.append(shop.pay(cap, amount=640))
    shop.gate.close()
    assert steps(refusals[1]) == [AGAIN, "lower amount to 70"]

    reports, report = [], replay.Report
    monkeypatch.setattr(replay, "Report", lambda it: reports.append(report(it)) or reports[-1])
    assert CliRunner().invoke(main, ["audit", "replay", "--store", store]).exit_code == 0
    again = [each.guidance for each in reports if each.evaluation.decision == "deny"]
    assert again == [each.human_readable_guidance for each in refusals]


def test_a_file_that_only_narrows_cant_opt_in(tmp_path):
    (tmp_path / "team.yaml").write_text("guidance: {amounts: true}")
    (tmp_path / "policy.yaml").write_text("include: {path: team.yaml, grants: false}\nagents: []")
    with pytest.raises(PolicyError, match="guidance"):
        Guard.from_file(tmp_path / "policy.yaml")


def test_guidance_holds_no_claims_value_and_nothing_of_another_caller_or_a_balance():
    """Every private value is made of the digits 9 and 3, which no call or policy here has."""
    tests = [
        CHECKED,
        "done.check(po=order(args.po).parent)",
        "all(done.check(po=each) for each in order(args.po).parts)",
        "done.check(po=last.amend(po=args.po).args.note)",
        "all(done.check(po=c.result.next) for c in done.amend())",
        "any(done.check(po=c.user) for c in done.amend())",
        "done.check(po=args.po).by(order(args.po).owner)",
        "last.amend(po=args.po).result.next == args.po",
        "args.amount <= cap(user)",
        "args.amount + sum(c.args.note for c in done.amend()) <= 5000",
    ]
    random, guided = Random(0), 0
    for _ in range(60):

        def private():
            return int("".join(random.choices("39", k=4)))

        pairs = (random.sample(tests, random.choice([1, 2])) for _ in range(random.choice([1, 2])))
        conditions = [random.choice([" and ", " or "]).join(each) for each in pairs]
        shop = Shop(*conditions, top=BUDGET, spend=SPEND)
        shop.run("amend", {"next": private()}, user=f"u{private()}", note=private())
        order = {"parent": private(), "parts": [private(), private()], "owner": f"u{private()}"}
        claims = [claim("order(7)", value=order), claim('cap("ann")', value=private())]
        for amount in (1, 10_000):
            decision = shop.pay(claims, amount=amount)
            assert not re.search("[39]", decision.human_readable_guidance), conditions
            guided += bool(steps(decision))
    assert guided > 20
