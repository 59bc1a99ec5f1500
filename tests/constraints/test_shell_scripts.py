"""The script readers against GNU sed and awk, whose sandbox modes refuse to run or write."""

import random
import shutil
import subprocess

import pytest

from guard.constraints.shell.scripts import awk_effects, sed_effects

ROUNDS = 400
SED = r"""s/a/b/ s/[/]/b/ s/a/[/ s|a|b| s,[,],, y/a/[/ /a/ /[/]/ \,a, /[[:alpha:]/]/ /[\]/ /\//
    1 $ , ! { } ; ; p g a i\ c # :x bx b t q l w w W e e s / / [ ] \ I M"""
AWK = r"""print print printf 1 a $1 "a" "/" "\"" /a/ /"/ /[/]/ /#/ / / " ( ) , ; ; ++ = ? : # && ||
    length if(1) >"x" >"x" >>"x" |"true" system("true") system("true")"""


def refused_by_sandbox(program, script, folder):
    done = subprocess.run(
        [program, "--sandbox", "-e", script],
        input="",
        capture_output=True,
        text=True,
        cwd=folder,
        env={"LC_ALL": "C"},
        timeout=10,
    )
    return "sandbox mode" in done.stderr


@pytest.mark.parametrize(
    ("name", "read", "pieces", "frame", "example"),
    [
        ("sed", sed_effects, SED, "{}", "w x"),
        ("gawk", awk_effects, AWK, "BEGIN {{ {}\n}}", 'print > "x"'),
    ],
    ids=["sed", "gawk"],
)
def test_no_script_that_passes_runs_or_writes(name, read, pieces, frame, example, tmp_path):
    program = shutil.which(name)
    if not program or not refused_by_sandbox(program, frame.format(example), tmp_path):
        pytest.skip(f"GNU's {name} is not installed")
    generator = random.Random(11)
    pieces, checked = [*pieces.split(), " ", "\n", "\\\n"], 0
    while checked < ROUNDS:
        script = frame.format("".join(generator.choices(pieces, k=generator.randint(2, 7))))
        suspects = "wWe" if name == "sed" else (">", "|", "system")
        if any(suspect in script for suspect in suspects) and not read(script, ()):
            assert not refused_by_sandbox(program, script, tmp_path), script
            checked += 1
