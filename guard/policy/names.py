"""Resolves the names in a policy: aliases, predicates and what it `define`s."""

import builtins
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace

from guard.claims.vocabulary import Declaration, Vocabulary
from guard.common.errors import TextError, did_you_mean
from guard.common.keys import public_key
from guard.conditions import nodes
from guard.conditions.defines import Head, Uses
from guard.conditions.direction import Director
from guard.conditions.functions import LATER_FUNCTIONS, as_function
from guard.conditions.parse import (
    BUILT_IN,
    NO_PARAMETERS,
    RESERVED,
    Names,
    Template,
    check_template,
    parse_condition,
    unread,
)
from guard.globs import GlobError, is_glob, name_matcher
from guard.policy.programs import Programs
from guard.policy.source import Source
from guard.policy.spec import PolicySpec
from worldstate_providers.accents import folded
from worldstate_providers.documents import Path

_DEEPEST_DEFINE = 16
_PYTHONS_OWN = frozenset(
    name
    for name, value in vars(builtins).items()
    if name.islower() and getattr(value, "__module__", None) in ("builtins", "io", "_io")
).difference(LATER_FUNCTIONS)


def resolve_aliases(
    source: Source, key: str, aliases: Mapping[str, str], fold: Callable[[str], str]
) -> dict[str, str]:
    """Each alias with the name at the end of its chain."""
    direct: dict[str, str] = {}
    for alias, name in aliases.items():
        if direct.setdefault(fold(alias), fold(name)) != fold(name):
            source.report((key, alias), f"the alias {alias!r} has two meanings", key=True)
    resolved: dict[str, str] = {}
    for alias in aliases:
        chain: dict[str, None] = {}
        name = fold(alias)
        while direct.get(name, name) != name and name not in resolved and name not in chain:
            chain[name] = None
            name = direct[name]
        if name in chain:
            source.report((key, alias), f"the alias {alias!r} leads back to itself", key=True)
        resolved |= dict.fromkeys(chain, resolved.get(name, name))
    return resolved


def _fold(name: str) -> str:
    return folded(name.strip())


