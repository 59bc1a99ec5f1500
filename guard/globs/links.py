"""Where a path leads on the gate's own file system."""

import os
import posixpath
import stat
from collections.abc import Iterable, Sequence

from guard.globs.paths import PLAIN_PATH, Place, place_of
from guard.globs.syntax import WILDCARD, spelt_out

_IS_WINDOWS = os.name == "nt"
_LONGEST_PATH = 4096


class LinkError(ValueError):
    """A path's links can't be followed."""


def fixed_folders(globs: Iterable[str]) -> list[Place]:
    """What each glob spells out before its first wildcard, in whole segments."""
    folders = []
    for glob in spelt_out(globs):
        fixed, *more = WILDCARD.split(glob.replace("\\", "/"), maxsplit=1)
        folders += [
            place_of(each).resolved()
            for each in [posixpath.dirname(fixed) if more else fixed]
            if each
        ]
    return list(dict.fromkeys(folders))


def is_plain_and_unlinked(value: object) -> bool:
    """A quick way to tell, of most values, that they lead nowhere else."""
    if not isinstance(value, str):
        return not isinstance(value, (list, dict))
    return not (_IS_WINDOWS or not PLAIN_PATH.fullmatch(value) or _has_linked_segment(value, False))


def may_be_linked(place: Place) -> bool:
    """Whether the path itself goes through a link."""
    if (path := _local(place)) is None:
        return False
    try:
        return any(_crosses_link(each, False) for each in _spellings(path))
    except (OSError, RecursionError, ValueError):
        return True


def other_names(
    place: Place, folders: Sequence[Place], *, must_see: bool = False
) -> list[list[Place]]:
    """For each file that a path may lead to, its real name and its names by way of `folders`.

    A policy may itself name a folder through a link, as `/tmp` is on macOS. The list is empty if
    no link is involved. With `must_see`, a folder that the gate may not search is a `LinkError`.
    """
    if (path := _local(place)) is None:
        return []
    try:
        spellings = _spellings(path)
        local = {folder: name for folder in folders if (name := _local(folder)) is not None}
        crosses = any(_crosses_link(each, must_see) for each in spellings)
        # The gate's own home may lie outside the usual places, and so is like a link.
        homes = tuple(name for folder, name in local.items() if folder.anchor.startswith("~"))
        crosses |= place.anchor.startswith("~") or spellings[-1].startswith(homes)
        if not (crosses or any(_crosses_link(each, False) for each in local.values())):
            return []
        real = {folder: _target(name) for folder, name in local.items()}
        targets = dict.fromkeys(map(_target, spellings))
        for target in targets if must_see else ():
            _crosses_link(str(target), must_see)
    except PermissionError:
        raise LinkError("the gate may not look for symbolic links there") from None
    except (OSError, RecursionError, ValueError):
        raise LinkError("its symbolic links can't be followed") from None
    return [
        [target]
        + [
            folder.joined(rest).resolved()
            for folder in real
            if (rest := target.within(real[folder])) is not None
        ]
        for target in targets
    ]


def _local(place: Place) -> str | None:
    """None for another system's path. A share is left alone: looking would connect to it."""
    if "\0" in place.rest:
        return None
    if place.anchor.startswith("~"):
        return os.path.expanduser(str(place))  # noqa: PTH111 (`Path` would drop a `.`)
    is_ours = place.anchor in ("", "/") or (_IS_WINDOWS and place.anchor[1:2] == ":")
    is_share = _IS_WINDOWS and str(place).replace("\\", "/").startswith("//")
    return (str(place) or ".") if is_ours and not is_share else None


def _spellings(path: str) -> list[str]:
    """`link/..` is the target's parent to the kernel, and `.` to a tool that tidies first."""
    return list(dict.fromkeys([path, os.path.normpath(path)])) if ".." in path else [path]


def _crosses_link(path: str, must_see: bool) -> bool:
    """Far cheaper than `realpath`, since most paths cross none."""
    if _IS_WINDOWS or ".." in path.split("/"):
        if len(path) > 2 * _LONGEST_PATH:
            return True
        return os.path.realpath(path) != os.path.abspath(path)  # noqa: PTH100 (no link is resolved)
    return _has_linked_segment(path, must_see)


def _has_linked_segment(path: str, must_see: bool) -> bool:
    end, ended = 0, f"{path}/"
    while end < len(path):
        end = ended.index("/", end + 1)
        try:
            if stat.S_ISLNK(os.lstat(path[:end]).st_mode):
                return True
        except OSError as error:
            if must_see and isinstance(error, PermissionError):
                raise
            break
    return False


def _target(path: str) -> Place:
    if len(path) > 2 * _LONGEST_PATH:
        raise ValueError("too long")
    target = os.path.realpath(path)
    # At a loop, `realpath` gives up and tidies the rest, which may hold more links.
    if os.path.realpath(target) != target:
        raise ValueError("a loop")
    return place_of(target) if _IS_WINDOWS else Place("/", target[1:])
