"""Measures a decided call again, as if other calls had been made first or an amount were lower.

It has only the answers that the decision looked up, so it needs no store, and a replay agrees.
"""

from collections.abc import Container, Hashable, Sequence
from typing import Any, NamedTuple

from msgspec import structs

from guard.common.allowance import Allowance
from guard.common.errors import LimitError
from guard.conditions.compiler import COMPILER
from guard.conditions.logic import measurements
from guard.conditions.values import Gap, Unknown, Unusable
from guard.engine.encode.history import NOT_KEPT
from guard.engine.encode.measure import Measurer
from guard.engine.encode.table import FactTable
from guard.engine.evaluation import Evaluation
from guard.engine.lookups import FAILED, CallCount, FirstLabelled, HistoryQuery, Lookups
from guard.policy.entry import Condition

FAILS, MAY_PASS, PASSES = range(3)
SUPPOSED = "supposed"
"""With a number, the id of a call that has not been made."""

_MOST_STEPS = 20_000
_STEPS_PER_TRIAL = 50
_MOST_LISTED = 500
_UNCHOSEN = Unknown(Gap(Unusable.code, NOT_KEPT))


class Prior(NamedTuple):
    """A call to make first."""

    tool: str
    keys: dict[str, Any]
    labels: Container[str] = ()
    """Those that it gives the session."""


class _Supposing(Lookups):
    """Adds the supposed calls to history. Results are unknown, so no step can depend on one."""

    def __init__(self, evaluation: Evaluation) -> None:
        super().__init__(None, evaluation.case.lookups.answers)
        self._case = evaluation.case
        self.calls: Sequence[Prior] = ()
        self.others: Sequence[str] = ()
        """The further arguments that conditions read of them, which the agent has yet to choose."""
        self.sought: list[Prior] = []
        """The calls that were looked for where one would grant."""
        self.made: list[Prior] = []
        """Those of them for which there is a call already."""

    def __call__(self, query: Any) -> Any:
        if isinstance(query, FirstLabelled) and any(query.label in e.labels for e in self.calls):
            return {"shared": False}
        if not isinstance(query, HistoryQuery):
            return super().__call__(query)
        call = self._case.call
        assert call is not None
        options, is_count = query.options, type(query) is CallCount
        cutoffs = [e for e in (*options.after, *options.not_before) if e.startswith(SUPPOSED)]
        first = max((int(each.removeprefix(SUPPOSED)) + 1 for each in cutoffs), default=0)
        real: Any = (0, 0, None) if is_count else []
        try:
            real = real if cutoffs else super().__call__(query)
        except Unusable:
            # Where `last` finds no call, it doesn't go on to ask what that may have overlapped.
            if not (options.latest and self.calls):
                raise
        picks_one = options.latest in ("tried", "ran")
        if picks_one or (options.exact == "call" and not options.latest):
            labels = self._case.policy.plan(call.agent_id, query.tool).labels
            if (prior := Prior(query.tool, query.keys, labels)) not in self.sought:
                self.sought.append(prior)
            self.made += [prior] * bool(real and real[0])
        added = [
            at
            for at, each in enumerate(self.calls)
            if at >= first and each.tool == query.tool and options.by in (None, call.user)
            if all(each.keys.get(name, ...) == key for name, key in query.keys.items())
        ]
        if is_count:
            return (real[0] + len(added), real[1], f"{SUPPOSED}{added[-1]}") if added else real
        if len(real) > _MOST_LISTED:
            raise LimitError("there are too many earlier calls")
        if picks_one and added and (real in ([], [FAILED]) or "open" not in real[-1]):
            return [self._item(added[-1])]
        calls = [each | {"unkept": True} if "result" in each else each for each in real]
        calls += map(self._item, () if picks_one else added)
        return calls[options.take :] if options.take <= 0 else calls[: options.take]

    def _item(self, at: int) -> dict[str, Any]:
        case, call = self._case, self._case.call
        assert call is not None
        item: dict[str, Any] = {
            "id": f"{SUPPOSED}{at}",
            "args": dict.fromkeys(self.others, _UNCHOSEN) | self.calls[at].keys,
            "agent": call.agent_id,
        }
        item |= {"session": case.session and case.session.id, "time": case.world.now.isoformat()}
        return (
            item
            | {"result": None, "unkept": True, "order": 2**62 + at}
            | ({"user": call.user} if call.user else {})
        )


class Trial(Measurer):
    """One for a decision. It raises `LimitError` once it has done a few milliseconds' work."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.history = _Supposing(evaluation)
        case = structs.replace(evaluation.case, lookups=self.history)
        assert case.call is not None
        super().__init__(case, case.call, FactTable(), evaluation.solver, evaluation.table.atoms)
        Allowance.__init__(self, _MOST_STEPS)

    def grades(self, conditions: Sequence[Condition]) -> list[int]:
        self._start()
        return [grade(each, COMPILER.truth(each.node)(self, {})) for each in conditions]

    def shape(self, conditions: Sequence[Condition]) -> Hashable:
        """How each of their measurements comes out."""
        self._start()
        for measure in (each for it in conditions for each in measurements(it.node)):
            measure(self, {})
        return tuple(each[-1:] for each in self.outcomes)

    def _start(self) -> None:
        self.spend(_STEPS_PER_TRIAL)
        for kept in (self.defined, self.entered, self.outcomes, self.read):
            kept.clear()


def grade(condition: Condition, truth: bool | Unknown) -> int:
    """It may pass if it waits only for a claim, or for what a call will return."""
    if isinstance(truth, Unknown):
        return MAY_PASS if all(e.claim or e.message == NOT_KEPT for e in truth.gaps) else FAILS
    return PASSES if truth is condition.passes_if else FAILS
