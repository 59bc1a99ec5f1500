"""Small policies, each made of named choices, so that making one choice anew is an edit."""

from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from guard import Guard, SigningKey
from worldstate_providers.exact import dumps

TOOLS = ("look", "note", "send")
KINDS = ("preconditions", "forbid_if", "ask_if")
HANDS_DOWN = {"goal": "Send b", "agent_id": "bot", "user": "ann", "tools": None, "budgets": {}}
_KEY = SigningKey.generate().public_key
HISTORY = (
    *("done.T()", "started.T()", "session.done.T()", "session.started.T()", "exact(done.T())"),
    *("done.T(n=args.n)", "done.T(n=1) and done.T(n=2)", "all(done.T(n=k) for k in [1, 2])"),
    *("len(started.T()) >= 2", "len(done.T()) == 1", "done.T().by(user)"),
    *("done.T()[-1].args.n == 1", "max(c.args.n for c in started.T()) > 1", "started.T(n=args.n)"),
    *("done.T().within(hours(1))", "started.T(n=args.n).by(user).within(hours(3))"),
)
NUMBERS = ("args.n > 1", "args.n > 2", "args.n <= 1", "args.n <= 2", "args.n != 2", "args.n == 1")
TESTS = {
    "history": [[each.replace("T", tool) for each in HISTORY] for tool in TOOLS[:2]],
    "order": [
        [
            "done.look().since(started.note())",
            "done.look().since(done.note())",
            "done.look(n=args.n).since(started.note(n=args.n))",
            "done.look().since(started.note().by(user))",
            "len(started.look().since(started.send())) >= 2",
            "done.look()",
        ],
        [
            "last.look()",
            'last.look().result.id == "a"',
            'last.look(n=args.n).result.id == "a"',
            'any(c.result.id == "a" for c in done.look())',
            'all(c.result.id == "a" for c in done.look())',
        ],
    ],
    "sums": [
        [
            "sum(c.args.n for c in started.send()) + args.n <= 3",
            "sum(c.args.n for c in done.send()) + args.n <= 3",
            "sum(c.args.n for c in session.started.send()) + args.n <= 3",
            "sum(c.args.n for c in started.send()) + args.n <= 4",
            "len({c.args.n for c in started.send()}) <= 1",
            "len(distinct([c.args.n for c in started.send()] + [args.n])) <= 1",
        ]
    ],
    "labels": [['session.saw("red")', 'session.saw("blue")']],
    "trust": [["trusted(args.s)", "trusted(args.s)", "from_goal(args.s)"]],
    "secrets": [["leaks(args.s)", "not leaks(args.s)", "leaks(args)"]],
    "claims": [["p", "not p", "p or args.n > 1"]],
    "values": [
        ["round(args.n / 2) == 1", "sorted([args.n, 2])[0] == 2", "count([1, 1, 2], args.n) > 1"],
        ['set([args.s]) & {"a"} == {"a"}', 'set([args.s]) | {"a"} == {"a"}', 'args.s == "a"'],
        ['local(now, "UTC").hour < 13', 'local(now, "Asia/Tokyo").hour < 22', 'user == "ann"'],
    ],
    "agents": [['agent == "bot"', 'agent != "aide"', "true", 'agent == "aide"']],
    "budgets": [["args.s == user", 'args.s in ["a", "b"]', 'args.s == "a"']],
}
THEMES = (
    *TESTS,
    "approvals",
    "approvals",
    "observe",
    "observe",
    "seals",
    "team",
    "chain",
    "numbers",
)


