"""Writes hashes into a cases file, and leaves every other byte as it was."""

from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from guard.common.editor import Editor, Node
from guard.common.errors import GuardError, PolicyError
from guard.common.files import replace_file
from guard.testing.suite import Step, Suite
from worldstate_providers.documents import DocumentError, Path, read_document


def pin(suite: Suite, hashes: Mapping[Step, str]) -> list[Step]:
    """Returns the steps whose hash was written. Raises `GuardError`, and then writes nothing."""
    if all(step.hash == digest for step, digest in hashes.items()):
        return []
    try:
        editor = Editor(suite.text)
    except yaml.YAMLError:
        raise GuardError("hashes can be pinned only in a file that is valid YAML") from None
    values: dict[Path, str] = {}
    pinned: dict[Step, str] = {}
    for steps in _written_once(suite, editor):
        digests = {hashes.get(step) for step in steps}
        if None in digests:
            continue
        if len(digests) > 1:
            message = "this step is used again through an alias, and gives another hash there"
            hint = "write `- <<: *name` there, so that each use has room for its own"
            raise PolicyError([suite.source.problem(steps[0].path, message, hint)])
        path, digest = (*steps[0].path, "hash"), hashes[steps[0]]
        if steps[0].hash != digest or editor.find(path) is None:
            values[path] = digest
            pinned |= dict.fromkeys(steps, digest)
    if values:
        _check(suite, edited := editor.with_values(values), pinned)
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


def _check(suite: Suite, edited: str, pinned: Mapping[Step, str]) -> None:
    """The new text must say what the old one said, apart from the hashes."""

    def steps(data: Any) -> Iterator[tuple[Step, dict[str, Any]]]:
        for step in (step for case in suite.cases for step in case.steps):
            found = data
            for part in step.path:
                found = found[part]
            yield step, found

    def meaning(data: Any) -> Any:
        for step, found in steps(data):
            if step.decides:
                found.pop("hash", None)
        return {key: value for key, value in data.items() if key != "anchors"}

    try:
        new = read_document(edited).data
        is_right = all(
            step not in pinned or pinned[step] == s.get("hash") for step, s in steps(new)
        )
        is_right = is_right and meaning(new) == meaning(read_document(suite.text).data)
    except (DocumentError, LookupError, TypeError, AttributeError):
        is_right = False
    if not is_right:
        raise GuardError(f"{suite.file}: pinning would change more than hashes, so it was not done")
