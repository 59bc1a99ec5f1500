"""What history keeps of a secret: enough to find the call, and nothing to read."""

import pytest

from guard import Guard

S = "Zq9secretXY"


def gate_for(store, pay, check):
    tools = [{"name": "pay", "action": "allow", **pay}, {"name": "t", "action": "allow", **check}]
    return Guard({"agents": [{"id": "*", "tools": tools}]}, store=store)


@pytest.mark.parametrize("redact", [[], ["card"], ["card.cvv"]])
@pytest.mark.parametrize("card", ["4111", ["4111"], [[4111], "b"], {"n": " 4111", "cvv": "123"}])
def test_a_redacted_key_is_found_as_a_shown_one_is(redact, card):
    gate = gate_for("memory", {"redact": redact}, {"forbid_if": ["started.pay(card=args.card)"]})
    assert gate.decide("pay", {"card": card}).execution_allowed
    reasons = [gate.decide("t", {"card": each}).reason for each in ("4111", "4112")]
    assert reasons == ["forbidden", "allowed"]


@pytest.mark.parametrize(
    "result",
    [
        f'{{"access_token": "{S}"}}',
        [f'{{"access_token": "{S}"}}'],
        {"content": [{"type": "text", "text": f'{{"api_keys": ["{S}"]}}'}]},
        f"Connect to postgres://u:{S}@h/d",
    ],
)
def test_a_secret_in_the_text_of_a_result_is_not_stored(tmp_path, result):
    check = {"forbid_if": ["any(c.result == 1.0 for c in done.pay())"]}
    with gate_for(f"sqlite:///{tmp_path}/guard.db", {}, check) as gate:
        gate.record_result(gate.decide("pay").decision_id, "succeeded", result)
    assert not any(S.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_a_mask_hides_nothing_from_a_prohibition():
    gate = gate_for("memory", {}, {"forbid_if": ['any("Zq9" in c.result for c in done.pay())']})
    gate.record_result(gate.decide("pay").decision_id, "succeeded", f'{{"secret": "{S}"}}')
    assert gate.decide("t").decision == "step_up"
