"""What `check` leaves unsaid, or calls idle, is a proof too."""

from datetime import UTC, datetime

import pytest

from guard.analysis.check import check
from tests.analysis.support import loaded, one_agent

LARGE, HUGE = "args.n > 500", "args.n > 5000"


@pytest.mark.parametrize(
    ("entry", "idle"),
    [
        ({"ask_if": [LARGE, HUGE]}, [HUGE]),
        ({"ask_if": [LARGE, HUGE], "approval_may_vary": ["n"]}, []),
        ({"ask_if": [LARGE, HUGE], "approval_may_vary": ["note"]}, [HUGE]),
        ({"ask_if": [HUGE], "action": "ask", "approval_may_vary": ["n"]}, []),
        ({"ask_if": [HUGE], "confirm": "user", "approval_may_vary": ["n"]}, []),
        ({"ask_if": [LARGE, {"when": HUGE, "approvers": ["boss"]}]}, []),
        ({"ask_if": [LARGE, f"{LARGE} and risky(user)"]}, []),
        ({"forbid_if": [LARGE], "mode": "observe"}, []),
        ({"forbid_if": [LARGE, HUGE], "mode": "observe"}, [HUGE]),
        ({"forbid_if": [{"when": LARGE, "mode": "observe"}, HUGE]}, []),
        ({"ask_if": [LARGE, HUGE], "approval_may_vary": ["n"], "mode": "observe"}, []),
    ],
)
def test_what_is_listed(entry, idle):
    policy = loaded(one_agent({"name": "get", "action": "allow", **entry}, claims={"risky": {}}))
    findings = check(policy, datetime.now(UTC)).findings
    assert [each.summary.split("`")[1] for each in findings] == idle


@pytest.mark.parametrize(
    ("condition", "verdict"),
    [
        ("last.verify().result == 'ok'", "none"),
        ("done.verify()[-1].result == 'ok'", "none"),
        ("done.verify().since(started.amend())", "none"),
        ("'send' in session.goal", "none"),
        ("'send' in session.goal or sha256(args.s) == 'abc'", "possible"),
        ({"when": "done.verify()", "mode": "observe"}, "confirmed"),
    ],
)
def test_what_guards_a_write(condition, verdict):
    entry = {"name": "send", "action": "allow", "preconditions": [condition]}
    others = ({"name": name, "action": "allow"} for name in ("verify", "amend"))
    assert check(loaded(one_agent(entry, *others)), datetime.now(UTC)).verdict == verdict
