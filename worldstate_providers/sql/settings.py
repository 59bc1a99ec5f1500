"""Reads a route's query and its database's URL, without SQLAlchemy."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from worldstate_providers.lookup import check_parameters

_TOKEN = re.compile(
    r"""'[^']*'|"[^"]*"|`[^`]*`|\$(\w*)\$.*?\$\1\$|(?P<comment>--[^\n]*|/\*.*?\*/)"""
    r"|(?<![:\w\\]):(?P<name>[^\W\d]\w*)",
    re.DOTALL,
)
_READS = re.compile(r"[\s(]*(select|with|values|table)\b", re.IGNORECASE)
_SCHEME = re.compile(r"[a-z][\w+]*://", re.IGNORECASE)
_SQLITE = re.compile(r"sqlite3?(?:\+\w+)?://(?:/(?:file:)?([^?]*))?(?:\?.*)?", re.IGNORECASE)
_PASSWORD = re.compile(r"://[^/]*:.*@|[?&;]\w*(password|passwd|pwd)=", re.IGNORECASE)


class Statement(NamedTuple):
    """A query, cut at its parameters."""

    texts: tuple[str, ...]
    places: tuple[int, ...]
    """Which argument stands after each text but the last."""
    is_select: bool


def read_query(query: str, parameters: Sequence[str]) -> Statement:
    """A colon in quotes or in a comment is only text. Raises `ValueError`."""
    bare = _TOKEN.sub(lambda token: (" " if token["comment"] else "_") * len(token[0]), query)
    bare = bare.rstrip("; \t\r\n")
    if ";" in bare:
        raise ValueError("the query must be one statement")
    query = query[: len(bare)]
    found = [token for token in _TOKEN.finditer(query) if token["name"]]
    check_parameters(parameters, [token["name"] for token in found], ":{}", "query")
    edges = [0, *(edge for token in found for edge in token.span()), len(query)]
    return Statement(
        tuple(query[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)),
        tuple(parameters.index(token["name"]) for token in found),
        bool(_READS.match(bare)),
    )


def sqlite_path(url: str) -> str | None:
    """The file as it is written, if the URL is SQLite's."""
    found = _SQLITE.fullmatch(url.strip())
    return unquote(found[1] or "") if found else None


def check_url(url: str, *, is_public: bool) -> None:
    """Raises `ValueError`, which doesn't quote the URL."""
    path = sqlite_path(url)
    if not _SCHEME.match(url.strip()):
        raise ValueError("the URL must start like postgresql://, mysql:// or sqlite:///")
    if path in ("", ":memory:") or (path is None and url.strip().lower().startswith("sqlite")):
        raise ValueError("SQLite's URL must name a file: sqlite:///shop.db or sqlite:////a/shop.db")
    if is_public and path is None and _PASSWORD.search(unquote(url)):
        raise ValueError("the URL holds a password, and policies are logged; use url_from_env")
