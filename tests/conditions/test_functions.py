"""The functions on lists, sets, numbers, texts and times."""

import hashlib
import itertools
import json

import pytest

from guard import Guard, Limits
from guard.conditions.values import identity
from guard.policy.load import load_policy
from tests.audit.raw import all_bytes
from tests.policy.support import decide, policy, problems, truth, verified

UNKNOWN = "invalid_input"
BERLIN = 'local(now, "Europe/Berlin")'  # Sunday, 1 March 2026, at 13:00


def refusal(condition, kind="preconditions", **keys):
    (problem,) = problems(policy({"action": "allow", kind: [condition]}, **keys))
    return f"{problem.message} | {problem.hint}"


@pytest.mark.parametrize(
    ("condition", "a", "b", "expected"),
    [
        ("all(x < y for x, y in zip(A, B))", [1, 2], [2, 3], True),
        ("all(x < y for x, y in zip(A, B))", [1, 3], [2, 3], False),
        ("all(x < y for x, y in zip(A, B))", [1, 9], [2], UNKNOWN),
        ("all(x == y for x, y in zip(A, B))", "ab", "ab", UNKNOWN),
        ("all(i + x == y for i, (x, y) in enumerate(zip(A, B), start=1))", [1, 1], [2, 3], True),
        ("all(B[i] == x for i, x in enumerate(A))", ["p", "q"], ["p", "q"], True),
        ("len(enumerate(A)) == 1", {"k": 1}, None, UNKNOWN),
        ("distinct(A) == B", [2, 1, 2.0, True], [2, 1, True], True),
        ("len(distinct(A)) == len(A)", ["a", "a"], None, False),
        ("len(distinct(A)) == len(A)", ["a", "A "], None, UNKNOWN),
        ("len(distinct(A)) == len(A)", ["1", 1], None, UNKNOWN),
        ("len(distinct(exact(A))) == len(A)", ["a", "A"], None, True),
        ("count(A) == 2", ["a", "a"], None, True),
        ("count(A) == 2", "ab", None, UNKNOWN),
        ("count(A) == 2", [True, False], None, UNKNOWN),
        ("count(A, B) == 2", ["a", 1, "a"], "a", True),
        ("count(A, B) == 2", [1, "1"], 1, True),
        ("count(A, B) == 1", ["a", "A"], "a", UNKNOWN),
        ("count(A, B) == 1", ["a", ["a"]], "a", UNKNOWN),
        ("count(A, B) == 0", [1], "a", UNKNOWN),
        ("A.count(B) == 2", "x@y@z", "@", True),
        ("A.count(B) == 1", [3, 4], 3, True),
        ("count(x > 1 for x in A) == 2", [1, 2, 3], None, True),
        ("count(x for x in A if x > 1) == 2", [1, 2, 3], None, True),
        ("count([A > 1, B > 1]) == 1", 2, 0, True),
        ("sorted(A) == B", [10, 9, 1.5], [1.5, 9, 10], True),
        ("sorted(A)[-1] == B", ["10", "9"], "10", True),
        ("sorted(A, reverse=true)[0] == B", ["b", "c", "a"], "c", True),
        ("sorted(A)[0] == B", ["2026-01-01T01:00Z", "2026-01-01T02:00+05:00"], "x", False),
        ("sorted(A)[0] == B", [[2, "a"], [1, "b"]], [1, "b"], True),
        ("sorted(A)[-1] == B", ["80 EUR", "1000 EUR"], "80 EUR", UNKNOWN),
        ("sorted(A)[0] == B", ["B", "a"], "B", UNKNOWN),
        ("sorted(exact(A))[0] == B", ["a", "B"], "B", True),
        ("sorted(A) == sorted(B)", ["x-22", "Y", "x-3"], ["Y", "x-3", "x-22"], True),
        ("sorted(A) == sorted(B)", [None, 1], [1], UNKNOWN),
        ("round(A) == B", 2.5, 3, True),
        ("round(A) == B", -0.5, -1, True),
        ("round(A, 2) == B", "2.675", 2.68, True),
        ("round(A / 3, ndigits=2) == B", 2, 0.67, True),
        ("round(A, -2) == B", 250, 300, True),
        ("round(A, B) == 1", 1, 0.5, UNKNOWN),
        ("round(A, B) == 1", 1, 10**9, "limit_reached"),
        ("round(A) == 1", True, None, UNKNOWN),
        ("set(A) | set(B) == {1, 2, 3}", [1, 2], [2, 3], True),
        ("set(A) & set(B) == {2}", [1, 2], ["2", 3], True),
        ("set(A) & B == set()", ["a"], ["b"], True),
        ("set(A) - B == ['a']", ["a", "b"], ["b"], True),
        ("set(A) <= B", ["a"], ["a", "b"], True),
        ("set(A) < set(B)", ["a"], ["a"], False),
        ("set(A) <= set(B)", {"a": "z"}, ["a"], UNKNOWN),
        ("set(args) == {'a', 'b'}", 0, 0, True),
        ("len(set(A)) == 2", ["a", "A"], None, UNKNOWN),
        ("json(A).n + 0.2 == B", '{"n": 0.1}', 0.3, True),
        ("json(A).n == 1", '{"n": 2, "n": 1}', None, UNKNOWN),
        ("json(A).n == 1", '{"N": 2, "n": 1}', None, UNKNOWN),
        ("json(A) > 1", "NaN", None, UNKNOWN),
        ("json(A).n == 1", {"n": 1}, None, UNKNOWN),
        ("len(json(A)) == 1", "[" * 65 + "]" * 65, None, "limit_reached"),
        (r"capture(A, r'#(\d+)') == 17", "né #17, or #17", None, True),
        (r"capture(A, r'\d+') == 17", "#17", None, True),
        (r"capture(A, r'(.*)') == 'x'", "x", None, True),
        (r"capture(A, r'#(\d+)') == 17", "#17 #18", None, UNKNOWN),
        (r"capture(exact(A), r'#(\d+)') == 17", "#17 #18", None, True),
        (r"capture(A, r'#(\d+)') == 17", "#17\u200b5", None, UNKNOWN),
        (r"capture(A, r'#(\d+)') != 17", "none", None, UNKNOWN),
        (r"capture(A, r'a|(b)') != 'b'", "a", None, UNKNOWN),
        ("sha256(A) == B", "né", hashlib.sha256("né".encode()).hexdigest(), True),
        ("sha256(A) != B", 5, "x", UNKNOWN),
        ("local(A, B).hour == 1", "2026-03-29T00:59:00Z", "Europe/Berlin", True),
        ("local(A, B).hour == 3", "2026-03-29T01:00:00Z", "europe/berlin", True),
        ("local(now, B).minute == 45", None, "Asia/Kathmandu", True),
        ("local(now, B).date == '2026-03-02'", None, "Pacific/Auckland", True),
        ("local(now, B).hour >= 0", None, "../../etc/localtime", UNKNOWN),
        ("local(A, 'UTC').hour == 9", "2026-03-02T09:00", None, UNKNOWN),
        ("local(A, 'America/New_York').weekday == 'Mon'", "2026-03-02", None, True),
        ("local(A, 'UTC').hour == 0", "2026-03-02", None, UNKNOWN),
        (f"{BERLIN}.weekday in ['sat', 'Sunday']", None, None, True),
        (f"{BERLIN}.weekday.lower() == 'sun'", None, None, True),
        (f"{BERLIN}.date - A == days(2)", "2026-02-27", None, True),
        ("len(zip(A, B, strict=True)) == 1", [1], [2], True),
        ("len(set(A)) == 2", [2**61, 2.0**61 / 2**62, 2**61, 0.5], None, True),
        (f"{BERLIN}.weekday in A", ["SUN"], None, True),
        (f"{BERLIN}.weekday not in A", [6], None, UNKNOWN),
        (f"A.get({BERLIN}.weekday, 0) == 5", {"sun": 5}, None, True),
    ],
)
def test_values(condition, a, b, expected):
    written = condition.replace("A)", "args.a)").replace("B)", "args.b)")
    for letter, mark in itertools.product("AB", " ,.["):
        written = f"{written} ".replace(letter + mark, f"args.{letter.lower()}{mark}")
    assert truth(written, {"a": a, "b": b}) == expected


