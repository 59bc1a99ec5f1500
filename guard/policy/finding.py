"""Finds the files that a path or a glob in `include` stands for."""

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path

from guard.globs import is_glob, name_matcher
from guard.policy.files import name_from

_MOST_SEEN = 100_000
_CASES = (".cases.yaml", ".cases.yml")


def find(folder: str, including: str, path: str) -> list[str]:
    """Their names. Raises `ValueError`, since a file that is skipped may hold prohibitions."""
    try:
        names = list(_matches(folder, including, path))
        for name in names:
            if not (file := Path(folder, name)).is_file():
                hint = f"; write {path.rstrip('/')}/*.yaml for a folder's files" * file.is_dir()
                raise ValueError(f"there is no file {name!r}{hint}")
    except OSError as error:
        raise ValueError(f"can't read {path!r}: {error.strerror}") from None
    return names


def _matches(folder: str, including: str, path: str) -> Iterator[str]:
    if not is_glob(path):
        yield name_from(including, path)
        return
    steps = posixpath.normpath(path).split("/")
    fixed = next((at for at, step in enumerate(steps) if is_glob(step)), len(steps) - 1)
    steps += ["*"] * (steps[-1] == "**")
    waiting = [(name_from(including, "/".join([*steps[:fixed], ""])), fixed)]
    reached, seen = set(waiting), 0
    for name, at in waiting:
        is_deep, is_last = steps[at] == "**", at == len(steps) - 1
        # Case is ignored, so that every file system gives the same policy.
        matches, further = name_matcher(steps[at].lower()), [(name, at + 1)] * is_deep
        with os.scandir(Path(folder, name)) as entries:
            for entry in entries:
                if (seen := seen + 1) > _MOST_SEEN:
                    raise ValueError(f"{path!r} looks through over {_MOST_SEEN} files")
                inner, lower = posixpath.normpath(f"{name}/{entry.name}"), entry.name.lower()
                if (lower[0] == "." and steps[at][0] != ".") or not matches(lower):
                    continue
                if not is_last and entry.is_dir(follow_symlinks=not is_deep):
                    further.append((inner, at + (not is_deep)))
                elif is_last and not entry.is_dir() and not f".{lower}".endswith(_CASES):
                    yield inner
        waiting += [each for each in further if each not in reached]
        reached.update(further)
