"""Globs and constraints as yes/no measurements, and when passing one means passing another."""

from typing import Any, NamedTuple, Self, TypeAlias

from guard.common.wording import spell
from guard.globs import is_glob
from guard.globs.paths import place_of
from guard.policy.entry import BoundConstraint, Entry
from guard.policy.globs import EntryGlobs, Granting

# Not a path's `roots`: relative paths start at the first, and `deny` is read from each.
_GRANTING = {
    "sql": ("verbs", "tables", "functions"),
    "http": ("methods", "schemes", "hosts", "ports", "path_prefixes"),
    "shell": ("commands",),
}
_REFUSING = {"shell": ("deny_flags",), "path": ("deny",)}


class GlobTest(NamedTuple):
    """Whether the arguments match some of the globs that an entry has under one word."""

    entry: Entry
    word: str
    matcher: EntryGlobs

    def __str__(self) -> str:
        globs = ", ".join(map(spell, self.matcher.globs))
        return f"whether {self.entry.argument or 'the arguments'} can match {globs}"

    def passes(self, arguments: dict[str, Any]) -> bool:
        return bool(self.matcher.match(arguments))

    def implies(self, other: Self) -> bool:
        """It does if the other has the same globs, or their folders."""
        narrow, wide = self.matcher, other.matcher
        if type(wide) is not type(narrow) or wide.context != narrow.context:
            return False
        is_strict = isinstance(wide, Granting)
        folders = tuple(
            glob.removesuffix("**")
            for glob in wide.globs
            if glob.endswith("/**") and not is_glob(glob[:-2]) and glob != "./**"
            # `/a/b/**` refuses the relative `b/c`, unlike `/a/**`. A command has its own rules.
            if " " not in glob and (is_strict or not place_of(glob).anchor)
        )
        return all(
            glob in wide.globs or (glob.startswith(folders) and not (is_strict and ".." in glob))
            for glob in narrow.globs
        )


class ConstraintTest:
    """Whether the arguments keep to a constraint."""

    def __init__(self, bound: BoundConstraint) -> None:
        self.kind, self.constraint = bound.kind, bound.constraint
        # The JSON mode would write a schema's 5.01 as "5.01".
        self.settings = bound.constraint.model_dump(mode="json")
        self.settings |= bound.constraint.model_extra or {}

    def __str__(self) -> str:
        given = {key: value for key, value in self.settings.items() if value}
        return f"the {self.kind} constraint {spell(given)}"

    def passes(self, arguments: dict[str, Any]) -> bool:
        try:
            return not any(self.constraint.without_links.violations(arguments))
        except Exception:  # A host's own kind of constraint may raise anything.
            return False

    def implies(self, other: Self) -> bool:
        is_known = self.kind == other.kind and self.kind in {*_GRANTING, *_REFUSING}
        return is_known and all(self._is_no_wider(key, other) for key in self.settings)

    def _is_no_wider(self, key: str, other: Self) -> bool:
        narrow, wide = self.settings[key], other.settings[key]
        if narrow is None or wide is None:
            return narrow is wide
        if key in _GRANTING.get(self.kind, ()):
            return {*narrow} <= {*wide}
        if key in _REFUSING.get(self.kind, ()):
            return {*narrow} >= {*wide}
        return bool(narrow <= wide if key == "max_rows" else narrow == wide)


Flag: TypeAlias = GlobTest | ConstraintTest
