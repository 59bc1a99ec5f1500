"""A condition's message quotes the call's arguments."""

import pytest

from guard import Guard, PolicyError


def policy(message, when="args.n > 5", **more):
    entry = {"name": "pay", "action": "allow", "forbid_if": [{"when": when, "message": message}]}
    find = {"name": "find", "action": "allow", "returns": {"secret": ["$.ssn"]}}
    return {"agents": [{"id": "*", "tools": [entry | more, find]}]}


@pytest.mark.parametrize(
    ("message", "arguments", "said"),
    [
        ("{args.n} is too much for {args.to}.", {"to": "Bo"}, "9 is too much for Bo."),
        ("{args.a.b[0]} { args.a['b'][-1] }", {"a": {"b": [1.50, True]}}, "1.5 true"),
        ("{args.a} {args.b}", {"a": ["x", None], "b": ""}, '["x", null] ""'),
        ('{args["a b"]} {args.x-y} {args.名}', {"a b": 1, "x-y": 2, "名": 3}, "1 2 3"),
        ("{args.to} {args.n.x} {args.s[0]}", {"s": "ab"}, " ".join(["(not given)"] * 3)),
        ("{args.to}", {"to": "{args.n}"}, "{args.n}"),
        ("{args.to}", {"to": "a\n\x1b[2J\u202e"}, r"a\n\u001b[2J\u202e"),
        ("{args.to}", {"to": "x" * 5000}, "x" * 100 + "…"),
        ("{args.password} {args.password.x}", {"password": "hunter22"}, "[redacted] [redacted]"),
        ("{args.a}", {"a": {"password": "hunter22"}}, '{"password": "[redacted]"}'),
        ("{args.to}", {"to": "hunter22", "password": "hunter22"}, "[redacted]"),
        ('Send {"a": 1}, {n}, {args}, {{args.n}} or {', {}, None),
    ],
)
def test_a_message_quotes_arguments(message, arguments, said):
    refused = Guard(policy(message)).decide("pay", {"n": 9} | arguments)
    assert refused.findings[0].message == (said or message)
    assert refused.human_readable_guidance == f"The call is denied. {said or message}"
    plain = Guard(policy("No.")).decide("pay", {"n": 9} | arguments)
    assert refused.decision_hash == plain.decision_hash


@pytest.mark.parametrize(
    "message", ["{args.n + 1}", "{args.n:.2f}", "{args.}", "{args[n]}", "{args.n"]
)
def test_a_malformed_quote_is_refused_at_load(message):
    with pytest.raises(PolicyError, match="quotes only an argument"):
        Guard(policy(message))


def test_an_argument_that_the_tool_lacks_is_reported():
    with pytest.raises(PolicyError, match="amout"):

        @Guard(policy("{args.amout}")).session().protect
        def pay(n, amount): ...


def test_a_returned_secret_is_never_quoted():
    session = (gate := Guard(policy("Not {args.body}.", "leaks(args)"))).session()
    gate.record_result(session.decide("find").decision_id, "succeeded", {"ssn": "078-05-1120"})
    refused = session.decide("pay", {"body": "it is 078 05 1120"})
    assert refused.human_readable_guidance == "The call is denied. Not [redacted]."
