"""Runs the deciding programs backwards: from a wanted outcome to the facts that would give it.

The shipped programs are lifted, so that each predicate has a world as its first argument and one
solve can hold many decisions. The programs in `rules/search` leave some of their inputs open.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import clingo
from clingo import ast

from guard.common.errors import LimitError
from guard.common.forking import without_fork
from guard.common.programs import Fact, Model, search_program, shipped_programs
from guard.solver.grounding import Grounding, write_fact

__all__ = ["Found", "Search", "SearchLimits"]

_WORLD = "TheWorld"


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchLimits:
    """Counts, so that no answer depends on a machine's speed."""

    facts: int = 500_000
    """Facts in one search. Grounding can't be interrupted, so this is what bounds it."""
    conflicts: int = 200_000
    """Dead ends that one solve may meet."""


class Found(NamedTuple):
    model: Model
    is_best: bool
    """Whether the solver proved that no model costs less."""


class Search:
    """One grounding, to be asked many questions. Not for sharing between threads."""

    @without_fork
    def __init__(
        self, programs: Iterable[str], facts: Sequence[Fact], limits: SearchLimits
    ) -> None:
        if len(facts) > limits.facts:
            raise LimitError(f"the search needs more than {limits.facts} facts")
        self._limits = limits
        options = [f"--solve-limit={limits.conflicts}", "--opt-strategy=usc,stratify", "--models=0"]
        self._grounding = Grounding((_lifted(), *map(search_program, programs)), facts, *options)
        self._control = self._grounding.control

    @without_fork
    def find(
        self, wanted: Iterable[Fact], avoid: Iterable[Iterable[Fact]] = (), *, cheapest: bool = True
    ) -> Found | None:
        """The cheapest model, or else any, with all that is `wanted` and no whole group of `avoid`.

        None is a proof that there is no such model. Raises `LimitError` if that is left open.
        """
        assumptions = self._literals(wanted)
        if assumptions is None:
            return None
        if groups := [each for each in map(self._literals, avoid) if each is not None]:
            with self._control.backend() as backend:
                # The switch keeps these constraints out of later questions.
                assumptions.append(switch := backend.add_atom())
                backend.add_rule([switch], choice=True)
                for group in groups:
                    backend.add_rule([], [switch, *group])
        last: list[Sequence[clingo.Symbol]] = []
        is_free = False

        def keep(model: clingo.Model) -> bool:
            nonlocal is_free
            last[:] = [list(model.symbols(shown=True))]
            is_free = not any(model.cost)
            return not is_free

        self._control.configuration.solve.opt_mode = "opt" if cheapest else "ignore"  # type: ignore[union-attr]
        result = self._control.solve(assumptions, on_model=keep)
        if last:
            shown = self._grounding.read(last[0])
            model = {name: tuple(sorted(rows, key=repr)) for name, rows in shown.items()}
            return Found(model, cheapest and (is_free or result.exhausted))
        if not result.unsatisfiable:
            raise LimitError(f"the search met more than {self._limits.conflicts} dead ends")
        return None

    def best(self, wanted: Iterable[Fact]) -> Found | None:
        """Like `find`, but raises `LimitError` unless no model costs less."""
        if (found := self.find(wanted)) and not found.is_best:
            raise LimitError(f"the search met more than {self._limits.conflicts} dead ends")
        return found

    def _literals(self, facts: Iterable[Fact]) -> list[int] | None:
        """None if grounding has already shown one of them to be false."""
        literals = []
        for fact in facts:
            atom = self._control.symbolic_atoms[clingo.parse_term(write_fact(fact))]
            if atom is None or not (atom.is_fact or atom.literal):
                return None
            literals += [] if atom.is_fact else [atom.literal]
        return literals


@cache
def _lifted() -> str:
    statements: list[ast.AST] = []
    for text in shipped_programs().deciding.values():
        ast.parse_string(text, statements.append)
    rules = [each for each in statements if each.ast_type is ast.ASTType.Rule]
    inputs = [each for each in statements if each.ast_type is ast.ASTType.Defined]
    # A table such as `rank` is the same in every world.
    varying = {_name(rule.head.atom.symbol) for rule in rules if rule.body}
    lift = _Lift(varying | {each.name for each in inputs})
    lifted = [each.update(arity=each.arity + 1) for each in inputs] + list(map(lift, rules))
    return "\n".join(map(str, lifted))


def _name(term: ast.AST) -> str:
    return _name(term.arguments[0]) if term.ast_type is ast.ASTType.Pool else str(term.name)


class _Lift(ast.Transformer):
    def __init__(self, varying: set[str]) -> None:
        self._varying = varying

    def visit_Rule(self, rule: ast.AST) -> ast.AST:
        if _name(rule.head.atom.symbol) not in self._varying:
            return rule
        at = rule.location
        world = ast.SymbolicAtom(ast.Function(at, "world", [ast.Variable(at, _WORLD)], 0))
        rule = rule.update(**self.visit_children(rule))
        return rule.update(body=[*rule.body, ast.Literal(at, ast.Sign.NoSign, world)])

    def visit_SymbolicAtom(self, atom: ast.AST) -> ast.AST:
        is_varying = _name(atom.symbol) in self._varying
        return atom.update(symbol=self._in_world(atom.symbol)) if is_varying else atom

    def _in_world(self, term: ast.AST) -> ast.AST:
        if term.ast_type is ast.ASTType.Pool:
            return term.update(arguments=list(map(self._in_world, term.arguments)))
        return term.update(arguments=[ast.Variable(term.location, _WORLD), *term.arguments])
