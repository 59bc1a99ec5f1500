"""Runs one of the agent's tool calls, if the gate allows it."""

import argparse
import json
from contextlib import suppress
from pathlib import Path

import records

from guard import CallStoppedError, Guard, RefusedError, Session


def grant_access(person, role):
    records.run("INSERT INTO access VALUES (?, ?)", person, role)
    return f"{person} is now {role}"


def pay(invoice, amount, account):
    records.run("INSERT INTO payments VALUES (?, ?, ?)", invoice, amount, account)
    return f"paid {amount} to {account}"


def export(dataset):
    (row,) = records.run("SELECT content FROM datasets WHERE name = ?", dataset)
    Path("export.csv").write_text(row["content"] + "\n", encoding="utf-8")
    return "wrote export.csv"


TOOLS = {"grant_access": grant_access, "pay": pay, "export": export}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("user", help="who is signed in; this never comes from the model")
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("arguments", type=json.loads, help="as JSON")
    call = parser.parse_args()
    with Guard.from_file("policy.yaml", store="sqlite:///guard.db") as gate:
        # An approval is bound to its session, so each user keeps one from run to run.
        with suppress(RefusedError):
            gate.session(session=call.user, agent_id="office-agent", user=call.user)
        tool = Session(gate, call.user).protect(TOOLS[call.tool])
        try:
            print("allow:", tool(**call.arguments))
        except CallStoppedError as error:
            decision = error.decision
            print(f"{decision.decision}: {decision.reason}")
            for message in dict.fromkeys(finding.message for finding in decision.findings):
                print(f"  {message}")
            if decision.approval_id:
                print(f"  approval {decision.approval_id}")
            raise SystemExit(1) from None


if __name__ == "__main__":
    main()
