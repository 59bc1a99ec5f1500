"""What a person's approval covers under each of two policies, as facts for `cover.lp`."""

from collections.abc import Hashable, Iterator
from copy import copy
from dataclasses import replace

from guard.analysis import terms
from guard.analysis.bench import Bench
from guard.analysis.example import Approval, Call
from guard.analysis.sketch import Sketch, lifted, worlds
from guard.common.programs import Fact, Model
from guard.conditions.nodes import Node
from guard.engine.encode.approvals import entry_shown_as
from guard.engine.redaction import reads_argument
from guard.policy.entry import Condition, Entry
from guard.redaction.withheld import whole

_USER = ""
"""Stands for the call's own user among the roles, none of which is empty."""


class Cover:
    def __init__(self, pair: list[Sketch]) -> None:
        self._pair, self._unknowns = pair, pair[0].unknowns
        self._names = sorted({name for e in pair for entry in e.entries for name in entry.may_vary})
        needs = (roles for each in pair for _, roles in _needs(each))
        self._timeouts = [each.policy.spec.sessions.approval_timeout for each in pair]
        self._roles = sorted({_USER}.union(*needs))
        self._requests = sorted({entry_shown_as(entry) for e in pair for entry in e.entries})

    @property
    def is_asked(self) -> bool:
        return all(map(_askers, self._pair))

    @property
    def ends_rejection_sooner(self) -> bool:
        return self._timeouts[1] < self._timeouts[0] and self.is_asked

    @property
    def may_differ(self) -> bool:
        old, new = map(_askers, self._pair)
        needs = [{roles for asker, roles in _needs(e) if asker is None} for e in self._pair]
        is_changed = old != new or needs[0] != needs[1] or self._timeouts[0] < self._timeouts[1]
        return bool(old and new) and is_changed

    def facts(self) -> Iterator[Fact]:
        old, new = self._pair
        for call in (0, 1):
            yield from lifted(self._unknowns.facts(), call)
            yield from worlds(call, {2 * call: old.facts, 2 * call + 1: new.facts})
        yield from [("waits_longer",)] * (self._timeouts[0] < self._timeouts[1])
        yield from (("argument", at) for at in range(len(self._names)))
        for subject in self._unknowns.subjects.values():
            if all(map(terms.reads_only_call, subject.terms)):
                yield "fixed", subject.number
                used = {at for each in subject.terms for at in self._used(each)}
                # A glob or a constraint, which has no terms, may read any argument.
                for at in sorted(used) if subject.terms else range(len(self._names)):
                    yield "uses", subject.number, at
        for sketch in self._pair:
            yield from lifted(self._terms_of(sketch), sketch.side)
            figures = list(self._figures(sketch))
            yield from (*lifted(figures, sketch.side), *lifted(figures, sketch.side + 2))

    def approved(self, call: Call, model: Model) -> Call:
        """The call, as the one that a person approves in the way that the model has it."""
        roles = {self._roles[at] for (at,) in model.get("held", ())}
        varying = frozenset(self._names[at] for (at,) in model.get("varies", ()))
        scope = "session" if "repeated" in model else "once"
        delay = self._timeouts[0] * ("late" in model)
        approval = Approval(sorted(roles - {_USER}), _USER in roles, scope, varying, delay)
        return replace(call, approval=approval)

    def _used(self, node: Node) -> list[int]:
        return [at for at, name in enumerate(self._names) if reads_argument(node, whole([name]))]

    def _terms_of(self, sketch: Sketch) -> Iterator[Fact]:
        for number, entry in enumerate(sketch.entries):
            yield "shown_as", number, self._requests.index(entry_shown_as(entry))
        for at, name in enumerate(self._names):
            for number, entry in enumerate(sketch.entries):
                if name in entry.may_vary:
                    yield "entry_lets_vary", number, at
                    yield from (("condition_lets_vary", e, at) for e in _numbers(sketch, entry))
        for condition, number in sketch.numbers.items():
            yield from (("condition_uses", number, at) for at in self._used(condition.node))
        for need, (asking, roles) in enumerate(_needs(sketch)):
            yield ("need_if", need, sketch.numbers[asking]) if asking else ("need", need)
            yield from (("accepts", need, self._roles.index(each)) for each in sorted(roles))

    def _figures(self, sketch: Sketch) -> Iterator[Fact]:
        subjects, things = self._unknowns.subjects.values(), self._unknowns.things
        by_leaf = {leaf: each for each in subjects for leaf in each.leaves}
        for kind, *rest in sketch.facts:
            if kind == "leaf" and any(each.has_claim for each in by_leaf[rest[1]].terms):
                yield "figure", rest[0], by_leaf[rest[1]].number
            elif str(kind).startswith("names_") and things[rest[-1]].has_claim:
                yield "figure", rest[0], len(subjects) + rest[-1]


def bounds_approval(bench: Bench, sketch: Sketch, condition: Condition) -> bool:
    """Whether an approval might cover more without the condition, or need fewer people."""
    less = copy(sketch)
    less.side, less.roots, less.numbers = 1, dict(sketch.roots), dict(sketch.numbers)
    del less.roots[condition]
    dropped = "condition", less.numbers.pop(condition), condition.kind
    less.facts = [fact for fact in sketch.facts if fact != dropped]
    cover = Cover([sketch, less])
    return cover.may_differ and bool(bench.search(cover.facts(), "cover").find([("lenient",)]))


def _numbers(sketch: Sketch, entry: Entry) -> Iterator[int]:
    return (sketch.numbers[each] for each in entry.conditions if each in sketch.numbers)


def _needs(sketch: Sketch) -> Iterator[tuple[Condition | None, frozenset[str]]]:
    """Each set of roles of which an approver must hold one, always or if a condition fires."""
    for entry in sketch.entries:
        if entry.approvers and not sketch.plan.observes_roles(entry):
            yield None, entry.approvers
        if entry.confirm and not sketch.plan.observes(entry):
            yield None, frozenset([_USER])
    yield from ((each, each.approvers) for each in sketch.roots if each.approvers)


def _askers(sketch: Sketch) -> set[Hashable]:
    """All that may ask for approval, with all that bears on what the approval then covers."""
    found: set[Hashable] = set()
    owners: dict[object, Entry] = {c: e for e in sketch.entries for c in e.conditions}
    for entry in sketch.entries:
        globs = entry.globs["ask"].globs if "ask" in entry.globs else ()
        if (entry.action == "ask" or entry.confirm or globs) and not sketch.plan.observes(entry):
            scope = {word: each.globs for word, each in entry.globs.items()}
            request = entry_shown_as(entry), entry.action, entry.confirm
            found.add((*request, entry.may_vary, entry.argument, str(scope)))
    for each, root in sketch.roots.items():
        if each.kind in ("ask_if", "soft_budget") and each not in sketch.observed:
            varying = owners[each].may_vary if each in owners else None
            found.add((terms.key_of(root), sketch.context(root), varying, each.approvers))
    return found
