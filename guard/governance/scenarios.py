"""Runs cases files under the policy in force and under a draft, and compares the two."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from guard.api.decision import outcome_of
from guard.engine.evaluation import Evaluation
from guard.governance.judge import Lack, Unmeasured, without_outside_checks
from guard.governance.shadow import Report
from guard.policy.files import Files
from guard.policy.model import Policy
from guard.policy.source import Source, read_text
from guard.policy.spec.sources import SourceSpec
from guard.runtime.runtime import Runtime
from guard.testing import is_cases_file
from guard.testing.load import read_suite
from guard.testing.run import run_case
from guard.testing.suite import Case, Gates, Suite
from worldstate_providers import ProviderError, Query, WorldState
from worldstate_providers.documents import MAX_DOCUMENT_BYTES

_NOT_ASKED = "a shadow run asks no service"
_STOPPED = Lack("state", "the case can't get this far under both policies")


class _Unasked:
    """Stands in for routes or, with no predicates, for a standing world."""

    def __init__(self, predicates: tuple[str, ...] | None) -> None:
        self.predicates = predicates

    def fetch(self, query: Query) -> WorldState:
        raise ProviderError(_NOT_ASKED)

    async def afetch(self, query: Query) -> WorldState:
        raise ProviderError(_NOT_ASKED)


class InertGates(Gates):
    """Gates for trying a policy beside the one that a runtime has in force.

    They ask no service, and read a file only if the policy in force reads it likewise.
    """

    def __init__(self, runtime: Runtime, policy: Policy) -> None:

        def reads_alike(*path: str) -> bool:
            return policy.source.file_of(path) == runtime.policy.source.file_of(path)

        spec, known = policy.spec, runtime.policy.spec
        routes = {
            name: route
            for name, route in spec.evidence_routes.items()
            if route.world_file and route == known.evidence_routes.get(name)
            if reads_alike("evidence_routes", name)
        }
        others = *(spec.evidence_routes.keys() - routes.keys()), *policy.provided
        providers, world = [_Unasked(others)], spec.world_state
        if isinstance(world, SourceSpec) and not (
            world.world_file and world == known.world_state and reads_alike("world_state")
        ):
            providers, world = [*providers, _Unasked(None)], WorldState()
        spec = spec.model_copy(update={"evidence_routes": routes, "world_state": world})
        super().__init__(replace(without_outside_checks(policy), spec=spec), runtime, (*providers,))


def cases_beside(files: Files) -> Iterator[tuple[str, str]]:
    """The name and text of each cases file that lies beside one of a policy's, and is for it."""
    roots = {os.path.normpath(files.path(each)) for each in files.roots}
    for folder in sorted({PurePosixPath(each).parent for each in files.texts}):
        for file in sorted(Path(files.folder, folder).iterdir()):
            if is_cases_file(file.name):
                text = read_text(file, MAX_DOCUMENT_BYTES)
                data = Source(text, file.name, MAX_DOCUMENT_BYTES).data
                named = data.get("policy", "policy.yaml") if isinstance(data, dict) else None
                if isinstance(named, str) and os.path.normpath(file.parent / named) in roots:
                    yield str(folder / file.name), text


def shadow_cases(name: str, text: str, active: Gates, draft: Gates, report: Report) -> None:
    """Raises `PolicyError` for a file with mistakes."""
    old, new = (read_suite(Path(name), text, gates) for gates in (active, draft))
    for before, after in zip(old.cases, new.cases, strict=True):
        olds, news = _decisions(old, before), _decisions(new, after)
        lacks: list[Lack] = []
        for at, step in enumerate(each for each in before.steps if each.decides):
            was, now = (each[at] if at < len(each) else None for each in (olds, news))
            # The steps that follow build on one that couldn't be judged.
            lacks += [lack for each in (now, was) for lack in lacks_of(each) if lack not in lacks]
            about = {"source": "scenario", "case": before.name, "at": old.source.at(step.path)}
            outcome = (was.decision, was.reason) if was else ("unknown", "unknown")
            report.add(about | _call_of(now or was), outcome, now, lacks)


def _decisions(suite: Suite, case: Case) -> list[Evaluation]:
    """A run ends at an answer that it doesn't expect, and here any answer is of interest."""
    steps = (replace(each, expected={}, pins={}) if each.decides else each for each in case.steps)
    result = run_case(suite, replace(case, steps=tuple(steps)))
    return [outcome_of(decision).redacted for decision in result.decisions]


def lacks_of(evaluation: Evaluation | None) -> Iterator[Lack]:
    if evaluation is None:
        yield _STOPPED
        return
    case, table = evaluation.case, evaluation.table
    for ground in table.grounds:
        if case.world.notes.get((ground.atom, "unavailable")) == _NOT_ASKED:
            yield Lack("evidence", case.world.vocabulary.write(ground))
    if any(_NOT_ASKED in fault.message for fault in table.faults):
        yield Lack("evidence", "the standing world")
    for _, bound, _ in table.checks:
        if isinstance(bound.constraint, Unmeasured):
            yield Lack("constraint", f"the {bound.kind} constraint at {bound.at}")


def _call_of(evaluation: Evaluation | None) -> dict[str, Any]:
    call = None if evaluation is None else evaluation.case.call
    return {name: getattr(call, name, None) for name in ("agent_id", "user", "tool", "arguments")}
