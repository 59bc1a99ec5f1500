import json
import re
import textwrap
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from guard import Guard, PolicyError
from guard.constraints import constraint_kinds
from guard.policy.json_schema import policy_schema
from worldstate_providers.documents import read_document
from worldstate_providers.exact import dumps

ROOT = Path(__file__).parents[2]
FILES = [
    ROOT / "guard/policy/starter.yaml",
    *(
        path
        for folder in ("guard", "scenarios", "tests", "benchmarks", "docs")
        for path in sorted(ROOT.glob(f"{folder}/**/*policy.yaml"))
    ),
]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BUILT_IN = Draft202012Validator(policy_schema())


def faults(text):
    data = json.loads(dumps(read_document(text).data))
    return [f"{error.json_path}: {error.message}" for error in BUILT_IN.iter_errors(data)]


def test_the_published_schema_is_current():
    published = json.loads((ROOT / "docs/policy.schema.json").read_text("utf-8"))
    assert published == BUILT_IN.schema, "run: guard schema > docs/policy.schema.json"
    Draft202012Validator.check_schema(published)


def test_the_command_prints_every_kind_of_constraint(guard):
    entry = json.loads(guard("schema").stdout)["$defs"]["ToolSpec"]["properties"]
    assert entry["constraints"]["properties"].keys() == constraint_kinds().keys()


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_every_policy_file_fits(path):
    assert faults(path.read_text("utf-8")) == []


def test_every_policy_in_the_manual_fits():
    fence = re.compile(r"^ *```yaml\b[^\n]*\n(.*?)^ *```", re.M | re.S)
    blocks = [(page, text) for page in PAGES for text in fence.findall(page.read_text("utf-8"))]
    assert blocks
    for page, text in blocks:
        assert faults(textwrap.dedent(text)) == [], page


@pytest.mark.parametrize(
    "text",
    [
        "default: {action: Allow, constraints: {sql: {verbs: select, tables: orders}}}",
        "default: {constraints: {http: {ports: 8443, argument: target}}}",
        "default: {constraints: {schema: {type: object, required: [a]}}}",
        "default: {preconditions: [true, {predicate: p}, {when: q, id: 1}]}",
        "{version: 1, claims: {p: }, default: ask}",
    ],
)
def test_short_forms_fit(text):
    Guard(text)
    assert faults(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "{}",
        "agnets: []",
        "default: allow",
        "agents: [{id: a, tools: [{action: allow}]}]",
        "default: {constraints: {sql: {verb: [SELECT]}}}",
        "default: {constraints: {sql: {verbs: [SELEKT]}}}",
    ],
)
def test_slips_are_caught_as_on_loading(text):
    with pytest.raises(PolicyError):
        Guard(text)
    assert faults(text)
