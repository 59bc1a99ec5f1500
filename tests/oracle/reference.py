"""The decision, written plainly and with no regard for speed. It shares no code with the gate.

It knows the part of the policy language that `generate.py` writes.
"""

import json
import posixpath
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from tests.oracle.reference_claims import Knowledge, plain_text
from tests.oracle.reference_conditions import GRANTS, STOPS, Judge, Unknown, parse, spell

ALL_CODES = {
    "conflict": "deny",
    "unknown_agent": "deny",
    "seal_invalid": "deny",
    "forbidden": "deny",
    "unknown_tool": "deny",
    "out_of_scope": "deny",
    "outside_seal": "deny",
    "constraint_violated": "deny",
    "budget_exceeded": "deny",
    "precondition_contradicted": "deny",
    "approval_rejected": "deny",
    "invalid_input": "step_up",
    "precondition_not_verified": "step_up",
    "approval_required": "step_up",
}
STATEFUL = {"seal_invalid", "outside_seal", "budget_exceeded", "approval_rejected"}
PRECEDENCE = {code: decision for code, decision in ALL_CODES.items() if code not in STATEFUL}
OBJECTIONS = {
    "preconditions": (False, "precondition_contradicted"),
    "forbid_if": (True, "forbidden"),
    "ask_if": (True, "approval_required"),
}


class Outcome(NamedTuple):
    decision: str
    reason: str
    findings: set
    """Pairs of a code and a subject."""


def decide(policy, request, arities):
    agent, tool = request["agent_id"], canonical_tool(policy, request["tool"])
    call = {"args": request["arguments"], "agent": agent, "tool": tool, "user": request.get("user")}
    judge = Judge(
        policy, call | {"now": request.get("now")}, knowledge_of(policy, request, arities)
    )
    findings = entry_findings(policy, agent, tool, judge)
    own = Knowledge(policy, request["claims"], request["now"], arities)
    findings |= {("conflict", literal(atom)) for atom in {*judge.conflicts_read, *own.conflicts}}
    return outcome_of(findings)


def outcome_of(findings):
    for code, decision in ALL_CODES.items():
        if any(code == found for found, _ in findings):
            return Outcome(decision, code, findings)
    return Outcome("allow", "allowed", findings)


def entry_findings(policy, agent, tool, judge):
    def matching(spelt):
        return [
            entry
            for each in policy["agents"]
            if fnmatchcase(spelt(agent), spelt(each["id"]))
            for entry in each["tools"]
            if fnmatchcase(spelt(tool), spelt(canonical_tool(policy, entry["name"])))
        ]

    arguments, entries = judge.call["args"], matching(str)
    if not any(fnmatchcase(agent, each["id"]) for each in policy["agents"]):
        return {("unknown_agent", agent)}
    if not any(verdict(entry, arguments) for entry in entries):
        entries.append(default_entry(policy))

    verdicts = {verdict(entry, arguments) for entry in entries} - {None}
    findings = set() if verdicts else {("unknown_tool", tool)}
    if any(map(can_grant, entries)):
        entries += matching(plain_text)
        verdicts = {verdict(entry, arguments) for entry in entries} - {None}
    codes = {"deny": "forbidden", "ask": "approval_required", "outside": "out_of_scope"}
    findings |= {(codes[each], tool) for each in verdicts - {"allow"}}
    for entry in entries:
        findings.update(condition_findings(entry, judge))
        findings.update([("approval_required", tool)] * ("confirm" in entry))
        required = entry.get("constraints", {}).get("schema", {}).get("required", [])
        if any(name not in arguments for name in required):
            findings.add(("constraint_violated", "schema.required"))
    return findings


def can_grant(entry):
    return entry.get("action") in ("allow", "ask") or "allow" in entry or "ask" in entry


def knowledge_of(policy, request, arities):
    claims = [*policy.get("world_state", {}).get("claims", []), *request["claims"]]
    return Knowledge(policy, claims, request["now"], arities)


def canonical_tool(policy, name):
    return policy.get("tool_aliases", {}).get(name, name)


def default_entry(policy):
    default = policy.get("default", "deny")
    return {"deny": {}, "ask": {"action": "ask"}}[default] if isinstance(default, str) else default


def condition_findings(entry, judge):
    for kind, (objectionable, code) in OBJECTIONS.items():
        for condition in entry.get(kind, []):
            written = {"when": condition} if isinstance(condition, str) else condition
            tree = parse(written["when"])
            subject = written.get("id") or spell(tree, judge.knowledge.names.predicate)
            prohibits = kind != "preconditions"
            truth = judge.truth(tree, {}, prohibits, STOPS if prohibits else GRANTS)
            if isinstance(truth, Unknown):
                yield from ((each, subject) for each in truth.codes)
            elif truth == objectionable:
                yield code, subject


def literal(atom):
    predicate, *arguments = atom
    listed = ", ".join(json.dumps(each, ensure_ascii=False) for each in arguments)
    return f"{predicate}({listed})" if arguments else predicate


def verdict(entry, arguments):
    """allow, ask or deny; `outside` if its granting globs leave the call out; else None."""
    strings = strings_in(arguments.get(entry["argument"]) if "argument" in entry else arguments)
    allow, ask, deny = (entry.get(word, []) for word in ("allow", "ask", "deny"))
    if loosely(deny, strings):
        return "deny"
    would_allow = strictly(allow, strings) or entry.get("action") == "allow"
    if strictly(ask, strings) or (would_allow and loosely(ask, strings)):
        return "ask"
    if would_allow:
        return "allow"
    return entry.get("action", "outside" if allow or ask else None)


def strings_in(value):
    if isinstance(value, (dict, list)):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in strings_in(item)]
    return [value] if isinstance(value, str) else []


def readings(strings):
    return [reading for text in strings for reading in (text, posixpath.normpath(text))]


def strictly(globs, strings):
    stars = {"**": ".*", "*": "[^/]*"}
    patterns = [
        "".join(stars.get(part, re.escape(part)) for part in re.split(r"(\*+)", glob))
        for glob in globs
    ]
    if "**" in globs or not strings:
        return "**" in globs
    return all(any(re.fullmatch(each, text) for each in patterns) for text in readings(strings))


def loosely(globs, strings):
    return bool({"*", "**"} & set(globs)) or any(
        fnmatchcase(text.lower(), glob.lower()) for glob in globs for text in readings(strings)
    )
