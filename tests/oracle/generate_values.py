"""Scenarios with the functions on values and with parameters, and stories with later budgets."""

import hashlib
from datetime import UTC, datetime

from tests.oracle.generate import Writer
from tests.oracle.generate_sessions import StoryWriter

TAGS = [*["a", "b", "c"] * 3, "A", "b ", "ｃ", 1, 1, "1", "01", 2, None]
NUMBERS = [1, 2, 2.5, -0.5, "10", "9", 2.675, 0.125, 1, 2, "x"]
BODIES = ['{"n": 0.1}', '{"n": "5"}', '{"n": 7}', '{"n": 1, "n": 7}', '{"n": null}', "{", "[]", 5]
NOTES = ["id=prod", "id=PROD", "id=test", "id=test id=prod", "id=a id=a", "none", "id=pr\u200bod"]
MOMENTS = [
    "2026-03-29T00:30:00Z",
    "2026-03-29T01:30:00Z",
    "2026-10-25T01:15:00Z",
    "2026-07-03T22:45Z",
]
DEFINE = {
    "has(items, x)": "any(y == x for y in items)",
    "both(x, y)": "has(args.tags, x) and not has(args.more, y)",
    "known(user)": "vip(user) or locked",
    "twice(x)": "x + x",
}


class ValueWriter(Writer):
    def policy(self):
        policy = super().policy()
        policy["define"] |= DEFINE
        tool = {"name": "*", "action": "allow"}
        for kind in self.several(lambda: self.pick("preconditions", "forbid_if", "ask_if"), 1, 2):
            test = self.value_test()
            test = self.pick(test, test, f"not ({test})", f"({test}) == true", f"{test} or locked")
            tool[kind] = [{"id": kind, "when": test}]
        tool |= {"redact": [self.pick("tags", "note", "body")]} if self.one_in(5) else {}
        policy["agents"] = [{"id": "*", "tools": [tool]}]
        return policy

    def value_test(self):
        tags, more = self.pick("args.tags", "args.more"), self.pick("args.more", "['a', 'b', 1]")
        tag, zone = repr(self.pick("a", "b", 1)), self.pick("'Europe/Berlin'", "args.zone")
        than = f"{self.pick('>', '<', '>=', '==', '!=')} {self.pick(1, 2)}"
        each = self.pick("all", "any")
        return self.pick(
            f"{each}(x == y for x, y in zip({tags}, {more}))",
            f"{each}(vip(x) for x, y in zip(args.people, args.people) if y != 'bob')",
            f"{each}(x > i for i, x in enumerate(args.numbers))",
            f"len(distinct({tags})) {than}",
            f"count({tags}) {than}",
            f"count({tags}, {tag}) {than}",
            f"count(x == {tag} for x in {tags}) {than}",
            f"sorted(args.numbers)[{self.pick(0, 1)}] {than}",
            f"round(args.number) {than}",
            f"round(args.number, 2) == {self.pick(2.68, 0.13, 2.5)}",
            f"set({tags}) {self.pick('&', '-', '<=')} {more}",
            f"len(set({tags}) {self.pick('&', '|', '-')} set({more})) {than}",
            f"json(args.body).n * 10 {than}",
            f"capture(args.note, r'id=(\\w+)') {self.pick('==', '!=')} 'prod'",
            f"sha256(args.note) == '{hashlib.sha256(b'id=prod').hexdigest()}'",
            f"local(now, {zone}).hour {than}",
            f"local(now, {zone}).minute > 20",
            f"local(now, {zone}).date == '2026-07-04'",
            f"local(now, {zone}).weekday in {self.pick(['Sat'], ['sunday'], 'args.days')}",
            f"has({tags}, {tag})",
            f"{each}(has(args.more, y) for y in args.tags)",
            f"both({tag}, args.who)",
            f"{each}(known(x) for x in args.people)",
            f"twice(twice(args.number)) {than}",
        )

    def request(self):
        request = super().request()
        request["now"] = self.pick(request["now"], *MOMENTS)
        arguments = {
            "tags": self.several(lambda: self.pick(*TAGS), 2, 3, 3, 1, 0),
            "more": self.several(lambda: self.pick(*TAGS), 2, 3, 3, 1, 0),
            "numbers": self.several(lambda: self.pick(*NUMBERS), 2, 3, 1),
            "number": self.pick(*NUMBERS[:-1], None),
            "body": self.pick(*BODIES),
            "note": self.pick(*NOTES),
            "zone": self.pick("Asia/Kathmandu", "america/new_york", "UTC", "Mars", 1),
            "days": self.pick(["Sun", "Fri"], ["SATURDAY"], [6], ["Someday"]),
        }
        if self.one_in(6):
            arguments[self.pick(*arguments)] = self.pick("a", {"a": "b"})
        if self.one_in(6):
            del arguments[self.pick(*arguments)]
        request["arguments"] |= arguments
        return request


class BudgetWriter(StoryWriter):
    """Its limits are expressions, and one of its budgets counts the different orders."""

    def __init__(self, seed):
        super().__init__(seed)
        self.start = datetime(2026, *self.pick((3, 31), (5, 31), (12, 31)), 21, tzinfo=UTC)

    def action(self):
        return "allow"

    def checks(self):
        return {}

    def budget(self, *limits):
        budget = super().budget(*limits) | {"over": self.pick("deny", "deny", "ask")}
        if budget.get("window", "1h").isalpha():
            budget["window"] = self.pick("day", "quarter", "year")
        if self.one_in(2):
            budget["limit"] = f"{budget['limit']} if user == 'ann' else {limits[0]}"
        return budget

    def policy(self):
        policy, name = super().policy(), self.budgets[0]
        if not self.one_in(4):
            per = self.pick([], ["user"], ["agent"])
            policy["budgets"][name] = self.budget(1, 2, 3) | {"distinct": True, "per": per}
            for entry in (each for agent in policy["agents"] for each in agent["tools"]):
                if name in entry.get("spend", {}):
                    entry["spend"][name] = self.pick("args.order", "args.order", "args.amount")
        return policy
