"""The `path` constraint: which files a call may name."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StrictBool

from guard.common.lazy import lazy
from guard.constraints.base import Violation
from guard.constraints.text import (
    OneOrMany,
    Text,
    TextConstraint,
    UnreadableError,
    excerpt,
    listing,
    names_like,
)
from guard.globs import name_matcher
from guard.globs.denied_paths import DeniedPaths
from guard.globs.links import LinkError, fixed_folders, other_names
from guard.globs.path_arguments import (
    MAX_PATH_LENGTH,
    Holds,
    evident_paths_in,
    holds,
    may_hold_paths,
    names_the_file,
    patched_files,
    paths_in,
)
from guard.globs.paths import SHARE, Place, place_of, places

_HERE = Place("", "")
# Windows opens a device for these, in whatever folder.
_DEVICE = re.compile(
    r"(?:^|/)(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[0-9¹²³]) *(?:[.:][^/]*)?$", re.I
)


def _root(path: str) -> str:
    root = _place_of_root(path)
    if not root.is_absolute or "\0" in path or (root.anchor == SHARE and "/" not in root.rest):
        raise ValueError(
            f"a root must be an absolute path such as /srv/app or C:/app, not {excerpt(path)}"
        )
    return SHARE + root.rest if root.anchor == SHARE else str(root)


def _place_of_root(path: str) -> Place:
    is_posix = path.startswith("/") and not path.startswith(("//?/", "//./"))
    return (Place("/", path) if is_posix else place_of(path)).resolved()


def _glob(glob: str) -> str:
    name_matcher(glob)
    return glob


class PathConstraint(TextConstraint):
    """Keeps a call's file paths inside some folders and away from some names."""

    conventional_names = ("path", "file_path")
    max_length = 100_000

    roots: OneOrMany[Annotated[str, AfterValidator(_root)]] | None = Field(
        None,
        description="Absolute folders, one of which must hold the path. "
        "A relative path starts at the first.",
    )
    deny: OneOrMany[Annotated[Text, AfterValidator(_glob)]] = Field(
        (),
        description="Globs for files and folders to refuse. A relative one matches at any depth, "
        "`~` is any home folder, and case is ignored.",
    )
    resolve_symlinks: StrictBool = Field(
        True, description="Also check where the path leads on the gate's own file system."
    )

    @lazy
    def without_links(self) -> "PathConstraint":
        if not self.resolve_symlinks:
            return self
        keys = {"argument": self.argument, "roots": self.roots, "deny": self.deny}
        return PathConstraint.model_validate(keys | {"resolve_symlinks": False})

    def reads(self, arguments: Mapping[str, Any]) -> Iterable[str]:
        return self._names(arguments) if self.argument else list(self._found(arguments))

    @lazy
    def _roots(self) -> list[Place]:
        return list(map(_place_of_root, self.roots or ()))

    @lazy
    def _denied(self) -> DeniedPaths:
        return DeniedPaths(self.deny)

    @lazy
    def _folders(self) -> list[Place]:
        """Those that the keys name, each of which may itself be a link."""
        starts, denied = self._roots or [_HERE], fixed_folders(self.deny)
        below = [start.joined(each.rest) for start in starts for each in denied if not each.anchor]
        return [*starts, *below, *(each for each in denied if each.anchor)]

    def _subjects(self, arguments: Mapping[str, Any]) -> list[tuple[str, object]]:
        if not self.argument:
            found = self._found(arguments)
            return [(name, text) for name in sorted(found) for text in found[name]]
        values = ((name, arguments[name]) for name in self._names(arguments))
        return [
            (name, text)
            for name, value in values
            for text in (value if isinstance(value, list) and value else [value])
        ]

    def _found(self, arguments: Mapping[str, Any]) -> dict[str, list[object]]:
        """The paths in each argument that could hold one."""
        conventional = names_like(arguments, *self.conventional_names)
        kinds = {name: holds(name) for name in arguments if may_hold_paths(name)}
        found: dict[str, list[object]] = {
            name: [*paths]
            for name, kind in kinds.items()
            if (paths := [*paths_in(arguments[name], kind)]) or kind.is_path_like
        }
        found |= {name: [arguments[name]] for name in conventional}
        patches = {name: files for name in kinds if (files := patched_files(arguments[name]))}
        found |= {name: [*found.get(name, ()), *files] for name, files in patches.items()}
        if not any(found.values()):
            return found | {name: [arguments[name]] for name in self._names(arguments)}
        # The file may be under a name that says nothing, and so may a second one.
        has_file = any(names_the_file(name) or name in patches for name in found if found[name])
        for name, kind in kinds.items():
            if kind is Holds.ANYTHING and name not in patches:
                value = arguments[name]
                found[name] = [
                    *(
                        evident_paths_in(name, value)
                        if has_file
                        else paths_in(value, Holds.PATH_OR_ELSE)
                    )
                ]
        return found

    def _check(self, text: str, arguments: Mapping[str, Any]) -> Iterator[Violation]:
        if len(text) > MAX_PATH_LENGTH:
            raise UnreadableError(f"a path is longer than {MAX_PATH_LENGTH} characters")
        readings = [self._placed(place) for place in places(text)]
        # Without roots, a relative path could start anywhere, the top included.
        for place in [*readings, *(Place("/", each.rest) for each in readings if not each.anchor)]:
            yield from self._check_place(f"The path {excerpt(text)} is", place)
        for place in readings if self.resolve_symlinks else ():
            if self.roots is None or self._inside(place):
                yield from self._check_links(
                    f"The path {excerpt(text)} leads to one that is", place
                )

    def _placed(self, place: Place) -> Place:
        if self._roots and not place.anchor:
            return self._roots[0].joined(place.rest)
        if place.anchor == "/" and place.rest.startswith("/"):
            share = Place(SHARE, place.rest)
            return share if self._inside(share) else place
        return place

    def _inside(self, place: Place) -> list[str]:
        """The part of a path below each root that holds it."""
        place = place.resolved()
        if place.is_windows and _DEVICE.search(place.rest):
            return []
        return [rest for root in self._roots if (rest := place.within(root)) is not None]

    def _check_place(self, said: str, place: Place) -> Iterator[Violation]:
        inside = None if self.roots is None else self._inside(place)
        if inside == []:
            yield self._outside(said)
        if (inside != [] or place.anchor == "/") and self._denied.match(place, inside):
            yield self._refused(said)

    def _check_links(self, said: str, place: Place) -> Iterator[Violation]:
        try:
            files = other_names(place, self._folders, must_see=self.roots is not None)
        except LinkError as error:
            raise UnreadableError(str(error)) from None
        for names in files:
            inside = [rest for name in names for rest in self._inside(name)]
            if self.roots is not None and not inside:
                yield self._outside(said)
            if self._denied.match_file(names, None if self.roots is None else inside):
                yield self._refused(said)

    def _outside(self, said: str) -> Violation:
        return Violation("roots", f"{said} outside the roots: {listing(self.roots or ())}.")

    def _refused(self, said: str) -> Violation:
        return Violation("deny", f"{said} denied: {listing(self.deny)}.")
