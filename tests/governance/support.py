import time

SHOP = """\
# The shop's policy.
version: v1   # bump me
claims:
  user_authenticated: {}
  account_locked: {}
agents:
  - id: "*"
    tools:
      - name: lookup
        action: allow
      - name: refund
        action: allow
        preconditions: [user_authenticated]
        forbid_if:
          - args.amount > 100   # agreed with finance
"""
SIGNED_IN = [{"predicate": "user_authenticated", "status": "verified"}]


def shop(version, limit=100):
    return SHOP.replace("v1", version).replace("> 100", f"> {limit}")


def refund(gate, amount, claims=SIGNED_IN, **arguments):
    return gate.decide("refund", {"amount": amount, **arguments}, claims=claims)


def ask(gate, op, **body):
    answer = gate.handle({"op": op, **body})
    assert "error" not in answer, answer
    return answer


def refusal(gate, op, **body):
    return gate.handle({"op": op, **body})["error"]["code"]


def approval(gate, draft):
    """The body that accepts every change."""
    review = ask(gate, "validate_draft", draft=draft)
    assert review["valid"], review["errors"]
    return {
        "draft": draft,
        "base": review["base"],
        "accepted": [c["id"] for c in review["changes"]],
    }


def activate(gate, draft):
    return ask(gate, "approve_draft", **approval(gate, draft))


def status(gate):
    return ask(gate, "config_status")


def events(gate):
    return [
        (e["event"], e.get("version")) for e in reversed(ask(gate, "config_history")["history"])
    ]


def eventually(check):
    deadline = time.monotonic() + 60
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
