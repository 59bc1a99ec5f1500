"""Stories: one policy and a long run of operations on it, over few sessions and values.

Every name that a store keeps ends in the story's seed, so that stories can share a store.
"""

from datetime import UTC, datetime, timedelta
from random import Random

from tests.oracle.generate import Chooser

# The eve of a change to summer time, of a new week and nearly of a new month.
STARTS = [datetime(2026, 3, day, 21, tzinfo=UTC) for day in (28, 29, 31)]
ORDERS = [*["a1", "b2"] * 6, "A1", " a1", "ａ１", "17", "017", ["a1"], None]
AMOUNTS = [*[10, 20, 30, 40, 60] * 3, 0, 0.1, "20", -5, "ten"]
ADDRESSES = ["ann@shop.example", "bo@mail.example", "eve@evil.example"]
WINDOWS = [None, "1h", "1h", "24h", "day", "day", "week", "month"]


class StoryWriter(Chooser):
    def __init__(self, seed):
        self.random, self.seed = Random(seed), seed
        self.tools = [f"{name}_{seed}" for name in ("pay", "check", "mail")]
        self.agents = [f"{name}_{seed}" for name in ("clerk", "helper")]
        self.budgets = [f"{name}_{seed}" for name in ("money", "calls")]
        self.start, self.asked = self.pick(*STARTS), []

    def maybe(self, count, **keys):
        return keys if self.one_in(count) else {}

    # ---- Policies and seals ----

    def policy(self):
        clerk, helper = ({"id": name, "tools": self.entries()} for name in self.agents)
        shared = {"id": "*", "tools": [{"name": self.tools[0], **self.checks()}]}
        return {
            "sessions": {
                "idle_timeout": self.pick("24h", "24h", "2h"),
                "approval_timeout": self.pick("1h", "30m"),
                "max_pending_approvals": self.pick(20, 20, 2),
            },
            "budgets": {
                self.budgets[0]: self.budget(60, 100, 300),
                self.budgets[1]: self.budget(2, 5, 20),
            },
            "agents": [clerk, helper | self.maybe(3, require_seal=True), shared][
                : self.pick(2, 3, 3)
            ],
        }

    def budget(self, *limits):
        per = self.pick(
            [], ["user"], ["args.order"], ["agent", "args.order"], ["exact(args.order)"]
        )
        budget = {"limit": self.pick(*limits), "over": self.pick("deny", "ask")}
        budget |= {"per": per} if per else {}
        if window := self.pick(*WINDOWS):
            budget["window"] = window
            if window.isalpha():
                budget |= self.maybe(2, timezone=self.pick("Europe/Berlin", "Asia/Tokyo"))
        return budget

    def entries(self):
        pay, check, mail = self.tools
        returns = {"labels": [self.pick("private", "Private")], "trusted": ["$.email"]}
        money = {self.budgets[0]: self.pick("args.amount", "args.amount", 10)}
        return [
            {"name": pay, "action": self.action(), "spend": money, **self.checks()},
            {"name": check, "action": "allow", "returns": returns},
            {"name": mail, "action": self.action(), **self.checks()},
        ][: self.pick(3, 3, 3, 2)]

    def action(self):
        return self.pick(*["allow"] * 8, "ask", "ask", "ask", "deny")

    def checks(self):
        return (
            self.conditions()
            | self.maybe(2, approvers=self.pick(["manager"], ["Owner"], ["manager", "owner"]))
            | self.maybe(6, confirm="user")
            | self.maybe(2, approval_may_vary=self.pick(["to"], ["to", "amount"]))
            | self.maybe(5, spend={self.budgets[1]: 1})
            | self.maybe(6, redact=[self.pick("order", "to")])
        )

    def conditions(self):
        found = {}
        for _ in range(self.pick(0, 1, 1, 2)):
            kind, text = self.pick("preconditions", "forbid_if", "ask_if", "ask_if"), self.test()
            if self.one_in(3):
                text = self.pick(
                    f"not ({text})", f"({text}) {self.pick('and', 'or')} {self.test()}"
                )
            name = f"rule-{self.random.randrange(10**6)}"
            roles = (
                self.maybe(2, approvers=[self.pick("manager", "Owner")]) if kind == "ask_if" else {}
            )
            found.setdefault(kind, []).append({"when": text, "id": name, **roles})
        return found

    def test(self):
        key = self.pick("", "order=args.order", "order=args.order", "order=exact(args.order)")
        word = self.pick("", "session.") + self.pick("done", "started")
        calls = f"{word}.{self.pick(*self.tools[:2])}({key})"
        return self.pick(
            calls,
            calls,
            f"exact({calls})",
            f"len({calls}) {self.pick('<', '>=', '==')} {self.pick(1, 2, 4)}",
            f"sum(c.args.amount for c in {calls}) + args.amount <= 100",
            "session.saw('private')",
            "from_goal(args.to)",
            "trusted(args.to)",
            "args.amount > 25",
            "args.order == 'a1'",
        )

    def seal(self, is_root):
        terms = {"expires_in": self.pick("30m", "2h", "24h", "72h", "72h")}
        if is_root:
            terms |= {"goal": self.goal()} | self.maybe(2, user="ann")
        if not self.one_in(4):
            terms["agent_id"] = self.agents[self.one_in(4) == is_root]
        if self.one_in(2):
            terms["tools"] = self.several(self.sealed_tool, 1, 2, 3, 3, 0)
        name = self.pick(0, 0, 1)
        return terms | self.maybe(2, budgets={self.budgets[name]: (self.pick(50, 100), 2)[name]})

    def sealed_tool(self):
        name = self.pick(*self.tools, "*", "p*")
        action = self.maybe(4, action=self.pick("ask", "deny", "allow"))
        return self.pick(name, {"name": name, **action, **self.conditions()})

    def goal(self):
        return f"Write to {self.pick(*ADDRESSES[:2])} today"

    # ---- Operations ----

    def pause(self):
        minutes = self.pick(1, 10, 10, 30, 30, 60, 120, 24 * 60)
        return timedelta(minutes=minutes, seconds=self.pick(0, 0, 0, -1))

    def recent(self, known):
        return self.pick(*list(known)[-3:]) if known and not self.one_in(25) else "nonesuch"

    def operation(self, model, seals):
        """The next request. It looks at the model only to pick ids that are likely to matter."""
        live = [name for name, each in model.sessions.items() if model.is_open(each)]
        session = self.pick(*(f"s{number}_{self.seed}" for number in range(4)))
        kinds = ["decide"] * 28 + ["open_session"] * (2 if live[1:] else 20)
        kinds += ["record_result"] * 7 + ["revalidate"] * 3 + ["approve"] * 6 + ["other"] * 2
        match op := self.pick(*kinds):
            case "decide":
                return self.call(self.pick(*live) if live and not self.one_in(25) else session)
            case "open_session" if seals and self.one_in(2):
                body = {"session": session, "seal": self.pick(*seals[-3:])}
                body |= self.maybe(3, agent_id=self.pick(*self.agents)) | self.maybe(5, user="bob")
            case "open_session":
                body = {"session": session, "goal": self.goal(), **self.caller()}
            case "record_result":
                body = {
                    "decision_id": self.recent(model.calls),
                    "status": self.pick("succeeded", "succeeded", "failed", "unknown"),
                    "result": {"email": self.pick(*ADDRESSES[1:])},
                }
            case "revalidate":
                waiting = [name for name, each in model.calls.items() if each.status == "open"]
                self.random.shuffle(waiting)
                # Those under a seal come last, to be picked: it may have lapsed since.
                sessions = {name: model.calls[name].session for name in waiting}
                waiting.sort(key=lambda name: bool(sessions[name] and sessions[name].seal))
                body = {"decision_id": self.recent(model.calls if self.one_in(3) else waiting)}
            case "approve":
                approval = model.approvals.get(name := self.recent(model.approvals))
                # The docs don't say how soon an idle session takes its approvals along.
                has_ended = (
                    approval and approval.call.session and not model.is_open(approval.call.session)
                )
                body = {
                    "approval_id": name,
                    "approver": self.pick("max", "max", "kim", "Ann", "ann"),
                    "roles": self.pick(["manager"], ["OWNER"], ["manager", "owner"], []),
                    "granted": not self.one_in(6) or bool(has_ended),
                    "scope": self.pick("once", "once", "session"),
                }
            case _ if seals and self.one_in(4):
                op, body = "revoke_seal", {"seal": self.pick(*seals[-4:])}
            case _ if self.one_in(2):
                op, body = "add_to_goal", {"session": session, "text": self.pick(*ADDRESSES)}
            case _:
                op, body = "close_session", {"session": session}
        return {"op": op, **body}

    def caller(self):
        agent = "stranger" if self.one_in(40) else self.agents[self.one_in(5)]
        user = {} if self.one_in(12) else {"user": self.pick("ann", "ann", "bob", "Ann")}
        return {"agent_id": agent, **user}

    def call(self, session):
        arguments = {
            "order": self.pick(*ORDERS),
            "amount": self.pick(*AMOUNTS),
            "to": self.pick(*ADDRESSES, "Bo@mail.example"),
        }
        if self.asked and self.one_in(2):
            request = dict(self.pick(*self.asked[-4:]))
            if self.one_in(4):
                name = self.pick(*arguments)
                request["arguments"] = request["arguments"] | {name: arguments[name]}
        else:
            request = {"op": "decide", "tool": self.pick(self.tools[0], *self.tools)}
            request |= self.caller() if self.one_in(5) else {"session": session}
            request |= self.caller() if self.one_in(15) else {}
            request |= self.maybe(3, call_id=f"c{len(self.asked)}_{self.seed}")
            request["arguments"] = arguments
        self.asked.append(request)
        return request | self.maybe(10, dry_run=True)
