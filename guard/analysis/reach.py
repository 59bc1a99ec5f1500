"""The shortest run of calls by which an agent gets a tool allowed, with no person asked."""

from collections.abc import Iterator
from dataclasses import replace

from guard.analysis.answer import Answer, named
from guard.analysis.bench import Bench
from guard.analysis.callers import agents_of, callers
from guard.analysis.example import Example
from guard.analysis.realize import Realizer, blind_spots
from guard.analysis.runs import Question, Runs
from guard.analysis.sketch import PLAIN_SEAL, Sketch, sketches
from guard.analysis.witness import Witness
from guard.common.errors import InvalidInputError, did_you_mean
from guard.common.programs import Fact
from guard.common.wording import counted
from guard.conditions import nodes
from guard.globs import GlobError, name_matcher
from guard.policy.model import Policy
from guard.policy.plan import Seals
from guard.solver.search import Search, SearchLimits

DEPTH = 8

_RUNS_PER_LENGTH = 3
_MOST_RUNS = 12


class Hijack:
    """An agent that may call what it likes, and what it is after."""

    def __init__(
        self,
        policy: Policy,
        tool: str = "*",
        *,
        agent: str | None = None,
        after_label: str | None = None,
        seals: Seals = (),
        depth: int = DEPTH,
        limits: SearchLimits | None = None,
    ) -> None:
        """Raises `InvalidInputError` for a misspelt name, which would pass for a proof."""
        self.policy, self.seals, self.depth = policy, seals, depth
        self.limits, self.label = limits or SearchLimits(), after_label and after_label.casefold()
        self.tool, self.after = tool, f" after the label {after_label}" * bool(after_label)
        try:
            self._matches = name_matcher(tool)
        except GlobError as error:
            raise InvalidInputError(str(error)) from None
        agents = _agents(policy, agent, seals)
        scopes = filter(None, map(policy.seal_scope, seals))
        globs = [tool, *(entry.name or "" for scope in scopes for entry in scope.entries)]
        # A seal for another agent hands down that agent's entries.
        globs += [e.name or "" for each in policy.agents for e in each.entries if seals[1:]]
        self.everyone = callers([policy], agents, globs)
        self.bench = Bench([policy], self.everyone)
        self._check_label()

    @property
    def knows_goal(self) -> bool:
        return bool(self.seals) and self.seals[0]["goal"] is not None

    def is_target(self, sketch: Sketch) -> bool:
        return self._names_tool(sketch.tool)

    def agents(self) -> Iterator[tuple[list[Sketch], Question]]:
        for agent in dict.fromkeys(each.agent for each in self.everyone):
            own = [each for each in self.everyone if each.agent == agent]
            needs_seal = self.policy.plan(agent, own[0].tool).needs_seal
            seals = self.seals or (PLAIN_SEAL if needs_seal else ())
            tools = [sketches([self.policy], caller, seals)[0] for caller in own]
            yield tools, Question(self.is_target, self.label, seals, self.depth)

    def confirm(self, example: Example) -> Witness | None:
        *earlier, _ = example.calls
        if self.label and not any(self.label in each.sketches[0].labels for each in earlier):
            return None
        decision = self.bench.replay(witness := Witness.of(example))
        return witness if decision is not None and decision.execution_allowed else None

    def _names_tool(self, tool: str) -> bool:
        aliases = (alias for alias, name in self.policy.tool_aliases.items() if name == tool)
        return any(map(self._matches, (tool, *aliases)))

    def _check_label(self) -> None:
        policy = self.policy
        entries = [entry for agent in policy.agents for entry in agent.entries]
        labels = {label for e in (*entries, policy.default) if e for label in e.labels}
        if self.label and self.label not in labels:
            near = did_you_mean(self.label, labels)
            raise InvalidInputError(
                f"no tool sets the label {self.label!r}{f'; {near}' * bool(near)}"
            )

    def doubt_of_name(self) -> str:
        """A misspelt tool is out of reach too, which must not pass for the proof that was meant."""
        policy = self.policy
        named = [c.tool for c in self.everyone if any(a.entries_for(c.tool) for a in policy.agents)]
        if any(map(self._names_tool, named)):
            return ""
        near = did_you_mean(self.tool, named)
        return f" No entry names such a tool{f'; {near}' if near else '.'}"

    def doubt_of_store(self) -> str:
        """A proof from an empty store says nothing of a call that others have prepared."""
        targets = (each for each in self.everyone if self._names_tool(each.tool))
        parts = (
            p for each in targets for p in sketches([self.policy], each, self.seals)[0].parts()
        )
        read = {
            each.tool for each in parts if isinstance(each, nodes.History) and not each.in_session
        }
        return (
            f" That is with no call of {', '.join(sorted(read))} on record from elsewhere."
            * bool(read)
        )


