"""What became of one policy: its loads, refusals and deliberate changes, and each one's text."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from guard.common.errors import RefusedError, did_you_mean
from guard.governance.texts import revision_of
from guard.policy.files import Files
from guard.policy.model import Policy
from guard.runtime.runtime import Runtime
from guard.store import Transaction, chain, rows
from worldstate_providers.exact import dumps, reload

Event = dict[str, Any]

_PAGE = 200
_SHORTEST_PREFIX = 6


class History:
    """A store may serve several policies, so each has a history under its own files' paths."""

    def __init__(self, runtime: Runtime, paths: Sequence[str], like: Files) -> None:
        self._store, self._clock, self._audit_log = runtime.store, runtime.clock, runtime.audit_log
        self._key = chain.digest_of(ascii("\n".join(paths)))
        self._folder, self._root = like.folder, like.root

    def add_policy(self, kind: str, policy: Policy, *, audited: bool = True, **more: Any) -> None:
        fields = {"version": policy.version, "digest": policy.digest, **more}
        self.add(kind, policy.files, fields, audited=audited)

    def add(
        self, kind: str, files: Files | None, fields: dict[str, Any], *, audited: bool = True
    ) -> None:
        revision = text = None
        if files and files.texts:
            revision, text = revision_of(files), files.text
            if not files.is_single:
                fields, text = {**fields, "files": sorted(files.texts)}, dumps(files.to_data())
        event = {"event": kind, "at": self._clock().isoformat(), "revision": revision, **fields}

        def enter(transaction: Transaction) -> None:
            last = transaction.find(rows.POLICY_EVENTS_BY_POLICY, self._key, most=1, reverse=True)
            if last and _repeats(event, reload(last[0].body)):
                return
            seq = transaction.last_seq(rows.POLICY_EVENTS) + 1
            row = rows.PolicyEvent(seq, self._key, dumps({"seq": seq, **event}))
            transaction.add(rows.POLICY_EVENTS, row)
            if revision and text is not None:
                transaction.put(rows.POLICY_TEXTS, rows.PolicyText(revision, text))
            if audited:
                self._audit_log.add_event(transaction, "config", **event)

        self._store.run(enter)

    def events(self, before: int | None = None) -> Iterator[Event]:
        """Newest first."""
        index, upto = rows.POLICY_EVENTS_BY_POLICY, before - 1 if before else None
        while True:
            with self._store.reading() as reader:
                page = reader.find(index, self._key, upto=upto, most=_PAGE, reverse=True)
            if not page:
                return
            yield from (reload(row.body) for row in page)
            upto = page[-1].seq - 1

    def good(self) -> Iterator[Event]:
        """The events that put a policy in force, newest first."""
        return (event for event in self.events() if event["event"] != "refused")

    def was_approved(self, policy: Policy) -> bool:
        """Whether the latest change put it in force on purpose, perhaps in another process."""
        last = next(self.good(), {})
        return last.get("digest") == policy.digest and last["event"] != "loaded"

    def files(self, event: Event) -> Files:
        with self._store.reading() as reader:
            row = reader.get(rows.POLICY_TEXTS, event["revision"])
        assert row is not None
        if "files" in event:
            return Files.of_data(reload(row.body), self._folder)
        return Files(self._folder, (self._root,), {self._root: row.body})

    def before(self, revision: str | None) -> Event:
        """The last good policy other than this one."""
        if event := next((each for each in self.good() if each["revision"] != revision), None):
            return event
        raise RefusedError("unknown_version", "the history holds no earlier policy")

    def find(self, name: str, *, or_refused: bool = False) -> Event:
        """By its version, or by the start of its revision."""
        events = list(self.events() if or_refused else self.good())
        found = [each for each in events if each.get("version") == name]
        # A label may be spelt like another policy's revision, and must not be taken in its place.
        if len(name) >= _SHORTEST_PREFIX:
            found += [each for each in events if (each["revision"] or "").startswith(name.lower())]
        if not found:
            near = did_you_mean(name, {each.get("version", "") for each in events})
            hint = near or "`guard config history` lists the versions"
            raise RefusedError("unknown_version", f"the history has no version {name!r} ({hint})")
        if len({each.get("digest") for each in found}) > 1:
            revisions = ", ".join(islice(dict.fromkeys(each["revision"] for each in found), 10))
            message = f"several policies have been {name!r}; give one of the revisions {revisions}"
            raise RefusedError("ambiguous_version", message)
        return found[0]


def _repeats(event: Event, last: Event) -> bool:
    """Each process that shares the store sees the same edit."""
    if event["event"] not in ("loaded", "refused"):
        return False
    return all(event.get(name) == last.get(name) for name in ("revision", "error"))
