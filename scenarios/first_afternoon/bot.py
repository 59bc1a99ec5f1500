"""The managers' chat bot. It shows webhooks, or with ID NAME yes|no [NOTE] relays an answer."""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from host import ask
from standardwebhooks import Webhook, WebhookVerificationError


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        try:
            event = Webhook(os.environ["WEBHOOK_SECRET"]).verify(body, dict(self.headers))
        except WebhookVerificationError:
            return self.send_error(401)
        it = event["data"]
        if event["type"] == "approval.requested" and it["outstanding"]["roles"]:
            call = f"{it['tool']} {it['arguments']} for {it['user']}"
            print(f"{it['id']} #managers: {call}? {it['console_url']}", flush=True)
        self.send_response(204)
        return self.end_headers()

    def log_message(self, *_):
        pass


if sys.argv[1:]:
    id, name, word, *note = sys.argv[1:]
    answer = {"approver": name, "roles": ["manager"], "granted": word == "yes"}
    ask("approve", "BOT_TOKEN", approval_id=id, note=" ".join(note) or None, **answer)
else:
    server = HTTPServer(("127.0.0.1", 0), Receiver)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
