"""One grounded program, and the checks without which its answer can't be relied on."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import clingo

from guard.common.errors import GuardError
from guard.common.programs import Fact, Model, Term, write_term

_WORD = re.compile(r"[a-z][a-z_]{0,40}")
_SYMBOLS_KEPT = 4096
_LARGEST_NUMBER = 2**30  # clingo's integers wrap silently at 2**31


class SolverError(GuardError):
    """The solver's answer can't be relied on."""


class Grounding:
    """Programs grounded on some facts, to be solved under any number of assumptions.

    One thread at a time may use it.
    """

    def __init__(self, programs: Iterable[str], facts: Iterable[Fact], *options: str) -> None:
        messages = self._messages = list[str]()
        self.control = clingo.Control(options, logger=lambda _, message: messages.append(message))
        self._externals: dict[Fact, int | None] = {}
        self._assumed: set[int] = set()
        try:
            for text in (*programs, "".join(f"{write_fact(fact)}." for fact in facts)):
                self.control.add(text)
            self.control.ground()
        except RuntimeError as error:
            messages.append(str(error))
        self._check()
        self._atoms = self.control.symbolic_atoms

    def assume(self, facts: Iterable[Fact]) -> bool:
        """Make these the only `given` facts. False if the programs don't leave them all open."""
        literals = set(map(self._external, facts))
        if None in literals:
            return False
        for literal in filter(None, literals ^ self._assumed):
            self.control.assign_external(literal, literal in literals)
        self._assumed = set(filter(None, literals))
        return True

    def only_model(self) -> Model:
        models: list[list[clingo.Symbol]] = []
        self.control.solve(on_model=lambda model: models.append(list(model.symbols(shown=True))))
        self._check()
        if len(models) != 1:
            raise SolverError(f"the program has {'several answers' if models else 'no answer'}")
        return self.read(sorted(models[0]))

    def read(self, symbols: Iterable[clingo.Symbol]) -> Model:
        shown = defaultdict(list)
        for term in map(_term, symbols):
            name, *terms = term if isinstance(term, tuple) else (term,)
            shown[name].append(tuple(terms))
        return {name: tuple(rows) for name, rows in shown.items()}

    def _check(self) -> None:
        # An undefined atom or operation is only logged, and its rule then silently never fires.
        if self._messages:
            raise SolverError(f"clingo reported: {' '.join(self._messages[0].split())}")

    def _external(self, fact: Fact) -> int | None:
        if fact not in self._externals:
            atom = self._atoms[_given(fact)]
            self._externals[fact] = atom.literal if atom and atom.is_external else None
        return self._externals[fact]


# Each call into clingo is dear, and the same few symbols come up again and again.
@lru_cache(_SYMBOLS_KEPT)
def _term(symbol: clingo.Symbol) -> Term:
    if symbol.type is clingo.SymbolType.Number:
        return symbol.number
    arguments = symbol.arguments
    return (symbol.name, *map(_term, arguments)) if arguments else symbol.name


@lru_cache(_SYMBOLS_KEPT)
def _given(fact: Fact) -> clingo.Symbol:
    return clingo.parse_term(f"given({write_fact(fact)})")


def write_fact(fact: Fact) -> str:
    """Only small numbers and words go in: clingo never frees a symbol, and cuts text at NUL."""
    for term in fact:
        is_number = type(term) is int and 0 <= term < _LARGEST_NUMBER
        if not is_number and not (type(term) is str and _WORD.fullmatch(term)):
            raise SolverError("a fact holds something other than a small number or a word")
    return write_term(fact)
