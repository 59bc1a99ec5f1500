"""Past decisions, from the audit log or, where there is none, from the gate's memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from msgspec import structs

from guard.audit.artifacts import kept_artifacts
from guard.audit.logs import StoreLog
from guard.audit.records import Entry, read_row
from guard.claims.usual import AnyClaim
from guard.engine.evaluation import Evaluation, evaluate
from guard.engine.record import as_logged
from guard.policy.model import Policy
from guard.runtime.audit_log import unknown_predicates
from guard.runtime.listings import NotLoggedError
from guard.runtime.runtime import Runtime


class Recorded(NamedTuple):
    """It holds no redacted argument."""

    decision_id: str
    policy: Policy
    case: Mapping[str, Any]
    decision: str
    reason: str
    unknown_predicates: Sequence[Sequence[Any]]
    all_claims: Sequence[AnyClaim] | None = None
    """If it is known that the request brought just these, and no provider any others."""


def from_evaluation(decision_id: str, evaluation: Evaluation) -> Recorded:
    case, outcome = evaluation.case, (evaluation.decision, evaluation.reason)
    data = as_logged(evaluation)
    return Recorded(decision_id, case.policy, data, *outcome, unknown_predicates(case))


def recorded_decisions(runtime: Runtime) -> Iterator[Recorded]:
    """Newest first, less revalidations and requests that couldn't be read."""
    found = _logged(runtime) if runtime.store.is_durable else _remembered(runtime)
    return (each for each in found if each.case["call"])


def _remembered(runtime: Runtime) -> Iterator[Recorded]:
    # A link may have changed since, and the case holds each one that counted.
    as_recorded = cache(lambda policy: replace(policy, follows_links=False))
    for decision_id, case in runtime.recent.latest():
        again = evaluate(structs.replace(case, policy=as_recorded(case.policy)), runtime.solver)
        yield from_evaluation(decision_id, again)


def _logged(runtime: Runtime) -> Iterator[Recorded]:
    log = runtime.store.log
    with kept_artifacts(StoreLog(log)) as artifacts:
        for entry in (read_row(*row) for row in log.newest_first()):
            if not isinstance(entry, Entry) or entry.kind != "decision":
                continue
            if "revalidates" in (record := entry.record):
                continue
            try:
                case = artifacts.case(record)
            except NotLoggedError:  # They have been archived, so a judge finds them lacking.
                case = {**record["case"], "recalled": {}}
            yield Recorded(
                record["decision_id"],
                artifacts.policy(record["policy"]),
                case,
                record["answer"]["decision"],
                record["answer"]["reason"],
                record.get("unknown_predicates", ()),
            )
