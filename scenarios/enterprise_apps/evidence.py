"""Answers the gate's questions from the records. It takes a free port, and prints its address."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import records


def manages(manager, person):
    found = records.run("SELECT 1 FROM staff WHERE manager = ? AND name = ?", manager, person)
    yield {"polarity": "+" if found else "-"}


def invoice(id):
    for row in records.run("SELECT amount, account FROM invoices WHERE id = ?", id):
        yield {"value": row}


def dataset(name):
    for row in records.run("SELECT owner, on_hold FROM datasets WHERE name = ?", name):
        yield {"value": {"owner": row["owner"], "on_hold": bool(row["on_hold"])}}


PREDICATES = {"manages": manages, "invoice": invoice, "dataset": dataset}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # A look-up that raises ends the exchange, so a failure is never taken for "nothing found".
        claims = [
            {**literal, **found, "status": "verified", "source": "back-office"}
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
