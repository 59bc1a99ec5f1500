"""`protect` refuses a policy that names an argument which the function doesn't have."""

import pytest
from click.testing import CliRunner

from guard import Guard, PolicyError
from guard.cli import main
from tests.sessions.support import policy

MISSPELT = [
    {"forbid_if": ['args.get("amont") == 5']},
    {"argument": "amont", "deny": "x"},
    {"redact": ["amont"]},
    {"spend": {"paid": "args.amont"}},
    {"forbid_if": ["started.pay(amont=args.amount)"]},
]
BUDGETS = {"paid": {"limit": 5}}


def pay(to: str, amount: int = 1):
    return "paid"


@pytest.mark.parametrize("entry", MISSPELT)
def test_a_misspelt_argument_is_refused_unless_the_function_takes_any(make, entry):
    session = make(policy({"name": "pay", **entry}, budgets=BUDGETS)).session()
    with pytest.raises(PolicyError, match=r"(?s)no argument 'amont'.*did you mean 'amount'"):
        session.protect(pay)
    assert callable(session.protect(lambda to, **more: None, tool="pay"))


@pytest.mark.parametrize(
    ("name", "keys"), [("p*", {}), ("{pay,wire}", {}), ("pay", {"tool_aliases": {"wire": "pay"}})]
)
def test_an_entry_may_mean_another_tool(make, name, keys):
    entry = {"name": name, "forbid_if": ['"iban" in args'], "redact": ["iban"]}
    assert make(policy(entry, **keys)).session().protect(pay)("bo") == "paid"


@pytest.mark.parametrize(
    ("redact", "leaks"),
    [
        (["card_number", "iban"], False),
        (["passwrd"], False),
        (["order_number", "order_numbr"], False),
        (["order_numbr"], True),
        (["order_num"], True),
        (["to.order_numbr"], True),
    ],
)
def test_a_redact_that_names_nothing_is_refused_only_if_it_nearly_does(make, redact, leaks):
    def refund(to, order_number: str, password: str):
        return "paid"

    session = make(policy({"name": "refund", "redact": redact})).session()
    if leaks:
        with pytest.raises(PolicyError, match="did you mean 'order_number'"):
            session.protect(refund)
    else:
        assert session.protect(refund)("bo", "17", "x") == "paid"


def test_the_first_policy_protects_a_function_with_no_card(tmp_path):
    def refund(order: str, amount: int):
        return "paid"

    assert CliRunner().invoke(main, ["init", str(tmp_path)]).exit_code == 0
    session = Guard.from_file(tmp_path / "policy.yaml", store="memory").session(user="ann")
    assert callable(session.protect(refund))


def test_another_agent_may_have_another_tool_of_the_name(make):
    rules = policy("pay")
    rules["agents"].append({"id": "bank", "tools": [{"name": "pay", "ask_if": ["args.iban"]}]})
    assert make(rules).session(agent_id="shop").protect(pay)("bo") == "paid"
    with pytest.raises(PolicyError):
        make(rules).session(agent_id="bank").protect(pay)
