"""A gate with a memory, kept in plain lists. It shares no code with the real one.

It takes the protocol's requests, except that a seal is a `Seal` and ids are its own.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from math import inf
from zoneinfo import ZoneInfo

from tests.oracle import reference, reference_modes
from tests.oracle.reference_approvals import Approval, RefusalError
from tests.oracle.reference_claims import Knowledge
from tests.oracle.reference_conditions import (
    INVALID,
    Unknown,
    as_number,
    parse,
    plain,
    without_exact,
)
from tests.oracle.reference_history import HistoryJudge, Past

ASKS = "approval_required"
# It may have been deleted, and the docs don't say how soon.
GONE = "approval_closed or unknown_approval"
UNUSABLE = reference.outcome_of({(INVALID, "request")})


def duration(text):
    return timedelta(**{{"m": "minutes", "h": "hours"}[text[-1]]: int(text[:-1])})


@dataclass(eq=False)
class Seal:
    terms: dict
    parent: "Seal | None"
    expires_at: datetime
    is_trusted: bool
    is_revoked: bool = False
    labels: set = field(default_factory=set)

    def chain(self):
        return [*(self.parent.chain() if self.parent else []), self]

    def holder(self, key):
        return self.terms.get(key) or (self.parent and self.parent.holder(key))

    def is_sound(self, now):
        return all(s.is_trusted and not s.is_revoked and now < s.expires_at for s in self.chain())


@dataclass(eq=False)
class Session:
    agent: str | None
    user: str | None
    seal: Seal | None
    goal: set
    labels: set
    used_at: datetime
    trusted: set = field(default_factory=set)
    passed: set = field(default_factory=set)
    is_closed: bool = False


@dataclass(eq=False)
class Call:
    agent: str
    user: str | None
    session: Session | None
    tool: str
    arguments: dict
    id: str = ""
    status: str = "open"
    result: object = None
    spends: list = field(default_factory=list)
    """Pairs of a pot and an amount."""
    spent_at: datetime | None = None
    approved: set = field(default_factory=set)
    secrets: set | None = None
    """What it has returned, if its tool may return any."""
    began: int = 0
    ended: float = inf
    """These two count the gate's operations."""

    def is_same(self, other, but_for=()):
        def identity(call):
            arguments = {key: each for key, each in call.arguments.items() if key not in but_for}
            return call.agent, call.user, call.session, call.tool, arguments

        return identity(self) == identity(other)


