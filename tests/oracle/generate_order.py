"""Stories in which many calls overlap, under conditions that go by their order."""

from datetime import timedelta

from tests.oracle.generate_sessions import ADDRESSES, StoryWriter

USERS = [*["ann", "bob"] * 5, "Ann", None]


class OrderWriter(StoryWriter):
    def entries(self):
        pay, check, mail = self.tools
        redact = self.maybe(4, redact=["order"])
        return [
            {"name": pay, "action": "allow", **self.conditions(), **redact},
            {"name": check, "action": "allow", **redact},
            {"name": mail, "action": "allow", **redact},
        ]

    def policy(self):
        agents = [{"id": "*", "tools": self.entries()}]
        return super().policy() | {"agents": agents}

    def conditions(self):
        found = {}
        for number in range(4):
            kind = self.pick("preconditions", "forbid_if")
            found.setdefault(kind, []).append({"when": self.test(), "id": f"rule-{number}"})
        return found

    def calls(self, *words):
        key = self.pick("", "order=args.order", "order=args.order", "order=exact(args.order)")
        word = self.pick("", "", "session.") + self.pick(*words)
        return (
            f"{word}.{self.pick(*self.tools, *self.tools[1:])}({key}){'.by(user)' * self.one_in(4)}"
        )

    def narrowed(self, *words):
        window = self.pick("", "", ".within(minutes(10))", ".within(hours(1))")
        others = self.several(lambda: self.calls("done", "started"), 0, 1, 1, 1, 2)
        return self.calls(*words) + window + "".join(f".since({each})" for each in others)

    def test(self):
        calls = self.narrowed("done", "started")
        last = self.pick(self.calls("last"), self.narrowed("last"))
        return self.pick(
            calls,
            f"not {calls}",
            f"exact({calls})",
            f"len({calls}) {self.pick('<', '>=', '==')} {self.pick(1, 2, 4, 20)}",
            f"sum(c.args.amount for c in {calls}) + args.amount <= 60",
            f"{last}.result.email == '{ADDRESSES[1]}'",
            f"{last}.result.email == '{ADDRESSES[1]}'",
            last,
        )

    def seal(self, is_root):
        return {"expires_in": "24h"} | ({"goal": self.goal()} if is_root else {})

    def pause(self):
        return timedelta(minutes=self.pick(1, 5, 10, 10), seconds=self.pick(0, 0, 1))

    def operation(self, model, seals):
        sessions = [f"s{number}_{self.seed}" for number in range(2)]
        for name in sessions:
            if not model.is_open(model.sessions.get(name)):
                return {"op": "open_session", "session": name, "goal": self.goal()}
        waiting = [name for name, each in model.calls.items() if each.status in ("open", "unknown")]
        if waiting and not self.one_in(1 + 2 * len(waiting)):
            if self.one_in(10):
                return {"op": "revalidate", "decision_id": self.pick(*waiting)}
            return {
                "op": "record_result",
                "decision_id": self.pick(*waiting),
                "status": self.pick(*["succeeded"] * 8, "failed", "unknown"),
                "result": {"email": self.pick(*ADDRESSES[1:])},
            }
        order, user = self.pick(*["a1", "b2"] * 6, "A1"), self.pick(*USERS)
        return {
            "op": "decide",
            "tool": self.pick(self.tools[0], *self.tools),
            "session": self.pick(*sessions),
            "arguments": {"order": order, "amount": self.pick(10, 20, 30, -5)},
            **({"user": user} if user else {}),
        }
