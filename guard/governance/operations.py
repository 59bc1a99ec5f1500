"""The governance operations: one method each, named as on the wire."""

import inspect
from itertools import islice
from pathlib import Path
from typing import Any

from guard.api.core import Core
from guard.api.protocol import GOVERNING
from guard.common.errors import RefusedError
from guard.governance import aliases, bodies, drafts, metrics
from guard.governance.changes import changes_between
from guard.governance.live import LivePolicy
from guard.governance.metrics import Workers
from guard.governance.recorded import recorded_decisions
from guard.governance.shadow import LiveShadow, Report, shadow_records
from guard.governance.texts import revision_of
from guard.policy.files import Files
from guard.policy.model import Policy

Answer = dict[str, Any]


class Governance:
    """The `Governor` of one gate."""

    def __init__(self, core: Core) -> None:
        self._core, self.live = core, LivePolicy(core)
        self._shadow: LiveShadow | None = None
        self.workers: Workers | None = None

    @property
    def follows_policy(self) -> bool:
        return self.live.is_watching or self.live.supplier is not None

    def watch_file(self) -> None:
        self.live.watch_file()

    def follow_provider(self, files: Files) -> None:
        self.live.follow_provider(files)

    def join_workers(self, folder: Path) -> None:
        """Make this gate one of several processes that serve the same clients."""
        self.workers, self.live.has_peers = Workers(folder, self._core.runtime.metrics), True

    def handle(self, operation: str, body: dict[str, Any]) -> Answer:
        request = self._core.runtime.read(BODIES[operation], body)
        answer: Answer = getattr(self, operation)(request)
        return answer

    def close(self) -> None:
        if self._shadow:
            self._shadow.stop()
        self.live.close()

    def config_status(self, _: object = None) -> Answer:
        live, runtime = self.live, self._core.runtime
        supplier, is_loaded = live.supplier, not runtime.awaits_policy
        return {
            "loaded": is_loaded,
            **(_identity(runtime.policy) if is_loaded else {"version": None, "revision": None}),
            "loaded_at": live.loaded_at.isoformat() if is_loaded else None,
            "source": "provider" if supplier else "file" if live.file else "host",
            "path": live.file and str(live.file),
            "files": sorted(runtime.policy.files.texts) if live.file and is_loaded else [],
            "provider": supplier and supplier.service.origin,
            "watching": live.is_watching,
            "writable": supplier is None and (live.is_watching or not live.has_peers),
            "last_error": live.last_error,
            "shadowing": self._shadow is not None,
        }

    def config_history(self, body: bodies.ConfigHistory) -> Answer:
        self.live.note_load()
        return {"history": list(islice(self.live.history.events(body.before), body.limit))}

    def config_text(self, body: bodies.ConfigText) -> Answer:
        if body.version is None:
            policy = self._in_force()
            identity, files = _identity(policy), policy.files
        else:
            self.live.note_load()
            event = self.live.history.find(body.version, or_refused=True)
            identity = {"version": event.get("version"), "revision": event["revision"]}
            files = self.live.history.files(event)
        file = drafts.file_named(files, body.file)
        answer = {**identity, "text": files.texts.get(file, "")}
        return answer if files.is_single else {**answer, "file": file, "files": sorted(files.texts)}

    def config_diff(self, body: bodies.ConfigDiff) -> Answer:
        live, history = self.live, self.live.history
        live.note_load()
        new = live.load(history.files(history.find(body.new))) if body.new else self._in_force()
        event = history.find(body.old) if body.old else history.before(revision_of(new.files))
        old = live.load(history.files(event))
        analysis = _analysis(old, new) if body.analyze else None
        compared = {**drafts.compare(old, new), "analysis": analysis}
        return {"old": _identity(old), "new": _identity(new), **compared}

    def config_reload(self, _: object) -> Answer:
        self.live.reload()
        return self.config_status()

    def config_rollback(self, body: bodies.ConfigRollback) -> Answer:
        live, history = self.live, self.live.history
        with live.lock:
            self._check_base(body)
            live.note_load()
            # With a broken file, the step back is to the policy that is still in force.
            leaving = None if live.last_error else revision_of(live.policy.files)
            event = history.find(body.version) if body.version else history.before(leaving)
            return self._apply(history.files(event), "rolled_back", body, over_refused=True)

    def alias_candidates(self, body: bodies.AliasCandidates) -> Answer:
        records = islice(recorded_decisions(self._core.runtime), body.limit)
        return {"candidates": aliases.candidates(records, self._in_force())}

    def approve_alias(self, body: bodies.ApproveAlias) -> Answer:
        with self.live.lock:
            self._check_base(body)
            text = aliases.with_aliases(self._in_force(), body.aliases, body.kind, body.new_version)
            files = self.live.files.with_text(self.live.files.root, text)
            return self._apply(files, "alias_approved", body, aliases=body.aliases)

    def validate_draft(self, body: bodies.Draft) -> Answer:
        return drafts.validate(self.live, body)

    def shadow_draft(self, body: bodies.ShadowDraft) -> Answer:
        from guard.governance.scenarios import InertGates, cases_beside, shadow_cases

        runtime, file, report = self._core.runtime, self.live.file, Report()
        active, draft = runtime.policy, drafts.load_draft(self.live, body)
        shadow_records(islice(recorded_decisions(runtime), body.limit), draft, runtime, report)
        files = [(each.name, each.text) for each in body.scenarios or ()]
        if body.scenarios is None and file:
            files = list(cases_beside(self.live.files))
        before, after = (InertGates(runtime, each) for each in (active, draft))
        for name, text in files:
            shadow_cases(name, text, before, after, report)
        return {
            "base": revision_of(active.files),
            **_identity(draft),
            "scenarios": [name for name, _ in files],
            **report.to_dict(),
            "analysis": _analysis(active, draft),
        }

    def approve_draft(self, body: bodies.ApproveDraft) -> Answer:
        with self.live.lock:
            self._check_base(body)
            draft = drafts.load_draft(self.live, body)
            changes = changes_between(self.live.policy, draft)
            files = drafts.reviewed_files(draft, changes, set(body.accepted), body.edited)
            accepted, edited = sorted({*body.accepted} - {*body.edited}), [*body.edited]
            return self._apply(files, "draft_approved", body, accepted=accepted, edited=edited)

    def start_shadow(self, body: bodies.Draft) -> Answer:
        if self.workers:
            raise RefusedError("one_worker_only", "a live shadow needs a server with one worker")
        draft = drafts.load_draft(self.live, body)
        with self.live.lock:
            self.stop_shadow()
            self._shadow = LiveShadow(draft, self._core.runtime)
        return self.shadow_status()

    def shadow_status(self, _: object = None) -> Answer:
        shadow = self._shadow
        return {"running": shadow is not None, **(shadow.to_dict() if shadow else {})}

    def stop_shadow(self, _: object = None) -> Answer:
        with self.live.lock:
            shadow, self._shadow = self._shadow, None
            if shadow:
                shadow.stop()
        return {"running": False, **(shadow.to_dict() if shadow else {})}

    def metrics(self, _: object = None) -> Answer:
        return metrics.measure((self.workers or self._core.runtime.metrics).totals(), self.live)

    def metrics_prometheus(self, _: object = None) -> Answer:
        return {"content_type": metrics.CONTENT_TYPE, "text": metrics.as_prometheus(self.metrics())}

    def _in_force(self) -> Policy:
        runtime = self._core.runtime
        if runtime.awaits_policy:
            raise RefusedError("no_policy", "no good policy has been loaded yet")
        return runtime.policy

    def _check_base(self, body: bodies.Changing) -> None:
        self.live.require_writable()
        if body.base not in (None, revision := revision_of(self.live.policy.files)):
            message = f"the policy in force is now revision {revision}; review the change again"
            raise RefusedError("base_moved", message)

    def _apply(self, files: Files, event: str, body: bodies.Changing, **more: Any) -> Answer:
        previous = _identity(self.live.policy)
        self.live.apply(files, event, by=body.approver, note=body.note, **more)
        is_saved = self.live.file is not None
        return {**_identity(self.live.policy), "previous": previous, "saved": is_saved}


BODIES: dict[str, type[bodies.Plain]] = {
    name: inspect.get_annotations(getattr(Governance, name)).get("body", bodies.Plain)
    for name in GOVERNING
}


def governance_of(core: Core) -> Governance:
    governor = core.governed()
    assert isinstance(governor, Governance)
    return governor


def _analysis(old: Policy, new: Policy) -> Answer:
    from guard.analysis.diff import beside_draft

    return beside_draft(old, new)


def _identity(policy: Policy) -> Answer:
    return {"version": policy.version, "revision": revision_of(policy.files)}