@pytest.mark.parametrize(
    ("stops", "plain", "respelt"),
    [
        ("set(args.a) & {'prod'}", ["prod"], ["PROD "]),
        ("len(set(args.a) & {17}) > 0", [17], ["017"]),
        ("set(x.lower() for x in args.a) & {'prod'}", ["prod"], {"env": "prod"}),
        ("count([x for x in args.a], 'prod') > 0", ["prod"], {"env": "prod"}),
        ("not (set(args.a) - {'x'})", ["x"], ["X"]),
        ("{'prod'} <= set(args.a)", ["prod"], ["Prod"]),
        ("set(args.a) == {'p', 'q'}", ["q", "p"], ["Q", "p"]),
        ("'prod' in set(args.a) | {'x'}", ["prod"], ["ｐrod"]),
        ("count(args.a, 'x') > 1", ["x", "x"], ["x", "X"]),
        ("args.a.count('rm') > 0", "rm", "RM"),
        ("len(distinct(args.a)) < 2", ["ann", "ann"], ["ann", "Ann"]),
        ("count(distinct(args.a)) < len(args.a)", [1, 1], [1, "1"]),
        ("len(distinct(args.a)) > 1", ["ann", "bob"], ["ann", "Ann"]),
        ("sorted(args.a) == sorted(['a', 'b'])", ["b", "a"], ["B", "a"]),
        ("json(args.a).env == 'prod'", '{"env": "prod"}', '{"env": "PROD"}'),
        ("capture(args.a, '=(.*)') == 'prod'", "e=prod", "e=Prod"),
    ],
)
def test_a_respelling_gets_round_nothing(stops, plain, respelt):
    for value in (plain, respelt):
        assert decide("forbid_if", stops, {"a": value}).reason == "forbidden"
        assert truth(f"not ({stops})", {"a": value}) is False


