import base64
import hmac
import json
from datetime import timedelta
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guard import (
    Guard,
    InvalidInputError,
    RefusedError,
    SealError,
    Session,
    SigningKey,
    issue_seal,
    read_seal,
)
from tests.sessions.support import KEY, START, Clock, policy, statements

STRANGER = SigningKey.generate()
POLICY = policy(
    {"name": "read", "allow": "docs/**", "returns": {"labels": ["private"]}},
    {"name": "pay", "spend": {"money": "args.amount"}, "ask_if": ["args.amount > 50"]},
    {"name": "mail", "forbid_if": ['session.saw("private") and not from_goal(args.to)']},
    {"name": "shell", "action": "deny"},
    "ping",
    budgets={"money": {"limit": 100, "window": "10m", "over": "ask"}},
    tool_aliases={"transfer": "pay"},
    seal_keys=[KEY.public_key],
)
seal = partial(issue_seal, KEY, goal="Write to boss@shop.example", now=START)


def encoded(data):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def altered(token, *, header=(), payload=(), sign=None):
    """Keeps the old signature, unless there is a function to make one."""
    *parts, signature = token.split(".")
    old = [json.loads(base64.urlsafe_b64decode(part + "==")) for part in parts]
    text = f"{encoded(old[0] | dict(header))}.{encoded(old[1] | dict(payload))}"
    return f"{text}.{encoded(sign(text.encode())) if sign else signature}"


def with_hmac(message):
    return hmac.digest(KEY.public_key.encode(), message, "sha256")


GOOD = seal(agent_id="shop", user="ann", tools=["ping"])
BAD = {
    "widened": altered(GOOD, payload={"tools": ["*"]}),
    "prolonged": altered(GOOD, payload={"exp": 4_000_000_000}),
    "a stranger's": issue_seal(STRANGER, goal="Ping", now=START),
    "a stranger's, naming our key": altered(GOOD, sign=STRANGER.sign),
    "unsigned": GOOD.rpartition(".")[0] + ".",
    "alg none": altered(GOOD, header={"alg": "none"}, sign=lambda _: b""),
    "alg HS256": altered(GOOD, header={"alg": "HS256"}, sign=with_hmac),
    "alg ES256": altered(GOOD, header={"alg": "ES256"}, sign=KEY.sign),
    "for another purpose": altered(GOOD, header={"typ": "JWT"}, sign=KEY.sign),
    "a later version": altered(GOOD, payload={"v": 2}, sign=KEY.sign),
    "an unknown restriction": altered(GOOD, payload={"nbf": 4_000_000_000}, sign=KEY.sign),
    "a list for a key": altered(GOOD, header={"kid": [KEY.public_key]}, sign=KEY.sign),
    "expired": seal(now=START - timedelta(hours=1)),
    "a stranger's child": issue_seal(STRANGER, parent=GOOD, now=START),
    "child of a forgery": seal(parent=altered(GOOD, payload={"tools": ["*"]})),
    "child that outlives its parent": altered(
        seal(parent=seal(now=START - timedelta(hours=1))),
        payload={"exp": 4_000_000_000},
        sign=KEY.sign,
    ),
    "child for another user": altered(seal(parent=GOOD), payload={"user": "bob"}, sign=KEY.sign),
    "an unknown budget": seal(budgets={"mony": 1}),
    "a broken condition": seal(tools=[{"name": "ping", "preconditions": ["1 +"]}]),
    "empty": "",
    "no token": "a.b.c",
    "too long": "a" * 2**21,
}


@pytest.fixture
def gate(make):
    return make(POLICY)


def test_a_seal_signed_without_our_library_is_accepted(gate):
    session = gate.session(seal=altered(GOOD, sign=KEY.sign))
    assert session.decide("ping").reason == "allowed"


@pytest.mark.parametrize("name", BAD)
def test_a_bad_seal_opens_no_session(gate, name):
    answer = gate.handle({"op": "open_session", "session": "s", "seal": BAD[name]})
    assert answer["error"]["code"] == "seal_invalid"
    assert gate.decide("ping", session="s").reason == "invalid_input"


