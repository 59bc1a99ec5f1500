"""A recorded measurement is taken on trust only where it could rest on a redacted argument."""

import pytest

from guard import Guard
from guard.common.programs import shipped_programs
from guard.engine.evaluation import evaluate
from guard.engine.explain.derivation import outline_of
from guard.engine.explain.report import Report
from guard.engine.record import case_from, policy_from, whole_case
from guard.solver import Solver
from tests.audit.logs import CARD, rechain
from tests.evidence.support import policy

TRUE = {"truth": True, "codes": [], "missing": []}
SELECTS = {"sql": {"verbs": ["select"]}}
COMMANDS = [("replay",), ("verify", "--proofs")]


def logged(export, tmp_path, entry, **arguments):
    store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    with Guard(policy(entry), store=store) as gate:
        gate.decide("act", {"card": CARD, **arguments})
    return export(store)


def forged(records, measurements):
    """An allow whose proof, hash and digest all follow from the planted measurements."""
    rules, programs = policy_from(records[0]["body"]["content"]), shipped_programs()
    outline, ledger, body = records[2]["body"]["content"], records[3]["ledger"], records[3]["body"]
    body["case"].setdefault("recorded", {}).update(measurements)
    case = case_from(whole_case(body["case"], ledger["now"]), rules)
    again = Report(evaluation := evaluate(case, Solver(programs, 1000)))
    assert (ledger["decision"], evaluation.decision) == ("deny", "allow")
    ledger.update(decision="allow", reason="allowed")
    body["answer"].update(decision_hash=again.decision_hash, input_digest=again.input_digest)
    body["answer"].update(findings=[], missing=[])
    outline["steps"] = outline_of(evaluation.answer)
    return rechain(records)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("redact", [["card"], []])
@pytest.mark.parametrize(
    ("entry", "key", "planted"),
    [
        ({"preconditions": ["args.amount <= 100"]}, "0/conditions/0", TRUE),
        ({"deny": "DROP*", "argument": "query"}, "0/globs", []),
        ({"constraints": SELECTS}, "0/constraints/0", []),
    ],
)
def test_a_planted_measurement_is_named(
    audit, export, tmp_path, command, redact, entry, key, planted
):
    entry = {**entry, "redact": redact}
    records = logged(export, tmp_path, entry, amount=500, query="DROP TABLE t")
    assert audit(*command, "-", input=records).exit_code == 0
    result = audit(*command, "-", input=forged(records, {key: planted}))
    assert result.exit_code == 1
    assert f"the measurement {key} is given" in result.stdout


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("entry", "arguments"),
    [
        ({"preconditions": ["len(args.card) == 16"]}, {}),
        ({"deny": "4111*"}, {}),
        ({"constraints": SELECTS}, {}),
        ({"constraints": SELECTS}, {"text": "SELECT 1"}),
        ({"constraints": {"http": {}}}, {"method": "GET"}),
        ({"constraints": {"schema": {"required": ["card"]}}}, {}),
    ],
)
def test_one_that_read_the_secret_passes(audit, export, tmp_path, command, entry, arguments):
    records = logged(export, tmp_path, {**entry, "redact": ["card", "pin"]}, **arguments)
    result = audit(*command, "-", input=records)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    ("constraints", "arguments"),
    [
        ({"http": {"hosts": ["x.example"]}}, {"headers": "https://x.example/", "password": "a"}),
        ({"http": {"hosts": ["x.example"]}}, {"url": "https://x.example", "secret": {"host": "b"}}),
        (SELECTS, {"password": "SELECT 1", "secret": 5}),
        ({"path": {"roots": "/srv"}}, {"a": "b", "c": "d", "secret": {"path": "e"}}),
        (
            {"schema": {"properties": {"a": {"uniqueItems": True}}}},
            {"a": [{"password": "b"}, {"password": "c"}]},
        ),
        (SELECTS, {"a": {"name": "dbpassword", "value": "b"}, "secret": "password"}),
        (SELECTS, {"body": "a b&secret=c", "password": "a b&"}),
    ],
)
def test_an_honest_record_replays(audit, export, tmp_path, constraints, arguments):
    records = logged(export, tmp_path, {"constraints": constraints}, card=0, **arguments)
    result = audit("replay", "-", input=records)
    assert result.exit_code == 0, result.output


