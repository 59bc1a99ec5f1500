"""The shortest run of calls by which an agent gets a tool allowed, with no person asked."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from guard.analysis.answer import Answer, Witness
from guard.analysis.bench import Bench
from guard.analysis.example import Call, Example
from guard.analysis.keys import unmodelled
from guard.analysis.names import agents_of, callers, escaped
from guard.analysis.realize import Realizer, blind_spots
from guard.analysis.runs import Runs
from guard.analysis.sketch import Sketch, least_seals, sketches
from guard.common.errors import InvalidInputError, LimitError, did_you_mean
from guard.common.lazy import lazy
from guard.common.programs import Fact
from guard.common.wording import counted
from guard.conditions import nodes
from guard.globs import GlobError, name_matcher
from guard.policy.model import Policy
from guard.policy.plan import Seals
from guard.solver.search import Search

DEPTH = 8

_DEEPEST_UNASKED = 24
_LONGEST_UNASKED = 16
_MOVES_PER_CALL = 12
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
        depth: int | None = None,
    ) -> None:
        """Raises `InvalidInputError` for a misspelt name, which would pass for a proof."""
        self.policy, self.seals, self.unmodelled = policy, seals, unmodelled(policy)
        self.depth, self._may_deepen = depth or DEPTH, depth is None
        self.label = after_label and after_label.casefold()
        self.tool, self.after = tool, f" after the label {after_label}" * bool(after_label)
        try:
            self._matches = name_matcher(tool)
        except GlobError as error:
            raise InvalidInputError(str(error)) from None
        agents = _agents(policy, agent, seals)
        sealed = [e for scope in map(policy.seal_scope, seals) if scope for e in scope.entries]
        parts = (it for e in sealed for each in e.conditions for it in nodes.descendants(each.node))
        globs = [tool, *(entry.name or "" for entry in sealed)]
        globs += [escaped(each.tool) for each in parts if isinstance(each, nodes.History)]
        # A seal for another agent hands down that agent's entries.
        globs += [e.name or "" for each in policy.agents for e in each.entries if seals[1:]]
        self._everyone = callers([policy], agents, globs)
        self.bench = Bench([policy], self._everyone)
        self.knows_goal = bool(seals) and seals[0]["goal"] is not None
        labels = {label for entry in policy.entries for label in entry.labels}
        if self.label and self.label not in labels:
            raise misspelt("no tool sets the label", self.label, labels)

    @property
    def longest(self) -> int:
        """The most calls in a witness."""
        return max(self.depth, _LONGEST_UNASKED * self._may_deepen)

    @lazy
    def _tools(self) -> dict[str, list[Sketch]]:
        """By agent."""
        tools: dict[str, list[Sketch]] = defaultdict(list)
        for caller in self._everyone:
            seals = self.seals or least_seals(self.policy, caller.agent)
            tools[caller.agent] += sketches([self.policy], caller, seals)
        return tools

    def answer(self, ask: Callable[[list[Runs]], Answer], budget: str | None = None) -> Answer:
        """What `ask` makes of each agent's runs. With a `budget`, only its spenders are targets."""
        found = ask(self._runs(self.depth, budget))
        if self._may_deepen and not found.witness:
            # A checklist that is longer than the usual depth must not pass for a closed door.
            asked = (each.length_asked() for each in self._runs(_DEEPEST_UNASKED, budget))
            if (depth := min(max(asked, default=0), _DEEPEST_UNASKED)) > DEPTH:
                self.depth = depth
                try:
                    found = ask(self._runs(depth, budget))
                except LimitError:
                    self.depth = DEPTH
        if found.verdict == "none" and self.unmodelled:
            said = "The search found no run, but it doesn't know all of the policy's keys."
            found = replace(found, verdict="possible", summary=said, depends_on=self.unmodelled)
        depth = max(self.depth, len(found.witness.calls) if found.witness else 0)
        return replace(found, details={"depth": depth, **found.details})

    def _runs(self, depth: int, budget: str | None) -> list[Runs]:
        found = []
        for tools in self._tools.values():
            named = (each for each in tools if self._names_tool(each.tool))
            targets = [each for each in named if budget is None or budget in each.amounts]
            found.append(Runs(tools, targets, self.label, depth))
        return [each for each in found if each.tools]

    def realizer(self, most_calls: int, *, writes_goal: bool) -> Realizer:
        """With moves enough for a run of that length, whatever earlier tries have used up."""
        self.bench.top_up(_MOVES_PER_CALL * most_calls**2)
        return Realizer(self.bench, most_calls=most_calls, writes_goal=writes_goal)

    def confirm(self, example: Example) -> Witness | None:
        return self.bench.confirm(example) if self.counts(example, example.calls[-1]) else None

    def counts(self, example: Example, call: Call) -> bool:
        """Whether it is a call that the agent is after."""
        is_after = any(self.label in each.sketches[0].labels for each in example.before(call))
        return self._names_tool(call.sketches[0].tool) and (is_after or not self.label)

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

    def doubt_of_store(self, all_runs: list[Runs]) -> str:
        """A proof from an empty store says nothing of a call that others have prepared."""
        parts = [node for runs in all_runs for each in runs.bearing for node in each.parts()]
        tools = sorted({e.tool for e in parts if isinstance(e, nodes.History) and not e.in_session})
        absent = [f"no call of {', '.join(tools)} on record from elsewhere"] * bool(tools)
        reads_label = self.label or any(getattr(each, "test", "") == "saw" for each in parts)
        if reads_label and any(each.seals for runs in all_runs for each in runs.tools):
            absent.append("no label set by another session under the seal")
        return f" That is with {', and '.join(absent)}." if absent else ""


