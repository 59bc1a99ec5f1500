"""The `path` constraint: which files a call may name."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StrictBool

from guard._globs import LooseGlobs
from guard.constraints._text import (
    OneOrMany,
    Text,
    TextConstraint,
    UnreadableError,
    excerpt,
    listing,
)
from guard.constraints.base import Violation

MAX_PATH_LENGTH = 4096

# A home folder, a Windows drive or a URL: not relative, though none starts with a slash.
_ELSEWHERE = re.compile(r"~|[a-z]:(?:/|\.\.|$)|file:/|[a-z][a-z0-9+.-]*://", re.I)
_DISGUISED_SLASH = re.compile(r"\\|%2f|%5c", re.I)
_DISGUISED_DOT = re.compile("%2e", re.I)


def _normalise(path: str) -> str:
    resolved = posixpath.normpath(path)
    return resolved[1:] if resolved.startswith("//") else resolved


def _root(path: str) -> str:
    if not path.startswith("/") or "\0" in path:
        raise ValueError(f"a root must be an absolute path such as /srv/app, not {excerpt(path)}")
    return _normalise(path)


def _glob(glob: str) -> str:
    LooseGlobs([glob])
    return glob


class PathConstraint(TextConstraint):
    """Keeps a file path inside some folders and away from some names."""

    conventional_names = ("path", "file_path")
    max_length = 100_000

    roots: OneOrMany[Annotated[str, AfterValidator(_root)]] | None = Field(
        None,
        description="Absolute folders, one of which must hold the path. "
        "A relative path starts at the first.",
    )
    deny: OneOrMany[Annotated[Text, AfterValidator(_glob)]] = Field(
        (),
        description="Globs for files and folders to refuse, absolute or relative to a root. "
        "Case is ignored.",
    )
    resolve_symlinks: StrictBool = Field(
        False, description="Also check where the path leads on the gate's own file system."
    )

    @property
    def replayable(self) -> bool:
        return not self.resolve_symlinks

    @cached_property
    def _denied(self) -> LooseGlobs:
        # Refusing a folder refuses what is in it.
        return LooseGlobs([glob.removesuffix("/**").rstrip("/") + "/**" for glob in self.deny])

    def _texts(self, value: object) -> Sequence[object]:
        return value if self.argument and isinstance(value, list) and value else [value]

    def _check(self, text: str, arguments: Mapping[str, Any]) -> Iterator[Violation]:
        if len(text) > MAX_PATH_LENGTH:
            raise UnreadableError(f"a path is longer than {MAX_PATH_LENGTH} characters")
        # A tool may trim the path, decode it or run on Windows, so every such reading must pass.
        undisguised = _DISGUISED_DOT.sub(".", _DISGUISED_SLASH.sub("/", text.strip()))
        roots = self.roots or ()
        for reading in dict.fromkeys([text, text.strip(), undisguised]):
            if self.roots is not None and _ELSEWHERE.match(reading):
                yield self._outside(text)
                continue
            if not roots and self._denied.match([_normalise(reading)]):
                yield self._refused(text)
            path = posixpath.join(roots[0] if roots else "/", reading)
            if self.resolve_symlinks:
                yield from self._check_targets(text, path if roots else reading)
            yield from self._check_place(text, _normalise(path), roots)

    def _check_targets(self, text: str, path: str) -> Iterator[Violation]:
        roots = [_follow_links(root) for root in self.roots or ()]
        # `link/..` is the target's parent to the kernel, and `.` to a tool that tidies first.
        for spelling in dict.fromkeys([path, _normalise(path)]):
            yield from self._check_place(text, _follow_links(spelling), roots)

    def _check_place(self, text: str, path: str, roots: Sequence[str]) -> Iterator[Violation]:
        folders = (root.rstrip("/") + "/" for root in roots)
        inside = [path[len(folder) :] for folder in folders if f"{path}/".startswith(folder)]
        if self.roots is not None and not inside:
            yield self._outside(text)
        if self._denied.match([path, *filter(None, inside)]):
            yield self._refused(text)

    def _outside(self, text: str) -> Violation:
        return Violation(
            "roots", f"The path {excerpt(text)} is outside the roots: {listing(self.roots or ())}."
        )

    def _refused(self, text: str) -> Violation:
        return Violation("deny", f"The path {excerpt(text)} is denied: {listing(self.deny)}.")


def _follow_links(path: str) -> str:
    try:
        target = os.path.realpath(path)
        # At a loop, `realpath` gives up and tidies the rest, which may hold more links.
        if os.path.realpath(target) == target:
            return target
    except (OSError, RecursionError, UnicodeError):
        pass
    raise UnreadableError("its symbolic links can't be followed")
