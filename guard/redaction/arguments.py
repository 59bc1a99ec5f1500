"""Splits a call's arguments into what may be shown and what is secret."""

import re
from collections.abc import Container
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_plus

from guard.common.wording import spell
from guard.redaction.copies import Carriers, Copies
from guard.redaction.names import SecretNames, bare
from guard.redaction.withheld import COPY, MASK, MASKED, REMOVED, Withheld, filled
from worldstate_providers.exact import DataError, loads

# JSON and URLs show what they are. Other text is taken apart only under these names: elsewhere
# "Password: see above" is just prose.
_FORMS = {
    "table": ("header", "headers", "env", "environment"),
    "address": ("url", "urls", "uri", "endpoint"),
    "connection": ("dsn", "connectionstring", "connectionstrings", "connstr", "conninfo"),
    "body": ("body", "payload", "data", "json"),
}
_LINE = re.compile(r"^([ \t]*+([^\s:=]++)[ \t]*+[:=][ \t]*+)([^\r\n]+)", re.MULTILINE)
_PARAMETER = re.compile(r"((?:\A|[?&#])([^\s?&#=]++)=)([^\s&#]+)")
_SETTING = re.compile(
    r"""((?<![^;\s])(\w++)\s*+=\s*+)"""
    r"""((?:'(?:[^'\\]|\\.)*+'|"[^"]*+"|\{[^{}]*+\}|[^;\s]|\s++(?!\w++\s*+=))++)"""
)
_PASSWORD_SETTINGS = ("pwd", "accountkey", "sharedaccesskey", "sharedaccesssignature")
_USERINFO = re.compile(r"(://[^\s/?#:]*+:)([^\s/?#\\]+)(?=@)")
_WHOLE_URL = re.compile(r"[\w+.:-]+://\S++")
# It ends where a shell would act, so that no mask hides a command from an approver.
_URL_IN_TEXT = re.compile(r"://(?:[^\s\"'`<>(){}$;|&\\]|&(?=[\w.%-]++=))++")
_OPENS_JSON = re.compile(r"\s*+[{\[]")
_QUOTED_FIELD = re.compile(
    r"""(["']([^"'\\]++)["']\s*+:\s*+["'])((?<=")(?:[^"\\]|\\.)++|(?<=')(?:[^'\\]|\\.)++)"""
)
_SCHEME = re.compile(r"(?:bearer|basic|token) +(\S+)", re.IGNORECASE)
_COOKIE = re.compile(r"=([^\s;=]{8,}+=*+)")
_MOST_KEYS, _LONGEST_KEY = 4096, 64
"""Bounds on what is remembered of keys."""
_LONGEST_IN_PATH = 256
_MOST_NESTED_TEXTS, _DEEPEST_TEXT = 3, 24
"""Bounds on the JSON in texts that is parsed. Past them, only string fields are found."""

_Trail = tuple[str, ...]
_Marks = dict[str, Any] | str | None
"""What was withheld from one value: a tree, a word, or nothing."""


class Split(NamedTuple):
    shown: dict[str, Any]
    withheld: Withheld
    """Empty if there is no secret, and `shown` is then the arguments themselves."""
    secrets: list[Any]


def split(arguments: dict[str, Any], names: SecretNames, *, copies: bool = True) -> Split:
    """The arguments are never changed. With `copies`, a secret is also masked where repeated."""
    if is_harmless(arguments, names):
        return Split(arguments, {}, [])
    finder = _Finder(names)
    shown, marks = finder.take(arguments, ())
    if not marks:
        return Split(arguments, {}, [])
    if copies and (found := Copies(finder.secrets, finder.labels)):
        shown, marks = _without_copies(shown, marks, found, is_top=True)
    assert isinstance(marks, dict)
    return Split(shown, marks, finder.secrets)


def without(named: Split, carriers: Carriers) -> Split:
    """With the values that hold a returned secret masked as well."""
    shown, marks = _without_copies(named.shown, dict(named.withheld), carriers)
    if not isinstance(marks, dict):
        return named
    return Split(shown, marks, [*named.secrets, *sorted(carriers)])


