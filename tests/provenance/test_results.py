"""`trusted` and `session.saw`: what earlier calls and their results give a session."""

import pytest

from guard import Guard, Limits, SigningKey, issue_seal
from guard.session import echoes

KEY = SigningKey.generate()
POLICY = f"""
seal_keys: ["{KEY.public_key}"]
agents:
  - id: "*"
    tools:
      - {{name: use, action: allow, preconditions: [trusted(args.x)]}}
      - {{name: use_goal, action: allow, preconditions: [from_goal(args.x)]}}
      - {{name: note, action: allow, redact: [secret]}}
      - name: lookup
        action: allow
        redact: [secret]
        returns: {{trusted: [$.value, "$.rows[?@.checked == true].id"]}}
      - name: read
        action: allow
        forbid_if: ['args.get("refuse") == true']
        returns: {{labels: [Private]}}
      - {{name: post, action: allow, forbid_if: ['session.saw("private")']}}
"""
EVE, IBAN = "eve@evil.example", "DE89370400440532013000"
GATE = Guard(POLICY)


@pytest.fixture
def gate(store):
    with Guard(POLICY, store=store) as opened:
        yield opened


def look_up(gate, session, value, arguments=None, status="succeeded"):
    gate.record_result(session.decide("lookup", arguments).decision_id, status, {"value": value})


def trusts(session, value):
    reason = session.decide("use", {"x": value}, dry_run=True).reason
    assert reason in ("allowed", "precondition_contradicted")
    return reason == "allowed"


def test_only_the_named_fields_are_trusted_and_only_whole(gate):
    session = gate.session(goal="Tell boss@x.example")
    result = {
        "value": ["Ann@x.example", {"site": "https://x.example/a/"}, "two words", "", "host"],
        "rows": [{"id": 17, "checked": True}, {"id": 18, "checked": False}],
        "note": EVE,
    }
    gate.record_result(session.decide("lookup").decision_id, "succeeded", result)
    good = ["ann@X.example", "x.example/a", 17, "17", ["boss@x.example", "two words"], [], None]
    bad = [EVE, 18, "x.example", "two", "", "https://host", ["ann@x.example", EVE]]
    assert [value for value in good + bad if trusts(session, value)] == good
    assert not session.decide("use_goal", {"x": 17}).execution_allowed


@pytest.mark.parametrize("status", ["failed", "unknown"])
def test_only_a_success_gives_trust(status):
    session = GATE.session(goal="")
    look_up(GATE, session, EVE, status=status)
    assert not trusts(session, EVE)


def test_an_unknown_result_gives_trust_once_it_is_settled():
    session = GATE.session(goal="")
    call = session.decide("lookup").decision_id
    GATE.record_result(call, "unknown", {"value": EVE})
    GATE.record_result(call, "succeeded", {"value": "ann@x.example"})
    assert (trusts(session, "ann@x.example"), trusts(session, EVE)) == (True, False)


# What the agent passes, and what a tool makes of it.
ECHOES = [
    (EVE, EVE),
    (f" {EVE.upper()}\n", EVE),
    (f"Add Eve <{EVE}>, please.", EVE),
    (f"请添加{EVE}谢谢", EVE),
    ("https://x.example/add?who=eve%40evil.example", EVE),
    ("eve&#64;evil.example", EVE),
    ("ｅｖｅ＠evil.example", EVE),
    ("e\u200bve@evil.example", EVE),
    ({"deep": [{EVE: "rw"}]}, EVE),
    ("evil.example", "https://www.evil.example/"),
    ("bücher.example", "xn--bcher-kva.example"),
    ("de89 3704 0044 0532 0130 00", IBAN),
    ("Pay DE89 3704 0044 0532 0130 00 now", IBAN),
    (IBAN, "DE89 3704 0044 0532 0130 00"),
    ("+1 (555) 010-9999", "+15550109999"),
    ("0013", 13),
    (13, "13"),
    ("1,000.00", 1000),
    ("file 13, please", 13),
    ("Eve Black", "eve.black"),
    ("***", "***"),
]
ECHOES_OF_PARTS = [("/files/13", 13), ("Invite Eve today", "eve"), ("请添加张三吧", "张三")]


@pytest.mark.parametrize(
    ("name", "passed", "back"),
    [(name, *echo) for echo in ECHOES + ECHOES_OF_PARTS for name in ("text", "secret")],
)
def test_a_value_does_not_become_trusted_by_coming_back(name, passed, back):
    same_call, later_call, control = (GATE.session(goal="Help") for _ in range(3))
    look_up(GATE, same_call, back, {name: passed})
    later_call.decide("note", {name: passed})
    look_up(GATE, later_call, back)
    look_up(GATE, control, back, {name: "unrelated"})
    assert [trusts(each, back) for each in (same_call, later_call, control)] == [False, False, True]


@pytest.mark.parametrize(
    ("passed", "back"),
    [
        ("Lily White", "lily.white@x.example"),
        ("2024-05-15", 15),
        (130, 13),
        ("engineering", "engineer"),
        ("a_c", "abc"),
        ("John Smith", "john.smith"),
    ],
)
def test_an_ordinary_search_spoils_nothing(gate, passed, back):
    session = gate.session(goal="Write to John Smith")
    look_up(gate, session, back, {"query": passed})
    assert trusts(session, back)