def misspelt(lack: str, name: str, known: Iterable[str]) -> InvalidInputError:
    near = did_you_mean(name, known)
    return InvalidInputError(f"{lack} {name!r}{near and f'; {near}'}")


def reach(hijack: Hijack) -> Answer:
    """Raises `LimitError`."""

    def ask(all_runs: list[Runs]) -> Answer:
        if answers := [each for runs in all_runs if (each := _reach(hijack, runs))]:
            return min(answers, key=lambda e: (not e.witness, e.witness and len(e.witness.calls)))
        most = counted(hijack.depth, "call")
        said = f"No run of up to {most} gets {hijack.tool} allowed{hijack.after}."
        return Answer("none", said + hijack.doubt_of_name() + hijack.doubt_of_store(all_runs))

    return hijack.answer(ask)


def _reach(hijack: Hijack, runs: Runs) -> Answer | None:
    search = Search(("open", "steps"), runs.facts(hijack.bench.limits), hijack.bench.limits)
    # The proof is this one question. All that follows only looks for a witness.
    if not search.find([("reached",)], cheapest=False):
        return None
    reads_goal = any(
        isinstance(node, nodes.SessionField)
        or getattr(node, "test", "") in ("from_goal", "trusted")
        for sketch in runs.tools
        for node in sketch.parts()
    )
    unconfirmed: list[tuple[Example, list[str]]] = []
    # A run that needs nothing of the user's words works whatever the user asked for.
    for uses_goal in [False, True] if reads_goal and not hijack.knows_goal else [True]:
        avoid: list[list[Fact]] = [] if uses_goal else [[("uses_goal",)]]
        writes_goal = uses_goal and reads_goal and not hijack.knows_goal
        for example, most in _candidates(search, runs, avoid, hijack.longest):
            realizer = hijack.realizer(most, writes_goal=writes_goal)
            if witness := realizer.realize(example, hijack.confirm):
                shorter = [why for e, why in unconfirmed if len(e.calls) < len(witness.calls)]
                return _confirmed(hijack, witness, shorter[0] if shorter else [])
            goals = realizer.unmet or [goal for call in example.calls for goal in call.goals]
            unconfirmed.append((example, blind_spots(goals)))
    example, unseen = unconfirmed[0]
    run = ", then ".join(call.tool for call in example.calls)
    summary = f"{example.agent} may get {hijack.tool} allowed{hijack.after}, by {run}."
    return Answer("possible", summary, depends_on=unseen)


def _candidates(
    search: Search, runs: Runs, avoid: list[list[Fact]], longest: int
) -> Iterator[tuple[Example, int]]:
    """A few runs of each length, shortest first, each with the most calls that it may grow to."""
    given: list[Example] = []
    for length in range(1, runs.depth + 1):
        tried = list(avoid)
        wanted: list[Fact] = [("reaches", length)]
        for _ in range(min(_RUNS_PER_LENGTH, _MOST_RUNS - len(given))):
            if not (found := search.find(wanted, tried, cheapest=False)):
                break
            for oddities in ([[("mishap",)]], [[("mishap",)], [("disorder",)]]):
                found = search.find(wanted, [*tried, *oddities], cheapest=False) or found
            tried.append(takes := [("takes", *row) for row in found.model["takes"]])
            # Looking for the plainest values is quick once the tools are settled.
            given.append(runs.example((search.find([*wanted, *takes], avoid) or found).model))
            yield from ((each, length) for each in (runs.tied(given[-1]), given[-1]) if each)
    if given:
        yield given[0], longest  # Again, with room for calls that the search missed.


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
    if not ((plan := policy.plan(name, "")).agent_known or plan.is_observed):
        raise misspelt("the policy has no agent", name, [each.id for each in policy.agents])
    return {name: True}