class Draft:
    """The first option of each choice is the plainest."""

    def __init__(self, seed, themes=None, made=()):
        self._seed, self._made, self._options = seed, dict(made), {}
        self._themed = set()
        self.themes = themes or Random(seed).sample(THEMES, Random(-seed).choice([1, 2, 2, 3]))
        self._families = [NUMBERS, *(f for theme in self.themes for f in TESTS.get(theme, ()) * 3)]
        self.data = self._policy()
        self.seals = [self._seal()] if "seals" in self.themes else []
        if "agents" in self.themes:
            root = self.seals[0] if self.seals else HANDS_DOWN
            self.seals = [root, HANDS_DOWN | {"agent_id": "aide", "goal": None}]

    def edited(self, random):
        names = [name for name in self._options if not name.startswith("seal")]
        name = random.choice([*names, *[each for each in names if each in self._themed] * 5])
        others = [each for each in self._options[name] if each != self._made[name]]
        return Draft(self._seed, self.themes, self._made | {name: random.choice(others)})

    def _choose(self, name, *options, theme=None):
        if theme and theme not in self.themes:
            return options[0]
        self._themed |= {name} if theme else set()
        self._options |= {name: options} if any(each != options[0] for each in options) else {}
        return self._made.setdefault(name, Random(f"{self._seed} {name}").choice(options))

    def _mode(self, name, odds):
        return self._choose(f"{name} mode", *[None] * odds, "observe", theme="observe")

    def _test(self, name, families):
        family = Random(f"{self._seed} {name} family").choice(families)
        return self._choose(f"{name} test", *family)

    def _conditions(self, name, kind, odds, families=None):
        """Each is there by one chance in `odds`."""
        for slot in (f"{name} {kind} {at}" for at in range(len(odds))):
            is_there = Random(f"{self._seed} {slot} there").random() < odds[int(slot[-1])]
            if not (is_there and self._choose(slot, True, True, True, False)):
                continue
            test = self._test(slot, families or self._families)
            form = self._choose(f"{slot} form", *["{}"] * 6, "not ({})", "({}) or args.n > 2")
            condition = {"when": form.format(test), "id": slot.replace(" ", "-")}
            if kind == "ask_if" and not name.startswith("seal"):
                roles = self._choose(f"{slot} roles", *[None] * 4, ["boss"], theme="approvals")
                condition["approvers"] = roles
            mode = None if name.startswith("seal") else self._mode(slot, 3)
            yield _given(condition | {"mode": mode})

    def _entry(self, tool):
        is_last, choose = tool == "send", self._choose
        asks = is_last and "approvals" in self.themes
        odds = [(0.8, 0.3), (0.4,), (0.15,)] if is_last else [(0.25,), (0.15,), (0.05,)]
        odds = [(0.3,), (0.1,), (1, 0.9)] if asks else odds
        entry = {
            kind: list(self._conditions(tool, kind, each))
            for kind, each in zip(KINDS, odds, strict=True)
        }
        entry["name"] = choose(f"{tool} name", tool, tool[0] + "*", tool[0] + "*", theme="seals")
        entry["action"] = choose(f"{tool} action", *["allow"] * 8, "ask", "deny")
        if "chain" in self.themes and tool == "look":
            entry["action"] = choose("chain start", "allow", "ask", theme="chain")
        elif "chain" in self.themes:
            links = TESTS["history"][TOOLS.index(tool) - 1][:6]
            link = choose(f"{tool} link", *links, theme="chain")
            entry["preconditions"][:1] = [{"when": link, "id": f"{tool}-link"}]
        entry["mode"] = self._mode(tool, 4)
        entry["returns"] = self._returns(tool)
        entry["redact"] = choose(f"{tool} redact", None, ["s"], theme="trust")
        entry["redact"] = entry["redact"] or choose(f"{tool} hide", None, ["n"], theme="history")
        spend = choose(f"{tool} spend", None, "1", *["args.n"] * (1 + 4 * is_last), theme="budgets")
        spend = spend and ("1" if "distinct" in self._budget("pot") else spend)
        rate = choose(f"{tool} rate", None, None, "1", "1", "args.n", theme="budgets")
        entry["spend"] = _given({"pot": spend, "rate": rate})
        if asks:
            entry["approval_may_vary"] = choose("vary", None, ["n"], ["n"], ["n"], ["n", "s"])
            entry["approvers"] = choose("roles", None, None, ["boss"], ["boss", "clerk"])
            entry["confirm"] = choose("confirm", None, None, None, "user")
        return _given(entry)

    def _returns(self, tool):
        blue = self._choose("blue", "note", "look", "send", theme="labels")
        labels = ["red"] * (tool == "look") + ["blue"] * (tool == blue)
        vouches = tool == self._choose("vouches", "look", "look", "note", theme="trust")
        hides = self._choose(f"{tool} secret", None, "$.key", "$.id", theme="secrets")
        secret = ["$.key"] if tool == "look" and "secrets" in self.themes else hides and [hides]
        return _given({"labels": labels, "trusted": ["$.id"] * vouches, "secret": secret})

    def _budget(self, name):
        limits = 3, 1, 2, 4, "4 if p else 2", "args.n + 1"
        options = {
            "limit": limits,
            "per": (None, None, ["user"], ["args.s"], ["args.s"], ["session.id"]),
            "window": (None, None, "1h", "day", "quarter"),
            "over": (None, None, "ask"),
            "distinct": (
                None,
                None,
                None,
                *(["args.n", "[args.n] + [7]"] if name == "pot" else ()),
            ),
        }
        made = (self._choose(f"{name} {k}", *each, theme="budgets") for k, each in options.items())
        return _given(dict(zip(options, made, strict=True)))

    def _policy(self):
        agent = {"id": "bot", "tools": list(map(self._entry, TOOLS)), "mode": self._mode("bot", 9)}
        policy = {"agents": [_given(agent)], "claims": {"p": {}}, "mode": self._mode("all", 14)}
        policy["budgets"] = {name: self._budget(name) for name in ("pot", "rate")}
        if "agents" in self.themes:
            own = {kind: list(self._conditions("aide", kind, [0.3])) for kind in KINDS}
            tools = [{"name": "*", "action": "allow"}, _given({"name": "send", **own})]
            # Its calls leave behind what the bot's do, even where no entry is handed down.
            for tool, entry in zip(TOOLS, agent["tools"], strict=True):
                tools.append(
                    _given({"name": tool} | {e: entry.get(e) for e in ("returns", "spend")})
                )
            policy["agents"].append({"id": "aide", "tools": tools})
            policy["seal_keys"] = [_KEY]
        if self._choose("team", False, True, True, True, theme="team"):
            entry = {kind: list(self._conditions("team", kind, [0.4])) for kind in KINDS}
            entry["name"] = self._choose("team name", "send", "*", "look")
            entry["action"] = self._choose("team action", None, None, "allow", "ask")
            entry["mode"] = self._mode("team", 2)
            policy["team"] = {"agents": [{"id": "bot", "tools": [_given(entry)]}]}
        return _given(policy)

    def _seal(self):
        families = [*TESTS["history"], *self._families[-1:]]
        send = {"name": "send", "preconditions": [self._test("seal", families)]}
        send["forbid_if"] = [e["when"] for e in self._conditions("seal", "forbid_if", [0.2])]
        others = self._choose("seal tools", ["l*", "n*"], ["l*", "n*"], ["look"], ["n*"])
        budgets = self._choose("seal budgets", {}, {"pot": 2}, {"pot": 5}, theme="budgets")
        return HANDS_DOWN | {"budgets": budgets, "tools": [*others, _given(send)]}


def load(data):
    """What is under `team` becomes a file that can only narrow."""
    with TemporaryDirectory() as name:
        folder, data = Path(name), dict(data)
        if team := data.pop("team", None):
            (folder / "team.json").write_text(dumps(team))
            data["include"] = [{"path": "team.json", "grants": False}]
        (folder / "policy.json").write_text(dumps(data))
        with Guard.from_file(folder / "policy.json", store="memory") as gate:
            return gate._core.policy


def _given(fields):
    return {key: value for key, value in fields.items() if value}
