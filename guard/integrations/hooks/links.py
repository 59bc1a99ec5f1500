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

from guard.conditions.patterns import compile_pattern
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
                    step, name = path.rpartition("/")[2], match.rpartition("/")[2]
                    # `cp a/* b` writes `b/*`, under names that `b` doesn't have yet.
                    for copy in (each for each in command.writes if each.endswith(f"/{step}")):
                        self._follow(copy.removesuffix(step) + name, "writes", is_named=False)
                    if any(match.startswith(f"{each}/-") for each in command.folders):
                        self.found["doubts"].add(match)  # The program may take it for an option.
        for search in command.searches:
            for start in {search.folder, *self._matches(search.folder)} - {UNKNOWN}:
                self._search(search, start, moves="move" in command.effects)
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
                below = (
                    e.path for top in found for e in self._walk(top, lambda e: e.name[0] != ".")
                )
                found = [*found, *below]
            elif has_wildcard(step):
                entries = (e for top in found for e in self._entries(top))
                entries = (e for e in entries if step[0] == "." or e.name[0] != ".")
                found = [e.path for e in entries if _fits(e.name, step)]
            else:
                found = [f"{top}/{step}" for top in found]
        return [each.replace(os.sep, "/") for each in found if os.path.lexists(each)]

    def _search(self, search: Search, start: str, *, moves: bool) -> None:
        is_secret, is_template = (_matcher(self._policy, key) for key in ("secrets", "templates"))
        only = [each for glob in search.only for each in without_braces(glob) or ["*"]]

        def is_seen(entry: os.DirEntry[str]) -> bool:
            name, globs = entry.name, search.prune if entry.is_dir() else search.ignore
            is_left = name in _DEPENDENCIES or any(fnmatchcase(name, each) for each in globs)
            return not is_left and (search.sees_hidden or not name.startswith("."))

        # A link that is moved may come to lead anywhere.
        self.found["doubts"].update([tidy(start)] if moves and Path(start).is_symlink() else [])
        for entry in self._walk(start, is_seen):
            is_wanted = not only or any(_fits(entry.name, glob) for glob in only)
            path, is_doubted = entry.path.replace(os.sep, "/"), False
            if is_wanted and search.passes_names:
                is_doubted = _splits(path[len(start) :])
            if entry.is_symlink() and not search.follows_links:
                continue
            if entry.is_symlink() and (is_wanted or entry.is_dir()):
                path = self._shown(path)
                is_doubted |= moves or not path.startswith(self._tops[0][1] + "/")
            if is_wanted and search.opens and is_secret(path) and not is_template(path):
                is_doubted = True
            if is_doubted:
                self.found["doubts"].add(tidy(path))
                return

    def _walk(
        self, top: str, is_seen: Callable[[os.DirEntry[str]], bool]
    ) -> Iterator[os.DirEntry[str]]:
        pending = [top]
        for folder in pending:
            for entry in filter(is_seen, self._entries(folder)):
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


def _matcher(policy: Policy, name: str) -> Callable[[str], object]:
    """One expression for all of a list, since it meets every file of a search."""
    patterns = [f"(?:{each})" for each in _defined(policy, name, [])]
    return compile_pattern("matches", "|".join(patterns) or r"\A\z")


def _real(path: str) -> str:
    """A Windows path in an event means nothing to another system's files."""
    return tidy(joined(os.path.realpath(path), UNKNOWN) if Path(path).is_absolute() else path)


def _fits(name: str, glob: str) -> bool:
    """Shells differ over brackets, so from the first one on, anything fits."""
    start, bracket, _ = glob.lower().partition("[")
    return fnmatchcase(name.lower(), start + "*" * bool(bracket))


def _splits(path: str) -> bool:
    """Whether `xargs` would make other words of it, or an option."""
    return "/-" in path or any(each in path for each in " \"'\\")
