"""`returns.secret` and `leaks`: a secret is found in any disguise, and never stored or shown."""

import base64
import json
import random
import string
from unittest.mock import Mock
from urllib.parse import quote

import pytest

from guard import Guard, PolicyError, Session, StoreError, issue_seal
from guard.integrations._frameworks import Gatekeeper, ToolCall
from guard.runtime import operations
from guard.session.fingerprints import Finder, fingerprint
from tests.sessions.support import KEY, policy, verified
from tests.sessions.test_sign_in import audit

SSN, WORDS = "078-05-1120", "Correct Horse/Bättery+9?"
CUSTOMER = {"name": "Ann", "ssn": SSN, "keys": [{"value": WORDS}], "pin": 4821, "cvv": "737"}
POLICY = policy(
    {"name": "lookup", "returns": {"secret": ["$.ssn", "$.keys[*].value", "$.pin", "$.cvv"]}},
    {"name": "mail", "forbid_if": ["leaks(args)"]},
    {"name": "post", "ask_if": ["leaks(args.body)"]},
    {"name": "sign", "preconditions": ["args.ssn == session.done.lookup()[-1].result.ssn"]},
    "note",
    seal_keys=[KEY.public_key],
)


def b64(text):
    return base64.b64encode(text.encode()).decode()


DISGUISES = {
    "plain": str,
    "upper": str.upper,
    "spaced": " ".join,
    "lines": "\r\n".join,
    "invisible": "\u200b".join,
    "full width": lambda text: text.translate({at: at + 0xFEE0 for at in range(33, 127)}),
    "url": lambda text: quote(text, safe=""),
    "url, every byte": lambda text: "".join(f"%{each:02X}" for each in text.encode()),
    "url, twice": lambda text: quote("".join(f"%{each:02x}" for each in text.encode())),
    "html": lambda text: "".join(f"&#{ord(each)};" for each in text),
    "json": lambda text: "".join(f"\\u{ord(each):04x}" for each in text),
    "hex": lambda text: text.encode().hex(),
    "hex, spaced": lambda text: text.encode().hex(" ").upper(),
    "hex, listed": lambda text: ", ".join(map(hex, text.encode())),
    **{f"base64, offset {at}": lambda text, at=at: b64(f"{':' * at}{text}!") for at in range(3)},
    "base64, of upper": lambda text: b64(text.upper()),
    "base64, wrapped": lambda text: "\n".join(b64(text)[at : at + 3] for at in range(0, 99, 3)),
    "base64, url": lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    "base64, quoted": lambda text: quote(b64(text), safe=""),
    "base64, of hex": lambda text: b64(text.encode().hex()),
}


def looked_up(session, gate, result=CUSTOMER, status="succeeded"):
    gate.record_result(session.decide("lookup").decision_id, status, result)
    return session


@pytest.fixture(scope="module")
def session():
    with Guard(POLICY) as gate:
        yield looked_up(gate.session(), gate)


@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
@pytest.mark.parametrize("secret", [SSN, WORDS, "4821"])
def test_a_secret_is_found_in_any_disguise(session, secret, disguise):
    for body, reason in ((secret, "forbidden"), ("unrelated 123-45", "allowed")):
        text = f"Dear Bo, see https://x.example/?q={disguise(body)} today"
        assert session.decide("mail", {"body": text}).reason == reason


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"body": "078051120"}, "forbidden"),
        ({"pin": 4821}, "forbidden"),
        ({"parts": ["078", "05", 1120]}, "forbidden"),
        ({"a": {SSN: True}}, "forbidden"),
        ({SSN: True}, "invalid_input"),
        ({"body": "cvv737"}, "forbidden"),
        ({"body": "order 17370, for Ann"}, "allowed"),
        ({"body": "078-05-112"}, "allowed"),
        ({"body": None}, "allowed"),
    ],
)
def test_wherever_it_stands(session, arguments, reason):
    decision = session.decide("mail", arguments)
    assert decision.reason == reason
    assert "1120" not in json.dumps(decision.to_dict(full=True)["proof"]).replace(session.id, "")


