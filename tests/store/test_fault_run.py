"""Several nodes under kills, cuts, lost answers and restarts, against a serial model.

The seed fixes the calls and the faults, but not their timing. For a longer run:
FAULT_ROUNDS=200 FAULT_SEED=7 pytest tests/store/test_fault_run.py
"""

import json
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count

import httpx

from tests.audit.logs import whole_records
from tests.server.support import Server
from tests.sessions.support import policy
from tests.store.servers import Proxy
from tests.store.test_store import audit

ROUNDS, SEED = int(os.environ.get("FAULT_ROUNDS", 1)), int(os.environ.get("FAULT_SEED", 0))
NODES, CALLERS = 3, 3
FAULTS = "kill", "cut", "restart", "request", "answer", "late", "answer and cut"
EACH, SHARED = 30, 100
REFUND = {
    "name": "refund",
    "spend": {"each": "args.amount", "shared": "args.amount"},
    "forbid_if": ["started.refund(order=args.order)"],
}
BUDGETS = {
    "each": {"limit": EACH, "per": ["user"]},
    "shared": {"limit": SHARED, "per": ["args.shop"], "window": "24h"},
}


class Node:
    def __init__(self, folder, url, stack):
        self._folder, self._stack = folder, stack
        self.proxy = stack.enter_context(Proxy(url))
        self.start()

    def start(self):
        policy = self._folder / "policy.json"
        self.server = self._stack.enter_context(
            Server(self._folder, policy=policy, store=self.proxy.url)
        )


class Run:
    def __init__(self):
        self.is_over, self.numbers = threading.Event(), count()
        self.answers = {}
        """By `case_id`: the answer, and the server that gave it."""
        self.receipts = []

    def call(self, node, rng):
        while not self.is_over.wait(0.005):
            server, number = node.server, next(self.numbers)
            shop = number // 100  # So that pots keep filling up, however long the run is.
            order, amount = rng.randrange(max(0, number - 30), number + 30), rng.randint(1, 9)
            body = {"tool": "refund", "user": f"{shop}.{rng.randrange(5)}", "case_id": number}
            body["arguments"] = {"shop": shop, "order": order, "amount": amount}
            with suppress(httpx.TransportError):
                self.answers[number] = (answer := server.ask("/authorize", body)), server
                if answer["execution_allowed"] and rng.random() < 0.6:
                    status = rng.choice(["failed", "succeeded"])
                    result = {"decision_id": answer["decision_id"], "status": status}
                    if server.post("record_result", result).status_code == 200:
                        self.receipts.append(answer["decision_id"])

    def wait_for(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def go_on(self, node):
        """Until the node has decided some more."""
        start = max(self.answers, default=0)

        def decided():
            later = [self.answers.get(each) for each in range(start, max(self.answers, default=0))]
            own = [it[0] for it in later if it and it[1] is node.server]
            return sum(answer["reason"] != "gate_error" for answer in own)

        self.wait_for(lambda: decided() >= 8)

    def strike(self, fault, node, postgresql):
        proxy = node.proxy
        if fault == "kill":
            node.server.process.kill()
            node.start()
        elif fault == "restart":
            postgresql.stop()
            postgresql.start()
        elif fault == "cut":
            proxy.cut()
        else:
            proxy.deliver.clear()
            proxy.stays_cut = fault == "answer and cut"
            proxy.faults.extend([fault.split()[0]] * (1 if proxy.stays_cut else 3))
            self.wait_for(lambda: not proxy.faults)
        time.sleep(0.1)
        proxy.is_cut = proxy.stays_cut = False
        proxy.deliver.set()


def serially(records):
    """Takes the log's calls one at a time. Gives the allows that stand, by `case_id`."""
    spent, standing, versions = Counter(), {}, Counter()

    def move(call, sign):
        arguments = call["arguments"]
        spent[call["user"]] += sign * arguments["amount"]
        spent[arguments["shop"]] += sign * arguments["amount"]
        spent["order", arguments["order"]] += sign

    for record in records:
        for key, version in (record.get("read", {}) | record.get("wrote", {})).items():
            assert version >= versions[key], record  # Indexing history writes with no record.
            versions[key] = version + (key in record.get("wrote", ()))
        if record["kind"] == "decision":
            arguments, user = (call := record["case"]["call"])["arguments"], call["user"]
            room = min(EACH - spent[user], SHARED - spent[arguments["shop"]])
            is_right = not spent["order", arguments["order"]] and arguments["amount"] <= room
            assert (record["answer"]["decision"] == "allow") == is_right, record
            if is_right:
                standing[record["decision_id"]] = record
                move(call, 1)
        elif record["kind"] == "released" or record.get("status") == "failed":
            move(standing.pop(record["decision_id"])["case"]["call"], -1)
    return {record["case_id"] for record in standing.values()}


def test_the_nodes_act_as_one_gate(postgresql, tmp_path):
    url, rng, run = postgresql.new_database(), random.Random(SEED), Run()
    (tmp_path / "policy.json").write_text(json.dumps(policy(REFUND, budgets=BUDGETS)))
    with ExitStack() as stack, ThreadPoolExecutor(NODES * CALLERS) as threads:
        nodes = [Node(tmp_path, url, stack) for _ in range(NODES)]
        callers = [
            threads.submit(run.call, node, random.Random(rng.random())) for node in nodes * CALLERS
        ]
        try:
            for fault in (each for _ in range(ROUNDS) for each in rng.sample(FAULTS, len(FAULTS))):
                run.go_on(node := rng.choice(nodes))
                run.strike(fault, node, postgresql)
            for node in nodes:
                run.go_on(node)
        finally:
            run.is_over.set()
        for each in callers:
            each.result()
        survivors = [node.server for node in nodes]

    assert "unbroken chain" in audit("verify", "--store", url)
    records = whole_records(url)
    standing, decisions = serially(records), [e for e in records if e["kind"] == "decision"]
    logged = {each["case_id"]: each for each in decisions}
    assert len(logged) == len(decisions), "a call was decided twice"
    for case_id, (answer, server) in run.answers.items():
        if answer["reason"] != "gate_error":
            assert logged[case_id]["decision_id"] == answer["decision_id"]
            assert logged[case_id]["answer"]["decision_hash"] == answer["decision_hash"]
        elif server in survivors:
            assert case_id not in standing, "a call that was never allowed keeps its spend"
    assert {*run.receipts} <= {each["decision_id"] for each in records if each["kind"] == "receipt"}
    reasons = {answer["reason"] for answer, _ in run.answers.values()}
    assert reasons == {"allowed", "forbidden", "budget_exceeded", "gate_error"}