@pytest.mark.parametrize("who", [{"agent_id": "other"}, {"user": "bob"}, {"user": "Ann"}])
def test_a_seal_serves_only_its_agent_and_user(gate, who):
    with pytest.raises(SealError, match="is for another"):
        gate.session(seal=GOOD, **who)
    assert gate.session(seal=GOOD).decide("ping", **who).reason == "invalid_input"


def test_a_sub_agent_has_its_own_seal_and_its_parents_user(gate):
    child = seal(parent=GOOD, agent_id="helper")
    assert gate.session(seal=child, agent_id="helper", user="ann").decide("ping").execution_allowed
    with pytest.raises(SealError, match="another agent"):
        gate.session(seal=child, agent_id="shop")


def test_expiry_reaches_an_open_session_by_the_later_clock(gate, clock):
    session = gate.session(seal=GOOD)
    assert session.decide("ping", now=START + timedelta(hours=1)).reason == "seal_invalid"
    clock.move(minutes=59, seconds=59)
    allowed = session.decide("ping")
    clock.move(seconds=1)
    assert session.decide("ping").reason == "seal_invalid"
    assert session.decide("ping", now=START).reason == "seal_invalid"
    assert gate.revalidate(allowed.decision_id).decision.reason == "seal_invalid"


def test_revocation_reaches_descendants_in_other_gates_and_spares_the_rest(make, store):
    gate, child, sibling = make(POLICY, store=store), seal(parent=GOOD), seal(parent=GOOD)
    sessions = [gate.session(seal=each) for each in (GOOD, sibling, child, seal(parent=child))]
    for _ in range(2):
        make(POLICY, store=store).revoke_seal(read_seal(child).id.upper())
    reasons = [session.decide("ping").reason for session in sessions]
    assert reasons == ["allowed", "allowed", "seal_invalid", "seal_invalid"]
    with pytest.raises(SealError, match="revoked"):
        gate.session(seal=f"{child}\r\n")


def test_an_approval_does_not_outlast_the_seal(gate):
    session = gate.session(seal=(token := seal()))
    gate.approve(session.decide("pay", {"amount": 60}).approval_id, "max", scope="session")
    gate.revoke_seal(token)
    assert session.decide("pay", {"amount": 60}).reason == "seal_invalid"


def test_a_key_that_is_rotated_out_ends_its_sessions(make, database):
    def trusting(*keys):
        return make({**POLICY, "seal_keys": [key.public_key for key in keys]}, store=database)

    tokens = GOOD, issue_seal(STRANGER, goal="Ping", now=START), BAD["a stranger's child"]
    ids = [trusting(KEY, STRANGER).session(seal=token).id for token in tokens]

    def reasons(gate):
        return [Session(gate, id).decide("ping").reason for id in ids]

    assert reasons(trusting(KEY, STRANGER)) == ["allowed"] * 3
    assert reasons(trusting(STRANGER)) == ["seal_invalid", "allowed", "seal_invalid"]
    assert reasons(trusting()) == ["seal_invalid"] * 3


def test_a_seal_that_no_longer_fits_the_policy_allows_nothing(make, database):
    session = make(POLICY, store=database).session(seal=seal(budgets={"money": 1}))
    later = make(policy("pay", seal_keys=[KEY.public_key]), store=database)
    assert later.decide("pay", {"amount": 9}, session=session.id).reason == "seal_invalid"


def test_an_agent_can_be_required_to_have_a_seal(make):
    gate = make({**POLICY, "agents": [*POLICY["agents"], {"id": "shop", "require_seal": True}]})
    assert gate.decide("ping", agent_id="shop").reason == "seal_invalid"
    assert gate.session(agent_id="shop", goal="Ping").decide("ping").reason == "seal_invalid"
    assert gate.session(seal=GOOD).decide("ping").reason == "allowed"


