"""The policy in force, and the only ways in which another takes its place."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from guard.api.core import Core
from guard.api.protocol import error_answer
from guard.common.errors import GuardError, PolicyError, RefusedError, StoreError
from guard.governance.history import History
from guard.governance.polling import Poller
from guard.governance.saving import Saving
from guard.governance.suppliers import Supplier, UnreachableError
from guard.governance.texts import revision_of
from guard.policy.files import Files, provider_source, read_files
from guard.policy.load import load_policy
from guard.policy.model import Policy
from guard.policy.source import Source
from guard.runtime.runtime import Runtime

POLL_SECONDS = 0.2
QUIET_SECONDS = 0.7
"""How long a file must stay as it is before it is taken to be whole."""

_LOG = logging.getLogger("guard")
_FIRST_LOAD: tuple[str, dict[str, Any]] = "loaded", {}


class LivePolicy:
    def __init__(self, core: Core) -> None:
        self._core, self._max_bytes = core, core.runtime.limits.policy_bytes
        paths = [os.path.abspath(e) for e in core.paths or [core.policy.source.file]]  # noqa: PTH100
        like = self.read(once=True) if core.paths else Files.of_text("", paths[0])
        self._folder, self.history = like.folder, History(core.runtime, paths, like)
        self.loaded_at, self.reloads, self.refusals = core.runtime.clock(), 0, 0
        self.supplier: Supplier | None = None
        self.has_peers = False
        """Whether other processes answer the same clients."""
        self._errors: dict[str, dict[str, Any]] = {}
        """By source: the file and the provider fail and recover apart."""
        self._locks: dict[int, threading.RLock] = {}
        self._watcher: Poller | None = None
        self._poller: Poller | None = None
        self._own: Files | None = core.policy.files
        """The files' last good texts, which with a provider are not the whole policy."""
        self._supplied: str | None = None
        self._seen: Files | None = None
        self._settling: tuple[Files | None, float] = None, 0
        self._is_closed = False
        self._unnoted: tuple[str, dict[str, Any]] | None = _FIRST_LOAD
        """How the policy came into force, until that is in the history."""

    @property
    def lock(self) -> threading.RLock:
        """Held to change the policy, and never to decide. A forked child gets its own."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    @property
    def policy(self) -> Policy:
        return self._core.policy

    @property
    def file(self) -> Path | None:
        return next(iter(self._core.paths), None)

    @property
    def is_watching(self) -> bool:
        return self._watcher is not None

    @property
    def last_error(self) -> dict[str, Any] | None:
        return self._errors.get("file") or self._errors.get("provider")

    @property
    def files(self) -> Files:
        """Those of the policy in force, wherever the process has moved since."""
        return replace(self.policy.files, folder=self._folder)

    def read(self, *, once: bool = False) -> Files:
        return read_files(self._core.paths, self._core.runtime.limits, once=once)

    def load(self, files: Files) -> Policy:
        """Opens no file and reaches no service. Raises `PolicyError`."""
        limits = self._core.runtime.limits
        return load_policy(files, files.root, limits, provided=self.policy.provided)

    def check_fit(self, policy: Policy) -> None:
        """Raises `PolicyError` if the policy would forget a limit in this gate's store."""
        self._core.runtime.fitted(policy, self.policy)

    def close(self) -> None:
        with self.lock:
            self._is_closed = True
            if self._watcher:
                self._watcher.stop()
            self._follow(None)

    def note_load(self) -> None:
        """Enter the first policy in the history. If it is fixed, its first decision logs it."""
        with self.lock:
            if self._unnoted and not self._core.runtime.awaits_policy:
                event, details = self._unnoted
                first = {"audited": self.is_watching, "by": "file" if self.file else "host"}
                if details or not self._is_overtaken():
                    self.history.add_policy(event, self.policy, **(details or first))
                self._unnoted = None

    def _is_overtaken(self) -> bool:
        """Entered this late, the load would pass for the latest, and a rollback would pick it."""
        if not self.file or self._holds_own(self.read()):
            return False
        revision = revision_of(self.policy.files)
        return any(event["revision"] == revision for event in self.history.good())

    def watch_file(self) -> None:
        with self.lock:
            self._core.runtime.keep_every_call()
            self._watcher = Poller(self._poll_file, POLL_SECONDS)
            self.note_load()

    def follow_provider(self, files: Files) -> None:
        """For a gate that starts with a `policy_provider`. Only the file's own faults raise."""
        self._own = files = replace(files, folder=self._folder)
        try:
            self._follow(self._supplier_in(files))
        except PolicyError:
            self._core.runtime.close()
            raise
        self._poll_provider()

    def reload(self) -> None:
        """Read the files and the provider now."""
        self.note_load()
        if self.file:
            with self.lock:
                if (files := self.read()) == self.read():  # Or it is still being written.
                    self._take_files(files)
        self._poll_provider()

    def apply(
        self, files: Files, event: str, *, over_refused: bool = False, **details: Any
    ) -> None:
        """Validate, write, swap and record. The caller has held `lock` since it read the base.

        With `over_refused`, files that have been refused may be replaced. The history keeps them.
        """
        self.require_writable()
        saving = None
        if self.file:
            on_disk = self.read()
            is_refused = on_disk == self._seen and "file" in self._errors
            if not (self._holds_own(on_disk) or (over_refused and is_refused)):
                edited = self._first_edited(on_disk)
                message = f"{edited} is not the policy in force: it has been edited since"
                raise RefusedError("base_moved", message)
            saving = Saving(files, on_disk, self.policy.files.texts, self._max_bytes)
        runtime = self._prepare(self.load(saving.files if saving else files))
        self.note_load()
        if saving and any(saving.replaced.texts.values()) and (error := self._errors.get("file")):
            self.history.add("refused", saving.replaced, {"by": "file", "error": error["message"]})
        if saving:
            saving.write()
        self._own = self._seen = runtime.policy.files
        self._errors.clear()
        self._swap(runtime, event, **details)

    def _first_edited(self, on_disk: Files) -> str:
        differing = on_disk.texts.items() ^ self.policy.files.texts.items()
        return min((name for name, _ in differing), default=on_disk.root)

    def require_writable(self) -> None:
        if self.supplier:
            raise RefusedError("read_only", "the policy comes from a provider; change it there")
        if self.has_peers and not self.is_watching:
            message = "the other workers would not follow; serve with --policy and --watch-config"
            raise RefusedError("read_only", message)

    def inspect_file(self) -> None:
        """For a tool beside the gates: take the file, or else the last good policy, as in force."""
        self._seen = self._own = files = self.read()
        self._unnoted = None
        try:
            if supplier := self._supplier_in(files):
                self.supplier = supplier
                files = files.with_text(files.root, supplier.completed(supplier.fetch()))
            policy = self.load(files)
            if (policy.starter or _without_agents(policy)) and (
                last := next(self.history.good(), None)
            ):
                self._require_whole(policy, self.load(self.history.files(last)))
            self._core.runtime = self._core.runtime.under(policy)
            self._unnoted = _FIRST_LOAD
        except GuardError as error:
            self._own, self._errors["file"] = None, self._described(error, "file")
            if last := next(self.history.good(), None):
                self._core.runtime = self._core.runtime.under(self.load(self.history.files(last)))
        self._core.runtime.notify()

    def _poll_file(self) -> None:
        with self.lock:
            files, now = self.read(once=True), time.monotonic()
            if files != self._settling[0]:
                self._settling = files, now
            if files != self._seen and now - self._settling[1] >= QUIET_SECONDS:
                self._take_files(files)

    def _take_files(self, files: Files) -> None:
        if self._is_closed:
            return
        self._seen = files
        with self._refusing("file", files if files.texts else None):
            if self._holds_own(files):
                if "file" in self._errors:
                    self._record("loaded", by="file")
                return
            if supplier := self._supplier_in(files):
                self._follow(supplier)
            else:
                runtime = self._prepare_unreviewed(files)
                self._follow(None)
                self._swap(runtime, "loaded", by="file")
            self._own = files

    def _holds_own(self, files: Files) -> bool:
        return not files.faults and bool(self._own and revision_of(files) == revision_of(self._own))

    def _supplier_in(self, files: Files) -> Supplier | None:
        source = provider_source(files, self._max_bytes)
        return Supplier(source, self._max_bytes) if source else None

    def _follow(self, supplier: Supplier | None) -> None:
        if self._poller:
            self._poller.stop()
        if self.supplier:
            self.supplier.service.close()
        self.supplier, self._supplied = supplier, None
        self._errors.pop("provider", None)
        self._poller = None
        if supplier:
            self._poller = Poller(self._poll_provider, supplier.spec.poll_seconds)

    def _poll_provider(self) -> None:
        if (supplier := self.supplier) is None:
            return
        # One fetch at a time, so that a slow old answer can't overtake a new one.
        with self._locks.setdefault(-os.getpid(), threading.RLock()):
            try:
                answer: str | UnreachableError = supplier.fetch()
            except UnreachableError as error:
                answer = error
            with self.lock:
                if supplier is self.supplier and answer != self._supplied:
                    self._take_supplied(supplier, answer)

    def _take_supplied(self, supplier: Supplier, answer: str | UnreachableError) -> None:
        self._supplied = answer if isinstance(answer, str) else None
        assert self._own is not None
        own, supplied = self._own, self._supplied
        refused = None if supplied is None else own.alone().with_text(own.root, supplied)
        with self._refusing("provider", refused):
            if not isinstance(answer, str):
                raise answer
            if (files := own.with_text(own.root, supplier.completed(answer))) != self.policy.files:
                self._swap(self._prepare_unreviewed(files), "loaded", by="provider")
            elif "provider" in self._errors:
                self._record("loaded", by="provider")

    def _prepare_unreviewed(self, files: Files) -> Runtime:
        policy = self.load(files)
        self._require_whole(policy, self.policy)
        return self._prepare(policy)

    def _require_whole(self, policy: Policy, earlier: Policy) -> None:
        """A file that is cut off before `agents` is well formed, but has lost its entries."""
        if policy.starter and not earlier.starter:
            source, problem, meant = policy.source, "the policy", "mean the starter"
        else:
            # Where several files change together, the entries may have moved.
            edited = {name for name, _ in policy.files.texts.items() - earlier.files.texts.items()}
            had = {each.name for each in earlier.source.each_file() if "agents" in each.data}
            cut = [
                each for each in _without_agents(policy) if {each.name} == edited & had == edited
            ]
            if not cut:
                return
            source, problem, meant = cut[0], "the file", "drop its entries"
        if not self.history.was_approved(policy):
            hint = f"is the text whole? To {meant}, approve it as a draft"
            raise PolicyError([source.problem((), f"{problem} has no `agents`", hint)])

    def _prepare(self, policy: Policy) -> Runtime:
        old = self._core.runtime
        if policy.spec.policy_provider:
            raise RefusedError("read_only", "a `policy_provider` is set only by editing the file")
        reads_more = policy.remembered - old.policy.remembered or policy.spec.seal_keys
        if reads_more and not old.keeps_every_call and old.recent.has_forgotten:
            message = (
                "the policy reads history that this gate, with no store or watch, has not kept"
            )
            raise RefusedError("history_incomplete", message)
        (runtime := old.under(policy)).read_files()
        return runtime

    def _swap(self, runtime: Runtime, event: str, **details: Any) -> None:
        old = self._core.runtime
        old.keep_every_call()
        self._core.runtime = runtime
        runtime.notify()
        old.retire()
        self.loaded_at, self._unnoted = runtime.clock(), None
        self.reloads += not old.awaits_policy
        self._record(event, **details)

    def _record(self, event: str, **details: Any) -> None:
        if self._core.runtime.awaits_policy:
            return
        try:
            self.history.add_policy(event, self.policy, **details)
        except StoreError as error:
            self._unnoted = self._unnoted or (event, details)
            _LOG.error("a change of policy is not yet in the history: %s", error)

    @contextmanager
    def _refusing(self, source: str, files: Files | None) -> Iterator[None]:
        """Whatever goes wrong inside, the policy in force stays so."""
        try:
            yield
        except Exception as error:
            described, known = self._described(error, source), self._errors.get(source)
            if known and files is None and known["message"] == described["message"]:
                return
            self._errors[source] = described
            self.refusals += 1
            _LOG.warning("the policy was not reloaded: %s", described["message"])
            try:
                self.history.add("refused", files, {"by": source, "error": described["message"]})
            except StoreError as second_error:
                _LOG.error("a refused policy is not in the history: %s", second_error)
        else:
            self._errors.pop(source, None)

    def _described(self, error: Exception, source: str) -> dict[str, Any]:
        if not isinstance(error, GuardError):
            error = GuardError(f"the gate raised {type(error).__name__}")
        at = self._core.runtime.clock().isoformat()
        return {"problems": [], **error_answer(error)["error"], "source": source, "at": at}


def _without_agents(policy: Policy) -> list[Source]:
    return [each for each in policy.source.each_file() if "agents" not in each.data]
