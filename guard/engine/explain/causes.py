"""Why a condition failed or can't be judged, as far as the agent's model may be told."""

import re
from collections.abc import Iterator

from guard.conditions import nodes
from guard.conditions.context import Unmet
from guard.engine.explain.explainer import Explainer
from guard.engine.explain.masking import is_about_secret, is_calls_own

_MOST = 3
_OPEN_CALL = re.compile(r": (a call to \S+ has no result yet)$")
_OF_A_SPEND = "the amount ", "an amount ", "the key "
_NOT_RUN = re.compile(r"run (.+) first")


def input_faults(explainer: Explainer, condition: int) -> list[str]:
    """Those that lie in the call itself, such as a missing argument, and any call to wait for."""
    found: dict[str, None] = {}
    root = explainer.table.conditions[condition].condition.node
    parts = list(nodes.descendants(root))
    loops = [each.items for each in parts if isinstance(each, nodes.Loop)]
    leaves = (e for at, e in explainer.evaluation.model.get("unusable", ()) if at == condition)
    for note in map(explainer.table.note, leaves):
        if is_about_secret(note.node, explainer.case):
            continue
        for message in dict.fromkeys(gap.message for gap in note.gaps[: 10 * _MOST]):
            # A message starts with the part that failed, and quotes only what that part read.
            failed = [e for e in parts if message.startswith((f"{e}: ", f"{e} is missing"))]
            if failed and all(is_calls_own(each, loops) for each in failed):
                found[message.removeprefix(f"{root}: ")] = None
            elif failed and isinstance(failed[0], nodes.History):
                found |= dict.fromkeys(_OPEN_CALL.findall(message))
            elif failed == [root] and isinstance(root, nodes.Spend):
                found |= dict.fromkeys(_of_spend(root, message.removeprefix(f"{root}: "), loops))
    return list(found)[:_MOST]


def _of_spend(spend: nodes.Spend, cause: str, loops: list[nodes.Node]) -> list[str]:
    """What is not a number may be the limit, if that is an expression."""
    is_of_call = cause.startswith(_OF_A_SPEND) or cause.endswith(" is not a number")
    may_be_limit = not cause.startswith(_OF_A_SPEND)
    read = (each for each in spend.children() if may_be_limit or each is not spend.limit)
    return [cause] * (is_of_call and all(is_calls_own(each, loops) for each in read))


def tools_not_run(explainer: Explainer) -> Iterator[str]:
    """Those for want of whose `last` call a precondition is false."""
    table, findings = explainer.table, explainer.evaluation.answer.findings
    failed = {about[1] for _, about in findings if about[0] == "condition"}
    for root, node, _ in explainer.evaluation.model.get("cause", ()):
        if root in failed and node in table.layout.measured:
            gaps = (gap for gap in table.note(node).gaps if type(gap) is Unmet)
            yield from (found[1] for gap in gaps if (found := _NOT_RUN.fullmatch(gap.message)))
