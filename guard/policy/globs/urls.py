"""Globs over a web URL, whose host part is matched against the parsed host alone."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from guard.common.lazy import lazy
from guard.constraints.text import UnreadableError
from guard.constraints.urls import DEFAULT_PORTS, Target, read_origin, read_url
from guard.globs import LooseGlobs, StrictGlobs, name_matcher
from guard.globs.syntax import is_glob, spelt_out
from guard.policy.globs.context import language_of

_GLOB = re.compile(r"([A-Za-z*]+ )?([A-Za-z*?]+)://([^/]+)(.*)", re.S)
_TEXT = re.compile(r"([A-Za-z]+ )?(.*)", re.S)
_LIKE_A_URL = re.compile(rf"(?:{'|'.join(DEFAULT_PORTS)}):\S", re.I)
_LIKE_A_HOST = re.compile(r"(?://)?[\w-]+(?:\.[\w-]+)+\.?(?::[0-9]+)?(?:[/?#]\S*)?")
_PORT = re.compile(r"(.*?)(?::([^:\]]*))?", re.S)


class _UrlGlob:
    def __init__(self, method: str, scheme: str, authority: str, rest: str) -> None:
        self._method, self._scheme = name_matcher(method), name_matcher(scheme.lower())
        self._names_method = name_matcher(method.lower() or "*")
        wildcard = re.search(r"\**$", authority)
        self._rest = rest or ("/" + wildcard[0] if wildcard else "/")
        parts = _PORT.fullmatch(authority.lower())
        assert parts is not None
        self._host, self._port = parts[1], parts[2]
        # The star in `https://example.com*` is for what follows the host, not for a longer name.
        self._own_host = re.sub(r"(?<=[a-z0-9])\*+$", "", self._host)
        if self._port is None and self._host.endswith("*"):
            self._port = "*"
        self._is_port = name_matcher(self._port or "")
        self._is_own_host = name_matcher(_in_ascii(self._own_host))
        self._is_host = name_matcher(_in_ascii(self._host))

    @lazy
    def _strict(self) -> StrictGlobs:
        # Behind a stand-in host, so that `..` and `**/` are read as in the whole URL.
        return StrictGlobs([f"web://host{self._rest}"])

    @lazy
    def _loose(self) -> LooseGlobs:
        return LooseGlobs([self._rest])

    def grants(self, method: str, url: Target) -> bool:
        if not (self._method(method) and self._scheme(url.scheme) and self._is_own_host(url.host)):
            return False
        if not (self._has_port(url) if self._port else url.port is None):
            return False
        # A query can't stand in for the end of a path: `/admin?a=.json` is no `/*.json`.
        whole = url.encoded_path + url.suffix
        spellings = {whole} if "?" in self._rest else {whole, url.encoded_path}
        return any(
            all(self._strict.covers(f"web://host{spell(each)}") for each in spellings)
            for spell in (str, unquote)
        )

    def refuses(self, method: str, url: Target) -> bool:
        is_method = not method or self._names_method(method.lower())
        # What is refused over TLS is not wanted without it either.
        is_scheme = self._scheme(url.scheme) or self._scheme(f"{url.scheme}s")
        if not (is_method and is_scheme and self._is_host(url.host)):
            return False
        if self._port and not self._has_port(url):
            return False
        paths = {url.encoded_path, url.path, re.sub(";[^/]*", "", url.path)}
        suffixes = {"", url.suffix.partition("#")[0], unquote(url.suffix)}
        return any(self._loose.matches_text(path + each) for path in paths for each in suffixes)

    def _has_port(self, url: Target) -> bool:
        return self._is_port(str(url.port or DEFAULT_PORTS.get(url.scheme)))


class UrlGlobs:
    """Those among some globs that are for URLs."""

    def __init__(self, globs: Sequence[str]) -> None:
        self._globs: list[_UrlGlob] = []
        self.others: list[str] = []
        """The rest, with those whose host is so plain that matching the text is enough."""
        for glob in spelt_out(globs):
            parts = _GLOB.fullmatch(glob)
            if (
                parts
                and not language_of(glob)
                and any(map(name_matcher(parts[2].lower()), DEFAULT_PORTS))
            ):
                self._globs.append(_UrlGlob(parts[1] or "", parts[2], parts[3], parts[4]))
                # With nothing asked for after a wildcard, no other part can stand in for one.
                self.others += [] if is_glob(parts[2] + parts[3] + parts[4].rstrip("*")) else [glob]
            else:
                self.others.append(glob)

    def __bool__(self) -> bool:
        return bool(self._globs)

    def grant(self, text: str) -> bool:
        method, url = _split(text)
        try:
            target = read_url(url) if self._globs else None
        except UnreadableError:
            return False
        return target is not None and any(each.grants(method, target) for each in self._globs)

    def refuse(self, text: str, *, is_url: bool) -> bool:
        """Where a text `is_url`, a client may well supply the scheme that it lacks."""
        method, url = _split(re.sub(r"^[\x00-\x20]+", "", text).rstrip())
        url = re.sub(r"[\t\r\n]", "", url) if is_url or " " not in url else url
        if _LIKE_A_URL.match(url) and (is_url or " " not in url):
            spellings = [url]
        elif is_url and _LIKE_A_HOST.fullmatch(url):
            spellings = [f"{scheme}://{url.lstrip('/')}" for scheme in ("http", "https")]
        else:
            return False
        try:
            targets = list(map(read_origin, spellings))
        except UnreadableError:
            return True
        return any(each.refuses(method, target) for each in self._globs for target in targets)


def _split(text: str) -> tuple[str, str]:
    parts = _TEXT.fullmatch(text)
    assert parts is not None
    return parts[1] or "", parts[2]


def _in_ascii(host: str) -> str:
    """As the parser gives a host. An IPv6 address's brackets are no class of characters."""
    if host.startswith("[") and ":" in host:
        return "[[]" + host[1:]
    if host.isascii():
        return host.removesuffix(".")
    import ada_url

    return ".".join(
        label if is_glob(label) else ada_url.idna_to_ascii(label).decode()
        for label in host.split(".")
    )
