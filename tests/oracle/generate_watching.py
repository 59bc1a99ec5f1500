"""Stories in which tools return secrets, and stories whose rules are partly only observed."""

from base64 import b64encode
from urllib.parse import quote

from tests.oracle.generate_sessions import StoryWriter
from tests.oracle.reference_modes import KINDS

SECRETS = ["qx78-05-1120", "zk41 99 7733"]
SPELLINGS = [
    str,
    str.upper,
    lambda text: " ".join(text),
    lambda text: quote(text, safe=""),
    lambda text: text.encode().hex(),
    lambda text: b64encode(text.encode()).decode(),
    lambda text: text[:-2],
    lambda text: text[::-1],
]


class SecretWriter(StoryWriter):
    def entries(self):
        entries = super().entries()
        entries[1]["returns"]["secret"] = ["$.ssn"]
        for entry in entries[::2]:
            rule = {"when": self.leaks(), "id": "leak"}
            entry.setdefault(self.pick("forbid_if", "forbid_if", "ask_if"), []).append(rule)
        return entries

    def leaks(self):
        return self.pick("leaks(args)", "leaks(args.note)", "leaks(args.note)", "leaks(args.to)")

    def test(self):
        return self.leaks() if self.one_in(3) else super().test()

    def operation(self, model, seals):
        """A lookup is mostly answered at once, or `leaks` would hardly ever be known."""
        calls = model.calls.items()
        waiting = [name for name, e in calls if e.status == "open" and e.tool == self.tools[1]]
        request = super().operation(model, seals)
        if waiting and not self.one_in(3):
            request = {"op": "record_result", "decision_id": waiting[0], "status": "succeeded"}
        if request["op"] == "record_result":
            secret = {} if self.one_in(5) else {"ssn": self.pick(*SECRETS)}
            request["result"] = {"email": "bo@mail.example"} | request.get("result", {}) | secret
        return request

    def call(self, session):
        request = super().call(session)
        note = "hello" if self.one_in(4) else f"see {self.pick(*SPELLINGS)(self.pick(*SECRETS))}"
        request["arguments"].setdefault("note", note)  # A call that is asked again keeps its own.
        return request


class ModeWriter(StoryWriter):
    def policy(self):
        policy = super().policy()
        entries = [each for agent in policy["agents"] for each in agent["tools"]]
        entries[0].setdefault("forbid_if", []).append({"when": "args.amount > 35", "id": "large"})
        conditions = [each for entry in entries for kind in KINDS for each in entry.get(kind, [])]
        for part in (*policy["agents"], *entries, *conditions):
            part |= self.maybe(3, mode=self.pick("observe", "observe", "enforce"))
        policy["budgets"][self.budgets[0]]["limit"] = 60
        return policy
