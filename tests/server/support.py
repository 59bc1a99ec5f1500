"""Real `guard serve` processes on loopback, and an evidence route that answers when told to."""

import http.client
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

HOST = "the-hosts-token"
TOKENS = """
tokens:
  - {name: backend, token: backend-0123456789, roles: [host]}
  - {name: maria, token: maria-0123456789ab, roles: [approver], business_roles: [manager]}
  - {name: ivo, token: ivo-0123456789abcd, roles: [approver], business_roles: [intern]}
  - {name: ann, token: ann-0123456789abcd, roles: [approver], business_roles: [manager]}
  - {name: audit, token: audit-0123456789ab, roles: [auditor]}
  - {name: ops, token: ops-0123456789abcd, roles: [Admin]}
"""
BACKEND, MANAGER, INTERN = "backend-0123456789", "maria-0123456789ab", "ivo-0123456789abcd"
ANN, AUDITOR, ADMIN = "ann-0123456789abcd", "audit-0123456789ab", "ops-0123456789abcd"
POLICY = """
world_state:
  claims:
    - {predicate: order, arguments: ["17"], value: {total: 4321, owner: zelda}, status: verified}
claims: {order: {}, authenticated: {}, cleared: {}}
budgets:
  pot: {limit: 100, per: [args.pot]}
agents:
  - id: support
    spiffe_id: spiffe://shop.example/ns/prod/support
    tools:
      - {name: read, action: allow}
      - {name: secure, action: allow, preconditions: [authenticated]}
      - {name: pay, action: allow, spend: {pot: args.amount}}
      - {name: wire, action: ask, approvers: [manager]}
      - {name: mine, action: allow, preconditions: [user == "ann"]}
      - {name: exact, action: allow, preconditions: [args.a + args.b == 0.3]}
      - name: refund
        action: allow
        preconditions:
          - args.amount <= order(args.order).total
          - cleared(order(args.order).owner)
  - id: billing
    tools:
      - {name: invoice, action: allow}
"""


class Server:
    def __init__(self, folder, *options, policy=POLICY, store=None, token=HOST, verify=True):
        if isinstance(policy, str):
            (folder / "policy.yaml").write_text(policy)
            policy = folder / "policy.yaml"
        (folder / "tokens.yaml").write_text(TOKENS)
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SEALGUARD_")}
        self.process = subprocess.Popen(
            [
                *(sys.executable, "-m", "guard", "serve", "--port", "0", "--policy", policy),
                *("--store", store or f"sqlite:///{folder}/guard.db?synchronous=normal"),
                *("--tokens", folder / "tokens.yaml", *options),
            ],
            env=environment | ({"SEALGUARD_TOKEN": token} if token else {}),
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.token = token or self.process.stdout.readline().split()[-1]
        line = self.process.stdout.readline()
        assert line.startswith("Listening on "), "the server did not start"
        self.url = line.split()[-1]
        self.port = int(self.url.rpartition(":")[2])
        limits = httpx.Limits(max_connections=None, keepalive_expiry=1)
        self.client = httpx.Client(
            base_url=self.url, timeout=120, trust_env=False, verify=verify, limits=limits
        )

    def post(self, path, body=None, token=None, headers=(), **options):
        path = path if path.startswith("/") else f"/v1/{path}"
        sent = {"Authorization": f"Bearer {token or self.token}", **dict(headers)}
        return self.client.post(path, json=body, headers=sent, **options)

    def ask(self, path, body=None, token=None, **options):
        response = self.post(path, body, token, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def send(self, body):
        """Returns once the request is on its way. `answer_on` waits for the answer."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        headers = {"Authorization": f"Bearer {self.token}"}
        connection.request("POST", "/authorize", json.dumps(body), headers)
        return connection

    def agent(self, **session):
        return self.ask("open_session", {"agent_id": "support", "user": "ann", **session})["token"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.stdout.close()


def answer_on(connection):
    with closing(connection):
        return json.load(connection.getresponse())


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


@contextmanager
def held_route():
    """Yields a policy, a semaphore that counts the routes' requests, and the event they await."""
    arrived, release = threading.Semaphore(0), threading.Event()

    class Route(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            arrived.release()
            release.wait(120)
            reply = json.dumps({"claims": [{"predicate": self.path[1:], "status": "verified"}]})
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply.encode())

        def log_message(self, *_):
            pass

    class Listener(ThreadingHTTPServer):
        request_queue_size = 128

    with Listener(("127.0.0.1", 0), Route) as route:
        threading.Thread(target=route.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{route.server_port}"
        policy = f"""
evidence_routes:
  checked: {{type: http, endpoint: "{url}/checked", timeout_seconds: 60}}
  vetted: {{type: http, endpoint: "{url}/vetted", timeout_seconds: 60}}
budgets:
  pot: {{limit: 1}}
agents:
  - id: "*"
    tools:
      - {{name: quick, action: allow}}
      - {{name: slow, action: allow, preconditions: [checked]}}
      - {{name: slow_too, action: allow, preconditions: [vetted]}}
      - {{name: slow_pay, action: allow, preconditions: [checked], spend: {{pot: 1}}}}
"""
        try:
            yield policy, arrived, release
        finally:
            release.set()
            route.shutdown()
