"""Arguments are read by the schema that a server lists."""

import pytest

from guard.integrations.mcp.schemas import MisfitError, Schema

ONE = {"properties": {"n": {"type": "integer", "default": 1}}}
TWO = {"properties": {"n": {"default": 2}}}


def having(inner, **root):
    return {"properties": {"a": inner}, **root}


@pytest.mark.parametrize(
    ("schema", "given", "read"),
    [
        (None, {"any": "[1]"}, {"any": "[1]"}),
        (having({"default": None}), {}, {"a": None}),
        (having(having({"default": None})), {"a": {}}, {"a": {}}),
        (having(ONE), {}, {}),
        (having(ONE, required=["b"]), {"b": 1}, {"b": 1}),
        (having({**ONE, "default": {}}), {}, {"a": {"n": 1}}),
        (having({"$ref": "#/$defs/x~1y"}, **{"$defs": {"x/y": {"default": 3}}}), {}, {"a": 3}),
        (
            having({"$ref": "#x"}, **{"$defs": {"x": {"$anchor": "x", **ONE}}}),
            {"a": {}},
            {"a": {"n": 1}},
        ),
        ({"$ref": "#/definitions/x", "definitions": {"x": ONE}}, {}, {"n": 1}),
        (
            {"properties": {"a": {"$ref": "#"}, **ONE["properties"]}},
            {"a": {}},
            {"a": {"n": 1}, "n": 1},
        ),
        ({"allOf": [ONE, having({})]}, {"a": 0}, {"a": 0, "n": 1}),
        (
            having({"prefixItems": [ONE], "items": TWO}),
            {"a": [{}, {}]},
            {"a": [{"n": 1}, {"n": 2}]},
        ),
        ({"additionalProperties": ONE}, {"x": {}}, {"x": {"n": 1}}),
        (having({}, patternProperties={"^x": ONE}), {"x1": {}}, {"x1": {"n": 1}}),
        (having({}, **{"if": {"required": ["a"]}, "then": ONE, "else": TWO}), {}, {"n": 2}),
        (
            {"properties": {"a/ b%": {"anyOf": [ONE, {"type": "null"}]}}},
            {"a/ b%": {}},
            {"a/ b%": {"n": 1}},
        ),
        (having({"pattern": "^(?!x)"}), {"a": "y"}, {"a": "y"}),
    ],
)
def test_what_is_decided_is_what_is_sent(schema, given, read):
    assert Schema(schema).read(given) == (read, read, None)


def test_a_default_that_the_server_would_refuse_is_left_for_it_to_fill_in():
    schema = {"properties": {"a": {"minimum": 1, "default": 0}, **ONE["properties"]}}
    assert Schema(schema).read({})[:2] == ({"a": 0, "n": 1}, {"n": 1})


@pytest.mark.parametrize(
    ("schema", "given", "problem"),
    [
        ([], {}, "not an object"),
        ({"type": "text"}, {}, "can't be used"),
        (having({"$ref": "https://schemas.invalid/a"}), {}, "can't be used"),
        (having({"$ref": "#/$defs/lost"}), {}, "can't be used"),
        (having({"$ref": "#", "default": {}}), {}, "too deep"),
        ({"anyOf": [ONE, TWO]}, {}, "several defaults"),
        (having({}), {"a": " [NaN]"}, "send the value itself"),
        (having({"type": ["string", "null"]}), {"a": "null"}, "send the value itself"),
        (having({}, additionalProperties=True), {"A": 1}, 'may not have "A"'),
        (having(ONE), {"a": {"private": 1}}, '"a" may not have such a key'),
        (having({"additionalProperties": ONE}), {"a": {"private": {"n": ""}}}, r'"a\.\*\.n"'),
        (having({"anyOf": [{"type": "array"}, {"type": "null"}]}), {"a": "private"}, "array"),
        (having({"minLength": 2}), {"a": "\ud83d"}, "can't be checked"),
    ],
)
def test_what_might_be_read_otherwise_is_refused(schema, given, problem):
    with pytest.raises(MisfitError, match=problem) as raised:
        Schema(schema).read(given)
    assert "private" not in str(raised.value)
