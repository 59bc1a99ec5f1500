"""Tries stock calls on both policies, where a walk can't work back from `commands(…)` to a line."""

import re
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from shlex import quote
from typing import Any, TypeAlias

from guard.analysis.answer import Outcome
from guard.analysis.bench import Bench
from guard.analysis.example import Call, Example
from guard.analysis.patterns import texts_matching
from guard.analysis.samples import texts_for_globs
from guard.analysis.sketch import Sketch
from guard.common.errors import GuardError
from guard.common.limits import Limits
from guard.conditions import nodes
from guard.engine.evaluation import evaluate
from guard.engine.request import DecideRequest, read_case
from guard.testing.load import DEFAULT_START
from worldstate_providers import Claim

_Probe: TypeAlias = tuple[dict[str, Any], dict[str, Any]]
"""A call's arguments, and the value of each claim that it brings."""

_MOST_PROBES = 450
_LIMITS = Limits()
# One for each effect, and for each way in which a line can name a path.
_LINES = (
    *("rm x", "git push", "pip install x", "curl x", "python -c x", "bash x", "./x", "other"),
    *("sudo ls", "git reset --hard", "guard approvals list", "X=1 ls", "ls; other", "pytest"),
)
_FORMS = (
    "cat {}",
    "touch {}",
    "ls {}",
    "cd {}",
    "cp x {}",
    "bash {}",
    "pytest {}",
    "ls; touch x {}",
)
_OUTSIDE = ("/other/x", "../x")


def reads_commands(pair: list[Sketch]) -> bool:
    return any(isinstance(node, nodes.Commands) for each in pair for node in each.parts())


def lenient_examples(bench: Bench, pairs: list[list[Sketch]]) -> Iterator[tuple[int, Example]]:
    """Calls that the new policy treats more leniently, each with its pair's place."""
    probers = {(it := _Prober(bench, each)).behaviour: (at, it) for at, each in enumerate(pairs)}
    turns = zip_longest(*(it.numbered(at) for at, it in probers.values()))
    for at, prober, probe in islice(filter(None, chain.from_iterable(turns)), _MOST_PROBES):
        if example := prober.if_lenient(probe):
            yield at, example


class _Prober:
    def __init__(self, bench: Bench, pair: list[Sketch]) -> None:
        self._bench, self._pair = bench, pair
        self._best = 0
        """The most lenient outcome so far. Another example is worth having only past it."""
        parts = [node for each in pair for node in each.parts()]
        self._names = list(dict.fromkeys(filter(None, map(_argument, parts))))
        lines = (node.arguments[0] for node in parts if isinstance(node, nodes.Commands))
        self._line_names = {_argument(e) for line in lines for e in nodes.descendants(line)}
        tried = {name: self._leniency(0, ({name: "ls"}, {})) for name in (*self._names, "")}
        self.behaviour = tuple(tried.items())
        """Of the tools that behave alike, one is probed."""
        self._main = max(tried, key=lambda name: (tried[name], not name))

    def numbered(self, at: int) -> Iterator[tuple[int, "_Prober", _Probe]]:
        return ((at, self, probe) for probe in self._probes())

    def if_lenient(self, probe: _Probe) -> Example | None:
        if (old := self._leniency(0, probe)) == Outcome("allow", "allowed").leniency:
            return None
        if (new := self._leniency(1, probe)) <= max(old, self._best):
            return None
        self._best = new
        claims: Any = {(each.predicate, ()): each for each in _claims(probe[1])}
        return Example([Call(self._pair, [], arguments=probe[0], claims=claims)])

    def _probes(self) -> Iterator[_Probe]:
        """What only one policy spells comes first."""
        old, new = (dict.fromkeys(_texts_in(each)) for each in self._pair)
        changed = [each for each in old | new if (each in old) != (each in new)]
        near = [text for each in changed for text in _samples(each)[:12]]
        usual = [*_OUTSIDE, *(e for each in old if "/" in each for e in _samples(each)[:1])]
        base = {self._main: "ls"} if self._main else {}
        yield base, {}
        yield from (({name: True, **base}, {}) for name in self._names)
        for predicate in sorted(_tested(self._pair[0])):
            fields = [path[0] for path in self._pair[0].plan.fields.get(predicate, ()) if path]
            empty: dict[str, list[str]] = {name: [] for name in sorted(fields)}
            values: list[Any] = [empty | {name: [_OUTSIDE[0]]} for name in empty]
            yield from ((base, {predicate: value}) for value in values or [True])
        if self._main in self._line_names:
            paths = (quote(each) for text in (*near, *usual) for each in _paths(text))
            lines = (form.format(path) for path in paths for form in _FORMS)
            starts = (form.format(text) for text in near for form in ("{}", "{} ls", "{}x ls"))
            yield from (({self._main: line}, {}) for line in chain(_LINES, starts, lines))
        elif self._main:
            yield from (({self._main: e}, {}) for text in (*near, *usual) for e in _paths(text))

    def _leniency(self, side: int, probe: _Probe) -> int:
        sketch = self._pair[side]
        request = DecideRequest.model_construct(
            tool=sketch.caller.tool,
            agent_id=sketch.caller.agent,
            arguments=probe[0],
            claims=_claims(probe[1]),
        )
        try:
            case = read_case(request, sketch.policy, _LIMITS, DEFAULT_START)
            evaluation = evaluate(case, self._bench.gates[side].solver)
        except GuardError:
            return 0
        return Outcome(evaluation.decision, evaluation.reason).leniency


def _argument(node: nodes.Node) -> str | None:
    match node:
        case (
            nodes.Access(nodes.CallPart("args"), nodes.Constant(str(name)))
            | nodes.Method("get", (nodes.CallPart("args"), nodes.Constant(str(name)), *_))
            | nodes.Operation("in", nodes.Constant(str(name)), nodes.CallPart("args"))
        ):
            return name
    return None


def _tested(sketch: Sketch) -> set[str]:
    return {e.predicate for e in sketch.parts() if isinstance(e, nodes.Claim) and not e.arguments}


def _claims(values: dict[str, Any]) -> list[Claim]:
    said = ({"predicate": name, "status": "verified", "value": it} for name, it in values.items())
    return list(map(Claim.model_validate, said))


def _texts_in(sketch: Sketch) -> Iterator[str]:
    constants = (each.value for each in sketch.parts() if isinstance(each, nodes.Constant))
    return (each for each in constants if type(each) is str)


def _samples(text: str) -> list[str]:
    """It may be a pattern, a glob or a plain word."""
    if re.search(r"[\\^$|(]", text):
        return texts_matching(text)
    return texts_for_globs([text]) if "*" in text else [text]


def _paths(text: str) -> list[str]:
    """A pattern may be for the end of a path, or for all of it."""
    return [f"x{text}", text] if text.startswith("/") else [f"x{text}"]
