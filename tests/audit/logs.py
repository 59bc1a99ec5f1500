"""A log with every kind of record and decision in it, and ways to tamper with an export."""

from contextlib import closing
from decimal import Decimal

from guard import Constraint, Guard, Limits, SigningKey, Violation, issue_seal, register_constraint
from guard.audit.artifacts import kept_artifacts
from guard.audit.logs import StoreLog
from guard.audit.records import hash_of
from guard.store import SqlStore, chain
from guard.store.chain import ARTIFACT_KINDS
from tests.providers.servers import Server, verified
from worldstate_providers import CallableProvider
from worldstate_providers.exact import dumps

KEY = SigningKey.generate()
CARD = "4111111111111111"
MARKUP = '</dd><script>alert(1)</script><img src=x onerror="alert(2)">\x1b[2J\u202e\u2028\x00'
SMALL_POLICY = """
agents:
  - id: "*"
    tools:
      - {name: pay, action: allow, preconditions: [args.amount <= 100]}
"""
POLICY = """
version: shop-7
seal_keys: ["KEY"]
claims:
  order: {}
  employed: {}
  account_locked: {}
  outage: {}
  manages: {}
world_state:
  claims: [{predicate: manages, arguments: [max, bo], status: verified}]
evidence_routes:
  order: {type: http, endpoint: "URL"}
  outage: {type: http, endpoint: "URL"}
rules:
  - {rule_id: direct, premises: ["manages(A, B)"], conclusion: "above(A, B)"}
  - {rule_id: chain, premises: ["manages(A, B)", "above(B, C)"], conclusion: "above(A, C)"}
budgets:
  refunds: {limit: 1000, per: [user], window: 24h}
agents:
  - id: shop
    tools:
      - name: lookup
        action: allow
        returns: {labels: [private], trusted: [$.email]}
      - name: mail
        action: allow
        forbid_if: ['session.saw("private") and not trusted(args.to)']
      - name: refund
        action: allow
        preconditions:
          - order(args.order).customer == user
          - sum(c.args.amount for c in started.refund(order=args.order)) + args.amount <= 800
          - len(args.card) == 16
        forbid_if: [account_locked(user)]
        ask_if: [args.amount > 500]
        approvers: [manager]
        spend: {refunds: args.amount}
        redact: [card]
      - {name: review, action: allow, preconditions: [employed(user), 'above(user, args.of)']}
      - {name: deploy, action: allow, forbid_if: [outage]}
      - {name: copy, allow: "docs/**", deny: "**.pem"}
      - {name: query, action: allow, constraints: {sql: {verbs: [SELECT], tables: [orders]}}}
      - {name: open, action: allow, constraints: {path: {roots: [/srv], resolve_symlinks: true}}}
      - {name: invite, action: allow, constraints: {audit_guests: {at_most: 1}}}
      - {name: total, action: allow, preconditions: ['sum(x for x in args.items) < 10']}
      - {name: tag, action: allow, preconditions: ['args.tags == {"a": 1}']}
      - {name: note, action: allow}
"""


class Guests(Constraint):
    at_most: int

    def violations(self, arguments):
        if len(arguments["guests"]) > self.at_most:
            yield Violation("at_most", "Too many guests.")


def write_busy_log(store):
    """Returns each decision by a name. Its evidence service is gone by then."""
    register_constraint("audit_guests", Guests)

    def respond(exchange):
        if (asked := exchange.body["literals"][0])["predicate"] == "outage":
            return exchange.send({}, 503)
        return {"claims": [verified("order", *asked["arguments"], value={"customer": "ann"})]}

    staff = CallableProvider(lambda query: [verified("employed", "ann")], ["employed"])
    server = Server(respond)
    policy = POLICY.replace("KEY", KEY.public_key).replace("URL", server.url)
    limits = Limits(measuring_steps=2000, request_bytes=100_000)
    try:
        with Guard(policy, store=store, providers=[staff], limits=limits) as gate:
            made = _in_a_session(gate) | _one_by_one(gate)
    finally:
        server.stop()
    with Guard(store=store) as gate:
        made["starter"] = gate.decide("approve_payment", {"amount": 5})
    with Guard(SMALL_POLICY, store=store, clock=lambda: 1 / 0) as gate:
        made["gate failed"] = gate.decide("pay", {"amount": 5})
    return made


