"""Requests generated from `/openapi.json`, well-formed and not, against a real server."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.conftest import missing_server
from tests.server.support import Server

pytestmark = pytest.mark.integration

PROGRAM = Path(__file__).parents[2] / ".tools/schemathesis/bin/schemathesis"
CHECKS = "not_a_server_error,response_schema_conformance,content_type_conformance,ignored_auth"


def test_no_request_makes_the_server_fail(tmp_path, store):
    if not PROGRAM.exists():
        missing_server("run tests/integration/setup_schemathesis.sh")
    with Server(tmp_path, store=store) as server:
        command = [
            *(PROGRAM, "run", f"{server.url}/openapi.json", f"--checks={CHECKS}"),
            f"--header=Authorization: Bearer {server.token}",
            *("--phases=fuzzing", "--mode=all", "--seed=1", "--max-examples=20", "--no-shrink"),
            *("--generation-database=none", "--suppress-health-check=all", "--request-timeout=60"),
        ]
        environment = {"PATH": os.defpath, "HOME": str(tmp_path), "PYTHONUTF8": "1"}
        ended = subprocess.run(command, cwd=tmp_path, env=environment, timeout=900)
        assert ended.returncode == 0
        # A decision that the gate fails on is a 200, which schemathesis would let pass.
        reasons = {each["reason"] for each in server.ask("metrics")["by_reason"]}
        assert "unknown_agent" in reasons
        assert "gate_error" not in reasons
