"""Scenarios with respelt text and names, secrets, text patterns, and logic inside values."""

from tests.oracle.generate import Writer

ENVS = [
    "prod",
    "prod",
    "test",
    "PROD",
    "prod ",
    "ｐｒｏｄ",
    "pr\u200bod",
    "prod-eu",
    "017",
    17,
    None,
]


class SpellingWriter(Writer):
    def respelt(self, text):
        if not isinstance(text, str):
            return text
        wide = "".join(chr(ord(each) + 0xFEE0) for each in text)
        return self.pick(f" {text}", f"{text} ", wide, f"{text}\u200b")

    def policy(self):
        policy = super().policy()
        policy["define"]["ceilings"] = {"ann": 5, "prod": 50}
        if self.one_in(2):
            policy["agents"][0]["tools"].append({"name": "*", "action": "allow"})
        return policy

    def entry(self):
        secret = self.pick("env", "amount", "path")
        return super().entry() | ({"redact": [secret]} if self.one_in(4) else {})

    def leaf(self, item):
        if self.one_in(2):
            return super().leaf(item)
        if self.one_in(2):
            return self.text_test(item)
        first, second = (self.operand(item) for _ in range(2))
        return self.pick(
            f"({first} {self.pick('and', 'or')} {second}) == {self.pick('true', 'false')}",
            f"(not {first}) != ({second})",
            f"(5 if {first} else 50) > args.amount",
            f"len([y for y in args.people if {self.operand('y')} or {second}]) > 1",
            f"any(y != 'ann' for y in args.people if not {self.operand('y')} and {second})",
            f"args.amount <= ceilings.get({self.pick('user', 'args.env', 'exact(args.env)')}, 1)",
            "args.get('amount', 0) > 1",
            "args.get('force') == null",
        )

    def operand(self, item):
        return self.yes_no(item) if self.one_in(2) else self.text_test(item)

    def text_test(self, item):
        text = self.pick("args.env", "args.env", "args.get('env', 'test')", item or "args.who")
        text = f"exact({text})" if self.one_in(5) else text
        return self.pick(
            f"{text} {self.pick('==', '!=')} {self.pick('prod', 'Ann', '17')!r}",
            f"{text} {self.pick('in', 'not in')} ['prod', 'bob']",
            f"like({text}, {self.pick('pro*', 'A?n', ['*-eu', 'bob'])!r})",
            f"matches({text}, {self.pick('^prod$', '(?i)^ann', 'o')!r})",
            f"{text}.startswith({self.pick('pro', ['An', 'te'])!r})",
            f"{text}.endswith({self.pick('od', 'B')!r})",
        )

    def claim(self, may_be_misshapen=False):
        claim = super().claim(may_be_misshapen)
        if self.one_in(8):
            claim["arguments"] = list(map(self.respelt, claim["arguments"]))
        return claim

    def request(self):
        request = super().request()
        arguments = request["arguments"]
        if not self.one_in(10):
            arguments[self.pick(*["env"] * 9, "Env")] = self.pick(*ENVS)
        if self.one_in(4):
            arguments[self.pick("force", "Force")] = True
        if "who" in arguments and self.one_in(4):
            arguments["who"] = self.respelt(arguments["who"])
        if self.one_in(6):
            request["tool"] = self.pick("Pay", "PAY", "ｐａｙ", "Read")
        if self.one_in(20):
            request["agent_id"] = "Clerk"
        return request
