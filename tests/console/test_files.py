"""The static files, read as text."""

import json
import re
from pathlib import Path

import guard.server.console

STATIC = Path(guard.server.console.__file__).parent / "static"
STRING = r'"(?:[^"\\]|\\.)*"'
SCRIPTS = "\n".join(path.read_text("utf-8") for path in STATIC.rglob("*.js"))


def test_every_text_has_its_chinese_with_the_same_blanks():
    pairs = re.findall(rf"^  ({STRING}): ({STRING}),$", (STATIC / "zh.js").read_text("utf-8"), re.M)
    chinese = {json.loads(english): json.loads(said) for english, said in pairs}
    used = {*map(json.loads, re.findall(rf"\bt\(\s*({STRING})", SCRIPTS))}
    assert len(used) > 200
    assert used - chinese.keys() == set()
    for english, said in chinese.items():
        assert {*re.findall(r"{\w+}", english)} == {*re.findall(r"{\w+}", said)}, english


def test_no_script_parses_text_as_markup_or_code():
    assert not re.search(r"(inner|outer|Adjacent)HTML|DOMParser|document\.write|\beval\(", SCRIPTS)