class Namespace:
    def __init__(
        self, source: Source, spec: PolicySpec, fallback_aliases: Mapping[str, str], edition: int
    ):
        self._source, self._spec = source, spec
        own = {_fold(name) for name in (*spec.claims, *spec.aliases.values())}
        aliases = {alias: name for alias, name in fallback_aliases.items() if alias not in own}
        self.vocabulary = Vocabulary(
            resolve_aliases(source, "aliases", aliases | spec.aliases, _fold)
        )
        self.known: set[str] = set()
        """The predicates that are declared, routed, derived or in the standing claims."""
        self.tool_aliases: Mapping[str, str] = {}
        self.tools: set[str] = set()
        """The names and globs of the policy's entries."""
        self.labels: set[str] = set()
        self.has_secrets = False
        self.programs = Programs(source, spec.programs)
        self.former_budgets = {budget.was for budget in spec.budgets.values()}
        self.is_replay = False
        self.edition = edition
        self.remembered: set[str] = set()
        self._defined: dict[str, nodes.Defined | Template] = {}
        self._keys = {Head.of(key).name: key for key in reversed(spec.define)}
        """Each key under `define`, by the name that it defines."""
        self._uses = Uses()
        self.distinct: dict[str, nodes.Node] = {}
        """The expressions whose different values budgets count."""
        self._defining: list[str] = []
        self._director = Director(edition)
        self._depths: dict[nodes.Node, int] = {}
        self.vocabulary.audience = spec.audience
        for name, claim in spec.claims.items():
            predicate = self.vocabulary.predicate(name)
            if predicate in self.vocabulary.declarations:
                source.report(("claims", name), f"{predicate!r} is declared twice", key=True)
            if predicate in RESERVED:
                source.report(("claims", name), f"{name!r} is a reserved name", key=True)
            sources = None if claim.sources is None else frozenset(map(str.casefold, claim.sources))
            for at, key in enumerate(claim.keys):
                with source.reading(("claims", name, "keys", at)):
                    public_key(key)
                self.vocabulary.signed.add(predicate)
            keys = frozenset(claim.keys)
            self.vocabulary.declarations[predicate] = Declaration(claim.max_age, sources, keys)
            if claim.case_sensitive:
                self.vocabulary.case_sensitive.add(predicate)
            elif claim.case_sensitive is not None:
                self.vocabulary.case_blind.add(predicate)
            self.know(name)

    def know(self, name: str) -> None:
        self.known.add(self._canonical(name))

    def predicate(self, name: str, arity: int) -> str:
        """The canonical name of a predicate, which must always have the same arity."""
        predicate = self._canonical(name)
        if (first := self.vocabulary.arities.setdefault(predicate, arity)) != arity:
            plural = "s" * (arity != 1)
            raise TextError(f"{name!r} has {arity} argument{plural} here and {first} elsewhere")
        return predicate

    def checked_predicate(self, name: str, arity: int) -> str:
        if "claims" in self._spec.model_fields_set:
            self.require_known(name)
        return self.predicate(name, arity)

    def require_known(self, name: str, why: str = "") -> None:
        if name == "leaks" and not self.is_known(name):
            raise TextError("no tool returns a secret", "name its fields under `returns.secret`")
        if not self.is_known(name):
            # An unquoted `admin` is not a misspelt `min`.
            built_in = (each for each in BUILT_IN if each[0] == name[:1].lower())
            near = did_you_mean(name, {*self.known, *self._keys, *built_in})
            hint = near or f"declare it under `claims`{why}, or quote it if it is text"
            if name in LATER_FUNCTIONS:
                hint = f"{as_function(name)}; if it is a claim, declare it under `claims`"
            raise TextError(f"unknown name {name!r}", hint)

    def condition(self, node: nodes.Node, *, prohibits: bool) -> nodes.Node:
        """The node as a whole condition, whose truth grants the call or stops it."""
        return self._director.condition(node, prohibits=prohibits)

    def value(self, text: str) -> nodes.Node:
        """An amount or a key."""
        return self._director.value(self.parse(text, is_test=False))

    def counted(self, text: str) -> nodes.Node:
        """A value of which a budget counts the different ones."""
        if (node := self.value(text)).is_fixed:
            hint = "name what may differ, such as args.payee"
            raise TextError(
                f"the budget counts different values, and {node} is always the same", hint
            )
        if isinstance(node, nodes.Display) and node.kind == "list":
            hint = 'join lists of values with +, or write one of several parts as {"a": …, "b": …}'
            raise TextError(f"is {node} one value or several?", hint)
        return node

    def spent(self, budget: str, text: str) -> nodes.Node:
        """What an entry spends: an amount, or the value that the budget counts."""
        if self._spec.budgets[budget].distinct is True:
            return self.counted(text)
        if (own := self.distinct.get(budget)) is None:
            return self.value(text)
        if str(self.value(text)) not in ("1", str(own)):
            hint = "write 1 here, or `distinct: true` there to let each entry name its value"
            raise TextError(f"the budget {budget!r} counts the different values of {own}", hint)
        return own

    def parse(self, text: str, *, is_test: bool | None = True) -> nodes.Node:
        return parse_condition(text, self._names(), is_test=is_test)

    def _names(self) -> Names:
        return Names(
            self.defined,
            self._hides_function,
            self._claimed,
            self._tool,
            self._label,
            self._depths,
            self._uses,
            lambda name: self._keys.get(name, name) != name,
            self.edition,
            is_open="claims" not in self._spec.model_fields_set,
            has_secrets=self.has_secrets,
            read_commands=self.programs.read,
        )

    def _hides_function(self, name: str) -> bool:
        is_alias = name in LATER_FUNCTIONS and self.vocabulary.predicate(name) != name
        return is_alias or self.is_known(name)

    def _claimed(self, name: str, arity: int) -> str:
        if arity and name in _PYTHONS_OWN and not self.is_known(name) and self.edition > 1:
            functions = ", ".join(sorted(BUILT_IN - RESERVED))
            hint = f"there are {functions}; declare a claim under `claims`"
            raise TextError(f"Python's {name}() is not in the condition language", hint)
        return self.checked_predicate(name, arity)

    def for_seal(self, source: Source) -> "Namespace":
        """A copy in which a seal's conditions are read, leaving the policy's own names alone."""
        names: Namespace = copy(self)
        known = self.vocabulary
        names._source, names.remembered, names._depths = source, set(), {**self._depths}
        names._director, names._uses = Director(self.edition), Uses()
        names.vocabulary = replace(known, arities={**known.arities}, spellings={**known.spellings})
        return names

    def has_budget(self, name: str, path: Path) -> bool:
        if name not in self._spec.budgets:
            hint = (
                did_you_mean(name, self._spec.budgets) or "declare it under the policy's `budgets`"
            )
            self._source.report(path, f"unknown budget {name!r}", hint, key=True)
        return name in self._spec.budgets

    def _tool(self, name: str) -> str:
        tool, globs = self.tool_aliases.get(name, name), filter(is_glob, self.tools)
        with suppress(GlobError):  # The entry itself reports a bad glob.
            if tool not in self.tools and not name_matcher(*globs)(tool):
                hint = (
                    did_you_mean(tool, self.tools) or "history holds only calls that were allowed"
                )
                raise TextError(f"no entry is for the tool {name!r}", hint)
        self.remembered.add(tool)
        return tool

    def _label(self, label: str) -> None:
        if label.casefold() not in self.labels:
            hint = did_you_mean(label, self.labels) or "give it to a tool under `returns.labels`"
            raise TextError(f"no tool returns the label {label!r}", hint)

    def is_known(self, name: str) -> bool:
        return self.vocabulary.predicate(name) in self.known

    def check_defines(self) -> None:
        for key in self._spec.define:
            head = Head.of(key)
            name, problem = head.name, head.flaw(NO_PARAMETERS)
            if name in RESERVED or self.is_known(name):
                problem = f"{name!r} is already the name of a claim or a built-in"
            elif self._keys[name] != key:
                problem = f"{name!r} is defined twice"
            if problem:
                self._source.report(("define", key), problem, key=True)
            self.defined(name)

    def defined(self, name: str) -> nodes.Defined | Template | None:
        if name not in self._keys or name in self._defined:
            return self._defined.get(name)
        if name in self._defining:
            cycle = " -> ".join([*self._defining[self._defining.index(name) :], name])
            raise TextError(f"{name!r} is defined in terms of itself: {cycle}")
        if len(self._defining) >= _DEEPEST_DEFINE:
            raise TextError(f"`define` is nested deeper than {_DEEPEST_DEFINE} levels")
        self._defining.append(name)
        key = self._keys[name]
        text, parameters = self._spec.define[key], Head.of(key).parameters
        # One with a mistake still has its name and its parameters, so its uses add no more.
        found: nodes.Defined | Template = nodes.Defined(name, unread())
        if parameters is not None:
            found = Template(parameters, "", self._names())
        with self._source.reading(("define", key)):
            if isinstance(found, Template):
                check_template(template := found._replace(text=text))
                found = template
            else:
                found = nodes.Defined(name, self.parse(text, is_test=None))
        self._defining.pop()
        return self._defined.setdefault(name, found)

    def _canonical(self, name: str) -> str:
        predicate = self.vocabulary.predicate(name)
        if _fold(name) == predicate:
            self.vocabulary.spellings.setdefault(predicate, name.strip())
        return predicate
