"""Checks that records form one unbroken chain, and names each break once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from guard.audit.records import Entry, Fault, Record, Report, artifacts_named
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
        self._artifacts: dict[tuple[str, str], str] | None = None if after else {}
        """The hash of each one's record."""
        self.start: chain.Link | None = None
        """The last record that is archived, if this log goes on from there and says so."""
        self.restored: list[int] = []
        """Each seq at which the store was restored from a backup."""
        self.erased = self.omitted = 0
        self.last_stub = 0
        """The seq of the last record of version 1 that is erased or omitted."""
        self._has_version_2 = False
        self._awaited: dict[int, bytearray] = defaultdict(bytearray)
        """By the erasure that it names, each erased record's seq and, for a stub, its digest."""
        self._is_at_start = not after
        self._early_gaps: list[range] = []
        """Those before which there are only artifacts. An archive may account for them."""
        self._may_start_after: dict[int, str] = {}

    @property
    def starts_late(self) -> bool:
        """Whether records are absent from the start. It is a fault unless they are archived."""
        return bool(self._early_gaps or self.start)

    @property
    def has_gaps(self) -> bool:
        """Whether records are absent from the middle, though they may yet turn up."""
        return bool(self._gaps)

    def over(self, items: Iterable[Entry | Fault]) -> Iterator[Entry]:
        """The records that can be read, edited ones included."""
        yield from filter(None, map(self.add, items))
        self.report_gaps()

    def add(self, item: Entry | Fault) -> Entry | None:
        if isinstance(item, Entry) and self._is_repeated_artifact(item):
            return None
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
            if item.kind == "archived":
                self._account_for_start(item.record["archive"])
            elif item.kind == "restored":
                self.restored.append(item.seq)
            if item.withheld:
                self._add_withheld(item)
            if self._awaited:
                self._check_erased(item.seq, item)
            self._has_version_2 |= item.record["v"] > 1
        else:
            # Its seq may be what was edited, so it is given no place of its own.
            self._report(item.fault(*EDITED))
            self._damaged += 1
        return item

    def report_gaps(self, *, is_read: bool = True) -> None:
        """A gap is held back until now, because its records may only be out of order.

        Only a log that `is_read` to its end has had the chance to say what is archived.
        """
        gaps, self._gaps = self._gaps, []
        if is_read:
            gaps, self._early_gaps = self._early_gaps + gaps, []
            for seq in list(self._awaited):
                self._check_erased(seq, None)
        for gap in gaps:
            is_one = gap.start == gap[-1]
            where = f"seq {gap.start}" if is_one else f"seq {gap.start} to {gap[-1]}"
            detail = "the log doesn't hold " + ("this record" if is_one else "these records")
            self._report(Fault(where, "missing", detail))

    def _add_withheld(self, entry: Entry) -> None:
        """The chain holds without a part, so anybody could take out what they want to hide."""
        is_stub = entry.record["v"] == 1
        if entry.kind == "withheld":
            parts = " and ".join(entry.withheld)
            self._report(entry.fault("withheld", f"only the digest of its {parts} is there"))
        elif is_stub and self._has_version_2:  # Its hash can't be checked.
            self._report(entry.fault("edited", "version 1 comes after version 2"))
        elif entry.kind == "omitted":
            self.omitted += 1
        else:
            self.erased += 1
            digest = chain.digest_of(entry.exported()) if is_stub else ""
            self._awaited[entry.logged["erased"]] += f"{entry.seq}:{digest} ".encode()
        self.last_stub = entry.seq if is_stub else self.last_stub

    def _check_erased(self, seq: int, erasure: Entry | None) -> None:
        """Each erased record must be listed by the later one that it names."""
        if (awaited := self._awaited.pop(seq, None)) is None:
            return
        record = erasure.record if erasure and erasure.kind == "erasure" else {}
        listed, stubs = set(record.get("erased_records", ())), record.get("stubs", {})
        for each, digest in (it.split(":") for it in awaited.decode().split()):
            if int(each) not in listed or digest != stubs.get(each, ""):
                detail = f"it is marked as erased, but seq {seq} is no erasure of it"
                self._report(Fault(f"seq {each}", "withheld", detail))

    def _is_repeated_artifact(self, entry: Entry) -> bool:
        """An archive and the log that goes on from it both hold these."""
        if entry.seq > self.seq or entry.kind not in chain.ARTIFACT_KINDS or not self._artifacts:
            return False
        is_same = self._artifacts.get((entry.kind, entry.record["digest"])) == entry.hash
        return entry.is_intact and is_same

    def _account_for_start(self, archive: Record) -> None:
        last = chain.Link(archive["seq"], archive["hash"])
        is_linked = self._may_start_after.get(last.seq) == last.hash
        if is_linked and self._early_gaps and self._early_gaps[-1][-1] <= last.seq:
            self.start, self._early_gaps = last, []

    def _place(self, entry: Entry) -> None:
        seq = entry.seq
        if seq <= self.seq:
            self._place_late(entry)
            return
        if seq > self.seq + 1 + self._damaged:
            gaps = self._early_gaps if self._is_at_start else self._gaps
            gaps.append(range(self.seq + 1 + self._damaged, seq))
        elif seq == self.seq + 1 and self.hash not in (None, entry.record["prev"]):
            if seq == 1:
                self._report(entry.fault("edited", "the first record names one before it"))
            else:
                detail = f"seq {seq} names another hash for it, so one of the two was rewritten"
                self._report(Fault(self._where, "edited", detail))
        self.seq, self.hash, self._where, self._damaged = seq, entry.hash, entry.where, 0
        if self._is_at_start:
            self._may_start_after[seq - 1] = entry.record["prev"]
            self._is_at_start = entry.kind in chain.ARTIFACT_KINDS
        if len(self._gaps) > _MOST_OPEN_GAPS:
            self.report_gaps(is_read=False)

    def _place_late(self, entry: Entry) -> None:
        for gaps in (self._early_gaps, self._gaps):
            for at, gap in enumerate(gaps):
                if entry.seq in gap:
                    sides = range(gap.start, entry.seq), range(entry.seq + 1, gap.stop)
                    gaps[at : at + 1] = filter(None, sides)
                    self._report(entry.fault("out of order", f"it comes after seq {self.seq}"))
                    return
        self._report(entry.fault("duplicated", "an earlier record has the same seq"))

    def _check_artifacts(self, entry: Entry) -> None:
        record, seen = entry.record, self._artifacts
        if entry.kind in chain.ARTIFACT_KINDS:
            if chain.name_of(entry.kind, record["content"]) != record["digest"]:
                self._report(entry.fault("edited", f"the {entry.kind} record has another digest"))
            if seen is not None:
                seen[entry.kind, record["digest"]] = entry.hash
        for kind, name in artifacts_named(entry):
            if seen is not None and (kind, name) not in seen:
                seen[kind, name] = ""
                detail = f"no sound record before it holds its {kind}, {name[:12]}"
                self._report(entry.fault("missing", detail))