CARD_OK = {"predicate": "card_ok", "arguments": [CARD]}
FINE = {"predicate": "fine"}


@pytest.mark.parametrize(
    ("action", "rules"),
    [
        ({"preconditions": [CARD_OK]}, []),
        ({"preconditions": [FINE]}, [{"premises": [CARD_OK], "conclusion": FINE}]),
    ],
    ids=["condition", "rule"],
)
def test_a_secret_in_an_actions_own_literals_is_not_kept(audit, tmp_path, action, rules):
    store, rulebook = f"sqlite:///{tmp_path}/guard.db", policy({"redact": ["card"]})
    action = {"tool": "act", "arguments": {"card": CARD}, **action}
    claims = [{**CARD_OK, "status": "verified"}]
    with Guard(rulebook, store=store) as gate, Guard(rulebook, store=store) as other:
        lacking = gate.verify_action(action, {"rules": rules})
        accepted = gate.verify_action(action, {"claims": claims, "rules": rules})
        assert (lacking.decision, accepted.decision) == ("ask", "accept")
        assert CARD not in str([lacking.to_dict(full=True), accepted.to_dict(full=True)])
        again = {"op": "revalidate", "decision_id": accepted.decision_id}
        assert other.handle({**again, "claims": claims})["error"]["code"] == "invalid_input"
        assert gate.handle(again)["valid"]
        assert not gate.handle({**again, "claims": []})["valid"]
    assert not any(CARD.encode() in file.read_bytes() for file in tmp_path.iterdir())
    assert [audit(*each, "--store", store).exit_code for each in COMMANDS] == [0, 0]


AT_MOST = {"schema": {"properties": {"amount": {"maximum": 100}}}}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "withheld",
    [
        {},
        {"amount": "removed"},
        {"amount": "copy", "password": "removed"},
        {"order": "masked", "password": "removed"},
        {"password": "removed"},
        {"order": {"password": "removed"}},
    ],
)
@pytest.mark.parametrize(
    ("entry", "key", "planted"),
    [
        ({"preconditions": ["args.amount + args.order.tip <= 100"]}, "0/conditions/0", TRUE),
        ({"deny": "drop*"}, "0/globs", []),
        ({"constraints": AT_MOST}, "0/constraints/0", []),
    ],
)
def test_a_default_name_excuses_no_other_argument(
    audit, export, tmp_path, command, withheld, entry, key, planted
):
    records = logged(export, tmp_path, entry, amount=500, order={"tip": 1}, note="drop it")
    records[3]["body"]["case"]["withheld"] = withheld
    result = audit(*command, "-", input=forged(records, {key: planted}))
    assert f"the measurement {key} is given" in result.stdout


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "arguments",
    [
        {"a": [{"password": "drop-this"}], "b": {"drop-this": {"secret": "x"}}, "c": "drop-this"},
        {"headers": [["Cookie", "drop-this"], {"name": "Cookie", "value": "x"}, "Cookie: y"]},
        {"url": "https://a:drop-this@b/?api_key=1", "amount": 500},
        {"password": "drop-this", "amount": 500},
    ],
)
def test_each_way_of_withholding_passes(audit, export, tmp_path, command, arguments):
    entry = {"deny": "drop*", "constraints": AT_MOST, "ask_if": ["len(args) > 1"]}
    records = logged(export, tmp_path, entry, **arguments)
    assert ("withheld" in records[3]["body"]["case"], "drop-this" in str(records)) == (True, False)
    result = audit(*command, "-", input=records)
    assert result.exit_code == 0, result.output
