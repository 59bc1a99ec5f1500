"""What holds for every kind of constraint."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from guard.constraints import constraint_kinds, register_constraint

CONFIGS = {
    "sql": {"verbs": "SELECT", "tables": "a", "max_rows": 5},
    "http": {"hosts": "a.example"},
    "path": {"roots": "/a", "deny": "**/.env"},
    "shell": {"commands": "ls", "deny_flags": "-f"},
    "schema": {"additionalProperties": {"maxLength": 3}},
}
SAMPLES = {
    "sql": ("query", "SELECT 1 FROM a LIMIT 1", 'SELECT 1 FROM "{}" LIMIT 1'),
    "http": ("url", "https://a.example/", "https://{}/"),
    "path": ("file_path", "b", "/{}"),
    "shell": ("command", "ls", "'{}'"),
    "schema": ("text", "a", "long {}"),
}


def build(kind, **keys):
    return constraint_kinds()[kind].model_validate(CONFIGS[kind] | keys)


def rules(constraint, arguments):
    return [violation.rule for violation in constraint.violations(arguments)]


def test_parsers_load_on_first_use():
    parsers = {"sqlglot", "ada_url", "tree_sitter", "tree_sitter_bash", "jsonschema_rs"}
    code = f"import sys, guard.constraints; print({parsers} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("kind", CONFIGS)
def test_every_key_is_described(kind):
    properties = constraint_kinds()[kind].model_json_schema()["properties"]
    assert properties
    assert all(field["description"] for field in properties.values())


def test_every_built_in_kind_can_be_replayed():
    assert all(build(kind).without_links.replayable for kind in CONFIGS)


def test_a_built_in_kind_cannot_be_replaced():
    with pytest.raises(ValueError, match="already registered"):
        register_constraint("sql", constraint_kinds()["path"])


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("sql", {"dialect": "postgress"}),
        ("sql", {"verbs": ["SELCT"]}),
        ("sql", {"tables": "a..b"}),
        ("sql", {"tables": "[z-a]"}),
        ("sql", {"max_rows": True}),
        ("sql", {"max_rows": -1}),
        ("sql", {"table": "a"}),
        ("sql", {"argument": []}),
        ("http", {"methods": "GTE"}),
        ("http", {"schemes": "https://"}),
        ("http", {"hosts": "https://a.example"}),
        ("http", {"hosts": "a.example:80"}),
        ("http", {"hosts": "*a.example"}),
        ("http", {"ports": 70_000}),
        ("http", {"path_prefixes": "v1"}),
        ("http", {"path_prefixes": "/v1/*"}),
        ("path", {"roots": "~/a"}),
        ("path", {"deny": "[z-a]"}),
        ("shell", {"commands": ""}),
        ("shell", {"commands": "git *"}),
        ("shell", {"commands": "echo 'a"}),
        ("shell", {"deny_flags": "force"}),
        ("schema", {"type": "objet"}),
        ("schema", {"pattern": r"(a)\1"}),
        ("schema", {"pattern": "(?=a)"}),
        ("schema", {"format": "e-mail"}),
        ("schema", {"$ref": "#/$defs/absent"}),
        ("schema", ["a"]),
    ],
    ids=str,
)
def test_a_mistake_is_a_load_error(kind, config):
    with pytest.raises(ValidationError):
        constraint_kinds()[kind].model_validate(config)


@pytest.mark.parametrize("kind", ["sql", "http", "path", "shell"])
def test_the_argument_is_found_by_name_or_as_the_only_string(kind):
    name, good, template = SAMPLES[kind]
    bad = template.format("x")
    default, named = build(kind), build(kind, argument="mine")
    assert rules(default, {name: good, "note": bad}) == []
    assert rules(default, {"text": good, "count": 1}) == []
    assert rules(default, {"text": bad}) == rules(default, {name: bad}) != []
    assert rules(default, {name: good, name.upper(): bad}) == rules(default, {name: bad})
    for arguments in ({}, {"a": good, "b": good}, {name: None, "b": good}, {name: [good]}):
        assert rules(default, arguments) == ["argument"]
    assert rules(named, {"mine": good, name: bad}) == []
    assert rules(named, {name: good}) == ["argument"]
    assert list(default.reads({name: good, "note": bad})) == [name]


def test_every_conventional_name_present_is_checked():
    assert rules(build("path"), {"path": "b", "file_path": "/c"}) == ["roots"]
    assert rules(build("sql"), {"query": "SELECT 1 LIMIT 1", "sql": "SELECT 1"}) == ["max_rows"]


@pytest.mark.parametrize("kind", CONFIGS)
def test_messages_are_short_and_printable(kind):
    name, _, template = SAMPLES[kind]
    violations = build(kind).violations({name: template.format("\x1b[2J\n\u202e" + "x" * 3000)})
    assert violations
    assert all(v.message.isprintable() and len(v.message) < 300 for v in violations)


@pytest.mark.parametrize("kind", CONFIGS)
def test_one_constraint_serves_many_threads(kind):
    name, good, template = SAMPLES[kind]
    calls = [{name: text} for n in range(100) for text in (good, template.format(f"x{n}"))]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(build(kind).violations, calls))
    assert together == list(map(build(kind).violations, calls))


PIECES = [*"'\"`$\\#;&|<>(){}[]*,.:/%@=-~ \n\ré1", "<<a", "--", "/*", "..", " FROM ", " AS ", "a"]


@pytest.mark.parametrize("kind", CONFIGS)
@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_gets_an_answer_under_a_known_rule(kind, pieces):
    name, good, _ = SAMPLES[kind]
    constraint = build(kind)
    known = {"syntax", "maxLength", *type(constraint).model_fields}
    assert set(rules(constraint, {name: good + "".join(pieces)})) <= known
