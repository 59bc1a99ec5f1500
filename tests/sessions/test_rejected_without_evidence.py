"""A rejected call stays denied when it comes back lacking what it had."""

import pytest

from tests.sessions.support import policy, verified
from tests.sessions.test_sign_in import audit


@pytest.mark.parametrize("is_durable", [False, True])
def test_it_is_denied_and_not_sent_for_evidence(make, database, is_durable):
    rules = policy({"name": "wire", "action": "ask", "preconditions": ["mfa"]})
    gate = make(rules, database if is_durable else "memory")
    asked = gate.decide("wire", {"to": "eve"}, user="ann", claims=[verified("mfa")])
    gate.approve(asked.approval_id, "max", granted=False)
    reasons = [gate.decide("wire", {"to": to}, user="ann").reason for to in ("eve", "bob")]
    assert reasons == ["approval_rejected", "precondition_not_verified"]
    if is_durable:
        audit("verify", "--proofs", "--store", database)
        audit("replay", "--store", database)
