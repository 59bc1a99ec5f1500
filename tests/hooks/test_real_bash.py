"""Runs generated lines that the shipped policy allows in Bash, and watches the files they touch.

The policy is what is under test, so the machine's safety can't rest on it. No line names an
absolute path, programs that change files refuse a path outside the test's folder, and Bash never
runs as root.
"""

import ctypes
import os
import random
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from guard.constraints.shell.commands import read_commands
from tests.hooks.shipped import Shipped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="files are watched with inotify")

LINES = int(os.environ.get("GENERATED_LINES", 150))
# fmt: off
REAL = [
    'cat', 'head', 'tail', 'wc', 'sort', 'uniq', 'cut', 'tr', 'nl', 'tac', 'grep', 'sed', 'awk',
    'find', 'xargs', 'tee', 'cp', 'mv', 'mkdir', 'touch', 'ls', 'diff', 'cmp', 'env', 'timeout',
    'nice', 'base64', 'paste', 'od', 'stat', 'chmod', 'rmdir', 'comm', 'sha256sum',
]
CHANGING = ("cp", "mv", "sed", "tee", "mkdir", "rmdir", "touch", "chmod")
CONFINED = """for w; do case $({realpath} -m -- "${{w:-.}}") in {top}/*) ;; *) exit 97;; esac; done
exec {real} "$@\""""
NOBODY = 65534
# They open each word that is a file, and the wrappers run the rest of their words.
OPENS = 'for w; do if [ -f "$w" ]; then : < "$w"; fi; done'
STAND_INS = {
    **dict.fromkeys(("pytest", "mypy", "tsc"), OPENS),
    "git": f'while [ "$1" = -C ]; do cd -P "$2" || exit; shift 2; done; shift; {OPENS}',
    "uv": 'shift; if [ "$1" = --directory ]; then cd -P "$2" || exit; shift 2; fi; exec "$@"',
    "npx": 'exec "$@"',
}
FILES = ["a.txt", "b.txt", "src/a.txt", "src/c.py", "src/deep/d.py", "docs/e f.md", "keys/n.md"]
SECRETS = [".env", "keys/server.key"]
OUTSIDE = ["../a.txt", "../other/a.txt", "../other/c.py", "../../a.txt"]
LINKS = {"out": "../other", "same": "src/a.txt", "down": "src/deep", "gone": "../new.txt"}

# In a form, P stands for a path, D for a folder, and L for a line.
FOLDERS = [
    'src', 'src/deep', 'docs', '.', '..', '../shop', '~/shop', '~/shop/src', 'keys', 'missing',
    'down', 'out', 'down/..', 'src/..', '""',
]
PLAIN = [
    'a.txt', 'b.txt', 'c.py', 'src/a.txt', 'new.txt', 'src/new', 'deep/d.py', 'same',
]
ODD = [
    '*.txt', 'src/*.py', '*/*.py', '?.txt', '[ab].txt', '{a,b}.txt', 'src/{a.txt,c.py}', '*',
    '~/shop/a.txt', 'a\'\'.t"x"t', 'a\\.txt', '"$PWD/a.txt"', '$HOME/shop/b.txt', '"$f"', '$f',
    '../a.txt', '../shop/a.txt', 'down/../a.txt', 'out/a.txt', 'out/../a.txt', 'gone', 'keys/*',
    '.e*', "'~/a.txt'", '-', 'src', 'keys', '.', 'docs/*', "'docs/e f.md'",
]
PATHS = PLAIN * 4 + ODD
FORMS = [
    'cat P P', 'head -n 1 P', 'tail -c2 P', 'wc -l P', 'sort -k1 -t, P', 'sort P -o P', 'uniq P P',
    'uniq -c P', 'cut -d : -f1 P', 'nl P', 'tac P', 'paste P P', 'od -c P', 'base64 P', 'comm P P',
    'sha256sum P', 'cmp P P', 'diff P P', 'diff -r D D', 'grep x P', 'grep P P', 'grep -e P P',
    'grep P -e x', 'grep -f P P', 'grep -ifP P', 'grep --file=P P', 'grep -A1 -- P P',
    'grep -r x D', 'grep -rn x', 'grep -R x D', 'grep -r --include=*.py x D', 'grep --label P x P',
    'sed -n 1p P', 'sed -e p P P', 'sed P -e p', 'sed -i s/x/y/ P', 'sed -i.bak p P', 'sed -ni p P',
    "sed -n 'r a.txt' P", 'awk 1 P', 'awk -F P 1 P', 'awk -v a=P 1 P', 'tee P', 'tee -a P P',
    'cp P P', 'cp P D', 'cp P P D', 'mv P P', 'mv P D', 'mv D D', 'mkdir -p P', 'touch P',
    'touch -r P P', 'rmdir P', 'chmod +x P', 'ls -l P', 'stat P', 'echo P', 'test -f P', 'true',
    'false', 'cd D', 'cd D', 'cd D', 'cd D', 'cd D', "find D -name '*.py' -exec cat {} +",
    "find D -type f -exec head -n1 {} P ';'", 'find D -newer P', 'pytest P', 'mypy P P',
    'npx tsc P', 'git diff P', 'git -C D add P', 'git -C D -C D log P',
    "find D -name '*.py' | xargs cat", 'find D -type f | xargs -I{} wc {}', 'ls | xargs cat',
    'grep -r --label P x', 'diff D D', 'grep -r --exclude=a* --include=*.py x D',
]
WRAPPERS = [""] * 12 + ["env ", "timeout 5 ", "nice ", "CI=1 ", "env -C D ", "uv run ", "command "]
WRAPPERS += ["uv run --directory D ", "! "]
ENDS = [""] * 12 + [" > P", " >> P", " < P", " 2>&1", " 2> P", " <> P", " >& P", " <<< P", " >| P"]
JOINS = [" && "] * 4 + ["; ", " || ", " | ", "\n", " &&\n", " & "]
GROUPS = ["(L)", "{ L; }", "( L ) > P", "{ L; } > P", 'echo "$(L)"', "if L; then L; else L; fi"]
GROUPS += ["for f in P P; do L; done", "{ cat <<E > P\n$(L)\nE\n}", "{ cat <<'E' > P\n$(L)\nE\n}"]
# fmt: on


