"""Where the paths in a coding agent's call lead."""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from guard.policy.files import Files
from guard.policy.finding import covers

_PATH_ARGUMENTS = ("file_path", "notebook_path", "path")
_JOINS = ("&&", "||", ";", "|")


def link_targets(arguments: Mapping[str, Any], folder: str) -> list[str]:
    """Only the hook can tell: it alone knows the folder in which a relative path starts."""
    targets, real_folder = set(), Path(os.path.realpath(folder))
    for path in set(_paths(arguments, Path(folder))):
        with suppress(ValueError):  # No file has a NUL in its name.
            target = Path(os.path.realpath(path))
            if target.is_relative_to(real_folder):  # The folder itself may be behind a link.
                target = folder / target.relative_to(real_folder)
            if str(target) != os.path.normpath(path):
                targets.add(str(target))
    return sorted(targets)


def policy_claims(files: Files, arguments: object, folder: object) -> list[dict[str, Any]]:
    """An included file may lie anywhere, and a new one under a glob joins the policy."""
    start = Path(folder if isinstance(folder, str) else "")
    if isinstance(arguments, dict) and covers(files, set(_paths(arguments, start))):
        return [{"predicate": "names_policy_file", "status": "verified", "source": "hook"}]
    return []


def _paths(arguments: Mapping[str, Any], folder: Path) -> Iterator[Path]:
    yield from (folder / e for e in map(arguments.get, _PATH_ARGUMENTS) if isinstance(e, str))
    if not isinstance(command := arguments.get("command"), str):
        return
    if command.lstrip().startswith("***"):
        headers = (line for line in command.split("\n") if line.lstrip().startswith("***"))
        yield from (folder / line.partition(": ")[2].strip() for line in headers)
        return
    words, before, folders = shlex.shlex(command, posix=True, punctuation_chars=True), ";", {folder}
    words.whitespace_split, words.commenters = True, ""
    with suppress(ValueError):  # A line with an open quote doesn't run.
        for word in words:
            # The program may well be a link, as the `python` of a virtual environment is.
            if before not in _JOINS:
                names = {word, word.partition("=")[2], word[2:] if word[:1] == "-" else ""} - {""}
                yield from (start / name for start in folders for name in names)
            if before == "cd" and len(folders) < 64:  # It may fail, or not be reached.
                folders |= {start / word for start in folders}
            before = word