@pytest.mark.parametrize(
    "grants", ["set(args.a) & {'eu'}", "set(args.a) <= {'eu'}", "count(args.a, 'eu') > 0"]
)
def test_a_respelling_grants_nothing(grants):
    assert truth(grants, {"a": ["eu"]}) is True
    assert truth(grants, {"a": ["EU"]}) is False


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        ("now.hour < 9", "local(now, ZONE).hour"),
        ("(now - days(1)).date == 1", "local(now - days(1), ZONE).date"),
        ("now.weekday() < 5", "local(now, ZONE).weekday"),
        ("user.name == 'ann'", "user is text, and has no field 'name'"),
        ("user.get('name') == 'ann'", "no field 'name'"),
        (f"{BERLIN}.month == 1", "it has hour, minute, weekday, date"),
        (f"{BERLIN}['hours'] == 1", "did you mean 'hour'?"),
        (f"{BERLIN}.weekday() == 1", "without brackets"),
        ("any(c.reslt == 1 for c in done.t())", "did you mean 'result'?"),
        ("any(c.amount == 1 for i, c in enumerate(done.t() + started.t()))", "c.args.amount"),
        ("done.t()[-1].age.days > 1", "days(n)"),
        ("done.t().result == 1", "pick one call"),
        ("limits.glod > 1", "did you mean 'gold'?"),
        (f"{BERLIN}.weekday < 5", "name them"),
        (f"{BERLIN}.weekday in [5, 6]", "5 is not the name of a day"),
        (f"{BERLIN}.weekday != 'Sonday'", "not the name of a day"),
        (f"{BERLIN}.date != '12-25'", "is not a date"),
        (f"{BERLIN} > '09:00'", "not used whole"),
        ("distinct(args.a) <= 3", "write len(distinct(args.a))"),
        ("set(args.a) != {}", "the empty set is set()"),
        ("sha256(args.a) == 'BA78'", "in lower case"),
        ("local(now, 'Europe/Berln').hour > 1", "did you mean 'Europe/Berlin'?"),
        ("local(now).hour > 1", "takes 2 arguments"),
        ("count(x.urgent for x in args.a) > 1", "if TEST"),
        ("count(x for x in args.a)", "compare it"),
        ("distinct([x.id for x in args.a])", "len(distinct(items)) == len(items)"),
        ("all(x for x, y, z in zip(args.a, args.b))", "2 parts, not 3"),
        ("args.a > 1 & args.b > 2", "or `and`"),
        ("capture(args.a, '(') == 1", "not a usable regular expression"),
        ("capture(args.a, '(a)(b)') == 1", "one group at most"),
    ],
)
def test_a_wrong_guess_does_not_load(condition, said):
    assert said in refusal(condition, define={"limits": {"gold": 1}})


