"""A policy's text: its revision, the bytes of its file, and edits to it."""

import hashlib
import re
from codecs import BOM_UTF8
from pathlib import Path
from typing import Any

import yaml

from guard.common.editor import Editor
from guard.common.errors import RefusedError
from guard.policy.files import Files
from guard.store.chain import canonical
from worldstate_providers.documents import Path as KeyPath
from worldstate_providers.documents import read_document
from worldstate_providers.exact import DataError, dumps, reload

_LINE_END = re.compile(r"\r\n?|\n")


def with_line_ends(text: str, line_end: str = "\n") -> str:
    return _LINE_END.sub(line_end, text.removeprefix("\ufeff"))


def revision_of(files: Files) -> str:
    """Names a policy's texts, comments and all, whatever their BOMs and line ends."""
    texts = {name: with_line_ends(text) for name, text in sorted(files.texts.items())}
    whole = with_line_ends(files.text) if files.is_single else f"\0{texts!a}"
    return hashlib.sha256(whole.encode()).hexdigest()[:16]


def decoded(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace")


def read_bytes(path: Path, max_bytes: int) -> bytes | None:
    """Enough to tell whether the file has changed. None if it can't be read."""
    try:
        with path.open("rb") as file:
            return file.read(max_bytes + 1)
    except OSError:
        return None


def encoded_like(model: bytes | None, text: str) -> bytes:
    """The text with the BOM and line ends of the file that it replaces."""
    model, text = model or b"", text.removeprefix("\ufeff")
    if len(line_ends := set(_LINE_END.findall(model.decode(errors="replace")))) == 1:
        text = with_line_ends(text, line_ends.pop())
    return BOM_UTF8 * model.startswith(BOM_UTF8) + text.encode()


def set_value(text: str, path: KeyPath, value: Any) -> str:
    """Change or add one value, and nothing else, in a text that has been read without error."""
    expected = reload(dumps(read_document(text).data))
    holder = expected
    for step in path[:-1]:
        if isinstance(holder, dict) and holder.get(step) is None:
            holder[step] = {}
        holder = holder[step]
    holder[path[-1]] = value
    try:
        edited = Editor(text.removeprefix("\ufeff")).with_values({tuple(path): value})
        document = read_document(edited)
        if not document.duplicates and canonical(document.data) == canonical(expected):
            return edited
    except (DataError, yaml.YAMLError):
        pass
    where = ".".join(map(str, path))
    message = f"{where} can't be set alone, as with a YAML anchor; edit the text yourself"
    raise RefusedError("not_editable", message)
