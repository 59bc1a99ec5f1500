"""Times a gate for `benchmarks.release`. PYTHONPATH says which release's `guard` it is.

Each line of the input names a method of `Worker` and its arguments, and gets one line back.
It never waits, so it is timed by processor time, which a busy machine disturbs least.
"""

import json
import sys
import time

import guard


class Worker:
    def __init__(self, store: str | None = None) -> None:
        self._store = store

    def where(self) -> str:
        return guard.__file__

    def load(self, text: str) -> float:
        started = time.process_time()
        gate = guard.Guard(text, store=self._store)
        seconds = time.process_time() - started
        self._gate = gate  # The last one is freed here, off the clock.
        return seconds

    def handle(self, requests: list[dict[str, object]]) -> tuple[float, list[object]]:
        """Seconds in `Guard.handle`, and what it said. Only an allowed call has a result."""
        seconds, said, answer = 0.0, [], {}
        for request in requests:
            if request.get("op") == "record_result":
                if not answer["execution_allowed"]:
                    continue
                request["decision_id"] = answer["decision_id"]
            line = json.dumps(request)
            started = time.process_time()
            answer = self._gate.handle(line)
            seconds += time.process_time() - started
            if "error" in answer or answer.get("reason") in ("gate_error", "invalid_input"):
                sys.exit(f"wrong answer: {answer} for {line}")
            if "decision_hash" in answer:
                said.append((answer["case_id"], answer["reason"], answer["decision_hash"]))
        return seconds, said


if __name__ == "__main__":
    worker = Worker(*sys.argv[1:])
    for method, *arguments in map(json.loads, sys.stdin):
        print(json.dumps(getattr(worker, method)(*arguments)), flush=True)
