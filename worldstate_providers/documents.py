"""YAML and JSON files read as YAML 1.2, into exact data that remembers where it was written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from worldstate_providers.exact import MAX_DEPTH, DataError, is_larger, read_decimal

MAX_DOCUMENT_BYTES = 8 * 1024 * 1024

Path = Sequence[str | int]

LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_NUMBER = re.compile(
    r"(?P<whole>[-+]?[0-9]+)|(?P<based>0x[0-9a-fA-F]{1,64}|0o[0-7]{1,64})"
    r"|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
    r"|(?P<endless>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)
_ESCAPE = re.compile(r"\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})|\\.", re.I)


class Place(NamedTuple):
    line: int
    column: int
    verbatim_from: int | None = None
    """For text on one line, the column of its first character."""


class DocumentError(DataError):
    """A file can't be read as one document."""

    def __init__(self, message: str, place: Place, hint: str | None = None) -> None:
        super().__init__(f"line {place.line}, column {place.column}: {message}")
        self.message, self.place, self.hint = message, place, hint


@dataclass(slots=True)
class _Node:
    data: Any
    place: Place
    size: int = 1
    height: int = 0
    children: dict[str | int, tuple[Place, "_Node"]] | None = None


@dataclass
class Document:
    _root: _Node
    duplicates: list[DocumentError] = field(default_factory=list)

    @property
    def data(self) -> Any:
        return self._root.data

    @property
    def size(self) -> int:
        """With every alias written out."""
        return self._root.size

    def place(self, path: Path, *, key: bool = False) -> Place:
        """Where the value at `path`, or its key, stands. Steps that the file lacks are skipped."""
        key_place, node = self._root.place, self._root
        for step in path:
            key_place, node = (node.children or {}).get(step, (key_place, node))
        return key_place if key else node.place


def read_document(text: str, max_bytes: int = MAX_DOCUMENT_BYTES) -> Document:
    """Read one document. Its size is counted with every alias written out."""
    if is_larger(text, max_bytes):
        raise DocumentError(f"the file is larger than {max_bytes} bytes", Place(1, 1))
    text = text.removeprefix("\ufeff")
    if re.match(r'\s*[\[{]\s*["{]', text):
        text = _ESCAPE.sub(_join_surrogates, text)
    try:
        return _Builder(text, max_bytes).document()
    except yaml.MarkedYAMLError as error:
        message = " ".join(filter(None, [error.problem, error.context]))
        hint = "indent with spaces, and quote text that has ': ' or starts with * { [ or a quote"
        if "flow" in message:
            hint = "inside [ ] or { }, quote text that has a comma, a bracket or ': '"
        if "\xa0" in text:
            hint = "the file has a no-break space, which YAML doesn't take for a space"
        if re.search("^```", text, re.M):
            hint = "remove the Markdown fence, ```"
        raise DocumentError(f"not valid YAML: {message}", _at(error.problem_mark), hint) from None
    except (yaml.YAMLError, UnicodeError):
        unprintable = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, unprintable.start() if unprintable else 0) + 1
        raise DocumentError("the text has a control character", Place(line, 1)) from None


def _join_surrogates(escape: re.Match[str]) -> str:
    """JSON writes an emoji as two escapes, which libyaml refuses."""
    if not escape[1]:
        return escape[0]
    return f"\\U{ord(bytes.fromhex(escape[1] + escape[2]).decode('utf-16-be')):08x}"


def _at(mark: Any) -> Place:
    return Place(mark.line + 1, mark.column + 1) if mark else Place(1, 1)


