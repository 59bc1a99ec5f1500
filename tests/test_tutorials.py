"""Runs the tutorials as a reader would: each page's commands, in order, in one shell."""

import re
import shutil

import pytest

from tests.test_docs import ROOT, TUTORIALS, blocks_in, run_console

PAGES = [folder / name for folder in TUTORIALS for name in ("README.md", "README.zh.md")]


def name_of(page):
    return f"{page.parent.name}/{page.name}"


def blocks(page, language):
    return [each.text for each in blocks_in(page.read_text("utf-8")) if each.language == language]


def transcripts():
    """Pages that print the same commands and output, to the letter, share a run."""
    found = {}
    for page in PAGES:
        found.setdefault("".join(blocks(page, "console")), []).append(name_of(page))
    return [pytest.param(text, id="+".join(names)) for text, names in found.items()]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for folder in TUTORIALS:
        shutil.copytree(folder, tmp_path / folder.relative_to(ROOT))
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("checkout")
@pytest.mark.parametrize("transcript", transcripts())
def test_the_commands_print_what_the_page_says(transcript):
    own = "guard audit report" if "outside_audit" in transcript else "evidence.py"
    steps = own, "step_up", "allow"
    if "first_afternoon" in transcript:  # Its host prints no bare verdict.
        steps = "guard evidence ask", "observed:", "guard audit report", "is denied", "#managers"
    for step in ("guard test", *steps, "guard audit replay"):
        assert step in transcript
    run_console(transcript, seconds=600)


@pytest.mark.usefixtures("checkout")
def test_an_export_is_written_while_there_is_no_hold():
    """The page shows only the refusal, which a tool that does nothing would pass too."""
    _, service, *_ = blocks(ROOT / "scenarios/enterprise_apps/README.md", "console")
    export = """$ python executor.py ann export '{"dataset": "contracts"}' && cat export.csv"""
    run_console(f"$ cd scenarios/enterprise_apps\n{service}{export}\nallow: ...\nC-1,signed\n")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_excerpts_and_links_are_real(page):
    def unindented(text):
        return "\n".join(line.strip() for line in text.strip().splitlines())

    policy = unindented(page.with_name("policy.yaml").read_text("utf-8"))
    (excerpt,) = blocks(page, "yml")
    for part in excerpt.split("# ..."):
        assert unindented(part) in policy
    for link in re.findall(r"\]\(([^)]+)\)", page.read_text("utf-8")):
        assert (page.parent / link).exists()
