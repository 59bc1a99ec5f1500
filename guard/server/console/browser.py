"""What a browser is sent and held to: the files, the security headers, and Host and Origin."""

import hashlib
import ipaddress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response

from guard.common.errors import RefusedError

HEADERS = {
    # With no Trusted Types policy to be had, the browser itself refuses to parse text as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

_STATIC = Path(__file__).parent / "static"
# `mimetypes` reads the machine's settings, and some call a script plain text.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def static_file(request: Request, name: str) -> Response:
    if name not in _files():
        raise RefusedError("unknown_path", "the console has no such file")
    content, media_type, tag = _files()[name]
    headers = {"ETag": tag, "Cache-Control": "no-cache"}
    if request.headers.get("if-none-match") == tag:
        return Response(None, 304, headers)
    return Response(content, 200, headers, media_type)


@cache
def _files() -> dict[str, tuple[bytes, str, str]]:
    found = {}
    for path in _STATIC.rglob("*"):
        if path.suffix in _TYPES:
            content = path.read_bytes()
            tag = f'"{hashlib.sha256(content).hexdigest()[:32]}"'
            found[path.relative_to(_STATIC).as_posix()] = content, _TYPES[path.suffix], tag
    return found


def check_host(request: Request, public_url: str | None) -> None:
    """Anybody can point a name of their own at this server, but not an address or `localhost`."""
    try:
        name = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
        if name != "localhost" and name != urlsplit(public_url or "").hostname:
            ipaddress.ip_address(name)
    except ValueError:
        problem = "the console answers only at localhost, an IP address or the --public-url"
        raise RefusedError("forbidden", problem) from None


def check_origin(request: Request, public_url: str | None) -> None:
    """A page on another origin can't forge `Origin`, nor send JSON without asking first."""
    own = [_origin(request.scope["scheme"], request.headers["host"])]
    if public_url:
        own.append(_origin(*urlsplit(public_url)[:2]))
    if request.headers.get("origin") not in own:
        problem = "the request is not from the console's page; behind a proxy, set --public-url"
        raise RefusedError("forbidden", problem)
    if request.headers.get("content-type", "").partition(";")[0] != "application/json":
        raise RefusedError("unsupported_media_type", "send application/json")


def _origin(scheme: str, authority: str) -> str:
    return f"{scheme}://{authority.lower().removesuffix(_DEFAULT_PORTS.get(scheme, ''))}"