class _Builder:
    """Builds from events, because PyYAML's composer recurses without a limit."""

    def __init__(self, text: str, max_bytes: int) -> None:
        self._events = iter(yaml.parse(text, Loader=LOADER))
        self._left = self._max_bytes = max_bytes
        self._anchors: dict[str, _Node] = {}
        self._duplicates: list[DocumentError] = []

    def document(self) -> Document:
        root = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 0)
                if root and node.data is not None:
                    raise DocumentError("a second document starts here", _at(event.start_mark))
                root = root or node
        return Document(root or _Node(None, Place(1, 1)), self._duplicates)

    def _node(self, event: Any, depth: int, *, is_key: bool = False) -> _Node:
        place, left_before = _at(event.start_mark), self._left
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                hint = "quote a glob that starts with *"
                raise DocumentError(f"no anchor is named {event.anchor!r}", place, hint)
            node = self._anchors[str(event.anchor)]
            self._charge(node.size, depth + node.height, place)
            return node
        # A bare `!` is a tag too, which would make `! locked` read as `locked`.
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            hint = "to negate a condition, write `not`"
            raise DocumentError(f"the tag {event.tag!r} is not supported", place, hint)
        if isinstance(event, yaml.ScalarEvent):
            self._charge(len(event.value) + 1, depth, place)
            node = _scalar(event, place, is_key)
        else:
            self._charge(1, depth + 1, place)
            read = self._list if isinstance(event, yaml.SequenceStartEvent) else self._mapping
            node = read(place, depth + 1)
            below = (child.height for _, child in (node.children or {}).values())
            node.height = 1 + max(below, default=0)
        node.size = left_before - self._left
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _list(self, place: Place, depth: int) -> _Node:
        items = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._node(event, depth))
        children: dict[str | int, tuple[Place, _Node]]
        children = {index: (item.place, item) for index, item in enumerate(items)}
        return _Node([item.data for item in items], place, children=children)

    def _mapping(self, place: Place, depth: int) -> _Node:
        children: dict[str | int, tuple[Place, _Node]] = {}
        merged: dict[str | int, tuple[Place, _Node]] = {}
        seen: dict[str, Place] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._node(event, depth, is_key=True)
            value = self._node(next(self._events), depth)
            if not isinstance(key.data, str):
                raise DocumentError("a key must be text", key.place)
            if key.data in seen:
                hint = f"it first stands on line {seen[key.data].line}"
                self._duplicates.append(
                    DocumentError(f"the key {key.data!r} appears twice", key.place, hint)
                )
            elif key.data == "<<" and not getattr(event, "style", None):
                merged = _merged(value)
            else:
                children[key.data] = (key.place, value)
            seen.setdefault(key.data, key.place)
        children = merged | children
        data = {name: child.data for name, (_, child) in children.items()}
        return _Node(data, place, children=children)

    def _charge(self, size: int, depth: int, place: Place) -> None:
        self._left -= size
        if self._left < 0:
            message = f"with its aliases written out, the file is over {self._max_bytes} bytes"
            raise DocumentError(message, place)
        if depth > MAX_DEPTH:
            raise DocumentError(f"the file is nested deeper than {MAX_DEPTH} levels", place)


def _merged(value: _Node) -> dict[str | int, tuple[Place, _Node]]:
    is_list = isinstance(value.data, list)
    sources = [child for _, child in (value.children or {}).values()] if is_list else [value]
    merged: dict[str | int, tuple[Place, _Node]] = {}
    for source in reversed(sources):
        if not isinstance(source.data, dict):
            raise DocumentError("`<<` merges mappings only", source.place)
        merged |= source.children or {}
    return merged


def _scalar(event: Any, place: Place, is_key: bool) -> _Node:
    text: str = event.value
    if event.start_mark.line == event.end_mark.line:
        place = place._replace(verbatim_from=place.column + bool(event.style))
    if is_key or event.style or event.tag:
        return _Node(text, place)
    if text in _WORDS:
        return _Node(_WORDS[text], place)
    number = _NUMBER.fullmatch(text)
    if not number:
        return _Node(text, place)
    if number["endless"]:
        raise DocumentError(f"{text} is not a finite number", place)
    try:
        value = int(text, 0) if number["based"] else read_decimal(text)
    except DataError as error:
        raise DocumentError(str(error), place) from None
    return _Node(int(value) if number["whole"] else value, place)
