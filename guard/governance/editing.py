"""Sets one value in a YAML or JSON text, leaving the other lines and all comments as they are."""

import re
from itertools import accumulate
from typing import Any

import yaml

from guard.common.errors import RefusedError
from guard.store.chain import canonical
from worldstate_providers.documents import Path, read_document
from worldstate_providers.exact import DataError, dumps, reload

_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_LINE = re.compile("[^\r\n\x85\u2028\u2029]*(?:\r\n|[\r\n\x85\u2028\u2029]|$)")
_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off)$)[A-Za-z_][A-Za-z0-9_.-]*")
# libyaml refuses the escapes in which JSON writes an emoji. Only places are wanted of it here.
_SURROGATE = re.compile(r"(?<=\\u)d[89a-f]", re.I)


def set_value(text: str, path: Path, value: Any) -> str:
    """Missing keys are added. `text` must be a document that has been read without error."""
    expected = reload(dumps(read_document(text).data))
    holder = expected
    for step in path[:-1]:
        if isinstance(holder, dict) and holder.get(step) is None:
            holder[step] = {}
        holder = holder[step]
    holder[path[-1]] = value
    try:
        edited = _Editor(text.removeprefix("\ufeff")).with_value(path, value)
        document = read_document(edited)
        if not document.duplicates and canonical(document.data) == canonical(expected):
            return edited
    except (DataError, yaml.YAMLError):
        pass
    where = ".".join(map(str, path))
    message = f"{where} can't be set alone, as with a YAML anchor; edit the text yourself"
    raise RefusedError("not_editable", message)


class _Editor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._starts = [0, *accumulate(map(len, _LINE.findall(text)))]
        self._root = yaml.compose(_SURROGATE.sub("00", text), Loader=_LOADER)
        self._is_json = text.lstrip().startswith("{")
        self._line_end = next(iter(re.findall(r"\r\n?|\n", text)), "\n")

    def with_value(self, path: Path, value: Any) -> str:
        key, node = None, self._root
        for at, step in enumerate(path):
            if isinstance(node, yaml.SequenceNode):
                key, node = None, node.value[int(step)]
            elif not isinstance(node, yaml.MappingNode):
                return self._replaced(key, node, _nested(path[at:], value))
            elif pair := next((each for each in node.value if each[0].value == step), None):
                key, node = pair
            else:
                return self._added(node, str(step), _nested(path[at + 1 :], value))
        return self._replaced(key, node, value)

    def _replaced(self, key: Any, node: Any, value: Any) -> str:
        start, end, spelled = self._offset(node.start_mark), self._end(node), self._spell(value)
        if key is not None and _is_block(node):
            start, spelled = self._offset(key.end_mark), f": {spelled}"
        return f"{self._text[:start]}{' ' * (start == end)}{spelled}{self._text[end:]}"

    def _added(self, mapping: Any, key: str, value: Any) -> str:
        text, pair = self._text, f"{self._spell(key)}: {self._spell(value)}"
        if not mapping.value:
            at = self._offset(mapping.end_mark) - 1
            return f"{text[:at]}{pair}{text[at:]}"
        last_key, last = mapping.value[-1]
        at = self._end(last)
        new_line = self._line_end + " " * last_key.start_mark.column
        if _is_block(mapping):
            at += len(re.split(r"[\r\n]", text[at:], maxsplit=1)[0])
            return f"{text[:at]}{new_line}{pair}{text[at:]}"
        is_tall = last_key.start_mark.line > mapping.start_mark.line
        return f"{text[:at]},{new_line if is_tall else ' '}{pair}{text[at:]}"

    def _end(self, node: Any) -> int:
        """A block's own end lies past the comments that follow it."""
        while _is_block(node):
            node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
        start, end = self._offset(node.start_mark), self._offset(node.end_mark)
        return start + len(self._text[start:end].rstrip())

    def _offset(self, mark: Any) -> int:
        return min(self._starts[int(mark.line)] + int(mark.column), len(self._text))

    def _spell(self, value: Any) -> str:
        if isinstance(value, dict):
            pairs = (f"{self._spell(key)}: {self._spell(each)}" for key, each in value.items())
            return f"{{{', '.join(pairs)}}}"
        is_plain = isinstance(value, str) and _PLAIN.fullmatch(value) and not self._is_json
        return str(value) if is_plain else dumps(value)


def _is_block(node: Any) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _nested(path: Path, value: Any) -> Any:
    for step in reversed(path):
        value = {step: value}
    return value
