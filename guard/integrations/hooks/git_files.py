"""The files that git would print or stage without a command's naming them, and that it ignores.

The hook runs outside the host's sandbox, and a repository's settings can name programs. So git is
only asked what its index and its trees hold, never to compare a working file, which runs filters.
"""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from guard.constraints.shell.commands import Command
from guard.constraints.shell.expansion import has_wildcard

_SECONDS = 5
_MOST_BYTES = 1 << 20
_DIFFS = ("diff", "show", "diff-index", "diff-files")
_LOGS = ("log", "whatchanged", "reflog", "range-diff", "diff-tree", "stash list", "stash show")
_PATCH = re.compile(
    r"-(?![SGIO])\w*[puUc]\w*|--(cc|patch.*|unified.*|(word|color)-.*|binary|check)"
)
_BRIEF = re.compile(r"-s|--((num|short)?stat(=.*)?|name-only|name-status|quiet|no-patch|raw)")
_COUNT = re.compile(r"-[\dn]|--max-count")
_TAKES_NOTHING = ("--cached", "--staged", "-p", "-A", "--all", "-u")


class GitError(Exception):
    """Git can't say."""


class Repository:
    """Seen from one of its folders. All paths that it gives are full ones."""

    def __init__(self, folder: str, top: Path, project: str) -> None:
        self._folder, self._top = folder, top
        # The agent can write to the project's own folders of programs.
        places = (e for e in map(Path, os.get_exec_path()) if e.is_absolute())
        found = (shutil.which(e / "git") for e in places if not e.resolve().is_relative_to(project))
        self._git = next(filter(None, found), None)

    @classmethod
    def around(cls, folder: str, project: str) -> "Repository | None":
        if not (Path(folder).is_absolute() and os.path.isdir(folder)):  # noqa: PTH112
            return None
        real = Path(folder).resolve()
        top = next((e for e in (real, *real.parents) if os.path.lexists(e / ".git")), None)
        return cls(str(real), top, project) if top else None

    def files(self, *options: str, within: Sequence[str] = (".",)) -> list[str]:
        """What `git ls-files` lists. A folder that it doesn't enter ends in a slash."""
        words = ["ls-files", "-z", "--full-name", "--exclude-standard", *options, "--", *within]
        return self._paths(self._ask(*words))

    def exposed(self, command: Command, is_secret: Callable[[str], object]) -> Iterator[str]:
        """The secrets that a git command may print, or stage."""
        name, words = command.subcommand, command.words
        words = words[words.index(name.split()[-1]) + 1 :] if name else []
        end = [*words, "--"].index("--")
        options = [each for each in words[:end] if each.startswith("-")]
        revisions, within = self._operands(words[:end], has_pattern=name == "grep")
        within = words[end + 1 :] or within or ["." if name == "grep" else ":/"]
        is_patch = any(map(_PATCH.fullmatch, options))
        is_blob = name == "show" and revisions and all(":" in e.lstrip(":") for e in revisions)
        is_diff = name in _DIFFS and not is_blob and not any(map(_BRIEF.fullmatch, options))
        is_diff |= name in _DIFFS and is_patch
        is_diff |= name == "status" and any(re.fullmatch(r"-\w*v\w*|--v.*", e) for e in options)
        is_log = name == "show" and is_diff and any(map(_COUNT.match, options))
        if name == "grep" or is_log or (name in _LOGS and is_patch):
            yield from filter(is_secret, self.files("--cached", within=within))
        if name == "add" and not {"-u", "--update"}.intersection(options):
            yield from filter(is_secret, self.files("--others", within=within))
        if name == "add" or (
            is_diff and name != "show" and not {"--cached", "--staged"} & {*options}
        ):
            yield from self._edited(within, is_secret)
        if is_diff:
            yield from filter(is_secret, self._differing(revisions, within, is_show=name == "show"))

    def _operands(self, words: list[str], *, has_pattern: bool) -> tuple[list[str], list[str]]:
        """Revisions, and the paths that narrow a command. An option's value narrows nothing."""
        pairs = [(a, b) for a, b in zip(["", *words], words, strict=False) if b[:1] != "-"]
        revisions, paths = list[str](), list[str]()
        for before, word in pairs[has_pattern:]:
            is_path = has_wildcard(word) or os.path.lexists(Path(self._folder, word))
            if not is_path:
                revisions.append(word)
            elif before[:1] != "-" or "=" in before or before in _TAKES_NOTHING:
                paths.append(word)
        return revisions, paths

    def _edited(self, within: list[str], is_secret: Callable[[str], object]) -> Iterator[str]:
        """The secrets whose working file is not the one in the index."""
        for line in self._ask("ls-files", "-z", "--full-name", "--stage", "--", *within).split(
            "\0"
        ):
            about, _, name = line.partition("\t")
            if name and is_secret(path := f"{self._top.as_posix()}/{name}"):
                blob, content = about.split()[1], content_of(path)
                forms = () if content is None else (content, content.replace(b"\r\n", b"\n"))
                digest = hashlib.sha1 if len(blob) == 40 else hashlib.sha256
                if not any(digest(b"blob %d\0%b" % (len(e), e)).hexdigest() == blob for e in forms):
                    yield path

    def _differing(self, revisions: list[str], within: list[str], *, is_show: bool) -> list[str]:
        """The files in a diff, or where that is hard to tell, all that git holds."""
        # A word that is no revision may be an option's value.
        said = (self._ask("rev-parse", "--revs-only", e, may_fail=True) for e in revisions[:2])
        commits = [each.lstrip("^") for text in said for each in text.split()] or ["HEAD"]
        if is_show:
            words = ["diff-tree", "-r", "-m", "--root", "--no-commit-id", commits[0]]
        elif commits[1:]:  # For `A...B`, these are B and the merge base.
            words = ["diff-tree", "-r", commits[0], commits[-1]]
        else:
            words = ["diff-index", "--cached", commits[0]]
        with suppress(GitError):  # As before the first commit.
            if not (revisions[2:] or (is_show and commits[1:])):
                return self._paths(self._ask(*words, "--name-only", "-z", "--", *within))
        return self.files("--cached", within=within)

    def _paths(self, listed: str) -> list[str]:
        top = self._top.as_posix()
        return [f"{top}/{name}" for name in listed.split("\0") if name]

    def _ask(self, *words: str, may_fail: bool = False) -> str:
        if not self._git:
            raise GitError
        fixed = "-c", "core.fsmonitor=", "-c", "safe.bareRepository=explicit"
        # With no protocol, a partial clone fetches nothing.
        environment = {**os.environ, "GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0"}
        try:
            done = subprocess.run(
                [self._git, *fixed, "-C", self._folder, *words],
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SECONDS,
                check=not may_fail,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except (OSError, ValueError, subprocess.SubprocessError):
            raise GitError from None
        return done.stdout.decode(errors="replace")


def content_of(path: str) -> bytes | None:
    """None unless it is a small, ordinary file. Git holds a link as the path that it leads to."""
    file = Path(path)
    try:
        if file.is_symlink():
            return os.fsencode(file.readlink())
        return file.read_bytes() if file.is_file() and file.stat().st_size <= _MOST_BYTES else None
    except OSError:
        return None
