"""Policies, worlds and calls over so few names that they keep running into each other.

Every choice comes from a `Random` that Hypothesis controls, so it can shrink what fails.
The plainest option stands first in each list, because shrinking moves toward the front.
"""

import os
from typing import NamedTuple

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

NOW = "2026-03-01T12:00:00Z"
RECENTLY, LONG_AGO, LATER = "2026-03-01T11:50:00Z", "2026-03-01T09:00:00Z", "2026-03-02T00:00:00Z"

DERIVABLE = {"signed_in": 0, "locked": 0, "vip": 1, "flagged": 1, "manages": 2, "above": 2}
ARITIES = {**DERIVABLE, "order": 1, "score": 1, "wallet": 1}
ALIASES = {"signed_in": "auth_ok", "manages": "leads"}
PEOPLE = ["ann", "bob", 17, "ann", "bob", "17", "Ann", "BOB"]
PATHS = ["docs/a", "docs/a", "docs/private/b", "docs/PRIVATE/b", "docs/../.env", "src/a", "a.md"]
GLOBS = ["docs/**", "docs/**", "**", "docs/*", "docs/private/**", "*.env", "src/*", "*"]
VALUES = {
    "order": [{"total": 5}, {"total": 5}, {"total": 0.3}, {"total": "50"}, {}, None],
    "score": [5, 5, 1, "5", False, None],
}
KNOWN_RULES = [
    [(["manages(A, B)"], "above(A, B)"), (["manages(A, B)", "above(B, C)"], "above(A, C)")],
    [(["manages(A, B)"], "above(A, B)"), (["above(A, B)", "manages(B, C)"], "above(A, C)")],
    [(["manages(A, B)"], "above(A, B)"), (["above(A, B)", "above(B, C)"], "above(A, C)")],
    [(["manages(B, C)", "manages(A, B)"], "manages(A, C)")],
    [(["not above(A, B)", "not above(B, C)"], "not above(A, C)")],
    [(["above(A, B)"], "not above(B, A)")],
    [(["vip(A)", "manages(A, B)"], "vip(B)")],
    [(["flagged(_)"], "locked"), (["vip(A)"], "not flagged(A)")],
]


