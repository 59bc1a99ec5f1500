"""Drives the tests' own copies of Claude Code and Codex with a scripted model on loopback."""

import json
import os
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.conftest import missing_server

_PACKAGES = Path(__file__).parents[2] / ".tools/coding-agents/node_modules"
_PROGRAMS = {
    "claude": "@anthropic-ai/claude-agent-sdk-*/claude",
    "codex": "@openai/codex-*/vendor/*/bin/codex",
}
_CODEX_CONFIG = """
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = {{ plugins = false, apps = false }}
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "DUMMY_KEY"
wire_api = "responses"
[projects.{project}]
trust_level = "trusted"
"""


class Agent:
    """One program, with a home and a project of its own and nothing of this environment."""

    def __init__(self, host, folder):
        found = sorted(_PACKAGES.glob(_PROGRAMS[host]))
        if not found:
            missing_server("run tests/integration/setup_hooks.sh")
        self.host, self.program = host, found[0]
        self.home, self.project = folder / "home", folder / "it's a project"
        for each in (self.home / ".codex", self.home / "tmp", self.project):
            each.mkdir(parents=True)
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(self.home / "tmp"),
            "PATH": os.defpath,
            "SHELL": shutil.which("bash", path=os.defpath),
        }
        self.prompts, self.sandbox = [], "danger-full-access"

    def shell(self, command):
        if self.host == "claude":
            return "Bash", {"command": command}
        return "exec_command", {"cmd": command, "login": False}

    def run(self, prompt, calls, *options, answers=None):
        """The model makes these calls, one a turn. Returns what it was told of each.

        `answers` are the user's to Claude's permission prompts, in order, which `prompts` keeps.
        """
        if answers is not None:
            options += ("--input-format=stream-json", "--output-format=stream-json", "--verbose")
            options += ("--permission-prompt-tool=stdio",)
        with _model(calls) as server:
            url = f"http://127.0.0.1:{server.server_port}"
            prepare = self._claude if self.host == "claude" else self._codex
            arguments, environment = prepare(url)
            # Should the program try any other host, the request ends at the scripted model.
            proxy = {"HTTPS_PROXY": url, "HTTP_PROXY": url, "NO_PROXY": "127.0.0.1"}
            with subprocess.Popen(
                [self.program, *arguments, *options],
                cwd=self.project,
                env=self.environment | environment | proxy,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            ) as process:
                (watchdog := threading.Timer(300, process.kill)).start()
                try:
                    if answers is not None:
                        self.prompts = list(_converse(process, prompt, iter(answers)))
                    self.output = process.communicate(
                        prompt if answers is None else None, timeout=300
                    )[0]
                finally:
                    watchdog.cancel()
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        return server.told

    def _claude(self, url):
        return ["--print", "--permission-mode", "default"], {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def _codex(self, url):
        config = _CODEX_CONFIG.format(url=url, project=json.dumps(str(self.project)))
        (self.home / ".codex/config.toml").write_text(config)
        # With the program's own sandbox off, only the hook can be what stops a command.
        arguments = ["exec", "--skip-git-repo-check", "--sandbox", self.sandbox]
        return [*arguments, "--dangerously-bypass-hook-trust"], {"DUMMY_KEY": "dummy"}


def _converse(process, prompt, answers):
    def send(**message):
        print(json.dumps(message), file=process.stdin, flush=True)

    send(type="user", message={"role": "user", "content": prompt})
    for message in (json.loads(line) for line in process.stdout if line.startswith("{")):
        if message["type"] == "result":
            return
        if message["type"] == "control_request":
            yield message["request"]["input"]
            yes = {"behavior": "allow", "updatedInput": message["request"]["input"]}
            answer = yes if next(answers, False) else {"behavior": "deny", "message": "No."}
            response = {"subtype": "success", "request_id": message["request_id"]}
            send(type="control_response", response={**response, "response": answer})


@contextmanager
def _model(calls):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as server:
        server.calls, server.told = calls, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = self.path.partition("?")[0]
        if route not in ("/v1/messages", "/v1/responses"):
            self.send_error(404)
            return
        events = self._messages(request) if route == "/v1/messages" else self._responses(request)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass

    def _next_call(self, request, told):
        if not request.get("tools"):
            return None
        self.server.told = [each if isinstance(each, str) else json.dumps(each) for each in told]
        return next(iter(self.server.calls[len(told) :]), None)

    def _messages(self, request):
        contents = (each["content"] for each in request["messages"])
        blocks = [block for each in contents if isinstance(each, list) for block in each]
        told = [each["content"] for each in blocks if each["type"] == "tool_result"]
        if call := self._next_call(request, told):
            block = {"type": "tool_use", "id": f"toolu_{len(told)}", "name": call[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(told)}", "type": "message", "role": "assistant", "content": []}
        stop = {"stop_reason": "tool_use" if call else "end_turn"}
        return [
            {"type": "message_start", "message": message | {"model": "scripted", "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]

    def _responses(self, request):
        told = [each["output"] for each in request["input"] if "output" in each]
        if not (call := self._next_call(request, told)):
            content = [{"type": "output_text", "text": "Done."}]
            item = {"type": "message", "role": "assistant", "content": content}
        elif isinstance(call[1], str):
            item = {"type": "custom_tool_call", "input": call[1]}
        else:
            item = {"type": "function_call", "arguments": json.dumps(call[1])}
        if call:
            item |= {"name": call[0], "call_id": f"call_{len(told)}"}
            if call[0].startswith("mcp__"):
                item["namespace"], _, item["name"] = call[0].rpartition("__")
        return [
            {"type": "response.created", "response": {"id": "response"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "response"}},
        ]
