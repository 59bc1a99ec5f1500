"""Checks that each step of a proof follows from the steps that it uses.

The shape of the conditions and the measurements are taken from the solver's input. What is said of
claims and rules is checked against the reference, and the logic is checked here.
"""

import ast

from tests.oracle.reference import PRECEDENCE

OTHER = {"true": "false", "false": "true"}
SIGN = {"true": "positive", "false": "negative"}
CLEARS = {"precondition": "true", "forbid_if": "false", "ask_if": "false"}
OBJECTS = {
    "precondition": "precondition_contradicted",
    "forbid_if": "forbidden",
    "ask_if": "approval_required",
}
VERDICT_CODES = {"deny": "forbidden", "ask": "approval_required"}


def read_fact(text):
    def read(tree):
        if isinstance(tree, ast.Call):
            return (tree.func.id, *map(read, tree.args))
        return tree.id if isinstance(tree, ast.Name) else tree.value

    return read(ast.parse(text, mode="eval").body)


class Checker:
    def __init__(self, decision, knowledge):
        self.decision, self.knowledge = decision, knowledge
        self.given = set(decision._outcome.redacted.facts)
        atoms = [ground.atom for ground in decision._outcome.redacted.table.grounds]
        self.atoms = [(predicate, *arguments) for predicate, arguments in atoms]

    def faulty_steps(self, proof):
        proved = {}
        for step in proof:
            fact = read_fact(step.fact)
            if step.id in proved or not proved.keys() >= set(step.uses):
                yield step
                continue
            premises = {proved[each] for each in step.uses}
            if step.kind == "rule":
                is_sound = premises and self.follows(fact, step.rule, premises)
            else:
                is_sound = self.is_given(fact) and all(each[0] == "holds" for each in premises)
            if not is_sound:
                yield step
            proved[step.id] = fact

    def rows(self, *start):
        return [fact[len(start) :] for fact in self.given if fact[: len(start)] == start]

    def claim(self, atom, sign):
        return self.atoms[atom], sign == "positive"

    def is_open(self, atom):
        return all((self.atoms[atom], sign) not in self.knowledge.holds for sign in (True, False))

    def is_given(self, fact):
        match fact:
            case ("holds", atom, sign):
                return self.claim(atom, sign) in self.knowledge.asserted
            case ("unasserted", atom):
                return self.knowledge.is_absent(self.atoms[atom])
            case ("lacking", atom):
                # As a premise, an atom may be lacking with the one sign that the rule needs.
                return self.atoms[atom] not in self.knowledge.conflicts
            case ("truth", node, truth):
                is_empty = {("junction", node, truth), ("parts", node, 0)} <= self.given
                return is_empty or ("measured", node, truth) in self.given
            case "no_agent":
                return ("agent_known",) not in self.given
            case "no_verdict":
                speaking = {entry for entry, _ in (*self.rows("action"), *self.rows("matches"))}
                return all(self.rows("entry_tag", entry) for entry in speaking)
            case ("only_observed", "caller"):
                return ("agent_tag", "observed") in self.given
            case ("only_observed", (kind, number)):
                return (f"{kind}_tag", number, "observed") in self.given
            case ("unmatched", entry):
                return ("has_granting_globs", entry) in self.given and self.verdict(entry) is None
        return fact in self.given

    def verdict(self, entry):
        globs = {word for (word,) in self.rows("matches", entry)}
        actions = [word for (word,) in self.rows("action", entry)]
        verdicts = [word for word in ("deny", "ask", "allow") if word in globs] + actions
        if verdicts[:1] == ["allow"] and "ask_loosely" in globs:
            return "ask"
        return verdicts[0] if verdicts else None

    def follows(self, fact, rule, premises):
        match fact, *sorted(premises, key=str):
            case ("decision", decision), *_:
                grounds = {each for each in premises if each[0] != "observed"}
                return self.gives(decision, self.decision.reason, grounds, {"observed"})
            case ("observed", decision, reason), *_:
                return self.gives(decision, reason, premises, {"stand_in"})
            case ("finding", code, about), premise:
                return self.finding_follows(code, about, premise)
            case ("verdict", entry, verdict), ("action" | "matches", same, word):
                return entry == same and word.startswith(verdict) and verdict == self.verdict(entry)
            case ("cleared", node), premise:
                return any(
                    premise == ("truth", node, CLEARS[kind])
                    for (kind,) in self.rows("condition", node)
                )
            case ("truth", node, truth), *_:
                return self.truth_follows(node, truth, rule, premises)
            case ("unknown", node), *_:
                return all(self.leaves_unknown(node, premise) for premise in premises)
            case ("holds", atom, sign), *_:
                used = {self.claim(*each[1:]) for each in premises if each[0] == "holds"}
                return any(
                    (each.name, head, set(body)) == (rule, self.claim(atom, sign), used)
                    for each, head, body in self.knowledge.fired
                )
            case ("lacking", atom), ("lacking", premise):
                return self.feeds(premise, atom)
            case ("disputed", atom), ("disputed", premise):
                return self.feeds(premise, atom) and not self.is_open(atom)
            case ("disputed", atom), *_:
                both = {("holds", atom, "positive"), ("holds", atom, "negative")}
                return both <= premises or ("two_values", atom) in premises
        return False

    def is_misspelt(self, atom):
        table = self.decision._outcome.redacted.table
        return (table.grounds[atom].atom, "other_case") in table.doubts

    def feeds(self, premise, atom):
        instances = {instance for instance, head, _ in self.rows("instance") if head == atom}
        return any(row[0] in instances and row[2] == premise for row in self.rows("premise"))

    def gives(self, decision, reason, premises, ignored):
        if decision == "allow":
            return self.all_is_clear(premises, ignored)
        codes = [code for name, code, _ in premises if name == "finding"]
        gravest = min(codes, key=list(PRECEDENCE).index)
        return (decision, reason) == (PRECEDENCE[gravest], gravest)

    def all_is_clear(self, premises, ignored):
        def counted(kind):
            numbers = (row[0] for row in self.rows(kind))
            return [
                n for n in numbers if not any((f"{kind}_tag", n, e) in self.given for e in ignored)
            ]

        verdicts = {each[2] for each in premises if each[0] == "verdict"}
        waived = {each for each in premises if each[0] == "only_observed"}
        needed = {("cleared", node) for node in counted("condition")}
        needed |= {("kept", number) for number in counted("constraint")}
        needed |= {("verdict", n, self.verdict(n)) for n in counted("entry") if self.verdict(n)}
        return verdicts <= {"allow"} and bool(verdicts or waived) and needed == premises - waived

    def finding_follows(self, code, about, premise):
        match about, premise:
            case ("condition", node), ("truth", same, truth):
                ((kind,),) = self.rows("condition", node)
                return (same, truth, code) == (node, OTHER[CLEARS[kind]], OBJECTS[kind])
            case ("condition", node), ("unknown", same):
                return node == same and code in ("invalid_input", "precondition_not_verified")
            case ("entry", entry), ("verdict", same, verdict):
                return entry == same and code == VERDICT_CODES.get(verdict)
            case ("entry", entry), ("unmatched", same):
                return entry == same and code == "out_of_scope"
            case ("violation", *which), ("broke", *same):
                return which == same and code == "constraint_violated"
            case ("claim", atom), ("disputed", same):
                is_conflict = self.atoms[atom] in self.knowledge.conflicts
                return atom == same and code == "conflict" and is_conflict
        return (code, premise) in (("unknown_agent", "no_agent"), ("unknown_tool", "no_verdict"))

    def truth_follows(self, node, truth, rule, premises):
        parts = {("truth", part, truth) for _, part in self.rows("part", node)}
        match rule:
            case "verified":
                return premises == {
                    ("holds", *row, SIGN[truth]) for row in self.rows("claim", node)
                }
            case "absence":
                unasserted = {("unasserted", *row) for row in self.rows("claim", node)}
                counts = ("absence_counts", node) in self.given
                return truth == "false" and counts and premises == unasserted
            case "negation":
                return premises == {
                    ("truth", *row, OTHER[truth]) for row in self.rows("negation", node)
                }
            case "one_settles":
                return ("junction", node, OTHER[truth]) in self.given and premises <= parts
            case "all_agree":
                return ("junction", node, truth) in self.given and premises == parts
            case "choice":
                ((test, then, otherwise),) = self.rows("choice", node)
                return premises in (
                    {("truth", test, "true"), ("truth", then, truth)},
                    {("truth", test, "false"), ("truth", otherwise, truth)},
                )
        return False

    def leaves_unknown(self, node, premise):
        match premise:
            case ("unknown", operand):
                operands = [
                    row[-1] for name in ("part", "negation") for row in self.rows(name, node)
                ]
                return operand in operands or any(operand in r for r in self.rows("choice", node))
            case ("lacking", atom):
                is_needed = {("claim", node, atom), ("lacks", node, atom)} & self.given
                is_misspelt = ("lacks", node, atom) in self.given and self.is_misspelt(atom)
                return is_needed and (self.is_open(atom) or is_misspelt)
            case ("disputed", atom):
                return {("claim", node, atom), ("reads", node, atom)} & self.given
        return premise[:2] == ("gap", node)
