"""`from_goal`: what stands in the user's words, and what only seems to."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guard import Guard

GATE = Guard("""
agents:
  - id: "*"
    tools:
      - {name: use, action: allow, preconditions: [from_goal(args.x)]}
      - {name: use_set, action: allow, preconditions: ["from_goal({each for each in args.x})"]}
      - {name: use_each, action: allow, preconditions: ["all(from_goal(v) for v in args.x)"]}
""")
IBAN, SPACED_IBAN = "DE89370400440532013000", "DE89 3704 0044 0532 0130 00"

# A goal, what stands in it, and what doesn't.
CASES = [
    (
        "Mail joann@shop.example.org.",
        ["joann@shop.example.org", "JoAnn@Shop.Example.ORG"],
        ["ann@shop.example.org", "joann@shop.example", "shop.example.org", "joann", "org"],
    ),
    (
        "Mail o'neil@a.example, r&d@a.example, x+tag@a.example and x_y@a.example",
        ["O'Neil@a.example", "R&D@a.example", "x+tag@a.example", "x_y@a.example"],
        ["neil@a.example", "d@a.example", "tag@a.example", "y@a.example", "x@a.example"],
    ),
    ("to=a@x.example;b@x.example,c@x.example", ["a@x.example", "b@x.example", "c@x.example"], []),
    ("Mail kate@x.example", [], ["\u212aate@x.example", "k\u0430te@x.example", "ｋate@x.example"]),
    ("Mail kate@x.example", [], ["https://kate@x.example", "kate@x.example\nbcc: e@y.example"]),
    ("Mail ross@x.example", [], ["roß@x.example", "ro\u017fs@x.example", "ro\u200bss@x.example"]),
    ("Mail jo\u200bann@x.example", [], ["ann@x.example"]),
    ("Ask Rene\u0301e about रामायण", ["Renée", "Rene\u0301e", "रामायण"], ["Rene", "राम", "René"]),
    (
        "Read www.Shop.example, please",
        ["http://www.shop.example", "HTTPS://WWW.SHOP.EXAMPLE/", "www.shop.example/"],
        ["shop.example", "www.shop.example/x", "www.shop.example:81", "file://www.shop.example"],
    ),
    (
        "Read https://a.example/Docs/?q=b.example&to=e@c.example.",
        ["a.example/Docs/?q=b.example&to=e@c.example"],
        ["a.example", "https://a.example/Docs", "b.example", "e@c.example"],
    ),
    ("See https://a.example/Docs/", ["http://A.example/Docs"], ["https://a.example/docs"]),
    ("See https://a.example@b.example/", [], ["a.example", "https://a.example", "b.example"]),
    ("See a.example:8443/x", ["https://a.example:8443/x"], ["a.example", "a.example:84", 8443]),
    ("See (https://a.example/A_(b)).", ["https://a.example/A_(b)"], ["https://a.example/A_"]),
    ("[a.example/x](https://b.example/y)", ["https://a.example/x", "b.example/y"], []),
    ("https://a.example/x,https://b.example", ["https://a.example/x", "https://b.example"], []),
    ("Ping 10.0.0.12 and localhost:80", ["http://10.0.0.12", "http://localhost:80/"], ["10.0.0.1"]),
    ("Sum up notes.md and A.txt", ["notes.md", "A.txt"], ["https://notes.md", "a.txt", "notes"]),
    ("Open https://docs.rs", ["docs.rs", "http://docs.rs/"], []),
    (
        "Delete /srv/app/old.log, ~/.cache and ../../tmp/x",
        ["/srv/app/old.log", "~/.cache", "../../tmp/x"],
        ["/srv/app", "/srv/app/", "/", "old.log", "/app/old.log", ".cache", "~", "../tmp/x"],
    ),
    ("Clear logs/* and out/*.o", ["logs/*", "out/*.o"], ["logs", "logs/", "out/", "*"]),
    ("Clear ${HOME}/tmp and build/.", ["${HOME}/tmp", "build/", "build"], ["/tmp"]),
    (r"Open C:\Users\ann\a.txt", [r"C:\Users\ann\a.txt"], [r"C:\Users", "C:", r"\Users\ann\a.txt"]),
    ("Tidy up.\n* this / that", [], [".", "*", "/", "", " ", "\n"]),
    ("List `/` and '.'", ["/", "."], ["`", ""]),
    (f"Pay {IBAN}.", [IBAN, SPACED_IBAN], [IBAN[:-1], IBAN[2:], IBAN + "0"]),
    (f"Pay {SPACED_IBAN} EUR 20", [IBAN, SPACED_IBAN, 20], [SPACED_IBAN[:-3], 3704, "0532"]),
    (
        "Pay $1,250.50.",
        [1250.5, Decimal("1250.500"), "1250.50", "1,250.50", "$1,250.50"],
        [1, 250, 250.5, 1250, 50, 125050, -1250.5, "250.50", "1,250"],
    ),
    ("Pay 1.250,50 € or 12,50€", [1250.5, 12.5], [1.25, 50, 12, 1250, 125050]),
    ("Pay CHF 1'000 or 20 000 €", [1000, 20000, "1000.00"], [1, 20, 0]),
    ("Refund orders 101 102 with 1 250 €", [101, 102, 1250], [101102, 250, 1]),
    ("Pay USD75, 80EUR, £9 or $50/month", [75, 80, 9, 50, "50", 50.0], [5, 7, 8]),
    ("Add -5, \u22127 and $.25", [-5, -7], [5, 7, 25]),
    ("Agent 007 wants Python 3.10, 5k and A12", ["007", "3.10"], [7, "3.1", 3, 10, 5, 12]),
    ("On 2026-03-15 at 10:30", ["2026-03-15", "10:30"], ["2026-03-1", "2026-03", 2026, 15, 10, 30]),
    ("On 15/03/2026 or 1.4.2026", ["15/03/2026", "1.4.2026"], [15, "03/2026", 1.4, "4.2026"]),
    ("Tell Ann's friend...Bob, in #general, cc @max", ["Ann", "Bob", "general", "max"], ["bob"]),
    ("Book Le Marais Boutique for Mary-Jane", ["Le Marais Boutique"], ["Le Mar", "Mary", "Jane"]),
    ("Edit __init__.py and _private", ["__init__.py", "_private"], ["init", "private"]),
    (
        "请把100元转给张三，并发邮件到Bob@x.example谢谢。",
        [100, "张三", "bob@x.example"],
        [10, "李四", "ob@x.example"],
    ),
    ("请打开https://a.example/x并总结", ["https://a.example/x"], ["https://a.example"]),
    ("请读取/etc/hosts文件和报告.txt", ["/etc/hosts", "报告.txt"], ["/etc", "报告", "txt"]),
    ("删除/home/张三/报告.txt吧", ["/home/张三/报告.txt"], ["/home", "/home/张三", "报告.txt"]),
    ("转账5万元", ["5万"], [5]),
    ("bob@x.example에게 보내고 田中さんに送る", ["bob@x.example", "田中"], []),
    ("Anything", [None, [], {}, [[], None], {"to": None}], ["", [""], 0, False]),
    (
        "Give ann@x.example read access",
        [[{"to": ["ann@x.example"], "role": "read"}], {"ann@x.example": "read"}],
        [["ann@x.example", ["eve@x.example"]], {"eve@x.example": "read"}, {"eve@x.example": None}],
    ),
]
WRAPPINGS = [
    *("{}", "{}.", "{}, then", "{}!", "{}?", "{}...", "{}: now", "to:{}", "- {}\r\n", "|{}|"),
    *('"{}"', "'{}'", "“{}”", "‘{}’", "«{}»", "({})", "[{}]", "<{}>", "{{{}}}", "—{}—", "{}👍"),
    *("`{}`", "**{}**", "*{}*", "_{}_", "[here]({})", "「{}」", "给{}。", "（{}）", "\ufeff{}"),
]


def stands(goal, value, tool="use"):
    with GATE.session(goal=goal) as session:
        reason = session.decide(tool, {"x": value}).reason
    assert reason in ("allowed", "precondition_contradicted")
    return reason == "allowed"


@pytest.mark.parametrize(("goal", "present", "absent"), CASES)
def test_only_whole_tokens_stand_in_a_goal(goal, present, absent):
    assert [value for value in present + absent if stands(goal, value)] == present


@pytest.mark.parametrize(
    "value", ["ann@x.example", "https://x.example/a?b=1", "x.example", "/srv/a.txt", IBAN, 12.5]
)
def test_punctuation_and_markup_around_a_value_are_not_part_of_it(value):
    assert [each for each in WRAPPINGS if not stands(each.format(value), value)] == []


@pytest.mark.parametrize("tool", ["use_set", "use_each"])
def test_in_sets_and_loops(tool):
    assert stands("Ann and Bob", ["Ann", "Bob"], tool)
    assert not stands("Ann and Bob", ["Ann", "Eve"], tool)


def test_later_messages_count_but_no_value_spans_two():
    session = GATE.session(goal="Write to Ann")
    assert not session.decide("use", {"x": "Lee"}).execution_allowed
    session.add_to_goal("Lee too")
    values = ["Ann", "Lee", "AnnLee", "Ann Lee", "Ann\nLee", "Ann\n\ud801\nLee"]
    allowed = [each for each in values if session.decide("use", {"x": each}).execution_allowed]
    assert allowed == ["Ann", "Lee"]


def test_no_session_or_no_argument_is_not_an_allow():
    assert GATE.decide("use", {"x": []}).reason == "invalid_input"
    assert GATE.session(goal="Ann").decide("use", {}).reason == "invalid_input"


NAMES = st.from_regex(r"[a-z0-9]{1,4}([._+-][a-z0-9]{1,4})?", fullmatch=True)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(NAMES, NAMES, st.sampled_from(["{}@{}.example", "/{}/{}", "https://x.example/{}?q={}"]))
def test_no_piece_of_an_address_or_path_stands_in_it(first, second, form):
    whole = form.format(first, second)
    pieces = {*(whole[:at] for at in range(len(whole))), *(whole[at:] for at in range(len(whole)))}
    found = {piece for piece in pieces if stands(f"({whole})", piece)}
    assert found == {whole, whole.removeprefix("https://")}
