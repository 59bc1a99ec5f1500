"""Constraints on a call's arguments, and the registry of their kinds."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name

from guard.constraints.base import Constraint, Violation

__all__ = ["Constraint", "Violation", "constraint_kinds", "register_constraint"]

# A built-in kind is imported when a policy first uses it.
_KINDS: dict[str, type[Constraint] | str] = {
    "sql": "guard.constraints.sql:SqlConstraint",
    "http": "guard.constraints.http:HttpConstraint",
    "path": "guard.constraints.path:PathConstraint",
    "shell": "guard.constraints.shell:ShellConstraint",
    "schema": "guard.constraints.schema:SchemaConstraint",
}


class _Kinds(Mapping[str, type[Constraint]]):
    def __getitem__(self, kind: str) -> type[Constraint]:
        found = _KINDS[kind]
        return resolve_name(found) if isinstance(found, str) else found

    def __iter__(self) -> Iterator[str]:
        return iter(tuple(_KINDS))

    def __len__(self) -> int:
        return len(_KINDS)


def register_constraint(kind: str, constraint: type[Constraint]) -> None:
    """Let policies loaded from now on use `kind` under `constraints`."""
    _KINDS.setdefault(kind, constraint)
    if constraint_kinds()[kind] is not constraint:
        raise ValueError(f"the constraint kind {kind!r} is already registered")


def constraint_kinds() -> Mapping[str, type[Constraint]]:
    return _Kinds()
