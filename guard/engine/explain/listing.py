"""One decision as a complete program: a legend in comments, the facts, and the rules."""

from collections.abc import Iterator

from guard.common.programs import shipped_programs, write_term
from guard.common.render import safe
from guard.common.wording import brief
from guard.engine.evaluation import Evaluation
from guard.engine.explain.explainer import Explainer


def listing(evaluation: Evaluation) -> str:
    """A program whose one answer set, in stock clingo, holds the evaluation's decision."""
    lines = [*map(_comment, _heading(evaluation)), "", _title("Legend")]
    lines += map(_comment, _legend(Explainer(evaluation)))
    lines += ["", _title("Facts"), *(f"{write_term(fact)}." for fact in evaluation.facts)]
    for name, text in shipped_programs().deciding.items():
        lines += ["", _title(f"rules/{name}"), text.rstrip()]
    return "\n".join(lines)


def _comment(text: str) -> str:
    """Only a line break ends this comment. The space keeps `*` from opening a block comment."""
    return f"% {safe(text)}".rstrip()


def _title(text: str) -> str:
    return _comment(f"==== {text} ".ljust(98, "="))


def _heading(evaluation: Evaluation) -> Iterator[str]:
    call, version = evaluation.case.call, brief(evaluation.case.policy.version)
    if call:
        yield f"The call of {brief(call.tool)} by {brief(call.agent_id)}, under policy {version}."
    else:
        yield f"A request that could not be read, under policy {version}."
    yield f"The gate answered {evaluation.decision} ({evaluation.reason})."
    yield "To solve it yourself: python -m clingo FILE"


def _legend(explainer: Explainer) -> Iterator[str]:
    """Named as in the headers of the rule files, which say what each fact's numbers are."""
    table = explainer.table
    for number, entry in enumerate(table.entries):
        name = "the default" if entry.name is None else brief(entry.name)
        yield f"Entry {number}: {name}{_place(entry.at)}"
    for number, check in enumerate(table.checks):
        yield f"Constraint {number}: {check.bound.kind}{_place(check.bound.at)}"
        for at, violation in enumerate(check.violations or ()):
            yield f"    Rule {at}: {violation.message}"
    yield from _nodes(explainer)
    for number in range(len(table.grounds)):
        yield f"Atom {number}: {explainer.literal(number)}"
    for instance, number in table.instances.items():
        yield f"Instance {number}: of the rule {instance.rule.name}{_place(instance.rule.at)}"
    for statement, number in table.recalled.items():
        yield f"Lookup {number}: {statement}"
    for number, traced in enumerate(table.traced):
        yield f"Value {number}: {brief(traced.value)}"
    for number, flaw in enumerate(table.seal_flaws):
        yield f"Seal {number}: {explainer.seal(number, 'seal_invalid' if flaw else None)}"
    for number, fault in enumerate(table.faults):
        yield f"Fault {number}: {fault.message}"


def _nodes(explainer: Explainer) -> Iterator[str]:
    table = explainer.table
    measured = {fact[1] for fact in explainer.evaluation.facts if fact[0] == "measured"}
    for number, note in enumerate(table.notes):
        place = _place(table.conditions[number].condition.at) if number in table.conditions else ""
        yield f"Node {number}: {explainer.node(number)}{place}"
        if number in measured:
            yield from (f"    {name} = {value}" for name, value in explainer.values(number).items())
        yield from (f"    {gap.message}" for gap in note.gaps if gap.message)


def _place(at: str | None) -> str:
    return f"  ({at})" if at else ""
