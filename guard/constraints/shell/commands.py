"""Each simple command of a line, with its effects and the paths that it reads and writes.

Nothing here looks at a file, so a wildcard stays one, and a decision replays on any machine.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from guard.constraints.shell import DESCRIPTOR, harmless_outputs, read_line
from guard.constraints.shell.expansion import expanded, has_wildcard
from guard.constraints.shell.folders import Folders
from guard.constraints.shell.options import INPUT, Use, find_uses
from guard.constraints.shell.programs import FILE, SHIPPED, Table
from guard.constraints.shell.reader import PLAIN_VARIABLE, Loop, Simple
from guard.constraints.shell.searches import Search, printed, searched
from guard.constraints.shell.usage import UNKNOWN, Usage
from guard.constraints.shell.words import Word, literal
from guard.constraints.text import UnreadableError
from guard.globs import full_paths
from guard.globs.full_paths import is_windows, joined, tidy

ANYWHERE = full_paths.UNKNOWN
PATH_FIELDS = ("folders", "reads", "writes", "lists", "runs")
TOOL_FOLDER = re.compile(r"(?:\A|/)(?:\.?venv/(?:bin|Scripts)|node_modules/\.bin)/[^/]+\Z")
"""A program in one is known by its name, as one on the PATH is."""

_MOST_WORDS = 5000
_DEEPEST = 8
_SETTERS = ("read", "export", "source")
"""Any other command that sets a variable has the effect `unknown` or `run`."""
_INLINE = ("<<", "<<-", "<<<")
_SYSTEM_FOLDER = re.compile(r"(?:(?:/usr(?:/local)?|/opt/homebrew)?/bin/)?[^/]+")
_FOUND = literal("./(the files that were found)")._replace(is_single=False)
_OPEN_VARIABLES = re.compile(r"[a-z_][a-z0-9_]*|HOME|PWD|PATH|SHELL|USER|VIRTUAL_ENV|PIPESTATUS")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)
_EXCLUDED = re.compile(r":(?:[!^]|\(exclude)")
_QUOTED = re.compile(r"""['"]([^\s'"]{1,256})['"]""")
_TOKEN = re.compile(r"""(?:^|(?<=[\s<>]))['"]?([^\s'"<>;|&()]{1,256})""")
_POWERSHELL = re.compile(
    r"""[$`{}@,()%#<\u2010-\u201f\r]|\\["'\s]|\s-\w+:|''|""|["']\S*["'][^\s;|]|(?<![>&])&(?!&)
      | \b(?:env|variable|function|alias|cert|hklm|hkcu|temp|wsman):|::""",
    re.X | re.I,
)


@dataclass
class Command:
    """Its paths start at the root, and keep their `..` until `shown` resolves it."""

    words: list[str]
    folders: list[str]
    program: str = ""
    subcommand: str = ""
    effects: set[str] = field(default_factory=set)
    assignments: list[str] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    lists: list[str] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.program} {self.subcommand}".strip()

    def shown(self) -> dict[str, Any]:
        """As a condition sees it."""
        names = {"program": self.program, "subcommand": self.subcommand, "name": self.name}
        words = {"words": self.words, "text": " ".join(self.words), "assignments": self.assignments}
        words["variables"] = [each.partition("=")[0] for each in self.assignments]
        paths = {key: list(dict.fromkeys(map(tidy, getattr(self, key)))) for key in PATH_FIELDS}
        return {**names, **words, "effects": sorted(self.effects), **paths}


@lru_cache(maxsize=16)
def read_commands(
    line: str, folder: str = ANYWHERE, home: str = ANYWHERE, table: Table = SHIPPED
) -> tuple[Command, ...]:
    """At least one, and each has at least one effect."""
    # On Windows the shell may be PowerShell, to which a backslash parts folders.
    texts = dict.fromkeys([line, line.replace("\\", "/")] if is_windows(folder) else [line])
    found: list[Command] = []
    start = [joined(".", folder).removesuffix("/.") or "/"]
    for text in texts:
        reader = _Reader(home, table)
        try:
            reader.read(text, start, 0)
        except UnreadableError:
            reader.add_unreadable(text, start)
        found += reader.found
    for command in found:
        if any(ANYWHERE in getattr(command, key) for key in PATH_FIELDS) or not command.effects:
            command.effects.add(UNKNOWN)
        if UNKNOWN in command.effects or "run" in command.effects:
            command.reads.append(ANYWHERE)
            command.writes.append(ANYWHERE)
        is_cmdlet = command.program and command.effects & {"edit", "move"}
        if is_windows(folder) and (is_cmdlet or _POWERSHELL.search(line)):
            command.effects.add("powershell")
    return tuple(found)


