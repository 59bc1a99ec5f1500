"""The seals under which a part of a policy decides something that it otherwise doesn't.

Most seals narrow every policy alike. But one that asks for approval brings an entry's `approvers`
into play, and one that is passed on to another agent hands down the first agent's entries.
"""

from collections.abc import Iterator, Sequence
from itertools import product

from guard.analysis.names import Caller, agents_of, callers, reads_call_part
from guard.analysis.sketch import PLAIN_SEAL
from guard.policy.entry import Entry
from guard.policy.model import Policy
from guard.policy.plan import Seals

_ASKING: Seals = ({**PLAIN_SEAL[0], "tools": [{"name": "*", "action": "ask"}]},)


def sealed_callers(policies: Sequence[Policy]) -> Iterator[tuple[Caller, Seals]]:
    """Each caller with each chain of seals that is worth a search of its own."""
    if not all(policy.spec.seal_keys for policy in policies):
        return
    for caller in callers(policies):
        if any(each.approvers for each in _entries(policies[0], caller.agent, caller.tool)):
            yield caller, _ASKING
    agents = agents_of(policies)
    for parent, is_sole in agents.items():
        own = [(p, e) for p in policies for a in p.agents if a.matches(parent) for e in a.entries]
        defaults = [(p, p.default) for p in policies if p.default]
        is_observed = any(each.plan(parent, "").is_observed for each in policies)
        if not (is_observed or any(_is_otherwise_sealed(*each) for each in (*own, *defaults))):
            continue
        children = {name: each for name, each in agents.items() if name != parent}
        children |= {} if is_sole else dict.fromkeys(_twin(policies, parent), False)
        globs = [entry.name or "" for _, entry in own]
        for caller in callers(policies, children, globs) if children else ():
            yield caller, tuple({**PLAIN_SEAL[0], "agent_id": e} for e in (parent, caller.agent))


def _entries(policy: Policy, agent: str, tool: str) -> Sequence[Entry]:
    return policy.plan(agent, policy.tool_aliases.get(tool, tool)).entries


def _is_otherwise_sealed(policy: Policy, entry: Entry) -> bool:
    """Handed down, all of it is enforced, and its `agent` is the one that it is handed to."""
    modes = policy.spec.mode, entry.mode, *(each.mode for each in entry.conditions)
    return "observe" in modes or reads_call_part(policy, entry, "agent")


def _twin(policies: Sequence[Policy], name: str) -> list[str]:
    """Another name that the same agents' ids match, if one differs by a single character."""
    agents = [agent for policy in policies for agent in policy.agents]
    letters = dict.fromkeys("2" + "".join(agent.id for agent in agents))
    for letter, at, cut in product(letters, range(len(name), -1, -1), (0, 1)):
        other = name[:at] + letter + name[at + cut :]
        if other != name and all(each.matches(other) == each.matches(name) for each in agents):
            return [other]
    return []
