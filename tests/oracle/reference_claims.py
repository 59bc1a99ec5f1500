"""What claims and rules establish, by trying every rule on every fact until nothing is new.

An atom is `(predicate, *arguments)` in folded text. A fact is `(atom, is_positive)`.
"""

import ast
import json
import unicodedata
from collections import defaultdict
from datetime import datetime, timedelta
from functools import cached_property
from itertools import product


def texts_of(arguments):
    return [each if isinstance(each, str) else json.dumps(each) for each in arguments]


def visible(text):
    shown = "".join(each for each in text if unicodedata.category(each) != "Cf")
    return unicodedata.normalize("NFKC", shown).strip()


def plain_text(text):
    return visible(text).casefold()


class Names:
    def __init__(self, policy, is_plain):
        self.is_plain = is_plain
        self.aliases = policy.get("aliases", {})
        self.declared = policy.get("claims", {})

    def predicate(self, name):
        return self.aliases.get(name.lower(), name.lower())

    def atom(self, name, arguments):
        predicate = self.predicate(name)
        texts = texts_of(arguments)
        texts = map(visible, texts) if self.is_plain else texts
        keeps_case = self.declared.get(predicate, {}).get("case_sensitive")
        return (predicate, *(texts if keeps_case else map(str.casefold, texts)))


class Knowledge:
    def __init__(self, policy, claims, now, arities, is_plain=False):
        self.given = policy, claims, now, arities
        self.names, self.now = Names(policy, is_plain), datetime.fromisoformat(now)
        self.rules = [Rule(rule, self.names) for rule in policy.get("rules", [])]
        self.asserted, self.values, self.misshapen = set(), defaultdict(list), set()
        self.spellings, doubted = defaultdict(list), set()
        for claim in claims:
            if claim["status"] != "verified":
                continue
            atom = self.names.atom(claim["predicate"], claim.get("arguments", []))
            is_positive, value = claim.get("polarity", "+") == "+", claim.get("value")
            if len(atom) - 1 != arities[atom[0]]:
                self.misshapen.add(atom[0])
            if not self._counts(claim, self.names.declared.get(atom[0], {})):
                doubted.add(atom)
                continue
            if is_positive and value is not None:
                self.values[atom].append(value)
                self.spellings[atom, "value"].append(texts_of(claim.get("arguments", [])))
            if is_positive and value is False:
                doubted.add(atom)
            else:
                self.asserted.add((atom, is_positive))
                self.spellings[atom, is_positive].append(texts_of(claim.get("arguments", [])))
        for atom, values in self.values.items():
            if (atom, True) in self.asserted and all(value is False for value in values):
                values.append(True)
        doubted -= {atom for atom, _ in self.asserted}
        self.holds, self.fired = self._closure(self.asserted)
        self.doubted = doubted
        self.conflicts = {atom for atom, sign in self.holds if (atom, not sign) in self.holds}
        self.conflicts |= {
            atom for atom, values in self.values.items() if len(set(map(json.dumps, values))) > 1
        }

    @cached_property
    def may_hold(self):
        return self._closure(self.asserted | set(product(self.doubted, (True, False))))[0]

    @cached_property
    def plainly(self):
        """What is known once every text is in its plain spelling."""
        return Knowledge(*self.given, is_plain=True)

    def _counts(self, claim, declared):
        if "expires_at" in claim and datetime.fromisoformat(claim["expires_at"]) <= self.now:
            return False
        if "sources" in declared and claim.get("source") not in declared["sources"]:
            return False
        if "max_age" in declared:
            oldest = self.now - timedelta(minutes=int(declared["max_age"].removesuffix("m")))
            return "observed_at" in claim and datetime.fromisoformat(claim["observed_at"]) >= oldest
        return True

    def _closure(self, given):
        facts = set(given)
        while True:
            fired = [(rule, *each) for rule in self.rules for each in rule.instances(facts)]
            if facts.issuperset(conclusion for _, conclusion, _ in fired):
                return facts, fired
            facts.update(conclusion for _, conclusion, _ in fired)

    def conflicts_under(self, atom):
        """The conflicts over an atom, and over all that it or its denial was derived from."""
        found = {atom}
        while True:
            under = {a for _, (head, _), body in self.fired if head in found for a, _ in body}
            if under <= found:
                return found & self.conflicts
            found |= under

    def holds_verbatim(self, atom, sign, spelt, above=()):
        """Whether it holds with the texts of `spelt` as they are. A sign may be `value`."""
        if self.names.declared.get(atom[0], {}).get("case_sensitive") is False:
            spelt = {}
        if (goal := (atom, sign, spelt)) in above:
            return False
        if any(spelt.items() <= set(enumerate(each)) for each in self.spellings[atom, sign]):
            return True
        for rule, head, body in self.fired:
            bound = {}
            if head == (atom, sign) and all(
                text == (bound.setdefault(term.id, text) if is_variable(term) else str(term.value))
                for at, text in spelt.items()
                for term in [rule.head[1][at]]
            ):
                carried = (
                    {at: bound[e.id] for at, e in enumerate(terms) if getattr(e, "id", 0) in bound}
                    for _, terms, _ in rule.body
                )
                pairs = zip(body, carried, strict=True)
                if all(self.holds_verbatim(*fact, each, (*above, goal)) for fact, each in pairs):
                    return True
        return False

    def is_absent(self, atom):
        """Nobody asserts it, and no doubtful claim could give it."""
        sources = {atom[0]}
        for _ in self.rules:
            sources |= {
                name for rule in self.rules if rule.head[0] in sources for name, *_ in rule.body
            }
        return (atom, True) not in self.may_hold and not sources & self.misshapen


def is_variable(term):
    return isinstance(term, ast.Name)


class Rule:
    """Its literals are `(predicate, terms, is_positive)`; a term is a variable or a constant."""

    def __init__(self, rule, names):
        self.name, self.names = rule["rule_id"], names
        self.variables = set()
        self.head = self._literal(rule["conclusion"])
        self.body = [self._literal(premise) for premise in rule["premises"]]

    def _literal(self, text):
        tree = ast.parse(text.removeprefix("not "), mode="eval").body
        name, terms = (tree.func.id, tree.args) if isinstance(tree, ast.Call) else (tree.id, [])
        for term in terms:
            if isinstance(term, ast.Constant):
                continue
            if term.id == "_":
                term.id = f"_{len(self.variables)}"
            self.variables.add(term.id)
        return self.names.predicate(name), terms, not text.startswith("not ")

    def instances(self, facts):
        """Each `(conclusion, premises)` that filling in the variables from the facts can give."""
        bindings = [{}]
        for name, terms, is_positive in self.body:
            rows = [atom[1:] for atom, sign in facts if (atom[0], sign) == (name, is_positive)]
            guesses = [
                {term.id: text for term, text in zip(terms, row, strict=True) if is_variable(term)}
                for row in sorted(rows)
                if len(row) == len(terms)
            ]
            joined = (guess | bound for bound in bindings for guess in guesses)
            distinct = {tuple(sorted(bound.items())): bound for bound in joined}.values()
            bindings = [b for b in distinct if self._fact((name, terms, is_positive), b) in facts]
        for bound in bindings:
            yield self._fact(self.head, bound), [self._fact(each, bound) for each in self.body]

    def _fact(self, literal, bound):
        name, terms, is_positive = literal
        arguments = [bound[term.id] if isinstance(term, ast.Name) else term.value for term in terms]
        return self.names.atom(name, arguments), is_positive
