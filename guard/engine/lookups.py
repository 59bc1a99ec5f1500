"""What a decision looks up in the store. Each answer is kept, so that a replay needs no store."""

from collections.abc import Callable, Mapping
from typing import Any

from guard.conditions.values import Unusable
from worldstate_providers.exact import dumps, reload


class Lookups:
    """A query is a word and its JSON arguments, and so is its answer.

    history, tool, keys, options  ->  the earlier calls, oldest first
    spent, pot, since             ->  the amount taken from a budget's pot
    goal                          ->  the user's messages
    returned, value               ->  the trusted field that first gave the value, or null
    label, name                   ->  the call that marked the session, or null
    """

    __slots__ = ("_known", "answers", "source")

    def __init__(
        self, source: Callable[..., Any] | None = None, known: Mapping[str, Any] | None = None
    ) -> None:
        self.source, self._known = source, known or {}
        self.answers: dict[str, Any] = {}

    def __call__(self, *query: Any) -> Any:
        key = dumps(query, sort_keys=True, normalised=True)
        if key not in self.answers:
            if key in self._known:
                self.answers[key] = self._known[key]
            elif self.source is None:
                raise Unusable("this was not looked up when the call was decided")
            else:
                # In the form that the log will give it back in, so that a replay sees the same.
                answer = dumps(self.source(*query), sort_keys=True, normalised=True)
                self.answers[key] = reload(answer)
        return self.answers[key]

    def again(self) -> "Lookups":
        """One that knows the same answers, and has given none yet."""
        return Lookups(None, self.answers)

    def close(self) -> None:
        """Keep to the answers already given: the transaction is over."""
        self.source, self._known = None, {}
