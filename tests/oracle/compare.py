"""Holds one of the gate's answers against the reference's."""

from tests.oracle import reference
from tests.oracle.generate import ARITIES
from tests.oracle.proof_checker import Checker


def outcome(decision):
    findings = {(finding.code, finding.subject) for finding in decision.findings}
    return reference.Outcome(decision.decision, decision.reason, findings)


def assert_agrees(policy, request, decision):
    """Returns whether the two were compared in full."""
    found, expected = outcome(decision), reference.decide(policy, request, ARITIES)
    if found != expected and may_hold_secret(policy, request):
        # A conflict's subject is masked where it could give a secret away.
        found, expected = without_conflict_subjects(found), without_conflict_subjects(expected)
        if found == expected:
            return False
    if found != expected and (shortcuts := disputed_shortcuts(policy, request)):
        # The gate follows a transitive rule link by link, and so never reads most shortcuts.
        missed = conflicts(expected) - conflicts(found)
        assert conflicts(found) <= conflicts(expected)
        assert missed <= shortcuts
        assert missed or conflicts(found) or found == expected
        return False
    assert found == expected, f"the gate says {found}, and the reference {expected}"
    return True


def assert_proved(policy, request, decision):
    proof = decision.proof
    checker = Checker(decision, reference.knowledge_of(policy, request, ARITIES))
    assert list(checker.faulty_steps(proof)) == []
    assert proof[-1].fact == f"decision({decision.decision})"
    assert {used for step in proof for used in step.uses} == {step.id for step in proof[:-1]}


def may_hold_secret(policy, request):
    entries = [policy["default"], *(tool for agent in policy["agents"] for tool in agent["tools"])]
    names = {name for each in entries if isinstance(each, dict) for name in each.get("redact", [])}
    return bool(names & set(map(str.lower, request["arguments"])))


def without_conflict_subjects(outcome):
    findings = {(code, "" if code == "conflict" else subject) for code, subject in outcome.findings}
    return outcome._replace(findings=findings)


def conflicts(outcome):
    return {subject for code, subject in outcome.findings if code == "conflict"}


def disputed_shortcuts(policy, request):
    """The conflicts at or under an atom that only a transitive rule gives one of its signs."""
    knowledge = reference.knowledge_of(policy, request, ARITIES)
    links = {head for rule, head, _ in knowledge.fired if not is_transitive(rule)}
    shortcuts = knowledge.holds - knowledge.asserted - links
    return {
        reference.literal(conflict)
        for atom, _ in shortcuts
        if atom in knowledge.conflicts
        for conflict in knowledge.conflicts_under(atom)
    }


def is_transitive(rule):
    literals = [rule.head, *rule.body]
    if len(literals) != 3 or len({(name, sign) for name, _, sign in literals}) != 1:
        return False
    head, *body = ([getattr(term, "id", None) for term in terms] for _, terms, _ in literals)
    return len(rule.variables) == 3 and any(
        len(head) == 2 and [first[0], second[1]] == head and first[1] == second[0]
        for first, second in (body, body[::-1])
    )
