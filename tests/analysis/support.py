"""Small random policies, and helpers that put an analysis's answer to a real gate."""

from copy import deepcopy

from guard import Guard
from guard.analysis.answer import scenario_text
from guard.testing.load import load_suite
from guard.testing.run import run_case
from worldstate_providers.exact import dumps

TOOLS = ("look", "note", "send")
RANK = {"deny": 0, "step_up": 1, "allow": 2}

CALL_TESTS = (
    *(f"args.n {symbol} {n}" for symbol in ("<", "<=", ">", "==", "!=") for n in (1, 2)),
    'args.s == "a"',
    'args.s in ["a", "ab"]',
    'args.s not in ["b"]',
    'args.s.startswith("a")',
    "args.n + 1 > 2",
    "len(args.s) > args.n",
    "all(x > 1 for x in args.xs)",
    "any(x == 2 for x in args.xs if x > 0)",
    "p",
    "q(args.s)",
    "r",
)
SESSION_TESTS = (
    'session.saw("red")',
    'session.saw("blue")',
    *(f"done.{tool}()" for tool in TOOLS),
    "done.look(n=args.n)",
    "len(started.note()) >= 2",
    "trusted(args.n)",
    "args.n > 1",
    "args.n <= 1",
    "p",
)
KINDS = ("preconditions", "forbid_if", "ask_if")


def loaded(policy):
    return Guard(policy, store="memory")._core.policy


def one_agent(*tools, **top):
    return {**top, "agents": [{"id": "bot", "tools": list(tools)}]}


def condition(random, tests, depth=2):
    roll = random.random() if depth else 1
    if roll < 0.15:
        return f"not ({condition(random, tests, depth - 1)})"
    if roll < 0.45:
        left, right = (condition(random, tests, depth - 1) for _ in "ab")
        return f"({left}) {random.choice(['and', 'or'])} ({right})"
    return random.choice(tests)


def add_glob(random, entry, glob):
    entry |= {"argument": "s", random.choice(["allow", "deny", "ask"]): glob}
    if "allow" in entry and entry.get("action") == "allow":
        del entry["action"]


def call_policy(random):
    """Two entries that bear on `send`, with conditions on one call."""
    entries = [{"name": "send", "action": random.choice(["allow"] * 4 + ["ask"])}, {"name": "s*"}]
    for entry in entries:
        for kind in KINDS:
            if random.random() < 0.4:
                entry[kind] = [condition(random, CALL_TESTS)]
    if random.random() < 0.3:
        add_glob(random, entries[0], "a*")
    if random.random() < 0.2:
        entries[0]["spend"] = {"pot": "args.n"}
    rules = [{"premises": ["p", 'q("a")'], "conclusion": "r"}] * (random.random() < 0.5)
    claims = {name: {} for name in "pqr"}
    return one_agent(*entries, claims=claims, rules=rules, budgets={"pot": {"limit": 2}})


def edited(random, policy):
    """With one small change, which may loosen it, tighten it, or do neither."""
    policy = deepcopy(policy)
    entries = policy["agents"][0]["tools"]
    entry, kind = random.choice(entries), random.choice(KINDS)
    written = [each[key] for each in entries for key in KINDS if key in each]
    match random.randrange(9):
        case 0 | 1 if written:
            held = random.choice(written)
            held[0] = f"({held[0]}) {random.choice(['and', 'or'])} {random.choice(CALL_TESTS)}"
        case 2 | 3 if written:
            held = random.choice(written)
            swap = random.choice([("1", "2"), ("2", "1"), ("<=", "<"), ("and", "or"), ("ab", "b")])
            held[0] = held[0].replace(*swap, 1)
        case 4 if written:
            random.choice(written).clear()
        case 5:
            policy["rules"] = [] if policy["rules"] else [{"premises": ["p"], "conclusion": "r"}]
        case 6:
            policy["budgets"]["pot"]["limit"] = random.choice([1, 3])
        case 7:
            add_glob(random, entry, "a")
        case _:
            entry.setdefault(kind, []).append(condition(random, CALL_TESTS))
    return policy


def session_policy(random):
    """Three tools whose conditions read what the others leave behind."""
    entries = [{"name": tool, "action": "allow"} for tool in TOOLS]
    for entry in entries:
        for kind, odds in zip(
            KINDS, (0.9 if entry["name"] == "send" else 0.4, 0.4, 0.1), strict=True
        ):
            if random.random() < odds:
                entry[kind] = [condition(random, SESSION_TESTS, 1)]
        if random.random() < 0.3:
            entry["spend"] = {"pot": random.choice(["1", "args.n"])}
    entries[0]["returns"] = {"labels": ["red"], "trusted": ["$.id"]}
    random.choice(entries[1:])["returns"] = {"labels": ["blue"]}
    return one_agent(*entries, claims={"p": {}}, budgets={"pot": {"limit": random.choice([2, 3])}})


def replayed(witness, policy, folder):
    """What `guard test` makes of a witness's file, under a policy."""
    (folder / "policy.yaml").write_text(policy if isinstance(policy, str) else dumps(policy))
    (folder / "cases.yaml").write_text(scenario_text({"witness": witness}, "policy.yaml"), "utf-8")
    suite = load_suite(folder / "cases.yaml")
    return run_case(suite, suite.cases[0], to_the_end=True)


def assert_more_lenient(witness, old, new, folder):
    after, before = (replayed(witness, each, folder) for each in (new, old))
    assert not after.mismatches
    assert len(before.decisions) == len(witness.calls)
    was, now = (each.decisions[-1] for each in (before, after))
    assert (was.decision, was.reason) == witness.old
    is_now_approvable = (was.decision, now.reason) == ("step_up", "approval_required")
    assert RANK[now.decision] > RANK[was.decision] or (
        is_now_approvable and was.reason != now.reason
    )
