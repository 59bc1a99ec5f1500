"""What only this machine can tell of a call: where its links, wildcards and searches lead.

It goes to the gate as claims, so that the log replays without the machine's files.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from guard.conditions.patterns import fits
from guard.conditions.values import Unusable
from guard.constraints.shell.commands import TOOL_FOLDER, Command, read_commands
from guard.constraints.shell.expansion import has_wildcard, without_braces
from guard.constraints.shell.searches import Search
from guard.globs.full_paths import UNKNOWN, joined, tidy
from guard.policy.finding import covers
from guard.policy.model import Policy

_PATH_ARGUMENTS = ("file_path", "notebook_path", "path")
_READERS = {"Read": "reads", "view_image": "reads", "Grep": "reads", "Glob": "lists"}
_MOST_ENTRIES = 50_000
_MOST_PATHS = 2000
# Their keys and certificates are other people's examples.
_DEPENDENCIES = frozenset({".git", "node_modules", ".venv", "venv", ".tox", "__pycache__"})


class _TooManyError(Exception):
    pass


def claims_of(policy: Policy, event: Mapping[str, Any], host: str) -> list[dict[str, Any]]:
    """Codex leaves the working folder out of the arguments, yet the model picks it."""
    folder, arguments = event.get("cwd"), event.get("tool_input")
    found: dict[str, Any] = {}
    if folder and isinstance(folder, str):
        found |= {"working_folder_known": None, "working_folder": folder}
    if event.get("tool_name") in ("Bash", "bash"):
        # On Windows, Codex calls PowerShell by that name too.
        found["shell_name"] = "bash" if host == "claude" else "any"
    if isinstance(arguments, dict):
        disk = _Disk(policy, found.get("working_folder") or str(Path.cwd()))
        disk.look_at(str(event.get("tool_name")), arguments)
        if any(disk.found.values()):
            found["on_disk"] = {key: sorted(paths) for key, paths in disk.found.items()}
        if disk.names_policy_file():
            found["names_policy_file"] = None
    common = {"status": "verified", "source": "hook"}
    return [
        {"predicate": name, **({} if value is None else {"value": value}), **common}
        for name, value in found.items()
    ]


class _Disk:
    def __init__(self, policy: Policy, folder: str) -> None:
        self.found: dict[str, set[str]] = {k: set() for k in ("reads", "writes", "lists", "doubts")}
        self._policy, self._folder = policy, folder
        self._home = _defined(policy, "home", {}).get("folder") or str(Path.home())
        self._opened: set[str] = set()
        self._moved: set[str] = set()
        self._left = _MOST_ENTRIES
        # The project itself may be behind a link, as all of /tmp is on macOS.
        tops = (_defined(policy, "project", {}).get("folder") or folder, self._home)
        self._tops = [(_real(each), tidy(joined(".", each))) for each in tops]

    def look_at(self, tool: str, arguments: Mapping[str, Any]) -> None:
        named = [each for each in map(arguments.get, _PATH_ARGUMENTS) if isinstance(each, str)]
        line = arguments.get("command")
        if isinstance(line, str) and tool == "apply_patch":
            headers = (each for each in line.split("\n") if each.lstrip().startswith("***"))
            named += filter(None, (each.partition(": ")[2].strip() for each in headers))
        elif isinstance(line, str):
            table = self._policy.programs.table
            try:
                for command in read_commands(line, self._folder, self._home, table):
                    self._look_at_command(command)
            except _TooManyError:
                self.found["doubts"].add(UNKNOWN)
        for path in named:
            self._follow(joined(path, self._folder, self._home), _READERS.get(tool, "writes"))

    def names_policy_file(self) -> bool:
        """An included file may lie anywhere, and a new one under a glob joins the policy."""
        files = self._policy.files
        own = [_real(str(files.path(name))) + "/" for name in files.texts] if self._moved else []
        moves_one = any(each.startswith(_real(top) + "/") for top in self._moved for each in own)
        return moves_one or covers(files, map(Path, self._opened))

    def _look_at_command(self, command: Command) -> None:
        # A tool may well be a link, as the `python` of a virtual environment is.
        runs = [
            each.rpartition("/")[0] if TOOL_FOLDER.search(each) else each for each in command.runs
        ]
        kinds = {"reads": command.reads + runs, "writes": command.writes}
        for kind, paths in (kinds | {"lists": command.lists + command.folders}).items():
            for path in dict.fromkeys(paths):
                self._follow(path, kind)
                for match in self._matches(path) if has_wildcard(path) else ():
                    self._follow(match, kind, is_named=False)
                    if match.rpartition("/")[2].startswith("-"):
                        self.found["doubts"].add(match)  # The program may take it for an option.
        for search in command.searches:
            for start in {search.folder, *self._matches(search.folder)} - {UNKNOWN}:
                self._search(search, start)
        if command.effects & {"move", "delete"}:
            self._moved.update(each for each in command.writes if each in command.reads)
        if "switch" in command.effects:  # `git checkout docs` discards work if that is a folder.
            self.found["doubts"].update(filter(os.path.lexists, command.writes))

    def _follow(self, path: str, kind: str, *, is_named: bool = True) -> None:
        if path == UNKNOWN or "\0" in path:
            return
        if kind != "lists":
            self._opened.add(path)
        real = self._shown(path)
        if real != tidy(path) or not is_named:
            self.found[kind].add(real)
            if len(self.found[kind]) > _MOST_PATHS and not is_named:
                raise _TooManyError

    def _shown(self, path: str) -> str:
        real = _real(path)
        for top, shown in self._tops:
            if f"{real}/".startswith(f"{top}/") and tidy(path).startswith(shown):
                return shown + real[len(top) :]
        return real

    def _matches(self, pattern: str) -> list[str]:
        """All that any shell may match: `**` is any depth, and case is ignored."""
        if not has_wildcard(pattern):
            return []
        first, *steps = pattern.split("/")
        found = [first]
        for step in steps:
            if step == "**":
                below = (e.path for top in found for e in self._walk(top, _is_plain))
                found = [*found, *below]
            elif has_wildcard(step):
                entries = (entry for top in found for entry in self._entries(top))
                found = [e.path for e in entries if _fits(e.name, step) and _sees(step, e.name)]
            else:
                found = [f"{top}/{step}" for top in found]
        return [each.replace(os.sep, "/") for each in found if os.path.lexists(each)]

    def _search(self, search: Search, start: str) -> None:
        secrets, templates = (_defined(self._policy, key, []) for key in ("secrets", "templates"))
        only = [each for glob in search.only for each in without_braces(glob) or ["*"]]

        def is_seen(name: str) -> bool:
            is_ignored = name in _DEPENDENCIES or any(fnmatchcase(name, e) for e in search.ignore)
            return not is_ignored and (search.sees_hidden or not name.startswith("."))

        for entry in self._walk(start, is_seen):
            is_wanted = not only or any(_fits(entry.name, glob) for glob in only)
            path = entry.path.replace(os.sep, "/")
            if entry.is_symlink() and (is_wanted or entry.is_dir()):
                path = self._shown(path)
                if not path.startswith(self._tops[0][1] + "/"):
                    self.found["doubts"].add(path)
            if not is_wanted:
                continue
            is_split = search.passes_names and _splits(path[len(start) :])
            with suppress(Unusable):
                is_open = (
                    search.opens and not entry.is_dir() and fits("matches", None, path, secrets)
                )
                if is_split or (is_open and not fits("matches", None, path, templates)):
                    self.found["doubts"].add(tidy(path))
                    return

    def _walk(self, top: str, is_seen: Callable[[str], bool]) -> Iterator[os.DirEntry[str]]:
        pending = [top]
        for folder in pending:
            for entry in self._entries(folder):
                if is_seen(entry.name):
                    pending += [entry.path] if entry.is_dir(follow_symlinks=False) else []
                    yield entry

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        with suppress(OSError, ValueError), os.scandir(f"{folder}/") as entries:
            for entry in entries:
                self._left -= 1
                if self._left < 0 or not entry.name.isprintable():
                    raise _TooManyError
                yield entry


def _defined(policy: Policy, name: str, default: Any) -> Any:
    """A value that is written out under the policy's `define`."""
    with suppress(KeyError, ValueError):
        if type(value := json.loads(policy.spec.define[name])) is type(default):
            return value
    return default


def _real(path: str) -> str:
    """A Windows path in an event means nothing to another system's files."""
    return tidy(joined(os.path.realpath(path), UNKNOWN) if Path(path).is_absolute() else path)


def _fits(name: str, glob: str) -> bool:
    """Shells differ over brackets, so from the first one on, anything fits."""
    start, bracket, _ = glob.lower().partition("[")
    return fnmatchcase(name.lower(), start + "*" * bool(bracket))


def _sees(step: str, name: str) -> bool:
    return step.startswith(".") or _is_plain(name)


def _is_plain(name: str) -> bool:
    return not name.startswith(".")


def _splits(path: str) -> bool:
    """Whether `xargs` would make other words of it, or an option."""
    return "/-" in path or any(each in path for each in " \"'\\")
