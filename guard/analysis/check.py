"""What is dead, idle or unguarded in one policy, and whose word each tool rests on."""

import re
from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from datetime import datetime
from typing import Any

from guard.analysis import terms
from guard.analysis.answer import Answer, Witness, named
from guard.analysis.bench import Bench
from guard.analysis.cover import bounds_approval
from guard.analysis.example import Example, passing_goals
from guard.analysis.flags import ConstraintTest, Flag
from guard.analysis.keys import unmodelled
from guard.analysis.lookups import needed, needs_a_call
from guard.analysis.names import callers
from guard.analysis.realize import Realizer, blind_spots, call_in
from guard.analysis.seals import sealed_callers
from guard.analysis.sketch import Sketch, least_seals, lifted, sketches, worlds
from guard.analysis.waivers import Finding, apply_waivers, name_of
from guard.common.wording import counted
from guard.conditions import nodes
from guard.conditions.nodes import Node
from guard.policy.entry import Condition
from guard.policy.model import Policy
from guard.policy.spec.sources import SourceSpec
from guard.solver.search import Search

_MOST_CALLS = 8
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WRITES = frozenset(
    """add append apply approve assign bash book buy cancel change charge close commit create
    delete deploy disable drop edit enable erase exec execute export grant insert install invite
    issue kill merge modify move pay post publish purge push put refund remove rename reschedule
    reserve reset restart revoke run save schedule sell send set share shell submit transfer
    truncate update upload wire withdraw write""".split()  # noqa: SIM905
)
_READS = frozenset(
    "can check describe fetch find get is list lookup query read search show view".split()  # noqa: SIM905
)


def check(policy: Policy, now: datetime) -> Answer:
    """Raises `LimitError`."""
    checker = _Checker(policy)
    found = [*checker.dead_tools(), *checker.idle_conditions(), *checker.unguarded_writes()]
    findings, waived = apply_waivers(policy, [*found, *checker.conflicts(now)])
    if checker.unmodelled:
        said = "There may be other findings: the search doesn't know all of the policy's keys."
        findings.append(Answer("possible", said, None, checker.unmodelled, _about("unmodelled")))
    details = {
        "waived": [each.to_dict() for each in waived],
        "lies": [each.to_dict() for each in checker.lies()],
    }
    beside = f", apart from {len(waived)} waived" * bool(waived)
    if not findings:
        return Answer("none", f"No findings{beside}.", details=details, findings=())
    is_sure = any(each.verdict == "confirmed" for each in findings)
    summary = f"{counted(len(findings), 'finding')}{beside}."
    unseen = named(name for each in findings for name in each.depends_on)
    return Answer("confirmed" if is_sure else "possible", summary, None, unseen, details, findings)


