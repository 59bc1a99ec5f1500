"""The policy in force, and the only ways in which another takes its place."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from guard.api.core import Core
from guard.api.protocol import error_answer
from guard.common.errors import GuardError, PolicyError, RefusedError, StoreError
from guard.common.files import replace_file
from guard.governance.history import History
from guard.governance.polling import Poller
from guard.governance.suppliers import Supplier, UnreachableError, names_supplier
from guard.governance.texts import encoded_like, read_bytes, revision_of
from guard.policy.load import load_policy
from guard.policy.model import Policy
from guard.policy.source import Source, read_text
from guard.runtime.runtime import Runtime

POLL_SECONDS = 0.2
QUIET_SECONDS = 0.7
"""How long a file must stay as it is before it is taken to be whole."""

_LOG = logging.getLogger("guard")
_FIRST_LOAD: tuple[str, dict[str, Any]] = "loaded", {}
_UNSEEN = b"\xff"  # No file that has been read as text holds this.


class LivePolicy:
    def __init__(self, core: Core) -> None:
        self._core, self._max_bytes = core, core.runtime.limits.policy_bytes
        self._name = os.path.abspath(core.file or core.policy.source.file)  # noqa: PTH100
        self.history = History(core.runtime, self._name)
        self.loaded_at, self.reloads, self.refusals = core.runtime.clock(), 0, 0
        self.supplier: Supplier | None = None
        self.has_peers = False
        """Whether other processes answer the same clients."""
        self._errors: dict[str, dict[str, Any]] = {}
        """By source: the file and the provider fail and recover apart."""
        self._locks: dict[int, threading.RLock] = {}
        self._watcher: Poller | None = None
        self._poller: Poller | None = None
        self._own_text = core.policy.text
        """The file's last good text, which with a provider is not the whole policy."""
        self._supplied: str | None = None
        self._seen: bytes | None = _UNSEEN
        self._settling: tuple[bytes | None, float] = _UNSEEN, 0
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
        return self._core.file

    @property
    def is_watching(self) -> bool:
        return self._watcher is not None

    @property
    def last_error(self) -> dict[str, Any] | None:
        return self._errors.get("file") or self._errors.get("provider")

    def load(self, text: str) -> Policy:
        """Opens no file and reaches no service. Raises `PolicyError`."""
        return load_policy(
            text, self._name, self._core.runtime.limits, provided=self.policy.provided
        )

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
        if not self.file or self._holds_own_text(read_bytes(self.file, self._max_bytes)):
            return False
        revision = revision_of(self.policy.text)
        return any(event["revision"] == revision for event in self.history.good())

    def watch_file(self) -> None:
        with self.lock:
            self._core.runtime.keep_every_call()
            self._watcher = Poller(self._poll_file, POLL_SECONDS)
            self.note_load()

    def follow_provider(self, text: str) -> None:
        """For a gate that starts with a `policy_provider`. Only the file's own faults raise."""
        try:
            self._follow(Supplier(Source(text, self._name, self._max_bytes), self._max_bytes))
        except PolicyError:
            self._core.runtime.close()
            raise
        self._own_text = text
        self._poll_provider()

    def reload(self) -> None:
        """Read the file and the provider now."""
        self.note_load()
        if self.file:
            with self.lock:
                self._take_file(read_bytes(self.file, self._max_bytes))
        self._poll_provider()

    def apply(self, text: str, event: str, *, over_refused: bool = False, **details: Any) -> None:
        """Validate, write, swap and record. The caller has held `lock` since it read the base.

        With `over_refused`, a file that has been refused may be replaced. The history keeps it.
        """
        self.require_writable()
        on_disk = content = None
        if self.file:
            on_disk = read_bytes(self.file, self._max_bytes)
            is_refused = on_disk == self._seen and "file" in self._errors
            if not (self._holds_own_text(on_disk) or (over_refused and is_refused)):
                message = f"{self.file.name} is not the policy in force: it has been edited since"
                raise RefusedError("base_moved", message)
            content = encoded_like(on_disk, text)
            text = content.decode("utf-8-sig")
        runtime = self._prepare(self.load(text))
        self.note_load()
        if on_disk and (error := self._errors.get("file")):
            fields = {"by": "file", "error": error["message"]}
            self.history.add("refused", on_disk.decode("utf-8-sig", "replace"), fields)
        if self.file and content:
            replace_file(self.file, on_disk, content)
            self._seen = content
        self._own_text = text
        self._errors.clear()
        self._swap(runtime, event, **details)

    def require_writable(self) -> None:
        if self.supplier:
            raise RefusedError("read_only", "the policy comes from a provider; change it there")
        if self.has_peers and not self.is_watching:
            message = "the other workers would not follow; serve with --policy and --watch-config"
            raise RefusedError("read_only", message)

    def inspect_file(self) -> None:
        """For a tool beside the gates: take the file, or else the last good policy, as in force."""
        assert self.file is not None
        self._seen = read_bytes(self.file, self._max_bytes)
        self._unnoted = None
        try:
            self._own_text = text = read_text(self.file, self._max_bytes)
            if names_supplier(source := Source(text, self._name, self._max_bytes)):
                self.supplier = supplier = Supplier(source, self._max_bytes)
                text = supplier.completed(supplier.fetch())
            policy = self.load(text)
            if policy.starter and (last := next(self.history.good(), None)):
                self._require_whole(policy, self.load(self.history.text(last)))
            self._core.runtime = self._core.runtime.under(policy)
            self._unnoted = _FIRST_LOAD
        except GuardError as error:
            self._own_text, self._errors["file"] = "\0", self._described(error, "file")
            if last := next(self.history.good(), None):
                self._core.runtime = self._core.runtime.under(self.load(self.history.text(last)))

    def _poll_file(self) -> None:
        assert self.file is not None
        with self.lock:
            content, now = read_bytes(self.file, self._max_bytes), time.monotonic()
            if content != self._settling[0]:
                self._settling = content, now
            if content == self._seen or now - self._settling[1] < QUIET_SECONDS:
                return
            self._take_file(content)

    def _take_file(self, content: bytes | None) -> None:
        assert self.file is not None
        if self._is_closed:
            return
        self._seen = content
        seen = None if content is None else content.decode("utf-8-sig", "replace")
        with self._refusing("file", seen):
            text = read_text(self.file, self._max_bytes)
            if seen != text:
                self._seen = _UNSEEN  # It is being written again.
                return
            if self._holds_own_text(content):
                if "file" in self._errors:
                    self._record("loaded", by="file")
                return
            if names_supplier(source := Source(text, self._name, self._max_bytes)):
                self._follow(Supplier(source, self._max_bytes))
            else:
                runtime = self._prepare_unreviewed(text)
                self._follow(None)
                self._swap(runtime, "loaded", by="file")
            self._own_text = text

    def _holds_own_text(self, content: bytes | None) -> bool:
        text = None if content is None else content.decode(errors="replace")
        return text is not None and revision_of(text) == revision_of(self._own_text)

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
        with self._refusing("provider", self._supplied):
            if not isinstance(answer, str):
                raise answer
            if (text := supplier.completed(answer)) != self.policy.text:
                self._swap(self._prepare_unreviewed(text), "loaded", by="provider")
            elif "provider" in self._errors:
                self._record("loaded", by="provider")

    def _prepare_unreviewed(self, text: str) -> Runtime:
        policy = self.load(text)
        self._require_whole(policy, self.policy)
        return self._prepare(policy)

    def _require_whole(self, policy: Policy, earlier: Policy) -> None:
        """A file that is cut off before `agents` is well formed, and means the starter."""
        if policy.starter and not earlier.starter and not self.history.was_approved(policy):
            hint = "is the text whole? To mean the starter, approve it as a draft"
            raise PolicyError([policy.source.problem((), "the policy has no `agents`", hint)])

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
    def _refusing(self, source: str, text: str | None) -> Iterator[None]:
        """Whatever goes wrong inside, the policy in force stays so."""
        try:
            yield
        except Exception as error:
            described, known = self._described(error, source), self._errors.get(source)
            if known and text is None and known["message"] == described["message"]:
                return
            self._errors[source] = described
            self.refusals += 1
            _LOG.warning("the policy was not reloaded: %s", described["message"])
            try:
                self.history.add("refused", text, {"by": source, "error": described["message"]})
            except StoreError as second_error:
                _LOG.error("a refused policy is not in the history: %s", second_error)
        else:
            self._errors.pop(source, None)

    def _described(self, error: Exception, source: str) -> dict[str, Any]:
        if not isinstance(error, GuardError):
            error = GuardError(f"the gate raised {type(error).__name__}")
        at = self._core.runtime.clock().isoformat()
        return {"problems": [], **error_answer(error)["error"], "source": source, "at": at}