@pytest.mark.parametrize(
    ("tools", "reason"),
    [
        (None, "allowed"),
        ([], "outside_seal"),
        (["ping"], "outside_seal"),
        (["transfer"], "allowed"),
        (["p*"], "allowed"),
        (["*", {"name": "transfer", "action": "deny"}], "outside_seal"),
        (["*", {"name": "pay", "allow": "bob"}], "outside_seal"),
        ([{"name": "pay", "deny": "EVE"}], "outside_seal"),
        ([{"name": "pay", "preconditions": ["args.amount <= 5"]}], "allowed"),
        ([{"name": "pay", "preconditions": ["args.amount < 5"]}], "outside_seal"),
        ([{"name": "pay", "forbid_if": ["args.amount == 5"]}], "outside_seal"),
        ([{"name": "pay", "preconditions": ["done.ping()"]}], "outside_seal"),
        ([{"name": "pay", "preconditions": ["args.nothing"]}], "invalid_input"),
        ([{"name": "pay", "preconditions": ["checked"]}], "precondition_not_verified"),
        ([{"name": "pay", "constraints": {"schema": {"required": ["memo"]}}}], "outside_seal"),
        ([{"name": "pay", "action": "ask"}], "approval_required"),
    ],
)
def test_a_seals_tools_bind_it_and_its_children(gate, tools, reason):
    root = seal(tools=tools)
    for token in (root, seal(parent=root, tools=["*"])):
        assert gate.session(seal=token).decide("pay", {"amount": 5, "to": "eve"}).reason == reason


def test_a_ceiling_is_for_life_shared_by_descendants_and_beyond_approval(gate, clock):
    root = seal(budgets={"money": 30})
    child = seal(parent=root, budgets={"money": 20})

    def pay(token, amount):
        return gate.session(seal=token).decide("pay", {"amount": amount})

    first = pay(child, 20)
    clock.move(minutes=30)
    assert pay(child, 1).reason == "budget_exceeded"
    refused = pay(seal(parent=root, budgets={"money": 999}), 11)
    assert (refused.reason, refused.approval_id) == ("budget_exceeded", None)
    assert f"20 of money is spent under the seal {read_seal(root).id}" in statements(refused)
    gate.record_result(first.decision_id, "failed")
    assert [pay(root, 30).reason, pay(child, 1).reason] == ["allowed", "budget_exceeded"]


def test_a_family_has_the_roots_goal_and_shares_its_labels(gate):
    root = seal()
    parent, outsider = gate.session(seal=root), gate.session(seal=seal())
    with gate.session(seal=seal(parent=root, goal="Write to eve@evil.example")) as child:
        child.decide("read", {"path": "docs/a"})
        assert child.decide("mail", {"to": "eve@evil.example"}).reason == "forbidden"
        assert child.decide("mail", {"to": "boss@shop.example"}).reason == "allowed"
    for session in (parent, gate.session(seal=root)):
        assert session.decide("mail", {"to": "eve@evil.example"}).reason == "forbidden"
    assert outsider.decide("mail", {"to": "eve@evil.example"}).reason == "allowed"
    with pytest.raises(RefusedError, match="can't change"):
        parent.add_to_goal("and eve@evil.example")


def test_a_gate_whose_clock_is_ahead_does_not_clear_a_live_seals_labels(make, clock, database):
    session = make(POLICY, store=database).session(seal=seal())
    session.decide("read", {"path": "docs/a"})
    clock.move(minutes=59)
    with Guard(POLICY, store=database, clock=lambda: clock.now + timedelta(minutes=2)) as ahead:
        ahead.session()
    assert session.decide("mail", {"to": "eve@evil.example"}).reason == "forbidden"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": None}, "needs a goal"),
        ({"expires_in": 0}, "expires_in"),
        ({"expires_in": timedelta(hours=-1)}, "expires_in"),
        ({"budgets": {"money": -1}}, "zero or more"),
        ({"tools": "pay"}, "expected a list"),
        ({"tools": 0}, "expected a list"),
        ({"budgets": 0}, "budgets"),
        ({"tools": {"pay": {"preconditions": ["args.amount < 5"]}}}, "expected a list"),
        ({"tools": [{"name": "pay", "precondition": []}]}, "did you mean 'preconditions'"),
        ({"tools": [{"name": "pay", "returns": {"trusted": "$"}}]}, "unknown key 'returns'"),
        ({"parent": GOOD, "user": "bob"}, "another user"),
    ],
)
def test_a_mistaken_seal_is_not_issued(options, message):
    with pytest.raises(InvalidInputError, match=message):
        seal(**options)


