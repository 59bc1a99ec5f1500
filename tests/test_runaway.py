"""Input past each limit is refused, in a process with little memory and little time to spend."""

import json
import subprocess
import sys

import pytest

from tests.policy.support import policy, verified

resource = pytest.importorskip("resource", reason="the caps need POSIX")

MEMORY_BYTES, CPU_SECONDS = 1024**3, 30
ANYTHING = {"name": "t", "action": "allow"}


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def check(folder, source, line=""):
    (folder / "policy.yaml").write_text(source if isinstance(source, str) else json.dumps(source))
    command = [sys.executable, "-m", "guard", "check", "--policy", folder / "policy.yaml"]
    return subprocess.run(command, input=line, text=True, capture_output=True, preexec_fn=capped)


def needing(condition, **keys):
    return policy({**ANYTHING, "preconditions": [condition]}, **keys)


def call(arguments="{}", claims=()):
    return f'{{"tool": "t", "arguments": {arguments}, "claims": {json.dumps(claims)}}}\n'


def edges(count):
    return [verified("edge", a, b) for a in range(count) for b in range(count)]


def constrained(kind, **keys):
    return policy({**ANYTHING, "constraints": {kind: keys}})


JOIN = {"premises": [f"edge(V{n}, V{n + 1})" for n in range(8)], "conclusion": "far(V0, V8)"}
CLOSURE = [
    {"premises": ["edge(A, B)"], "conclusion": "path(A, B)"},
    {"premises": ["path(A, B)", "path(B, C)"], "conclusion": "path(A, C)"},
]
CALLS = {
    "size": lambda: (policy(ANYTHING), call(f'{{"a": "{"x" * 50_000_000}"}}')),
    "nesting": lambda: (policy(ANYTHING), call(f'{{"a": {"[" * 10**6}{"]" * 10**6}}}')),
    "long number": lambda: (policy(ANYTHING), call(f'{{"a": {"9" * 3_000_000}}}')),
    "long exponent": lambda: (needing("args.a + 1 > 0"), call('{"a": 1e999999999}')),
    "comprehensions": lambda: (
        needing("all(a + b + c >= 0 for a in args.xs for b in args.xs for c in args.xs)"),
        call(json.dumps({"xs": list(range(10_000))})),
    ),
    "claims in comprehensions": lambda: (
        needing("all(p(a, b) for a in args.xs for b in args.xs)"),
        call(json.dumps({"xs": list(range(10_000))})),
    ),
    "a wide join": lambda: (needing("far(0, 1)", rules=[JOIN]), call(claims=edges(40))),
    "a dense closure": lambda: (needing("path(0, 1)", rules=CLOSURE), call(claims=edges(230))),
}
PARSED = {
    "sql": (constrained("sql", verbs=["SELECT"]), "query", f"SELECT {'(' * 10**6}1{')' * 10**6}"),
    "shell": (constrained("shell", commands=["ls"]), "command", f"{'$(' * 10**6}ls{')' * 10**6}"),
}
LAUGHS = "".join(f"  a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
POLICIES = {
    "size": lambda: (f"# {'x' * 50_000_000}\nversion: 1", "larger than"),
    "aliases": lambda: (f"define:\n  a0: &a0 [x]\n{LAUGHS}", "alias"),
    "nesting": lambda: (f"agents: {'[' * 10**6}{']' * 10**6}", "nest"),
    "long number": lambda: (f"version: {'9' * 3_000_000}", "digits"),
    "nested condition": lambda: (needing(f"{'(' * 10**5}p{')' * 10**5}"), "nested"),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_runaway_call_steps_up_and_the_stream_goes_on(name, tmp_path):
    source, line = CALLS[name]()
    done = check(tmp_path, source, line + '{"tool": "other"}\n')
    reasons = [json.loads(each)["reason"] for each in done.stdout.splitlines()]
    assert reasons == ["limit_reached", "unknown_tool"], done.stderr


@pytest.mark.parametrize("kind", PARSED)
def test_runaway_text_breaks_its_constraint(kind, tmp_path):
    source, argument, text = PARSED[kind]
    done = check(tmp_path, source, call(json.dumps({argument: text})))
    assert json.loads(done.stdout)["reason"] == "constraint_violated"


@pytest.mark.parametrize("name", POLICIES)
def test_a_runaway_policy_is_refused(name, tmp_path):
    source, cause = POLICIES[name]()
    done = check(tmp_path, source)
    assert done.returncode == 2
    assert cause in done.stderr
    assert len(done.stderr) < 2000
