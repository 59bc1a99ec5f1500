"""The stdio proxy as a process, before a server that shows exactly what it was sent."""

import json
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from guard import GuardError
from guard.cli import main
from guard.integrations.mcp.frames import MAX_CLIENT_BYTES, read_from_client
from guard.integrations.mcp.listing import list_tools
from tests.mcp_gate.support import PATIENCE, Place, is_running

ECHO = """
import json, sys
print("a banner on the wrong stream", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    result = {"got": line}
    if message.get("method") == "server/discover":
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601}}))
    elif "id" in message:
        if message.get("method") == "tools/list":
            result = {"tools": [{"name": "slow", "inputSchema": {"properties": {"cc": {}}}}]}
            result["tools"][0]["inputSchema"]["additionalProperties"] = True
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}))
    sys.stdout.flush()
    print("ECHO", line, file=sys.stderr)
"""
STUBBORN = """
import json, os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(200)"])
pids = [os.getpid(), helper.pid]
print(json.dumps({"jsonrpc": "2.0", "method": "up", "params": pids}), flush=True)
time.sleep(200)
"""
CALL = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":%s}'
REFUSED = [
    CALL % '{"name":"wipe","name":"slow"}',
    CALL % '{"name":"slow","arguments":{"a":[{"b":1,"b":2}]}}',
    CALL % '{"name":"slow","Name":"wipe"}',
    CALL % '{"name":"slow","argumentſ":{"a":1}}',
    CALL % '{"name":"slow","arguments":{"a":[{"path":1,"PATH":2}]}}',
    CALL % '{"name":"slow","arguments":"{}"}',
    CALL % '{"name":"slow","arguments":{"a":NaN}}',
    CALL % '{"name":["slow"]}',
    CALL % '["slow"]',
    CALL % '{"name\\u0000":"wipe","name":"slow"}',
    CALL % '{"name":"slow\\u0000"}',
    CALL % '{"name":"slow "}',
    CALL % '{"name":"slow","arguments":{"a\\u0000":1}}',
    CALL % '{"name":"slow","arguments":{"a":[99.999999999999999999]}}',
    CALL % '{"name":"slow","arguments":{"a":1e-400}}',
    '{"jsonrpc":"2.0","id":1,"method\\u0000":"tools/call","method":"ping"}',
    CALL % ('{"name":"slow","arguments":{"a":"%s"}}' % ("x" * 2 * MAX_CLIENT_BYTES)),
    CALL % ("[" * 100_000),
    "[%s]" % (CALL % '{"name":"slow"}'),
    '{"jsonrpc":"2.0","method":"tools/call","params":{"name":"slow"}}',
    '{"jsonrpc":"2.0","method":"resources/read","params":{"uri":"a:b"}}',
    '{"jsonrpc":"2.0","id":1,"method":"Resources/Read","params":{"uri":"a:b"}}',
    '{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"a:b","URI":"a:c"}}',
    '{"jsonrpc":"2.0","id":1,"method":"resources/read","params":["a:b"]}',
    '{"jsonrpc":"2.0","id":null,"method":"tools/call","params":{"name":"slow"}}',
    '{"jsonrpc":"2.0","id":1,"method":"Tools/Call","params":{"name":"wipe"}}',
    '{"jsonrpc":"2.0","id":1,"method":"ping","METHOD":"tools/call","params":{"name":"wipe"}}',
    '{"jsonrpc":"2.0","id":1,"result":{},"Method":"tools/call","params":{"name":"wipe"}}',
    '{"jsonrpc":"2.0","id":1,"method":["tools/call"],"params":{"name":"wipe"}}',
    '{"jsonrpc":"2.0","id":1,"method":"ping"}{"jsonrpc":"2.0","id":2,"method":"ping"}',
]


