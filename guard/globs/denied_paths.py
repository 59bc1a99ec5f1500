"""Globs that refuse a file under every name that it may have."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

import re2

from guard.globs.paths import SHARE, UNKNOWN, Place, place_of
from guard.globs.syntax import TOKEN, WILDCARD, matcher, spelt_out, translate
from worldstate_providers.accents import normalised
from worldstate_providers.spelling import plain_letters

_ANY_DRIVE = r"(?:/?[a-z]:|/mnt/[a-z]|/cygdrive/[a-z]|/[^/]+/[a-z]\$)?"
_ANY_HOME = r"(?:(?:/var|/usr|/export)?/(?:home|users)/[^/]+|(?:/var)?/root)"
_NAMED_HOME = re.compile(r"(home|users)/[^/*]+", re.I)
_CLIMBING = re.compile(r"^(?:\.\.(?:/|$))+")
# Windows drops a name's trailing dots and spaces, and `name:stream` opens a part of `name`.
_STREAM = re.compile(r":(?! )[^/]*")
_TIDY = re.compile(r"[\w-]++(?:[./][\w-]++)*+", re.A)
_UNTIDY = re.compile(r"[%:]|[. ](?:/|$)")


class DeniedPaths:
    """Case and spelling are ignored, `*` crosses `/`, and a folder covers what is in it."""

    def __init__(self, globs: Iterable[str]) -> None:
        whole, anywhere, tails = [], [], []
        for glob in spelt_out(globs):
            place = place_of(normalised("NFC", glob))
            if place.anchor == UNKNOWN:
                place = Place("", glob)
            segments = place.resolved().rest.removesuffix("/**").split("/")
            segments = [each for each in segments if each not in ("", "..")]
            if not place.anchor:
                anywhere.append("(?:.*/)?" + _pattern(segments))
                whole += [_pattern(segments)] if glob.startswith("*") else []
                continue
            whole.append(_start(place.anchor) + ("/" + _pattern(segments) if segments else ".*"))
            if home := place.is_absolute and _NAMED_HOME.fullmatch("/".join(segments[:2])):
                whole.append(_pattern(["", home[1], "~", *segments[2:]]))
            tails += [
                _pattern(segments[at:]) for at, each in enumerate(segments) if _is_named(each)
            ]
        self._whole = matcher(whole, ignore_case=True)
        self._anywhere = matcher(anywhere, ignore_case=True)
        self._tails = matcher(tails, ignore_case=True)

    def match(self, place: Place, below: Iterable[str] | None = None) -> bool:
        """A relative glob is sought `below` the roots that hold the place, or else all along it."""
        if below is None and not place.anchor and _TIDY.fullmatch(place.rest):
            return self._anywhere(place.rest) or self._tails(place.rest)
        for rest in _respellings(place.rest):
            if self._is_under_anchor(Place(place.anchor, rest).resolved()):
                return True
        return any(
            self._anywhere(Place("", rest).resolved().rest)
            for part in ([place.rest] if below is None else below)
            for rest in _respellings(part)
        )

    def match_file(self, names: list[Place], below: list[str] | None = None) -> bool:
        """For the names that `other_names` gives one file."""
        # The folders above the current one are no part of a relative path.
        below = below or [name.rest for name in names if not name.anchor] or None
        return any(self.match(name, below) for name in names if name.anchor)

    def _is_under_anchor(self, place: Place) -> bool:
        if place.is_absolute:
            return self._whole("/" + place.rest if place.anchor == SHARE else str(place))
        rest = _CLIMBING.sub("", place.rest)
        if place.anchor.startswith("~") and rest == place.rest:
            user = place.anchor[1:] or "~"
            homes = [f"/home/{user}", f"/users/{user}", *["/root"] * (user in ("~", "root"))]
            return any(self._whole(f"{home}/{rest}".rstrip("/")) for home in homes)
        # It could start in any folder, so it may be the end of a denied path.
        return self._tails(rest)


def _respellings(path: str) -> set[str]:
    if path.isascii() and not _UNTIDY.search(path):
        return {path}
    found = {normalised("NFC", path), plain_letters(path), plain_letters(unquote(path))}
    return found | {"/".join(map(_as_on_windows, each.split("/"))) for each in found}


def _as_on_windows(name: str) -> str:
    name = _STREAM.sub("", name)
    return name if name == ".." else name.rstrip(". ")


def _is_named(segment: str) -> bool:
    return not WILDCARD.match(segment)


def _start(anchor: str) -> str:
    if anchor.startswith("~"):
        return _ANY_DRIVE + _ANY_HOME
    if anchor[1:2] == ":":
        # As WSL, Cygwin, Git Bash and an administrative share name the drive, too.
        return f"(?:{_ANY_DRIVE}|/[a-z])".replace("[a-z]", anchor[0])
    return _ANY_DRIVE


def _pattern(segments: list[str]) -> str:
    """For the path itself, and for whatever is in it."""
    glob = "/".join(segments)
    if not glob or any(each[0] in "[{" and "/" in each for each in TOKEN.findall(glob)):
        # Such a slash, in a class or in braces too many to spell out, ends no segment.
        return f"{translate(glob or '*', '.', plain_letters)}(?:/.*)?"
    parts = []
    for at, segment in enumerate(segments, 1):
        slash = "/" * (at < len(segments))
        forms = {translate(segment + slash, ".", each): None for each in (str, plain_letters)}
        parts.append(f"(?:{'|'.join([*forms, *(each + slash for each in _short_names(segment))])})")
    return "".join(parts) + "(?:/.*)?"


def _short_names(segment: str) -> Iterator[str]:
    """Windows may also call `PrivateNotes.text` `PRIVAT~1.TEX` or `PR3F0A~1.TEX`."""
    name = re.sub(r"[+,;=]", "_", plain_letters(segment).replace(" ", "").lstrip("."))
    if not name.strip("*"):
        return
    stem, dot, extension = name.rpartition(".") if "." in name else (name, "", "")
    start, *wild = WILDCARD.split(stem.replace(".", ""))
    kind, *wild_kind = WILDCARD.split(extension)
    is_open = bool(wild_kind or (wild and not dot))
    if not start and is_open:
        stems = ["[^/]{6}"]
    else:
        more = "[^/]*" if wild or wild_kind else ""
        # Six letters are kept, and five from `~10` on. Letters outside ASCII may be dropped.
        stems = [
            _letters(start[:6]) + more,
            _letters(start[:5]),
            _letters(start[:2]) + "[0-9a-f]{4}",
        ]
    ending = rf"\.{_letters(kind[:3])}" if kind else ""
    yield f"(?:{'|'.join(stems)})~[0-9]+" + (r"(?:\.[^/]*)?" if is_open else ending)


def _letters(text: str) -> str:
    return str(re2.escape(text)) if text.isascii() else "[^/]*"