def is_harmless(value: Any, names: SecretNames) -> bool:
    """The whole cost for most calls: each key has been met before, and is nothing special."""
    if type(value) is dict:
        if not names.harmless.issuperset(value):
            for key, item in value.items():
                is_plain = key in names.textual and _has_no_fields(item)
                if not is_plain and key not in names.harmless:
                    return False
        value = value.values()
    for item in value:
        if (kind := type(item)) is str:
            if ":" in item and _may_hold_secret(item):
                return False
        elif (kind is dict or kind is list) and not is_harmless(item, names):
            return False
    return True


def _has_no_fields(value: Any) -> bool:
    """Whether a value is the same in every one of `_FORMS`."""
    if type(value) is not str:
        return type(value) is not list
    rest = value.removeprefix("https:")
    return not ("=" in rest or "@" in rest or ":" in rest or "[" in rest)


def _may_hold_secret(text: str) -> bool:
    """Whether it is JSON with a key, or has a URL that may have a password or a parameter."""
    if "://" in text and ("@" in text or "=" in text):
        return True
    return ":" in text and bool(_OPENS_JSON.match(text))


class _Finder:
    """Takes out what is secret by its name, and collects the values."""

    def __init__(self, names: SecretNames) -> None:
        self._names, self._open_texts = names, 0
        self.secrets: list[Any] = []
        self.labels: set[str] = set()
        """The secret names that stood in values, as `Cookie` does in a header's line."""

    def take(self, value: Any, trail: _Trail, form: str | None = None) -> tuple[Any, _Marks]:
        """`form` is the one of `_FORMS` that the value's key suggests."""
        if type(value) is dict:
            return self._take_from_object(value, trail)
        if type(value) is list:
            return self._take_from_list(value, trail, form)
        if type(value) is str and (form or _may_hold_secret(value)):
            count = len(self.secrets)
            text = self._mask(value, trail, form)
            return (text, MASKED) if len(self.secrets) > count else (value, None)
        return value, None

    def _take_from_object(self, value: dict[str, Any], trail: _Trail) -> tuple[Any, _Marks]:
        shown, marks = {}, dict[str, Any]()
        for key, item in value.items():
            kind = None if key in self._names.harmless else self._kind(key, value, trail)
            if kind == "secret":
                marks[key] = REMOVED
                self._keep(item)
                continue
            shown[key] = item
            if kind or type(item) in (dict, list) or (type(item) is str and ":" in item):
                # The trail is matched again for each thing beneath it.
                shown[key], mark = self.take(item, (*trail, key[-_LONGEST_IN_PATH:]), kind)
                if mark:
                    marks[key] = mark
        return (shown, marks) if marks else (value, None)

    def _kind(self, key: str, holder: dict[str, Any], trail: _Trail) -> str | None:
        names = self._names
        may_be_secret, form = (_classified if len(key) <= _LONGEST_KEY else _classify)(names, key)
        if may_be_secret and names.is_secret((*trail, key), holder[key]):
            return "secret"
        if form == "value":
            labels = (holder[each] for each in ("name", "Name", "key", "Key") if each in holder)
            is_pair = any(self._is_secret(trail, label, holder[key]) for label in labels)
            return "secret" if is_pair else None
        if not may_be_secret and len(key) <= _LONGEST_KEY:
            if len(known := names.textual if form else names.harmless) >= _MOST_KEYS:
                known.clear()
            known.add(key)
        return form

    def _take_from_list(
        self, value: list[Any], trail: _Trail, form: str | None
    ) -> tuple[Any, _Marks]:
        is_pair = form == "table" and len(value) == 2 and not _LINE.match(str(value[0])[:200])
        if is_pair and self._is_secret(trail, *value):
            self._keep(value[1])
            return [value[0], MASK], {"1": MASKED}
        taken = [self.take(item, trail, form) for item in value]
        marks = {str(at): mark for at, (_, mark) in enumerate(taken) if mark}
        return ([item for item, _ in taken], marks) if marks else (value, None)

    def _mask(self, text: str, trail: _Trail, form: str | None) -> str:
        if _OPENS_JSON.match(text):
            if self._open_texts < _MOST_NESTED_TEXTS:
                with suppress(DataError):
                    return self._mask_json(text, trail, form)
            # It is cut short, repeats a key, or is how Python prints a dict.
            text = self._mask_fields(_QUOTED_FIELD, text, trail)
        if form == "table":
            text = self._mask_fields(_LINE, text, trail)
        elif form == "connection":
            text = self._mask_fields(_SETTING, text, trail, _PASSWORD_SETTINGS)
            # Some drivers take `user:password@host` with no scheme.
            start = "" if "://" in text else "://"
            return self._mask_url(start + text, trail).removeprefix(start)
        if form == "address" or (form == "body" and " " not in text) or _WHOLE_URL.fullmatch(text):
            return self._mask_url(text, trail)
        return _URL_IN_TEXT.sub(lambda url: self._mask_url(url[0], trail), text)

    def _mask_json(self, text: str, trail: _Trail, form: str | None) -> str:
        data = loads(text, 4 * len(text), _DEEPEST_TEXT)
        self._open_texts += 1
        shown, marks = self.take(data, trail, form)
        self._open_texts -= 1
        return spell(filled(shown, marks, MASK, REMOVED)) if marks else text

    def _mask_url(self, text: str, trail: _Trail) -> str:
        if "@" in text and self._is_secret(trail, "password", text):
            text = _USERINFO.sub(lambda found: found[1] + self._masked(found[2]), text)
        return self._mask_fields(_PARAMETER, text, trail) if "=" in text else text

    def _mask_fields(
        self, fields: re.Pattern[str], text: str, trail: _Trail, passwords: Container[str] = ()
    ) -> str:
        """The groups of `fields` are all that comes before a value, its name, and the value."""

        def masked(field: re.Match[str]) -> str:
            name = "password" if field[2].lower() in passwords else unquote(field[2])
            is_secret = self._is_secret(trail, name, field[3])
            return field[1] + self._masked(field[3]) if is_secret else field[0]

        return fields.sub(masked, text)

    def _masked(self, secret: str) -> str:
        unquoted = secret.strip("'\"{}") or secret
        for spelling in dict.fromkeys([secret, unquoted, unquote(secret), unquote_plus(secret)]):
            self._keep(spelling)
        return MASK

    def _is_secret(self, trail: _Trail, name: Any, value: Any) -> bool:
        is_name = type(name) is str and name not in self._names.harmless
        if is_secret := is_name and self._names.is_secret((*trail, name), value):
            self.labels.add(name)
        return is_secret

    def _keep(self, secret: Any) -> None:
        """A token is repeated without its scheme, and a cookie without its name."""
        self.secrets.append(secret)
        if type(secret) is str:
            self.secrets += [found[1]] if (found := _SCHEME.fullmatch(secret)) else []
            self.secrets += _COOKIE.findall(secret)


