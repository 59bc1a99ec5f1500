"""Which parts of a policy are only observed."""

from guard.common.wording import brief
from guard.policy.entry import Entry
from guard.policy.model import Policy


def observed_entries(policy: Policy) -> list[Entry]:
    """Those that are observed for some agent. The `default` follows the agent that calls."""
    outer = policy.spec.mode
    for_default = "observe" if any(each.mode == "observe" for each in policy.agents) else outer
    return [
        each
        for each in policy.entries
        if (each.mode or (for_default if each.name is None else outer)) == "observe"
    ]


def observed_parts(policy: Policy) -> list[str]:
    """A sentence for each place at which the mode changes, outermost first."""
    outer = policy.spec.mode or "enforce"
    said = ["the policy is observed"] * (outer == "observe")

    def note(part: str, mode: str | None, around: str) -> str:
        if mode not in (None, around):
            said.append(f"{part} is {'observed' if mode == 'observe' else 'enforced'}")
        return mode or around

    def note_entry(entry: Entry, around: str) -> None:
        mode = note(f"{entry.title} at {entry.at}", entry.mode, around)
        for each in entry.conditions:
            note(f"the {each.kind} `{each.subject}` at {each.at}", each.mode, mode)

    for agent in policy.agents:
        mode = note(f"the agent {brief(agent.id)}", agent.mode, outer)
        for entry in agent.entries:
            note_entry(entry, mode)
    if policy.default:
        note_entry(policy.default, outer)
    if outer == "observe" and len(said) > 1:
        said[0] = "the policy is observed, but for what says `mode: enforce`"
    return said
