"""Each operator and function: true, false, and unknown where it can't tell."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from guard import Guard
from tests.policy.support import decide, policy, truth

ARGUMENTS = {
    "n": 5,
    "price": 0.1,
    "digits": "500",
    "word": "Abc",
    "none": None,
    "list": [1, 2, 3],
    "map": {"1": 900, "from": 2},
}

TRUE = r"""
0.1 + 0.2 == 0.3
args.price * 3 == 0.3
1 / 3 * 3 == 1
2 / 3 < 0.6666666666666666666666666666666667
9007199254740993 > 9007199254740992.0
2147483647 + 1 > 0
1_000 == 1e3 == 1000.00
-args.n == 0 - 5
1 < args.n <= 5
args.digits == 500
args.digits > "60"
args.digits + "1" == 501
exact("5e2") != args.digits
args.digits in [500]
"a" + "b" == "ab" < "b"
args.none == null and args.none is None and args.n != null
True == true != False
args.list[-1] == args["list"][2] == 3
args.map["from"] == 2
args.list + [4] == (1, 2, 3, 4)
args.map == {"from": 2, "1": 900.0}
"from" in args.map and "bc" in args.word and 4 not in args.list
{1, 2} == {2, 1, 1.0} < {1, 2, 3}
{1, 2} - {"2"} == {1}
len({true, 1}) == 2
(1 if args.n > 9 else 2) == 2
[x * 2 for x in args.list if x > 1] == [4, 6]
{k: v + 1 for k, v in args.map.items()}["from"] == 3
len([1 for x in args.list for y in args.list if x < y]) == 3
args.get("cc", []) == [] and args.get("cc") == null
(args.get("none") or []) == []
args.list and not [] and not args.none
all(x > 0 for x in args.list) and all([]) and not any([])
any(x > 1 for x in ["a", 2])
len(args.word) == len(args.list) == len(args.map) + 1
sum([]) == 0 and sum(["0.1", 0.2]) == 0.3 and sum(args.map.values()) == 902
min(args.list) == 1 and max("9", "10") == 10 and abs("-2.5") == 2.5
args.word.lower() == "abc" and args.word.upper() == "ABC"
args.word.startswith("A") and args.word.endswith(("x", "c"))
" a b ".strip().split() == ["a", "b"] == "a#b".split("#")
args.map.keys() == ["1", "from"]
like("a/b.md", "*.md") and like("b", ["a", "b"])
matches("order 17", r"\b\d+") and matches("ABC", "(?i)^abc$")
agent == "default" and tool == "t" and user == "ann"
now == "2026-03-01T13:00:00+01:00"
now - time("2026-03-01") == hours(12) == minutes(720) == days(0.5)
now + days(1) > "2026-03-02" and hours(1) + now > now
time("2026-03-01T10:00") < time("2026-03-01 11:00")
"2026-03-01T01:00:00+05:00" < "2026-02-28T23:00:00Z"
days(1) / hours(1) == 24 and 2 * hours(1) == abs(-hours(4)) / 2
sum([hours(1), minutes(30)]) == minutes(90)
"""
FALSE = r"""
0.1 + 0.2 > 0.3
args.none == 0
args.word == "abc"
args.none in ["a"]
"a" in ["b", 1]
{1} >= {2}
[1, 2] == [2, 1]
all(x > 1 for x in ["a", 1])
like("a.md.exe", "*.md")
like("A", "a")
matches("abc\n", "^abc$")
args.get("cc")
[x for x in args.list if x > 3]
"""
UNKNOWN = r"""
args.absent > 1
args.absent == null
args.none.a == 1
args.list[3] == 1
args.list[true] == 2
args.word[0] == "A"
args.none > 1
args.word > 1
args.word == 1
args.word > "1"
" 5" > 1
"05" > 1
"1,000" > 1
"NaN" > 1
"５" > 1
"0." + "9000" > 100
true == 1
true + 1 > 1
true > false
"true" == true
["a"] == "a"
["a"] in ["a"]
true in [1]
1 in args.word
1 in args.none
{1} == [1]
args.n
args.word
not ""
1 / 0 > 1
"a" * 3 == "aaa"
any(x == "A" for x in args.word)
any(x > 1 for x in args.none)
any(x > 1 for x in ["a", 1])
any(x > 1 for x in [1] if args.absent)
any(a == b for a, b in args.list)
len(args.n) > 1
sum(args.map) > 100
max({"1": 900}) > 100
sum([1, null]) > 1
max([]) > 1
args.n.lower() == "5"
args.list.startswith("a")
like(args.list, "*")
matches(args.none, "a")
matches("a", "(" + "a")
now > 5
now > "tomorrow"
now > "2026-01-01T00:00:00"
"12/31/2030" > "2026-01-01"
now - time("2026-01-01") > 5
now + days(1e9) > now
now + days(3e6) > now
"""


@pytest.mark.parametrize("condition", TRUE.strip().splitlines())
def test_true(condition):
    assert truth(condition, ARGUMENTS) is True


@pytest.mark.parametrize("condition", FALSE.strip().splitlines())
def test_false(condition):
    assert truth(condition, ARGUMENTS) is False


@pytest.mark.parametrize("condition", UNKNOWN.strip().splitlines())
def test_what_cannot_be_judged_never_passes_a_prohibition(condition):
    assert decide("forbid_if", condition, ARGUMENTS).reason == "invalid_input"


def test_reaching_for_an_absent_user():
    assert truth('user != "bob"', user=None) == "invalid_input"


def test_a_day_is_24_hours_when_the_clocks_change():
    condition = 'now + days(1) == "2026-03-29T11:00:00Z"'
    gate = Guard(policy({"action": "allow", "preconditions": [condition]}))
    now = datetime(2026, 3, 28, 12, tzinfo=ZoneInfo("Europe/Berlin"))
    assert gate.decide("t", now=now).execution_allowed
