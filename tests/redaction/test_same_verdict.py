"""Redaction changes no verdict, and what it leaves is a record that an auditor accepts."""

import os
import random

from guard import Guard
from guard.engine.evaluation import evaluate
from guard.engine.record import as_logged, case_from
from guard.engine.recorded import unearned_measurement
from tests.policy.support import policy, verified

S = "zqx-hunter"
KEYS = ["a", "b", "password", "card", "headers", "url", "value", "name"]
KEYS += ["cookies", "dsn", "body", "file_path", "host"]
VALUES = [S, f"a {S}", f"https://u:{S}@x.example/", f"Cookie: {S}", "Cookie", "docs/a", 5, None]
VALUES += [f'{{"secret": "{S}"}}', f"a=b;Pwd={S}", "https://x.example/", "/etc/a", "SELECT 1"]
VALUES += ["file_path", "dbpassword", "password", "a b&", "a b&secret=c"]
CALLS = int(os.environ.get("SEALGUARD_TEST_CALLS", "25"))
CHECKS = [
    *({"deny": glob} for glob in ("zqx*", "docs/*")),
    {"deny": "*hunter*", "argument": "a"},
    {"constraints": {"http": {"hosts": ["x.example"]}}},
    {"constraints": {"path": {"roots": "/srv"}}},
    {"constraints": {"sql": {"verbs": "SELECT"}}},
    {"constraints": {"shell": {"commands": "a"}}},
    {"constraints": {"schema": {"additionalProperties": {"uniqueItems": True}}}},
    {"constraints": {"schema": {"properties": {"a": {"type": "string", "maxLength": 11}}}}},
    {"constraints": {"schema": {"required": ["password"], "maxProperties": 2}}},
    *(
        {kind: [condition]}
        for kind in ("preconditions", "forbid_if")
        for condition in (
            *("args.a.b == 5", "args.a == args.b", "len(args.a) > 1", '"password" in args'),
            *('args.get("a", {}).get("card") != null', "ok(args.a)", "ok(args.a.b)", "ok(5)"),
            *('args.a[0].b.startswith("a z")', "any(each == 5 for each in args.b)"),
        )
    ),
]


def data(chance, depth):
    if not depth or chance.random() < 0.5:
        return chance.choice(VALUES)
    keys = chance.sample([*KEYS, S], chance.randint(1, 3))
    found = {key: data(chance, depth - 1) for key in keys}
    return found if chance.random() < 0.7 else list(found.values())


def test_generated_calls():
    chance = random.Random(11)
    claims = [verified("ok", S), verified("ok", 5, source=S)]
    for check in CHECKS:
        hiding, showing = (
            Guard(policy({"action": "allow", **check, **keys}, claims={"ok": {}}))
            for keys in ({"redact": chance.choice([[], ["a.card"]])}, {"reveal": ["*"]})
        )
        for _ in range(CALLS):
            arguments = {key: data(chance, 2) for key in ["a", *chance.sample(KEYS, 3)]}
            decision = hiding.decide("t", arguments, claims=claims)
            assert decision.reason == showing.decide("t", arguments, claims=claims).reason
            shown = decision._outcome.redacted
            case = case_from(as_logged(shown), shown.case.policy)
            again = evaluate(case, shown.solver)
            assert again.reason == decision.reason
            assert unearned_measurement(case, again.table) is None, (check, arguments)
            if arguments.get("password") == S:
                assert S not in str([decision.to_dict(), as_logged(shown), decision.proof])