class _Checker:
    def __init__(self, policy: Policy) -> None:
        everyone = callers([policy])
        self._policy, self.bench = policy, Bench([policy], everyone)
        self.unmodelled = unmodelled(policy)
        self._tools = [sketches([policy], e, least_seals(policy, e.agent))[0] for e in everyone]
        self._passable = [e for e in self._tools if self._matter(e).find([("passable",)])]
        self._dead = self._find_dead()

    def dead_tools(self) -> Iterator[Finding]:
        for sketch in self._dead:
            said = f"{_who(sketch)} can never be allowed, even with an approval."
            yield _of_tool("never_allowed", sketch, self._proved(said))

    def idle_conditions(self) -> Iterator[Finding]:
        """Each can go alone. Two that say the same are both listed, and one must stay."""
        used: set[Condition] = set()
        sealed = (sketches([self._policy], *each)[0] for each in sealed_callers([self._policy]))
        for sketch in (*self._tools, *sealed):
            for each in (each for each in sketch.numbers if each not in used):
                if sketch in self._dead or any(self._matters(it, each) for it in _views(sketch)):
                    used.add(each)
        owners = {
            entry: [e.id, entry.name or ""] for e in self._policy.agents for entry in e.entries
        }
        for entry in self._policy.entries:
            for each in (each for each in entry.conditions if each not in used):
                answer = self._proved(f"No decision depends on the {each.kind} `{each.subject}`.")
                own = each.id or f"{each.kind} {each.node}"
                about = _about("never_matters", *owners.get(entry, ["default"]), own)
                yield Finding(replace(answer, details=about | {"at": each.at}), each.path)

    def unguarded_writes(self) -> Iterator[Finding]:
        for sketch in filter(_may_write, self._passable):
            search, _ = self._lying(sketch)
            if not (found := search.find([("allows", 0)], [[("leans",)]])):
                continue
            witness, unseen = self._witness(sketch, found.model, set(), alone=True)
            said = (
                f"{_who(sketch)} {'is' if witness else 'may be'} allowed with no evidence at all."
            )
            answer = Answer("confirmed" if witness else "possible", said, witness, unseen)
            yield _of_tool("needs_no_evidence", sketch, answer)

    def conflicts(self, now: datetime) -> Iterator[Finding]:
        for ground in self.bench.conflicts(self.bench.policies[0], now):
            claim = self._policy.vocabulary.write(ground)
            said = f"The standing claims conflict over {claim}."
            yield Finding(Answer("confirmed", said, details=_about("conflict", claim)), None)

    def lies(self) -> Iterator[Answer]:
        for sketch in self._passable:
            search, sources = self._lying(sketch)
            if not (found := search.best([("allows", 0)])):
                continue
            liars = sorted(sources[at] for (at,) in found.model.get("lies", ()))
            witness, unseen = self._witness(sketch, found.model, set(liars), alone=False)
            said = f"{_who(sketch)} needs the word of {' and '.join(liars) or 'no source'}."
            about = {"agent_id": sketch.caller.agent, "tool": sketch.tool, "sources": liars}
            yield Answer("confirmed" if witness else "possible", said, witness, unseen, about)

    def _find_dead(self) -> list[Sketch]:
        """A tool that an entry denies outright is meant to be dead, unless that voids a grant."""
        alive = {entry for sketch in self._passable for entry in sketch.entries}
        return [
            sketch
            for sketch in self._tools
            if sketch not in self._passable
            and (granting := {each for each in sketch.entries if each.can_grant})
            and (
                any(each.name for each in granting - alive)
                or not any(each.always_denies for each in sketch.entries)
            )
        ]

    def _proved(self, said: str) -> Answer:
        return Answer("possible" if self.unmodelled else "confirmed", said, None, self.unmodelled)

    def _matters(self, sketch: Sketch, condition: Condition) -> bool:
        if self._matter(sketch).find([("matters", sketch.numbers[condition])]):
            return True
        return bounds_approval(self.bench, sketch, condition)

    def _matter(self, sketch: Sketch) -> Search:
        less = [fact for fact in sketch.facts if fact[0] != "condition"]
        facts = [*lifted(sketch.unknowns.facts(), 0), *worlds(0, {0: sketch.facts, 1: less})]
        return self.bench.search(facts, "matter")

    def _lying(self, sketch: Sketch) -> tuple[Search, list[str]]:
        policy, unknowns = self._policy, sketch.unknowns
        numbers: dict[str, int] = defaultdict(lambda: len(numbers))
        sources: dict[str, int] = defaultdict(lambda: len(sources))
        facts = [*lifted(unknowns.facts(), 0), *worlds(0, {0: sketch.facts})]
        for atom, node in unknowns.things.items():
            if isinstance(node, nodes.Claim):
                facts.append(("predicate_of", atom, numbers[node.predicate]))
            elif isinstance(node, nodes.Provenance) and terms.may_be_empty(node.operand):
                facts.append(("may_be_empty", atom))
        for leaf, test in unknowns.tests.items():
            claims = (each for each in needed(test) if isinstance(each, nodes.Claim))
            facts += [("needs_claim", leaf, numbers[each.predicate]) for each in claims]
            facts += [("needs_more", leaf, each) for each in sorted(_needs_more(test))]
        read = {each for name in numbers for each in policy.rules.beneath(name)}
        for name in sorted(read):
            facts += [("speaks_for", sources[each], numbers[name]) for each in self._speakers(name)]
            arity = policy.vocabulary.arities.get(name, 0)
            if policy.standing.matching(name, (None,) * arity):
                facts.append(("stands_for", numbers[name]))
        for at, rule in enumerate(r for r in policy.rules.rules if r.conclusion.predicate in read):
            facts.append(("rule_gives", at, numbers[rule.conclusion.predicate]))
            facts += [("rule_needs", at, numbers[each.predicate]) for each in rule.premises]
        return self.bench.search(facts, "lies"), list(sources)

    def _speakers(self, predicate: str) -> dict[str, str | None]:
        """Who is believed about a predicate, each with the `source` that its claims carry."""
        policy, vocabulary = self._policy, self._policy.vocabulary
        if (declared := vocabulary.declarations.get(predicate)) and declared.sources is not None:
            return {source: source for source in sorted(declared.sources)}
        routes = policy.spec.evidence_routes.items()
        own = [route for name, route in routes if vocabulary.predicate(name) == predicate]
        names = [f"the route {each.label}" for each in own]
        names += ["the standing world"] * isinstance(policy.spec.world_state, SourceSpec)
        is_hosts = not names and predicate not in policy.rules.derived
        return dict.fromkeys([*names, *["the host"] * is_hosts])

    def _witness(
        self, sketch: Sketch, model: Any, liars: set[str], *, alone: bool
    ) -> tuple[Witness | None, list[str]]:
        def sources(predicate: str) -> list[str | None]:
            return [source for name, source in self._speakers(predicate).items() if name in liars]

        call = call_in(model, 0, [sketch], list(passing_goals([sketch])))
        self.bench.top_up()
        most = 1 if alone else _MOST_CALLS
        realizer = Realizer(self.bench, most_calls=most, writes_goal=not alone, liars=sources)
        witness = realizer.realize(Example([call], sketch.seals), self.bench.confirm)
        return witness, [] if witness else blind_spots(realizer.unmet or call.goals)


