import json
import socket
from decimal import Decimal

import pytest
from pydantic import ValidationError

from guard.constraints.schema import SchemaConstraint


def broken(schema, arguments):
    violations = SchemaConstraint.model_validate(schema).violations(arguments)
    return " ".join(violation.rule for violation in violations)


@pytest.mark.parametrize(
    ("schema", "good", "bad", "rule"),
    [
        ({"maximum": 500}, Decimal("500.00"), Decimal("500.00000000000000000001"), "maximum"),
        ({"maximum": 2**64}, 2**64, 2**64 + 1, "maximum"),
        ({"maximum": 0.3}, Decimal("0.3"), Decimal("0.30000000000000001"), "maximum"),
        ({"minimum": 0}, 0, Decimal("-1e-400"), "minimum"),
        ({"multipleOf": Decimal("0.01")}, Decimal("19.99"), Decimal("19.991"), "multipleOf"),
        ({"type": "integer"}, Decimal("1.0"), True, "type"),
        ({"enum": ["a", 1]}, Decimal("1.0"), "1", "enum"),
        ({"const": 1}, 1, 2, "const"),
        ({"pattern": "^(a+)+$"}, "aaa", "a" * 10_000 + "\n", "pattern"),
        ({"format": "email"}, "ann@example.com", "ann", "format"),
        ({"$ref": "#/$defs/short"}, "a", "abc", "maxLength"),
        (False, None, 1, "falseSchema"),
    ],
)
def test_a_violation_is_named_after_its_keyword(schema, good, bad, rule):
    whole = {"properties": {"a": schema}, "$defs": {"short": {"maxLength": 2}}}
    assert broken(whole, {} if good is None else {"a": good}) == ""
    assert broken(whole, {"a": bad}) == rule


def test_every_broken_keyword_is_reported_once():
    schema = {"required": ["a", "b"], "properties": {"c": {}}, "additionalProperties": False}
    assert broken(schema, {"x": 1, "y": 2}) == "additionalProperties required"


def test_large_arguments_are_checked_but_not_explained():
    schema = {"properties": {"a": {"items": {"type": "integer"}}}}
    assert broken(schema, {"a": [1] * 10_000}) == ""
    assert broken(schema, {"a": [1] * 10_000 + ["x"]}) == "syntax"


def test_argument_narrows_the_schema_to_one_value():
    schema = {"argument": "to", "type": "array", "maxItems": 1}
    assert broken(schema, {"to": ["a"], "other": 1}) == ""
    assert broken(schema, {"to": ["a", "b"]}) == "maxItems"
    assert broken(schema, {"other": 1}) == "argument"


def test_a_reference_to_a_file_is_not_followed(tmp_path):
    file = tmp_path / "schema.json"
    file.write_text(json.dumps({"type": "object"}))
    for keyword in ("$ref", "$schema"):
        with pytest.raises(ValidationError, match="not a usable JSON Schema"):
            SchemaConstraint.model_validate({keyword: file.as_uri()})


def test_a_reference_to_a_server_is_not_followed():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        with pytest.raises(ValidationError, match="not a usable JSON Schema"):
            SchemaConstraint.model_validate(
                {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/"}
            )
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_misspelt_keyword_is_a_load_error():
    with pytest.raises(ValidationError, match="did you mean 'maximum'"):
        SchemaConstraint.model_validate({"properties": {"a": {"items": {"maximun": 1}}}})
    assert broken({"properties": {"maximun": {"x-note": 1}}}, {}) == ""


SAFE = {"properties": {"force": {"const": False}}}


@pytest.mark.parametrize("name", ["Force", "force ", "\uff46orce"])
@pytest.mark.parametrize(
    ("schema", "wrap"),
    [
        (SAFE, lambda value: value),
        ({"properties": {"a": {"items": SAFE}, "Force": {}}}, lambda value: {"A": [value]}),
        ({"additionalProperties": {"$ref": "#/$defs/s"}, "$defs": {"s": SAFE}}, lambda v: {"a": v}),
        ({"$ref": "#s", "$defs": {"s": {"$anchor": "s", **SAFE}}}, lambda value: value),
        ({"not": {"required": ["force"], "properties": {"force": {"const": True}}}}, dict),
        ({"patternProperties": {"^for": {"const": False}}}, dict),
    ],
)
def test_a_respelt_key_is_checked(schema, wrap, name):
    assert broken(schema, wrap({name: True})) != ""
    assert broken(schema, wrap({name: False})) == ""


def test_a_respelt_key_stands_in_for_none():
    assert broken({"required": ["force"]}, {"Force": True}) == "required"
    assert broken(SAFE, {"Force": True, "force": False}) == "argument"
    assert broken({"argument": "a", "const": 1}, {"a": 1, "a ": 2}) == "const"
    assert broken({"properties": {"id": {"const": 1}, "ID": {}}}, {"id": 1, "ID": 2}) == ""
