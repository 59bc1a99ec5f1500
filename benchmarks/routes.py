"""A decision whose claim comes from a route, beside the bare query. No two calls are alike.

The ratio is what the decision adds to the query, over 0.5 ms or the query's own time if that is
longer. The bare query uses the plainest driver, on a connection that stays open; async code runs it
in a thread.
"""

import asyncio
import http.client
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from typing import Any

from benchmarks.timing import Row, Times, duration, expect
from guard import Guard
from tests.store.servers import PostgreSQL

WARMING, MEASURED = 100, 1000
ORDERS = 4 * (WARMING + MEASURED)
ALLOWED_SECONDS = 0.0005
QUERY = "SELECT user_id, status, total FROM orders WHERE id = :id"
ENTRY = {
    "name": "refund",
    "action": "allow",
    "preconditions": [
        "order(args.order).user_id == user",
        "args.amount <= order(args.order).total",
    ],
}
SERVICE = """
import json, sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Orders(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1
    log_message = lambda *_: None

    def do_GET(self):
        id = int(self.path.rpartition("/")[2])
        body = json.dumps({"data": {"user_id": f"user-{id}", "status": "paid", "total": id + 0.5}})
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body.encode())

server = ThreadingHTTPServer(("127.0.0.1", 0), Orders)
print(server.server_port, flush=True)
server.serve_forever()
"""


def compare(name: str, route: dict[str, Any], query: Callable[[int], Any]) -> Iterator[Row]:
    routes = {"order": {**route, "parameters": ["id"]}}
    gate = Guard({"evidence_routes": routes, "agents": [{"id": "*", "tools": [ENTRY]}]})
    ids = iter(range(ORDERS))

    def call(id: int) -> dict[str, Any]:
        return {"tool": "refund", "arguments": {"order": id, "amount": id}, "user": f"user-{id}"}

    async def plain(bare: Times, ours: Times) -> tuple[Any, Any]:
        return bare.of(query, next(ids)), ours.of(gate.decide, **call(next(ids)))

    async def awaited(bare: Times, ours: Times) -> tuple[Any, Any]:
        found = await _timed(bare, asyncio.to_thread(query, next(ids)))
        return found, await _timed(ours, gate.adecide(**call(next(ids))))

    async def measure(pair: Callable[[Times, Times], Awaitable[tuple[Any, Any]]], door: str) -> Row:
        for count in (WARMING, MEASURED):
            bare, ours = Times(), Times()
            for _ in range(count):
                found, decision = await pair(bare, ours)
                expect(bool(found) and decision.execution_allowed, f"a refund, by {name}")
        added = ours.median - bare.median
        against = f"the bare query {bare}, so {duration(added)} more"
        ratio = added / max(ALLOWED_SECONDS, bare.median)
        return Row(f"`{door}` with a claim from {name}", str(ours), against, ratio, 1)

    with gate:
        yield asyncio.run(measure(plain, "decide"))
        yield asyncio.run(measure(awaited, "adecide"))


async def _timed(times: Times, work: Awaitable[Any]) -> Any:
    started, result = time.perf_counter(), await work
    times.append(time.perf_counter() - started)
    return result


def _fill(connection: Any) -> None:
    connection.execute(
        "CREATE TABLE orders (id int PRIMARY KEY, user_id text, status text, total decimal(9, 2))"
    )
    rows = ", ".join(f"({id}, 'user-{id}', 'paid', {id}.5)" for id in range(ORDERS))
    connection.execute(f"INSERT INTO orders VALUES {rows}")
    connection.commit()


def sqlite() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/shop.db"
        with closing(sqlite3.connect(file, check_same_thread=False)) as shop:
            _fill(shop)
            route = {"type": "sql", "url": f"sqlite:///{file}", "query": QUERY}
            yield from compare(
                "SQLite", route, lambda id: shop.execute(QUERY, {"id": id}).fetchall()
            )


def postgresql() -> Iterator[Row]:
    import psycopg

    query = QUERY.replace(":id", "%s")
    with (
        PostgreSQL.running() as server,
        psycopg.connect(url := server.new_database(), autocommit=True) as shop,
    ):
        _fill(shop)
        route = {"type": "sql", "url": url, "query": QUERY}
        yield from compare("PostgreSQL", route, lambda id: shop.execute(query, [id]).fetchall())


def rest() -> Iterator[Row]:
    def get(id: int) -> Any:
        shop.request("GET", f"/orders/{id}")
        return json.load(shop.getresponse())["data"]

    with subprocess.Popen([sys.executable, "-c", SERVICE], stdout=subprocess.PIPE) as service:
        try:
            port = int(service.stdout.readline())
            route = {
                "type": "rest",
                "url": f"http://127.0.0.1:{port}/orders/{{id}}",
                "value": "$.data",
            }
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as shop:
                yield from compare("REST", route, get)
        finally:
            service.kill()


def run() -> Iterator[Row]:
    yield from sqlite()
    if PostgreSQL.programs:
        yield from postgresql()
    else:
        print("Skipped the route to PostgreSQL: it is not installed.", file=sys.stderr)
    yield from rest()