def _may_write(sketch: Sketch) -> bool:
    """A policy doesn't say what a tool does, so this goes by its name and by whether it spends."""
    verbs = [w for w in map(str.lower, _WORD.findall(sketch.tool)) if w in _WRITES | _READS]
    is_unnamed = "tool" not in sketch.caller.known and not verbs
    sounds_so = is_unnamed or (bool(verbs) and verbs[0] in _WRITES)
    return bool(sketch.totals) or (sounds_so and not any(map(_only_selects, sketch.flags.values())))


def _only_selects(test: Flag) -> bool:
    if not isinstance(test, ConstraintTest) or test.kind != "sql":
        return False
    return test.settings["verbs"] == ["SELECT"] and not test.settings["functions"]


def _who(sketch: Sketch) -> str:
    is_class = "tool" not in sketch.caller.known
    return f"{'A tool such as ' * is_class}{sketch.tool} by {sketch.caller.agent}"


def _views(sketch: Sketch) -> Iterator[Sketch]:
    """As it is, and with all enforced, since nothing that is observed matters till then."""
    yield sketch
    if any("observed" in fact[1:] for fact in sketch.facts):
        enforced = copy(sketch)
        enforced.facts, enforced.observed = [*sketch.facts, ("enforce_all",)], set()
        yield enforced


def _needs_more(test: Node) -> set[str]:
    """The outcomes that take an earlier call, or some words in the user's goal."""
    goals = [each for each in nodes.descendants(test) if str(each) == "session.goal"]
    truth = terms.measured(test, dict.fromkeys(goals, "")) if goals else None
    return {*needs_a_call(test), *[str(not truth).lower()] * (truth is not None)}


def _of_tool(code: str, sketch: Sketch, answer: Answer) -> Finding:
    """A class of names goes by its globs, since the name that stands for it may vary."""
    caller, entries = sketch.caller, sketch.plan.entries
    agents = sorted({each.id for each in sketch.policy.agents if each.matches(caller.agent)})
    tools = sorted({each.name or "default" for each in entries})
    agent = caller.agent if "agent" in caller.known else "+".join(agents) or "unknown"
    tool = sketch.tool if "tool" in caller.known else "+".join(tools) or "unknown"
    about = _about(code, agent, tool) | {"agent_id": caller.agent, "tool": sketch.tool}
    at, path = next(((each.at, each.path) for each in entries if each.can_grant), (None, None))
    return Finding(replace(answer, details=about | {"at": at}), path)


def _about(code: str, *parts: str) -> dict[str, Any]:
    name = name_of(code, *parts) if parts else None
    return {"code": code, "name": name, "agent_id": None, "tool": None, "at": None}