def _in_a_session(gate):
    session = gate.session(
        agent_id="shop", user="ann", goal="Tell boss@shop.example.", session="s1"
    )
    made = {"lookup": session.decide("lookup", {"name": "Bob"})}
    gate.record_result(made["lookup"].decision_id, "succeeded", {"email": "bob@mail.example"})
    made["trusted"] = session.decide("mail", {"to": ["bob@mail.example", "boss@shop.example"]})
    made["untrusted"] = session.decide("mail", {"to": "eve@evil.example"})
    refund = {"order": "17", "amount": Decimal("600.10"), "card": CARD}
    made["asked"] = session.decide("refund", refund)
    gate.approve(made["asked"].approval_id, "max", ["manager"])
    made["approved"] = session.decide("refund", refund)
    assert gate.revalidate(made["approved"].decision_id).valid
    gate.record_result(made["approved"].decision_id, "succeeded", external_execution_id="tx-9")
    made["over budget"] = session.decide("refund", {**refund, "order": "18", "amount": 450})
    made["short card"] = session.decide("refund", {"order": "19", "amount": 1, "card": "1234"})
    late = session.decide("note")
    gate.handle({"op": "add_to_goal", "session": "s1", "text": "Thanks."})
    gate.handle({"op": "close_session", "session": "s1"})
    assert not gate.revalidate(late.decision_id).valid

    seal = issue_seal(KEY, goal="Look up", user="bo", tools=["lookup"])
    sealed = gate.session(agent_id="shop", seal=seal)
    made["outside seal"] = sealed.decide("note")
    gate.revoke_seal(seal)
    made["revoked"] = sealed.decide("lookup")
    return made


def _one_by_one(gate):
    def decide(tool, arguments=None, **more):
        return gate.decide(tool, arguments, agent_id="shop", user="ann", **more)

    both = [verified("account_locked", "x"), verified("account_locked", "x", polarity="-")]
    action = {"tool": "note", "preconditions": [{"predicate": "wet"}]}
    rule = {"rule_id": "r", "premises": [{"predicate": "rain"}], "conclusion": {"predicate": "wet"}}
    world = {"version": "w-1", "claims": [verified("rain")], "rules": [rule]}
    return {
        "derived": decide("review", {"of": "bo"}, claims=[verified("manages", "ann", "max")]),
        "not verified": decide("review", {"of": "cy"}),
        "route down": decide("deploy"),
        "conflict": decide("note", claims=both),
        "globs": decide("copy", {"to": "docs/b", "from": "docs/a"}),
        "no glob": decide("copy", {"to": "etc/b", "from": "docs/a"}),
        "sql": decide("query", {"query": "DELETE FROM orders"}),
        "symlinks": decide("open", {"path": "/srv/a"}),
        "host's constraint": decide("invite", {"guests": ["a", "b"]}),
        "constraint raised": decide("invite"),
        "numbers": decide("total", {"items": [1.0, Decimal("2.50"), Decimal("1E+1"), -0.0]}),
        "objects": decide("tag", {"tags": {"z": 1.0, "a": [2**70]}}),
        "past a limit": decide("total", {"items": [0] * 5000}),
        "too large": decide("note", {"text": "x" * 200_000}),
        "wrong type": decide("total", {"items": "many"}),
        "unreadable": gate.ask('{"tool": '),
        "unknown session": decide("note", session="gone"),
        "cancelled": decide("note", cancelled=True),
        "dry run": decide("note", dry_run=True, now="2031-01-01T10:00:00+02:00"),
        "markup": gate.decide(MARKUP, {MARKUP: MARKUP}, agent_id="shop", case_id=7),
        "own rules": gate.verify_action(action, world, agent_id="shop"),
    }


def as_text(records):
    return "".join(f"{dumps(record)}\n" for record in records)


def rehash(record):
    record.pop("hash", None)
    record["hash"] = hash_of(record)


def rechain(records):
    """What someone who can rewrite the whole log would do to hide a change."""
    previous, renamed = chain.BEFORE_THE_FIRST, {}
    for seq, record in enumerate(records, 1):
        ledger, body = record.get("ledger", record), record.get("body", record)
        for holder in (ledger, body["content"]) if record["kind"] == "outline" else (ledger,):
            for name in ARTIFACT_KINDS:
                if name in holder:
                    holder[name] = renamed.get(holder[name], holder[name])
        if record["kind"] in ARTIFACT_KINDS:
            name = chain.name_of(record["kind"], body["content"])
            renamed[ledger["digest"]] = ledger["digest"] = name
        record.update(seq=seq, prev=previous)
        rehash(record)
        previous = record["hash"]
    return records


def whole_records(store):
    """Each record of an open store, or a URL, with its proof in words and its lists filled in."""
    if isinstance(store, str):
        with closing(SqlStore(store, create=False)) as opened:
            return whole_records(opened)
    found = []
    with kept_artifacts() as artifacts:
        for entry in StoreLog(store.log).read():
            found.append(record := artifacts.whole(entry))
            if entry.kind == "decision":
                record["case"] = artifacts.case(record)
            artifacts.add(entry)
    return found


def as_version_1(store):
    """The same decisions in the records that release 0.1.0 wrote."""
    kept = (each for each in whole_records(store) if each["kind"] != "outline")
    return rechain([{**{k: v for k, v in e.items() if k != "outline"}, "v": 1} for e in kept])