class Model:
    def __init__(self, policy, now):
        self.policy, self.now, self.step = policy, now, 0
        self.enforced, self.leaks = reference_modes.in_stories(policy), Counter()
        self.has_modes = "'mode'" in str(policy)
        self.knowledge = Knowledge(policy, [], now.isoformat(), {})
        self.sessions, self.calls, self.approvals, self.call_ids = {}, {}, {}, {}

    def handle(self, request):
        self.step += 1
        try:
            return getattr(self, request["op"])(request) or {}
        except RefusalError as error:
            return {"error": str(error)}

    # ---- Sessions and seals ----

    def is_open(self, session):
        timeout = duration(self.policy["sessions"]["idle_timeout"])
        return session and not session.is_closed and self.now < session.used_at + timeout

    def session(self, request):
        if not self.is_open(session := self.sessions.get(request["session"])):
            raise RefusalError("unknown_session")
        return session

    def open_session(self, request):
        agent, user, seal = request.get("agent_id"), request.get("user"), request.get("seal")
        if self.is_open(self.sessions.get(request["session"])):
            raise RefusalError("session_exists")
        if seal:
            holders = seal.holder("agent_id") or agent, seal.holder("user") or user
            if not seal.is_sound(self.now) or not fits((agent, user), holders):
                raise RefusalError("seal_invalid")
            agent, user = holders
        root = seal and seal.chain()[0]
        goal, labels = (root.terms["goal"], root.labels) if root else (request["goal"], set())
        words = set(goal.lower().split())
        self.sessions[request["session"]] = Session(agent, user, seal, words, labels, self.now)

    def close_session(self, request):
        self.session(request).is_closed = True

    def add_to_goal(self, request):
        if (session := self.session(request)).seal:
            raise RefusalError("session_sealed")
        session.goal |= set(request["text"].lower().split())
        session.used_at = self.now

    def revoke_seal(self, request):
        request["seal"].is_revoked = True

    # ---- What a call is held to ----

    def entries(self, agent, tool, policy=None):
        agents = [e for e in (policy or self.policy)["agents"] if fnmatchcase(agent, e["id"])]
        return [e for each in agents for e in each["tools"] if fnmatchcase(tool, e["name"])]

    def judge(self, call, policy):
        """The findings, what the call would spend, and the entries that ask for approval.

        `policy` is the whole one, or its enforced part.
        """
        facts = {"args": call.arguments, "agent": call.agent, "tool": call.tool, "user": call.user}
        others = [each for each in self.calls.values() if each is not call]
        past = Past(others, call.session, self.now, self.leaks)
        judge = HistoryJudge(policy, facts, self.knowledge, past)
        findings = reference.entry_findings(policy, call.agent, call.tool, judge)
        entries = self.entries(call.agent, call.tool, policy)
        if policy is self.enforced and reference_modes.observes_agent(policy, call.agent):
            findings -= {("unknown_tool", call.tool)}

        seal = call.session and call.session.seal
        agents = [each for each in self.policy["agents"] if fnmatchcase(call.agent, each["id"])]
        if not seal.is_sound(self.now) if seal else any(a.get("require_seal") for a in agents):
            # The docs don't say what else is judged under such a seal.
            strangers = {each for each in findings if each[0] == "unknown_agent"}
            return {("seal_invalid", "seal"), *strangers}, [], entries, judge
        chain = seal.chain() if seal else []
        for each in chain:
            holder = each.holder("agent_id")
            if "tools" in each.terms:
                listed = [{"name": t} if isinstance(t, str) else t for t in each.terms["tools"]]
                bounds = [{"action": "allow"} | t for t in listed]
                bounds = [entry for entry in bounds if fnmatchcase(call.tool, entry["name"])]
            elif holder and holder != call.agent:
                bounds = self.entries(holder, call.tool)
                bounds = bounds if any(map(reference.can_grant, bounds)) else []
            else:
                continue
            findings.update(seal_findings(call.tool, bounds, judge))
            entries += bounds

        spends, spenders = {}, [*entries, *self.entries(call.agent, call.tool)]
        for name in {name for entry in spenders for name in entry.get("spend", {})}:
            enforced, whole = (
                {str(e["spend"][name]) for e in each if name in e.get("spend", {})}
                for each in (entries, spenders)
            )
            # Only the enforced amounts must fit the policy's pot, but the whole is spent.
            if enforced:
                findings.update(self.budget_findings(name, enforced, judge, [None], spends))
            list(self.budget_findings(name, whole, judge, [None], spends))
            if ceilings := [each for each in chain if name in each.terms.get("budgets", {})]:
                findings.update(self.budget_findings(name, whole, judge, ceilings, spends))
        return findings, list(spends.values()), entries, judge

    def budget_findings(self, name, amounts, judge, seals, spends):
        """None among the seals stands for the policy's own pot."""
        budget = self.policy["budgets"][name]
        given = [judge.value(parse(text), {}) for text in amounts]
        if budget.get("distinct"):
            items = [e for each in given for e in (each if isinstance(each, list) else [each])]
            amounts = [None if isinstance(e, Unknown | list | None) else 1 for e in items]
        else:
            amounts = list(map(as_number, given))
        if any(each is None or each < 0 for each in amounts):
            yield INVALID, name
            return
        amount = set(items) if budget.get("distinct") else sum(amounts)
        keys = [pot_key(text, judge) for text in budget.get("per", [])]
        limit = as_number(judge.value(parse(str(budget["limit"])), {}))
        over = ASKS if budget.get("over") == "ask" else "budget_exceeded"
        ceilings = ((e, e.terms["budgets"][name]) for e in seals if e)
        pots = [((name, seal), {}, ceiling, "budget_exceeded") for seal, ceiling in ceilings]
        if None in seals and (None in keys or limit is None):
            yield INVALID, name
        elif None in seals:
            pots.append(((name, keys), budget, limit, over))
        for pot, rule, limit, code in pots:
            spent = [
                taken
                for call in judge.past.calls
                for where, taken in call.spends
                if where == pot and is_in_window(call.spent_at, rule, self.now)
            ]
            spends[name, None if rule else pot[1]] = pot, amount
            if budget.get("distinct"):
                if len(amount.union(*spent)) > max(limit, len(set().union(*spent))):
                    yield code, name
            elif sum(spent) + amount > limit:
                yield code, name

    # ---- Deciding ----

    def decide(self, request):
        agent, user, session = request.get("agent_id"), request.get("user"), None
        is_dry = request.get("dry_run", False)
        if "session" in request:
            if not self.is_open(session := self.sessions.get(request["session"])):
                return {"outcome": UNUSABLE}
            holders = session.agent or agent, session.user or user
            if not fits((agent, user), holders):
                return {"outcome": UNUSABLE}
            agent, user = holders
        call = Call(agent or "default", user, session, request["tool"], request["arguments"])
        key = (call.agent, session, request["call_id"]) if "call_id" in request else None
        if earlier := self.call_ids.get(key):
            if not earlier.is_same(call):
                return {"outcome": UNUSABLE}
            if earlier.id and earlier.status == "open":
                call = earlier
        if key and not is_dry:
            self.call_ids[key] = call
        return self.conclude(call, is_dry, may_ask=not is_dry)

    def conclude(self, call, is_dry, may_ask):
        findings, spends, entries, judge = self.judge(call, self.enforced)
        asked = {each for each in findings if each[0] == ASKS}
        overruns = {each for each in asked if each[1] in self.policy["budgets"]}
        lifted, used = set(), None
        if asked and asked <= call.approved:
            lifted = asked
        is_open = not lifted and findings == asked and (asked or not call.id)
        reason = reference.outcome_of(findings).reason
        is_open = is_open or (not call.id and reason in LACKING)
        if is_open and any(each.denies(call, self.now) for each in self.approvals.values()):
            findings, asked = findings | {("approval_rejected", call.tool)}, set()
        for each in [] if lifted or not asked else self.approvals.values():
            if each.covers(call, asked, bool(overruns), may_vary(entries, judge), self.now):
                lifted, used = asked, each
                break
        answer = {"outcome": reference.outcome_of(set() if lifted == findings else findings)}
        if self.has_modes:
            answer["observed"] = objections(self.judge(call, self.policy)[0])
        if call.session:
            call.session.used_at = self.now
        if is_dry:
            return answer
        if answer["outcome"].reason == ASKS and may_ask:
            answer |= self.ask(call, asked, entries)
        if answer["outcome"].reason != "allowed":
            return answer
        if used:
            used.status, call.approved = "standing" if used.scope == "session" else "used", lifted
        call.began = call.began or self.step
        call.id = call.id or f"call-{len(self.calls)}"
        call.spends, call.spent_at, self.calls[call.id] = spends, self.now, call
        if session := call.session:
            session.passed |= {str(each).lower() for each in call.arguments.values()}
            if any("secret" in entry.get("returns", {}) for entry in entries):
                call.secrets = call.secrets or set()
            for entry in entries:
                labels = entry.get("returns", {}).get("labels", [])
                session.labels |= {(label.lower(), call.id) for label in labels}
        return answer | {"decision_id": call.id}

    def ask(self, call, asked, entries):
        settings = self.policy["sessions"]
        if (confirm := any("confirm" in entry for entry in entries)) and call.user is None:
            return {}
        fired = [c for e in entries for c in e.get("ask_if", []) if (ASKS, c["id"]) in asked]
        pending = [a for a in self.approvals.values() if a.status_at(self.now) == "pending"]
        for each in pending:
            if each.is_about(call, asked):
                return {"approval_id": each.id}
        waiting = sum(each.call.session is call.session for each in pending)
        if call.session and waiting >= settings["max_pending_approvals"]:
            return {}
        approval = Approval(
            f"approval-{len(self.approvals)}",
            call,
            asked,
            [set(map(str.lower, e["approvers"])) for e in entries + fired if "approvers" in e],
            self.now + duration(settings["approval_timeout"]),
            confirm,
        )
        self.approvals[approval.id] = approval
        return {"approval_id": approval.id}

    # ---- After a decision ----

    def approve(self, request):
        if not (approval := self.approvals.get(request["approval_id"])):
            raise RefusalError("unknown_approval")
        has_ended = approval.call.session and not self.is_open(approval.call.session)
        is_old = self.now >= approval.expires_at + timedelta(days=1) and not approval.stands
        if has_ended or is_old:
            raise RefusalError(GONE)
        approval.answer(request, self.now)
        return {"status": approval.status}

    def allowed(self, request):
        if request["decision_id"] not in self.calls:
            raise RefusalError("unknown_decision")
        return self.calls[request["decision_id"]]

    def record_result(self, request):
        call, status, result = self.allowed(request), request["status"], request["result"]
        if (call.status, call.result) == (status, result):
            return {"status": status}
        if call.status != "open" and (call.status != "unknown" or status == "unknown"):
            raise RefusalError("already_settled")
        call.status, call.result = status, result
        call.ended = inf if status == "unknown" else self.step
        if call.secrets is not None and "ssn" in result:
            call.secrets.add(result["ssn"])
        if status == "failed":
            call.spends = []
        entries = self.entries(call.agent, call.tool)
        is_source = any("trusted" in entry.get("returns", {}) for entry in entries)
        if status == "succeeded" and is_source and call.session:
            call.session.trusted |= {result["email"]} - call.session.passed
        return {"status": status}

    def revalidate(self, request):
        call, reason = self.allowed(request), None
        if call.status not in ("open", "released"):
            raise RefusalError("already_settled")
        if call.status == "open" and (not call.session or self.is_open(call.session)):
            reason = self.conclude(call, is_dry=False, may_ask=False)["outcome"].reason
        if reason != "allowed":
            call.status, call.spends = "released", []
        return {"valid": reason == "allowed", "reason": reason}


