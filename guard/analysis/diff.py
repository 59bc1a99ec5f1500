"""Whether a new policy treats any call more leniently than an old one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from guard.analysis.answer import Answer, Witness, named
from guard.analysis.bench import Bench
from guard.analysis.cover import Cover
from guard.analysis.drift import drift_between, read_by_seals
from guard.analysis.keys import eased_settings, unmodelled
from guard.analysis.leads import Leads, find_witnesses
from guard.analysis.names import Caller, callers
from guard.analysis.seals import sealed_callers
from guard.analysis.sketch import Sketch, lifted, sketches, worlds
from guard.analysis.terms import key_of
from guard.claims.vocabulary import Ground
from guard.common.errors import LimitError
from guard.common.lazy import lazy
from guard.common.wording import counted
from guard.conditions import nodes
from guard.policy.model import Policy
from guard.policy.plan import Seals
from guard.solver.search import Search
from guard.testing.load import DEFAULT_START


def diff(old: Policy, new: Policy, *, reads_files: bool = True) -> Answer:
    """Raises `LimitError`. Without `reads_files`, nothing that a policy names is opened or run."""
    comparison = _Comparison(old, new, reads_files)
    findings = [*comparison.searched(), *comparison.unsearched()]
    findings.sort(key=lambda each: -each.witness.outcome.leniency if each.witness else 1)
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

    def searched(self) -> list[Answer]:
        """One finding for each agent and tool that is not proved to be no looser."""
        doubts = [each for caller in self.everyone if (each := self._doubt(caller))]
        if not doubts:
            sealed = (self._doubt(*each) for each in sealed_callers(self._policies))
            doubts = [*{each.caller[:2]: each for each in sealed if each}.values()]
        find_witnesses(self._bench, [each.leads for each in doubts], self._drift)
        return [each.answer() for each in doubts]

    def _doubt(self, caller: Caller, seals: Seals = ()) -> "_Doubt | None":
        old, new = pair = sketches(self._policies, caller, seals, self._drift)
        sealed = [("may_be_sealed",)] * (not seals and (old.plan.needs_seal or new.plan.needs_seal))
        leads, unseen = Leads(pair), list[str]()
        misses = any(fact[0] == "may_miss" for fact in new.facts)
        if old.facts != new.facts or misses:
            facts = [*lifted(old.unknowns.facts(), 0), *worlds(0, {0: old.facts, 1: new.facts})]
            search = self._bench.search([*facts, *sealed], "compare")
            if leads.add(search):
                unseen += self._differences(old, new)
            if _spends_less(old, new) and search.find([("both_pass",)]):
                unseen.append("what the call takes from a budget (`spend`)")
            unseen += self._lifted_conflicts(old)
        cover = Cover(pair)
        if cover.may_differ or (misses and cover.is_asked):

            def covering() -> Search:
                return self._bench.search([*cover.facts(), *sealed], "cover")

            if leads.has_any:
                leads.add_later(covering, cover)
            elif leads.add(covering(), cover):
                unseen.append("what an approval covers, or who may give it")
        if cover.ends_rejection_sooner:
            unseen.append("how long a rejection stands (`sessions.approval_timeout`)")
        if (old.plan.redact != new.plan.redact or self._drift.secrets) and _asks_routes(new):
            unseen.append("what a route may be asked (`redact`)")
        return _Doubt(caller, leads, unseen) if unseen else None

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


class _Doubt(NamedTuple):
    caller: Caller
    leads: Leads
    unseen: list[str]

    def answer(self) -> Answer:
        agent, tool, _ = self.caller
        about = {"agent_id": agent, "tool": tool}
        if witness := self.leads.witness:
            return Answer("confirmed", _summary(witness), witness, details=about)
        summary = f"The new policy may treat {tool} by {agent} more leniently."
        return Answer("possible", summary, depends_on=named(self.unseen), details=about)


def _summary(witness: Witness) -> str:
    earlier = len(witness.calls) - 1
    after = f", after {counted(earlier, 'earlier call')}" * bool(earlier)
    after += " and an approval" * any("approvals" in each for each in witness.calls)
    call = f"{witness.calls[-1]['tool']} by {witness.agent_id}"
    if witness.seals[1:]:
        call += f", under a seal that {witness.seals[0]['agent_id']} hands down,"
    elif witness.seals and witness.seals[0]["tools"]:
        call += ", under a seal that asks,"
    return f"A call of {call} goes from {witness.old} to {witness.outcome}{after}."


def _spends_less(old: Sketch, new: Sketch) -> bool:
    """Whether the call may leave more room for later ones. To spend a distinct value does."""
    before, after = ({(key_of(e), each.context(e)): e for e in each.totals} for each in (old, new))
    added = (total for key, total in after.items() if key not in before)
    return bool(before.keys() - after.keys()) or any(total.distinct for total in added)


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
