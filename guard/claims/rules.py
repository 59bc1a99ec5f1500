"""Rules that derive yes/no claims from yes/no claims."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from guard.claims.vocabulary import Vocabulary
from guard.common.errors import TextError
from guard.common.wording import spell, spell_literal
from guard.conditions import nodes
from guard.conditions.parse import Names, parse_condition
from worldstate_providers.claims import Literal, Scalar

# A literal has no functions and no `define`, so any name is a predicate or a variable.
_BARE_NAMES = Names(lambda _: None, lambda _: True, lambda name, _: name)


class Variable(NamedTuple):
    name: str


class Pattern(NamedTuple):
    predicate: str
    terms: tuple[Variable | Scalar, ...]
    positive: bool

    def __str__(self) -> str:
        terms = (
            term.name.partition("#")[0] if isinstance(term, Variable) else spell(term)
            for term in self.terms
        )
        return spell_literal(self.predicate, terms, self.positive)

    def variables(self) -> Iterator[tuple[int, Variable]]:
        return ((at, term) for at, term in enumerate(self.terms) if isinstance(term, Variable))


@dataclass(frozen=True, slots=True, eq=False)
class Inference:
    """A rule, checked and in canonical names."""

    name: str
    premises: tuple[Pattern, ...]
    conclusion: Pattern
    at: str | None
    is_transitive: bool
    """`p(A, B), p(B, C)` gives `p(A, C)`. Its first premise need never use the rule itself."""

    def check_unsigned(self, vocabulary: Vocabulary) -> None:
        """It must not conclude what counts only under a signature."""
        if (name := self.conclusion.predicate) in vocabulary.signed:
            hint = "list `keys` for the rule's premises instead"
            raise TextError(f"{name!r} needs a signature, so no rule may conclude it", hint)


def read_pattern(literal: str | Literal, predicate: Callable[[str, int], str]) -> Pattern:
    """`predicate` checks a name and an arity, and gives the canonical name."""
    if isinstance(literal, Literal):
        name = predicate(literal.predicate, len(literal.arguments))
        return Pattern(name, literal.arguments, literal.polarity == "+")
    node = parse_condition(literal, _BARE_NAMES)
    claim = node.operand if isinstance(node, nodes.Not) else node
    if not isinstance(claim, nodes.Claim):
        hint = 'write `p`, `p("a", 1)` or `not p`'
        raise TextError(f"{literal[:80]!r} is not a plain literal", hint)
    terms = tuple(map(_term, claim.arguments))
    return Pattern(predicate(claim.predicate, len(terms)), terms, claim is node)


def _term(node: nodes.Node) -> Variable | Scalar:
    match node:
        case nodes.Constant(value=value) if value is not None:
            return value  # type: ignore[no-any-return]
        case nodes.Minus(operand=nodes.Constant(value=value)) if type(value) not in (str, bool):
            if value is not None:
                return -value if isinstance(value, int) else value.copy_negate()
        case nodes.Claim(predicate=name, arguments=()) if name == "_" or name[0].isupper():
            return Variable(name)
    hint = "quote a constant; in a rule, a Capitalised name is a variable"
    raise TextError(f"{str(node)[:80]!r} can't be a literal's argument", hint)


def make_rule(
    name: str | None, premises: Iterable[Pattern], conclusion: Pattern, at: str | None
) -> Inference:
    fresh = (Variable(f"_#{number}") for number in count())
    premises = tuple(
        pattern._replace(
            terms=tuple(next(fresh) if term == Variable("_") else term for term in pattern.terms)
        )
        for pattern in premises
    )
    uses = Counter(variable for pattern in premises for _, variable in pattern.variables())
    for _, variable in conclusion.variables():
        if variable not in uses:
            raise TextError(f"the conclusion's variable {variable.name} is in no premise")
        uses[variable] += 1
    for variable, times in uses.items():
        if times == 1 and "#" not in variable.name:
            hint = f'write _ for any value, or "{variable.name}" for that text'
            raise TextError(f"the variable {variable.name} is used only once", hint)
    name = name or f"{' and '.join(map(str, premises))} -> {conclusion}"
    for ordered in (premises, premises[::-1]):
        if _is_transitive(ordered, conclusion):
            return Inference(name, ordered, conclusion, at, True)
    return Inference(name, premises, conclusion, at, False)


def _is_transitive(premises: tuple[Pattern, ...], conclusion: Pattern) -> bool:
    match premises, conclusion:
        case (
            (Pattern(terms=(start, middle)) as first, second),
            Pattern(terms=(_, end)),
        ) if len({term for term in (start, middle, end) if isinstance(term, Variable)}) == 3:
            return (second, conclusion) == (
                first._replace(terms=(middle, end)),
                first._replace(terms=(start, end)),
            )
    return False


class RuleSet:
    def __init__(self, rules: Iterable[Inference] = ()) -> None:
        self.rules = tuple(rules)
        self._concluding: dict[tuple[str, bool], list[Inference]] = defaultdict(list)
        self._premises: dict[str, set[str]] = defaultdict(set)
        self._beneath: dict[str, frozenset[str]] = {}
        for rule in self.rules:
            self._concluding[rule.conclusion.predicate, rule.conclusion.positive].append(rule)
            self._premises[rule.conclusion.predicate].update(p.predicate for p in rule.premises)
        self.derived = frozenset(self._premises)
        self.two_signed = frozenset(
            name
            for name in self.derived
            if self.concluding(name, True) and self.concluding(name, False)
        )

    def arity(self, derived: str) -> int:
        rules = self.concluding(derived, True) or self.concluding(derived, False)
        return len(rules[0].conclusion.terms)

    def concluding(self, predicate: str, positive: bool) -> list[Inference]:
        return self._concluding.get((predicate, positive), [])

    def beneath(self, predicate: str) -> frozenset[str]:
        """The predicate, and every one that it can be derived from."""
        if predicate not in self.derived:
            return frozenset([predicate])
        if predicate not in self._beneath:
            found, stack = {predicate}, [predicate]
            while stack:
                stack += (fresh := self._premises.get(stack.pop(), set()) - found)
                found |= fresh
            self._beneath[predicate] = frozenset(found)
        return self._beneath[predicate]

    def exact_places(self, vocabulary: Vocabulary) -> dict[str, frozenset[int]]:
        """An argument that reaches a case-sensitive premise keeps its case in the conclusion.

        Otherwise `can_pay("0xAB")` would hold as soon as `can_pay("0xab")` was derived.
        """
        places: dict[str, frozenset[int]] = {}
        changed = bool(vocabulary.case_sensitive)
        while changed:
            changed = False
            for rule in self.rules:
                exact = {
                    variable
                    for premise in rule.premises
                    for at, variable in premise.variables()
                    if premise.predicate in vocabulary.case_sensitive
                    or at in places.get(premise.predicate, ())
                }
                head = rule.conclusion
                known = places.get(head.predicate, frozenset())
                if fresh := {at for at, variable in head.variables() if variable in exact} - known:
                    places[head.predicate], changed = known | fresh, True
        return places

    def check_spellings(self, rule: Inference, vocabulary: Vocabulary) -> None:
        """A case-sensitive premise needs one spelling to check, whichever premise comes first."""
        uses = [
            (variable, vocabulary.is_exact(premise.predicate, at))
            for premise in rule.premises
            for at, variable in premise.variables()
        ]
        for variable in sorted({variable for variable, is_exact in uses if is_exact}):
            # A condition gives the spelling, unless another rule can ask with the place left open.
            is_given = variable in rule.conclusion.terms and not any(
                rule.conclusion.predicate in premises for premises in self._premises.values()
            )
            if uses.count((variable, False)) > 1 and not is_given:
                message = f"the case of {variable.name} matters, but two premises may differ in it"
                raise TextError(message, "declare their predicates `case_sensitive` too")
