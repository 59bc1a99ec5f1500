"""A draft beside the policy in force: what it changes, and the text that a review makes of it."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

from guard.common.errors import PolicyError, RefusedError, did_you_mean
from guard.common.wording import brief
from guard.governance.bodies import Draft
from guard.governance.changes import Change, changes_between
from guard.governance.live import LivePolicy
from guard.governance.risks import RISKS
from guard.governance.texts import revision_of, set_value, with_line_ends
from guard.policy.files import Files
from guard.policy.lint import lint
from guard.policy.model import Policy
from guard.policy.spec.sources import SourceSpec

_MOST_LINES_DIFFED = 20_000


def file_named(files: Files, name: str | None) -> str:
    """The name is only ever looked up, so no draft reaches a file that is not the policy's."""
    if name is not None and name not in files.texts:
        hint = did_you_mean(name, files.texts) or f"it has {', '.join(sorted(files.texts)[:10])}"
        raise RefusedError("unknown_file", f"the policy has no file {brief(name)} ({hint})")
    return name or files.root


def _drafted(live: LivePolicy, body: Draft) -> Files:
    return (files := live.files).with_text(file_named(files, body.file), body.draft)


def load_draft(live: LivePolicy, body: Draft) -> Policy:
    """Checks all that can be checked without opening a file or a connection."""
    draft = live.load(_drafted(live, body))
    source, spec = draft.source, draft.spec
    if spec.policy_provider:
        hint = "a draft is a whole policy; name a provider by editing the file"
        source.report(("policy_provider",), "a draft can't name a provider", hint, key=True)
    routes = [(("evidence_routes", name), each) for name, each in spec.evidence_routes.items()]
    for path, each in (*routes, (("world_state",), spec.world_state)):
        try:
            if isinstance(each, SourceSpec):
                each.check()
        except ValueError as error:
            source.report(path, str(error))
    source.finish()
    return draft


def validate(live: LivePolicy, body: Draft) -> dict[str, Any]:
    active = live.policy
    files, file = _drafted(live, body), file_named(active.files, body.file)
    identity = {"base": revision_of(active.files), "revision": revision_of(files)}
    identity["path"] = files.path(file)
    try:
        draft = load_draft(live, body)
        live.check_fit(draft)
    except PolicyError as error:
        refused: dict[str, Any] = {"valid": False, **identity, "version": None, "warnings": []}
        errors = list(map(asdict, error.problems))
        return {**refused, "errors": errors, "changes": [], "risk": None, "diff": ""}
    warnings = lint(draft)
    if file in files.roots and draft.version == active.version and draft.digest != active.digest:
        hint = "give it a new one, so that decisions and rollbacks can tell the two apart"
        warnings.append(draft.source.problem(("version",), "the version is unchanged", hint))
    return {
        "valid": True,
        **identity,
        "revision": revision_of(draft.files),
        "version": draft.version,
        "errors": [],
        "warnings": list(map(asdict, warnings)),
        **compare(active, draft),
    }


def compare(old: Policy, new: Policy) -> dict[str, Any]:
    """All that is said of a change of policy from the two texts alone."""
    changes = changes_between(old, new)
    return {
        "changes": [each._asdict() | {"path": list(each.path)} for each in changes],
        "risk": min((each.risk for each in changes), key=RISKS.index, default=None),
        "diff": _text_diff(old, new),
    }


def _text_diff(old: Policy, new: Policy) -> str:
    olds, news, lines = old.files.texts, new.files.texts, list[str]()
    for name in sorted({name for name, _ in olds.items() ^ news.items()}):
        before, after = (_lines(each.get(name)) for each in (olds, news))
        if max(len(before), len(after)) > _MOST_LINES_DIFFED:
            lines += [f"(texts of over {_MOST_LINES_DIFFED} lines are not compared line by line)"]
            continue
        file = "" if old.files.is_single and new.files.is_single else f"{name} in "
        lines += difflib.unified_diff(
            before, after, file + old.version, file + new.version, lineterm=""
        )
    return "".join(f"{line}\n" for line in lines)


def _lines(text: str | None) -> list[str]:
    return [] if text is None else with_line_ends(text).removesuffix("\n").split("\n")


def reviewed_files(
    draft: Policy, changes: list[Change], accepted: Collection[str], edited: Mapping[str, Any]
) -> Files:
    """The draft with the reviewer's own values, once every change has been answered for."""
    by_id = {change.id: change for change in changes}
    if strange := sorted({*accepted, *edited} - by_id.keys()):
        message = f"the draft makes no change {', '.join(strange[:10])}; validate it again"
        raise RefusedError("unknown_change", message)
    if waiting := [each for each in changes if each.id not in accepted and each.id not in edited]:
        listed = ", ".join(f"{each.id} ({each.where})" for each in waiting[:10])
        more = f" and {len(waiting) - 10} more" * (len(waiting) > 10)
        raise RefusedError("unreviewed_changes", f"neither accepted nor edited: {listed}{more}")
    files = draft.files
    for id, value in edited.items():
        if by_id[id].kind == "removed" or not by_id[id].path:
            message = f"{id} has no value in the draft to edit; accept it, or change the draft"
            raise RefusedError("not_editable", message)
        name = by_id[id].file
        files = files.with_text(name, set_value(files.texts[name], by_id[id].path, value))
    return files
