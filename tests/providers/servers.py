"""A real HTTP server on loopback whose every byte a test can script."""

import contextlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from worldstate_providers import exact

PATIENCE = 30
"""Seconds after which a test that would hang fails instead."""


def verified(predicate, *arguments, **more):
    return {"predicate": predicate, "arguments": list(arguments), "status": "verified", **more}


class Server(ThreadingHTTPServer):
    """`respond(exchange)` returns a reply to send with status 200, or writes its own."""

    request_queue_size = 256

    def __init__(self, respond, tls=None):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.respond, self.tls = respond, tls
        self.requests, self.connections = [], []
        self.stopping = threading.Event()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/evidence"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def finish_request(self, connection, address):
        with contextlib.suppress(OSError):
            if self.tls:
                connection = self.tls.wrap_socket(connection, server_side=True)
            self.connections.append(connection)
            with connection:
                super().finish_request(connection, address)

    def hang_up(self):
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def stop(self):
        self.stopping.set()
        self.shutdown()
        self.hang_up()
        self.server_close()


class Request:
    def __init__(self, exchange):
        self.path, self.headers, self.peer = (
            exchange.path,
            exchange.headers,
            exchange.client_address,
        )
        self.raw, self.body = exchange.raw, exchange.body


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.raw = self.body = None
        self._answer()

    def do_POST(self):
        self.raw = self.rfile.read(int(self.headers["Content-Length"]))
        self.body = exact.loads(self.raw)
        self._answer()

    def _answer(self):
        self.server.requests.append(Request(self))
        if (reply := self.server.respond(self)) is not None:
            self.send(reply)

    def send(self, reply, status=200, **headers):
        body = reply if isinstance(reply, bytes) else exact.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def send_raw(self, data):
        self.close_connection = True
        self.wfile.write(data)

    def drip(self, start, piece):
        """Never pauses for long, and never finishes."""
        self.send_raw(start)
        while not self.server.stopping.wait(0.02):
            self.wfile.write(piece)

    def stall(self):
        self.server.stopping.wait(PATIENCE)
        self.close_connection = True

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def servers():
    started = []

    def start(respond=lambda _: {"claims": []}, tls=None):
        started.append(Server(respond, tls))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@contextlib.contextmanager
def refusing_url():
    """A port that is held, so that nobody else can listen on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/evidence"
