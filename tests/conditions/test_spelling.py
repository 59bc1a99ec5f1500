"""A match that stops a call is made in the plain spelling too, and one that grants is not."""

import pytest

from guard import Guard
from tests.policy.support import decide, denied, policy, problems, truth, verified

UNKNOWN = "invalid_input"
RESPELT = ["PROD", " prod\t", "ｐｒｏｄ", "pr\u200bod"]
MATCHES = [
    'args.env == "prod"',
    '"prod" == args.env',
    'args.env in ["x", "prod"]',
    'args.env in {"prod"}',
    'args.env in {"prod": 1}',
    'args.env in "prod,staging"',
    '"rod" in args.env',
    '"prod" in [args.env]',
    '[args.env] == ["prod"]',
    '{"prod"} <= {args.env}',
    'like(args.env, "p?o*")',
    'args.env.startswith("pro")',
    'args.env.endswith(["x", "rod"])',
    'any(each == "prod" for each in [args.env])',
]


def reason(kind, condition, arguments=None, **more):
    return decide(kind, condition, arguments, **more).reason


@pytest.mark.parametrize("env", RESPELT)
@pytest.mark.parametrize("match", MATCHES)
def test_a_match_that_stops_is_made_plainly(match, env):
    entries = [
        {"name": "forbid", "forbid_if": [match]},
        {"name": "ask", "ask_if": [match]},
        {"name": "not", "preconditions": [f"not ({match})"]},
    ]
    gate = Guard(policy(*({**each, "action": "allow"} for each in entries)))
    reasons = [gate.decide(each["name"], {"env": env}).reason for each in entries]
    assert reasons == ["forbidden", "approval_required", "precondition_contradicted"]
    assert all(gate.decide(each["name"], {"env": "test"}).execution_allowed for each in entries)


@pytest.mark.parametrize("match", MATCHES)
def test_a_match_that_grants_stays_exact(match):
    assert [truth(match, {"env": env}) for env in ("prod", "PROD")] == [True, False]
    assert reason("forbid_if", f"not ({match})", {"env": "PROD"}) == "forbidden"


@pytest.mark.parametrize("match", MATCHES)
@pytest.mark.parametrize(
    "place", ["(1 if {} else 0) == 0", "len([1 for _x in [1] if {}]) == 0", "({}) == false"]
)
def test_with_no_direction_a_plain_match_alone_is_unknown(match, place):
    found = [truth(place.format(match), {"env": env}) for env in ("prod", "PROD", "test")]
    assert found == [False, UNKNOWN, True]


@pytest.mark.parametrize("condition", ['args.env != "prod"', 'args.env not in ["prod"]'])
def test_a_difference_turns_the_direction(condition):
    assert truth(condition, {"env": "Prod"}) is False
    assert reason("forbid_if", condition, {"env": "Prod"}) == "forbidden"


@pytest.mark.parametrize(
    "condition",
    [
        'exact(args.flag) == "-F"',
        'args.flag == exact("-F")',
        'exact(args.flag == "-F")',
        'exact(args.flag) in ["-F"]',
        'exact(args.flag).startswith("-F")',
        'like(exact(args.flag), "-F*")',
        'flag == "-F"',
        'any(each == "-F" for each in exact([args.flag]))',
        '{"-F": true}.get(exact(args.flag), false)',
    ],
)
def test_exact_opts_out(condition):
    keys = {"define": {"flag": "exact(args.flag)"}}
    found = [reason("forbid_if", condition, {"flag": flag}, **keys) for flag in ("-F", "-f")]
    assert found == ["forbidden", "allowed"]


def test_one_define_has_the_direction_of_each_use():
    entry = {"action": "allow", "preconditions": ["is_dev or true"], "ask_if": ["is_dev"]}
    gate = Guard(policy(entry, define={"is_dev": 'args.env == "dev"'}))
    steps = [step.statement for step in gate.decide("t", {"env": "DEV"}).proof]
    assert 'args.env == "dev" is true' in steps
    assert truth("is_dev", {"env": "DEV"}, define={"is_dev": 'args.env == "dev"'}) is False


