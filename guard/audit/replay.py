"""Decides a recorded case again, from the log alone, and compares the outcome with the record."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple

from guard.audit.artifacts import LOADED_AT_ONCE, first_line
from guard.audit.first_edition import WORDS, as_it_was_measured
from guard.audit.records import Record
from guard.common.limits import Limits
from guard.common.programs import Programs, shipped_programs
from guard.engine.case import Case
from guard.engine.evaluation import Evaluation, evaluate, failure
from guard.engine.explain.derivation import outline_of
from guard.engine.explain.report import Report
from guard.engine.record import case_from, policy_from
from guard.engine.recorded import host_measurements, link_measurements, unearned_measurement
from guard.runtime.listings import Content
from guard.solver import Solver
from guard.store import chain

_STEP_DATA = ("fact", "kind", "rule", "uses", "values", "source", "at")
_MOST_SHOWN = 160


class Replayed(NamedTuple):
    fault: tuple[str, str] | None = None
    """Its kind, and the particulars."""
    caveats: tuple[str, ...] = ()
    is_measured_otherwise: bool = False
    """Whether it is of the first edition, and its globs or constraints were taken as given."""


class Replayer:
    def __init__(self, content: Content) -> None:
        self._content = content
        self._installed = chain.digest_of(vars(shipped_programs()))
        self._solver = lru_cache(LOADED_AT_ONCE)(self._new_solver)
        self._policy = lru_cache(LOADED_AT_ONCE)(lambda it: policy_from(content("policy", it)))
        self._outline = lru_cache(1024)(lambda name: content("outline", name))
        self._outline_of = lru_cache(1024)(outline_of)

    def replay(self, record: Record) -> Replayed:
        """The record's case must have each earlier call in its place."""
        try:
            if record["v"] > 1:
                record = record | self._outline(record["outline"])
            case = case_from(record["case"], self._policy(record["policy"]))
            evaluation = self._evaluate(record, case)
            again = Report(evaluation)
            difference = next(self._differences(record, again, _STEP_DATA), None)
            unearned = unearned_measurement(evaluation.case, evaluation.table)
            is_old = case.policy.edition == 1
            if difference and is_old and not unearned and self._replays_as_measured(record, case):
                return Replayed(is_measured_otherwise=True)
            difference = difference or unearned
            rewording = None if difference else next(_rewordings(record, again), None)
        except Exception as error:  # A forged case can fail in any way at all.
            return Replayed(("can't be replayed", first_line(error)))
        is_installed = record["programs"] == self._installed and not is_old
        caveats = ["used rule programs that differ from the installed ones"] * (not is_installed)
        if difference := difference or (rewording if is_installed else None):
            return Replayed(("differs", difference), tuple(caveats))
        caveats += ["differed only in wording, as it may under other programs"] * bool(rewording)
        return Replayed(None, (*_taken_as_given(evaluation), *caveats))

    def _replays_as_measured(self, record: Record, case: Case) -> bool:
        case = as_it_was_measured(record, case, self._solver_for(record, case))
        names = tuple(name for name in _STEP_DATA if name not in WORDS)
        return not any(self._differences(record, Report(self._evaluate(record, case)), names))

    def _evaluate(self, record: Record, case: Case) -> Evaluation:
        solver = self._solver_for(record, case)
        if record["case"]["gate_failed"]:
            return failure(case, case.faults[0].message, solver)
        return evaluate(case, solver)

    def _solver_for(self, record: Record, case: Case) -> Solver:
        # The first edition's programs have other names for their inputs.
        return self._solver(None if case.policy.edition == 1 else record["programs"])

    def _new_solver(self, digest: str | None) -> Solver:
        logged = digest and Programs(**self._content("programs", digest))
        return Solver(logged or shipped_programs(), Limits().memo_facts)

    def _differences(self, record: Record, again: Report, names: tuple[str, ...]) -> Iterator[str]:
        yield from _differences_in_answer(record["answer"], again)
        if record["v"] == 1:
            yield from _compare_steps(record, again, ("id", *names))
            yield from _compare("the number of proof steps", len(record["proof"]), len(again.proof))
        elif record["steps"] != (outline := self._outline_of(again.evaluation.answer)):
            for id, (step, new) in enumerate(zip_longest(record["steps"], outline), 1):
                yield from _compare(f"proof step {id}", step, new)


def _taken_as_given(evaluation: Evaluation) -> Iterator[str]:
    case, table = evaluation.case, evaluation.table
    if case.recorded:
        from_host = host_measurements(table) | link_measurements(case, table)
        if case.recorded.keys() - from_host:
            yield "used recorded measurements in place of redacted arguments"
        if from_host:
            yield "used the recorded verdict of a host's constraint"
    if evaluation.has_failed:
        yield "recorded a failure of the gate, which can't be made again"


def _differences_in_answer(answer: Record, again: Report) -> Iterator[str]:
    evaluation, summary = again.evaluation, again.summary
    found = sorted({(each.code, each.subject) for each in summary.findings})
    logged = sorted({(each["code"], each["subject"]) for each in answer["findings"]})
    for what, theirs, ours in (
        ("the decision", answer["decision"], evaluation.decision),
        ("the reason", answer["reason"], evaluation.reason),
        ("the decision hash", answer["decision_hash"], again.decision_hash),
        ("the policy version", answer["policy_version"], evaluation.case.policy.version),
        ("the findings", logged, found),
        ("the missing evidence", answer["missing"], summary.missing),
        ("the observed verdict", _gist(answer.get("observed")), _gist(_observed(again))),
    ):
        if theirs != ours:
            yield from _compare(what, theirs, ours)


def _observed(again: Report) -> Record | None:
    return again.observed.to_dict() if again.observed else None


def _gist(verdict: Record | None) -> list[Any] | None:
    if verdict is None:
        return None
    pairs = {(each["code"], each["subject"]) for each in verdict["findings"]}
    return [verdict["decision"], verdict["reason"], sorted(pairs)]


def _rewordings(record: Record, again: Report) -> Iterator[str]:
    """What a release may change without changing what was decided, or why."""
    answer = record["answer"]
    if record["v"] == 1:
        yield from _compare_steps(record, again, ("statement",))
    findings = [each.to_dict() for each in again.summary.findings]
    yield from _compare("the wording of the findings", answer["findings"], findings)
    yield from _compare("the observed findings", answer.get("observed"), _observed(again))
    yield from _compare("the input digest", answer["input_digest"], again.input_digest)


def _compare_steps(record: Record, again: Report, names: tuple[str, ...]) -> Iterator[str]:
    for step, new in zip(record["proof"], (each.to_dict() for each in again.proof), strict=False):
        for name in names:
            what = f"`{name}` of proof step {step['id']}"
            yield from _compare(what, step.get(name), new.get(name))


def _compare(what: str, logged: Any, replayed: Any) -> Iterator[str]:
    if logged != replayed:
        yield f"{what}: the record has {_shown(logged)}, and replay gives {_shown(replayed)}"


def _shown(value: Any) -> str:
    text = chain.canonical(value)
    return text if len(text) <= _MOST_SHOWN else f"{text[:_MOST_SHOWN]}…"
