"""What a log's decisions refer to: policies, rule programs, outlines and earlier calls."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from typing import Any

from guard.audit.logs import Log
from guard.audit.proofs import bare_proof, explained
from guard.audit.records import Entry, Record, artifacts_named
from guard.claims.vocabulary import Ground
from guard.engine.explain.proof import build_proof
from guard.engine.record import policy_from
from guard.policy.model import Policy
from guard.runtime.listings import ErasedError, ListingReader, NotLoggedError, listed_as
from guard.store import chain
from guard.store.temporary import Spool
from worldstate_providers.exact import encode_normalised, reload

LOADED_AT_ONCE = 8


class Artifacts:
    """A pipe can't be read twice and a log may hold any number, so they wait on disk."""

    def __init__(self, spool: Spool, log: Log | None) -> None:
        self._spool, self._log = spool, log
        self.listings = ListingReader(self.content)
        self.policy = lru_cache(LOADED_AT_ONCE)(self._policy)
        self.outline = lru_cache(1024)(lambda name: self.content("outline", name))
        self._known: set[tuple[str, str]] = set()

    def add(self, entry: Entry) -> None:
        record, kind = entry.record, entry.kind
        if not entry.is_intact:
            return
        if kind == "decision":
            has_run = record["answer"]["decision"] == "allow" or record.get("ran_anyway")
            # Version 1 doesn't say whether a refused call ran anyway.
            if (
                (has_run or record["v"] == 1)
                and record["case"]["call"]
                and not record.get("dry_run")
            ):
                self._keep("call", record["decision_id"], listed_as(record["case"]))
        elif kind == "erased" and record["kind"] in ("decision", *chain.LISTED_KINDS):
            was, by = (record["kind"], "digest") if "digest" in record else ("call", "decision_id")
            self._spool.add(f"erased {was} {record.get(by)}", b"")
        elif kind in chain.LISTED_KINDS:
            self._keep(kind, record["digest"], record["content"])
        elif (
            kind in chain.ARTIFACT_KINDS
            and chain.name_of(kind, record["content"]) == record["digest"]
        ):
            self._keep(kind, record["digest"], record["content"])
            self._known.add((kind, record["digest"]))

    def decisions(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Those that can be examined."""
        for entry in entries:
            if self.can_examine(entry):
                yield entry
            self.add(entry)

    def can_examine(self, entry: Entry) -> bool:
        """Whether it is a whole decision. The chain check has reported one that should be."""
        is_decision = entry.is_intact and entry.kind == "decision"
        return is_decision and self._known.issuperset(artifacts_named(entry))

    def content(self, kind: str, name: str) -> Any:
        key = f"{kind} {name}"
        if (text := self._spool.get(key)) is None and self._log:
            for item in self._log.named(kind, name):
                if isinstance(item, Entry):
                    self.add(item)
                if (kind, name) in self._known:
                    break
            text = self._spool.get(key)
        if text is None and self._spool.get(f"erased {key}") is not None:
            raise ErasedError(f"the {kind} {name[:32]} is erased")
        if text is None:
            raise NotLoggedError(f"no sound record before it holds the {kind} {name[:32]}")
        return reload(text)

    def case(self, record: Record) -> Record:
        """A decision's case, with each earlier call in its place. Raises `NotLoggedError`."""
        case: Record = record["case"]
        if record["v"] == 1 or not case["recalled"]:
            return case
        recalled = {query: self.listings.whole(each) for query, each in case["recalled"].items()}
        return {**case, "recalled": recalled}

    def whole(self, entry: Entry) -> Record:
        """With its proof in words, as far as the log allows. Earlier calls stay named by id."""
        record = entry.record
        if entry.kind != "decision" or record["v"] == 1:
            return record
        answer = record["answer"]
        whole = {**record, "proof": bare_proof([[f"decision({answer['decision']})", None, []]])}
        with suppress(Exception):  # A forged case can fail in any way at all.
            steps, programs = map(self.outline(record["outline"]).get, ("steps", "programs"))
            whole |= {"programs": programs, "proof": bare_proof(steps)}
            policy = self.policy(record["policy"])
            whole["case"] = _with_literals(record["case"], policy)
            explainer = explained(steps, answer["reason"], self.case(record), policy)
            whole["proof"] = [step.to_dict() for step in build_proof(explainer)]
            whole["answer"] = {**answer, "checks_hash": explainer.table.applied.hash}
        return whole

    def _keep(self, kind: str, name: str, content: Any) -> None:
        self._spool.add(f"{kind} {name}", encode_normalised(content))

    def _policy(self, digest: str) -> Policy:
        return policy_from(self.content("policy", digest))


def _with_literals(case: Record, policy: Policy) -> Record:
    words, read_set = policy.vocabulary, []
    for read in case["read_set"]:
        ground = Ground(words.atom(read["predicate"], read["arguments"]), read["arguments"])
        read_set.append({"literal": words.write(ground), **read})
    return {**case, "read_set": read_set}


@contextmanager
def kept_artifacts(log: Log | None = None) -> Iterator[Artifacts]:
    """What has not been added is looked for in the `log`, if one is given."""
    with closing(Spool()) as spool:
        yield Artifacts(spool, log)


def first_line(error: Exception) -> str:
    """Why a record's data couldn't be used, in few enough words for a fault."""
    said = str(error).partition("\n")[0][:300]
    return f"it lacks {said}" if isinstance(error, KeyError) else said or type(error).__name__
