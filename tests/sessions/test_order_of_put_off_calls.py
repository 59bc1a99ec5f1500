"""In memory, a call that no condition reads yet is stored late, but in its own place."""

import json
from itertools import permutations

import pytest

from guard import Guard
from tests.sessions.support import policy

PAY = {"name": "pay", "preconditions": ["done.approve().since(started.amend())"]}
ORDERS = sorted(set(permutations(["amend", "amend", "approve", "approve"])))


@pytest.mark.parametrize("steps", ORDERS, ids="-".join)
@pytest.mark.parametrize("reloads_after", [2, 3, 4])
def test_only_an_approval_begun_after_the_amendment_stands(tmp_path, steps, reloads_after):
    (file := tmp_path / "p.json").write_text(json.dumps(policy("approve", "amend")))
    with Guard.from_file(file, store="memory") as gate:
        running = {}
        for count, tool in enumerate(steps, 1):
            if tool in running:
                gate.record_result(running[tool], "succeeded")
            else:
                running[tool] = gate.decide(tool).decision_id
            if count == reloads_after:
                file.write_text(json.dumps(policy("approve", "amend", PAY)))
                assert not gate.handle({"op": "config_reload"}).get("last_error")
        assert gate.decide("pay").execution_allowed == (steps[:2] == ("amend", "amend"))
