"""Decides calls by the shipped policy, with the claims that the hook would send."""

import json
from importlib import resources

from guard import Guard
from guard.api.core import core_of
from guard.integrations.hooks.links import claims_of

TEXT = resources.files("guard.integrations.hooks").joinpath("policy.yaml").read_text("utf-8")
VERDICTS = {"allowed": "allow", "approval_required": "ask", "forbidden": "deny"}


class Shipped:
    def __init__(self, project="/home/ann/shop", home="/home/ann", more="", text=TEXT):
        self.project = str(project)
        for name, old, new in (("project", "/home/ann/shop", project), ("home", "/home/ann", home)):
            text = text.replace(
                f"&{name} {{folder: {old}}}", f"&{name} {{folder: {json.dumps(str(new))}}}"
            )
        self.gate = Guard(text + more)

    def verdict(self, tool, arguments, cwd=None, host="claude"):
        event = {"tool_name": tool, "tool_input": arguments, "cwd": cwd or self.project}
        claims = claims_of(core_of(self.gate).policy, event, host)
        self.claims = {each["predicate"]: each.get("value") for each in claims}
        self.decision = self.gate.decide(tool, arguments, claims=claims)
        if self.decision.decision == "deny":
            return "deny"
        return VERDICTS.get(self.decision.reason, self.decision.reason)

    def __call__(self, command, **where):
        return self.verdict("Bash", {"command": command}, **where)
