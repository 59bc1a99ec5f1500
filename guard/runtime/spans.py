"""What a decision's span says. It names no user, argument or claim."""

from guard.common.tracing import Trace
from guard.evidence.steps import Steps
from guard.runtime.outcome import Outcome


def in_span(trace: Trace, deciding: Steps[Outcome]) -> Steps[Outcome]:
    try:
        outcome = yield from deciding
    except BaseException as error:
        trace.end({}, "cancelled" if type(error) is GeneratorExit else type(error).__name__)
        raise
    case, (decision, reason) = outcome.redacted.case, outcome.verdict
    attributes: dict[str, str | bool] = {
        "sealguard.decision": decision,
        "sealguard.reason": reason,
        "sealguard.decision_id": outcome.decision_id,
        "sealguard.policy_version": case.policy.version,
        "sealguard.dry_run": outcome.dry_run,
    }
    if observed := outcome.redacted.answer.observed:
        names = "sealguard.observed.decision", "sealguard.observed.reason"
        attributes.update(zip(names, observed.verdict, strict=True))
    if case.call:
        attributes |= {"gen_ai.tool.name": case.call.tool, "gen_ai.agent.id": case.call.agent_id}
    # A refusal is the gate doing its job.
    trace.end(attributes, reason if reason == "gate_error" else None)
    return outcome
