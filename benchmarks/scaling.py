"""The same work at one size and at ten times that size."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.cedar import our_policy
from benchmarks.timing import Row, Times, expect
from guard import Guard, Limits

TURNS = 9
CHAIN = [
    {"premises": ["next(A, B)"], "conclusion": "after(A, B)"},
    {"premises": ["after(A, B)", "after(B, C)"], "conclusion": "after(A, C)"},
]

Work = Callable[[], object]


def deciding(entry: dict[str, Any], request: dict[str, Any], **keys: Any) -> Work:
    tools = [{"name": "t", "action": "allow", **entry}]
    gate = Guard({"agents": [{"id": "*", "tools": tools}], **keys})
    line = json.dumps({"tool": "t", **request})
    return lambda: expect(gate.handle(line)["decision"] == "allow", f"the call under {entry}")


def claim(predicate: str, *arguments: int) -> dict[str, Any]:
    return {"predicate": predicate, "arguments": arguments, "status": "verified"}


def loading(size: int) -> Work:
    return partial(Guard, json.dumps(our_policy(size)))


def strings(size: int) -> Work:
    paths = [f"docs/{number}.md" for number in range(size)]
    return deciding(
        {"action": None, "allow": "docs/**", "deny": "**/.env"}, {"arguments": {"paths": paths}}
    )


def items(size: int) -> Work:
    entry = {"preconditions": ["sum(item.price for item in args.items) > 0"]}
    return deciding(entry, {"arguments": {"items": [{"price": 1.5}] * size}})


def claims(size: int) -> Work:
    ids, entry = list(range(size)), {"preconditions": ["all(owns(id) for id in args.ids)"]}
    return deciding(entry, {"arguments": {"ids": ids}, "claims": [claim("owns", n) for n in ids]})


def unclaimed(size: int) -> Work:
    """With no memo, so that the solver runs each time."""
    tools = [{"name": "t", "action": "allow", "forbid_if": ["any(blocked(x) for x in args.to)"]}]
    policy = {"claims": {"blocked": {}}, "agents": [{"id": "*", "tools": tools}]}
    gate, to = Guard(policy, limits=Limits(memo_facts=0)), [f"{n}@x.example" for n in range(size)]
    return lambda: expect(bool(gate.decide("t", {"to": to}).proof), "a proof")


def recipients(size: int) -> Work:
    """The session's earlier text grows with their number."""
    tools = [
        {"name": "read", "action": "allow", "returns": {"trusted": ["$[*]"]}},
        {"name": "send", "action": "allow", "preconditions": ["trusted(args.to)"]},
    ]
    gate = Guard({"agents": [{"id": "*", "tools": tools}]})
    to, text = [f"{n}@x.example" for n in range(size)], " ".join(map(hex, range(100 * size)))

    def work() -> None:
        with gate.session() as session:
            gate.record_result(session.decide("read", {"text": text}).decision_id, "succeeded", to)
            expect(session.decide("send", {"to": to}).execution_allowed, "trusted recipients")

    return work


def chain(size: int) -> Work:
    links = [claim("next", number, number + 1) for number in range(size)]
    return deciding({"preconditions": [f"after(0, {size})"]}, {"claims": links}, rules=CHAIN)


def sql(size: int) -> Work:
    query = f"SELECT a FROM t WHERE {' OR '.join(f'a = {number}' for number in range(size))}"
    return deciding({"constraints": {"sql": {"verbs": ["SELECT"]}}}, {"arguments": {"sql": query}})


def shell(size: int) -> Work:
    entry = {"constraints": {"shell": {"commands": ["ls"]}}}
    return deciding(entry, {"arguments": {"command": " && ".join(["ls -l docs"] * size)}})


def run() -> Iterator[Row]:
    for name, make, size in [
        ("Loading a policy of {} tools", loading, 100),
        ("Globs over {} strings", strings, 100),
        ("A sum over {} items", items, 500),
        ("{} claims, each read", claims, 100),
        ("A prohibition over {} addresses, solved and proved", unclaimed, 400),
        ("{} trusted recipients, after 700 characters for each", recipients, 100),
        ("A transitive rule over a chain of {}", chain, 30),
        ("SQL with {} comparisons", sql, 30),
        ("A shell line of {} commands", shell, 10),
    ]:
        sides = [(make(size), Times()), (make(10 * size), Times())]
        for _ in range(TURNS):
            for work, times in sides:
                times.of(work)
        (_, small), (_, large) = sides
        ratio = large.median / small.median
        yield Row(name.format(f"{10 * size:,}"), str(large), f"{size:,}: {small}", ratio, 12)
