"""Reads a URL as a browser does, refusing the spellings that other clients read otherwise."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from guard.constraints.text import UnreadableError, excerpt

DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://(?P<authority>[^/?#]+)(?P<path>[^?#]*)")
_HOST = re.compile(r"\[[0-9a-f:.]+\]|[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_HAS_SEPARATOR = "the URL has a backslash, or an encoded slash, backslash or NUL"
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_ENCODED_SEPARATOR = re.compile(r"%(?:25)*(?:2f|5c|00)", re.I)
_ENCODED_DOT = re.compile(r"%(?:25)*2e", re.I)
# Servers that decode twice, drop `;parameters` or trim blanks read these as `..`.
_HIDDEN_PARENT = re.compile(r"/\.\.(?:%20|%09|%0a|%0d)*(?:[/;]|%3b|$)", re.I)


class Target(NamedTuple):
    scheme: str
    host: str
    port: int | None
    """None for the scheme's default."""
    encoded_path: str
    suffix: str
    """The query and the fragment."""

    @property
    def path(self) -> str:
        return unquote(self.encoded_path) or "/"


def read_origin(text: str) -> Target:
    """For where a URL leads. Servers may still disagree on its path."""
    import ada_url

    written = _URL.match(text)
    if _CONTROL.search(text):
        raise UnreadableError("the URL holds a control character")
    if not written:
        raise UnreadableError("expected an absolute URL such as https://example.com/")
    if "@" in written["authority"]:
        raise UnreadableError("the URL has a user name or password before its host")
    if "\\" in written[0]:
        raise UnreadableError(_HAS_SEPARATOR)
    try:
        if len(written["authority"]) > 300:
            raise ValueError
        url = ada_url.URL(text)
    except ValueError:
        raise UnreadableError("the URL's host or port is not valid") from None
    host = url.hostname.lower()
    written_host = re.sub(r":[0-9]*$", "", written["authority"]).lower()
    if not _HOST.fullmatch(host.removesuffix(".")) or not (
        host.startswith("[") or written_host in (host, ada_url.idna_to_unicode(host))
    ):
        raise UnreadableError(f"the host {excerpt(written_host)} is not in its usual spelling")
    port = int(url.port) if url.port else None
    return Target(
        url.protocol[:-1], host.removesuffix("."), port, url.pathname, url.search + url.hash
    )


def read_url(text: str) -> Target:
    target, written = read_origin(text), _URL.match(text)
    assert written is not None
    if _ENCODED_SEPARATOR.search(written["path"]):
        raise UnreadableError(_HAS_SEPARATOR)
    # `/a//../b` is `/a/b` to a browser and `/b` to a server that merges slashes first.
    dotted = _ENCODED_DOT.sub(".", written["path"])
    if _HIDDEN_PARENT.search(_ENCODED_DOT.sub(".", target.encoded_path)) or (
        "//" in dotted and ".." in dotted.split("/")
    ):
        raise UnreadableError("servers disagree on where the `..` in the URL's path leads")
    return target
