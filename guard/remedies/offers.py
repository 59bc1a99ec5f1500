"""The moves that could bear on one measured call: claims to supply, and calls to make first."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, product
from typing import Any, TypeAlias

from msgspec import structs

from guard.claims.rules import Pattern, Variable
from guard.claims.vocabulary import Atom, Ground
from guard.claims.world import World
from guard.common.lazy import lazy
from guard.conditions import nodes
from guard.conditions.compiler import COMPILER
from guard.engine.encode.measure import Measurer
from guard.engine.encode.table import FactTable, Note, Read
from guard.engine.evaluation import Evaluation
from guard.engine.lookups import CallCount, HistoryQuery, Lookups, Query
from guard.engine.redaction import Secrets, redact
from guard.policy.plan import PlannedCondition
from guard.remedies.steps import Evidence, Run
from worldstate_providers.claims import Scalar
from worldstate_providers.exact import dumps

_Lookup: TypeAlias = tuple[str, dict[str, Any], bool | None]
"""A history's tool and keys, and whether it lists a call. That is None for one in a `since`."""

_MOST_WAYS = 3
_MOST_RULES_TRIED = 200


class Offers:
    """None of them shows a redacted value, or anything worked out from one."""

    def __init__(self, evaluation: Evaluation, secrets: Secrets) -> None:
        self.evaluation, self._secrets = evaluation, secrets
        self._case, self._table = evaluation.case, evaluation.table
        self._shown = redact(evaluation)
        self._roots = list(self._table.conditions)
        self._reads: dict[int, list[Read]] = {}
        for note in self._table.notes:
            for read in filter(None, [note.claim, *(gap.claim for gap in note.gaps)]):
                self._reads.setdefault(self._table.atoms[read.ground.atom], []).append(read)

    def evidence(self) -> Iterator[tuple[int, Evidence]]:
        """Each with its atom's number."""
        for number, ground in enumerate(self._table.grounds):
            if self._case.world.support(ground.atom).signs or not (text := self._text(number)):
                continue
            yield number, Evidence(ground.atom, True, ground, text)
            if not self.has_value(number):
                yield number, Evidence(ground.atom, False, ground, f"not {text}")

    def calls(self) -> Iterator[tuple[int, Run]]:
        """Each with a node that looks for it."""
        for number in dict.fromkeys(fact[1] for fact in self._table.facts if fact[0] == "recalls"):
            if self._condition(number).key in self._shown.case.recorded:
                continue
            note = self._table.note(number)
            lookups = self._lookups(note)
            unmade = [each for each in lookups if each[2] is False]
            if isinstance(note.node, nodes.Quantifier) and note.node.needs_all:
                # Every item needs its call, and there is no use in trying them in every order.
                unmade = list({each[0]: each for each in reversed(unmade)}.values())
            # A call that has been made may be wanted again, but first come those that haven't.
            for tool, keys, _ in unmade or lookups:
                if not self._secrets.among(list(keys.values())):
                    yield number, Run(tool, dumps(keys, sort_keys=True))

    def spelled_out(self, evidence: Sequence[Evidence]) -> list[tuple[Evidence, ...]]:
        """A few ways to establish all of the claims, shortest first."""
        ways = _Tracer(self._case.world).ways
        return _joined([ways(e, ()) if self._may_show(e.ground) else [(e,)] for e in evidence])

    def has_value(self, atom: int) -> bool:
        return any(read.node in self._valued for read in self._reads.get(atom, ()))

    def subject(self, node: int) -> str:
        """Of the condition that a node stands in."""
        return self._condition(node).condition.subject

    def _may_show(self, ground: Ground) -> bool:
        is_read = ground.atom in self._shown.table.atoms
        return is_read and not self._secrets.among([*ground.arguments])

    def _condition(self, node: int) -> PlannedCondition:
        return self._table.conditions[self._roots[bisect_right(self._roots, node) - 1]]

    def _text(self, atom: int) -> str | None:
        """A claim about a secret is written as the policy has it: `card_ok(args.card)`."""
        if self._may_show(ground := self._table.grounds[atom]):
            return self._case.world.vocabulary.write(ground)
        # A request's own literal would spell the secret out.
        own = self._case.call.conditions if self._case.call else ()
        spelled = {node for each in own for node in nodes.descendants(each.node)}
        reads = (read for read in self._reads.get(atom, ()) if read.node not in spelled)
        return next((str(read.node) for read in reads), None)

    def _lookups(self, note: Note) -> list[_Lookup]:
        found: list[_Lookup] = []

        def listen(query: Query[Any]) -> Any:
            answer = self._case.lookups(query)
            if isinstance(query, HistoryQuery):
                is_made = answer[0] if isinstance(query, CallCount) else answer
                is_cutoff = query.options.latest in ("began", "finished")
                found.append((query.tool, query.keys, None if is_cutoff else bool(is_made)))
            return answer

        case = structs.replace(self._case, lookups=Lookups(listen))
        assert case.call is not None
        measurer = Measurer(case, case.call, FactTable(), self.evaluation.solver)
        COMPILER.value(note.node)(measurer, note.variables)
        return found

    @lazy
    def _valued(self) -> set[nodes.Node]:
        return _read_for_value(each.condition.node for each in self._table.conditions.values())


