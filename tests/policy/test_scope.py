import pytest

from guard import Guard
from tests.policy.support import policy, problems, verified

ALLOW, ASK, DENY = {"action": "allow"}, {"action": "ask"}, {"action": "deny"}


def reason(entries, text="docs/a", **keys):
    return Guard(policy(*entries, **keys)).decide("t", args_text=text).reason


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([], "unknown_tool"),
        ([ALLOW], "allowed"),
        ([ALLOW, ASK], "approval_required"),
        ([ALLOW, ASK, DENY], "forbidden"),
        ([ALLOW, {"name": "*", **DENY}], "forbidden"),
        ([{"name": "T", **ALLOW}], "unknown_tool"),
        ([{"name": "{s,t}", **ALLOW}], "allowed"),
        ([{"preconditions": ["true"]}], "unknown_tool"),
        ([ALLOW, {"name": "*", "preconditions": ["false"]}], "precondition_contradicted"),
        ([ALLOW, {"allow": "src/**"}], "out_of_scope"),
        ([ALLOW, {"ask": "src/**"}], "out_of_scope"),
        ([ALLOW, {"allow": []}], "out_of_scope"),
        ([ALLOW, {"deny": "src/**"}], "allowed"),
        ([{"deny": "src/**"}], "unknown_tool"),
        ([{"allow": "**", "ask": "docs/*", "deny": "*a"}], "forbidden"),
        ([{"allow": "**", "ask": "docs/*"}], "approval_required"),
        ([{"allow": "docs/*", **DENY}], "allowed"),
        ([{"allow": "src/*", **ASK}], "approval_required"),
        ([{"ask": "DOCS/*", **ALLOW}], "approval_required"),
        ([{"ask": "DOCS/*"}], "out_of_scope"),
        ([{"ask": "docs/*"}], "approval_required"),
    ],
)
def test_entries_apply_together_in_any_order(entries, expected):
    assert reason(entries) == reason(entries[::-1]) == expected


@pytest.mark.parametrize(
    ("default", "entries", "expected"),
    [
        ("deny", [], "unknown_tool"),
        ("ask", [], "approval_required"),
        (ALLOW, [], "allowed"),
        (ALLOW, [DENY], "forbidden"),
        (ALLOW, [{"deny": "docs/*"}], "forbidden"),
        (ALLOW, [{"deny": "src/*"}], "allowed"),
        (ALLOW, [{"allow": "src/*"}], "out_of_scope"),
        (ALLOW, [{"forbid_if": ["true"]}], "forbidden"),
        (DENY, [ALLOW], "allowed"),
        ({**ALLOW, "preconditions": ["reviewed(tool)"]}, [], "precondition_not_verified"),
    ],
)
def test_default_is_for_calls_without_a_verdict(default, entries, expected):
    assert reason(entries, default=default) == expected


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ("bot-1", "allowed"),
        ("bot-9", "forbidden"),
        ("Bot-1", "unknown_agent"),
        (None, "unknown_agent"),
    ],
)
def test_agents(agent, expected):
    agents = [{"id": "bot-*"}, {"id": "bot-9", "tools": [{"name": "t", **DENY}]}]
    gate = Guard({"default": ALLOW, "agents": agents})
    assert gate.decide("t", agent_id=agent).reason == expected


@pytest.mark.parametrize(
    ("glob", "inside", "outside"),
    [
        ("docs/*", ["docs/a", "./docs/a"], ["docs/a/b", "Docs/a", "docs/..", "/docs/a"]),
        ("docs/**", ["docs/a/b", "docs/a/../b", "docs/a..b"], ["docs/../.env", "docs2/a"]),
        ("docs/**", ["docs/100%"], ["docs/..\\x", "docs/%2e%2E/x", "docs//../x", "x/../docs/a"]),
        ("**/*.md", ["a.md", "a/b/c.md"], ["../a.md", "a.md\n", "amd"]),
        ("*.md", ["./a.md"], ["./a/b.md"]),
        ("git *", ["git log"], ["./git log"]),
        ("ls", ["ls"], ["./ls"]),
        ("./**", ["a/b", "./a"], ["/etc/a", "../a", "a/../../b", "~/a", "C:\\a", "file:///a"]),
        ("./run", ["./run"], ["../run"]),
        ("/srv/**", ["/srv/a"], [".//srv/a"]),
        ("h://a/b/**", ["h://a/b/c?d=.."], ["h://a/b/.\t./c", "h://a/b/..?c", "h://a/b/..#"]),
        ("../shared/*", ["../shared/a"], ["../shared/../a"]),
        ("a?[0-9][!x]", ["ab1y"], ["a/1y", "ab1x", "ab1/"]),
        ("[!-a]", ["b", "5"], ["a", "-", "/"]),
        ("*.{md,txt}", ["a.txt"], ["a.py"]),
        ("a[*].(b)+", ["a*.(b)+"], ["ax.(b)+", "a*.b"]),
    ],
)
def test_allow_globs_are_strict(glob, inside, outside):
    gate = Guard(policy({"allow": glob}))
    assert [
        t for t in inside + outside if gate.decide("t", args_text=t).execution_allowed
    ] == inside