def _classify(names: SecretNames, key: str) -> tuple[bool, str | None]:
    """Whether a key may name a secret, and in what form its value may hold one."""
    word = bare(key)
    form = next((form for form, endings in _FORMS.items() if word.endswith(endings)), None)
    if word in ("value", "values"):
        form = "value"
    elif not form and names.listed.may_pass_through(key):
        form = "table"
    return names.may_be_secret(key), form


_classified = lru_cache(_MOST_KEYS)(_classify)


def _without_copies(
    value: Any, marks: _Marks, copies: Copies | Carriers, *, is_top: bool = False
) -> tuple[Any, _Marks]:
    if type(value) not in (dict, list):
        masked = copies.masked(value)
        return (value, marks) if masked is value else (masked, marks or COPY)
    is_object = type(value) is dict
    shown, inner = dict[Any, Any](), dict(marks) if isinstance(marks, dict) else {}
    for at, (key, item) in enumerate(value.items() if is_object else enumerate(value)):
        kept, mark = _without_copies(item, inner.pop(str(key), None), copies)
        # The tool chose the arguments' own names. Deeper down, a key may be data.
        if is_object and not is_top and copies.is_in_key(str(key)):
            key, mark = f"{MASK} {at}", mark or COPY
        shown[key] = kept
        if mark:
            inner[str(key)] = mark
    return (shown if is_object else list(shown.values()), inner) if inner else (value, None)
