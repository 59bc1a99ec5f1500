from pathlib import Path

import pytest

from guard import Guard
from tests.evidence.support import all_asked, knowing, routes
from worldstate_providers import exact

ROOT = Path(__file__).parents[2]
CASES = ROOT.parent / "shared" / "cases" / "airline"
POLICY = ROOT / "scenarios" / "tau_airline" / "policy.yaml"


def read_lines(name):
    return [exact.loads(line) for line in (CASES / name).read_text("utf-8").splitlines()]


@pytest.mark.skipif(not CASES.is_dir(), reason="the airline cases are not beside the checkout")
def test_claims_served_over_http_give_the_same_decisions_and_hashes(serve, decide):
    server, text = serve(), POLICY.read_text("utf-8")
    added = exact.dumps(routes(server, "profile", "reservation", "flight")["evidence_routes"])
    given, routed = Guard(text), Guard(f"{text}\nevidence_routes: {added}\n")
    expected = {case["case_id"]: case["decision"] for case in read_lines("expected.jsonl")}
    decisions = {}
    for request in read_lines("requests.jsonl"):
        claims = request.pop("claims")
        server.respond, server.requests = knowing(*claims), []
        reference, decision = decide(given, **request, claims=claims), decide(routed, **request)
        assert decision.decision_hash == reference.decision_hash, request["case_id"]
        assert len(set(all_asked(server))) == len(all_asked(server))
        decisions[request["case_id"]] = decision.decision
    assert decisions == expected
    assert len(decisions) == 117