class _Reader:
    def __init__(self, home: str, table: Table) -> None:
        self.found: list[Command] = []
        self._home, self._table = home, table
        self._sinks: Sequence[str] = ()
        self._left = _MOST_WORDS
        self._is_piped = False
        self._piped: list[Search] | None = None
        """The files whose names the last command prints, if it prints nothing else."""

    def read(self, line: str, start: list[str], depth: int) -> None:
        script, first = read_line(line), len(self.found)
        self._sinks = harmless_outputs(script) if not depth else ("/dev/null",)
        folders, loops = Folders(start), list[Loop | None]()
        # A loop's variable is known only if nothing else in the line can set it.
        heads = [step.variable for step in script.steps if isinstance(step, Loop)]
        can_set = any(
            w.is_assignment or w.value in _SETTERS for each in script.commands for w in each
        )
        head, last = None, ""
        for step in script.steps:
            if isinstance(step, Loop):
                folders.meet("for")
                is_known = not can_set and heads.count(step.variable) == 1
                head = Loop(step.variable, expanded(step.items, {})) if is_known else None
            elif isinstance(step, str):
                folders.meet(step)
                loops = [*loops, head] if step == "do" else loops[:-1] if step == "done" else loops
                head, last = None if step == "do" else head, step
            else:
                self._is_piped = last == "|" and not _redirects_input(step)
                piped = self._piped if self._is_piped else None
                for known in self._bindings(step, folders.current, loops):
                    self._piped = piped
                    self._read_simple(step, known, folders, depth)
                folders.pass_command()
            if not isinstance(step, Simple) and step != "|":
                self._piped = None
        if not all(map(_OPEN_VARIABLES.fullmatch, script.variables)):
            for command in self.found[first:]:
                command.effects.add("environment")

    def add_unreadable(self, line: str, folders: list[str]) -> None:
        """Any word of it may be a path."""
        command = Command(line.split()[:_MOST_WORDS], folders, effects={UNKNOWN})
        self._guess(command, map(literal, _TOKEN.findall(line)[:_MOST_WORDS]))
        self.found.append(command)

    def _bindings(
        self, step: Simple, folders: list[str], loops: list[Loop | None]
    ) -> list[dict[str, list[Word]]]:
        """What the variables may stand for, on each pass of the loops around a command."""
        passes = [{"HOME": [literal(self._home)] * (self._home != ANYWHERE)}]
        passes[0]["PWD"] = [literal(tidy(each)) for each in folders]
        written = " ".join(w.written for w in (*step.words, *(w for _, w in step.redirections)))
        for loop in loops:
            if loop and loop.items and re.search(rf"\$\{{?{loop.variable}\b", written):
                self._spend(len(passes) * len(loop.items))
                passes = [known | {loop.variable: [e]} for known in passes for e in loop.items]
        return passes

    def _read_simple(
        self, step: Simple, known: dict[str, list[Word]], folders: Folders, depth: int
    ) -> None:
        words = expanded(step.words, known)
        start = folders.current if words else folders.reached
        command = self._add(words, start, depth)
        for operator, target in step.redirections:
            if operator in _INLINE or (operator[-1] == "&" and DESCRIPTOR.fullmatch(target.text)):
                self._piped = None  # Its messages may be among the names.
                continue
            paths = self._paths(command, expanded([target], known), start)
            command.reads += paths if operator in ("<", "<>", "<&") else []
            command.writes += paths if operator not in ("<", "<&") else []
            command.effects |= {"edit"} if paths and operator != "<" else set()
            if any(path.startswith(("/dev/tcp/", "/dev/udp/")) for path in paths):
                command.effects.add("network")
            self._piped = None if paths else self._piped
        if not words:
            command.effects.add("read")
        if command.program in ("cd", "pushd", "popd"):
            command.effects |= {UNKNOWN} if folders.is_in_loop else set()
            is_known = UNKNOWN not in command.effects
            folders.move(command.folders if is_known else [ANYWHERE])

    def _add(self, words: Sequence[Word], folders: list[str], depth: int) -> Command:
        self._spend(len(words) * len(folders))
        if depth > _DEEPEST:
            raise UnreadableError("it is nested too deeply")
        start = next((at for at, word in enumerate(words) if not word.is_assignment), len(words))
        command = Command([word.pattern or word.text for word in words[start:]], folders)
        self.found.append(command)
        for word in words[:start]:
            self._assign(command, word)
        piped, self._piped, words = self._piped, None, words[start:]
        if not words:
            command.effects |= {"read"} if start else set()
            return command
        name = words[0].value or words[0].pattern or ""
        command.program = self._table.name(name) or name.rpartition("/")[2] or words[0].written
        program = self._table.find(name) if words[0].is_single else None
        if "/" in name and not _SYSTEM_FOLDER.fullmatch(name):
            command.runs += self._paths(command, words[:1], folders)
            if not TOOL_FOLDER.search(name) and not (program and program.paths == "tasks"):
                command.program, program = name.rpartition("/")[2], None
                command.effects.add("script")
        if program is None:
            if "script" in command.effects:
                command.reads += self._paths(command, _values(words[1:]), folders)
            else:
                command.effects.add(UNKNOWN)
                self._guess(command, _values(words[1:]))
        elif [word.value for word in words[1:]] in (["--version"], ["--help"]):
            command.effects.add("read")
        else:
            uses = find_uses(words, self._sinks, self._table)
            inner = {at for use in uses if use.inner for at in _span(use)}
            usage = Usage(program, [w for at, w in enumerate(words) if at and at not in inner])
            self._add_usage(command, usage, words[1:])
            self._add_uses(command, usage, uses, piped, depth)
        if "run" in command.effects:
            quoted = (each for word in words[1:] for each in _QUOTED.findall(word.value or ""))
            self._guess(command, map(literal, quoted))
        return command

    def _add_usage(self, command: Command, usage: Usage, words: Sequence[Word]) -> None:
        parts, program = usage.parts, usage.program
        command.subcommand = " ".join(usage.subcommand)
        command.effects |= usage.effects
        if program.paths == "folder":
            targets = self._paths(command, parts["folder"] or [literal(self._home)]) or [ANYWHERE]
            # Bash resolves `..` by the text, and if that leads nowhere, by the links.
            command.folders = list(dict.fromkeys([*map(tidy, targets), *targets]))
            if "wildcard" in command.effects or command.words[0] != "cd":
                command.effects.add(UNKNOWN)
            return
        for word in parts["folder"]:
            command.folders = self._paths(command, [word]) or [ANYWHERE]
            self._spend(len(command.folders) * len(command.words))
        for word in parts["variables"]:
            self._assign(command, word)
        reads = parts["read"] + (_in_revisions(parts["read"]) if program.revisions else [])
        reads = [w for w in reads if not (program.revisions and _EXCLUDED.match(w.text))]
        if UNKNOWN in usage.effects and not program.does:
            self._guess(command, reads)
            reads = []
        command.reads += self._paths(command, reads)
        command.lists += self._paths(command, parts["list"])
        command.runs += self._paths(command, parts["run"])
        # Output may go to a device, but renaming or changing one is a write like any other.
        is_output = program.operands == "output"
        command.writes += self._paths(command, parts["write"], devices=not is_output)
        command.effects |= {"edit"} if command.writes and command.effects == {"read"} else set()
        sources = self._paths(command, parts["operands"], devices=True) if parts["into"] else []
        command.effects |= {UNKNOWN for word in parts["into"] if not word.is_single}
        for target in self._paths(command, parts["into"], devices=True):
            inside = (f"{target}/{each.rstrip('/').rpartition('/')[2]}" for each in sources)
            command.writes += [target, *inside] if target != ANYWHERE else [target]
        command.reads += sources
        if "move" in command.effects:
            command.writes += sources
            command.searches += map(Search, sources)
        elif program.finds or program.searches or "recursive" in parts:
            # Given no folder it searches the current one, unless it can read a pipe instead.
            is_here = usage.may_lack_paths and not (program.searches and self._is_piped)
            is_here |= program.finds and not (words and words[0] in parts["operands"])
            starts = self._paths(command, _starts(usage) + [literal(".")] * is_here)
            if program.finds:
                command.lists += starts
                self._piped = printed(words, starts)
            elif not usage.is_idle:
                command.reads += starts
                command.searches += searched(usage, starts)
        if _FOUND in words and not _keeps_to_reading(command, usage):
            command.effects.add(UNKNOWN)

    def _add_uses(
        self,
        command: Command,
        usage: Usage,
        uses: list[Use],
        piped: list[Search] | None,
        depth: int,
    ) -> None:
        own, wrapped = self._piped, [(usage.inner, False)] if usage.inner else []
        for use in uses:
            if use.inner:
                wrapped.append((use.inner, use.names[0].endswith("dir")))
            elif use.ordinary:
                named = use.ordinary.rpartition("=")[2].split()
                command.runs += self._paths(command, (literal(e) for e in named if e[0] != "-"))
            elif not use.writes:
                command.effects.add("run")
            elif usage.program.operands != "output" and (FILE in use.names or not use.certain):
                command.effects.add(UNKNOWN)
            if use.line.strip():
                sinks = self._sinks
                self.read(use.line, command.folders, depth + 1)
                self._sinks = sinks
        script = usage.parts["run"][:1]
        if script and script[0].text.endswith(".py") and self._table.find(script[0].text):
            name = literal(script[0].text.rpartition("/")[2])
            wrapped.append(([name, *usage.after_script], False))
        if wrapped:
            command.effects = command.effects - {"script"} or {"read"}
        elif usage.program.operands == "command" and not usage.program.idle:
            command.effects.add(UNKNOWN)  # `env` prints the environment, and `exec` redirects.
        for words, moves in wrapped:
            searches = own if usage.program.finds else None if usage.parts["read"] else piped
            if searches is not None:
                words = [_FOUND if w is INPUT or w.written == "{}" else w for w in words]
            self._piped, self._is_piped = None, False
            inner = self._add(words, [ANYWHERE] if moves else command.folders, depth + 1)
            if _FOUND in words:
                opens = tidy(joined(_FOUND.text, inner.folders[0])) in map(tidy, inner.reads)
                for search in searches or ():
                    inner.searches.append(search._replace(opens=opens, passes_names=True))
                    (inner.reads if opens else inner.lists).append(search.folder)
                inner.effects |= {UNKNOWN} if inner.folders != command.folders else set()
            if inner.program == "cd" or (
                usage.tools and not script and words[0].value not in usage.tools
            ):
                inner.effects.add(UNKNOWN)
        self._piped = None if wrapped else own

    def _assign(self, command: Command, word: Word) -> None:
        found = _ASSIGNMENT.fullmatch(word.text)
        if not found:
            command.effects.add(UNKNOWN)
        elif not PLAIN_VARIABLE.fullmatch(found[1]):
            command.effects.add("set")
            command.assignments.append(f"{found[1]}={found[2] if word.value else ANYWHERE}")
            if found[1].endswith("PATH"):
                values = found[2].split(":") if word.value else [ANYWHERE]
                command.runs += self._paths(command, map(literal, values))

    def _guess(self, command: Command, words: Iterable[Word]) -> None:
        """A program that isn't known may open any of its words that looks like a path."""
        paths = self._paths(
            command, (w for w in words if not re.search(r"\s", w.text)), devices=True
        )
        command.reads += paths
        command.writes += (each for each in paths if not each.rpartition("/")[2].startswith("-"))

    def _paths(
        self,
        command: Command,
        words: Iterable[Word],
        folders: list[str] | None = None,
        *,
        devices: bool = False,
    ) -> list[str]:
        found = []
        for word in words:
            text = word.pattern if word.value is None else word.value
            if text == "" or (not devices and (word.is_pipe or text in self._sinks)):
                continue
            command.effects |= {"wildcard"} if has_wildcard(word.pattern or "") else set()
            for spelling in (ANYWHERE,) if text is None else _spellings(text, word):
                found += [joined(spelling, each, self._home) for each in folders or command.folders]
        return found

    def _spend(self, words: int) -> None:
        self._left -= words
        if self._left < 0:
            raise UnreadableError("it has too many words")


