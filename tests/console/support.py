"""A console's API as a browser calls it, and the policy that the tests serve."""

import httpx

POLICY = """\
version: shop-1
claims: {authenticated: {}}
budgets:
  pot: {limit: 100, per: [args.note]}
agents:
  - id: "*"
    tools:
      - name: refund
        action: allow
        forbid_if: [args.amount > 100]   # agreed with finance
      - name: wire
        action: ask
        approvers: [manager]
        redact: [pin]
      - name: pay
        action: allow
        spend: {pot: args.amount}
      - name: secure
        action: allow
        preconditions: [authenticated]
"""


class Visitor:
    def __init__(self, server, token=None):
        headers = {"Origin": server.url, "Connection": "close"}
        self.client = httpx.Client(
            base_url=f"{server.url}/console/", headers=headers, timeout=120, trust_env=False
        )
        if token:
            self.client.headers["X-CSRF-Token"] = self.ask("sign_in", token=token)["csrf"]

    def post(self, name, headers=None, **body):
        return self.client.post(f"api/{name}", json=body, headers=headers)

    def ask(self, name, **body):
        response = self.post(name, **body)
        assert response.status_code == 200, response.text
        return response.json()
