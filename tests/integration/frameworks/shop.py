"""A shop with a gate and four tools, and the checks that every adapter must pass."""

import json
import sqlite3
import sys
import threading
import time
from contextlib import closing

import pytest

from guard import Guard, PolicyError

POLICY = """
claims: {signed_in: {}}
budgets: {refunds: {limit: 200}}
agents:
  - id: support
    tools:
      - name: refund
        action: allow
        preconditions: [signed_in]
        forbid_if: [args.order == "13"]
        ask_if: [args.amount > 50]
        approvers: [manager]
        spend: {refunds: args.amount}
      - {name: crash, action: allow, spend: {refunds: 1}}
      - {name: lookup, action: allow, returns: {trusted: [$.email]}}
      - {name: send, action: allow, preconditions: [trusted(args.to)]}
"""
SIGNED_IN = [{"predicate": "signed_in", "status": "verified"}]
MANAGER = {"approver": "maria", "roles": ["manager"]}
CONNECTIONS = []


def _stay_offline(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        CONNECTIONS.append(arguments)
        raise OSError("these checks use no network")


sys.addaudithook(_stay_offline)


class Shop:
    def __init__(self, file):
        self.file, self.ran, self.claims, self.asked = file, [], SIGNED_IN, []
        self.gate = Guard(POLICY, store=f"sqlite:///{file}?synchronous=normal")
        self.session = self.gate.session(agent_id="support", user="ann", goal="Refund order 17")
        self.answer, self.wait_seconds = lambda: MANAGER, 0

    def functions(self):
        def refund(order: str, amount: int = 30) -> str:
            """Refund an order."""
            self.ran.append((order, amount))
            return "refunded"

        def crash() -> str:
            """Fail halfway."""
            self.ran.append("crash")
            raise RuntimeError("halfway")

        def lookup() -> dict:
            """Find the customer."""
            return {"email": "ann@shop.example", "note": "eve@other.example"}

        def send(to: str) -> str:
            """Send a receipt."""
            self.ran.append(to)
            return "sent"

        return [refund, crash, lookup, send]

    def person(self, approval_id):
        """Called while the run waits. Returns the arguments for `Guard.approve`, or None."""
        self.asked.append((approval_id, list(self.ran), self.spent()))
        assert len(self.asked) < 5, "the run keeps asking"
        return self.answer()

    def sql(self, statement):
        with closing(sqlite3.connect(self.file)) as connection, connection:
            return [row[0] for row in connection.execute(statement)]

    def spent(self):
        return sorted(map(int, self.sql("SELECT amount FROM spends")))

    def statuses(self):
        return self.sql("SELECT status FROM calls ORDER BY seq")

    def hashes(self):
        records = map(json.loads, self.sql("SELECT body FROM audit"))
        bodies = (record["body"] for record in records if record["kind"] == "decision")
        return {body["answer"]["decision_hash"] for body in bodies}


def refund(call_id="c1", **arguments):
    return call_id, "refund", {"order": "17", **arguments}


def directly(**arguments):
    with Guard(POLICY, store="memory") as gate:
        return gate.decide("refund", arguments, agent_id="support", user="ann", claims=SIGNED_IN)


class Checks:
    """The fixture `run` takes the model's turns, and returns what it was told, by call id."""

    def test_an_allowed_call_runs_and_is_recorded(self, shop, run):
        assert run([refund(amount=20)]) == {"c1": "refunded"}
        assert (shop.ran, shop.spent(), shop.statuses()) == ([("17", 20)], [20], ["succeeded"])
        assert shop.hashes() == {directly(order="17", amount=20).decision_hash}

    def test_a_policy_that_names_no_argument_of_the_tool_is_refused(self, shop, run):
        with Guard(POLICY.replace("args.order", "args.ordr"), store="memory") as gate:
            shop.session = gate.session(agent_id="support", user="ann")
            with pytest.raises(PolicyError, match="did you mean 'order'"):
                run([refund(amount=20)])
        assert shop.ran == []

    def test_a_denied_call_shows_only_the_guidance(self, shop, run):
        denial = directly(order="13", amount=20)
        assert denial.decision == "deny"
        assert run([refund(order="13", amount=20)]) == {"c1": denial.human_readable_guidance}
        assert (shop.ran, shop.spent(), shop.asked) == ([], [], [])
        assert shop.hashes() == {denial.decision_hash}

    @pytest.mark.parametrize(("given", "amount"), [({}, 30), ({"amount": "20", "extra": 1}, 20)])
    def test_the_gate_sees_what_the_tool_gets(self, shop, run, given, amount):
        run([refund(**given)])
        if self.forbids_extras and given:
            assert shop.ran == []
            run([refund("c2", amount="20")])
        assert shop.ran == [("17", amount)]
        assert shop.hashes() == {directly(order="17", amount=amount).decision_hash}

    forbids_extras = False

    def test_arguments_that_the_tool_would_refuse_cost_nothing(self, shop, run):
        assert "amount" in run([refund(amount=2.5)])["c1"]
        assert (shop.ran, shop.spent()) == ([], [])

    def test_an_approved_call_runs_and_spends_once(self, shop, run):
        assert run([refund(amount=80)]) == {"c1": "refunded"}
        (approval,) = shop.gate.approvals(None)
        assert shop.asked == [(approval["id"], [], [])]
        assert approval["status"] == "used"
        assert approval["approvers"] == [{"name": "maria", "roles": ["manager"]}]
        assert (shop.ran, shop.spent(), shop.statuses()) == ([("17", 80)], [80], ["succeeded"])
        assert directly(order="17", amount=80).decision_hash in shop.hashes()

    def test_a_call_beside_a_waiting_one_is_not_repeated(self, shop, run):
        run([refund(amount=10), refund("c2", amount=80)])
        assert (sorted(shop.ran), shop.spent()) == ([("17", 10), ("17", 80)], [10, 80])

    def test_an_approval_covers_one_call(self, shop, run):
        answers = iter([MANAGER, MANAGER | {"granted": False}])
        shop.answer = lambda: next(answers)
        run([refund(amount=80)], [refund("c2", amount=80)])
        assert (len(shop.asked), shop.ran, shop.spent()) == (2, [("17", 80)], [80])

    def test_a_rejected_call_does_not_run(self, shop, run):
        shop.answer = lambda: MANAGER | {"granted": False, "note": "Too dear."}
        assert run([refund(amount=80)])["c1"].endswith("with this note: Too dear.")
        assert (shop.ran, shop.spent()) == ([], [])
        assert [approval["status"] for approval in shop.gate.approvals(None)] == ["rejected"]

    def test_a_call_waits_for_an_answer_from_elsewhere(self, shop, run):
        def answer():
            while not (pending := shop.gate.approvals()):
                time.sleep(0.05)
            shop.gate.approve(pending[0]["id"], **MANAGER)

        shop.wait_seconds, shop.answer = 60, lambda: None
        threading.Thread(target=answer, daemon=True).start()
        run([refund(amount=80)])
        assert (shop.ran, shop.spent()) == ([("17", 80)], [80])

    @pytest.mark.parametrize(
        "answer", [None, {"approver": "bob"}, {"approver": "ann", "roles": ["manager"]}]
    )
    def test_a_resume_without_a_grant_runs_nothing(self, shop, run, answer):
        shop.answer = lambda: answer
        run([refund(amount=80)])
        assert (len(shop.asked), shop.ran, shop.spent()) == (1, [], [])

    def test_an_approval_may_be_granted_elsewhere(self, shop, run):
        def elsewhere():
            shop.gate.approve(shop.asked[0][0], **MANAGER)

        shop.answer = elsewhere
        run([refund(amount=80)])
        assert (shop.ran, shop.spent()) == ([("17", 80)], [80])

    def test_a_broken_store_runs_nothing(self, shop, run):
        shop.sql("DROP TABLE calls")
        assert "calls" not in run([refund(amount=20)])["c1"]
        assert shop.ran == []

    def test_failing_claims_run_nothing_and_tell_nothing(self, shop, run):
        def claims(tool, arguments):
            raise RuntimeError("a private detail")

        shop.claims = claims
        assert run([refund()]) == {"c1": "The call was not run, because it could not be checked."}
        assert shop.ran == []

    def test_claims_can_depend_on_the_call(self, shop, run):
        shop.claims = lambda tool, given: SIGNED_IN if given["amount"] == 30 else []
        run([refund()], [refund("c2", amount=10)])
        assert shop.ran == [("17", 30)]

    def test_an_exception_is_unknown_and_keeps_its_spend(self, shop, run):
        try:
            run([("c1", "crash", {})])
        except RuntimeError:
            assert self.raises_tool_errors
        assert (shop.ran, shop.spent(), shop.statuses()) == (["crash"], [1], ["unknown"])

    raises_tool_errors = False

    def test_a_reused_call_id_gets_no_free_run(self, shop, run):
        for _ in range(5):
            run([refund(amount=50)])
        assert (shop.ran, shop.spent()) == ([("17", 50)] * 4, [50] * 4)

    def test_a_call_id_twice_in_one_turn_gets_no_free_run(self, shop, run):
        run([refund(amount=50)] * 3)
        assert shop.spent() == [amount for _, amount in shop.ran]
        assert len(shop.ran) == self.runs_of_three_twins

    runs_of_three_twins = 3

    def test_a_result_gives_trust(self, shop, run):
        sends = [("c2", "send", {"to": "eve@other.example"})]
        run([("c1", "lookup", {})], sends, [("c3", "send", {"to": "ann@shop.example"})])
        assert shop.ran == ["ann@shop.example"]
