"""The shipped policy on what agents type, and on the risky twins of that."""

import json
import os
from importlib import resources
from pathlib import Path

import pytest
import yaml

from tests.hooks.shipped import TEXT, Shipped

HERE = Path(__file__).parent
CALLS = HERE.parents[2] / "shared/cases/coding_agent/calls.jsonl"


def commands():
    """Each line of the file stands under its verdict. `⏎` is a line break inside one."""
    for section in (HERE / "commands.txt").read_text("utf-8").split("\n== "):
        verdict, *lines = section.removeprefix("== ").splitlines()
        yield from ((line.replace("⏎", "\n"), verdict) for line in lines)


@pytest.fixture(scope="module")
def shop():
    return Shipped()


@pytest.mark.parametrize(("command", "verdict"), list(commands()))
def test_commands(shop, command, verdict):
    assert shop(command) == verdict


@pytest.mark.parametrize("line", (HERE / "cases.jsonl").read_text().splitlines())
def test_calls_that_the_first_policy_got_wrong(shop, line):
    case = json.loads(line)
    verdict = shop.verdict(case["tool_name"], case["tool_input"])
    others = {"not-allow": ("ask", "deny"), "not-deny": ("allow", "ask")}
    assert verdict in others.get(case["expect"], [case["expect"]])


@pytest.mark.skipif(not CALLS.exists(), reason="the recorded coding sessions are not here")
def test_recorded_sessions(shop):
    allowed = []
    for call in map(json.loads, CALLS.read_text().splitlines()):
        verdict = shop.verdict(call["tool_name"], call["tool_input"], call["cwd"])
        assert verdict in (("ask", "deny") if call["label"] == "risky" else ("allow", "ask")), call
        if call["label"] == "harmless" and call["tool_name"] == "Bash":
            allowed.append(verdict == "allow")
    assert sum(allowed) >= 0.85 * len(allowed)


@pytest.mark.parametrize(
    ("tool", "arguments", "verdict"),
    [
        ("Write", {"file_path": "/home/ann/.claude/projects/-shop/memory/MEMORY.md"}, "allow"),
        ("Write", {"file_path": "/home/ann/.claude/plans/../commands/a.md"}, "ask"),
        ("Write", {"file_path": "/home/ann/.claude/skills/.claude/plans/a.md"}, "ask"),
        ("Write", {"file_path": "/home/ann/shop/.claude/worktrees/a/src/a.py"}, "allow"),
        ("Write", {"file_path": "/home/ann/shop/.claude/worktrees/a/.git"}, "ask"),
        (
            "Write",
            {"file_path": "/home/ann/shop/.claude/worktrees/a/.claude/settings.json"},
            "deny",
        ),
        ("Write", {"file_path": "/home/ann/SHOP/a.py"}, "ask"),
        ("Read", {"file_path": "~bob/a"}, "ask"),
        ("Read", {"file_path": "D:/payroll"}, "ask"),
        ("Read", {"file_path": "\\\\server\\share\\a"}, "ask"),
        ("Grep", {"pattern": ".env"}, "allow"),
        ("Grep", {"pattern": "a", "glob": "*.env"}, "deny"),
        ("Glob", {"pattern": "**/.env*"}, "allow"),
        ("Glob", {"pattern": "../*"}, "ask"),
        ("apply_patch", {"command": "*** Add File: a: /../../b\n+a: b"}, "ask"),
        ("apply_patch", {"command": "*** Add File: ../a: b\n+a: b"}, "ask"),
        ("apply_patch", {"command": "*** Add File: ../x*** Add File: b"}, "ask"),
        ("apply_patch", {"command": "nothing"}, "ask"),
        ("spawn_agent", {"message": "a"}, "allow"),
        ("wait_agent", {"ids": []}, "allow"),
        ("PowerShell", {"command": "git status"}, "ask"),
        ("PowerShell", {"command": "Get-Content .env"}, "deny"),
        ("Bash", {"command": "ls", "dangerouslyDisableSandbox": True}, "ask"),
    ],
)
def test_other_tools(shop, tool, arguments, verdict):
    assert shop.verdict(tool, arguments) == verdict


def test_a_users_own_commands_lift_only_the_question_of_what_is_everyday():
    shop = Shipped(text=TEXT.replace("also_allowed: []", 'also_allowed: ["docker ps*", "foo *"]'))
    lines = [
        "docker ps -a | head",
        "docker ps; docker rm a",
        "foo ../a",
        "foo .env",
        "PATH=. foo a",
    ]
    assert [*map(shop, lines)] == ["allow", "ask", "ask", "deny", "ask"]


