"""Asks clingo for a shape on which a mutant and the real programs differ."""

import re
from functools import cache
from pathlib import Path

import clingo
from clingo import ast

ANY_SHAPE = Path(__file__).with_name("any_shape.lp").read_text()
DIFFER = """
differ :- real_output(Term), not mutant_output(Term).
differ :- mutant_output(Term), not real_output(Term).
:- not differ.
#minimize { 1, Fact : given(Fact) }.
"""
OPTIONS = ["--warn=none", "--solve-limit=20000"]
PREDICATE = re.compile(r"\breal_\w+")


class GaveUpError(Exception):
    pass


class Prefixed(ast.Transformer):
    def visit_SymbolicAtom(self, atom):
        return atom.update(symbol=self._renamed(atom.symbol))

    def _renamed(self, term):
        if term.ast_type == ast.ASTType.Pool:
            return term.update(arguments=list(map(self._renamed, term.arguments)))
        return term.update(name=f"real_{term.name}")


@cache
def rewritten(line):
    """A statement with its predicates renamed. It reads `given`, and derives what it would show."""
    statements = []
    ast.parse_string(line, statements.append)
    each = statements[-1]
    if each.ast_type in (ast.ASTType.Defined, ast.ASTType.ShowSignature):
        term = f"{each.name}({','.join('ABCD'[: each.arity])})".removesuffix("()")
        is_input = each.ast_type == ast.ASTType.Defined
        return (
            f"real_{term} :- given({term})." if is_input else f"real_output({term}) :- real_{term}."
        )
    if each.ast_type == ast.ASTType.ShowTerm:
        return f"real_output({each.term}) :- {'; '.join(map(str, Prefixed()(each).body))}."
    return str(Prefixed()(each)) if each.ast_type == ast.ASTType.Rule else ""


def witness(real, mutant):
    """The facts of a shape that tells them apart, as few as can be found, or None if there is none.

    Both programs have one statement on each line.
    """
    real, mutant = ({*map(rewritten, each.split("\n"))} - {""} for each in (real, mutant))
    # Only what the change can reach is copied: proving two copies alike is what takes the time.
    rules = [PREDICATE.findall(each) for each in mutant]
    reached = {"real_output", *(PREDICATE.findall(each)[0] for each in real ^ mutant)}
    while more := {head for head, *body in rules if reached & {*body}} - reached:
        reached |= more
    copy = (
        PREDICATE.sub(lambda name: name[0].replace("real", "mutant", name[0] in reached), each)
        for each in sorted(mutant)
    )
    control = clingo.Control(OPTIONS)
    control.add("\n".join([ANY_SHAPE, DIFFER, *dict.fromkeys([*sorted(real), *copy])]))
    control.ground()
    found = []
    result = control.solve(on_model=lambda model: found.append(model.symbols(shown=True)))
    if result.unknown:
        raise GaveUpError
    return " ".join(f"{each.arguments[0]}." for each in sorted(found[-1])) if found else None
