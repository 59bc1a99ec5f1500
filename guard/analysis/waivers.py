"""The findings of `check` that a policy accepts, each by its name and with a reason."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from guard.analysis.answer import Answer
from guard.common.errors import did_you_mean
from guard.policy.model import Policy
from worldstate_providers.documents import Path

_LONGEST_NAME = 160


class Finding(NamedTuple):
    answer: Answer
    path: Path | None
    """Of the entry or condition that it is about."""


def name_of(*parts: str) -> str:
    """It says what a finding is about and not where, so it outlives any reordering."""
    if len(name := "/".join(parts)) <= _LONGEST_NAME:
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:16]
    return f"{name[: _LONGEST_NAME - len(digest) - 1]}~{digest}"


def apply_waivers(policy: Policy, findings: list[Finding]) -> tuple[list[Answer], list[Answer]]:
    """The findings that stand, with one more for each idle waiver, and those that are waived."""
    standing, waived = [], []
    for answer, path in findings:
        name = answer.details["name"]
        if name in policy.spec.waivers and _may_waive(policy, name, path):
            details = {**answer.details, "reason": policy.spec.waivers[name]}
            waived.append(replace(answer, details=details))
        else:
            standing.append(answer)
    return [*standing, *_unused(policy, standing, waived)], waived


def _may_waive(policy: Policy, name: str, path: Path | None) -> bool:
    """A file that can only narrow has a say over its own lines alone."""
    source, own = policy.source, ("waivers", name)
    return source.grants(own) or (path is not None and source.file_of(path) == source.file_of(own))


def _unused(policy: Policy, standing: list[Answer], waived: list[Answer]) -> Iterator[Answer]:
    """One that is left behind would hide the finding if it ever came back."""
    names, used = ([each.details["name"] for each in found] for found in (standing, waived))
    for name in (name for name in policy.spec.waivers if name not in used):
        near = did_you_mean(name, names)
        why = f"matches no finding{f'; {near}' if near else '.'}"
        if name in names:
            why = "is for another file's finding, and its own file has `grants: false`."
        about = {"code": "unused_waiver", "name": None, "agent_id": None, "tool": None}
        at = policy.source.at(("waivers", name))
        yield Answer("confirmed", f"The waiver `{name}` {why}", details=about | {"at": at})
