"""Runs the examples in the manual, page by page and in order, in a temporary folder.

A `yaml` block is a policy and must load. A page's `python` blocks share one namespace. A `console`
block's `$ ` commands share one shell, and what each prints must match, where `...` stands for
anything. A block with `title="name"` is first saved under that name. Other blocks are not run.
Every relative link must lead to a file, and to a heading if it names one.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
import textwrap
import types
from pathlib import Path
from typing import NamedTuple

import pytest

from guard import Guard
from guard.cli import main

ROOT = Path(__file__).parent.parent
# tests/test_tutorials.py runs these, because their blocks share one shell.
TUTORIALS = sorted(page.parent for page in ROOT.glob("scenarios/*/README.zh.md"))
PAGES = [
    *sorted(ROOT.glob("README*.md")),
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(page for page in ROOT.glob("scenarios/*/README.md") if page.parent not in TUTORIALS),
    *sorted(ROOT.glob("skills/**/*.md")),
]
FENCE = re.compile(r"^( *)(`{3,})(\w*)([^\n`]*)\n(.*?)^\1\2 *$", re.M | re.S)
SEPARATOR = "--- end of command ---"


class Block(NamedTuple):
    line: int
    language: str
    title: str | None
    text: str


def blocks_in(markdown):
    for fence in FENCE.finditer(markdown):
        title = re.search(r'title="([^"]+)"', fence[4])
        line = markdown.count("\n", 0, fence.start()) + 1
        yield Block(line, fence[3], title and title[1], textwrap.dedent(fence[5]))


def commands_in(text):
    """Each command with its expected output. One goes on after `\\` or `|`, or in a heredoc."""
    before, *chunks = re.split(r"^\$ ", text, flags=re.M)
    assert not before.strip(), "a console block starts with a `$ ` command"
    for chunk in chunks:
        command, *lines = chunk.splitlines()
        while lines and command.endswith(("\\", "|", "&&")):
            command += "\n" + lines.pop(0).removeprefix("> ")
        if heredoc := re.search(r"(?<!<)<<-? *['\"]?(\w+)", command):
            while lines and not command.endswith(f"\n{heredoc[1]}"):
                command += "\n" + lines.pop(0).removeprefix("> ")
        yield command, "\n".join(lines)


def output_matches(expected, printed):
    def tidy(text):
        return "".join(f"{line.rstrip()}\n" for line in text.strip().splitlines())

    # On a line of its own, `...` may also stand for no lines at all.
    first, *rest = re.sub(r"(?m)^ *\.\.\.\n", "...", tidy(expected)).split("...")
    printed = tidy(printed)
    if not rest:
        return printed == first
    at = len(first) if printed.startswith(first) else -1
    for piece in rest[:-1]:
        if at >= 0 and (at := printed.find(piece, at)) >= 0:
            at += len(piece)
    return at >= 0 and printed[at:].endswith(rest[-1])


def run_console(text, seconds=120):
    commands = list(commands_in(text))
    mark = f"\nlast_status=$?; echo '{SEPARATOR}'; (exit $last_status)\n"
    folders = [sysconfig.get_path("scripts"), str(Path(sys.executable).parent), os.environ["PATH"]]
    environment = os.environ | {
        "PATH": os.pathsep.join(folders),
        "COLUMNS": "100",
        "NO_COLOR": "1",
        "PYTHONUTF8": "1",
        "PYTHONUNBUFFERED": "1",
        "XDG_STATE_HOME": str(Path.cwd() / ".state"),
    }
    # Output goes to a file, because a server left in the background would hold a pipe open.
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        shell = subprocess.Popen(
            ["bash", "-c", "".join(command + mark for command, _ in commands)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            shell.wait(timeout=seconds)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()
        output.seek(0)
        *outputs, rest = output.read().split(f"{SEPARATOR}\n")
    assert len(outputs) == len(commands), f"the shell stopped early:\n{rest}"
    for (command, expected), printed in zip(commands, outputs, strict=True):
        assert output_matches(expected, printed), (
            f"$ {command}\n--- the page says:\n{expected}\n--- it printed:\n{printed}"
        )


def run_block(block, page, namespace):
    if block.title:
        saved = Path(block.title)
        assert saved.resolve().is_relative_to(Path.cwd()), "a title can't leave the page's folder"
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(block.text, encoding="utf-8")
    if block.language == "yaml":
        Guard(block.text, name=block.title or "policy.yaml", store="memory")
    elif block.language == "python":
        # The blank lines make a traceback point at the page's own line.
        exec(compile("\n" * block.line + block.text, page, "exec"), namespace)
    elif block.language == "console":
        run_console(block.text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_run(page, tmp_path, monkeypatch):
    for folder in ("scenarios", "docs"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    # Dataclasses and pydantic look a class's module up by name.
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for block in blocks_in(page.read_text("utf-8")):
        try:
            run_block(block, str(page), vars(module))
        except Exception as error:
            error.add_note(f"in the {block.language} block at {page}:{block.line}")
            raise


def prose_of(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors_in(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_links_lead_somewhere():
    broken = []
    for page in {*PAGES, *ROOT.glob("*.md"), *ROOT.glob("scenarios/*/*.md")}:
        prose = re.sub(r"`[^`]*`", "", prose_of(page))
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken, "\n".join(sorted(broken))


def test_the_table_of_commands_is_complete():
    listed = re.findall(r"^\| \[`guard (\w+)`\]", prose_of(ROOT / "docs/cli.md"), re.M)
    assert sorted(listed) == main.list_commands(None)


@pytest.mark.parametrize(
    ("expected", "printed", "matches"),
    [
        ("a\nb", "a  \nb\n", True),
        ("a", "a\nb", False),
        ("", "a", False),
        ("a\n...\nb", "a\nb", True),
        ("a\n  ...\nb", "a\nx\ny\nb", True),
        ('{"id": "...", "n": 1}', '{"id": "7f", "n": 1}', True),
        ('{"id": "...", "n": 1}', '{"id": "7f", "n": 2}', False),
        ("...b...a...", "a b", False),
        ("ab...bc", "abc", False),
    ],
)
def test_dots_elide(expected, printed, matches):
    assert output_matches(expected, printed) is matches


def test_commands_share_a_shell_and_a_wrong_output_fails():
    run_console("$ x=1; false\n$ echo $? \\\n  $x\n1 1\n$ cat <<'END'\nhi\nEND\nhi\n")
    with pytest.raises(AssertionError, match="it printed"):
        run_console("$ echo yes\nno\n")
