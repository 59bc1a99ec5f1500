"""Runs one case on a gate of its own, and says what went wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from guard.api.decision import Decision
from guard.common.errors import GuardError
from guard.common.keys import SigningKey
from guard.common.render import safe
from guard.session.seals import issue_seal
from guard.testing.compare import Difference, checks_difference, differences, hash_difference
from guard.testing.suite import Case, Step, Suite
from worldstate_providers import sign_claims

_MOST_FINDINGS = 10
_FOR_EVER = 10**11


class Mismatch(NamedTuple):
    step: Step
    differences: list[Difference]
    decision: Decision | None = None


@dataclass
class Result:
    case: Case
    mismatches: list[Mismatch] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    hashes: dict[Step, dict[str, str]] = field(default_factory=dict)
    """For each call that met every other expectation, what it would pin today."""
    checks: dict[str, Sequence[str]] = field(default_factory=dict)
    """By their hash."""


def run_case(suite: Suite, case: Case, *, to_the_end: bool = False) -> Result:
    """Ends at the first step that goes wrong, since the rest build on it. A moved hash goes on."""
    run = _Run(suite, case)
    with run.gate:
        for step in case.steps:
            try:
                goes_on = run.take(step)
            except _UnrunnableError as error:
                goes_on = run.fail(step, [Difference(step.operation or "advance", str(error))])
            if not (goes_on or to_the_end):
                break
    return run.result


class _UnrunnableError(Exception):
    """A step can't be put to the gate."""


class _Run:
    def __init__(self, suite: Suite, case: Case) -> None:
        self._gates, self._checks, self._now = suite.gates, suite.checks, case.start
        has_seals = any(step.operation == "issue_seal" for step in case.steps)
        self.gate = suite.gates.fresh(lambda: self._now, trusts_key=has_seals)
        self.result = Result(case)
        self._decisions: dict[str, Decision] = {}
        self._seals: dict[str, str] = {}

    def take(self, step: Step) -> bool:
        """Whether the case can go on."""
        self._move_clock(step)
        if step.operation is None:
            return True
        request = self._request(step)
        if step.decides:
            return self._decide(step, self.gate.ask({"op": step.operation, **request}))
        if step.operation == "issue_seal":
            answer = self._issue(request)
        else:
            answer = self.gate.handle({"op": step.operation, **request})
        found = differences(step.expected, answer)
        return not found or self.fail(step, found)

    def fail(self, step: Step, found: list[Difference], decision: Decision | None = None) -> bool:
        self.result.mismatches.append(Mismatch(step, found, decision))
        return False

    def _move_clock(self, step: Step) -> None:
        self._now = step.now or self._now
        if step.advance:
            try:
                self._now += step.advance
            except OverflowError:
                raise _UnrunnableError("the clock would pass the year 9999") from None

    def _decide(self, step: Step, decision: Decision) -> bool:
        self.result.decisions.append(decision)
        if step.name:
            self._decisions[step.name] = decision
        if found := differences(step.expected, decision.to_dict()):
            return self.fail(step, found, decision)
        if step.outcome:
            receipt = {"op": "record_result", "decision_id": decision.decision_id, **step.outcome}
            if found := differences({}, self.gate.handle(receipt)):
                return self.fail(step, found)
        today = {"hash": decision.decision_hash, "checks_hash": decision.checks_hash}
        self.result.hashes[step], self.result.checks[decision.checks_hash] = today, decision.checks
        moved = {key: pinned for key, pinned in step.pins.items() if pinned != today[key]}
        if "hash" in moved:
            found.append(hash_difference(moved["hash"], decision))
        if "checks_hash" in moved:
            found.append(checks_difference(self._checks.get(moved["checks_hash"]), decision))
        if found:
            self.fail(step, found, decision)
        return True

    def _request(self, step: Step) -> dict[str, Any]:
        request = dict(step.request)
        if (name := request.get("decision_id")) is not None:
            request["decision_id"] = self._decisions[str(name)].decision_id
        if (name := request.get("approval_id")) is not None:
            request["approval_id"] = self._decisions[str(name)].approval_id
            if request["approval_id"] is None:
                raise _UnrunnableError(f"the call {name!r} has no approval to answer")
        key = "parent" if step.operation == "issue_seal" else "seal"
        if (name := request.get(key)) is not None:
            if str(name) not in self._seals:
                raise _UnrunnableError(f"the seal {name!r} was not issued")
            request[key] = self._seals[str(name)]
        if step.given or (step.given is not None and step.operation == "revalidate"):
            signed = self._gates.policy.vocabulary.signed
            claims = [{**claim, "observed_at": self._now} for claim in step.given]
            if signed:
                needing = [each for each in claims if each["predicate"] in signed]
                claims = [each for each in claims if each["predicate"] not in signed]
                token = sign_claims(self._gates.key, needing, expires_in=_FOR_EVER, now=self._now)
                request = _with_claims(request, [token], "signed_claims")
            if step.operation == "verify_action":
                request["world_state"] = _with_claims(request.get("world_state") or {}, claims)
            else:
                request = _with_claims(request, claims)
        return request

    def _issue(self, request: dict[str, Any]) -> dict[str, Any]:
        name = str(request.pop("seal", None))
        key = self._gates.key if request.pop("trusted", True) else SigningKey.generate()
        try:
            self._seals[name] = issue_seal(key, now=self._now, **request)
        except GuardError as error:
            return {"error": {"code": error.code, "message": str(error)}}
        return {}


def _with_claims(holder: Any, claims: list[Any], key: str = "claims") -> Any:
    """What a case has malformed on purpose goes to the gate as it is."""
    if not isinstance(holder, dict) or not isinstance(own := holder.get(key) or [], list):
        return holder
    return {**holder, key: [*claims, *own]}


def describe(suite: Suite, result: Result) -> list[str]:
    """A failed case in words, the same for `guard test` and for pytest."""
    return list(map(safe, _lines(suite, result)))


def _lines(suite: Suite, result: Result) -> Iterator[str]:
    case = result.case
    for step, found, decision in result.mismatches:
        title = case.name
        if step.path != case.path:
            doing = step.name or step.request.get("tool") or step.operation or "the clock"
            title += f", step {case.steps.index(step) + 1} ({doing})"
        # An expectation that was merged in stands above the step, at its anchor.
        line = max(suite.line(step.path), suite.line((*step.path, found[0].key)))
        yield f"{suite.file}:{line}: {title}"
        for key, summary, details in found:
            yield f"  {'decision' if key == 'expect' and decision is not None else key}: {summary}"
            yield from (f"    {detail}" for detail in details)
        findings = [] if decision is None else decision.findings
        for finding in findings[:_MOST_FINDINGS]:
            at = f" at {finding.at}" if finding.at else ""
            yield f"  found {finding.code}{at}: {finding.message}"
            yield from (f"    {name} = {value}" for name, value in finding.values.items())
        if len(findings) > _MOST_FINDINGS:
            yield f"  and {len(findings) - _MOST_FINDINGS} more findings"