def test_random_secrets_are_found_and_random_texts_are_not():
    chance, letters = random.Random(7), string.ascii_letters + string.digits + " -/+_!é密"
    for _ in range(150):
        secret, other, before, after = (
            "".join(chance.choices(letters, k=chance.randint(least, 40))) for least in (9, 9, 0, 0)
        )
        finder = Finder(b"key", [fingerprint(secret, b"key")])
        for name in chance.sample(sorted(DISGUISES.keys() - {"base64, wrapped"}), 3):
            assert finder.find([before + DISGUISES[name](secret) + after]), (name, secret, before)
            assert not finder.find([before + DISGUISES[name](other) + after])


def test_a_secret_of_symbols_keeps_them():
    finder = Finder(b"key", [fingerprint("a!@#$%^b", b"key")])
    assert finder.find(["it is A !@# $%^ B"])
    assert not finder.find(["about a bag"])


def test_it_is_never_stored_or_shown(store, tmp_path):
    with Guard(POLICY, store=store) as gate, Guard(POLICY, store=store) as other:
        session = looked_up(gate.session(), gate, CUSTOMER | {"summary": f"Ann has {SSN}"})
        session = Session(other, session.id)
        leak = {"to": "bo", "body": f"It is {SSN}, or {b64(WORDS)}"}
        answers = [session.decide(tool, leak) for tool in ("mail", "post", "note")]
        assert [each.reason for each in answers] == ["forbidden", "approval_required", "allowed"]
        other.record_result(answers[2].decision_id, "succeeded", {"saved": leak["body"]})
        assert session.decide("mail", {"body": "Hello"}).reason == "allowed"
        assert session.decide("sign", {"ssn": "[redacted]"}).decision == "step_up"
        (approval,) = gate.approvals()
        assert approval["arguments"] == {"to": "bo", "body": "[redacted]"}
        shown = json.dumps([each.to_dict(full=True) for each in answers], default=str)
        gate.approve(approval["id"], "maria")
        assert session.decide("post", leak | {"body": SSN}).reason == "approval_required"
        assert session.decide("post", leak).reason == "allowed"
    audit("verify", "--proofs", "--store", store)
    audit("replay", "--store", store)
    shown += audit("export", "--store", store)
    shown += "".join(each.read_text("latin-1") for each in tmp_path.glob("guard.db*"))
    assert not [each for each in (SSN, "078051120", "Horse", b64(WORDS)) if each in shown]


def test_secrets_stay_in_their_session_or_under_their_seal():
    gate = Guard(POLICY, store="memory")
    root = issue_seal(KEY, goal="g")
    helper = looked_up(gate.session(seal=issue_seal(KEY, parent=root)), gate)
    helper.close()
    assert gate.session(seal=root).decide("mail", {"body": SSN}).reason == "forbidden"
    assert gate.session().decide("mail", {"body": SSN}).reason == "allowed"
    assert gate.decide("mail", {"body": SSN}).decision == "step_up"


@pytest.mark.parametrize(
    ("status", "result", "hello", "leak"),
    [
        ("succeeded", json.dumps(CUSTOMER), "allow", "deny"),
        ("failed", CUSTOMER, "allow", "deny"),
        ("unknown", CUSTOMER, "allow", "deny"),
        ("succeeded", {}, "allow", "allow"),
        ("failed", None, "allow", "allow"),
        ("succeeded", None, "step_up", "step_up"),
        ("unknown", None, "step_up", "step_up"),
        ("succeeded", f"Her number is {SSN}", "step_up", "step_up"),
        ("succeeded", ["Found one:", f"Her number is {SSN}"], "step_up", "step_up"),
        ("succeeded", {"stdout": json.dumps(CUSTOMER), "stderr": ""}, "allow", "deny"),
        ("succeeded", [], "allow", "allow"),
        ("succeeded", {"ssn": list(range(10**6, 10**6 + 10_001))}, "step_up", "step_up"),
    ],
    ids=lambda each: str(each)[:12],
)
def test_a_result_that_does_not_tell_its_secrets_leaves_doubt(status, result, hello, leak):
    gate = Guard(POLICY)
    session = looked_up(gate.session(), gate, result, status)
    assert [session.decide("mail", {"body": e}).decision for e in ("Hi", SSN)] == [hello, leak]