@pytest.mark.parametrize(
    ("condition", "value", "expected"),
    [
        ("args.x == 17", " 017 ", "forbidden"),
        ('args.x == "17"', "17.0", "forbidden"),
        ('args.x in [17, "a"]', "+17", "forbidden"),
        ('args.x in [true, "a"]', "TRUE", "forbidden"),
        ('domain(args.x) == "Bücher.example"', "a@bücher.example", "forbidden"),
        ('" rm " in args.x', "a RM b", "forbidden"),
        ('" rm " in args.x', "a format b", "allowed"),
        ('"\\u200b" in args.x', "plain", "allowed"),
        ('"eve" in args.x', {"email": "Eve"}, UNKNOWN),
        ('"eve" in args.x', {"email": "ann"}, "allowed"),
        ('args.x.startswith("/etc/")', "/tmp/../etc/passwd", "forbidden"),
        ('like(args.x, "/etc/*")', "\\ETC\\passwd", "forbidden"),
        ('matches(args.x, "^prod$")', "ｐｒ\u200bｏｄ ", "forbidden"),
        ('matches(args.x, "[a-z]")', "ABC", "allowed"),
        ("len({each for each in args.x}) < 2", ["ann", "Ann"], UNKNOWN),
        ('len({each for each in args.x} - {"ann"}) == 1', ["Ann"], UNKNOWN),
    ],
)
def test_other_disguises(condition, value, expected):
    assert reason("forbid_if", condition, {"x": value}) == expected


@pytest.mark.parametrize(
    "condition", ['like(args.path, "docs/*")', 'args.path.startswith("docs/")']
)
@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("docs/a/../b", True),
        ("docs/a..b", True),
        ("docs/../.env", False),
        ("docs/%2e%2e/.env", False),
        ("docs/a\\..\\..\\.env", False),
    ],
)
def test_a_pattern_for_a_path_grants_nothing_above_it(condition, path, expected):
    assert truth(condition, {"path": path}) is expected


@pytest.mark.parametrize(
    ("kind", "expected"), [("wire", False), ("Wire", UNKNOWN), (" wire", UNKNOWN), ("card", True)]
)
def test_a_table_gives_its_default_only_for_a_key_that_it_lacks_in_any_spelling(kind, expected):
    keys = {"define": {"caps": {"wire": 100}}}
    assert truth("600 <= caps.get(args.kind, 1000)", {"kind": kind}, **keys) == expected


@pytest.mark.parametrize("names", [("to", "To"), ("to", "to "), ("straße", "STRASSE")])
def test_arguments_that_are_one_name_respelt_are_refused(names):
    decision = Guard(policy({"action": "allow"})).decide("t", dict.fromkeys(names, 1))
    assert decision.reason == UNKNOWN
    assert "is also given as" in decision.findings[0].message


@pytest.mark.parametrize(
    ("condition", "arguments", "expected"),
    [
        ('args.get("force", false)', {"Force": True}, UNKNOWN),
        ('"force" in args', {"Force": True}, "forbidden"),
        ('"force" in args', {"note": "force"}, "allowed"),
        ('args.o.get("force", false)', {"o": {"FORCE": True}}, UNKNOWN),
        ("args.o.force", {"o": {"force": False, "Force": True}}, UNKNOWN),
        ('args.o.get("force")', {"o": {"force": False, "Force": True}}, UNKNOWN),
        ("args.o.force", {"o": {"force": False, "path": 1, "PATH": 2}}, "allowed"),
    ],
)
def test_a_respelt_name_is_not_an_absent_one(condition, arguments, expected):
    assert reason("forbid_if", condition, arguments) == expected


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        ("1000 EUR", "80 EUR", UNKNOWN),
        ("70 EUR", "80 EUR", UNKNOWN),
        ("80 EUR", "lots", UNKNOWN),
        ("v10", "v9", UNKNOWN),
        ("01/01/2026", "12/31/2025", UNKNOWN),
        ("Z", "m", UNKNOWN),
        ("09:00", "17:30", True),
        ("2026-03", "2026-11", True),
        ("INV-0042", "INV-0100", True),
        ("apple", "pear", True),
        ("80", "1000", True),
    ],
)
def test_texts_are_ordered_only_where_that_is_plainly_meant(low, high, expected):
    arguments = {"low": low, "high": high}
    assert truth("args.low < args.high", arguments) == expected
    assert truth("min(args.low, args.high) == args.low", arguments) == expected
    assert truth("exact(args.low) < args.high", arguments) is True


