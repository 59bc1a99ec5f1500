"""Decides a recorded case again, from the log alone, and compares the outcome with the record."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from guard.audit.artifacts import LOADED_AT_ONCE, Artifacts, first_line, kept_artifacts
from guard.audit.checkpoints import Checkpoint
from guard.audit.first_edition import WORDS, as_it_was_measured
from guard.audit.records import Entry, Fault, Record
from guard.audit.verification import Checked, Pass
from guard.common.limits import Limits
from guard.common.programs import Programs, shipped_programs
from guard.common.wording import counted
from guard.engine.case import Case
from guard.engine.evaluation import Evaluation, evaluate, failure
from guard.engine.explain.derivation import outline_of
from guard.engine.explain.report import Report
from guard.engine.record import case_from
from guard.engine.recorded import host_measurements, link_measurements, unearned_measurement
from guard.runtime.listings import NotLoggedError
from guard.solver import Solver
from guard.store import chain

_STEP_DATA = ("fact", "kind", "rule", "uses", "values", "source", "at")
_MOST_SHOWN = 160


def replay(
    items: Iterable[Entry | Fault],
    report: Callable[[Fault], None],
    *,
    keys: Collection[str] = (),
    kept: Iterable[Checkpoint] = (),
    strict: bool = False,
) -> Checked:
    run = Pass(report, keys, kept, strict)
    with kept_artifacts() as artifacts:
        replayer = Replayer(artifacts)
        for entry in artifacts.decisions(run.over(items)):
            try:
                if fault := replayer.replay(entry):
                    run.report(fault)
            except NotLoggedError as error:
                run.lacks(entry, error)
    run.measured_otherwise = replayer.measured_otherwise
    found = run.finish()
    notes = {
        "used recorded measurements in place of redacted arguments": replayer.with_redactions,
        "used the recorded verdict of a host's constraint": replayer.with_host_constraints,
        "recorded a failure of the gate, which can't be made again": replayer.gate_failures,
        "used rule programs that differ from the installed ones": replayer.with_other_programs,
        "differed only in wording, as it may under other programs": replayer.reworded,
    }
    found.notes += [f"{counted(n, 'decision')} {said}" for said, n in notes.items() if n]
    found.reproduced = replayer.reproduced
    return found


class Replayer:
    def __init__(self, artifacts: Artifacts) -> None:
        self._artifacts = artifacts
        self._installed = chain.digest_of(vars(shipped_programs()))
        self._solver = lru_cache(LOADED_AT_ONCE)(self._new_solver)
        self.reproduced = 0
        self.with_other_programs = 0
        self.reworded = 0
        self.with_redactions = 0
        self.with_host_constraints = 0
        self.gate_failures = 0
        self.measured_otherwise: list[int] = []

    def replay(self, entry: Entry) -> Fault | None:
        """Raises `NotLoggedError` if the decision lists what no earlier record holds."""
        record = entry.record
        try:
            record = {**record, "case": self._artifacts.case(record)}
            if record["v"] > 1:
                record |= self._artifacts.outline(record["outline"])
            case = case_from(record["case"], self._artifacts.policy(record["policy"]))
            evaluation = self._evaluate(record, case)
            again = Report(evaluation)
            difference = next(_differences(record, again, _STEP_DATA), None)
            unearned = unearned_measurement(evaluation.case, evaluation.table)
            is_old = case.policy.edition == 1
            if difference and is_old and not unearned and self._replays_as_measured(record, case):
                self.measured_otherwise.append(entry.seq)
                self.reproduced += 1
                return None
            difference = difference or unearned
            rewording = None if difference else next(_rewordings(record, again), None)
        except NotLoggedError:
            raise
        except Exception as error:  # A forged case can fail in any way at all.
            return entry.fault("can't be replayed", first_line(error))
        is_installed = record["programs"] == self._installed and not is_old
        self.with_other_programs += not is_installed
        if difference := difference or (rewording if is_installed else None):
            return entry.fault("differs", difference)
        self.reproduced += 1
        self.reworded += bool(rewording)
        self.gate_failures += evaluation.has_failed
        from_host = host_measurements(evaluation.table)
        from_host |= link_measurements(evaluation.case, evaluation.table)
        self.with_host_constraints += bool(from_host)
        self.with_redactions += bool(evaluation.case.recorded.keys() - from_host)
        return None

    def _replays_as_measured(self, record: Record, case: Case) -> bool:
        case = as_it_was_measured(record, case, self._solver_for(record, case))
        names = tuple(name for name in _STEP_DATA if name not in WORDS)
        return not any(_differences(record, Report(self._evaluate(record, case)), names))

    def _evaluate(self, record: Record, case: Case) -> Evaluation:
        solver = self._solver_for(record, case)
        if record["case"]["gate_failed"]:
            return failure(case, case.faults[0].message, solver)
        return evaluate(case, solver)

    def _solver_for(self, record: Record, case: Case) -> Solver:
        # The first edition's programs have other names for their inputs.
        return self._solver(None if case.policy.edition == 1 else record["programs"])

    def _new_solver(self, digest: str | None) -> Solver:
        logged = digest and Programs(**self._artifacts.content("programs", digest))
        return Solver(logged or shipped_programs(), Limits().memo_facts)


def _differences(record: Record, again: Report, step_data: tuple[str, ...]) -> Iterator[str]:
    answer = record["answer"]
    yield from _compare("the decision", answer["decision"], again.evaluation.decision)
    yield from _compare("the reason", answer["reason"], again.evaluation.reason)
    yield from _compare("the decision hash", answer["decision_hash"], again.decision_hash)
    version = again.evaluation.case.policy.version
    yield from _compare("the policy version", answer["policy_version"], version)
    found = sorted({(each.code, each.subject) for each in again.summary.findings})
    logged = sorted({(each["code"], each["subject"]) for each in answer["findings"]})
    yield from _compare("the findings", logged, found)
    yield from _compare("the missing evidence", answer["missing"], again.summary.missing)
    if record["v"] == 1:
        yield from _compare_steps(record, again, ("id", *step_data))
        yield from _compare("the number of proof steps", len(record["proof"]), len(again.proof))
    elif record["steps"] != (outline := outline_of(again.evaluation.answer)):
        for id, (step, new) in enumerate(zip_longest(record["steps"], outline), 1):
            yield from _compare(f"proof step {id}", step, new)


def _rewordings(record: Record, again: Report) -> Iterator[str]:
    """What a release may change without changing what was decided, or why."""
    answer = record["answer"]
    if record["v"] == 1:
        yield from _compare_steps(record, again, ("statement",))
    findings = [each.to_dict() for each in again.summary.findings]
    yield from _compare("the wording of the findings", answer["findings"], findings)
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
