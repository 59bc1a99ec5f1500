"""A failed case in words, the same for `guard test` and for pytest."""

from collections.abc import Iterator

from guard.common.render import safe
from guard.testing.run import Result
from guard.testing.suite import Suite

_MOST_FINDINGS = 10


def describe(suite: Suite, result: Result) -> list[str]:
    return list(map(safe, _lines(suite, result)))


def _lines(suite: Suite, result: Result) -> Iterator[str]:
    case = result.case
    for mismatch in result.mismatches:
        step, decision = mismatch.step, mismatch.decision
        title = case.name
        if step.path != case.path:
            doing = step.name or step.request.get("tool") or step.operation or "the clock"
            title += f", step {case.steps.index(step) + 1} ({doing})"
        # An expectation that was merged in stands above the step, at its anchor.
        line = max(suite.line(step.path), suite.line((*step.path, mismatch.differences[0].key)))
        yield f"{suite.file}:{line}: {title}"
        for key, summary, details in mismatch.differences:
            yield f"  {'decision' if key == 'expect' and decision is not None else key}: {summary}"
            yield from (f"    {detail}" for detail in details)
        findings = [] if decision is None else decision.findings
        for finding in findings[:_MOST_FINDINGS]:
            at = f" at {finding.at}" if finding.at else ""
            yield f"  found {finding.code}{at}: {finding.message}"
            yield from (f"    {name} = {value}" for name, value in finding.values.items())
        if len(findings) > _MOST_FINDINGS:
            yield f"  and {len(findings) - _MOST_FINDINGS} more findings"
