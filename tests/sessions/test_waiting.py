"""Waiting for an approval."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from guard import NeedsApprovalError, PermissionDeniedError, RefusedError
from guard.integrations._frameworks import Gatekeeper, NotRunError, ToolCall
from tests.sessions.support import policy

POLICY = policy(
    {"name": "pay", "action": "ask"}, {"name": "both", "confirm": "user", "approvers": "boss"}
)


def soon(work, *args, **options):
    threading.Timer(0.05, work, args, options).start()


def answer_the_next(gate, **answer):
    def work():
        while not (pending := gate.approvals()):
            threading.Event().wait(0.01)
        gate.approve(pending[0]["id"], "max", **answer)

    soon(work)


def test_a_wait_ends_with_the_last_answer_from_any_node(make, store):
    gate = make(POLICY, store)
    other = gate if store == "memory" else make(POLICY, store)
    id = gate.decide("both", user="ann").approval_id
    other.approve(id, "ann")
    assert gate.wait_approval(id, 0.05)["status"] == "pending"
    soon(other.approve, id, "max", ["boss"])
    waited = gate.handle({"op": "wait_approval", "approval_id": id, "timeout_seconds": 60.5})
    assert (waited["approval_id"], waited["status"]) == (id, "granted")


def test_a_wait_ends_with_the_approval_its_session_or_the_gate(make, clock):
    gate = make(POLICY)
    id = gate.decide("pay").approval_id
    soon(setattr, clock, "now", clock.now + timedelta(hours=2))
    assert gate.wait_approval(id, 600)["status"] == "expired"
    id = (session := gate.session()).decide("pay").approval_id
    soon(session.close)
    with pytest.raises(RefusedError, match="there is no approval"):
        gate.wait_approval(id, 600)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(gate.wait_approval, gate.decide("pay").approval_id, 600)
        threading.Event().wait(0.5)
        gate.close()
        assert waiting.result(10)["status"] == "pending"


@pytest.mark.parametrize("seconds", [-1, 86401, "5", True, None, float("nan")])
def test_a_bad_timeout_is_refused(make, seconds):
    gate = make(POLICY)
    asked = {"approval_id": gate.decide("pay").approval_id, "timeout_seconds": seconds}
    answer = gate.handle({"op": "wait_approval", **asked})
    assert answer.get("error", {"code": answer.get("reason")})["code"] == "invalid_input"


def test_many_async_waiters_hold_no_thread_each(make):
    gate, before = make(POLICY), threading.active_count()
    id = gate.decide("pay").approval_id

    async def main():
        waits = [asyncio.create_task(gate.await_approval(id, 600)) for _ in range(300)]
        assert (await gate.await_approval(id, 0.3))["status"] == "pending"
        assert threading.active_count() - before < 100
        waits.pop().cancel()
        await gate.aapprove(id, "max")
        return {each["status"] for each in await asyncio.gather(*waits)}

    assert asyncio.run(main()) == {"granted"}


@pytest.mark.parametrize("is_async", [False, True])
def test_protect_waits_and_decides_again(make, is_async):
    gate = make(POLICY)
    session = gate.session()

    def call(amount, seconds):
        async def apay(amount):
            return amount

        pay = apay if is_async else lambda amount: amount
        result = session.protect(pay, tool="pay", wait_seconds=seconds)(amount)
        return asyncio.run(result) if is_async else result

    answer_the_next(gate)
    assert call(1, 60) == 1
    answer_the_next(gate, granted=False, note="Too dear")
    with pytest.raises(PermissionDeniedError, match="Too dear"):
        call(2, 60)
    with pytest.raises(NeedsApprovalError):
        call(3, 0.05)


def test_an_adapter_waits_and_does_not_pause(make):
    gate = make(POLICY)
    keeper = Gatekeeper(gate.session(), (), wait_seconds=60)
    answer_the_next(gate)
    assert keeper.admit(ToolCall("pay", {}), pytest.fail).execution_allowed
    answer_the_next(gate, granted=False, note="Too dear")
    with pytest.raises(NotRunError, match="Too dear"):
        keeper.admit(ToolCall("pay", {}))
