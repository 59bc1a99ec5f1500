"""A seeded run of a shop, with each thing that an honest operator may do along the way."""

import random
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

from click.testing import CliRunner

from guard import Guard, GuardError, SigningKey, issue_seal
from guard.cli import main
from worldstate_providers import sign_claims
from worldstate_providers.exact import reload

SEALER, BANK = SigningKey.generate(), SigningKey.generate()
USERS = "ann", "Ann ", "bob", "cy"


def guard(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


class Shop:
    def __init__(self, seed, folder):
        self.rng, self.folder = random.Random(seed), folder
        self.file, self.archives = folder / "0.db", []
        self.now = datetime.now(UTC)
        self.tools, self.budgets, self.redacted = ["refund"], ["refunds"], []
        self.sessions, self.seals, self.allowed, self.gate = [], [], [], None
        self.start()

    @property
    def store(self):
        return f"sqlite:///{self.file}?synchronous=normal"

    def policy(self):
        tool, budget = self.tools[-1], self.budgets[-1]
        refund = {
            "name": tool,
            "action": "allow",
            "preconditions": ["args.amount <= balance(user)"],
            "forbid_if": [
                f"started.{tool}(order=args.order)",
                f"sum(c.args.amount for c in started.{tool}()) > 2500",
            ],
            "ask_if": ["args.amount > 70"],
            "approvers": ["manager"],
            "spend": {budget: "args.amount", "ever": 1},
            "redact": self.redacted,
        }
        was = {"was": self.budgets[-2]} if self.budgets[1:] else {}
        return {
            "seal_keys": [SEALER.public_key],
            "claims": {"balance": {"keys": [BANK.public_key]}},
            "tool_aliases": {old: tool for old in self.tools[-2:-1] if old != tool},
            "budgets": {
                budget: {"limit": 500, "per": ["user"], "window": "6h", **was},
                "ever": {"limit": 1000},
            },
            "agents": [{"id": "*", "tools": [refund, *OTHER_TOOLS]}],
        }

    def start(self):
        self.close()
        self.gate = Guard(self.policy(), store=self.store, clock=lambda: self.now)

    def close(self):
        if self.gate:
            self.gate.close()

    def export(self):
        return list(map(reload, guard("audit", "export", "--store", self.store).splitlines()))

    def play(self, steps, *changes):
        """Each of the `changes` is made twice, at random places."""
        places = self.rng.sample(range(steps // 5, steps - 10), 2 * len(changes))
        due = dict(zip(places, changes * 2, strict=True))
        for step in range(steps):
            self.now += timedelta(minutes=self.rng.choice([0, 1, 1, 2, 3, 45]))
            if step in due:
                getattr(self, due[step])()
            work = [self.refund] * 8 + [self.browse, self.settle] * 3 + [self.open, self.end]
            with suppress(GuardError):  # Such as a result for a call that has one.
                self.rng.choice(work if self.sessions else [self.open])()
        return self

    def refund(self, **more):
        rng, (session, user) = self.rng, self.rng.choice(self.sessions[-3:])
        arguments = {"order": f"o{rng.randrange(90)}", "amount": rng.randrange(1, 100)}
        arguments |= {"password": "hunter22"} if rng.random() < 0.1 else {}
        claim = {"predicate": "balance", "arguments": [user], "value": 95, "status": "verified"}
        token = sign_claims(BANK, [claim], expires_in=86400, now=more.get("now", self.now))
        more |= {"session": session, "signed_claims": [token], "call_id": str(rng.random())}
        decide = lambda: self.gate.decide(self.tools[-1], arguments, **more)  # noqa: E731
        if (decision := decide()).approval_id:
            self.gate.approve(decision.approval_id, "max", ["manager"], granted=rng.random() < 0.8)
            decision = decide()
        if decision.execution_allowed:
            self.allowed.append((decide() if rng.random() < 0.1 else decision).decision_id)

    def browse(self):
        session, to = self.rng.choice(self.sessions[-3:])[0], self.rng.choice(["boss", "bo", "eve"])
        tool = self.rng.choice(["lookup", "mail", "mail"])
        if (made := self.gate.decide(tool, {"to": to}, session=session)).execution_allowed:
            self.gate.record_result(made.decision_id, "succeeded", {"email": "bo"})

    def settle(self):
        id = self.rng.choice(self.allowed[-6:] or ["none"])
        if status := self.rng.choice(["succeeded", "succeeded", "failed", "unknown", None]):
            self.gate.record_result(id, status)
        else:
            self.gate.revalidate(id)

    def open(self):
        user, how = self.rng.choice(USERS), {"goal": "Tell boss"}
        if self.rng.random() < 0.5:
            ceiling = {self.budgets[-1]: 200}
            root = issue_seal(SEALER, user=user, expires_in="9d", now=self.now, **how)
            self.seals.append(
                issue_seal(SEALER, parent=root, budgets=ceiling, expires_in="1d", now=self.now)
            )
            how = {"seal": self.seals[-1]}
        self.sessions.append((self.gate.session(user=user, **how).id, user))

    def end(self):
        if self.seals and self.rng.random() < 0.5:
            self.gate.revoke_seal(self.seals.pop())
        else:
            self.gate.handle({"op": "close_session", "session": self.sessions.pop()[0]})

    def rename_tool(self):
        self.tools.append(f"refund_{len(self.tools)}")
        self.start()
        self.tools = self.tools[-1:] * len(self.tools) if self.rng.random() < 0.5 else self.tools
        self.start()  # Perhaps without the alias, which then never decided a call.

    def rename_budget(self):
        self.budgets.append(f"refunds_{len(self.budgets)}")
        self.start()

    def redact(self):
        self.redacted = [] if self.redacted else [self.rng.choice(["order", "amount"])]
        self.start()

    def give_now(self):
        for hours in (-30, 2, 100):
            self.open()
            self.refund(now=self.now + timedelta(hours=hours))

    def wrong_clock(self):
        self.now += timedelta(days=400)
        for work in (self.open, self.refund) * 4:
            with suppress(GuardError):
                work()
        self.now -= timedelta(days=400)
        self.sessions.clear()

    def prune(self):
        self.archives.append(archive := self.folder / f"{len(self.archives)}.jsonl")
        guard("store", "prune", "--store", self.store, "--before", "now", "--archive", archive)

    def restore(self):
        backup = self.file.with_suffix(".backup")
        guard("store", "backup", backup, "--store", self.store)
        with suppress(GuardError):
            self.refund()
        key, self.file = (
            self.gate._core.runtime.store.keys.file,
            self.file.with_stem(f"{self.file.stem}0"),
        )
        if key.exists():
            key.with_name(key.name.replace(backup.stem, self.file.stem, 1)).write_bytes(
                key.read_bytes()
            )
        guard("store", "restore", backup, "--store", self.store, "--yes")
        self.start()

    def erase(self):
        whose = self.rng.choice([("--user", "bob"), ("--user", "max"), ("--before", "now")])
        guard("audit", "erase", "--store", self.store, *whose, "--yes")

    def empty(self, *tables):
        """What no honest operator does."""
        self.close()
        with closing(sqlite3.connect(self.file)) as database, database:
            for table in tables:
                database.execute(f"DELETE FROM {table}")
        self.start()


OTHER_TOOLS = [
    {"name": "lookup", "action": "allow", "returns": {"labels": ["seen"], "trusted": ["$.email"]}},
    {
        "name": "mail",
        "action": "allow",
        "forbid_if": ['session.saw("seen") and not trusted(args.to)'],
        "ask_if": ["len(done.lookup(to=args.to)) > 3"],
    },
]