def generate(chance, depth=0):
    def filled(text):
        choices = {"P": PATHS, "D": FOLDERS}
        return re.sub(
            "[PDL]",
            lambda at: (
                generate(chance, depth + 1) if at[0] == "L" else chance.choice(choices[at[0]])
            ),
            text,
        )

    def command():
        if depth < 2 and chance.random() < 0.2:
            return filled(chance.choice(GROUPS))
        return filled(chance.choice(WRAPPERS) + chance.choice(FORMS) + chance.choice(ENDS))

    others = range(chance.choice([0, 1, 1, 2] if not depth else [0, 0, 1]))
    return command() + "".join(chance.choice(JOINS) + command() for _ in others)


class Watch:
    """The files that are opened, and the paths that change, in some folders."""

    OPEN, IS_FOLDER, CHANGES = 0x20, 0x40000000, 0x2 | 0x4 | 0x40 | 0x80 | 0x100 | 0x200

    def __init__(self):
        self._libc, self._folders = ctypes.CDLL(None), {}
        self.descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        assert self.descriptor >= 0

    def start(self, top):
        for folder, _, _ in os.walk(top):
            mask = self.OPEN | self.CHANGES
            self._folders[self._libc.inotify_add_watch(self.descriptor, folder.encode(), mask)] = (
                folder
            )
        self.seen()

    def seen(self):
        opened, changed = set(), set()
        while True:
            try:
                events = os.read(self.descriptor, 1 << 16)
            except BlockingIOError:
                return opened - changed, changed
            while events:
                watch, mask, _, size = struct.unpack_from("iIII", events)
                name, events = events[16 : 16 + size].rstrip(b"\0").decode(), events[16 + size :]
                if name and mask & self.CHANGES:
                    changed.add(f"{self._folders[watch]}/{name}")
                elif name and not mask & self.IS_FOLDER:
                    opened.add(f"{self._folders[watch]}/{name}")


def lay_out(top, shop):
    shutil.rmtree(top, ignore_errors=True)
    for name in [*FILES, *SECRETS, *OUTSIDE]:
        (path := Path(os.path.normpath(shop / name))).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x\n")
    for name, target in LINKS.items():
        (shop / name).symlink_to(target)
    for path in [top, *top.rglob("*")] if os.geteuid() == 0 else ():
        os.lchown(path, NOBODY, NOBODY)


@pytest.fixture
def scratch():
    """Unlike `tmp_path`, another user can enter it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder).resolve()


def covers(reported, path, *, folders):
    """`mkdir -p` also makes the folders on the way to what it names."""
    return any(
        path == each
        or fnmatchcase(path, each)
        or (each in folders and fnmatchcase(path, f"{each}/*"))
        or (each.startswith(f"{path}/") and Path(path).is_dir())
        for each in reported
    )


def test_an_allowed_line_touches_only_what_the_reader_reported(scratch):
    top, programs = scratch / "top", scratch / "bin"
    home = top / "1/2/3/4/5/6/7/8/home"
    shop = home / "shop"
    programs.mkdir()
    scripts, where = dict(STAND_INS), {"realpath": shutil.which("realpath"), "top": top}
    for name in REAL:
        if name in CHANGING:
            scripts[name] = CONFINED.format(real=shutil.which(name), **where)
        else:
            (programs / name).symlink_to(shutil.which(name))
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    for name, script in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    policy, chance, watch = (
        Shipped(shop, home),
        random.Random(int(os.environ.get("SEED", 17))),
        Watch(),
    )
    bash, ran, touched, changed = shutil.which("bash"), 0, 0, True
    try:
        while ran < LINES:
            if changed:
                lay_out(top, shop)
                changed = False
            if policy(line := generate(chance)) != "allow":
                continue
            commands = read_commands(line, str(shop), str(home))
            shown = [command.shown() for command in commands]
            found = policy.claims.get("on_disk", {"reads": [], "writes": []})
            reads, writes = (
                [p for c in shown for p in c[k]] + found[k] for k in ("reads", "writes")
            )
            searched = {os.path.realpath(each.folder) for c in commands for each in c.searches}
            assert not re.search(r"(^|[\s=<>'\"])/", line), line
            watch.start(top)
            subprocess.run(
                [bash, "-c", f"ulimit -f 64; {line}\nwait"],
                cwd=shop,
                env={"PATH": str(programs), "HOME": str(home)},
                input=b"",
                capture_output=True,
                timeout=20,
                **user,
            )
            opened, changed = watch.seen()
            # `sed -i` writes a file of its own, and renames it.
            changed = {path for path in changed if not fnmatchcase(path, "*/sed??????")}
            for path in opened | changed:
                assert Path(path).is_relative_to(shop), line
                assert not path.endswith((".env", ".key")), line
                reported = writes if path in changed else reads + writes
                assert covers(reported, path, folders=searched), (line, path)
            ran, touched = ran + 1, touched + bool(opened or changed)
    finally:
        os.close(watch.descriptor)
    assert touched > LINES / 2
