"""Checks that records form one unbroken chain, and names each break once."""

from collections.abc import Iterable, Iterator

from guard.audit.records import ARTIFACT_KINDS, Entry, Fault, Report, artifacts_named
from guard.store import chain

EDITED = "edited", "the record doesn't have the hash that was logged for it"
_MOST_OPEN_GAPS = 1000


class ChainCheck:
    """Goes on past a fault, so that one damaged record doesn't hide the state of the others."""

    def __init__(self, report: Report, after: int = 0, hash: str | None = None) -> None:
        """To check only the end of a log, give the seq before it, and its hash if that is known."""
        self._report = report
        self.seq = after
        self.hash = hash if after else chain.BEFORE_THE_FIRST
        """Of the furthest sound record so far."""
        self.count = 0
        self._where = f"seq {after}"
        self._damaged = 0
        self._gaps: list[range] = []
        self._artifacts: set[tuple[str, str]] | None = None if after else set()

    def over(self, items: Iterable[Entry | Fault]) -> Iterator[Entry]:
        """The records that can be read, edited ones included."""
        yield from filter(None, map(self.add, items))
        self.report_gaps()

    def add(self, item: Entry | Fault) -> Entry | None:
        self.count += 1
        if isinstance(item, Fault):
            is_named = item.where.startswith("seq") or not self.seq
            place = item.where if is_named else f"{item.where}, after seq {self.seq}"
            self._report(item._replace(where=place))
            self._damaged += 1
            return None
        if item.is_intact:
            self._place(item)
            self._check_artifacts(item)
            if withheld := " and ".join(item.withheld):
                # The chain holds without it, so anybody could take out what they want to hide.
                self._report(item.fault("withheld", f"only the digest of its {withheld} is there"))
        else:
            # Its seq may be what was edited, so it is given no place of its own.
            self._report(item.fault(*EDITED))
            self._damaged += 1
        return item

    def report_gaps(self) -> None:
        """A gap is held back until now, because its records may only be out of order."""
        for gap in self._gaps:
            is_one = gap.start == gap[-1]
            where = f"seq {gap.start}" if is_one else f"seq {gap.start} to {gap[-1]}"
            detail = "the log doesn't hold " + ("this record" if is_one else "these records")
            self._report(Fault(where, "missing", detail))
        self._gaps.clear()

    def _place(self, entry: Entry) -> None:
        seq = entry.seq
        if seq <= self.seq:
            self._place_late(entry)
            return
        if seq > self.seq + 1 + self._damaged:
            self._gaps.append(range(self.seq + 1 + self._damaged, seq))
        elif seq == self.seq + 1 and self.hash not in (None, entry.record["prev"]):
            if seq == 1:
                self._report(entry.fault("edited", "the first record names one before it"))
            else:
                detail = f"seq {seq} names another hash for it, so one of the two was rewritten"
                self._report(Fault(self._where, "edited", detail))
        self.seq, self.hash, self._where, self._damaged = seq, entry.hash, entry.where, 0
        if len(self._gaps) > _MOST_OPEN_GAPS:
            self.report_gaps()

    def _place_late(self, entry: Entry) -> None:
        for at, gap in enumerate(self._gaps):
            if entry.seq in gap:
                sides = range(gap.start, entry.seq), range(entry.seq + 1, gap.stop)
                self._gaps[at : at + 1] = filter(None, sides)
                self._report(entry.fault("out of order", f"it comes after seq {self.seq}"))
                return
        self._report(entry.fault("duplicated", "an earlier record has the same seq"))

    def _check_artifacts(self, entry: Entry) -> None:
        record, seen = entry.record, self._artifacts
        if entry.kind in ARTIFACT_KINDS:
            if chain.name_of(entry.kind, record["content"]) != record["digest"]:
                self._report(entry.fault("edited", f"the {entry.kind} record has another digest"))
            if seen is not None:
                seen.add((entry.kind, record["digest"]))
        for kind, name in artifacts_named(entry):
            if seen is not None and (kind, name) not in seen:
                seen.add((kind, name))
                detail = f"no sound record before it holds its {kind}, {name[:12]}"
                self._report(entry.fault("missing", detail))