@pytest.mark.parametrize(
    ("glob", "caught", "missed"),
    [
        ("*.env", ["a/b/.ENV", ".env ", ".env/", "x\n.env", ".env/."], ["env", ".envy"]),
        ("keys/**", ["keys", "./keys/a", "x/../keys/a", "keys\\a", "keys/../a"], ["keys2"]),
        ("keys/*", [" ./keys/a", " keys\\a"], [" ./key/a"]),
        ("/etc/passwd", ["//etc//passwd", "/../etc/./passwd", "/etc%2Fpasswd"], ["/etc/p"]),
        ("caf\u00e9", ["cafe\u0301", "CAF\u00c9"], ["cafe"]),
    ],
)
def test_deny_globs_are_loose(glob, caught, missed):
    gate = Guard(policy({"deny": glob, **ALLOW}))
    assert [t for t in caught + missed if gate.decide("t", args_text=t).execution_allowed] == missed


@pytest.mark.parametrize(
    ("entry", "arguments", "expected"),
    [
        ({"allow": "docs/*"}, {"a": "docs/a", "b": [{"c": "docs/b"}], "n": 1}, "allowed"),
        ({"allow": "docs/*"}, {"a": "docs/a", "b": [{"c": "x"}]}, "out_of_scope"),
        ({"allow": "*"}, {"n": 1}, "out_of_scope"),
        ({"allow": "**"}, {}, "allowed"),
        ({"allow": "**", "deny": "x"}, {"a": "docs/a", "b": [{"c": "x"}]}, "forbidden"),
        ({"allow": "docs/*", "argument": "a"}, {"a": "docs/a", "b": "x"}, "allowed"),
        ({"allow": "docs/*", "argument": "a"}, {"b": "docs/a"}, "out_of_scope"),
        ({"allow": "docs/*", "argument": "a"}, {"a": "docs/a", "A": "x"}, "invalid_input"),
        ({"allow": "docs/*", "argument": "a"}, {"A": "docs/a"}, "out_of_scope"),
        ({"deny": "x", "argument": "a", **ALLOW}, {"A": "x"}, "forbidden"),
        ({"deny": "x", "argument": "a", "redact": ["A"], **ALLOW}, {"A": "x"}, "forbidden"),
        ({"allow": "*a" * 40 + "b"}, {"a": "a" * 100_000}, "out_of_scope"),
    ],
)
def test_the_strings_that_globs_read(entry, arguments, expected):
    assert Guard(policy(entry)).decide("t", arguments).reason == expected


@pytest.mark.parametrize("glob", ["[z-a]", "{a,{b,c}}"])
@pytest.mark.parametrize("key", ["name", "allow", "deny"])
def test_a_glob_that_could_never_match_is_refused(key, glob):
    [problem] = problems(policy({key: glob}))
    assert "not a usable glob" in problem.message


def test_a_tool_alias_is_the_same_call():
    aliases = {"a": "b", "b": "t"}
    gate = Guard(policy({"name": "a", **ALLOW, "ask_if": ['tool == "t"']}, tool_aliases=aliases))
    assert gate.decide("a").reason == "approval_required"
    assert len({gate.decide(tool).decision_hash for tool in "abt"}) == 1


@pytest.mark.parametrize("written", ["bad", "worse", "Worst"])
@pytest.mark.parametrize("claimed", ["bad", "WORSE", "worst"])
def test_a_predicate_alias_is_the_same_claim(written, claimed):
    keys = {"aliases": {"worst": "worse", "worse": "bad"}, "claims": {"bad": {}}}
    gate = Guard(policy({**ALLOW, "forbid_if": [written]}, **keys))
    assert gate.decide("t", claims=[verified(claimed)]).reason == "forbidden"
    assert gate.decide("t").reason == "allowed"
