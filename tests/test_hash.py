"""Users pin decision hashes. A change that fails here needs a new hash version, not new vectors."""

import hashlib
import json
import os
import random
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest
import rfc8785
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from guard import Guard, SigningKey, issue_seal
from tests.oracle.generate import Writer
from tests.oracle.reference import PRECEDENCE
from worldstate_providers import CallableProvider, ProviderError
from worldstate_providers.spelling import plain_text

ROOT = Path(__file__).parent.parent
PUBLISHED = json.loads((ROOT / "docs/hash-vectors.json").read_text("utf-8"))
POLICIES, VECTORS = PUBLISHED["policies"], PUBLISHED["vectors"]
ANSWERING = """
import json, sys
from guard import Guard

for policy, requests in json.load(sys.stdin):
    gate = Guard(policy, store="memory")
    for request in requests:
        answer = gate.ask(request)
        proof = [step.to_dict() for step in answer.proof]
        print(json.dumps([answer.decision_hash, answer.input_digest, proof]))
"""


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_the_gate_matches_a_published_vector(vector):
    decision = Guard(POLICIES[vector["policy"]], store="memory").ask(vector["request"])
    pairs = sorted([finding.code, finding.subject] for finding in decision.findings)
    assert pairs == json.loads(vector["canonical"])["findings"]
    assert decision.decision_hash == vector["hash"] == sha256(vector["canonical"])


def test_the_vectors_cover_the_reasons():
    reasons = {json.loads(vector["canonical"])["reason"] for vector in VECTORS}
    assert reasons >= {*PRECEDENCE, "allowed", "cancelled", "limit_reached"}
    assert reasons >= {"budget_exceeded", "seal_invalid"}


def test_a_call_outside_its_seal_is_hashed_without_the_seal():
    key = SigningKey.generate()
    gate = Guard(POLICIES["shop"] | {"seal_keys": [key.public_key]})
    seal = issue_seal(key, goal="Read the docs", agent_id="clerk", tools=["read"])
    gate.session(seal=seal, session="s1")
    assert gate.decide("echo", session="s1").decision_hash == sha256(
        '{"agent_id":"clerk","arguments":{},"decision":"deny",'
        '"findings":[["outside_seal","echo"]],"reason":"outside_seal","tool":"echo","v":1}'
    )


@pytest.mark.parametrize(
    ("predicates", "pairs"),
    [
        (["signed_in"], '["evidence_unavailable","signed_in"]'),
        (None, '["evidence_unavailable","request"],["precondition_not_verified","signed_in"]'),
    ],
)
def test_unavailable_evidence_is_hashed_without_its_cause(predicates, pairs):
    def fail(_):
        raise ProviderError("this text is no part of the hash")

    gate = Guard(POLICIES["shop"], providers=[CallableProvider(fail, predicates)])
    decision = gate.decide("refund", {"amount": 5}, agent_id="clerk", user="ann")
    assert decision.decision_hash == sha256(
        '{"agent_id":"clerk","arguments":{"amount":5},"decision":"step_up",'
        f'"findings":[{pairs}],"reason":"evidence_unavailable","tool":"refund","v":1}}'
    )


def test_a_failure_of_the_gate_is_hashed_without_its_message_or_the_call(monkeypatch):
    def fail(*_):
        raise MemoryError("this text is no part of the hash")

    gate = Guard(POLICIES["shop"])
    monkeypatch.setattr("clingo.Control.ground", fail)
    assert gate.decide("charge", {"card": "4242"}, agent_id="clerk").decision_hash == sha256(
        '{"agent_id":null,"arguments":null,"decision":"step_up",'
        '"findings":[["gate_error","request"]],"reason":"gate_error","tool":null,"v":1}'
    )


def test_python_numbers_hash_as_their_json_does():
    gate = Guard(POLICIES["shop"])
    line = '{"agent_id": "clerk", "tool": "echo", "arguments": {"n": [0.1, 1, 1e21]}}'
    in_python = gate.decide("echo", {"n": (0.1, 1.0, 10**21)}, agent_id="clerk")
    assert in_python.decision_hash == gate.ask(line).decision_hash


def test_hashes_digests_and_proofs_are_the_same_in_every_process():
    published = [
        (POLICIES[name], [each["request"] for each in vectors])
        for name, vectors in groupby(VECTORS, key=lambda vector: vector["policy"])
    ]
    generated = [Writer(random.Random(seed)).scenario()[:2] for seed in range(10)]
    outputs = [
        subprocess.run(
            [sys.executable, "-c", ANSWERING],
            input=json.dumps(published + generated),
            env=os.environ | {"PYTHONHASHSEED": seed},
            cwd=ROOT,
            capture_output=True,
            text=True,
            check=True,
        ).stdout.splitlines()
        for seed in ("0", "1", "4242")
    ]
    assert outputs[0] == outputs[1] == outputs[2]
    hashes = [json.loads(line)[0] for line in outputs[0]]
    assert hashes[: len(VECTORS)] == [vector["hash"] for vector in VECTORS]
    assert len(hashes) == len(VECTORS) + 30


_TEXT = st.text(
    st.characters(exclude_categories=["Cs"]) | st.sampled_from('\0\x1f\x7f"\\\n\uffff😀')
)
_DOUBLES = st.floats(-(2**52), 2**52) | st.integers(-(2**53) + 1, 2**53 - 1)
_JSON = st.recursive(
    st.none() | st.booleans() | _TEXT | _DOUBLES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=4),
    max_leaves=8,
)
_OPEN = Guard(
    {"agents": [{"id": "*", "tools": [{"name": "*", "action": "allow", "reveal": ["*"]}]}]}
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(_TEXT, _JSON, max_size=4))
def test_the_hashed_form_is_that_of_a_general_rfc_8785_library(arguments):
    hashed = {"v": 1, "agent_id": "default", "tool": "t", "arguments": arguments}
    hashed |= {"decision": "allow", "reason": "allowed", "findings": []}
    expected = hashlib.sha256(rfc8785.dumps(hashed)).hexdigest()
    assume(len(set(map(plain_text, arguments))) == len(arguments))  # Twin names are refused.
    assert _OPEN.decide("t", arguments).decision_hash == expected
