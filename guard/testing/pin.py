"""Writes hashes into a cases file, and leaves every other byte as it was."""

from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from guard.common.editor import Editor, Node, Table
from guard.common.errors import GuardError, PolicyError
from guard.common.files import replace_file
from guard.testing.run import Result
from guard.testing.spec import PINS
from guard.testing.suite import Step, Suite
from worldstate_providers.documents import DocumentError, Path, read_document


def pin(suite: Suite, results: Sequence[Result]) -> list[Step]:
    """Returns the steps whose hashes were written. Raises `GuardError`, and then writes nothing."""
    hashes = {step: today for each in results for step, today in each.hashes.items()}
    known = {**suite.checks, **{key: names for e in results for key, names in e.checks.items()}}
    steps = (step for case in suite.cases for step in case.steps)
    used = (hashes.get(step, step.pins).get("checks_hash", "") for step in steps)
    checks = Table({digest: list(known[digest]) for digest in used if digest in known})
    is_listed = checks == {digest: list(names) for digest, names in suite.checks.items()}
    if is_listed and all(step.pins == today for step, today in hashes.items()):
        return []
    try:
        editor = Editor(suite.text)
    except yaml.YAMLError:
        raise GuardError("hashes can be pinned only in a file that is valid YAML") from None
    values: dict[str, dict[Path, Any]] = {key: {} for key in PINS}
    pinned: dict[Step, Mapping[str, str]] = {}
    for sharers in _written_once(suite, editor):
        if not hashes.keys() >= {*sharers}:
            continue
        first = sharers[0]
        if any(hashes[step] != hashes[first] for step in sharers):
            message = "this step is used again through an alias, and gives another hash there"
            hint = "write `- <<: *name` there, so that each use has room for its own"
            raise PolicyError([suite.source.problem(first.path, message, hint)])
        for key, digest in hashes[first].items():
            if first.pins.get(key) != digest or editor.find((*first.path, key)) is None:
                values[key][*first.path, key] = digest
                pinned |= dict.fromkeys(sharers, hashes[first])
    edited = suite.text
    # One key at a time, since all three may have to be added at one place.
    values["checks"] = {} if is_listed else {("checks",): checks}
    for some in filter(None, values.values()):
        edited = Editor(edited).with_values(some)
    if edited != suite.text:
        _check(suite, edited, pinned)
        mark = BOM_UTF8 if suite.file.read_bytes().startswith(BOM_UTF8) else b""
        replace_file(suite.file, mark + suite.text.encode(), mark + edited.encode())
    return list(pinned)


def _written_once(suite: Suite, editor: Editor) -> list[list[Step]]:
    """The deciding steps, with those together that are aliases of one another."""
    sharers: dict[Node, list[Step]] = defaultdict(list)
    for step in (step for case in suite.cases for step in case.steps if step.decides):
        if (node := editor.find(step.path)) is None:
            message = "a hash can't be pinned in steps that come through `<<`"
            raise PolicyError([suite.source.problem(step.path, message, "write `steps: *name`")])
        sharers[node].append(step)
    return list(sharers.values())


def _check(suite: Suite, edited: str, pinned: Mapping[Step, Mapping[str, str]]) -> None:
    """The new text must say what the old one said, apart from the hashes."""

    def steps(data: Any) -> Iterator[tuple[Step, dict[str, Any]]]:
        for step in (step for case in suite.cases for step in case.steps):
            found = data
            for part in step.path:
                found = found[part]
            yield step, found

    def meaning(data: Any) -> Any:
        for step, found in steps(data):
            for key in PINS if step.decides else ():
                found.pop(key, None)
        return {key: value for key, value in data.items() if key not in ("anchors", "checks")}

    try:
        new = read_document(edited).data
        is_right = all(pinned.get(step, {}).items() <= said.items() for step, said in steps(new))
        is_right = is_right and meaning(new) == meaning(read_document(suite.text).data)
    except (DocumentError, LookupError, TypeError, AttributeError):
        is_right = False
    if not is_right:
        raise GuardError(f"{suite.file}: pinning would change more than hashes, so it was not done")
