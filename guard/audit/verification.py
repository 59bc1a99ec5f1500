"""Verifies a log in one pass, without the solver, and says what that leaves in doubt."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache

from guard.audit.artifacts import Artifacts, first_line, kept_artifacts
from guard.audit.checker import check_proof
from guard.audit.checkpoints import Checkpoint, CheckpointCheck
from guard.audit.integrity import ChainCheck
from guard.audit.ledger import LedgerCheck
from guard.audit.records import Entry, Fault, Report
from guard.common.wording import counted
from guard.conditions import nodes
from guard.engine.record import case_from
from guard.policy.plan import Plan
from guard.runtime.listings import ErasedError, NotLoggedError
from guard.store.temporary import TemporaryDatabase

_MOST_LISTED = 100


@dataclass
class Checked:
    """What a pass over a log found, besides its faults."""

    records: int = 0
    hash: str | None = None
    signed: Checkpoint | None = None
    """The furthest checkpoint that a trusted key signed."""
    covered_seq: int = 0
    unsigned: int = 0
    erased: int = 0
    omitted: int = 0
    """How many records a slice leaves out."""
    has_ledger: bool = False
    """Whether the ledger was recomputed to the end."""
    has_unexplained: bool = False
    """Whether a record rested on a total, call or approval said to be older than the log."""
    proofs: int = 0
    reproduced: int = 0
    notes: list[str] = field(default_factory=list)
    """All that is unsigned, erased or unchecked, in sentences without a full stop."""


class Pass:
    """What `verify` and `replay` share: the chain, the checkpoints, and the notes on both."""

    def __init__(
        self, report: Report, keys: Collection[str], kept: Iterable[Checkpoint], strict: bool
    ) -> None:
        kept = list(kept)
        self._report_onward, self._has_failed = report, False
        self._strict, self._has_keys, self._has_kept = strict, bool(keys), bool(kept)
        self.chain = ChainCheck(self._break)
        self._checkpoints = CheckpointCheck(self.report, keys, kept)
        self.is_broken = False
        self.measured_otherwise: list[int] = []
        """The seqs of first-edition decisions whose globs or constraints were taken as given."""
        self.unchecked = Counter[str]()
        self._last_erasure = 0

    def report(self, fault: Fault) -> None:
        self._has_failed = True
        self._report_onward(fault)

    def over(self, items: Iterable[Entry | Fault]) -> Iterator[Entry]:
        for entry in self.chain.over(items):
            self._checkpoints.add(entry)
            if entry.kind == "erasure":
                self._last_erasure = entry.seq
            yield entry

    def lacks(self, entry: Entry, error: NotLoggedError) -> None:
        """A decision lists what no earlier record holds."""
        if isinstance(error, ErasedError):
            self.unchecked["for reading what is erased"] += 1
        elif self.chain.omitted:
            self.unchecked["for reading what the slice omits"] += 1
        elif self.chain.starts_late:
            self.unchecked["for lack of earlier records; put the archive before this log"] += 1
        else:
            self.report(entry.fault("missing", str(error)))

    def finish(self) -> Checked:
        chain, checkpoints = self.chain, self._checkpoints
        checkpoints.finish(chain.start, strict=self._strict)
        if not chain.count:
            # Passing would let a failed export, or a log that was wiped, look like a sound one.
            self.report(Fault("the log", "empty", "it holds no record, so nothing was checked"))
        if self._strict and chain.omitted:
            self.report(Fault("the log", "withheld", "it is a slice, and not the whole log"))
        signed = checkpoints.latest, checkpoints.covered_seq, checkpoints.unsigned
        notes = [*self._on_extent(), *(() if self._has_failed else self._on_signatures())]
        return Checked(chain.count, chain.hash, *signed, chain.erased, chain.omitted, notes=notes)

    def _break(self, fault: Fault) -> None:
        self.is_broken = True
        self.report(fault)

    def _on_signatures(self) -> Iterator[str]:
        checkpoints = self._checkpoints
        if not self._has_keys:
            yield "without --key, all is unsigned: a log rewritten or cut short would pass too"
        elif checkpoints.latest:
            if checkpoints.unsigned:
                yield f"no checkpoint covers the last {counted(checkpoints.unsigned, 'record')}"
            if self._last_erasure > checkpoints.covered_seq:
                yield f"the erasure at seq {self._last_erasure} is unsigned: anybody could make it"
            if not self._has_kept:
                yield "without --checkpoint, records cut from the end can't be noticed"
        yield from checkpoints.notes()

    def _on_extent(self) -> Iterator[str]:
        chain = self.chain
        if start := chain.start:
            said = f"the log starts after seq {start.seq}"
            yield f"{said}; the archive before it ends in {start.hash}"
        if chain.restored:
            said = f"the store was restored from a backup at seq {_listed(chain.restored)}"
            yield f"{said}, and may lack records; what those spent could be spent again"
        if chain.erased:
            yield f"{counted(chain.erased, 'record')} erased: only the ledger of each is left"
        if chain.omitted:
            said = f"this is a slice, with {counted(chain.omitted, 'record')} omitted"
            yield f"{said}; it can't show that it holds all that match, or that totals are right"
        if chain.last_stub:
            said = f"seq {chain.last_stub} is of version 1 and is withheld"
            yield f"{said}, so no later checkpoint vouches for the records before it"
        for why, number in self.unchecked.items():
            yield f"{counted(number, 'decision')} went unchecked {why}"
        if seqs := self.measured_otherwise:
            yield (
                f"{counted(len(seqs), 'decision')} by 0.1.0 would now have other verdicts of globs"
                f" or constraints, and took them from the record: seq {_listed(seqs)}"
            )


def verify(
    items: Iterable[Entry | Fault],
    report: Report,
    *,
    keys: Collection[str] = (),
    kept: Iterable[Checkpoint] = (),
    strict: bool = False,
    proofs: bool = False,
    watch: Callable[[Entry], object] | None = None,
) -> Checked:
    """Checks the chain, the checkpoints, the ledger and signed claims. `watch` sees each record."""
    run, sound, stopped = Pass(report, keys, kept, strict), 0, 0
    chain = run.chain
    with kept_artifacts() as artifacts, closing(TemporaryDatabase()) as database:
        ledger = LedgerCheck(database, artifacts, run.report)
        for entry in run.over(items):
            if watch:
                watch(entry)
            if artifacts.can_examine(entry):
                kind = "unsound proof" if proofs else "inconsistent"
                if _reads_signed_claims(entry, artifacts, run) or proofs:
                    sound += _check_proof(entry, artifacts, run, kind)
            artifacts.add(entry)
            # With a record gone, every later total might be blamed for it.
            if not stopped and (run.is_broken or chain.has_gaps or chain.omitted):
                stopped = entry.seq
            if not stopped:
                ledger.add(entry, starts_late=chain.starts_late)
        found = run.finish()
    found.notes += ledger.notes()
    if stopped:
        found.notes.append(f"the ledger was not recomputed from seq {stopped} on")
    found.has_ledger, found.proofs = not stopped, sound * proofs
    found.has_unexplained = ledger.has_unexplained
    return found


def _reads_signed_claims(entry: Entry, artifacts: Artifacts, run: Pass) -> bool:
    """Only a proof shows whether a decision rests on such a claim, or rightly passed over it.

    The policy says whether it does, since a record could leave out what it read.
    """
    case = entry.record["case"]
    try:
        policy, call = artifacts.policy(entry.record["policy"]), case["call"]
        if not (call and policy.vocabulary.signed):
            return "signed_claims" in case
        plan, seals = (
            policy.plan(call["agent_id"], call["tool"]),
            (case["session"] or {}).get("seals"),
        )
        keys = _signed_conditions(plan.under(seals) if seals else plan)
    except Exception:  # The proof checker will say what is wrong.
        return True
    if not keys.isdisjoint(case["recorded"]):
        run.unchecked["for signed claims, which were not logged because of a redacted value"] += 1
    return bool(keys or call["conditions"] or case["rules"]) or "signed_claims" in case


@lru_cache(256)
def _signed_conditions(plan: Plan) -> set[str]:
    """The keys of those that read a signed predicate, themselves or through the policy's rules."""
    signed, rules = plan.policy.vocabulary.signed, plan.policy.rules
    return {
        planned.key
        for planned in plan.conditions
        for node in nodes.descendants(planned.condition.node)
        if isinstance(node, nodes.Claim) and not signed.isdisjoint(rules.beneath(node.predicate))
    }


def _check_proof(entry: Entry, artifacts: Artifacts, run: Pass, kind: str) -> bool:
    try:
        record = {**artifacts.whole(entry), "case": artifacts.case(entry.record)}
        policy = artifacts.policy(record["policy"])
        if (flaws := check_proof(record, policy)) and "signed_claims" in record["case"]:
            case_from(record["case"], policy)  # If a claim was edited, this says which.
        if flaws and policy.edition == 1 and not check_proof(record, policy, as_measured=True):
            run.measured_otherwise.append(entry.seq)
            return True
    except NotLoggedError as error:
        run.lacks(entry, error)
        return False
    except Exception as error:  # A forged record can fail in any way at all.
        flaws = [f"it can't be checked: {first_line(error)}"]
    for flaw in flaws:
        said = "its signed claims don't bear it out: " * (kind == "inconsistent")
        run.report(entry.fault(kind, said + flaw))
    return not flaws


def _listed(seqs: list[int]) -> str:
    return ", ".join(map(str, seqs[:_MOST_LISTED])) + " and more" * (len(seqs) > _MOST_LISTED)
