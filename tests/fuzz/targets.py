"""What must hold for any bytes. Each target comes with inputs for a fuzzer to start from."""

import json
import posixpath
import re
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

from guard import Guard, Limits, PolicyError
from guard.integrations.mcp.frames import ProtocolError, read_from_client, read_from_server
from tests.policy.support import policy, verified

ROOT = Path(__file__).parents[2]
LIMITS = Limits(measuring_steps=20_000, walking_steps=5_000, solver_facts=2_000)
CONSTRAINED = Guard.from_file(ROOT / "tests/constraints/policy.yaml")
ARGUMENTS = {"a": "ann@example.org", "n": Decimal("1.5"), "xs": [1, "2", {"k": None}], "t": True}
CLAIMS = [verified("p"), verified("q", 1, value={"total": 3, "at": "2026-01-01T00:00:00Z"})]


def text_of(data):
    return data.decode(errors="replace")


def answer(gate, tool, arguments, **more):
    """The gate never fails on its input, and can always explain itself."""
    decision = gate.decide(tool, arguments, **more)
    assert decision.to_dict(full=True)["reason"] != "gate_error"
    return decision


def loaded(source):
    try:
        return Guard(source, limits=LIMITS, store="memory")
    except PolicyError as error:
        problems = error.problems
    assert all(each.line >= 1 and each.column >= 1 and each.message for each in problems)
    return None


def loader(data):
    # Loading these would reach for whatever file or address the fuzzer made up.
    if re.search(rb"(?i)type|endpoint|provider|\\[xu]", data):
        return
    if gate := loaded(text_of(data)):
        for agent in gate._core.policy.agents[:2]:
            for entry in agent.entries[:2]:
                answer(gate, entry.name, ARGUMENTS, agent_id=agent.id, auto_repair=False)


def conditions(data):
    entry = {"name": "t", "action": "allow", "preconditions": [text_of(data)]}
    if gate := loaded(policy(entry)):
        session = gate.session(user="ann", goal="Write to ann@example.org")
        answer(gate, "t", ARGUMENTS, session=session.id, claims=CLAIMS)


def constraints(data):
    kind, text = data[0] % 4 if data else 0, text_of(data[1:])
    tool, arguments = [
        ("sql_query", {"query": text}),
        ("http_request", {"method": "GET", "url": text}),
        ("read_file", {"path": text}),
        ("bash", {"command": text}),
    ][kind]
    if not answer(CONSTRAINED, tool, arguments).execution_allowed:
        return
    # A second reader must agree with what was let through.
    if tool == "http_request":
        host = urlsplit(text).hostname.removesuffix(".")
        is_listed = host == "api.example.com" or host.endswith(".internal.example")
        assert is_listed or not host.isascii()
    elif tool == "read_file":
        path = posixpath.normpath(posixpath.join("/srv/project", text))
        assert f"/{path.lstrip('/')}/".startswith("/srv/project/")
        assert not path.endswith("/.env")
    elif tool == "bash" and not re.search(
        r"""['"\\#`<>]|\$[{(]\(?|\b(for|if|while|until)\b""", text
    ):
        for command in filter(None, map(str.split, re.split(r"[;|&()\n]", text))):
            first = next((word for word in command if word not in ("!", "{", "}", "time")), "ls")
            assert first in ("git", "ls", "cat", "grep", "head", "wc", "echo", "npm")


def mcp(data):
    read_from_server(data)
    try:
        frame = read_from_client(data)
    except ProtocolError as error:
        frame = error.response()
    # What goes on is one line, and says what was judged.
    (line,) = frame.line().decode().splitlines()
    assert json.loads(line, parse_float=Decimal) == frame.data


def _requests():
    lines = (ROOT / "tests/constraints/cases.jsonl").read_text("utf-8").splitlines()
    kinds = {"query": b"\0", "url": b"\1", "path": b"\2", "command": b"\3"}
    found = re.findall(rf'"({"|".join(kinds)})": ?("(?:[^"\\]|\\.)*")', "\n".join(lines))
    return [kinds[name] + json.loads(text).encode() for name, text in found]


CONDITIONS = [
    "p and not q(2) or args.n * 3 / 7 >= q(1).total",
    "all(trusted(x) for x in links(args.a) if domain(x) in {'example.org'})",
    "sum(c.args.n for c in started.t(a=args.a) if c.age < hours(2)) <= max([1, 2])",
    "now - time(q(1).at) > days(1) if matches(args.a, '^a+') else like(args.get('z', ''), '*')",
    "session.saw('x') or from_goal(args.xs[1]) or len({k: 1 for k in args}) == abs(-4)",
]
CALL = {"name": "t", "arguments": {"a": [1.5, "é"]}, "_meta": {"progressToken": 1}}
MESSAGES = [{"method": "tools/call", "params": CALL}, {"method": "ping"}, {"result": {}}]

TARGETS = {
    "loader": (
        loader,
        [path.read_bytes() for path in sorted(ROOT.glob("scenarios/*/policy.yaml"))],
    ),
    "conditions": (conditions, [each.encode() for each in CONDITIONS]),
    "constraints": (constraints, _requests()),
    "mcp": (mcp, [json.dumps({"jsonrpc": "2.0", "id": 1, **each}).encode() for each in MESSAGES]),
}
