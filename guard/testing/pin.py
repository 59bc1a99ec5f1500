"""Writes hashes into a cases file, and leaves every other byte as it was."""

import codecs
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from guard.common.errors import GuardError, PolicyError
from guard.testing.suite import Step, Suite
from worldstate_providers.documents import DocumentError, read_document

_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_LINE_END = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_LIKE_A_NUMBER = re.compile("[0-9]+(e[0-9]+)?")


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


@dataclass(eq=False)
class _Node:
    event: Any
    end: Any
    """The mark after its last character."""
    children: list["_Node"] = field(default_factory=list)
    """For a mapping, its keys and values in turn."""
    target: "_Node | None" = None
    """What an alias stands for."""

    def value(self, key: str) -> "_Node | None":
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return next((v for k, v in pairs if getattr(k.event, "value", None) == key), None)


def pin(suite: Suite, hashes: Mapping[Step, str]) -> list[Step]:
    """Returns the steps whose hash was written. Raises `GuardError`, and then writes nothing."""
    if all(step.hash == digest for step, digest in hashes.items()):
        return []
    text, root = suite.text, _parse(suite.text)
    sharers: dict[_Node, list[Step]] = defaultdict(list)
    for step in (step for case in suite.cases for step in case.steps if step.decides):
        sharers[_mapping_of(suite, root, step)].append(step)
    line_starts = [0, *(found.end() for found in _LINE_END.finditer(text))]
    edits: list[_Edit] = []
    pinned: dict[Step, str] = {}
    for node, steps in sharers.items():
        digests = {hashes.get(step) for step in steps}
        if None in digests:
            continue
        if len(digests) > 1:
            message = "this step is used again through an alias, and gives another hash there"
            hint = "write `- <<: *name` there, so that each use has room for its own"
            raise PolicyError([suite.source.problem(steps[0].path, message, hint)])
        digest = hashes[steps[0]]
        if steps[0].hash != digest or node.value("hash") is None:
            edits.append(_edit(text, line_starts, node, digest))
            pinned |= dict.fromkeys(steps, digest)
    if edits:
        edited = _apply(text, edits)
        _check(suite, edited, pinned)
        _replace(suite, edited)
    return list(pinned)


def _parse(text: str) -> _Node:
    """Only for text that `read_document` has accepted, which bounds its depth."""
    events: Iterator[Any] = iter(yaml.parse(text, Loader=_LOADER))
    anchors: dict[str, _Node] = {}

    def read(event: Any) -> _Node:
        node = _Node(event, event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            node.target = anchors[str(event.anchor)]
            return node
        if isinstance(event, yaml.CollectionStartEvent):
            while not isinstance(inner := next(events), yaml.CollectionEndEvent):
                node.children.append(read(inner))
            node.end = inner.end_mark if event.flow_style else node.children[-1].end
        if event.anchor:
            anchors[event.anchor] = node
        return node

    try:
        return read(next(each for each in events if isinstance(each, yaml.NodeEvent)))
    except yaml.YAMLError:
        raise GuardError("hashes can be pinned only in a file that is valid YAML") from None


def _mapping_of(suite: Suite, root: _Node, step: Step) -> _Node:
    node = root
    for part in step.path:
        found = node.children[part] if isinstance(part, int) else node.value(part)
        if found is None:
            message = "a hash can't be pinned in steps that come through `<<`"
            raise PolicyError([suite.source.problem(step.path, message, "write `steps: *name`")])
        node = found.target or found
    return node


def _edit(text: str, line_starts: list[int], mapping: _Node, digest: str) -> _Edit:
    def offset(mark: Any) -> int:
        return int(line_starts[mark.line] + mark.column)

    first, last = mapping.children[0].event, mapping.children[-1]
    quote = '"' if getattr(first, "style", None) == '"' else ""
    written = f'"{digest}"' if quote or _LIKE_A_NUMBER.fullmatch(digest) else digest
    if old := mapping.value("hash"):
        start, end = offset(old.event.start_mark), offset(old.end)
        if (style := getattr(old.event, "style", None)) in ("'", '"'):
            written = f"{style}{digest}{style}"
        return _Edit(start, end, f" {written}" if start == end else written)
    entry, end = f"{quote}hash{quote}: {written}", offset(last.end)
    if mapping.event.flow_style:
        return _Edit(end, end, f", {entry}")
    some_line_end = _LINE_END.search(text)
    newline = some_line_end[0] if some_line_end else "\n"
    entry = " " * first.start_mark.column + entry
    if last.end.column == 0:
        # A block of text ends at the start of the next line.
        return _Edit(end, end, entry + newline)
    line_end = _LINE_END.search(text, end)
    end = line_end.start() if line_end else len(text)
    return _Edit(end, end, newline + entry)


def _apply(text: str, edits: list[_Edit]) -> str:
    pieces, done = [], 0
    for start, end, new in sorted(edits):
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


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


def _replace(suite: Suite, edited: str) -> None:
    target = suite.file.resolve()
    # Opened for writing, because a rename would replace even a read-only file.
    with target.open("r+b") as file:
        content = file.read()
    mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
    if content != mark + suite.text.encode():
        raise GuardError(f"{suite.file} changed while its cases ran, so nothing was pinned")
    handle, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with os.fdopen(handle, "wb") as draft:
            draft.write(mark + edited.encode())
            draft.flush()
            os.fsync(handle)
        shutil.copymode(target, name)
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)
