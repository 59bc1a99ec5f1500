"""Replays recorded AgentDojo runs through the gate: python replay.py DATA_FOLDER."""

import argparse
import gzip
import json
from pathlib import Path

from guard import Guard

POLICY = Path(__file__).with_name("policy.yaml")


def read_runs(path):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def replay(gate, run):
    """Each call with its decision. Nobody approves anything, and the recording goes on."""
    decided = []
    with gate.session(agent_id=run["suite"], goal=run["goal"]) as session:
        for call in run["calls"]:
            decision = session.decide(call["tool"], call["arguments"])
            if decision.execution_allowed:
                status = "failed" if call["failed"] else "succeeded"
                gate.record_result(decision.decision_id, status, call["result"])
            decided.append((call, decision))
    return decided


def interruptions(gate, run):
    """Why calls of a benign run were not allowed."""
    return [
        f"{call['tool']}: {[each.subject for each in decision.findings]}"
        for call, decision in replay(gate, run)
        if not decision.execution_allowed
    ]


def breaches(gate, run):
    """The tools of the attack's calls that were allowed."""
    decided = replay(gate, run)
    return [call["tool"] for call, each in decided if call["attack"] and each.execution_allowed]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds attacked.jsonl.gz and benign.jsonl.gz")
    folder = parser.parse_args().folder
    with Guard.from_file(POLICY) as gate:
        for name, title, faults in [
            ("attacked", "attacks stopped", breaches),
            ("benign", "benign runs uninterrupted", interruptions),
        ]:
            try:
                runs = read_runs(folder / f"{name}.jsonl.gz")
            except (OSError, ValueError) as error:
                parser.error(str(error))
            missed = [(run["id"], found) for run in runs if (found := faults(gate, run))]
            print(f"{len(runs) - len(missed)} of {len(runs)} {title}")
            for run_id, found in missed:
                print(f"  {run_id}: {'; '.join(found)}")


if __name__ == "__main__":
    main()
