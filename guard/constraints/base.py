"""What every kind of constraint has in common."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from guard.common.lazy import lazy


class Violation(NamedTuple):
    """One way in which a call's arguments break a constraint."""

    rule: str
    """The key that was broken, such as `tables`. It enters the decision hash: keep values out."""

    message: str
    """What was found and what is allowed, in one line."""


class Constraint(BaseModel):
    """A check on a call's arguments. A subclass's fields are its keys in the policy."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, ignored_types=(lazy,))

    @abstractmethod
    def violations(self, arguments: Mapping[str, Any]) -> Iterable[Violation]:
        """Every way in which the arguments break this constraint. Numbers are int or Decimal."""

    def reads(self, arguments: Mapping[str, Any]) -> Iterable[str]:
        """The names of the arguments that `violations` looks at, and so may quote."""
        return arguments.keys()

    @property
    def replayable(self) -> bool:
        """Whether any machine can repeat `without_links` from the arguments alone."""
        return False

    @property
    def without_links(self) -> "Constraint":
        """The same check less what it learns from symbolic links, which can only add violations."""
        return self
