"""Small faults in the rule programs, and the pinned answers that must notice each of them.

`python -m tests.solver.mutants` pins a new shape for each mutant that none notices, and prints
those for which clingo finds no such shape. With a word after it, it tries only the rules that hold
that word, or are in the file of that name.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import clingo
from clingo import ast

from guard.common.programs import shipped_programs
from tests.solver.witnesses import GaveUpError, witness

SHAPES = Path(__file__).with_name("shapes.txt")
PROGRAMS = {**shipped_programs().deciding, **shipped_programs().explaining}
TWINS = {"true": "false", "positive": "negative", "allow": "deny", "ask": "allow"}
TWINS |= {"false": "true", "negative": "positive", "deny": "step_up", "step_up": "allow"}


def pinned():
    """Each paragraph has a shape's facts on one line, and what the rules show on the next."""
    _, *paragraphs = SHAPES.read_text().strip().split("\n\n")
    return [tuple(each.split("\n")) for each in paragraphs]


def statements():
    found = []
    for name, text in PROGRAMS.items():
        ast.parse_string(text, lambda statement, name=name: found.append((name, statement)))
    return [each for each in found if each[1].ast_type != ast.ASTType.Comment]


def shown(program, facts):
    """None where the gate would fail: on any message, or anything but one model."""
    messages, models = [], []
    control = clingo.Control(["--models=2"], logger=lambda *message: messages.append(message))
    try:
        control.add(f"{program}\n{facts}")
        control.ground()
        control.solve(on_model=lambda model: models.append(model.symbols(shown=True)))
    except RuntimeError:
        return None
    return " ".join(sorted(map(str, models[0]))) if len(models) == 1 and not messages else None


def variants(rule):
    """The rule left out; each condition left out, or negated; each verdict or truth swapped."""
    yield ""
    for at, literal in enumerate(rule.body):
        before, after = list(rule.body)[:at], list(rule.body)[at + 1 :]
        yield str(rule.update(body=before + after))
        sign = ast.Sign.NoSign if literal.sign else ast.Sign.Negation
        yield str(rule.update(body=[*before, literal.update(sign=sign), *after]))
    for word in re.finditer(rf"\b({'|'.join(TWINS)})\b", text := str(rule)):
        yield text[: word.start()] + TWINS[word[0]] + text[word.end() :]


def mutants():
    """Each with a name, and the whole program with that one change."""
    every = statements()
    lines = [str(statement) for _, statement in every]
    for at, (name, statement) in enumerate(every):
        if statement.ast_type == ast.ASTType.Rule:
            for variant in variants(statement):
                # A counter that has lost its bound would be grounded for ever.
                bounded = f"{variant[:-1]}; Index < 99." if "(Index+1)" in variant else variant
                program = "\n".join([*lines[:at], bounded, *lines[at + 1 :]])
                yield f"{name}: {lines[at]}  =>  {variant or 'nothing'}", program


def main(word=""):
    real, shapes = "\n".join(str(statement) for _, statement in statements()), pinned()
    counts = Counter()
    for name, program in (each for each in mutants() if word in each[0]):
        noticing = next((each for each in shapes if shown(program, each[0]) != each[1]), None)
        if noticing:
            shapes.remove(noticing)
        else:
            try:
                facts, verdict = witness(real, program), "the same on every small shape"
            except GaveUpError:
                facts, verdict = None, "undecided"
            if not facts:
                counts[verdict] += 1
                print(f"{verdict}: {name}", flush=True)
                continue
            noticing = facts, shown(real, facts)
            assert shown(program, facts) != noticing[1], name
            with SHAPES.open("a") as file:
                file.write("\n{}\n{}\n".format(*noticing))
        counts["noticed" if shown(program, noticing[0]) else "an error in the solver"] += 1
        shapes.insert(0, noticing)  # Neighbouring mutants mostly fall to the same shape.
    print(f"With {len(shapes)} shapes:", dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
