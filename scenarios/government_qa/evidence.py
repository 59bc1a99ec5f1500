"""Answers the gate's questions from the records. It takes a free port, and prints its address."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import records


def notice(id):
    for row in records.run("SELECT publisher, starts, ends, text FROM notices WHERE id = ?", id):
        yield {"value": row}


def owns(resident, id):
    """Yes or no, so that a file's contents and its real owner stay out of the audit log."""
    found = records.run("SELECT 1 FROM files WHERE owner = ? AND id = ?", resident, id)
    yield {"polarity": "+" if found else "-"}


def identity_verified(resident):
    """It says when. How recent that must be is for the policy to say."""
    query = "SELECT at FROM identity_checks WHERE resident = ? ORDER BY at DESC LIMIT 1"
    for row in records.run(query, resident):
        yield {"observed_at": row["at"].replace(" ", "T") + "Z"}


PREDICATES = {"notice": notice, "owns": owns, "identity_verified": identity_verified}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # A look-up that raises ends the exchange, so a failure is never taken for "nothing found".
        claims = [
            {**literal, **found, "status": "verified", "source": "town-registry"}
            for literal in request["literals"]
            for found in PREDICATES[literal["predicate"]](*literal["arguments"])
        ]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"claims": claims}).encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    records.run("SELECT 1")  # Creates the sample before two requests can race to.
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}/", flush=True)
    server.serve_forever()