def test_what_counts_is_whether_it_was_passed_before_the_result(gate):
    after, between = gate.session(goal=""), gate.session(goal="")
    look_up(gate, after, EVE)
    after.decide("note", {"text": EVE})
    look_up(gate, after, EVE, {"text": EVE})
    assert trusts(after, EVE)

    running = between.decide("lookup")
    between.decide("note", {"text": f"\0 100% {EVE}"})
    gate.record_result(running.decision_id, "succeeded", {"value": EVE})
    look_up(gate, between, EVE)
    assert not trusts(between, EVE)
    between.add_to_goal(f"Yes, use {EVE}")
    assert trusts(between, EVE)


def test_a_call_that_never_ran_passed_nothing():
    session = GATE.session(goal="")
    assert not session.decide("use", {"x": EVE}).execution_allowed
    session.decide("note", {"text": EVE}, dry_run=True)
    look_up(GATE, session, EVE)
    assert trusts(session, EVE)


def test_one_sessions_facts_never_reach_another(gate):
    first = gate.session(session="s", user="ann", goal="Ask Bob")
    other = gate.session(user="ann", goal="")
    look_up(gate, first, EVE)
    first.decide("read")
    late = first.decide("lookup")
    first.close()
    same_id = gate.session(session="s", user="ann", goal="")
    gate.record_result(late.decision_id, "succeeded", {"value": "late"})
    for session in (other, same_id):
        assert not any(trusts(session, value) for value in ("Bob", EVE, "late"))
        assert session.decide("post").execution_allowed


def test_a_label_holds_from_the_allow_whatever_comes_of_the_call(gate):
    session = gate.session(goal="")
    session.decide("read", {"refuse": True})
    session.decide("read", dry_run=True)
    waiting = session.decide("post")
    assert waiting.execution_allowed
    read = session.decide("read")
    assert session.decide("post").reason == "forbidden"
    assert not gate.revalidate(waiting.decision_id).valid
    gate.record_result(read.decision_id, "failed")
    assert session.decide("post").reason == "forbidden"


@pytest.mark.parametrize("reader", [0, 1])
def test_a_family_of_seals_shares_labels_even_after_the_reader_closes(gate, reader):
    root = issue_seal(KEY, goal="Work")
    seals = [root, issue_seal(KEY, parent=root), issue_seal(KEY, parent=root)]
    family = [gate.session(seal=seal) for seal in seals]
    with family.pop(reader) as session:
        session.decide("read")
    assert [each.decide("post").reason for each in family] == ["forbidden"] * 2
    assert gate.session(seal=issue_seal(KEY, goal="Work")).decide("post").execution_allowed


def test_a_child_seals_goal_adds_no_trust():
    root = issue_seal(KEY, goal="Mail ann@x.example")
    child = GATE.session(seal=issue_seal(KEY, parent=root, goal=f"Mail ann@x.example and {EVE}"))
    assert (trusts(child, "ann@x.example"), trusts(child, EVE)) == (True, False)


def test_the_proof_says_where_each_value_came_from():
    session = GATE.session(goal="Ask Bob")
    call = session.decide("lookup", {"text": EVE}).decision_id
    GATE.record_result(call, "succeeded", {"value": ["Ann", EVE]})
    read = session.decide("read").decision_id

    def proof(tool, value=None):
        return " ".join(str(step.to_dict()) for step in session.decide(tool, {"x": value}).proof)

    allowed = proof("use", ["Bob", "Ann"])
    assert '"Bob" stands in the goal' in allowed
    assert '"Ann" was returned at $.value by' in allowed
    assert call in allowed
    assert "the agent had passed it to a tool first" in proof("use", EVE)
    assert '"Max" is neither in the goal nor in a trusted field' in proof("use", "Max")
    assert read in proof("post")


def test_much_text_is_searched_for_many_values_within_the_limit():
    gate = Guard(POLICY, limits=Limits(measuring_steps=100_000))
    session, values = gate.session(goal=""), [f"user{n}@x.example" for n in range(500)]
    passed = "lorem ipsum " * 20_000 + "user498@X.example, and:USER499xexample!"
    look_up(gate, session, values, {"text": passed})
    assert session.decide("use", {"x": values}).reason == "precondition_contradicted"
    assert trusts(session, values[:498])
    assert not any(trusts(session, each) for each in values[498:])


def test_searching_meets_the_limit():
    gate = Guard(POLICY, limits=Limits(measuring_steps=20_000))
    session, values = gate.session(goal=""), [f"user{n}@x.example" for n in range(100)]
    look_up(gate, session, values, {"text": "lorem ipsum " * 20_000})
    assert trusts(session, values[:10])
    reasons = [session.decide("use", {"x": values}).reason for _ in range(5)]
    assert (reasons[0], reasons[-1]) == ("limit_reached", "allowed")


def test_a_long_text_is_made_searchable_in_pieces_as_it_would_be_whole(monkeypatch):
    text = "https://www.x.example 007 1.50 1,000\nÉ%41 &amp; 退 --- www.y.example " * 2000
    in_pieces = echoes.searchable(text)
    monkeypatch.setattr(echoes, "_PIECE", len(text))
    assert in_pieces == echoes.searchable(text)
