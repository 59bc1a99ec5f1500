"""Runs one of the agent's tool calls, if the gate allows it."""

import argparse
import json

import records

from guard import CallStoppedError, Guard


def refund(booking, amount, note=""):
    records.run("INSERT INTO refunds VALUES (?, ?)", booking, amount)
    return f"refunded {amount} on {booking}"


TOOLS = {"refund": refund}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("user", help="who is signed in; this never comes from the model")
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("arguments", type=json.loads, help="as JSON")
    call = parser.parse_args()
    with Guard.from_file("policy.yaml", store="sqlite:///guard.db") as gate:
        session = gate.session(agent_id="support-agent", user=call.user)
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
