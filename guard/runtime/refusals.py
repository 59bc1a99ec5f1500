"""The answer to a request that can't be read, or that the gate has failed on."""

import logging
import traceback
from collections.abc import Mapping

from msgspec import structs

from guard.common.errors import GuardError, InvalidInputError, LimitError, RefusedError
from guard.common.programs import Solves
from guard.engine.case import Case, Fault
from guard.engine.evaluation import Evaluation, evaluate, failure
from guard.engine.request import DEFAULT_AGENT, Request, VerifyRequest, case_id_in
from guard.policy.model import Policy
from guard.redaction.arguments import split
from guard.redaction.copies import Copies
from guard.runtime.outcome import Outcome


def evaluated(error: Exception, case: Case, solver: Solves) -> Evaluation:
    if not isinstance(error, (InvalidInputError, LimitError, RefusedError)):
        return failed(error, case, solver)
    code = error.code if isinstance(error, LimitError) else InvalidInputError.code
    return evaluate(structs.replace(case, faults=(Fault(code, str(error)),)), solver)


def failed(error: Exception, case: Case, solver: Solves) -> Evaluation:
    # Only the gate's own messages are known to hold nothing from the call.
    is_own = isinstance(error, GuardError)
    trace = "" if is_own else "\n" + "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("guard").error(
        "the gate failed: %s%s", error if is_own else type(error), trace
    )
    return failure(
        case, str(error) if is_own else f"the gate raised {type(error).__name__}", solver
    )


def outcome(evaluation: Evaluation, body: object, verifies: bool) -> Outcome:
    """In the form that the request asked for, as far as that can be made out."""
    if isinstance(body, Request):
        body = {key: getattr(body, key) for key in ("case_id", "response_mode", "dry_run")}
    given = body if isinstance(body, Mapping) else {}
    is_dry, is_full = given.get("dry_run") is True, given.get("response_mode") == "full"
    return Outcome(evaluation, evaluation, case_id_in(given), is_dry, is_full, verifies)


def without_secrets(error: Exception, request: Request | None, policy: Policy) -> Exception:
    """The complaint about an action's own literal or rule quotes it, and it may spell a secret."""
    if isinstance(error, InvalidInputError) and isinstance(request, VerifyRequest):
        tool, arguments = request.action.tool, request.action.arguments
        names = policy.plan(request.agent_id or DEFAULT_AGENT, policy.tool_aliases.get(tool, tool))
        if type(arguments) is dict:
            copies = Copies(split(arguments, names.redact, copies=False).secrets)
            return InvalidInputError(copies.masked(str(error)))
    return error