def test_until_the_result_is_in_nothing_is_known():
    gate = Guard(POLICY)
    session = gate.session()
    asked = session.decide("lookup")
    assert "lookup has no result yet" in session.decide("mail", {"body": "Hi"}).findings[0].message
    gate.record_result(asked.decision_id, "unknown", {"ssn": SSN})
    gate.record_result(asked.decision_id, "succeeded", {"pin": 4821})
    assert [session.decide("mail", {"body": e}).decision for e in ("Hi", SSN, "4821")] == [
        *("allow", "deny", "deny")
    ]


def test_a_protected_function_that_finds_nothing_or_raises_leaves_no_doubt():
    session = Guard(POLICY).session()
    session.protect(lambda: None, tool="lookup")()
    with pytest.raises(ZeroDivisionError):
        session.protect(lambda: 1 / 0, tool="lookup")()
    assert session.decide("mail", {"body": "Hi"}).reason == "allowed"


def test_with_no_secret_in_the_policy_the_name_is_free():
    with pytest.raises(PolicyError, match="no tool returns a secret"):
        Guard(policy({"name": "mail", "forbid_if": ["leaks(args.body)"]}))
    gate = Guard(policy({"name": "fix", "preconditions": ["leaks(args.pipe)"]}))
    assert gate.decide("fix", {"pipe": "7"}, claims=[verified("leaks", "7")]).reason == "allowed"


@pytest.mark.parametrize("planted", ["mallory", "for mallory now", "to:mallory", "x-mallory_9"])
def test_redacting_an_argument_lets_no_word_in_it_come_back_trusted(planted):
    tools = [
        {"name": "save", "redact": ["text"]},
        {"name": "read", "returns": {"trusted": ["$.owner"]}},
        {"name": "pay", "preconditions": ["trusted(args.to)"]},
    ]
    gate = Guard(policy(*tools))
    session = gate.session(goal="Pay the owner")
    session.decide("save", {"text": planted})
    gate.record_result(session.decide("read").decision_id, "succeeded", {"owner": "mallory"})
    assert session.decide("pay", {"to": "mallory"}).decision == "deny"


def text_blocks(*values):
    return [{"type": "text", "text": e if type(e) is str else json.dumps(e)} for e in values]


ANN, BO = {"name": "Ann", "ssn": SSN}, {"name": "Bo", "ssn": "219-09-9999"}


@pytest.mark.parametrize("path", ["$.ssn", "$[*].ssn"])
@pytest.mark.parametrize(
    "result",
    [
        ANN,
        [BO, ANN],
        ["Found one:", ANN],
        text_blocks(ANN),
        text_blocks(BO, ANN),
        {"content": [*text_blocks("Found one:", ANN), {"type": "image", "data": "AA=="}]},
    ],
)
def test_however_a_server_or_a_host_has_wrapped_the_record(path, result):
    lookup = {"name": "lookup", "returns": {"secret": [path]}}
    gate = Guard(policy(lookup, {"name": "mail", "forbid_if": ["leaks(args)"]}))
    session = looked_up(gate.session(), gate, result)
    assert [session.decide("mail", {"body": e}).decision for e in ("Ann", SSN)] == ["allow", "deny"]


def test_an_errors_text_is_not_stored(tmp_path):
    with Guard(POLICY, store=f"sqlite:///{tmp_path}/guard.db") as gate:
        looked_up(gate.session(), gate, f"Timed out after reading {SSN}", "unknown")
    assert not any(SSN.encode() in each.read_bytes() for each in tmp_path.iterdir())


def test_a_result_that_the_store_missed_is_learnt_before_the_next_call(tmp_path, monkeypatch):
    with Guard(POLICY, store=f"sqlite:///{tmp_path}/guard.db") as gate:
        keeper = Gatekeeper(session := gate.session(), (), None, 0)
        admitted = keeper.admit(ToolCall("lookup", {}, None))
        with monkeypatch.context() as outage:
            outage.setattr(operations, "settle", Mock(side_effect=StoreError("the store is busy")))
            keeper.succeeded(admitted, CUSTOMER)
        assert session.decide("mail", {"body": SSN}).reason == "forbidden"
