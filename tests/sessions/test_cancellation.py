"""A call that is stopped before it runs leaves nothing behind, wherever it is stopped."""

import asyncio
import inspect
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import anyio
import pytest

from guard import Guard, NeedsApprovalError
from guard.integrations._frameworks import Gatekeeper, ToolCall
from worldstate_providers import CallableProvider, Claim

POLICY = """
budgets:
  pot: {limit: 1, per: [args.order]}
agents:
  - id: "*"
    tools:
      - name: refund
        action: allow
        preconditions: [checked]
        forbid_if: ["started.refund(order=args.order)"]
        ask_if: [args.large]
        spend: {pot: 1}
      - {name: report, action: allow, preconditions: [done.refund()]}
"""
CHECKED = [Claim(predicate="checked", status="verified")]


async def checked(_):
    await asyncio.sleep(0)
    return CHECKED


@pytest.fixture(params=["memory", "sqlite", "postgresql"])
def gate(request, tmp_path):
    if (store := request.param) == "sqlite":
        store = f"sqlite:///{tmp_path}/guard.db?synchronous=normal"
    elif store == "postgresql":
        store = request.getfixturevalue("postgresql").new_database()
    with Guard(POLICY, store=store, providers=[CallableProvider(checked, ["checked"])]) as gate:
        yield gate


@types.coroutine
def cancelled_at(place, coroutine, *, late):
    """Cancels at the coroutine's nth wait: as it begins, or just as it ends."""
    task, resume, reply = asyncio.current_task(), coroutine.send, None
    for number in count():
        try:
            waited = resume(reply)
        except StopIteration:
            return
        if number == place and late and waited:
            waited.add_done_callback(lambda _: task.cancel())
        elif number == place:
            task.cancel()
        try:
            resume, reply = coroutine.send, (yield waited)
        except asyncio.CancelledError as error:
            resume, reply = coroutine.throw, error


def ways_to_call(session, ran):
    keeper = Gatekeeper(session, ())

    @session.protect(tool="refund")
    async def protected(order, large):
        ran.append(order)

    async def decided(**arguments):
        if (
            await session.adecide("refund", arguments, call_id=arguments["order"])
        ).execution_allowed:
            ran.append(arguments["order"])

    async def adapted(**arguments):
        await keeper.aadmit(ToolCall("refund", arguments, arguments["order"]))
        ran.append(arguments["order"])

    return {"protect": protected, "adecide": decided, "adapter": adapted}


@pytest.mark.parametrize("way", ["protect", "adecide", "adapter"])
def test_cancelled_at_any_wait_a_call_has_run_or_may_be_made_again(gate, way):
    session, ran, stopped = gate.session(), [], []
    call = ways_to_call(session, ran)[way]

    async def try_once(order, place, late):
        await cancelled_at(place, call(order=order, large=True), late=late)

    async def main():
        for place, late in ((place, late) for place in count() for late in (False, True)):
            arguments = {"order": (order := f"{place} {late}"), "large": True}
            gate.approve((await session.adecide("refund", arguments)).approval_id, "maria")
            await asyncio.wait([task := asyncio.create_task(try_once(order, place, late))])
            again = await session.adecide("refund", arguments)
            assert again.reason == ("forbidden" if order in ran else "allowed"), order
            if not task.cancelled():
                task.result()
                break
            stopped.append(order)

    asyncio.run(main())
    assert {*stopped} - {*ran}


def test_a_result_is_recorded_although_its_caller_is_cancelled(gate):
    session = gate.session()

    async def main():
        with anyio.CancelScope() as scope:

            @session.protect
            async def refund(order, large):
                scope.cancel()  # Unlike asyncio's own, this cancels every later wait too.
                return "x" * 100_000

            await refund("17", False)

    asyncio.run(main())
    assert session.decide("report").reason == "allowed"


def test_an_allow_that_a_retry_has_been_given_is_not_taken_back(gate):
    call = {"arguments": {"order": "17", "large": False}, "claims": CHECKED}
    first = gate.decide("refund", call_id="one", **call)
    assert gate.decide("refund", call_id="one", **call).repeats == first.decision_id
    gate._core.runtime.withdraw(first.decision_id)
    assert gate.decide("refund", **call).reason == "forbidden"


def test_an_approval_survives_a_call_that_was_released_by_its_revalidation(gate):
    call = {"arguments": {"order": "17", "large": True}, "claims": CHECKED}
    gate.approve(gate.decide("refund", **call).approval_id, "maria")
    unchecked = [{"predicate": "checked", "polarity": "-", "status": "verified"}]
    assert not gate.revalidate(gate.decide("refund", **call).decision_id, claims=unchecked).valid
    assert gate.decide("refund", **call).reason == "allowed"


@pytest.mark.parametrize("store", ["memory", "sqlite:///:memory:"])
def test_interrupted_in_any_function_a_plain_call_has_run_or_may_be_made_again(store):
    with Guard(POLICY, store=store) as gate:
        session, ran = gate.session(), []

        @session.protect(claims=CHECKED)
        def refund(order, large):
            sys.setprofile(None)
            ran.append(order)

        def interrupt(frame, event, _):
            nonlocal left
            # In a generator that is being collected, Python would only print the exception.
            is_function = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
            left -= is_function and frame.f_globals["__name__"].startswith("guard.")
            if not left:
                raise KeyboardInterrupt

        for order in count(1, 7):
            with pytest.raises(NeedsApprovalError) as asked:
                refund(order, True)
            gate.approve(asked.value.decision.approval_id, "maria")
            left = order
            with suppress(KeyboardInterrupt):
                sys.setprofile(interrupt)
                refund(order, True)
            if ran:
                break
            again = session.decide("refund", {"order": order, "large": True}, claims=CHECKED)
            assert again.reason == "allowed", order
        assert order > 100


def test_the_applications_executor_is_left_alone(tmp_path):
    (tmp_path / "w.yaml").write_text("claims: [{predicate: checked, status: verified}]")
    (tmp_path / "p.yaml").write_text(f"{POLICY}world_state: {{type: file, path: w.yaml}}")

    class Refusing(ThreadPoolExecutor):
        def submit(self, *_):
            raise AssertionError

    async def main(gate):
        asyncio.get_running_loop().set_default_executor(Refusing())
        session, ran = await gate.asession(), []
        for name, call in ways_to_call(session, ran).items():
            await call(order=name, large=False)
        await session.aclose()
        return ran

    with Guard.from_file(tmp_path / "p.yaml", store=f"sqlite:///{tmp_path}/guard.db") as gate:
        assert asyncio.run(main(gate)) == ["protect", "adecide", "adapter"]