def examples(count):
    """Set ORACLE_SCALE=50 for a longer search."""
    return settings(
        max_examples=count * int(os.environ.get("ORACLE_SCALE", "1")),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


class Scenario(NamedTuple):
    policy: dict
    requests: list
    writer: "Writer"
    """For the laws, which need more of the same."""


@st.composite
def scenarios(draw):
    return Writer(draw(st.randoms(use_true_random=False))).scenario()


@st.composite
def worlds(draw):
    return Writer(draw(st.randoms(use_true_random=False))).world()


class Chooser:
    def pick(self, *options):
        return options[self.random.randrange(len(options))]

    def one_in(self, count):
        return self.random.randrange(count) == count - 1

    def several(self, make, *counts):
        return [make() for _ in range(self.pick(*counts))]


class Writer(Chooser):
    def __init__(self, random):
        self.random = random
        # Each scenario dwells on a few predicates, or its conditions would rarely meet its claims.
        self.topics = self.pick(
            ["signed_in", "locked"],
            ["vip", "flagged", "locked"],
            ["manages", "above"],
            ["manages", "above", "vip"],
            ["vip", "order", "score", "wallet"],
            list(ARITIES),
        )
        self.defined = []

    def __repr__(self):
        return "Writer()"

    def scenario(self):
        return Scenario(self.policy(), self.several(self.request, 3), self)

    def world(self, calls=3):
        """Many rules and claims, and one literal read, so that derivations run deep."""
        self.topics = self.pick(["manages", "above"], ["manages", "above", "vip", "flagged"])
        policy = self.policy()
        policy["rules"] = self.rules(self.pick(2, 3, 4))
        policy["world_state"]["claims"] = claims = self.several(self.claim, 4, 6, 9)
        if self.one_in(2):
            claims.append(self.pick(*claims) | {"polarity": "-"})
        heads = " ".join(rule["conclusion"].lower() for rule in policy["rules"])
        name = self.pick("above", *(name for name in self.topics if name in heads))
        literal = self.literal(name, ["user", "args.who"][: ARITIES[name]])
        entry = {"name": "*", "action": "allow", self.pick("preconditions", "forbid_if"): [literal]}
        policy["agents"] = [{"id": "*", "tools": [entry]}]
        requests = [
            {
                "agent_id": "clerk",
                "tool": "pay",
                "user": self.pick("ann", "bob", "17"),
                "arguments": {"who": self.pick(*PEOPLE)},
                "claims": self.several(self.claim, 0, 0, 2),
                "now": NOW,
            }
            for _ in range(calls)
        ]
        return Scenario(policy, requests, self)

    # ---- Policies ----

    def policy(self):
        define = {"doubled": "args.amount * 2"}
        for name in ("usual", "unusual")[: self.pick(0, 0, 1, 2)]:
            define[name] = self.condition(1)
            self.defined.append(name)
        declared = {name: {} for name in ARITIES} | {"wallet": {"case_sensitive": True}}
        declared[self.pick(*self.topics)] |= self.pick({}, {"max_age": "15m"}, {"sources": ["hr"]})
        if self.one_in(3):
            declared[self.pick(*DERIVABLE)]["case_sensitive"] = False
        agents = [{"id": self.pick("clerk", "c*", "*"), "tools": self.several(self.tool, 1, 1, 2)}]
        if self.one_in(4):
            agents.append({"id": self.pick("clerk", "bot", "*"), "tools": [self.tool()]})
        return {
            "default": self.entry() if self.one_in(4) else self.pick("deny", "deny", "ask"),
            "aliases": {alias: name for name, alias in ALIASES.items()},
            "tool_aliases": {"make_payment": "pay"},
            "claims": declared,
            "world_state": {"claims": self.several(self.claim, 0, 2, 4, 7)},
            "rules": self.rules(self.pick(0, 1, 2, 3)),
            "define": define,
            "agents": agents,
        }

    def tool(self):
        return {"name": self.pick("pay", "pay", "p*", "*", "make_payment", "read"), **self.entry()}

    def entry(self):
        action = self.pick(*["allow"] * 9, None, None, "ask", "deny")
        entry = {"action": action} if action else {}
        if self.one_in(3):
            for word in ("allow", "ask", "deny"):
                if self.one_in(2):
                    entry[word] = self.several(lambda: self.pick(*GLOBS), 1, 2)
            entry |= self.pick({"argument": "path"}, {"argument": "path"}, {})
            if self.one_in(2) or (action == "allow" and "allow" in entry):
                entry.pop("action", None)
        if self.one_in(8):
            entry["constraints"] = {"schema": {"required": [self.pick("amount", "note")]}}
        for _ in range(self.pick(1, 1, 2, 3, 0)):
            kind, text = self.pick("preconditions", "forbid_if", "ask_if"), self.condition(2)
            named = {"when": text, "id": self.pick("first", "second")}
            entry.setdefault(kind, []).append(named if self.one_in(6) else text)
        return entry

    def rules(self, count):
        pairs = []
        for _ in range(count):
            pairs += self.pick(*KNOWN_RULES) if self.one_in(2) else [self.rule()]
        return [
            {"rule_id": f"rule-{number}", "premises": premises, "conclusion": conclusion}
            for number, (premises, conclusion) in enumerate(pairs)
        ]

    def rule(self):
        def literal(terms):
            name = self.pick(*(name for name in self.topics if name in DERIVABLE))
            return name, [self.pick(*terms) for _ in range(ARITIES[name])]

        def write(name, terms):
            terms = ["_" if term in "ABC" and used.count(term) == 1 else term for term in terms]
            return self.pick("", "", "", "not ") + self.literal(name, terms)

        premises = self.several(lambda: literal(["A", "B", "C", "A", "B", '"Ann"']), 1, 2, 3)
        used = [term for _, terms in premises for term in terms]
        conclusion = literal([*used, "17"])
        used += conclusion[1]
        return [write(*premise) for premise in premises], write(*conclusion)

    # ---- Conditions ----

    def condition(self, depth, item=None):
        def part():
            return f"({self.condition(depth - 1, item)})"

        shapes = ["leaf", "leaf", "not", "and", "or"] + ([] if item else ["if", "all", "any"])
        match shape := self.pick(*shapes) if depth else "leaf":
            case "not":
                return f"not {part()}"
            case "and" | "or" if item:
                return f"{part()} {shape} {self.leaf(item)}"
            case "and" | "or":
                return f" {shape} ".join(self.several(part, 2, 2, 3))
            case "if":
                return f"{part()} if {part()} else {part()}"
            case "all" | "any":
                items = self.pick("args.people", "args.people", "[user, args.who]", "[]")
                test = f" if {self.leaf('x')}" if self.one_in(3) else ""
                return f"{shape}({self.condition(depth - 1, 'x')} for x in {items}{test})"
        if self.defined and not item and self.one_in(3):
            return self.pick(*self.defined)
        return self.leaf(item)

    def leaf(self, item):
        if not self.one_in(2 if "order" in self.topics else 5):
            return self.yes_no(item)
        who = self.person(item)
        amounts = ["args.amount", "doubled", "args.amount + 0.2", "len(args.people)"]
        amounts += [f"order({who}).total", f"score({who})"] * 3 * ("order" in self.topics)
        if not self.one_in(3):
            symbol = self.pick(">", "<", "<=", ">=", "==", "!=")
            return f"{self.pick(*amounts)} {symbol} {self.pick('5', '0.3', *amounts)}"
        return self.pick(
            f"{who} == 'ann'",
            f"{who} != 'Bob'",
            f"{who} in ['bob', '17']",
            f"{who} != null",
            "tool == 'pay'",
            "args.people",
            "args.amount",
            "true",
        )

    def yes_no(self, item):
        name = self.pick(*self.topics)
        return self.literal(name, [self.person(item) for _ in range(ARITIES[name])])

    def person(self, item):
        return self.pick(*[item] * 4 * bool(item), "user", "args.who", "'ann'", "'Bob'", "17")

    def literal(self, name, terms):
        return self.spelling(name) + (f"({', '.join(terms)})" if terms else "")

    def spelling(self, name):
        return self.pick(name, name, ALIASES.get(name, name), name[0] + name[1:].upper())

    # ---- Claims and calls ----

    def claim(self, may_be_misshapen=False):
        name = self.pick(*self.topics)
        arity = ARITIES[name] + (may_be_misshapen and self.one_in(30))
        claim = {
            "predicate": self.spelling(name),
            "arguments": [self.pick(*PEOPLE) for _ in range(arity)],
            "polarity": self.pick("+", "+", "+", "+", "-"),
            "status": "verified",
            "source": "hr",
            "observed_at": RECENTLY,
        }
        if name in VALUES:
            claim["value"] = self.pick(*VALUES[name])
        if self.one_in(3):
            claim |= self.pick(
                {"status": self.pick("observed", "inferred", "hypothesized")},
                {"expires_at": self.pick(LONG_AGO, NOW, LATER)},
                {"observed_at": LONG_AGO, "source": "gossip"},
                {"value": self.pick(True, False)},
            )
        return claim

    def request(self):
        arguments = {
            "amount": self.pick(5, 0.1, 1, 50, "5", "5.0", 5, 0.1, True, None, "five"),
            "who": self.pick(*PEOPLE, *PEOPLE, None, ["ann"]),
            "people": self.several(lambda: self.pick(*PEOPLE), 1, 2, 3, 0),
            "path": self.pick(*PATHS),
        }
        if self.one_in(4):
            kept = self.pick(["path"], ["amount"], ["amount", "who", "path"])
            arguments = {name: arguments[name] for name in kept}
        return {
            "agent_id": "bot" if self.one_in(12) else "clerk",
            "tool": self.pick(*["pay"] * 6, "make_payment", "read"),
            "user": None if self.one_in(15) else self.pick("ann", "bob", "ANN"),
            "arguments": arguments,
            "claims": self.several(lambda: self.claim(may_be_misshapen=True), 0, 1, 2, 4),
            "now": NOW,
        }
