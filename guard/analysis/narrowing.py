"""When passing one glob or constraint is sure to mean passing another."""

from collections.abc import Hashable
from typing import Any

from guard.analysis.unknowns import ConstraintTest, GlobTest
from guard.globs import is_glob
from guard.globs.paths import place_of
from guard.policy.entry import BoundConstraint
from guard.policy.globs import Granting
from worldstate_providers.exact import dumps

# Not a path's `roots`: relative paths start at the first, and `deny` is read from each.
_GRANTING = {
    "sql": ("verbs", "tables", "functions"),
    "http": ("methods", "schemes", "hosts", "ports", "path_prefixes"),
    "shell": ("commands",),
}
_REFUSING = {"shell": ("deny_flags",), "path": ("deny",)}


def settings_of(bound: BoundConstraint) -> tuple[Hashable, dict[str, Any]]:
    """With a key that only the same constraint shares."""
    constraint = bound.constraint
    # The JSON mode would write a schema's 5.01 as "5.01".
    settings = constraint.model_dump(mode="json") | (constraint.model_extra or {})
    return (bound.kind, dumps(settings, sort_keys=True)), settings


def implies(narrow: object, wide: object) -> bool:
    if isinstance(narrow, GlobTest) and isinstance(wide, GlobTest):
        return _covers(wide, narrow)
    if isinstance(narrow, ConstraintTest) and isinstance(wide, ConstraintTest):
        kind, ours, theirs = narrow.bound.kind, narrow.settings, wide.settings
        is_known = kind == wide.bound.kind and kind in {*_GRANTING, *_REFUSING}
        return is_known and all(_is_no_wider(kind, key, ours[key], theirs[key]) for key in ours)
    return False


def _is_no_wider(kind: str, key: str, narrow: Any, wide: Any) -> bool:
    if narrow is None or wide is None:
        return narrow is wide
    if key in _GRANTING.get(kind, ()):
        return {*narrow} <= {*wide}
    if key in _REFUSING.get(kind, ()):
        return {*narrow} >= {*wide}
    return bool(narrow <= wide if key == "max_rows" else narrow == wide)


def _covers(outer: GlobTest, inner: GlobTest) -> bool:
    """Whether a match of `inner` is sure to be one of `outer`: the same globs, or their folders."""
    wide, narrow = outer.entry.globs[outer.word], inner.entry.globs[inner.word]
    if type(wide) is not type(narrow) or wide.context != narrow.context:
        return False
    is_strict = isinstance(wide, Granting)
    folders = tuple(
        glob.removesuffix("**")
        for glob in wide.globs
        if glob.endswith("/**") and not is_glob(glob[:-2]) and glob != "./**"
        # `/a/b/**` refuses the relative `b/c`, which `/a/**` doesn't. A command has its own rules.
        if " " not in glob and (is_strict or not place_of(glob).anchor)
    )
    return all(
        glob in wide.globs or (glob.startswith(folders) and not (is_strict and ".." in glob))
        for glob in narrow.globs
    )
