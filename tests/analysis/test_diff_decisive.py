"""Loosenings that only earlier calls, other sessions or several items show are confirmed."""

from collections import Counter

import pytest

from benchmarks.decisive import loosenings, rewrites, trials
from guard.analysis.diff import diff
from tests.analysis.support import loaded, one_agent
from tests.analysis.test_diff import budget, confirmed, pay


def after(*conditions, **keys):
    others = ({"name": name, "action": "allow"} for name in ("check", "amend"))
    return one_agent(*others, *pay(*conditions, **keys)["agents"][0]["tools"])


def secrets(*paths, test="leaks(args)"):
    policy = after(forbid_if=[test])
    policy["agents"][0]["tools"][0]["returns"] = {"secret": list(paths)}
    return policy


def edit(text, was, now, make=after):
    assert was in text
    return pytest.param(make(text), make(text.replace(was, now)), id=text.replace(was, now))


def forbidden(text):
    return after(forbid_if=[text])


SUM = "sum(c.args.n for c in started.pay(id=args.id)) + args.n <= 100"
USERS = "len({c.user for c in done.check(id=args.id)}) >= 2"
MAIL = 'all(domain(e) == "a.test" for e in args.to + args.get("cc", []) + args.get("bcc", []))'
HOURS = '9 <= local(now, "Europe/Berlin").hour < 17'


@pytest.mark.parametrize(
    ("tight", "loose"),
    [
        edit(SUM, "started", "session.started"),
        edit(SUM, "id=args.id", "id=args.id, card=args.card"),
        edit(SUM, "100", "101"),
        edit(USERS, "{c.user for c in done.check(id=args.id)}", "done.check(id=args.id)"),
        edit('{"a", "b"} <= {c.args.step for c in done.check()}', '"a", ', ""),
        edit("done.check(id=args.id)", "done", "started"),
        edit("session.done.check()", "session.", ""),
        edit("all(x < 5 for x in args.xs)", "all", "any"),
        edit('all(c.result == "low" for c in done.check())', "all", "any"),
        edit(MAIL, ' + args.get("bcc", [])', ""),
        edit("done.check().since(started.amend())", ".since(started.amend())", ""),
        edit("done.check().by(user)", ".by(user)", ""),
        edit("done.check().within(hours(1))", "hours(1)", "hours(2)"),
        edit("len(started.pay().within(hours(1))) < 50", "50", "51"),
        edit(HOURS, "< 17", "< 18"),
        edit("all(a < b for a, b in zip(args.xs, args.ys))", "a < b", "a <= b"),
        edit("json(args.body).n <= 5", "5", "6"),
        edit('set(args.roles) & {"admin", "root"}', '"admin", ', "", forbidden),
        edit(r'matches(args.s, "^(rm|mv|dd) -[a-z]+ /")', "|dd", "", forbidden),
        (
            after('last.check().result == "low"'),
            after('any(c.result == "low" for c in done.check())'),
        ),
        (secrets("$.ssn", "$.card"), secrets("$.ssn")),
        (secrets("$.ssn"), secrets("$.ssn", test="leaks(args.body)")),
        (budget("1", per=["user"]), budget("1", per=["user", "session.id"])),
        tuple(pay("p(user)", top={"claims": {"p": {"case_sensitive": e}}}) for e in (True, False)),
        (budget("args.n"), budget("args.n", per=["user"])),
        (budget("1", limit=100), budget("1", limit=101)),
        (budget("1", window="year"), budget("1", window="quarter")),
        tuple(budget("args.to", distinct=True, limit=most) for most in (20, 21)),
        tuple(budget("args.n", limit=most) for most in ("args.most", "args.most * 2")),
    ],
)
def test_it_is_confirmed_through_the_gate(tight, loose, tmp_path):
    confirmed(tight, loose, tmp_path)


LARGE = {"when": "args.n > 5", "approvers": ["boss"]}


@pytest.mark.parametrize(
    ("tight", "loose"),
    [
        (pay("args.n < 5"), pay({"when": "args.n < 5", "mode": "observe"})),
        (pay("args.n < 5"), pay("args.n < 5", mode="observe")),
        (pay(), {"agents": [pay()["agents"][0] | {"mode": "observe"}]}),
        (budget("args.n"), budget("args.n") | {"mode": "observe"}),
        (pay(confirm="user"), pay()),
        (pay(action="ask", confirm="user"), pay(action="ask")),
        (pay(ask_if=[LARGE]), pay(ask_if=["args.n > 5"])),
        (
            pay(action="ask", ask_if=[LARGE]),
            pay(action="ask", ask_if=[LARGE | {"when": "args.n > 6"}]),
        ),
    ],
)
def test_observing_and_fewer_approvers_are_loosenings(tight, loose, tmp_path):
    confirmed(tight, loose, tmp_path)
    assert diff(loaded(loose), loaded(tight)).verdict == "none"


def test_a_restriction_that_only_a_respelt_name_meets_is_compared(tmp_path):
    granted = {"name": "Get*", "action": "allow"}
    old = one_agent(granted, {"name": "get_key", "forbid_if": ["args.n > 1"]})
    assert confirmed(old, one_agent(granted), tmp_path).calls[0]["tool"].lower() == "get_key"


@pytest.mark.parametrize("rest", [{"default": {"action": "allow"}}, {"mode": "observe"}])
def test_a_condition_on_the_name_is_compared_for_its_respellings(rest, tmp_path):
    named = {"name": "get", "action": "allow", "mode": "enforce"}
    old = one_agent(named | {"preconditions": ["tool == 'get'"]}, **rest)
    assert confirmed(old, one_agent(named, **rest), tmp_path).calls[0]["tool"] != "get"


def renamed():
    spends = {"spend": {"cap": "1"}, "top": {"budgets": {"cap": {"limit": 3, "was": "pot"}}}}
    return budget("1"), pay(**spends)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        edit("started.pay(id=args.id)", "started", "done", forbidden),
        edit(
            "len([x for x in args.xs if x > 1 and x != 5]) < 3",
            "x > 1 and x != 5",
            "not (x == 5 or 1 >= x)",
        ),
        (
            after('all(done.check(k=k) for k in ["a", "b"])'),
            after('done.check(k="b")', 'done.check(k="a")'),
        ),
        renamed(),
    ],
)
def test_it_is_proved_to_be_a_rewrite(one, other):
    assert diff(loaded(one), loaded(other)).verdict == "none"


def test_a_sample_of_mechanical_edits_is_settled():
    """`python -m benchmarks.decisive` tries them all, on the large policies too."""
    small = "^(enterprise|government|private_mail|refund_within|separation|slow_leak|sub_agent)"
    loosened = Counter(each.verdict for each in trials(loosenings, 40, only=small))
    assert loosened["confirmed"] >= 0.9 * (loosened.total() - loosened["none"]) > 10
    rewritten = Counter(each.verdict for each in trials(rewrites, 60, only=small))
    assert rewritten["none"] >= 0.95 * rewritten.total() > 20
    assert not rewritten["confirmed"]
