"""Tells which server a command line or a URL stands for, so that an upgrade keeps its pins."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import ada_url

from guard.integrations.mcp.pins import Server

_LAUNCHING = re.compile(
    r"(python[0-9.]*|py|node|npx|npm|pnpm|pnpx|yarn|bunx?|deno|tsx|uvx?|pipx|poetry|docker|podman"
    r"|java|dotnet|go|ruby|php|env|cmd|sh|bash|pwsh|powershell)(\.exe|\.cmd)?|run|exec|dlx|tool|x|c"
)
_TAKES_A_VALUE = re.compile(
    r"-[evw]|--(env|env-file|volume|mount|name|network|platform|user|workdir|with|python|directory"
    r"|project|registry|index|index-url)"
)
_UNKNOWN = re.compile(r"-(?!([imuy]|jar|-rm|-yes|-from)$)")
_VERSION = re.compile(
    r"(?<=[^/])(@|[=~><]=)[^/]*$"  # Of a package.
    r"|:[\w.-]+(@[^/]*)?$"  # Of an image.
    r"|[-_]?v?[0-9]+(\.[0-9]+)+|(?<=/)v[0-9]+(?=/|$)"  # In a path.
)


def at_url(url: str) -> Server:
    """Its title is stored, and so has no query or path that may be a credential."""
    parsed = ada_url.URL(url)
    path = "/".join(filter(None, _VERSION.sub("", parsed.pathname).split("/")))
    return Server(parsed.href, parsed.host, f"{parsed.host}/{path}")


def run_by(command: Sequence[str]) -> Server:
    """Its family is the first word that is no launcher or option: a program, package or image."""
    words = iter(enumerate(command))
    for at, word in words:  # noqa: B007
        if _TAKES_A_VALUE.fullmatch(word):
            next(words, None)
        elif not (re.match(r"-|\w+=(?!=)", word) or _LAUNCHING.fullmatch(Path(word).name.lower())):
            break
    # A program is the same wherever it is installed, but many a script is called `index.js`.
    family = _VERSION.sub("", word if at else Path(word).name)
    # The title is stored, and any other word, or an unknown option's value, may be a credential.
    is_plain = re.fullmatch(r"[\w@./\\-]+", family) and not _UNKNOWN.match(command[at - 1])
    title = Path(family if is_plain or not at else command[0]).name
    if family == "mcp-remote":  # It stands for whichever server it is pointed at.
        family = next((str(at_url(e).family) for e in command[at:] if _is_url(e)), family)
    return Server(json.dumps(command), title, family)


def _is_url(word: str) -> bool:
    return word.startswith("http") and ada_url.check_url(word)
