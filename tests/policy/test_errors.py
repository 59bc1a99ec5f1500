"""Mistakes in a policy: where they are said to be, and what is said of them."""

import pytest

from tests.policy.support import policy, problems, verified

HEAD = """\
claims: {locked: {}, owns: {}}
agents:
  - id: bot
    tools:
      - name: t
"""


@pytest.mark.parametrize(
    ("line", "column", "words"),
    [
        ("acton: allow", 1, "did you mean 'action'?"),
        ("action: alow", 9, "did you mean 'allow'?"),
        ("name: u", 1, "first stands on line 5"),
        ("<a: 1", 1, "unknown key '<a'"),
        ("allow:", 1, "has no glob"),
        ("deny: *env", 7, "quote a glob"),
        ("forbid_if: locked", 12, "expected a list"),
        ("constraints: {sqll: {}}", 15, "did you mean 'sql'?"),
        ("forbid_if: [true and lockd]", 22, "did you mean 'locked'?"),
        ("forbid_if: ['true and lockd']", 23, "did you mean 'locked'?"),
        ("forbid_if: [{wen: locked, when: locked}]", 14, "did you mean 'when'?"),
    ],
)
def test_an_error_names_its_line_and_column(line, column, words):
    [problem] = problems(f"{HEAD}        {line}\n")
    assert str(problem).startswith(f"policy.yaml:6:{8 + column}: ")
    assert words in str(problem)


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ('args.from == "a"', '["from"]'),
        ("args.a = 1", "=="),
        ("locked && locked", "`and`"),
        ("! locked", "`not`"),
        ("!locked", "`not`"),
        ("args.a == “b”", "straight quotes"),
        ('args.a == "b: c"', "whole condition in quotes"),
        ('args.a == "b #c"', "whole condition in quotes"),
        ("args.a == admin", "quote it if it is text"),
        ("lenn(args.a) > 1", "did you mean 'len'?"),
        ("len(args.a, 1) > 1", "len takes 1 argument, not 2"),
        ('args.a.startwith("b")', "did you mean 'startswith'?"),
        ("owns(1) or owns(1, 2)", "2 arguments here and 1 elsewhere"),
        ("user(1)", "takes no arguments"),
        ("args.a is 1", "=="),
        ('matches(args.a, "(a")', "not a usable regular expression"),
        ('matches(args.a, "\\bdrop")', 'r"\\b"'),
        ("locked, locked", "join several with `and`"),
        ("args.a ** 2 > 1", "not in the condition language"),
        ("(lambda:1)()", "not in the condition language"),
        ("args.a > 1e1001", "digits"),
        ("not " * 70 + "locked", "nested deeper"),
        ("0 < (1 if 0 < 1 < 2 else 2) < 3", "chain"),
        # Each of these would be read without complaint, and not as its author meant.
        (">\n            args.a > 1  # large\n            or locked", "comment"),
        ('args.a in ["b" "c"]', "comma missing"),
        ('args.a in ("admin")', '["a"]'),
        ("[locked, locked]", "all(...)"),
        ("(x > 1 for x in args.a)", "all(...)"),
    ],
)
def test_a_slip_in_a_condition_gets_a_hint(condition, words):
    [problem] = problems(f"{HEAD}        preconditions:\n          - {condition}\n")
    assert problem.line == 7
    assert words in str(problem)


@pytest.mark.parametrize("flow", ["[owns(user, args.card)]", '[args.a in ["b", "c"]]'])
def test_a_comma_in_a_flow_list(flow):
    assert "has a comma" in problems(f"{HEAD}        forbid_if: {flow}\n")[0].hint


def test_all_mistakes_come_together_in_order():
    text = """\
verison: 1
claims: {locked: {max_age: 15}}
define: {a: b, b: a}
agents:
  - id: bot
    tools:
      - name: t
        forbid_if:
          - lockd
          - args.a == "b: c"
          - 1 +
      - just_a_name
      - action: allow
        ask_if: [nope]
"""
    assert [problem.line for problem in problems(text)] == [1, 2, 3, 9, 10, 11, 12, 13, 14]


def rule(conclusion, *premises):
    return {"rules": [{"premises": list(premises), "conclusion": conclusion}]}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"default": "allow"}, "{action: allow}"),
        ({"aliases": {"a": "b", "b": "a"}}, "leads back to itself"),
        ({"tool_aliases": {"a": "b", "b": "a"}}, "leads back to itself"),
        ({"aliases": {"a": "b", "A": "c"}}, "two meanings"),
        ({"claims": {"a": {}, "A": {}}}, "declared twice"),
        ({"claims": {"user": {}}}, "reserved"),
        ({"claims": {"a": {"case_sensitive": "no"}}}, "true or false"),
        ({"define": {"a": "b", "b": "a"}}, "a -> b -> a"),
        ({"define": {"args": "1"}}, "already the name"),
        ({"define": {"a-b": "1"}}, "can't be written"),
        ({"define": {f"d{n}": "-" * 60 + f"d{n + 1}" for n in range(15)}}, "nested"),
        ({"world_state": {"claims": [verified("p"), verified("p", 1)]}}, "elsewhere"),
        ({"world_state": {"claims": [{"predicate": "p"}]}}, "'status' is missing"),
        (rule("q(A)", "p(A, B)"), "B is used only once"),
        (rule("q(A)", "p(1)"), "A is in no premise"),
        (rule("q(_)", "p(_)"), "_ is in no premise"),
        (rule("q", "p(ann)"), "quote a constant"),
        (rule("q", "p and r"), "not a plain literal"),
        (rule("q"), "at least 1"),
        ({"claims": {"paid": {}}, **rule("q", "payd")}, "did you mean 'paid'?"),
    ],
)
def test_mistakes_outside_the_entries(keys, words):
    assert words in "\n".join(map(str, problems(policy(**keys))))


@pytest.mark.parametrize("kind", ["forbid_if", "ask_if"])
@pytest.mark.parametrize("condition", ["typo", "indirect", {"predicate": "typo"}])
def test_a_prohibition_may_name_only_known_predicates(kind, condition):
    entry = {"preconditions": [condition], kind: [condition]}
    [problem] = problems(policy(entry, define={"indirect": "true and typo"}))
    assert problem.message == "unknown name 'typo'"