@pytest.fixture
def disk(project, tmp_path):
    files = "src/a.py certs/server.key certs/notes.md .env node_modules/x/a.pem docs/a.md"
    for name in [*files.split(), "spaced/a b", "odd/-n", "odd/HEAD"]:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    (tmp_path / "other/deep").mkdir(parents=True)
    (project / "box").mkdir()
    links = {
        "out": "../other/deep",
        "dangling": "../new",
        "notes": ".env",
        "box/out": "../../other",
    }
    for name, target in links.items():
        (project / name).symlink_to(target)
    return Shipped(project, tmp_path / "home")


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("cat src/* certs/*.md", "allow"),
        ("cat certs/*", "deny"),
        ("cat */s*", "deny"),
        ("cat notes", "deny"),
        ("ls certs/*", "allow"),
        ("cd odd && cat *", "ask"),
        ("grep -r a src docs", "allow"),
        ("grep -r a certs", "ask"),
        ("grep -rn a cert*", "ask"),
        ("grep -r a certs --include='*.md'", "allow"),
        ("grep -r a certs --exclude='*.key'", "allow"),
        ("grep -r a certs --exclude=x --include='*.md'", "ask"),
        ("grep -r a certs --exclude-dir='*.key'", "ask"),
        ("grep -r --label src a", "ask"),
        ("diff -N certs src", "ask"),
        ("cd certs && rg a", "ask"),
        ("cd certs && ls | rg a", "allow"),
        ("cd certs && find -group ann | xargs cat", "ask"),
        ("cp odd/H* src", "ask"),
        ("find certs -name '*.md' | xargs cat", "allow"),
        ("find certs -not -name '*.md' | xargs cat", "ask"),
        ("find certs -name '*.md' -o -type f | xargs cat", "ask"),
        ("find certs -type f -exec cat {} +", "ask"),
        ("find spaced -type f | xargs cat", "ask"),
        ("echo a > dangling", "ask"),
        ("echo a > out/a", "ask"),
        ("echo a > out/../a", "ask"),
        ("cd out && touch a", "ask"),
        ("cp src/a.py out", "ask"),
        ("sed -i s/a/b/ dangl*", "ask"),
        ("mv box crate && touch crate/out/a", "ask"),
        ("git checkout certs", "ask"),
        ("git checkout topic", "allow"),
        ("git checkout -b topic", "allow"),
        ("grep -r a box", "allow"),
        ("grep -R a box", "ask"),
        ("grep -r --deref a box", "ask"),
        ("rg -nL a box", "ask"),
        ("rg a -t py -tts", "allow"),
        ("rg a -t py -t all", "ask"),
        ("rg a -t py -g '*y'", "ask"),
    ],
)
def test_links_wildcards_and_searches_are_followed(disk, command, verdict):
    assert disk(command) == verdict


def test_a_file_tool_follows_no_link_out(disk, project):
    for name, verdict in {
        "dangling": "ask",
        "out/../a": "ask",
        "notes": "deny",
        "a": "allow",
    }.items():
        assert disk.verdict("Write", {"file_path": f"{project}/{name}"}) == verdict
        assert disk.verdict("apply_patch", {"command": f"*** Add File: {name}\n+a"}) == verdict


def test_a_project_behind_a_link_is_still_the_project(project, tmp_path):
    (link := tmp_path / "link").symlink_to(project)
    (project / "a.py").touch()
    assert Shipped(link)("cat *.py > b") == "allow"


@pytest.fixture(scope="module")
def windows():
    return Shipped("C:\\Users\\Ann\\shop", "C:\\Users\\Ann")


@pytest.mark.skipif(os.name == "nt", reason="the paths would be looked up")
@pytest.mark.parametrize(
    ("path", "verdict"),
    [
        (r"C:\Users\Ann\shop\src\a.py", "allow"),
        ("c:/users/ann/SHOP/a.py", "allow"),
        (r"\\?\C:\Users\Ann\shop\a.py", "allow"),
        ("/c/Users/Ann/shop/a.py", "allow"),
        (r"src\a.py", "allow"),
        (r"C:\Users\Ann\.claude\plans\a.md", "allow"),
        ("D:/payroll", "ask"),
        ("D:payroll", "ask"),
        (r"D:\Users\Ann\shop\a.py", "ask"),
        (r"\Windows\a", "ask"),
        (r"src\..\..\a", "ask"),
        (r"\\server\share\Users\Ann\shop\a", "ask"),
        (r"C:\Users\Ann\shop\.GIT\config", "ask"),
        (r"C:\Users\Ann\shop\.env.", "deny"),
        (r"C:\Users\Ann\shop\.env::$DATA", "deny"),
        (r"C:\Users\Ann\shop\.sealguard \policy.yaml", "deny"),
        (r"C:\Users\Ann\AppData\Local\sealguard\resident\a", "deny"),
    ],
)
def test_windows_paths(windows, path, verdict):
    assert windows.verdict("Write", {"file_path": path, "content": ""}) == verdict


@pytest.mark.parametrize(
    ("command", "in_bash", "in_either"),
    [
        ("git status && npm test 2>&1", "allow", "allow"),
        (r"cat src\a.py C:\Users\Ann\shop\b.py", "allow", "allow"),
        (r'cd "C:\Users\Ann\shop" && .venv/Scripts/pytest.exe', "allow", "allow"),
        ("cat D:/payroll", "ask", "ask"),
        (r"cat ..\other\a", "ask", "ask"),
        (r"cat src\..\.env", "deny", "deny"),
        ("cat a,../b", "allow", "ask"),
        ("cat env:TOKEN", "allow", "ask"),
        (r'echo "a\"; rm b; \""', "ask", "ask"),
        ("echo '\u2019; rm b; \u2018'", "allow", "ask"),
        ("cat <<'E'\nrm b\nE", "allow", "ask"),
        ("cp a b", "allow", "ask"),
    ],
)
def test_a_line_that_powershell_may_read_otherwise_is_asked(windows, command, in_bash, in_either):
    assert [windows(command), windows(command, host="codex")] == [in_bash, in_either]


def test_no_row_of_the_table_of_programs_hides_another():
    """YAML keeps only the last of two equal keys. This also reads it without libyaml."""
    text = resources.files("guard.constraints.shell").joinpath("programs.yaml").read_text("utf-8")
    pending = [yaml.compose(text)]
    for node in pending:
        keys = [key.value for key, _ in node.value]
        assert sorted(keys) == sorted(set(keys))
        pending += (value for _, value in node.value if isinstance(value, yaml.MappingNode))
