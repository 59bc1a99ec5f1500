"""`diff`, and a `reach` of eight calls, on 20 and on 200 tools. Policies are loaded beforehand."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.timing import Row, Times, expect
from guard import Limits
from guard.analysis.answer import Answer
from guard.analysis.diff import diff
from guard.analysis.reach import Hijack, reach
from guard.policy.load import load_policy
from guard.policy.model import Policy

STEPS = 8
EXTRAS = ("owns(user, args.account)", "order(args.order).customer == user", "len(args.note) < 80")
"""Each tool has some of these, so that the tools are not all of one shape."""
RUNS = 3
INTERACTIVE_SECONDS = 1


def policy(
    tools: int, *, ceiling: Callable[[int], int] = lambda _: 100, shut: bool = False
) -> Policy:
    """Tools in eight stages. Each needs the label of the stage before, so all bear on the last."""
    entries: list[dict[str, Any]] = []
    for number in range(tools):
        stage = number % STEPS
        conditions = [f"args.amount <= {ceiling(number) + number}", "user_authenticated"]
        conditions += [f'session.saw("stage-{stage - 1}")'] * bool(stage)
        conditions += [each for bit, each in enumerate(EXTRAS) if number // STEPS >> bit & 1]
        forbidden = [f'args.region in ["north", "zone-{number}"]']
        forbidden += ['session.saw("stage-0")'] * (shut and stage == STEPS - 1)
        entry = {"name": f"stage{stage}_tool{number}", "action": "allow"}
        entry |= {"preconditions": conditions, "forbid_if": forbidden}
        entries.append({**entry, "returns": {"labels": [f"stage-{stage}"]}})
    text = json.dumps({"agents": [{"id": "agent", "tools": entries}]})
    return load_policy(text, "policy.json", Limits())


def row(work: str, ask: Callable[[], Answer], calls: int | None) -> Row:
    """`calls` is the length of the witness, or None where a proof is expected."""
    times = Times()
    for _ in range(RUNS):
        answer = times.of(ask)
        expect(answer.verdict == ("none" if calls is None else "confirmed"), work)
        expect(calls == (answer.witness and len(answer.witness.calls)), work)
    took, goal = f"{times.median * 1000:,.0f} ms", f"{INTERACTIVE_SECONDS} s"
    return Row(work, took, goal, times.median / INTERACTIVE_SECONDS, 1)


def reach_last_stage(policy: Policy) -> Answer:
    return reach(Hijack(policy, f"stage{STEPS - 1}_*", depth=STEPS))


def run() -> Iterator[Row]:
    for tools in (20, 200):
        base, shut = policy(tools), policy(tools, shut=True)
        raised = policy(tools, ceiling=lambda number: 100 + (number == STEPS))
        lowered = policy(tools, ceiling=lambda _: 99)
        size = f"{tools} tools"
        yield row(f"diff, {size}: one loosened, confirmed", partial(diff, base, raised), 1)
        yield row(f"diff, {size}: all tightened, proved", partial(diff, base, lowered), None)
        yield row(f"reach, {size}: 8 calls, confirmed", partial(reach_last_stage, base), STEPS)
        yield row(f"reach, {size}: 8 calls, none", partial(reach_last_stage, shut), None)
