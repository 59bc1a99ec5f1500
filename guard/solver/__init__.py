"""Runs the rule programs in clingo, and remembers the answer for each shape of input."""

import re
from collections.abc import Callable, Hashable, Mapping

from guard.common.cache import BoundedCache
from guard.common.forking import without_fork
from guard.common.lanes import Lane, needs
from guard.common.programs import Answer, Fact, Model, Programs, search_program
from guard.solver.grounding import Grounding, SolverError

__all__ = ["Solver", "SolverError"]

_REACHES_OUT = re.compile(r"#\s*(?:script|include)")
_SMALLEST_CHARGE = 40
_GROUNDINGS_KEPT = 64
_MOST_LIGHT_FACTS = 2000
_MOST_OPEN_FACTS = 400
_MOST_OPEN_PAIRS = 1000

# The facts that rules/search/outcomes.lp leaves open, and what each of their terms numbers.
_OUTCOMES = {
    **{"matches": ("globs",), "kept": (), "broke": ()},
    **{"measured": ("leaf",), "gap": ("leaf",), "recalls": ("leaf", "lookups")},
    **{"reads": ("leaf", "atoms"), "lacks": ("leaf", "atoms")},
    **{"asserted": ("atoms",), "doubt": ("atoms",), "traces": (None, "values")},
    **{"in_goal": ("values",), "returned": ("values",), "passed_first": ("values",)},
}


class Solver:
    """Decides and explains. Thread-safe."""

    def __init__(self, programs: Programs, memo_facts: int) -> None:
        self.programs = programs
        for name, text in {**programs.deciding, **programs.explaining}.items():
            if _REACHES_OUT.search(text):
                raise SolverError(f"{name} would run code or read a file")
        self._memo: BoundedCache[Hashable, Answer] = BoundedCache(memo_facts)
        self.known: Callable[[Hashable], Answer | None] = self._memo.get
        self._deciding = _Program(programs.deciding, keeps=memo_facts > 0)
        self._explaining = _Program(
            {**programs.deciding, **programs.explaining}, keeps=memo_facts > 0
        )
        self.misses = 0
        """How many times clingo has been run to decide."""

    def answer(self, facts: tuple[Fact, ...], key: Hashable = None) -> Answer:
        """`key` is a shorter name for the facts, under which `known` will have the answer."""
        if (answer := self._memo.get(key := key or facts)) is None:
            answer = self._solve(facts)
            if "observing" in answer.model:
                answer.observed = self._solve((*facts, ("enforce_all",)))
            self.misses += 1
            charge = len(facts) + _SMALLEST_CHARGE
            self._memo.put(key, answer, 2 * charge if answer.observed else charge)
        return answer

    def _solve(self, facts: tuple[Fact, ...]) -> Answer:
        return Answer(facts, self._deciding.solve(facts), self._explaining.solve)


class _Program:
    def __init__(self, texts: Mapping[str, str], *, keeps: bool) -> None:
        # Comments are most of the text. Line numbers are kept, for clingo's messages.
        self._texts = [re.sub(r"%.*", "", text) for text in texts.values()]
        self._keeps = keeps
        self._idle: BoundedCache[Hashable, list[Grounding]] = BoundedCache(_GROUNDINGS_KEPT)

    @without_fork
    def solve(self, facts: tuple[Fact, ...]) -> Model:
        needs(Lane.HEAVY if len(facts) > _MOST_LIGHT_FACTS else Lane.THREAD)
        if self._keeps and (logic := _logic_of(facts)):
            if (idle := self._idle.get(logic)) is None:
                self._idle.put(logic, idle := [], 1)
            try:
                grounding = idle.pop()  # While it is out of the list, no other thread has it.
            except IndexError:
                texts = [*self._texts, search_program("outcomes")]
                grounding = Grounding(texts, logic, "--models=2")
            is_open = grounding.assume(fact for fact in facts if fact[0] in _OUTCOMES)
            model = grounding.only_model() if is_open else None
            idle += [] if idle else [grounding]
            if model is not None:
                return model
        return Grounding(self._texts, facts, "--models=2").only_model()


def _logic_of(facts: tuple[Fact, ...]) -> tuple[Fact, ...] | None:
    """The facts that are not outcomes, with room for those, unless that is not worth grounding."""
    if len(facts) > _MOST_OPEN_FACTS:
        return None
    logic = [fact for fact in facts if fact[0] not in _OUTCOMES]
    if len(logic) == len(facts):
        return None
    leaves: set[int] = set()
    counts = {"atoms": 0, "values": 0, "lookups": 0}
    for name, *terms in facts:
        for kind, number in zip(_OUTCOMES.get(name, ()), terms, strict=False):
            if kind == "leaf":
                leaves.add(number)
            elif kind in counts:
                counts[kind] = max(counts[kind], number + 1)
            elif kind == "globs":
                logic.append(("has_globs", number))
        if name == "claim":
            counts["atoms"] = max(counts["atoms"], terms[1] + 1)
        elif name == "has_granting_globs":
            logic.append(("has_globs", terms[0]))
    # Rounded up, so that calls that read a few claims more or fewer share the grounding.
    room = {kind: count and max(8, 1 << (count - 1).bit_length()) for kind, count in counts.items()}
    if len(leaves) * (room["atoms"] + room["lookups"]) > _MOST_OPEN_PAIRS:
        return None
    return (*dict.fromkeys(logic), *(("leaf_node", each) for each in sorted(leaves)), *room.items())