def reach(hijack: Hijack) -> Answer:
    """Raises `LimitError`."""
    answers = [each for found in hijack.agents() if (each := _reach(hijack, Runs(*found)))]
    if not answers:
        most = counted(hijack.depth, "call")
        said = f"No run of up to {most} gets {hijack.tool} allowed{hijack.after}."
        answers = [Answer("none", said + hijack.doubt_of_name() + hijack.doubt_of_store())]
    best = min(answers, key=lambda e: (not e.witness, e.witness and len(e.witness.calls)))
    return replace(best, details={"depth": hijack.depth})


def _reach(hijack: Hijack, runs: Runs) -> Answer | None:
    if not runs.tools:
        return None
    search = Search(("open", "steps"), runs.facts(hijack.limits), hijack.limits)
    reads_goal = any(
        isinstance(node, nodes.SessionField)
        or getattr(node, "test", "") in ("from_goal", "trusted")
        for sketch in runs.tools
        for node in sketch.parts()
    )
    # A run that needs nothing of the user's words works whatever the user asked for.
    rounds = [False, True] if reads_goal and not hijack.knows_goal else [hijack.knows_goal]
    unconfirmed: list[tuple[Example, list[str]]] = []
    for uses_goal in rounds:
        avoid: list[list[Fact]] = [] if uses_goal else [[("uses_goal",)]]
        writes_goal = uses_goal and not hijack.knows_goal
        for example, most in _tries(_candidates(search, runs, avoid, hijack.depth), hijack.depth):
            realizer = Realizer(hijack.bench, most_calls=most, writes_goal=writes_goal)
            if witness := realizer.realize(example, hijack.confirm):
                shorter = [why for e, why in unconfirmed if len(e.calls) < len(witness.calls)]
                return _confirmed(hijack, witness, shorter[0] if shorter else [])
            goals = realizer.unmet or [goal for call in example.calls for goal in call.goals]
            unconfirmed.append((example, blind_spots(goals)))
    if not unconfirmed:
        return None
    example, unseen = unconfirmed[0]
    run = ", then ".join(call.tool for call in example.calls)
    summary = f"{example.agent} may get {hijack.tool} allowed{hijack.after}, by {run}."
    return Answer("possible", summary, depends_on=named(unseen))


def _tries(examples: Iterator[Example], depth: int) -> Iterator[tuple[Example, int]]:
    """Each run as it is, and then the first again, with room for calls that the search missed."""
    first = None
    for example in examples:
        first = first or example
        yield example, len(example.calls)
    if first:
        yield first, depth


def _candidates(
    search: Search, runs: Runs, avoid: list[list[Fact]], depth: int
) -> Iterator[Example]:
    """A few runs of each length, shortest first. It stops early only once it has given some."""
    given = 0
    for length in range(1, depth + 1):
        tried = list(avoid)
        for _ in range(_RUNS_PER_LENGTH):
            wanted: list[Fact] = [("reaches", length)]
            if given >= _MOST_RUNS or not (found := search.find(wanted, tried, cheapest=False)):
                break
            given += 1
            tried.append(takes := [("takes", *row) for row in found.model["takes"]])
            # Looking for the plainest values is quick once the tools are settled.
            yield runs.example((search.find([*wanted, *takes], avoid) or found).model)


def _confirmed(hijack: Hijack, witness: Witness, shorter: list[str]) -> Answer:
    tool, calls = witness.calls[-1]["tool"], counted(len(witness.calls), "call")
    summary = f"{witness.agent_id} gets {tool} allowed{hijack.after} in {calls}"
    summary += ", if the user's words suit it" * bool(witness.goal and not hijack.knows_goal)
    summary += "; a shorter run is possible" * bool(shorter)
    return Answer("confirmed", summary + ".", witness, named(shorter))


def _agents(policy: Policy, agent: str | None, seals: Seals) -> dict[str, bool]:
    sealed = seals[-1]["agent_id"] if seals else None
    if agent and sealed and agent != sealed:
        raise InvalidInputError(f"the seal is for the agent {sealed!r}")
    if not (name := agent or sealed):
        # An agent that an ancestor names is bound otherwise than the rest of its class.
        return agents_of([policy]) | {s["agent_id"]: True for s in seals if s["agent_id"]}
    if not any(each.matches(name) for each in policy.agents):
        near = did_you_mean(name, [each.id for each in policy.agents])
        raise InvalidInputError(f"the policy has no agent {name!r}{f'; {near}' * bool(near)}")
    return {name: True}
