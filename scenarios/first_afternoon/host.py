"""The shop's chat service: python host.py USER ORDER. The customer answers on standard input."""

import json
import os
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit


def ask(operation, token="CHAT_TOKEN", **body):
    with closing(HTTPConnection(urlsplit(os.environ["GATE"]).netloc, timeout=90)) as gate:
        headers = {"Authorization": f"Bearer {os.environ[token]}"}
        gate.request("POST", f"/v1/{operation}", json.dumps(body), headers)
        answer = json.load(gate.getresponse())
    if "error" in answer:
        raise RuntimeError(answer["error"]["message"])
    return answer


def refund(session, user, order):
    call = {"session": session, "tool": "refund", "arguments": {"order": order}}
    answer = ask("decide", **call)
    if approval_id := answer.get("approval_id"):
        print(f"to {user}: Refund order {order}?")
        # A manager may have said no first, and the approval is then closed.
        with suppress(RuntimeError):
            ask("approve", approval_id=approval_id, approver=user, granted=input() == "yes")
        ask("wait_approval", approval_id=approval_id, timeout_seconds=60)
        answer = ask("decide", **call)
    if not answer["execution_allowed"]:
        return f"to the model: {answer['human_readable_guidance']}"
    # The refund itself would be made here.
    ask("record_result", decision_id=answer["decision_id"], status="succeeded")
    observed = answer.get("observed")
    return f"refunded {order}" + (f" (observed: {observed['reason']})" if observed else "")


if __name__ == "__main__":
    user, order = sys.argv[1:]
    session = ask("open_session", agent_id="support")["session"]
    ask("bind_user", session=session, user=user)  # Once the customer has signed in.
    print(refund(session, user, order))
    ask("close_session", session=session)
