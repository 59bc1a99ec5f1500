"""One decision as a complete program: a legend in comments, the facts, and the rules."""

from collections.abc import Iterator

from guard.common.programs import shipped_programs, write_term
from guard.common.render import safe
from guard.common.wording import brief
from guard.engine.evaluation import Evaluation
from guard.engine.explain.explainer import Legend


def listing(evaluation: Evaluation) -> str:
    """A program whose one answer set, in stock clingo, holds the evaluation's decision."""
    lines = [*map(_comment, _heading(evaluation)), "", _title("Legend")]
    lines += map(_comment, _legend(Legend(evaluation)))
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


def _legend(legend: Legend) -> Iterator[str]:
    """Named as in the headers of the rule files, which say what each fact's numbers are."""
    sheet = legend.sheet
    for number, entry in enumerate(sheet.entries):
        name = "the default" if entry.name is None else brief(entry.name)
        yield f"Entry {number}: {name}{_place(entry.at)}"
    for number, check in enumerate(sheet.checks):
        yield f"Constraint {number}: {check.bound.kind}{_place(check.bound.at)}"
        for at, violation in enumerate(check.violations or ()):
            yield f"    Rule {at}: {violation.message}"
    yield from _nodes(legend)
    for number in range(len(sheet.grounds)):
        yield f"Atom {number}: {legend.literal(number)}"
    for instance, number in sheet.instances.items():
        yield f"Instance {number}: of the rule {instance.rule.name}{_place(instance.rule.at)}"
    for statement, number in sheet.recalled.items():
        yield f"Lookup {number}: {statement}"
    for number, traced in enumerate(sheet.traced):
        yield f"Value {number}: {brief(traced.value)}"
    for number, flaw in enumerate(sheet.seal_flaws):
        yield f"Seal {number}: {legend.seal(number, 'seal_invalid' if flaw else None)}"
    for number, fault in enumerate(sheet.faults):
        yield f"Fault {number}: {fault.message}"


def _nodes(legend: Legend) -> Iterator[str]:
    sheet = legend.sheet
    measured = {fact[1] for fact in legend.evaluation.facts if fact[0] == "measured"}
    for number, note in enumerate(sheet.nodes):
        place = _place(sheet.conditions[number][1].at) if number in sheet.conditions else ""
        yield f"Node {number}: {legend.node(number)}{place}"
        if number in measured:
            yield from (f"    {name} = {value}" for name, value in legend.values(number).items())
        yield from (f"    {gap.message}" for gap in note.gaps if gap.message)


def _place(at: str | None) -> str:
    return f"  ({at})" if at else ""
