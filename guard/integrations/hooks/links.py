"""What only this machine can tell of a call: where its links, wildcards and searches lead.

It goes to the gate as claims, so that the log replays without the machine's files.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from guard.conditions.patterns import compile_pattern
from guard.conditions.values import Unusable
from guard.constraints.shell.commands import TOOL_FOLDER, Command, read_commands
from guard.constraints.shell.expansion import has_wildcard, without_braces
from guard.constraints.shell.searches import Search, globs_of
from guard.globs.full_paths import UNKNOWN, joined, tidy
from guard.integrations.hooks.git_files import GitError, Repository, content_of
from guard.policy.finding import covers
from guard.policy.model import Policy

_PATH_ARGUMENTS = ("file_path", "notebook_path", "path")
_READERS = {"Read": "reads", "view_image": "reads", "Grep": "reads", "Glob": "lists"}
_MOST_ENTRIES = 50_000
_MOST_PATHS = 2000
# Their keys and certificates are other people's examples.
_DEPENDENCIES = frozenset({".git", "node_modules", ".venv", "venv", ".tox", "__pycache__"})
_RIPGREPS_OWN = re.compile(r"\\[<>]|\\b\{|\[[^\]]{0,99}(&&|--|~~|\[)|\{[\d,]{0,9}\s[\s\d,]{0,9}\}")
"""What both can read, and may read differently."""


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
        try:
            disk.look_at(str(event.get("tool_name")), arguments)
        except (_TooManyError, GitError):
            disk.found["doubts"].add(UNKNOWN)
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
        commands: Sequence[Command] = ()
        if isinstance(line, str) and tool == "apply_patch":
            headers = (each for each in line.split("\n") if each.lstrip().startswith("***"))
            named += filter(None, (each.partition(": ")[2].strip() for each in headers))
        elif isinstance(line, str):
            table = self._policy.programs.table
            commands = read_commands(line, self._folder, self._home, table)
        for path in named:
            self._follow(joined(path, self._folder, self._home), _READERS.get(tool, "writes"))
        for command in commands:
            self._look_at_command(command)
        # Last, so that git's failing hides no link.
        for command in (each for each in commands if each.program == "git"):
            for repository in filter(None, map(self._repository, command.folders)):
                self._doubt_first(repository.exposed(command, self._is_secret))
        if tool == "Grep":
            self._grep(joined(named[-1] if named else ".", self._folder, self._home), arguments)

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
            if is_wanted and search.opens and self._is_secret(path):
                is_doubted = True
            if is_doubted:
                self.found["doubts"].add(tidy(path))
                return

    def _grep(self, start: str, arguments: Mapping[str, Any]) -> None:
        """The Grep tool is ripgrep, which skips what git ignores unless a glob brings it back.

        Many projects commit an `.npmrc` or a test's key, so only a secret that matches counts.
        """
        if not (_defined(self._policy, "secrets", []) and self._is_in_project(start)):
            return
        given = str(arguments.get("glob") or "").split()
        parts = (e for glob in given for e in ([glob] if "{" in glob else glob.split(",")) if e)
        globs = [e for glob in parts if glob[0] != "!" for e in without_braces(glob) or ["*"]]
        globs = [each.rstrip("/").rpartition("/")[2] for each in globs]
        only = globs or globs_of([str(arguments.get("type"))])

        def fits(path: str, globs: list[str]) -> bool:
            return any(_fits(path.rstrip("/").rpartition("/")[2], each) for each in globs)

        repository, paths = self._repository(start), []
        with suppress(GitError):  # Then no file counts as ignored.
            paths = repository.files("--cached", "--others") if repository else []
        if repository and paths and globs:
            ignored = repository.files("--others", "--ignored", "--directory")
            paths += (each for each in ignored if fits(each, globs))
        for top in [each for each in paths if each.endswith("/")] if paths else [start]:
            below = self._walk(top.rstrip("/"), lambda entry: entry.name not in _DEPENDENCIES)
            paths += (each.path.replace(os.sep, "/") for each in below if not each.is_dir())
        secrets = (each for each in paths if self._is_secret(each) and fits(each, only))
        self._doubt_first(each for each in secrets if _would_print(each, arguments))

    def _doubt_first(self, paths: Iterable[str]) -> None:
        self.found["doubts"].update(map(tidy, islice(paths, 1)))

    def _is_in_project(self, folder: str) -> bool:
        return Path(folder).is_absolute() and f"{_real(folder)}/".startswith(f"{self._tops[0][0]}/")

    def _repository(self, folder: str) -> Repository | None:
        """Under a policy that names no secrets, there is nothing to ask git."""
        is_wanted = _defined(self._policy, "secrets", []) and self._is_in_project(folder)
        return Repository.around(folder, self._tops[0][0]) if is_wanted else None

    @cached_property
    def _is_secret(self) -> Callable[[str], object]:
        is_secret, is_template = (_matcher(self._policy, key) for key in ("secrets", "templates"))
        return lambda path: is_secret(path) and not is_template(path)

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


def _would_print(path: str, arguments: Mapping[str, Any]) -> bool:
    """Ripgrep's expressions are nearly those of conditions. In doubt, one matches."""
    if (content := content_of(path)) is None:
        return os.path.lexists(path)
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    pattern, text = str(arguments.get("pattern")), content.decode(encoding, errors="replace")
    if _RIPGREPS_OWN.search(pattern):
        return True
    text += "\n" + re.sub(r"[^\x00-\x7f]", "a", text)  # Ripgrep's `\w` is a letter of any script.
    try:
        finds = compile_pattern("matches", f"(?m{'i' * bool(arguments.get('-i'))}s){pattern}")
    except Unusable:
        return True
    return any(map(finds, [text] if arguments.get("multiline") else text.split("\n")))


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
