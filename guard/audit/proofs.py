"""Puts a logged outline into words. They follow from it and the case, so no record holds them."""

import ast
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from guard.audit.checker_facts import Leaves
from guard.common.programs import Answer, Term
from guard.engine.case import Case
from guard.engine.encode.table import FactTable
from guard.engine.evaluation import Evaluation, failure, measure
from guard.engine.explain.derivation import Line
from guard.engine.explain.explainer import Explainer
from guard.engine.explain.proof import ProofStep
from guard.engine.record import case_from
from guard.policy.model import Policy

Outline = Sequence[Sequence[Any]]
"""Each step's fact, its rule or None, and the earlier steps that it uses."""


def explained(outline: Outline, reason: str, data: Mapping[str, Any], policy: Policy) -> Explainer:
    """Measures the case again, without the solver. It checks nothing."""
    case = case_from(data, policy)
    failed = data["gate_failed"] and failure(case, case.faults[0].message, Leaves())
    lines = [
        Line(read_term(fact), fact, rule and read_term(rule), tuple(uses))
        for fact, rule, uses in outline
    ]
    table = failed.table if failed else measure(case, Leaves())
    explainer = explainer_of(lines, reason, case, table)
    explainer.derivation.lines = lines
    return explainer


def bare_proof(outline: Outline) -> list[dict[str, Any]]:
    """In the solver's own terms, for a case that can't be measured again."""
    return [
        ProofStep(id, "rule" if rule else "input", fact, fact, rule, uses).to_dict()
        for id, (fact, rule, uses) in enumerate(outline, 1)
    ]


def explainer_of(lines: Sequence[Line], reason: str, case: Case, table: FactTable) -> Explainer:
    """One that takes these steps for the solver's answer."""
    because = tuple((e.term, e.rule, lines[used - 1].term) for e in lines for used in e.uses)
    stands = tuple(each.term[1:] for each in lines if each.term[0] == "truth")
    model = {"decision": (lines[-1].term[1:],), "reason": ((reason,),), "stands": stands}
    answer = Answer((), model, lambda _: {"because": because})
    return Explainer(Evaluation(case, table, answer, Leaves()))


@lru_cache(4096)
def read_term(text: str) -> Term:
    return _term(ast.parse(text, mode="eval").body)


def _term(tree: ast.expr) -> Term:
    if isinstance(tree, ast.Call):
        return _term(tree.func), *map(_term, tree.args)
    return tree.id if isinstance(tree, ast.Name) else ast.literal_eval(tree)
