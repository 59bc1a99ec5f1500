"""Whether a new policy treats any call more leniently than an old one."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from guard.analysis.answer import Answer, Outcome, Witness, named
from guard.analysis.bench import Bench
from guard.analysis.cover import Cover
from guard.analysis.drift import drift_between, read_by_seals
from guard.analysis.example import Call, Example, Goal
from guard.analysis.keys import eased_settings, unmodelled
from guard.analysis.names import Caller, callers
from guard.analysis.realize import Realizer, call_in
from guard.analysis.sketch import PLAIN_SEAL, Sketch, lifted, sketches, worlds
from guard.analysis.terms import Total, key_of
from guard.claims.vocabulary import Ground
from guard.common.errors import LimitError
from guard.common.lazy import lazy
from guard.common.programs import Fact, Model
from guard.common.wording import counted
from guard.conditions import nodes
from guard.policy.model import Policy
from guard.solver.search import Search
from guard.testing.load import DEFAULT_START

_MODELS_TRIED = 8
_MOST_CALLS = 12
_LENIENT = [("lenient",)]


def diff(old: Policy, new: Policy, *, reads_files: bool = True) -> Answer:
    """Raises `LimitError`. Without `reads_files`, nothing that a policy names is opened or run."""
    comparison = _Comparison(old, new, reads_files)
    findings = [each for caller in comparison.everyone if (each := comparison.compare(caller))]
    findings += comparison.unsearched()
    findings.sort(key=lambda each: -_leniency(each.witness.outcome) if each.witness else 1)
    if not findings:
        return Answer("none", "The new policy treats no call more leniently.", findings=())
    unseen = named(name for each in findings for name in each.depends_on)
    return replace(findings[0], depends_on=unseen, details={}, findings=findings)


class _Comparison:
    def __init__(self, old: Policy, new: Policy, reads_files: bool) -> None:
        self._policies = old, new
        self.everyone = callers(self._policies)
        self._drift = drift_between(old, new, self.everyone, reads_files=reads_files)
        self._bench = Bench(self._policies, self.everyone, reads_files=reads_files)

    def unsearched(self) -> Iterator[Answer]:
        """The differences that belong to no one call."""
        old, new = self._policies
        about = {"agent_id": None, "tool": None}
        for key in eased_settings(old, new):
            summary = f"The change to `{key}` may let through a call that was refused."
            yield Answer("possible", summary, None, [f"`{key}`"], about)
        if unseen := list(read_by_seals(old, new, self._drift)):
            summary = "A seal's own conditions may let through a call that they refused."
            yield Answer("possible", summary, None, named(unseen), about)
        # An unknown key that both policies have may still give another change a new meaning.
        if old.digest != new.digest and (unseen := unmodelled(old) + unmodelled(new)):
            summary = "The policies differ, and use a key that the analysis doesn't model."
            yield Answer("possible", summary, None, named(unseen), about)

    def compare(self, caller: Caller) -> Answer | None:
        old, new = pair = sketches(self._policies, caller, drift=self._drift)
        about = {"agent_id": caller.agent, "tool": caller.tool}
        sealed = [("may_be_sealed",)] * (old.plan.needs_seal or new.plan.needs_seal)
        unseen: list[str] = []
        self._bench.top_up()
        misses = any(fact[0] == "may_miss" for fact in new.facts)
        if old.facts != new.facts or misses:
            facts = [*lifted(old.unknowns.facts(), 0), *worlds(0, {0: old.facts, 1: new.facts})]
            search = self._bench.search([*facts, *sealed], "compare")
            for model, most_calls in _attempts(search, pair):
                if witness := self._realize(model, [_call(model, 0, pair)], most_calls):
                    return Answer("confirmed", _summary(witness), witness, details=about)
                unseen = unseen or self._differences(old, new)
            if _spends(old) - _spends(new) and search.find([("both_pass",)]):
                unseen.append("what the call takes from a budget (`spend`)")
            unseen += self._lifted_conflicts(old)
        if (cover := Cover(pair)).may_differ or (misses and cover.is_asked):
            search = self._bench.search([*cover.facts(), *sealed], "cover")
            for model, most_calls in _attempts(search, pair):
                calls = [cover.approved(_call(model, 1, pair), model), _call(model, 0, pair)]
                if witness := self._realize(model, calls, most_calls + 1):
                    return Answer("confirmed", _summary(witness), witness, details=about)
                unseen.append("what an approval covers, or who may give it")
        if old.plan.redact != new.plan.redact and _asks_routes(new):
            unseen.append("what a route may be asked (`redact`)")
        if not unseen:
            return None
        summary = f"The new policy may treat {caller.tool} by {caller.agent} more leniently."
        return Answer("possible", summary, depends_on=named(unseen), details=about)

    def _realize(self, model: Model, calls: list[Call], most_calls: int) -> Witness | None:
        if not self._bench.can_try(calls[0].sketches):
            return None
        start = Example(calls, PLAIN_SEAL if "sealed" in model else (), roams=True)
        start.user = "some-user" if any(e.approval and e.approval.by_user for e in calls) else None
        realizer = Realizer(self._bench, most_calls=most_calls, writes_goal=True)
        return realizer.realize(start, self._confirm)

    def _confirm(self, example: Example) -> Witness | None:
        example = example.with_variation()
        witness = Witness.of(example)
        before, after = (self._bench.replay(witness, side) for side in (0, 1))
        if before is None or after is None:
            return None
        old, new = (Outcome(each.decision, each.reason) for each in (before, after))
        return witness._replace(old=old, outcome=new) if _leniency(new) > _leniency(old) else None

    def _differences(self, old: Sketch, new: Sketch) -> list[str]:
        """The measurements that only one policy makes; failing that, all that either makes."""
        before, after = ([*map(str, [*e.measurements(), *e.flags.values()])] for e in (old, new))
        changed = [each for each in (*after, *before) if (each in before) != (each in after)]
        changed += [name for root in new.roots.values() for name in self._drift.read_by(root)]
        return changed or after or ["the entries"]

    def _lifted_conflicts(self, old: Sketch) -> list[str]:
        """The search takes evidence to agree, but the old policy's own claims may not."""
        read, write = _predicates(old), old.policy.vocabulary.write
        return [f"the conflict over {write(e)}" for e in self._conflicts if e.atom[0] in read]

    @lazy
    def _conflicts(self) -> list[Ground]:
        return list(self._bench.conflicts(self._policies[0], DEFAULT_START))


