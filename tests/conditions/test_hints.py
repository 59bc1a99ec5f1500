"""A guess that doesn't load is told what to write, and what it is told works."""

import pytest

from guard import Guard, PolicyError

HERE = {"t": 'local(args.at, "UTC")'}


def gate(condition, **keys):
    entry = {"name": "act", "action": "allow", "preconditions": [condition]}
    policy = {"define": HERE, "agents": [{"id": "*", "tools": [entry]}], **keys}
    return Guard(policy, store="memory")


def hint_for(condition):
    with pytest.raises(PolicyError) as caught:
        gate(condition)
    return caught.value.problems[0].hint


@pytest.mark.parametrize(
    ("guess", "advice", "passes", "fails"),
    [
        ("t.year == 2026", 'like(t.date, "2026-*")', "2026-12-01", "2027-12-01"),
        ("t.month == 12", 'like(t.date, "*-12-*")', "2026-12-01", "2012-01-12"),
        ("t.day == 1", 'like(t.date, "*-01")', "2026-12-01", "2001-01-11"),
        *(
            (
                guess,
                "t.hour * 60 + t.minute >= 9 * 60 + 30",
                "2026-12-01T10:00Z",
                "2026-12-01T09:29Z",
            )
            for guess in ('t.time >= "09:30"', "(t.hour, t.minute) >= (9, 30)")
        ),
    ],
)
def test_the_advice_on_local_times_works(guess, advice, passes, fails):
    assert advice in hint_for(guess)
    decisions = [gate(advice).decide("act", {"at": at}).decision for at in (passes, fails)]
    assert decisions == ["allow", "deny"]


@pytest.mark.parametrize(
    ("guess", "advice"),
    [
        ("args.n % 6 == 0", "round(x / 6) * 6 == x"),
        ("args.n // 6 < 2", "write /"),
        ('args.iban[:2] == "DE"', "startswith"),
        ('args.path == f"/home/{user}"', "join texts with +"),
        ("max(args.bids, default=0) < 5", "max([0] + "),
        ("now - time(args.born) >= years(18)", "days(n)"),
        ("done.act().within(weeks(2))", "days(14)"),
        ("done.act().after(done.act())", "since, by and within"),
        ("done.act().result == 1", "last.TOOL(name=value).result"),
    ],
)
def test_a_guess_is_told_what_to_write(guess, advice):
    assert advice in hint_for(guess)


def test_a_claim_may_be_named_like_a_duration():
    assert gate("years(user) > 2").decide("act", user="ann").missing == ['years("ann")']
    assert gate("years(1) > 2", claims={"years": {}}).decide("act").missing == ["years(1)"]
