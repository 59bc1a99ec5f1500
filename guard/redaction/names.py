"""Which names and paths hold secrets: the default list, plus `redact`, less `reveal`."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from guard.common.lazy import lazy
from guard.globs import is_glob, name_matcher
from worldstate_providers.spelling import plain_text

DEFAULT_ENDINGS = (
    *("password", "passwd", "passphrase", "secret", "api_key", "secret_key", "secret_access_key"),
    *("private_key", "access_token", "refresh_token", "auth_token", "api_token", "bearer_token"),
    "session_token",
)
"""Secret whatever stands before them, as in `db_password` and `X-API-Key`."""
DEFAULT_NAMES = ("authorization", "proxy_authorization", "cookie", "set_cookie", "id_token")
"""Secret only on their own: a `prior_authorization` is not."""
DEFAULT_SUFFIXES = (
    *("confirm", "confirmation", "repeat", "again", "old", "new"),
    *("value", "string", "hash", "pem", "list"),
)
"""After one of those, these name the same secret, as a plural or a number does."""

_SEPARATORS = re.compile(r"[-_\s]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_CLASS = re.compile(r"(\[[^\]]+\])")
_ROOT = re.compile(r"\A(?:\$|args)(?=[.\[])")
_INDEX = r"\[(?:\*|\d*)\]"
_STEP = re.compile(rf"""({_INDEX})|\[["']([^"']+)["']\]|((?:(?!{_INDEX}|\[["'])[^.])+)""")
_FIELDS = re.compile(r"[^.\[\]]+")
_ITEM, _ANY_DEPTH = "[*]", "**"

_Step = Callable[[str], bool] | str


def bare(name: str) -> str:
    """The one spelling of `API-Key`, `api_key` and `apiKey`."""
    return _SEPARATORS.sub("", plain_text(name))


_DEFAULT = re.compile(
    rf"(?:{'|'.join(map(bare, DEFAULT_ENDINGS))}|\A(?:{'|'.join(map(bare, DEFAULT_NAMES))}))"
    rf"(?:{'|'.join(DEFAULT_SUFFIXES)})?(?P<plural>s)?\d*+\Z"
)


class Patterns:
    """Names, globs and paths, each of which matches at any depth. Raises `GlobError`."""

    def __init__(self, patterns: Collection[str]) -> None:
        # A name may have a dot or a bracket in it, so each pattern also stands for itself.
        self._all, self._literal = patterns, frozenset(map(bare, patterns))
        self._paths = [steps for each in patterns if (steps := _steps(each))]

    def may_end_in(self, name: str) -> bool:
        return bare(name) in self._literal or any(_fits(path[-1], name) for path in self._paths)

    def may_pass_through(self, name: str) -> bool:
        """Whether a path names something directly inside this."""
        return any(len(path) > 1 and _fits(path[-2], name) for path in self._paths)

    def may_be_in(self, schema: object) -> bool:
        """Whether data of this JSON Schema can have something that matches."""
        if not isinstance(schema, dict):
            return schema is not False
        if isinstance(choices := schema.get("anyOf"), list):
            return any(map(self.may_be_in, choices))
        if isinstance(fields := schema.get("properties"), dict):
            is_open = schema.get("additionalProperties") not in (None, False)
            return is_open or any(
                self.spells(name) or self.may_pass_through(name) or self.may_be_in(field)
                for name, field in fields.items()
            )
        if schema.get("type") == "array":
            return self.may_be_in(schema.get("items"))
        return schema.get("type") not in ("string", "number", "integer", "boolean", "null")

    def spells(self, name: str) -> bool:
        """`cardnumber` does hide `card_number`, but is worth correcting."""
        if bare(name) not in self._literal:
            return self.may_end_in(name)
        return any(
            _words(each) == _words(name) or each.lower() == name.lower() for each in self._all
        )

    def match(self, trail: Sequence[str]) -> bool:
        """`trail` is the keys from the top down. Lists leave no mark on it."""
        return bare(trail[-1]) in self._literal or any(_ends(trail, each) for each in self._paths)


@dataclass(frozen=True)
class SecretNames:
    """What is secret in the calls of one agent to one tool."""

    redact: frozenset[str] = frozenset()
    reveal: frozenset[str] = frozenset()
    harmless: set[str] = field(default_factory=set, compare=False, repr=False)
    """Keys that are known to name no secret and no special form, kept for `arguments.split`."""
    textual: set[str] = field(default_factory=set, compare=False, repr=False)
    """Keys that are known to name no secret, but a form of text that may hold one."""

    @lazy
    def listed(self) -> Patterns:
        return Patterns(self.redact)

    @lazy
    def _revealed(self) -> Patterns:
        return Patterns(self.reveal)

    def is_secret(self, trail: Sequence[str], value: object) -> bool:
        """By default `reset_password: true` and `max_secrets: 5` are no secrets."""
        if self.redact and self.listed.match(trail):
            return True
        if value is None or type(value) is bool or value in ("", [], {}):
            return False
        found = _DEFAULT.search(bare(_last_field(trail[-1])))
        if not found or (found["plural"] and type(value) is int):
            return False
        return not self._revealed.match(trail)

    def may_be_secret(self, name: str) -> bool:
        """Whether it is so at some place, with some value."""
        return self.listed.may_end_in(name) or self.is_secret([name], "any")


@lru_cache(maxsize=1024)
def secret_names(
    redact: frozenset[str] = frozenset(), reveal: frozenset[str] = frozenset()
) -> SecretNames:
    """Shared, so that a thousand tools with the same names compile them once."""
    return SecretNames(redact, reveal)


def resembles(tool: str, name: str) -> bool:
    """Whether a tool's name is a respelling, or a slip of one letter, of a name or a glob."""
    if is_glob(name):
        return _matcher(name)(tool)
    ours, theirs = bare(tool), bare(name)
    return abs(len(ours) - len(theirs)) <= 1 and not _slips(ours).isdisjoint(_slips(theirs))


def _slips(word: str) -> set[str]:
    return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}


def _last_field(name: str) -> str:
    """Forms and settings flatten a path into one key: `user[password]`, `db.password`."""
    return str((_FIELDS.findall(name) or [name])[-1])


def _steps(pattern: str) -> list[_Step]:
    steps: list[_Step] = []
    for item, quoted, name in _STEP.findall(_ROOT.sub("", pattern)):
        steps.append(_ITEM if item else _ANY_DEPTH if name == "**" else _matcher(quoted or name))
    while steps and isinstance(steps[-1], str):
        steps.pop()  # All that is in a thing is the thing.
    return steps or ([_matcher("*")] if pattern == _ANY_DEPTH else [])


@lru_cache(maxsize=1024)
def _matcher(step: str) -> Callable[[str], bool]:
    if not is_glob(step):
        wanted = bare(step)
        return lambda name: bare(name) == wanted
    pieces = _CLASS.split(step)
    matches = name_matcher(
        "".join(each.lower() if at % 2 else _words(each) for at, each in enumerate(pieces))
    )
    # `*_id` keeps its separator, so that it takes `userId` and leaves `paid`.
    return lambda name: any(map(matches, {_words(name), _words(name.lower()), bare(name)}))


def _words(name: str) -> str:
    return _SEPARATORS.sub("_", plain_text(_HUMP.sub("_", name)))


def _fits(step: _Step, name: str) -> bool:
    return not isinstance(step, str) and (step(name) or step(_last_field(name)))


def _ends(trail: Sequence[str], path: Sequence[_Step]) -> bool:
    """Works back from the last key, keeping each number of keys that may be left."""
    left = {len(trail)}
    for step in reversed(path):
        if step == _ANY_DEPTH:
            left = set(range(max(left) + 1))
        elif step == _ITEM:  # An item of a list, or a value of an object.
            left |= {each - 1 for each in left if each}
        elif not (left := {each - 1 for each in left if each and _fits(step, trail[each - 1])}):
            return False
    return True
