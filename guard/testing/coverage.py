"""Which of a policy's conditions the cases have seen both true and false."""

from collections.abc import Iterable, Iterator

from guard.api.decision import Decision, outcome_of
from guard.common.errors import Problem
from guard.conditions.nodes import Spend
from guard.policy.lint import own_entries
from guard.policy.model import Policy
from worldstate_providers.documents import Path as KeyPath


class Coverage:
    """An unknown condition counts for neither side, or one call with no claims would cover all."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._conditions = {path: (name, stops) for path, name, stops in _conditions(policy)}
        own = (each for _, entry in own_entries(policy) for each in entry.conditions)
        self._places = {(each.path, each.at) for each in own}
        self._places |= {(e, policy.source.at(e)) for e in self._conditions if e[0] == "budgets"}
        self._seen: dict[KeyPath, set[str]] = {path: set() for path in self._conditions}

    def __len__(self) -> int:
        return len(self._conditions)

    def add(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            evaluation = outcome_of(decision).redacted
            for number, truth in evaluation.model.get("stands", ()):
                condition = evaluation.table.conditions[number].condition
                is_ceiling = isinstance(condition.node, Spend) and condition.node.seal is not None
                # The starter's conditions have the same paths as those of the file beside it.
                if (condition.path, condition.at) in self._places and not is_ceiling:
                    self._seen[condition.path].add(truth)

    def gaps(self) -> list[Problem]:
        gaps = []
        for path, (name, stopping) in self._conditions.items():
            if len(seen := self._seen[path]) < 2:
                lack = "lets a call through" if stopping in seen else "stops a call"
                message = f"{name} never {lack}" if seen else f"{name} is never true or false"
                gaps.append(self._policy.source.problem(path, message))
        return sorted(gaps)


def _conditions(policy: Policy) -> Iterator[tuple[KeyPath, str, str]]:
    """Each with its name and the truth that stops a call. The starter's are not the author's."""
    for _, entry in own_entries(policy):
        for each in entry.conditions:
            stopping = "false" if each.kind == "precondition" else "true"
            yield each.path, f"the {each.kind} `{each.subject}`", stopping
    for name in policy.budgets:
        yield ("budgets", name), f"the budget `{name}`", "false"