def _redirects_input(step: Simple) -> bool:
    return any(operator.startswith("<") for operator, _ in step.redirections)


def _span(use: Use) -> range:
    return range(use.inner_at, use.inner_at + len(use.inner))


def _keeps_to_reading(command: Command, usage: Usage) -> bool:
    """With files that were found for it, which may be any number."""
    is_filter = usage.program.operands in ("sed", "awk") or not usage.program.operands
    is_deep = usage.program.finds or command.searches
    return is_filter and not is_deep and command.effects <= {"read", "wildcard"}


def _starts(usage: Usage) -> list[Word]:
    return [word for word in usage.parts["operands"] if word.value not in ("(", ")", "!", ";")]


def _values(words: Sequence[Word]) -> Iterator[Word]:
    """The words, or the paths in `--file=a`, `if=a` and `@a`."""
    for word in words:
        yield literal(word.value.rpartition("=")[2].lstrip("@")) if word.value else word


def _in_revisions(words: list[Word]) -> list[Word]:
    """The files in `HEAD:.env`, `-L1,9:.env` and `:(top).env`."""
    texts = (word.value or word.pattern or "" for word in words)
    named = (text for text in texts if ":" in text and not _EXCLUDED.match(text))
    return [literal("./" + re.sub(r"\A.*:(?:\([^)]*\))?", "", text, flags=re.S)) for text in named]


def _spellings(text: str, word: Word) -> Iterator[str]:
    yield text
    if word.value is not None:
        # Bash leaves a quoted `~` alone, and some programs don't.
        yield from [f"./{text}"] if text.startswith("~") else []
    elif any(
        step[:1] == "." and fnmatchcase("..", step) for step in text.split("/") if step != ".."
    ):
        yield ANYWHERE  # Before version 5.2, Bash matches `.*` with `..`.
