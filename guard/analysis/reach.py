"""The shortest run of calls by which an agent gets a tool allowed, with no person asked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from guard.analysis.answer import Answer, Witness
from guard.analysis.bench import Bench
from guard.analysis.example import Example
from guard.analysis.names import agents_of, callers
from guard.analysis.realize import Realizer, blind_spots
from guard.analysis.runs import Runs
from guard.analysis.sketch import Sketch, least_seals, sketches
from guard.common.errors import InvalidInputError, did_you_mean
from guard.common.lazy import lazy
from guard.common.programs import Fact
from guard.common.wording import counted
from guard.conditions import nodes
from guard.globs import GlobError, name_matcher
from guard.policy.model import Policy
from guard.policy.plan import Seals
from guard.solver.search import Search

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
    ) -> None:
        """Raises `InvalidInputError` for a misspelt name, which would pass for a proof."""
        self.policy, self.seals, self.depth = policy, seals, depth
        self.label = after_label and after_label.casefold()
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
        self._everyone = callers([policy], agents, globs)
        self.bench = Bench([policy], self._everyone)
        self.knows_goal = bool(seals) and seals[0]["goal"] is not None
        labels = {label for entry in policy.entries for label in entry.labels}
        if self.label and self.label not in labels:
            raise misspelt("no tool sets the label", self.label, labels)

    @lazy
    def _tools(self) -> dict[str, list[Sketch]]:
        """By agent."""
        tools: dict[str, list[Sketch]] = defaultdict(list)
        for caller in self._everyone:
            seals = self.seals or least_seals(self.policy, caller.agent)
            tools[caller.agent] += sketches([self.policy], caller, seals)
        return tools

    def runs(self, budget: str | None = None) -> Iterator[Runs]:
        """For each agent that has any. With a `budget`, only its spenders are targets."""
        for tools in self._tools.values():
            named = (each for each in tools if self._names_tool(each.tool))
            targets = [each for each in named if budget is None or budget in each.amounts]
            if (runs := Runs(tools, targets, self.label, self.depth)).tools:
                yield runs

    def confirm(self, example: Example) -> Witness | None:
        is_after = any(self.label in each.sketches[0].labels for each in example.calls[:-1])
        return self.bench.confirm(example) if is_after or not self.label else None

    def _names_tool(self, tool: str) -> bool:
        aliases = (alias for alias, name in self.policy.tool_aliases.items() if name == tool)
        return any(map(self._matches, (tool, *aliases)))

    def doubt_of_name(self) -> str:
        """A misspelt tool is out of reach too, which must not pass for the proof that was meant."""
        agents = self.policy.agents
        named = [c.tool for c in self._everyone if any(a.entries_for(c.tool) for a in agents)]
        if any(map(self._names_tool, named)):
            return ""
        near = did_you_mean(self.tool, named)
        return f" No entry names such a tool{f'; {near}' if near else '.'}"

    def doubt_of_store(self) -> str:
        """A proof from an empty store says nothing of a call that others have prepared."""
        targets = (e for e in chain(*self._tools.values()) if self._names_tool(e.caller.tool))
        lookups = (node for each in targets for node in each.parts() if type(node) is nodes.History)
        read = ", ".join(sorted({each.tool for each in lookups if not each.in_session}))
        return read and f" That is with no call of {read} on record from elsewhere."


def misspelt(lack: str, name: str, known: Iterable[str]) -> InvalidInputError:
    near = did_you_mean(name, known)
    return InvalidInputError(f"{lack} {name!r}{near and f'; {near}'}")


def reach(hijack: Hijack) -> Answer:
    """Raises `LimitError`."""
    answers = [each for runs in hijack.runs() if (each := _reach(hijack, runs))]
    if not answers:
        most = counted(hijack.depth, "call")
        said = f"No run of up to {most} gets {hijack.tool} allowed{hijack.after}."
        answers = [Answer("none", said + hijack.doubt_of_name() + hijack.doubt_of_store())]
    best = min(answers, key=lambda e: (not e.witness, e.witness and len(e.witness.calls)))
    return replace(best, details={"depth": hijack.depth})


def _reach(hijack: Hijack, runs: Runs) -> Answer | None:
    search = Search(("open", "steps"), runs.facts(hijack.bench.limits), hijack.bench.limits)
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
        for example, most in _candidates(search, runs, avoid, hijack.depth):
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
    return Answer("possible", summary, depends_on=unseen)


def _candidates(
    search: Search, runs: Runs, avoid: list[list[Fact]], depth: int
) -> Iterator[tuple[Example, int]]:
    """A few runs of each length, shortest first, each with the most calls that it may grow to."""
    given: list[Example] = []
    for length in range(1, depth + 1):
        tried = list(avoid)
        for _ in range(min(_RUNS_PER_LENGTH, _MOST_RUNS - len(given))):
            wanted: list[Fact] = [("reaches", length)]
            if not (found := search.find(wanted, tried, cheapest=False)):
                break
            tried.append(takes := [("takes", *row) for row in found.model["takes"]])
            # Looking for the plainest values is quick once the tools are settled.
            given.append(runs.example((search.find([*wanted, *takes], avoid) or found).model))
            yield given[-1], len(given[-1].calls)
    if given:
        yield given[0], depth  # Again, with room for calls that the search missed.


def _confirmed(hijack: Hijack, witness: Witness, shorter: list[str]) -> Answer:
    tool, calls = witness.calls[-1]["tool"], counted(len(witness.calls), "call")
    summary = f"{witness.agent_id} gets {tool} allowed{hijack.after} in {calls}"
    summary += ", if the user's words suit it" * bool(witness.goal and not hijack.knows_goal)
    summary += "; a shorter run is possible" * bool(shorter)
    return Answer("confirmed", summary + ".", witness, shorter)


def _agents(policy: Policy, agent: str | None, seals: Seals) -> dict[str, bool]:
    sealed = seals[-1]["agent_id"] if seals else None
    if agent and sealed and agent != sealed:
        raise InvalidInputError(f"the seal is for the agent {sealed!r}")
    if not (name := agent or sealed):
        # An agent that an ancestor names is bound otherwise than the rest of its class.
        return agents_of([policy]) | {s["agent_id"]: True for s in seals if s["agent_id"]}
    if not any(each.matches(name) for each in policy.agents):
        raise misspelt("the policy has no agent", name, [each.id for each in policy.agents])
    return {name: True}
