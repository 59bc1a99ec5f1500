"""Observation, said another way: the answer is the policy's with its observed parts cut out."""

import copy
from fnmatch import fnmatchcase

from tests.oracle import reference
from tests.oracle.reference_conditions import Judge

KINDS = tuple(reference.OBJECTIONS)


def parts(policy):
    """All that can have a mode. Each condition is put in its long form."""
    entries = [entry for agent in policy["agents"] for entry in agent["tools"]]
    entries += [policy["default"]] if isinstance(policy["default"], dict) else []
    found = [policy, *policy["agents"], *filter(None, entries)]
    for entry in entries:
        for kind in (kind for kind in KINDS if kind in entry):
            entry[kind] = [e if isinstance(e, dict) else {"when": e} for e in entry[kind]]
            found += entry[kind]
    return found


def with_modes(policy, writer):
    policy = copy.deepcopy(policy)
    for part in parts(policy):
        if mode := writer.pick(None, "observe", None, "observe", "enforce", None):
            part["mode"] = mode
    return policy


def observes_agent(policy, id):
    agents = [each for each in policy["agents"] if fnmatchcase(id, each["id"])]
    deciding = [each for each in agents if each["id"] == id] or agents or [{}]
    return all(each.get("mode", policy.get("mode")) == "observe" for each in deciding)


def enforced_part(entry, mode):
    mode = entry.get("mode", mode)
    kept = {key: entry[key] for key in entry if mode != "observe" or key in ("name", "redact")}
    if mode == "observe" and reference.can_grant(entry):
        kept["action"] = "allow"
    for kind in KINDS:
        kept[kind] = [each for each in entry.get(kind, []) if each.get("mode", mode) != "observe"]
    return kept


def in_stories(policy):
    """The same cut, for a gate with a memory. An observed entry still marks, and still spends."""
    rest = copy.deepcopy(policy)
    for agent in rest["agents"]:
        for at, entry in enumerate(agent["tools"]):
            kept = agent["tools"][at] = enforced_part(entry, agent.get("mode"))
            keys = {"returns", "approval_may_vary", *["approvers"] * bool(kept["ask_if"])}
            kept |= {key: entry[key] for key in keys & entry.keys()}
    return rest


def decide(policy, request, arities):
    agent, tool = request["agent_id"], reference.canonical_tool(policy, request["tool"])
    is_observed, rest = observes_agent(policy, agent), copy.deepcopy(policy)
    for each in rest["agents"]:
        mode = each.get("mode", policy.get("mode"))
        each["tools"] = [enforced_part(entry, mode) for entry in each["tools"]]
    mode = "observe" if is_observed else "enforce"
    rest["default"] = enforced_part(reference.default_entry(policy), mode)
    if not is_observed:
        return reference.decide(rest, request, arities)
    call = {"args": request["arguments"], "agent": agent, "tool": tool, "user": request.get("user")}
    judge = Judge(rest, call, reference.knowledge_of(rest, request, arities))
    findings = reference.entry_findings(rest, agent, tool, judge)
    if findings == {("unknown_agent", agent)}:  # The default is all that may be enforced on it.
        nobody = rest | {"agents": [{"id": agent, "tools": []}]}
        findings = reference.entry_findings(nobody, agent, tool, judge)
    findings |= {("conflict", reference.literal(atom)) for atom in judge.conflicts_read}
    return reference.outcome_of(findings - {("unknown_tool", tool)})
