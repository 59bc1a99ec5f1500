"""An example that has run through the gate, as data and as a cases file."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from guard.analysis.example import Call, Example
from guard.common.wording import spell
from guard.conditions import nodes
from guard.policy.plan import Seals
from guard.testing.load import DEFAULT_START
from guard.testing.spec import VERSION, VERSION_KEY
from worldstate_providers import Claim
from worldstate_providers.exact import dumps

_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class Outcome(NamedTuple):
    decision: str
    reason: str

    def __str__(self) -> str:
        return self.decision if self.decision == "allow" else f"{self.decision} ({self.reason})"


ALLOWED = Outcome("allow", "allowed")


@dataclass(frozen=True)
class Witness:
    agent_id: str
    user: str | None
    calls: list[dict[str, Any]]
    """Each with its `tool`, `arguments` and `claims`, and a `result` or `now` that matters."""
    goal: str | None
    """None if the calls need no session."""
    seals: Seals
    has_routes: bool
    outcome: Outcome = ALLOWED
    """Of the last call. All before it are allowed."""
    old: Outcome | None = None

    @classmethod
    def of(cls, example: Example) -> Self:
        sketches = [sketch for call in example.calls for sketch in call.sketches]
        read = [node for sketch in sketches for node in sketch.parts()]
        # A long wait would close a session, so a run that waits has one only if it needs one.
        is_brisk = not any(call.wait for call in example.calls)
        is_run = bool(example.calls[1:]) and (is_brisk or any(each.labels for each in sketches))
        has_session = (
            bool(example.seals)
            or is_run
            or any(
                isinstance(node, (nodes.SessionField, nodes.Provenance))
                or (isinstance(node, nodes.History) and node.in_session)
                for node in read
            )
        )
        calls = [_call(example, call) for call in example.calls]
        has_routes = any(sketch.policy.vocabulary.routed for sketch in sketches)
        goal = example.goal if has_session else None
        return cls(example.agent, example.user, calls, goal, example.seals, has_routes)

    def to_dict(self) -> dict[str, Any]:
        *earlier, last = self.calls
        outcomes = {"old": self.old._asdict(), "new": self.outcome._asdict()} if self.old else {}
        return {
            "agent_id": self.agent_id,
            "user": self.user,
            **last,
            **outcomes,
            "goal": self.goal,
            "earlier": earlier,
        }

    def steps(self) -> Iterator[dict[str, Any]]:
        caller = _given({"agent_id": self.agent_id, "user": self.user})
        if "now" in self.calls[0]:
            yield {"now": self.calls[0]["now"]}
        parent = None
        for number, seal in enumerate(self.seals, 1):
            terms = _given({**seal, "goal": self.goal, "parent": parent})
            yield {"issue_seal": (parent := f"seal-{number}"), **terms}
        if self.goal is not None:
            yield {
                "open_session": "s",
                **caller,
                **_given({"seal": parent} if parent else {"goal": self.goal}),
            }
            caller = {"session": "s"}
        offline = {"auto_repair": False} if self.has_routes else {}
        for call in self.calls:
            step = {**call, **caller, **offline}
            if not call["claims"]:
                del step["claims"]
            if call is self.calls[-1]:
                yield step | {"expect": self.outcome.decision, "reason": self.outcome.reason}
            else:
                yield step | {"expect": "allow", "status": "succeeded"}


def scenario_text(witnesses: Mapping[str, Witness], policy: str) -> str:
    """A cases file, with a case for each witness, by its name."""
    lines = [f"{VERSION_KEY}: {VERSION}", f"policy: {_flow(policy)}", "cases:"]
    for name, witness in witnesses.items():
        lines += [f"  - name: {_flow(name)}", "    steps:"]
        for step in witness.steps():
            for at, (key, value) in enumerate(step.items()):
                lines.append(f"      {' ' if at else '-'} {key}: {_flow(value)}")
        if witness.old:
            lines.append(f"        # The old policy's answer is {witness.old}.")
    return "\n".join(lines) + "\n"


def _flow(value: Any) -> str:
    """JSON, which is YAML too, and keeps numbers exact."""
    return _UNSAFE_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", dumps(value))


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None and value != {}}


def _call(example: Example, call: Call) -> dict[str, Any]:
    now = example.time(call)
    return {
        "tool": call.tool,
        "arguments": call.arguments,
        "claims": list(map(_claim, call.claims.values())),
        **({} if call.result is None else {"result": call.result}),
        **({} if now == DEFAULT_START else {"now": spell(now)}),
    }


def _claim(claim: Claim) -> dict[str, Any]:
    fields = {key: value for key, value in dict(claim).items() if value is not None}
    times = {"observed_at": spell(claim.observed_at)} if claim.observed_at else {}
    return {**fields, "arguments": list(claim.arguments), **times}
