"""Constraints on a call's arguments, and the registry of their kinds."""

from guard.constraints.base import Constraint, Violation
from guard.constraints.http import HttpConstraint
from guard.constraints.path import PathConstraint
from guard.constraints.schema import SchemaConstraint
from guard.constraints.shell import ShellConstraint
from guard.constraints.sql import SqlConstraint

__all__ = ["Constraint", "Violation", "constraint_kinds", "register_constraint"]

_KINDS: dict[str, type[Constraint]] = {
    "sql": SqlConstraint,
    "http": HttpConstraint,
    "path": PathConstraint,
    "shell": ShellConstraint,
    "schema": SchemaConstraint,
}


def register_constraint(kind: str, constraint: type[Constraint]) -> None:
    """Let policies loaded from now on use `kind` under `constraints`."""
    if _KINDS.setdefault(kind, constraint) is not constraint:
        raise ValueError(f"the constraint kind {kind!r} is already registered")


def constraint_kinds() -> dict[str, type[Constraint]]:
    return dict(_KINDS)