def _attempts(search: Search, pair: list[Sketch]) -> Iterator[tuple[Model, int]]:
    """Each way to be more lenient, with room for so many calls. Short examples are cheap."""
    remembers = any(isinstance(e, (Total, *nodes.REMEMBERING)) for s in pair for e in s.parts())
    models: list[Model] = []
    tried: list[list[Fact]] = []
    while len(tried) < _MODELS_TRIED and (found := search.find(_LENIENT, tried)):
        yield found.model, 1
        yield from [(found.model, 2)] * remembers
        models.append(found.model)
        tried.append([("stands", *row) for row in found.model.get("stands", ())])
        tried[-1] += [("outcome", *row) for row in _flags(found.model, pair)]
    yield from ((model, _MOST_CALLS) for model in models if remembers)


def _call(model: Model, number: int, pair: list[Sketch]) -> Call:
    """The model's call with that number, which is to come out as the model has it."""
    stands = {(world, node): truth == "true" for world, node, truth in model.get("stands", ())}
    goals = [
        Goal(each.side, each.roots[condition], stands.get((2 * number + each.side, root)))
        for each in pair
        for condition, root in each.numbers.items()
    ]
    flags = pair[0].unknowns.flags
    outcomes = (row for row in _flags(model, pair) if row[0] == number)
    goals += [Goal(0, flags[at], truth == "true") for _, at, truth in outcomes]
    return call_in(model, number, pair, goals)


def _flags(model: Model, pair: list[Sketch]) -> list[Fact]:
    return [row for row in model.get("outcome", ()) if row[1] in pair[0].unknowns.flags]


def _leniency(outcome: Outcome) -> int:
    """A step-up that a person can answer is nearer to an allow than any other."""
    place = {"deny": 0, "step_up": 1, "allow": 3}[outcome.decision]
    return place + (outcome.reason == "approval_required")


def _summary(witness: Witness) -> str:
    earlier = len(witness.calls) - 1
    after = f", after {counted(earlier, 'earlier call')}" * bool(earlier)
    after += " and an approval" * any("approvals" in each for each in witness.calls)
    call = f"{witness.calls[-1]['tool']} by {witness.agent_id}"
    return f"A call of {call} goes from {witness.old} to {witness.outcome}{after}."


def _spends(sketch: Sketch) -> set[Hashable]:
    return set(map(key_of, sketch.totals))


def _predicates(sketch: Sketch) -> set[str]:
    claims = (node for node in sketch.parts() if isinstance(node, nodes.Claim))
    return {name for claim in claims for name in sketch.policy.rules.beneath(claim.predicate)}


def _asks_routes(sketch: Sketch) -> bool:
    return bool(_predicates(sketch) & sketch.policy.vocabulary.routed)


def beside_draft(old: Policy, new: Policy) -> dict[str, object]:
    """The diff in brief, for a policy that nobody has approved yet."""
    try:
        answer = diff(old, new, reads_files=False)
    except LimitError as error:
        answer = Answer("limit", f"The search stopped: {error}.")
    whole = answer.to_dict()
    keys = "agent_id", "tool", "arguments", "user", "claims", "old", "new"
    witness = whole["witness"] and {key: whole["witness"][key] for key in keys}
    return {key: whole[key] for key in ("verdict", "summary", "depends_on")} | {"witness": witness}
