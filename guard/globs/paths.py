"""The places that a text may name to a tool, on any system. Nothing here reads a disk."""

import posixpath
import re
from typing import NamedTuple
from urllib.parse import unquote

SHARE = "\\\\"
"""The anchor of a Windows network path, whose first two segments are the server and the share."""
UNKNOWN = "?"
"""The anchor of a URL, a device or a path that starts with a variable."""
PLAIN_PATH = re.compile(r"/?+\.?+[\w-]++(?:(?:\.|/\.?+)[\w-]++)*+", re.A)
"""A path that every tool reads alike, as most are."""

_ORDINARY = re.compile(r"(?![~$/]/|[~$])[^\\%:\s．／＼]*")
_DISGUISED = re.compile(r"[\\／＼]|%(?:25)*(?:2f|5c)|(?P<dot>．|%(?:25)*2e)", re.I)
# Servers may trim blanks from a segment, and drop its `;parameters`.
_PADDED_PARENT = re.compile(r"(?<![^/])\.\.(?: |%20|%0[9ad])*+(?:(?:;|%3b)[^/]*+)?(?![^/])", re.I)
_FILE_URL = re.compile(r"file:(?://(?P<host>[^/]*))?(?P<path>.*)", re.I | re.S)
_DRIVE_IN_URL = re.compile(r"^/*([a-z])[:|](?![^/])", re.I)
_ANCHOR = re.compile(
    r"""(?://[?.]|/\?\?)/(?: (?P<long_drive>[a-z]):(?:/|$) | (?P<long_share>unc/)
                           | (?:globalroot/device/)?[^/]* )
      | (?P<root>/)
      | (?P<drive>[a-z]:/?)
      | (?P<home>~[^/]*|\$home|\$\{home\}|\$env:userprofile|%userprofile%|%homepath%)(?:/|$)
      | (?:(?-i:\$[A-Z_]{2,}) | \$\{\w+\} | \$env:\w+ | %[a-z_]\w{2,}%)(?:/|$)
      | [a-z][a-z0-9+.-]*://""",
    re.I | re.X | re.A,
)


class Place(NamedTuple):
    """A path, split at the point from which it starts."""

    anchor: str
    """Empty if relative. Else `/`, `c:/`, `c:` (that drive's current folder), `~`, `~ann`,
    `SHARE` or `UNKNOWN`."""
    rest: str

    @property
    def is_absolute(self) -> bool:
        return self.anchor == SHARE or self.anchor.endswith("/")

    @property
    def is_windows(self) -> bool:
        return self.anchor == SHARE or self.anchor[1:2] == ":"

    def joined(self, rest: str) -> "Place":
        return Place(self.anchor, f"{self.rest}/{rest}" if self.rest else rest)

    def resolved(self) -> "Place":
        """Without `.`, `..` and repeated slashes. Only a relative path can keep a leading `..`."""
        rest, kept = self.rest.lstrip("/"), []
        if self.anchor == SHARE:
            *kept, rest = re.split("/+", rest + "/", maxsplit=2)
        tidy = posixpath.normpath("/" * self.is_absolute + rest).lstrip("/")
        return Place(self.anchor, "/".join(filter(None, [*kept, "" if tidy == "." else tidy])))

    def within(self, folder: "Place") -> str | None:
        """The part below a folder, or None if it is elsewhere. Both are resolved."""
        if self.anchor != folder.anchor:
            return None
        if not folder.rest:
            return self.rest
        ours, theirs = f"{self.rest}/"[: len(folder.rest) + 1], f"{folder.rest}/"
        # Either test alone would join letters that Windows keeps apart, such as K and Kelvin.
        is_alike = ours.lower() == theirs.lower() and ours.upper() == theirs.upper()
        is_inside = is_alike if self.is_windows else ours == theirs
        return self.rest[len(theirs) :] if is_inside else None

    def __str__(self) -> str:
        anchor = {SHARE: "//", UNKNOWN: ""}.get(self.anchor, self.anchor)
        return anchor + "/" * anchor.startswith("~") + self.rest


def places(text: str) -> list[Place]:
    """Every reading: a tool may trim the text, decode it, take it for a URL or run on Windows."""
    if _ORDINARY.fullmatch(text):
        return [Place("/", text[1:]) if text.startswith("/") else Place("", text)]
    trimmed = text.strip()
    meant = place_of(trimmed)
    if _FILE_URL.match(trimmed):
        # To a tool that knows no URLs, it is a path in a folder named `file:`.
        found = [*_in_file_url(trimmed), *([Place("", trimmed)] if ".." in trimmed else [])]
    elif meant.is_windows:
        found = [meant]
    else:
        found = [_split(text), _split(trimmed), meant]
    return list(dict.fromkeys(found))


def place_of(text: str) -> Place:
    """The one reading that an author means, whichever system it was written for."""
    if _FILE_URL.match(text):
        return _in_file_url(text)[0]
    place = _split(plain_separators(text))
    is_share = place.anchor == "/" and text[:2] in ("\\\\", "\\/", "/\\")
    return Place(SHARE, place.rest.lstrip("/")) if is_share else place


def plain_separators(text: str) -> str:
    """With separators and dots read as Windows or a web server would."""
    return _PADDED_PARENT.sub(
        "..", _DISGUISED.sub(lambda found: "." if found["dot"] else "/", text)
    )


def resolve_dots(path: str) -> str:
    """Like `posixpath.normpath`, but keeps a URL's `//`."""
    root = "/" if path.startswith("/") else ""
    kept: list[str] = []
    for segment in path.removeprefix(root).split("/"):
        if segment == "..":
            while kept and not kept[-1]:
                kept.pop()
            if kept and kept[-1] != "..":
                kept.pop()
            elif not root:
                kept.append(segment)
        elif segment != "." and (segment or kept):
            kept.append(segment)
    return root + "/".join(kept)


def _split(path: str) -> Place:
    if not (found := _ANCHOR.match(path)):
        return Place("", path)
    anchor = {
        "long_drive": f"{found['long_drive']}:/".lower(),
        "long_share": SHARE,
        "root": "/",
        "drive": found[0].lower(),
        "home": found["home"] if path[0] == "~" else "~",
    }.get(found.lastgroup or "", UNKNOWN)
    return Place(anchor, path[found.end() :])


def _in_file_url(url: str) -> list[Place]:
    """With its query and without, because many tools only cut off the scheme."""
    url = re.sub(r"[\t\r\n]", "", url).replace("\\", "/")
    found = []
    for spelling in (url, re.split("[?#]", url)[0]):
        parts = _FILE_URL.match(spelling)
        assert parts is not None
        host, path = parts["host"] or "", plain_separators(unquote(parts["path"]))
        host = "" if host.lower() == "localhost" else host
        if _DRIVE_IN_URL.match(host + path):
            found.append(_split(_DRIVE_IN_URL.sub(r"\1:", host + path)))
        elif host:
            found.append(Place(SHARE, host + path))
        else:
            found += [_split(path)] if path.startswith("/") else [Place("/", path), _split(path)]
    return found
