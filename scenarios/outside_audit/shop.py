"""A day at the shop: python shop.py URL, with the host's token in $SEALGUARD_TOKEN."""

import json
import os
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit


def ask(operation, **body):
    headers = {"Authorization": f"Bearer {os.environ['SEALGUARD_TOKEN']}"}
    with closing(HTTPConnection(urlsplit(sys.argv[1]).netloc, timeout=60)) as gate:
        gate.request("POST", f"/v1/{operation}", json.dumps(body), headers)
        return json.load(gate.getresponse())


def refund(user, amount, status=None):
    call = {"tool": "refund", "arguments": {"amount": amount}}
    answer = ask("decide", agent_id="support", user=user, **call)
    print(f"{user} {amount}: {answer['decision']}")
    if status and answer["decision"] == "allow":
        ask("record_result", decision_id=answer["decision_id"], status=status)
    return answer


refund("ann", 300, "succeeded")
large = refund("ann", 600)
ask("approve", approval_id=large["approval_id"], approver="maria", roles=["manager"])
refund("ann", 600, "succeeded")
refund("ann", 200)
refund("bob", 80, "failed")
refund("bob", 50)  # The shop never says how this one ended.