@pytest.mark.parametrize(
    "condition",
    [
        "len(set(args.a) & set(args.b)) == 0",
        "len(set(args.a) - set(args.b)) > 0 and set(args.a) != set(args.b)",
        "not (set(zip(args.a, args.b)) & set(zip(args.b, args.a)))",
        "all(x not in others for x in exact(args.a))",
        "sorted(args.a) != sorted(args.b) and len(distinct(args.a)) == count(args.a)",
    ],
)
def test_the_steps_are_linear(condition):
    arguments = {name: [f"{name}{n}" for n in range(1500)] for name in "ab"}
    keys = {"define": {"others": "set(args.b)"}}
    assert truth(condition, arguments, limits=Limits(measuring_steps=150_000), **keys) is True
    assert (
        truth(condition, arguments, limits=Limits(measuring_steps=3000), **keys) == "limit_reached"
    )


@pytest.mark.parametrize("declares", [False, True])
@pytest.mark.parametrize(
    ("condition", "claim"),
    [
        ("local", verified("local")),
        ("not not local(args.a)", verified("local", "x")),
        ("set(args.a)", verified("set", "x")),
        ("all(json(x) for x in [args.a])", verified("json", "x")),
        ("distinct(args.a, user)", verified("distinct", "x", "ann")),
        ("count(user) < 3", verified("count", "ann", value=2)),
        ("capture(args.a).ok", verified("capture", "x", value={"ok": True})),
    ],
)
def test_a_claim_with_a_functions_name_is_still_a_claim(condition, claim, declares):
    keys = {"declared": {claim["predicate"]: {}}} if declares else {}
    assert truth(condition, {"a": "x"}, claims=[claim], **keys) is True
    assert truth(condition, {"a": "x"}, **keys) == "precondition_not_verified"


def test_a_define_with_a_functions_name_is_still_a_value():
    define = {"count": "count(args.a)", "local": ["x"], "set": "args.a[0] in local"}
    assert truth("set and count == 1", {"a": ["x"]}, define=define) is True


def test_numbers_cannot_be_chosen_to_collide():
    assert len({hash(identity(n * (2**61 - 1))) for n in range(100)}) == 100


def test_a_policy_of_the_first_edition_still_loads_for_a_replay():
    text = json.dumps(policy({"action": "allow", "preconditions": ["round(args.a) < now.hour"]}))
    loaded = load_policy(text, "policy.yaml", Limits(), is_replay=True, edition=1)
    assert loaded.vocabulary.arities == {"round": 1}


def test_a_zone_from_a_claim_is_asked_for_and_only_it_is_logged(tmp_path):
    entry = {"action": "allow", "preconditions": ["local(now, shop(args.a).zone).hour == 21"]}
    store = f"sqlite:///{tmp_path}/g.db"
    gate, now = Guard(policy(entry), store=store), "2026-03-01T12:00:00Z"
    assert gate.decide("t", {"a": 1}, now=now).missing == ["shop(1)"]
    claim = verified("shop", 1, value={"zone": "Asia/Tokyo", "owner": "Private Person"})
    assert gate.decide("t", {"a": 1}, claims=[claim], now=now).execution_allowed
    gate.close()
    assert b"Asia/Tokyo" in all_bytes(store)
    assert b"Private Person" not in all_bytes(store)