def run(place, lines):
    command = place.proxy("--", sys.executable, "-c", ECHO)
    done = subprocess.run(command, input=lines.encode(), capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr.decode()


def test_what_might_be_read_in_two_ways_is_refused(place):
    answers, log = run(place, "\n".join(REFUSED))
    assert ["error" in each for each in answers] == [True] * len(REFUSED)
    assert answers[0]["id"] == 1
    assert "ECHO" not in log
    assert place.calls() == []


def test_messages_arrive_as_written_on_one_line(place):
    arguments = '{"z": [1.10, 3.14159265358979323846], "a": 1e2, "é": "\\u00e9"}'
    call = CALL % f'{{ "arguments": {arguments}, "name": "slow" }}'
    nested = '{"jsonrpc":"2.0","id":"b","method":"ping","params":\r%s\r}' % (CALL % "{}")
    answers, log = run(place, f"\ufeff{call}\r\n\r\n{nested}")
    got = {each["id"]: each["result"]["got"] for each in answers}
    assert got == {1: call + "\n", "b": nested.replace("\r", " ") + "\n"}
    assert "a banner on the wrong stream" in log


def test_names_that_the_server_lacks_are_logged_once(tmp_path):
    entries = "[{name: slow, action: allow, redact: [ccc]}, {name: slwo, action: deny}"
    entries += ", {name: resources/read, action: allow}]"
    place = Place(tmp_path, f'agents: [{{id: "*", tools: {entries}}}]')
    lists = (json.dumps({"jsonrpc": "2.0", "id": n, "method": "tools/list"}) for n in (1, 2))
    answers, log = run(place, "\n".join(lists))
    assert [len(each["result"]["tools"]) for each in answers] == [1, 1]
    assert log.count("no listed tool is named 'slwo' hint: did you mean 'slow'?") == 1
    assert "resources/read" not in log
    assert log.count("'slow' has no argument 'ccc'") == 1


def test_the_server_inherits_none_of_the_gates_secrets(place, monkeypatch):
    for name in ("SEALGUARD_TOKEN", "SEALGUARD_MCP_TOKEN", "SEALGUARD_STORE", "SHOP_KEY"):
        monkeypatch.setenv(name, "secret")
    script = "import os, sys; print(*os.environ, file=sys.stderr); sys.stdin.read()"
    command = place.proxy("--", sys.executable, "-c", script)
    log = subprocess.run(command, input=b"", capture_output=True, timeout=PATIENCE).stderr
    assert (b"SHOP_KEY" in log, b"SEALGUARD_" in log) == (True, False)


def test_no_kind_of_line_end_reaches_the_server():
    note = "a\x85b\u2028c\\\u2029d"
    sent = json.dumps({"jsonrpc": "2.0", "method": note[0], "params": [note]}, ensure_ascii=False)
    [line] = read_from_client(sent.encode()).line().decode().splitlines()
    assert json.loads(line)["params"] == [note]


@pytest.mark.parametrize("ending", ["end of input", "signal"])
def test_a_stubborn_child_is_ended_with_its_own_children(place, ending):
    command = place.proxy("--", sys.executable, "-c", STUBBORN)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
        pids = json.loads(proxy.stdout.readline())["params"]
        proxy.send_signal(signal.SIGTERM) if ending == "signal" else proxy.stdin.close()
        assert proxy.wait(PATIENCE) == 0
    assert not any(map(is_running, pids))


def test_the_proxy_ends_with_its_server_and_needs_no_extra(place):
    hidden = "import sys; sys.modules.update(dict.fromkeys(['mcp', 'starlette', 'uvicorn']))"
    program = [sys.executable, "-c", f"{hidden}; from guard.cli import main; main()"]
    command = [*program, "mcp", "proxy", *place.options, "--", sys.executable, "-c", ""]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as proxy:
        assert (proxy.wait(PATIENCE), proxy.stderr.read()) == (2, b"Error: the server has ended\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give the server's command"),
        (["--upstream", "http://127.0.0.1/", "--", "cat"], "give the server's command"),
        (["--upstream", "127.0.0.1"], "starts with http://"),
        (["--upstream", "http://127.0.0.1/", "--header", "a: b\r\nc: d"], "'NAME: VALUE'"),
        (["--", "no-such-program-here"], "there is no program"),
        (["--goal", "a", "--seal", "b", "--", "cat"], "not both"),
        (["--seal", "b", "--", "cat"], "neither a file nor a seal"),
        (["--listen", "0.0.0.0:0", "--", "cat"], "needs --token"),
        (["--listen", "99999", "--", "cat"], "PORT or HOST:PORT"),
    ],
)
def test_mistakes_on_the_command_line(place, arguments, message):
    result = CliRunner().invoke(main, ["mcp", "proxy", *place.options, *arguments])
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_listing_tools_in_both_eras(place):
    assert [tool["name"] for tool in list_tools(place.shop)][1:4] == ["wipe", "erase", "pay"]
    assert [tool["name"] for tool in list_tools([sys.executable, "-c", ECHO])] == ["slow"]


@pytest.mark.parametrize(
    ("program", "seconds", "message"),
    [("", PATIENCE, "ended"), ("import sys; sys.stdin.read()", 0.2, "within 0.2 seconds")],
)
def test_listing_a_server_that_gives_no_list(program, seconds, message):
    with pytest.raises(GuardError, match=message):
        list_tools([sys.executable, "-c", program], seconds)