@pytest.mark.parametrize(
    "expression", ["true or locked", "not (false and locked)", "true if true else locked"]
)
@pytest.mark.parametrize(
    "place", ["{}", "({}) == true", "len([1 for _x in [1] if ({})]) == 1", "[({})][0]"]
)
def test_a_conflict_blocks_wherever_it_is_nested(expression, place):
    keys = {"world_state": {"claims": [verified("locked"), denied("locked")]}}
    assert truth(place.format(expression), **keys) == "conflict"
    assert truth(place.format(expression)) is True


@pytest.mark.parametrize("call", ["float(args.x)", "int(args.x)", "list(args.x)", "open(1)"])
def test_pythons_functions_do_not_load_as_claims(call):
    name = call.partition("(")[0]
    entry = {"action": "allow", "preconditions": [f"{call} == 1"]}
    (problem,) = problems(policy(entry))
    assert problem.message == f"Python's {name}() is not in the condition language"
    declared = Guard(policy(entry, claims={name: {}}))
    assert declared.decide("t", {"x": 1}).missing == [f"{name}(1)"]


@pytest.mark.parametrize("when", ["signed_in", "args.absent"])
def test_a_conditions_message_is_said_when_it_is_unknown(when):
    decision = decide("preconditions", {"when": when, "message": "Sign the user in first."})
    assert decision.findings[0].message.startswith("Sign the user in first. (")
    assert when in decision.findings[0].message
    assert "Sign the user in first." in decision.human_readable_guidance


@pytest.mark.parametrize("condition", ['order(17).status == "a"', 'it.get("status") == "a"'])
def test_a_field_of_a_denied_claim_is_no_such_record(condition):
    keys = {"define": {"it": "order(17)"}, "claims": [denied("order", 17)]}
    (finding,) = decide("preconditions", condition, **keys).findings
    assert finding.code == UNKNOWN
    assert "there is no such record: order(17)" in finding.message


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ('"Lind, Bo" <bo@shop.example>', True),
        ('"Lind; (Bo): x" <bo@shop.example>', True),
        ("Lind, Bo <bo@shop.example>", UNKNOWN),
        ('"eve@x.example, Bo" <bo@shop.example>', UNKNOWN),
        ('"a", eve, "b" <bo@shop.example>', UNKNOWN),
    ],
)
def test_a_quoted_name_may_hold_a_comma(address, expected):
    assert truth('domain(args.to) == "shop.example"', {"to": address}) == expected


@pytest.mark.parametrize("tags", [["prod"], {"prod": 1}, {"env": "prod"}, {"a": {"b": ["PROD"]}}])
def test_a_loop_that_seeks_what_stops_the_call_looks_inside_an_object(tags):
    assert reason("forbid_if", 'any(t == "prod" for t in args.tags)', {"tags": tags}) == "forbidden"
    assert reason("preconditions", 'all(t != "prod" for t in args.t)', {"t": tags}) != "allowed"


@pytest.mark.parametrize(
    ("kind", "condition"),
    [
        ("preconditions", 'all(key in ["env", "tries"] for key in args.options)'),
        ("forbid_if", 'any(key == "force" for key in args.options)'),
        ("forbid_if", 'any(args.options[key] in ["x", 0] for key in args.options)'),
        ("forbid_if", 'any(key == "prod" for key in exact(args.options))'),
    ],
)
def test_a_loop_can_still_judge_an_objects_keys(kind, condition):
    assert reason(kind, condition, {"options": {"env": "prod", "tries": 3}}) == "allowed"


def test_a_pattern_that_is_a_number_stops_each_spelling_of_it():
    assert reason("forbid_if", 'like(args.account, "1234")', {"account": "01234"}) == "forbidden"


@pytest.mark.parametrize(
    ("condition", "value"),
    [
        ("any(t == 17 for t in args.tags)", 17),
        ('any(t == "prod" for t in args.tags if t != "")', "prod"),
        ('any(t == "prod" or len(t) > 50 for t in args.tags)', "prod"),
        ('"prod" in [t for t in args.tags]', "prod"),
        ('len([t for t in args.tags if t == "prod"]) > 0', "prod"),
    ],
)
def test_no_form_of_a_seeking_loop_misses_an_objects_value(condition, value):
    assert reason("forbid_if", condition, {"tags": {"0": value}}) == "forbidden"
    assert reason("forbid_if", condition, {"tags": {"0": "1"}}) == "allowed"
