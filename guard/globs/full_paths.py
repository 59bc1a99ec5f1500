"""Spells a path from its root, without looking at any machine's files."""

import posixpath
import re

UNKNOWN = "?"
"""Stands for a path that can't be told. It is inside no folder."""

_WINDOWS = re.compile(r"[A-Za-z]:(?:[/\\]|\Z)|\\\\|//[^/]")
_ROOTED_ON_WINDOWS = re.compile(r"[A-Za-z]:[/\\]|\\\\[\w?.-]+\\")
_ROOT = re.compile(r"[a-z]:|//[^/]+(?:/[^/]+)?", re.I)
_LONG_FORM = re.compile(r"\A//[?.]/(?:(unc/)|(?=[a-z]:))", re.I)
_GIT_BASH_DRIVE = re.compile(r"\A/([a-z])(?:/|\Z)", re.I)


def is_windows(folder: str) -> bool:
    return bool(_WINDOWS.match(folder))


def full_path(path: str, folder: str = UNKNOWN, home: str = UNKNOWN) -> str:
    """With `~`, `.` and `..` resolved. A Windows path gets forward slashes and lower case."""
    return tidy(joined(path, folder, home))


def joined(path: str, folder: str, home: str = UNKNOWN) -> str:
    """With `..` left in, since after a link it leads elsewhere than it seems to."""
    if path.startswith("~"):
        name, _, rest = (path.replace("\\", "/") if is_windows(home) else path).partition("/")
        return joined(f"./{rest}", home) if name == "~" else UNKNOWN
    if is_windows(folder) or _ROOTED_ON_WINDOWS.match(path):
        return _joined_on_windows(_slashed(path), _slashed(folder))
    if path.startswith("/"):
        return "/" + path.lstrip("/")
    is_known = folder.startswith("/") and path != UNKNOWN
    return f"{folder.rstrip('/')}/{path}" if is_known else UNKNOWN


def tidy(path: str) -> str:
    if not (root := _ROOT.match(path)):
        return posixpath.normpath(path)
    # Windows opens `.env` for `.env.`, `.env ` and `.env::$DATA`.
    steps = path[root.end() :].split("/")
    names = (each if each == ".." else each.partition(":")[0].rstrip(". ") for each in steps)
    return (root[0] + posixpath.normpath("/" + "/".join(filter(None, names)))).lower()


def _slashed(path: str) -> str:
    return _LONG_FORM.sub(lambda found: "//" if found[1] else "", path.replace("\\", "/"))


def _joined_on_windows(path: str, folder: str) -> str:
    path = _GIT_BASH_DRIVE.sub(r"\1:/", path)
    own, start = _ROOT.match(path), _ROOT.match(folder)
    if own and (len(own[0]) > 2 or path[2:3] == "/"):
        return path
    # `D:notes` starts in the working folder of that drive.
    if not start or path == UNKNOWN or (own and own[0].lower() != start[0].lower()):
        return UNKNOWN
    return start[0] + path if path.startswith("/") else f"{folder}/{path[2 if own else 0 :]}"