def _read_for_value(roots: Iterable[nodes.Node]) -> set[nodes.Node]:
    """The nodes that stand where more than yes or no is wanted."""
    stack = [(root, False) for root in roots]
    seen = set(stack)
    while stack:
        node, for_value = stack.pop()
        tests: tuple[nodes.Node, ...] = ()
        match node:
            case nodes.Junction(has_fallback=False) | nodes.Not():
                tests = tuple(node.children())
            case nodes.Defined() | nodes.Choice() if not for_value:
                tests = tuple(node.children())
            case nodes.Choice(test) | nodes.Quantifier(element=test):
                tests = (test,)
            case nodes.Loop(filters=filters):
                tests = filters
        fresh = {(child, child not in tests) for child in node.children()} - seen
        seen |= fresh
        stack += fresh
    return {node for node, for_value in seen if for_value}


class _Tracer:
    """Trades a derived claim for a rule's premises, which are what a host can go and verify."""

    def __init__(self, world: World) -> None:
        self._world, self._tries_left = world, _MOST_RULES_TRIED

    def ways(self, step: Evidence, above: tuple[Atom, ...]) -> list[tuple[Evidence, ...]]:
        if signs := self._world.support(step.atom).signs:
            return [()] if signs == ("positive" if step.positive else "negative",) else []
        if step.atom in above:
            return []
        bodies = list(self._bodies(step))
        self._tries_left -= len(bodies)
        if not bodies or step.supposes or self._tries_left < 0:
            return [(step,)]
        found: list[tuple[Evidence, ...]] = []
        for premises in filter(None, bodies):
            found += _joined([self.ways(each, (*above, step.atom)) for each in premises])
        if not found and None in bodies:
            return [(step,)]
        return sorted(found, key=len)[:_MOST_WAYS]

    def _bodies(self, step: Evidence) -> Iterator[list[Evidence] | None]:
        """Each rule's premises, or None if they have a variable that the claim leaves open."""
        for rule in self._world.rules.concluding(step.atom[0], step.positive):
            if len(rule.conclusion.terms) != len(step.ground.arguments):
                continue
            bound = {each: step.ground.arguments[at] for at, each in rule.conclusion.variables()}
            if self._filled(rule.conclusion, bound).atom != step.atom:
                continue
            if all(each in bound for premise in rule.premises for _, each in premise.variables()):
                yield [self._filled(premise, bound) for premise in rule.premises]
            else:
                yield None

    def _filled(self, pattern: Pattern, bound: Mapping[Variable, Scalar]) -> Evidence:
        vocabulary = self._world.vocabulary
        terms = [bound[each] if isinstance(each, Variable) else each for each in pattern.terms]
        ground = Ground(vocabulary.atom(pattern.predicate, terms), terms)
        literal = vocabulary.write(ground, pattern.positive)
        return Evidence(ground.atom, pattern.positive, ground, literal)


def _joined(parts: Sequence[list[tuple[Evidence, ...]]]) -> list[tuple[Evidence, ...]]:
    """One way for each part."""
    ways = (tuple(dict.fromkeys(chain(*each))) for each in product(*parts))
    return sorted(islice(ways, _MOST_WAYS**2), key=len)[:_MOST_WAYS]
