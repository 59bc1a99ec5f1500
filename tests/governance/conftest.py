import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.governance.support import SHOP


@pytest.fixture
def policy(tmp_path):
    (file := tmp_path / "policy.yaml").write_text(SHOP)
    return file


@pytest.fixture(params=["memory", "sqlite"])
def any_store(request, tmp_path):
    return (
        "memory" if request.param == "memory" else f"sqlite:///{tmp_path}/g.db?synchronous=normal"
    )


@pytest.fixture
def service():
    """Answers every request with its `status` and `body`, and lists them in `seen`."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            server.seen.append((self.command, self.headers))
            status, body = server.status, server.body.encode()
            self.send_response(status)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.body, server.seen = 200, "", []
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
