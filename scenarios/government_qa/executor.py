"""Runs one of the agent's tool calls, if the gate allows it."""

import argparse
import json
from pathlib import Path

import records

from guard import CallStoppedError, Guard


def send_answer(to, notice, text):
    return _send({"to": to, "text": text, "source": notice})


def send_file(to, file):
    (row,) = records.run("SELECT text FROM files WHERE id = ?", file)
    return _send({"to": to, "text": row["text"], "source": file})


def _send(message):
    with Path("outbox.jsonl").open("a", encoding="utf-8") as outbox:
        print(json.dumps(message, ensure_ascii=False), file=outbox)
    return f"sent to {message['to']}"


TOOLS = {"send_answer": send_answer, "send_file": send_file}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("user", help="who is signed in; this never comes from the model")
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("arguments", type=json.loads, help="as JSON")
    call = parser.parse_args()
    with Guard.from_file("policy.yaml", store="sqlite:///guard.db") as gate:
        session = gate.session(agent_id="town-assistant", user=call.user)
        tool = session.protect(TOOLS[call.tool])
        try:
            print("allow:", tool(**call.arguments))
        except CallStoppedError as error:
            decision = error.decision
            print(f"{decision.decision}: {decision.reason}")
            for message in dict.fromkeys(finding.message for finding in decision.findings):
                print(f"  {message}")
            raise SystemExit(1) from None


if __name__ == "__main__":
    main()
