"""The texts that make up one policy. Once they are read, nothing else looks at the disk."""

import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from guard.common.cache import BoundedCache
from guard.common.errors import PolicyError, Problem
from guard.common.limits import Limits
from guard.policy.source import Source, read_text

MOST_FILES = 1000

_MAY_INCLUDE = re.compile(r"""include["']?\s*:""")
_READINGS = 3


@dataclass(frozen=True)
class Files:
    """A file's name is its path from `folder`, so it is the same wherever the tree lies."""

    folder: str = field(compare=False)
    roots: tuple[str, ...]
    """Those that the gate was given, sorted."""
    texts: Mapping[str, str]
    found: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    """By file, the names that each path or glob in its `include` led to."""
    faults: Mapping[tuple[str, str | None], tuple[str, str, int]] = field(default_factory=dict)
    """What could not be read, by file and included path: a message, a hint and a line."""

    @classmethod
    def of_text(cls, text: str, file: str) -> Self:
        folder, name = os.path.split(file)
        return cls(folder, (name,), {name: text})

    @classmethod
    def of_data(cls, data: Mapping[str, Any], folder: str = "") -> Self:
        return cls(folder, tuple(data["roots"]), data["texts"], data["found"])

    def to_data(self) -> dict[str, Any]:
        return {"roots": self.roots, "texts": self.texts, "found": self.found}

    @property
    def root(self) -> str:
        return self.roots[0]

    @property
    def text(self) -> str:
        return self.texts.get(self.root, "")

    @property
    def is_single(self) -> bool:
        return len(self.texts) < 2 and len(self.roots) < 2

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)  # noqa: PTH118 - Path would tidy the user's spelling.

    def with_text(self, name: str, text: str) -> Self:
        return replace(self, texts={**self.texts, name: text})

    def alone(self) -> Self:
        """For a draft that includes nothing any more."""
        return replace(self, texts={self.root: self.text}, found={})

    def require_read(self) -> None:
        """Raises `PolicyError` for each file that could not be read."""
        faults = self.faults.items()
        if problems := [
            Problem(self.path(name), line, 1, message, hint)
            for (name, included), (message, hint, line) in faults
            if included is None
        ]:
            raise PolicyError(problems)


def name_from(including: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(including), path))


def provider_source(files: Files, max_bytes: int) -> Source | None:
    """The gate's one file, if it names a `policy_provider`. Raises `PolicyError`."""
    if "policy_provider" not in files.text or files.roots[1:]:
        return None
    files.require_read()
    source = Source(files.text, files.path(files.root), max_bytes)
    is_named = isinstance(source.data, dict) and source.data.get("policy_provider") is not None
    return source if is_named else None


def read_files(
    paths: Sequence[str | os.PathLike[str]], limits: Limits, *, once: bool = False
) -> Files:
    """The files at these paths, and all that they include. The loader reports what went wrong.

    `once` is for a caller that itself waits until they stay the same.
    """
    files = _Reader(paths, limits.policy_bytes).read()
    if once or files.is_single:
        return files
    # Files that are read one after the other may never have been on the disk together.
    for _ in range(_READINGS):
        if files == (files := _Reader(paths, limits.policy_bytes).read()):
            return files
    return replace(files, faults={(files.root, None): ("the files keep changing", "", 1)})


class _Reader:
    def __init__(self, paths: Sequence[str | os.PathLike[str]], max_bytes: int) -> None:
        self._max_bytes = self._room = max_bytes
        self._names: dict[str, str] = {}
        """By real path, so that a file which is reached in two ways is read once."""
        self._texts: dict[str, str] = {}
        self._faults: dict[tuple[str, str | None], tuple[str, str, int]] = {}
        folder, roots = _common_folder(paths)
        self._files = Files(folder, (), {})
        self._roots = tuple(sorted({self._name(each) for each in roots}))

    def read(self) -> Files:
        found: dict[str, dict[str, list[str]]] = {}
        waiting, seen = list(self._roots), set(self._roots)
        for name in waiting:
            for path in self._included(name):
                try:
                    found.setdefault(name, {})[path] = names = self._find(name, path)
                except ValueError as error:
                    self._faults[name, path] = str(error), "", 1
                    continue
                waiting += [each for each in names if each not in seen]
                seen.update(names)
            if self._room < 0 or len(seen) > MOST_FILES:
                limit = f"{self._max_bytes} bytes" if self._room < 0 else f"{MOST_FILES} files"
                self._faults[name, None] = f"the policy is larger than {limit} in all", "", 1
                break
        return Files(self._files.folder, self._roots, self._texts, found, self._faults)

    def _name(self, name: str) -> str:
        return self._names.setdefault(os.path.realpath(self._files.path(name)), name)

    def _find(self, including: str, path: str) -> list[str]:
        from guard.policy.finding import find

        return sorted({*map(self._name, find(self._files.folder, including, path))})

    def _included(self, name: str) -> Sequence[str]:
        """Reads a file, and gives the paths in its `include`."""
        path = Path(self._files.path(name))
        try:
            self._texts[name] = text = read_text(path, self._max_bytes)
        except PolicyError as error:
            problem = error.problems[0]
            self._faults[name, None] = problem.message, problem.hint, problem.line
            with suppress(OSError), path.open("rb") as file:  # The history keeps a refused text.
                self._texts[name] = file.read(self._max_bytes + 1).decode("utf-8-sig", "replace")
            text = self._texts.get(name, "")
        self._room -= len(text)
        is_sound = (name, None) not in self._faults
        return _included_paths(text, self._max_bytes) if is_sound else ()


def _common_folder(paths: Sequence[str | os.PathLike[str]]) -> tuple[str, list[str]]:
    if not paths:
        raise PolicyError([Problem("policy", 1, 1, "no file was given")])
    if len(paths) == 1:
        folder, name = os.path.split(paths[0])
        return folder, [name]
    whole = sorted(Path(os.path.abspath(each)) for each in paths)  # noqa: PTH100 - It keeps links.
    folder = os.path.commonpath([each.parent for each in whole])
    names = [each.relative_to(folder).as_posix() for each in whole]
    if not any(map(os.path.isabs, paths)):
        folder = os.path.relpath(folder)
    return "" if folder == "." else folder, names


_INCLUDED = BoundedCache[str, Sequence[str]](Limits().policy_bytes)
"""A watcher reads the same texts five times a second."""


def _included_paths(text: str, max_bytes: int) -> Sequence[str]:
    """Whatever is amiss here, the loader says."""
    if not _MAY_INCLUDE.search(text):
        return ()
    if (paths := _INCLUDED.get(text)) is None:
        paths = ()
        with suppress(PolicyError):
            data = Source(text, "", max_bytes).data
            items = data.get("include") if isinstance(data, dict) else None
            items = items if isinstance(items, list) else [items]
            written = (each.get("path") if isinstance(each, dict) else each for each in items)
            paths = sorted({each for each in written if isinstance(each, str)})
            _INCLUDED.put(text, paths, len(text))
    return paths
