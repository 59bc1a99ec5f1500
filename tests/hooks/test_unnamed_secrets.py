"""Git and the Grep tool reach secrets that a call doesn't name."""

import subprocess

import pytest

from tests.hooks.shipped import Shipped


def git(*words):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b", *words], check=True)


@pytest.fixture
def shop(project, tmp_path):
    """One secret is committed, and one ignored."""
    files = {"src/a.py": "a", "config/prod.env": "TOKEN=1", ".env": "KEY=2", ".gitignore": "/.env"}
    for name, text in files.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(f"{text}\n")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    (project / "src/a.py").write_text("b\n")
    git("commit", "-qam", "second")
    return Shipped(project, tmp_path / "home")


def check(shop, allowed, asked):
    expected = dict.fromkeys(allowed.split("; "), "allow") | dict.fromkeys(asked.split("; "), "ask")
    assert {line: shop(line) for line in expected} == expected


def test_a_committed_secret_matters_only_where_it_would_be_printed(shop):
    check(
        shop,
        "git diff; git diff HEAD~1; git diff HEAD~1...HEAD; git show; git add -A; git log -5; "
        "git log -p -- src; git grep a src; git grep a -- '*.py'; git show HEAD~1 --stat; "
        "git show HEAD~1:src/a.py; git -C src grep a; git status; git; git stash list",
        "git grep TOKEN; git grep src; git grep a HEAD; git log -p; git log -S src -p; "
        "git show HEAD~1; git -C src log -pM; git show -2; cd config && git grep a",
    )


def test_a_changed_secret_is_in_the_diff(shop, project):
    (project / "config/prod.env").write_text("TOKEN=3\n")
    check(
        shop,
        "git diff src; git diff --stat; git diff --cached; git diff -- . ':!config'; git add src",
        "git diff; git -C src diff; git diff --stat -p; git diff HEAD; git add -u; git status -vv",
    )


def test_so_is_one_that_is_taken_out_of_git(shop):
    git("rm", "-q", "--cached", "config/prod.env")
    check(shop, "git diff --cached src", "git diff --cached; git add .; git add -A")
    git("commit", "-qm", "third")
    check(shop, "git diff; git show HEAD~1", "git show; git diff HEAD~1")


def test_the_grep_tool_is_asked_about_if_a_secret_would_match(shop, project):
    def grep(pattern, **more):
        return shop.verdict("Grep", {"pattern": pattern, **more})

    assert {grep("login"), grep("KEY"), grep("token"), grep(".", path="src")} == {"allow"}
    assert {grep(".", glob="*.{py,ts}"), grep(".", type="py")} == {"allow"}
    assert {grep("TOKEN"), grep("^t", **{"-i": True}), grep("(?x) T"), grep(r"\<T")} == {"ask"}
    assert grep("KEY", glob="**/*") == "ask"
    (project / ".git/HEAD").unlink()
    assert [grep("KEY"), grep("login")] == ["ask", "allow"]


def test_asking_git_runs_no_program_that_the_project_names(shop, project, monkeypatch):
    (project / "bin").mkdir()
    (program := project / "bin/git").write_text("#!/bin/sh\n: > ran\n")
    program.chmod(0o755)
    (project / ".gitattributes").write_text("* filter=a diff=a\n")
    for key in ("core.fsmonitor", "filter.a.clean", "diff.a.textconv", "diff.external"):
        git("config", key, str(program))
    (project / "src/a.py").write_text("c\n")
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    check(shop, "git diff HEAD~1; git show; git add .", "git grep a")
    assert not (project / "ran").exists()
