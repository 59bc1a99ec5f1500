"""What an analysis says, and the example that bears it out, as data and as a cases file."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from guard.analysis import terms
from guard.analysis.example import Approval, Call, Example
from guard.common.wording import spell
from guard.conditions import nodes
from guard.policy.plan import Seals
from guard.testing.load import DEFAULT_START
from guard.testing.spec import VERSION, VERSION_KEY
from worldstate_providers import Claim
from worldstate_providers.exact import dumps

Verdict = Literal["confirmed", "possible", "none", "limit"]

_LONG_LIFE = "3650d"
_MOST_NAMED = 10
_LONGEST_NAME = 200
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class Outcome(NamedTuple):
    decision: str
    reason: str

    @property
    def leniency(self) -> int:
        """A step-up that a person can answer is nearer to an allow than any other."""
        place = {"deny": 0, "step_up": 1, "allow": 3}[self.decision]
        return place + (self.reason == "approval_required")

    def __str__(self) -> str:
        return self.decision if self.decision == "allow" else f"{self.decision} ({self.reason})"


class Witness(NamedTuple):
    """An example that has run through the gate."""

    agent_id: str
    user: str | None
    calls: list[dict[str, Any]]
    """Each with its `tool`, `arguments` and `claims`, and whatever else of it matters."""
    goal: str | None
    """None if the calls need no session."""
    seals: Seals
    has_routes: bool
    outcome: Outcome = Outcome("allow", "allowed")
    """Of the last call. All before it are allowed, or else have `approvals`."""
    old: Outcome | None = None
    shares_seals: bool = False
    """Whether its sessions are all under the same seals, and not only under equal ones."""

    @classmethod
    def of(cls, example: Example) -> Self:
        sketches = [sketch for call in example.calls for sketch in call.sketches]
        reads_session = any(_reads_session(node) for each in sketches for node in each.parts())
        # A long wait would close a session, so a run that waits has one only if it needs one.
        is_brisk = not any(call.wait for call in example.calls)
        is_run = bool(example.calls[1:]) and (is_brisk or any(each.labels for each in sketches))
        is_run |= any(call.approval for call in example.calls)
        has_routes = any(sketch.policy.vocabulary.routed for sketch in sketches)
        goal = example.goal if example.seals or is_run or reads_session else None
        calls = [each for call in example.calls for each in _made(example, call, goal is not None)]
        witness = cls(example.agent, example.user, calls, goal, example.seals, has_routes)
        return witness._replace(shares_seals=not example.roams)

    def to_dict(self) -> dict[str, Any]:
        *earlier, last = self.calls
        outcomes = {"old": self.old._asdict(), "new": self.outcome._asdict()} if self.old else {}
        caller = {"agent_id": self.agent_id, "user": self.user}
        return {**caller, **last, **outcomes, "goal": self.goal, "earlier": earlier}

    def steps(self) -> Iterator[dict[str, Any]]:
        opened = set()
        for number, call in enumerate(self.calls, 1):
            step = {"agent_id": self.agent_id, "user": self.user, **call}
            caller = _given({key: step.pop(key) for key in ("agent_id", "user")})
            if self.goal is not None:
                if (session := step.pop("session", "s")) not in opened:
                    opened.add(session)
                    yield from [{"now": call["now"]}] if "now" in call else ()
                    yield from self._opening(session, caller)
                caller = {"session": session}
            step |= caller | ({"auto_repair": False} if self.has_routes else {})
            if not call["claims"]:
                del step["claims"]
            status, approvals = step.pop("status", "succeeded"), step.pop("approvals", ())
            if number == len(self.calls):
                yield step | {"expect": self.outcome.decision, "reason": self.outcome.reason}
            elif approvals:
                name = f"call-{number}"
                yield step | {"name": name, "expect": "step_up", "reason": "approval_required"}
                yield from ({"approve": name, **each} for each in approvals)
            else:
                yield step | {"expect": "allow"} | _given({"status": status})

    def _opening(self, session: str, caller: dict[str, Any]) -> Iterator[dict[str, Any]]:
        parent, owner = None, "s" if self.shares_seals else session
        life = _LONG_LIFE if any("now" in call for call in self.calls) else None
        for number, seal in enumerate(self.seals, 1):
            fields = _given({**seal, "goal": self.goal, "parent": parent, "expires_in": life})
            parent = f"{owner}-seal-{number}"
            if not self.shares_seals or session == self.calls[0].get("session", "s"):
                yield {"issue_seal": parent, **fields}
        purpose = {"seal": parent} if parent else {"goal": self.goal}
        yield {"open_session": session, **caller, **purpose}


@dataclass(frozen=True)
class Answer:
    verdict: Verdict
    summary: str
    witness: Witness | None = None
    depends_on: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    findings: Sequence["Answer"] | None = None

    def to_dict(self) -> dict[str, Any]:
        listed = self.findings
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "witness": self.witness and self.witness.to_dict(),
            "depends_on": list(self.depends_on),
            **self.details,
            **({} if listed is None else {"findings": [each.to_dict() for each in listed]}),
        }

    def witnesses(self) -> dict[str, Witness]:
        """By their summaries."""
        return {each.summary: each.witness for each in self.findings or [self] if each.witness}


def named(measurements: Iterable[str]) -> list[str]:
    """Few and short enough to read."""
    names = list(dict.fromkeys(measurements))
    short = [name[:_LONGEST_NAME] + "…" * (len(name) > _LONGEST_NAME) for name in names]
    more = [f"and {len(short) - _MOST_NAMED} more"] * (len(short) > _MOST_NAMED)
    return short[:_MOST_NAMED] + more


def scenario_text(witnesses: Mapping[str, Witness], policy: str | list[str]) -> str:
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


def _reads_session(node: nodes.Node) -> bool:
    is_history = isinstance(node, nodes.History) and node.in_session
    is_own = isinstance(node, (nodes.SessionField, nodes.Provenance, nodes.Leaks))
    return is_history or is_own or not terms.is_understood(node)


def _flow(value: Any) -> str:
    """JSON, which is YAML too, and keeps numbers exact."""
    return _UNSAFE_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", dumps(value))


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None and value != {}}


def _made(example: Example, call: Call, has_session: bool) -> Iterator[dict[str, Any]]:
    """Each time that the call is put to the gate."""
    fields, user = _call(example, call, has_session=has_session), example.user_of(call)
    for each in call.repeats():
        made = fields | {"arguments": each.arguments}
        if call.is_added and call.needs_approval:
            entries = [entry for sketch in call.sketches for entry in sketch.entries]
            roles = sorted({role for entry in entries for role in entry.approvers})
            approval = Approval(roles, any(entry.confirm for entry in entries), "once")
            asked = {key: value for key, value in made.items() if key not in ("result", "status")}
            yield asked | {"approvals": _answers(approval, user)}
        yield made


def _call(example: Example, call: Call, *, has_session: bool) -> dict[str, Any]:
    """With only what sets it apart from a call that succeeds, in the last one's session."""
    now, user, session = example.time(call), example.user_of(call), example.session_of(call)
    extras: dict[str, tuple[Any, Any]] = {
        "result": (call.result if call.status == "succeeded" else None, None),
        "now": (spell(now), spell(DEFAULT_START)),
        "status": (call.status, "succeeded"),
        "session": (session if has_session else "s", "s"),
        "agent_id": (call.agent, example.agent),
        "user": (user, example.user),
        "approvals": (_answers(call.approval, user) if call.approval else [], []),
    }
    return {
        "tool": call.tool,
        "arguments": call.arguments,
        "claims": list(map(_claim, call.claims.values())),
        **{key: value for key, (value, usual) in extras.items() if value != usual},
    }


def _answers(approval: Approval, user: str | None) -> list[dict[str, Any]]:
    answers: list[dict[str, Any]] = [{"approver": user}] * approval.by_user
    if approval.roles or not answers:
        answers.append({"approver": "some-approver", "roles": approval.roles})
    return [{**each, "scope": approval.scope} for each in answers]


def _claim(claim: Claim) -> dict[str, Any]:
    fields = {key: value for key, value in dict(claim).items() if value is not None}
    times = {"observed_at": spell(claim.observed_at)} if claim.observed_at else {}
    return {**fields, "arguments": list(claim.arguments), **times}
