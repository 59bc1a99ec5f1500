"""Finds the files that a path or a glob in `include` stands for."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

from guard.globs import is_glob, name_matcher
from guard.policy.files import Files, name_from

_MOST_SEEN = 100_000
_CASES = (".cases.yaml", ".cases.yml")


def find(folder: str, including: str, path: str) -> list[str]:
    """Their names. Raises `ValueError`, since a file that is skipped may hold prohibitions."""
    try:
        names = list(_matches(folder, including, path))
        for name in names:
            if not name.isprintable():
                raise ValueError(f"the name {name!r} can't be shown in findings; rename the file")
            if not (file := Path(folder, name)).is_file():
                hint = f"; write {path.rstrip('/')}/*.yaml for a folder's files" * file.is_dir()
                raise ValueError(f"there is no file {name!r}{hint}")
    except OSError as error:
        raise ValueError(f"can't read {path!r}: {error.strerror}") from None
    return names


def covers(files: Files, paths: Iterable[Path]) -> bool:
    """Whether one of them is a file of the policy, or might become one by being written."""
    reals = {Path(os.path.realpath(each).lower()) for each in paths if "\0" not in str(each)}
    for including, written in files.found.items():
        for start, steps in (_split(including, each) for each in written if is_glob(each)):
            folder, matches = _real(files, start), name_matcher(steps[-1].lower())
            for real in (each for each in reals if each.is_relative_to(folder)):
                is_at_depth = "**" in steps or len(real.relative_to(folder).parts) == len(steps)
                if is_at_depth and matches(real.name):
                    return True
    return any(_real(files, name) in reals for name in files.texts)


def _real(files: Files, name: str) -> Path:
    return Path(os.path.realpath(files.path(name)).lower())


def _split(including: str, glob: str) -> tuple[str, list[str]]:
    """The folder in which a glob starts, and its steps from there."""
    steps = posixpath.normpath(glob).split("/")
    fixed = next((at for at, step in enumerate(steps) if is_glob(step)), len(steps) - 1)
    start = name_from(including, "/".join([*steps[:fixed], ""]))
    return start, steps[fixed:] + ["*"] * (steps[-1] == "**")


def _matches(folder: str, including: str, path: str) -> Iterator[str]:
    if not is_glob(path):
        yield name_from(including, path)
        return
    start, steps = _split(including, path)
    waiting = [(start, 0)]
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
