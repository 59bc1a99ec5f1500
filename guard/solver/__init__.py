"""Runs the rule programs in clingo, and remembers the answer for each shape of input."""

import re
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Mapping

import clingo

from guard.common.errors import GuardError
from guard.common.programs import Fact, Model, Programs, Term, write_term

__all__ = ["Solver", "SolverError"]

_WORD = re.compile(r"[a-z][a-z_]{0,40}")
_REACHES_OUT = re.compile(r"#\s*(?:script|include)")
_LARGEST_NUMBER = 2**30  # clingo's integers wrap silently at 2**31
_SMALLEST_CHARGE = 40


class SolverError(GuardError):
    """The solver's answer can't be relied on."""


class Solver:
    """Thread-safe: each solve has a `Control` of its own."""

    def __init__(self, programs: Programs, memo_facts: int) -> None:
        self.programs = programs
        for name, text in {**programs.deciding, **programs.explaining}.items():
            if _REACHES_OUT.search(text):
                raise SolverError(f"{name} would run code or read a file")
        self._deciding = _Memo(programs.deciding, memo_facts)
        self._explaining = _Memo({**programs.deciding, **programs.explaining}, memo_facts)
        self.solve = self._deciding.model
        self.explain = self._explaining.model

    @property
    def misses(self) -> int:
        """How many times clingo has been run to decide."""
        return self._deciding.misses


class _Memo:
    """Bounded by the facts it holds, so that a few huge shapes can't fill memory either."""

    def __init__(self, programs: Mapping[str, str], capacity: int) -> None:
        # Comments are most of the text. Line numbers are kept, for clingo's messages.
        self._programs = {name: re.sub(r"%.*", "", text) for name, text in programs.items()}
        self._models: OrderedDict[tuple[Fact, ...], Model] = OrderedDict()
        self._room = self._capacity = capacity
        self._lock = threading.Lock()
        self.misses = 0

    def model(self, facts: tuple[Fact, ...]) -> Model:
        if (model := self._models.get(facts)) is not None:
            return model
        model = _run(self._programs, facts)
        with self._lock:
            self.misses += 1
            if facts not in self._models and len(facts) + _SMALLEST_CHARGE <= self._capacity:
                self._models[facts] = model
                self._room -= len(facts) + _SMALLEST_CHARGE
            while self._room < 0:
                self._room += len(self._models.popitem(last=False)[0]) + _SMALLEST_CHARGE
        return model


def _run(programs: Mapping[str, str], facts: tuple[Fact, ...]) -> Model:
    messages: list[str] = []
    models: list[list[clingo.Symbol]] = []
    control = clingo.Control(["--models=2"], logger=lambda _, message: messages.append(message))
    try:
        for text in programs.values():
            control.add(text)
        control.add("".join(map(_write_fact, facts)))
        control.ground()
        control.solve(on_model=lambda model: models.append(list(model.symbols(shown=True))))
    except RuntimeError as error:
        messages.append(str(error))
    # An undefined atom or operation is only logged, and its rule then silently never fires.
    if messages:
        raise SolverError(f"clingo reported: {' '.join(messages[0].split())}")
    if len(models) != 1:
        raise SolverError(f"the program has {'several answers' if models else 'no answer'}")
    shown = defaultdict(list)
    for name, *terms in map(_read_symbol, sorted(models[0])):
        shown[name].append(tuple(terms))
    return {name: tuple(rows) for name, rows in shown.items()}


def _write_fact(fact: Fact) -> str:
    """Only small numbers and words go in: clingo never frees a symbol, and cuts text at NUL."""
    for term in fact:
        is_number = type(term) is int and 0 <= term < _LARGEST_NUMBER
        if not is_number and not (type(term) is str and _WORD.fullmatch(term)):
            raise SolverError("a fact holds something other than a small number or a word")
    return write_term(fact) + "."


def _read_symbol(symbol: clingo.Symbol) -> Term:
    if symbol.type is clingo.SymbolType.Number:
        return symbol.number
    arguments = symbol.arguments
    return (symbol.name, *map(_read_symbol, arguments)) if arguments else symbol.name