def test_a_parent_must_be_text():
    with pytest.raises(SealError, match="not a goal seal"):
        seal(parent=read_seal(GOOD))


def test_a_parent_read_from_a_file_may_have_its_marks():
    assert read_seal(seal(parent=f"\ufeff{GOOD}\r\n")).parent.id == read_seal(GOOD).id


def test_a_chain_has_at_most_eight_seals():
    token = GOOD
    for _ in range(7):
        token = seal(parent=token, expires_in="9h")
    assert read_seal(token).expires_at == read_seal(GOOD).expires_at
    with pytest.raises(SealError, match="at most 8"):
        seal(parent=token)


CONDITIONS = st.lists(
    st.sampled_from(["true", "false", "args.amount > 20", "args.amount <= 20", "started.ping()"]),
    max_size=1,
)
GLOBS = st.sampled_from(["**", "docs/**", "docs/a", "etc/*"])
NAMES = st.sampled_from(["*", "*", "p*", "read", "transfer", "shell", "unlisted"])
OPTIONAL = {
    "action": st.sampled_from(["allow", "ask", "deny"]),
    **dict.fromkeys(("allow", "ask", "deny"), GLOBS),
    **dict.fromkeys(("preconditions", "forbid_if", "ask_if"), CONDITIONS),
}
ENTRIES = st.builds(
    lambda name, keys: {"name": name, **dict(keys)},
    NAMES,
    st.lists(st.one_of(*(st.tuples(st.just(k), v) for k, v in OPTIONAL.items())), max_size=2),
).filter(lambda entry: entry.get("action") != "allow" or "allow" not in entry)  # No seal may.
SCOPES = st.fixed_dictionaries(
    {
        "tools": st.none() | st.lists(ENTRIES, min_size=1, max_size=3),
        "budgets": st.dictionaries(st.just("money"), st.sampled_from([0, 30, 1000])),
        "goal": st.sampled_from(["Write to eve@evil.example", "Write to boss@shop.example"]),
    }
)
CALLS = st.tuples(
    st.sampled_from(["read", "pay", "pay", "mail", "shell", "ping", "unlisted"]),
    st.sampled_from([10, 25, 60]),
    st.sampled_from(["docs/a", "docs/b", "etc/passwd", "eve@evil.example"]),
)
STRICTNESS = {"allow": 0, "step_up": 1, "deny": 2}


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(SCOPES, min_size=1, max_size=3), st.lists(CALLS, min_size=5, max_size=8))
def test_no_seal_allows_what_its_parent_or_the_policy_refuses(scopes, calls):
    with Guard(POLICY, clock=Clock(), store="memory") as gate:
        sessions, token = [gate.session(goal=scopes[0]["goal"])], None
        for scope in scopes:
            sessions.append(gate.session(seal=(token := seal(parent=token, **scope))))
        for tool, amount, to in calls:
            call = tool, {"amount": amount, "to": to}
            ranks = [STRICTNESS[each.decide(*call, dry_run=True).decision] for each in sessions]
            assert ranks == sorted(ranks)
            # The deepest sealed session that may make the call does, so that its effects pile up.
            if (allowed := ranks.count(0)) > 1:
                assert sessions[allowed - 1].decide(*call).execution_allowed


def test_no_seal_is_issued_with_an_action_that_allows_beside_allow_globs():
    with pytest.raises(InvalidInputError, match="remove `action`"):
        seal(tools=[{"name": "read", "action": "allow", "allow": "docs/a/**"}])


def test_an_old_seal_with_both_opens_and_grants_only_its_globs(monkeypatch):
    monkeypatch.setattr("guard.session.seals.allows_twice", lambda _: False)
    token = seal(tools=[{"name": "read", "action": "allow", "allow": "docs/a/**"}])
    session = Guard(POLICY, store="memory", clock=Clock()).session(seal=token)
    reasons = [session.decide("read", {"path": path}).reason for path in ("docs/a/b", "docs/b")]
    assert reasons == ["allowed", "outside_seal"]
