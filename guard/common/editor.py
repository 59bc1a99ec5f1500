"""Sets values in a YAML or JSON text, and leaves every other byte as it was."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from worldstate_providers.documents import LOADER, Path
from worldstate_providers.exact import dumps

_LINE_END = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
# A name or a digest that no version of YAML takes for anything but text.
_PLAIN = re.compile(
    r"(?!(?i:true|false|null|yes|no|on|off|[0-9]+(?:e[0-9]+)?)$)(?:[A-Za-z_][\w.-]*|[0-9a-f]{32,})",
    re.A,
)
# libyaml refuses the escapes in which JSON writes an emoji. Only places are wanted of it here.
_SURROGATE = re.compile(r"(?<=\\u)d[89a-f]", re.I)

_Edit = tuple[int, int, str]
"""Where a stretch of the text starts and ends, and what takes its place."""


@dataclass(eq=False)
class Node:
    """A value as it is written. PyYAML's own nodes don't say where an alias stands."""

    event: Any
    end: Any
    """The mark after its last character."""
    children: list["Node"] = field(default_factory=list)
    """For a mapping, its keys and values in turn."""
    target: "Node | None" = None
    """What an alias stands for."""

    @property
    def is_block(self) -> bool:
        return isinstance(self.event, yaml.CollectionStartEvent) and not self.event.flow_style

    def child(self, step: str | int) -> tuple["Node | None", "Node | None"]:
        """The key and the value. A key that comes through `<<` is not found."""
        if isinstance(self.event, yaml.SequenceStartEvent):
            return None, self.children[int(step)]
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        found = ((key, value) for key, value in pairs if getattr(key.event, "value", None) == step)
        return next(found, (None, None))


class Table(dict[str, Any]):
    """A mapping that is written with a line for each key."""


class Editor:
    """Only for text that `read_document` has accepted, which bounds its depth.

    An edit under an anchor reaches its aliases too, so the caller must check what the result says.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._line_starts = [0, *(found.end() for found in _LINE_END.finditer(text))]
        self._line_end = next(iter(re.findall(r"\r\n?|\n", text)), "\n")
        self._is_json = text.lstrip().startswith("{")
        self._anchors: dict[str, Node] = {}
        events = iter(yaml.parse(_SURROGATE.sub("00", text), Loader=LOADER))
        self._root = self._read(next(e for e in events if isinstance(e, yaml.NodeEvent)), events)

    def find(self, path: Path) -> Node | None:
        """What is written at a path, by way of aliases."""
        node = self._root
        for step in path:
            if (found := node.child(step)[1]) is None:
                return None
            node = found.target or found
        return node

    def with_values(self, values: Mapping[Path, Any]) -> str:
        """Missing keys are added."""
        pieces, done = [], 0
        for start, end, new in sorted(self._edit(*each) for each in values.items()):
            pieces += [self._text[done:start], new]
            done = end
        return "".join([*pieces, self._text[done:]])

    def _read(self, event: Any, events: Iterator[Any]) -> Node:
        node = Node(event, event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            node.target = self._anchors[str(event.anchor)]
            return node
        if isinstance(event, yaml.CollectionStartEvent):
            while not isinstance(inner := next(events), yaml.CollectionEndEvent):
                node.children.append(self._read(inner, events))
            # A block's own end lies past the comments that follow it.
            node.end = node.children[-1].end if node.is_block else inner.end_mark
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _edit(self, path: Path, value: Any) -> _Edit:
        key, node = None, self._root
        for at, step in enumerate(path):
            if isinstance((holder := node.target or node).event, yaml.ScalarEvent):
                return self._replaced(key, node, _nested(path[at:], value))
            key, found = holder.child(step)
            if found is None:
                return self._added(holder, str(step), _nested(path[at + 1 :], value))
            node = found
        return self._replaced(key, node, value)

    def _replaced(self, key: Node | None, node: Node, value: Any) -> _Edit:
        start, spelled = (
            self._offset(node.event.start_mark),
            self._spell(value, self._quote(node, key)),
        )
        end = start + len(self._text[start : self._offset(node.end)].rstrip())
        if key and node.is_block:
            return self._offset(key.end), end, f": {spelled}"
        return start, end, f" {spelled}" if start == end else spelled

    def _added(self, mapping: Node, key: str, value: Any) -> _Edit:
        quote = self._quote(*mapping.children[:1])
        pair = f"{self._spell(key, quote)}: {self._spell(value, quote)}"
        if not mapping.children:
            at = self._offset(mapping.end) - 1
            return at, at, pair
        last_key, last_end = mapping.children[-2].event.start_mark, mapping.children[-1].end
        at, line = self._offset(last_end), " " * last_key.column + pair
        if not mapping.is_block:
            is_tall = last_key.line > mapping.event.start_mark.line
            return at, at, f",{self._line_end}{line}" if is_tall else f", {pair}"
        if last_end.column == 0:  # A block of text ends at the start of the next line.
            return at, at, line + self._line_end
        at = found.start() if (found := _LINE_END.search(self._text, at)) else len(self._text)
        return at, at, self._line_end + line

    def _quote(self, *models: Node | None) -> str:
        """New text is quoted as its neighbours are."""
        styles = (getattr(each.event, "style", None) for each in models if each)
        return '"' if self._is_json else next((s for s in styles if s in ("'", '"')), "")

    def _offset(self, mark: Any) -> int:
        return min(self._line_starts[int(mark.line)] + int(mark.column), len(self._text))

    def _spell(self, value: Any, quote: str) -> str:
        if isinstance(value, dict):
            pairs = (f"{self._spell(k, quote)}: {self._spell(v, quote)}" for k, v in value.items())
            line = f"{self._line_end}  " if isinstance(value, Table) else ""
            return "{" + line + ("," + (line or " ")).join(pairs) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(dumps, value))}]"
        is_plain = isinstance(value, str) and _PLAIN.fullmatch(value)
        return f"{quote}{value}{quote}" if is_plain else dumps(value)


def _nested(path: Path, value: Any) -> Any:
    for step in reversed(path):
        value = {step: value}
    return value
