"""Plays a story to the gate and to the reference, and holds each answer against the other."""

from collections import Counter

from guard import Guard, SigningKey, issue_seal
from tests.oracle.generate_sessions import StoryWriter
from tests.oracle.reference import Outcome
from tests.oracle.reference_sessions import GONE, Model, Seal, duration, objections

TRUSTED, UNTRUSTED = SigningKey.generate(), SigningKey.generate()


class Story:
    def __init__(self, seed, store="memory", writer=StoryWriter):
        self.writer, self.store = writer(seed), store
        self.policy = self.writer.policy() | {"seal_keys": [TRUSTED.public_key]}
        self.model = Model(self.policy, self.writer.start)
        self.tokens, self.ids, self.steps = {}, {}, []
        self.met = Counter()

    def play(self, steps=250):
        """Yields the hash and the reason of each decision."""
        writer, model = self.writer, self.model
        name = f"story-{writer.seed}.yaml"
        with Guard(self.policy, name=name, store=self.store, clock=lambda: model.now) as gate:
            for _ in range(steps):
                if writer.one_in(15):
                    model.now += writer.pause()
                if writer.one_in(15):
                    self.issue()
                request = writer.operation(model, list(self.tokens))
                try:
                    answer = self.compare(gate, request)
                except AssertionError as error:
                    error.add_note("\n".join(map(str, [self.policy, *self.steps])))
                    raise
                if "decision_hash" in answer:
                    yield answer["decision_hash"], answer["reason"]

    def issue(self):
        writer, now = self.writer, self.model.now
        parent = writer.pick(*list(self.tokens)[-2:]) if self.tokens and writer.one_in(2) else None
        if parent and len(parent.chain()) == 4:
            parent = None
        terms, is_trusted = writer.seal(is_root=parent is None), not writer.one_in(20)
        seal = Seal(terms, parent, now + duration(terms["expires_in"]), is_trusted)
        key = TRUSTED if is_trusted else UNTRUSTED
        self.tokens[seal] = issue_seal(key, parent=self.tokens.get(parent), now=now, **terms)

    def compare(self, gate, request):
        sent, shown = dict(request), dict(request)
        for key in {"decision_id", "approval_id"} & sent.keys():
            sent[key] = self.ids.get(sent[key], sent[key])
        if seal := request.get("seal"):
            sent["seal"], shown["seal"] = self.tokens[seal], [s.terms for s in seal.chain()]
        answer, expected = gate.handle(sent), self.model.handle(request)
        self.steps.append((self.model.now.isoformat(), shown, expected))
        found = self.as_the_model_says(request["op"], answer, expected)
        assert found == expected, f"the gate says {found}, and the reference {expected}"
        word = answer.get("reason") or answer.get("status") or found.get("error") or "done"
        self.met[request["op"], word] += 1
        return answer

    def as_the_model_says(self, op, answer, expected):
        if "error" in answer:
            code = answer["error"]["code"]
            return {"error": GONE if expected.get("error") == GONE and code in GONE else code}
        if op != "decide":
            return {key: answer[key] for key in ("status", "valid", "reason") if key in answer}
        findings = {(each["code"], each["subject"]) for each in answer["findings"]}
        if ("seal_invalid", "seal") in findings:
            findings = {e for e in findings if e[0] in ("seal_invalid", "unknown_agent")}
        found = {"outcome": Outcome(answer["decision"], answer["reason"], findings)}
        if "observed" in expected:
            whole = answer.get("observed", answer)
            pairs = objections((each["code"], each["subject"]) for each in whole["findings"])
            found["observed"] = findings if ("seal_invalid", "seal") in findings else pairs
            self.met["observed", whole["reason"]] += answer["reason"] == "allowed"
        for key in ("decision_id", "approval_id"):
            if key in expected and answer.get(key) not in (None, *self.ids.values()):
                self.ids.setdefault(expected[key], answer[key])
            if answer.get(key) and (key in expected or key == "approval_id"):
                names = {theirs: ours for ours, theirs in self.ids.items()}
                found[key] = names.get(answer[key], "a new id")
        return found