LACKING = "precondition_not_verified", "invalid_input"


def objections(findings):
    """Less those that an approval or a rejection on file may add or take away."""
    return {each for each in findings if each[0] not in (ASKS, "approval_rejected")}


def fits(given, holders):
    return all(each in (None, holder) for each, holder in zip(given, holders, strict=True))


def may_vary(entries, judge):
    """The arguments that every entry that asks lets vary."""
    lists = [
        set(entry.get("approval_may_vary", []))
        for entry in entries
        if entry.get("action") == "ask"
        or "confirm" in entry
        or any(code == ASKS for code, _ in reference.condition_findings(entry, judge))
    ]
    return set.intersection(*lists or [set()])


def seal_findings(tool, entries, judge):
    actions = {entry["action"] for entry in entries if "action" in entry}
    if "deny" in actions or not actions:
        yield "outside_seal", tool
    if "ask" in actions:
        yield ASKS, tool
    for entry in entries:
        for code, subject in reference.condition_findings(entry, judge):
            is_refusal = code in ("forbidden", "precondition_contradicted")
            yield "outside_seal" if is_refusal else code, subject


def pot_key(text, judge):
    """None if the value can't pick a pot."""
    value = judge.value(tree := parse(text), {})
    if isinstance(value, Unknown):
        return None
    if isinstance(value, list | None) and without_exact(tree) is tree:
        return None
    return list(map(plain, value)) if isinstance(value, list) else plain(value)


def is_in_window(then, budget, now):
    if (window := budget.get("window")) not in ("day", "week", "month", "quarter", "year"):
        return window is None or now - then < duration(window)
    zone = ZoneInfo(budget.get("timezone", "UTC"))
    if window == "quarter" and len({(e.astimezone(zone).month + 2) // 3 for e in (then, now)}) > 1:
        return False
    period = {"day": "%F", "week": "%G %V", "month": "%Y %m"}.get(window, "%Y")
    return then.astimezone(zone).strftime(period) == now.astimezone(zone).strftime(period)
