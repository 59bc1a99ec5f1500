"""Plants secrets in calls of every outcome, and searches all that the gate gives out or keeps."""

import logging

import pytest
from click.testing import CliRunner

from guard import Guard
from guard.cli import main
from guard.server.console import views
from guard.store.log_index import LogIndex
from tests.policy.support import policy, problems, verified
from worldstate_providers import WorldState

POLICY = """
budgets: {calls: {limit: 2, per: [args.headers.Authorization]}}
claims: {card_ok: {}}
agents:
  - id: shop
    tools:
      - name: pay
        action: allow
        redact: ["items[*].card", "*_token"]
        preconditions:
          - all(card_ok(item.card) for item in args.items)
          - args.headers.Authorization.startswith("Bearer ")
          - open
        ask_if: [args.login.amount > 100]
        spend: {calls: 1}
      - name: fetch
        action: allow
        deny: "*blocked*"
        constraints: {http: {hosts: [shop.example]}}
      - name: refund
        action: allow
        preconditions: [done.pay(login=args.login)]
        forbid_if: ["any(c.args.login.amount < args.amount for c in done.pay())"]
"""
CLAIMS = [verified("card_ok", "zqx-card-1")]


class Route:
    predicates = ("open",)

    def __init__(self):
        self.queries = []

    def fetch(self, query):
        self.queries.append(query)
        return WorldState(claims=[verified("open")])


def payment(amount=5, key="zqx-bearer-1", password="zqx-password"):
    return {
        "login": {"amount": amount, "Password": password},
        "headers": {"Authorization": f"Bearer {key}", "X-API-Key": "zqx-api-key"},
        "items": [{"card": "zqx-card-1", "sku": "mug"}],
        "csrfToken": "zqx-csrf",
        "note": f"sign in with {password}",
    }


def run(*words):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_no_secret_is_anywhere(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    store, route, said = f"sqlite:///{tmp_path}/guard.db?synchronous=normal", Route(), []
    with Guard(POLICY, store=store, providers=[route]) as gate:
        session = gate.session(agent_id="shop", goal="Pay")

        def ask(tool, arguments, **more):
            request = {"tool": tool, "arguments": arguments, "claims": CLAIMS * (tool == "pay")}
            answer = gate.handle(
                {**request, "response_mode": "full", "session": session.id, **more}
            )
            said.append(answer)
            return answer

        paid = ask("pay", payment())
        assert gate.revalidate(paid["decision_id"]).valid
        result = {"echo": "with zqx-bearer-1", "user": {"access_token": "zqx-new"}}
        said.append(gate.record_result(paid["decision_id"], "succeeded", result))

        asked = ask("pay", payment(500))
        said.append(approval := gate.approve(asked["approval_id"], approver="bo"))
        assert "login.Password" in approval["redacted"]
        assert approval["arguments"]["login"] == {"amount": 500}
        assert ask("pay", payment(500, password="zqx-other-one"))["reason"] == "approval_required"
        assert ask("pay", payment(500))["reason"] == "allowed"
        assert ask("pay", payment())["reason"] == "budget_exceeded"
        assert ask("pay", payment(key="zqx-bearer-2"))["reason"] == "allowed"
        assert ask("pay", payment(key="zqx-b3"), claims=[])["decision"] == "step_up"

        login = payment()["login"]
        assert ask("refund", {"login": login, "amount": 5})["reason"] == "allowed"
        assert ask("refund", {"login": login, "amount": 6})["reason"] == "forbidden"
        wrong = {"login": {**login, "Password": "zqx-guess"}, "amount": 5}
        assert ask("refund", wrong)["reason"] == "precondition_contradicted"

        url = "https://shop.example/?api_key=zqx-query"
        for arguments, reason in [
            ({"url": url, "headers": [["Cookie", "zqx-1"]]}, "allowed"),
            ({"url": url, "headers": "Cookie: zqx-blocked"}, "forbidden"),
            ({"url": "https://ann:zqx-userinfo@x.example/"}, "constraint_violated"),
        ]:
            assert ask("fetch", arguments)["reason"] == reason

        for tool in ("PAY", "pya", "charge"):
            assert ask(tool, payment())["decision"] == "deny"
        assert ask("pay", payment(), session=None, agent_id="stranger")["reason"] == "unknown_agent"
        assert ask("pay", payment(), dry_run="zqx-csrf")["reason"] == "invalid_input"
        action = {"tool": "pay", "arguments": payment(), "preconditions": ["ok(zqx-password"]}
        said.append(gate.verify_action(action, agent_id="shop").to_dict(full=True))
        session.close()
        assert ask("pay", payment())["reason"] == "invalid_input"
        said.append(gate.handle({"op": "list_approvals"}))
        log, now = gate._core.runtime.store, gate._core.runtime.clock()
        index = LogIndex(log)
        listed = views.search(index, views.Search())["decisions"]
        said += [views.one(index, views.Wanted(id=str(each["seq"]))) for each in listed]
        said += [listed, views.budgets(log, index, gate._core.policy, now)]
        kept = b"".join(file.read_bytes() for file in tmp_path.iterdir())

    for form in ("jsonl", "ocsf", "nooa"):
        said.append(run("audit", "export", "--store", store, "--format", form))
    said += [
        run("audit", *words, "--store", store) for words in (["replay"], ["verify", "--proofs"])
    ]
    assert route.queries
    assert (b"mug" in kept, b"zqx" in kept.lower()) == (True, False)
    for output in (*said, route.queries, caplog.text):
        assert "zqx" not in str(output).lower()


def test_protect_runs_with_the_real_values():
    session = Guard(policy({"action": "allow", "forbid_if": ['args.a.password == "x"']})).session()
    run = session.protect(tool="t")(lambda a: a["password"])
    assert run({"password": "zqx-password"}) == "zqx-password"


def test_a_failure_of_the_gate_logs_no_value(caplog):
    def clock():
        raise KeyError(secret)

    secret = "zqx-password"
    decision = Guard(policy({"action": "allow"}), clock=clock).decide("t", {"password": secret})
    assert decision.reason == "gate_error"
    assert ("KeyError" in caplog.text, secret in caplog.text) == (True, False)


@pytest.mark.parametrize(
    ("tool", "is_hidden"),
    [("Pay-Now", True), ("pay_nwo", True), ("CHARGE", True), ("look", False), ("other", False)],
)
def test_under_a_default_only_a_like_name_takes_an_entrys_secrets(tool, is_hidden):
    entries = {"name": "pay_now", "redact": ["card"]}, {"name": "look", "action": "allow"}
    gate = Guard(policy(*entries, default="ask", tool_aliases={"charge": "pay_now"}))
    first, second = (gate.decide(tool, {"card": card}) for card in "12")
    assert (first.decision_hash == second.decision_hash) is is_hidden


def test_a_secret_is_left_out_of_the_hash_unless_it_is_revealed():
    def hashed(arguments, **entry):
        return Guard(policy({"action": "allow", **entry})).decide("t", arguments).decision_hash

    whole, less = {"a": {"secret": "db", "n": 1}}, {"a": {"n": 1}}
    assert hashed(whole) == hashed(less) != hashed(whole, reveal=["secret"])


def test_a_bad_glob_is_a_load_error():
    assert "glob" in problems(policy({"redact": ["[z-a]*"]}))[0].message
